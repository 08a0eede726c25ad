//! The parts of a job beyond files and queries, and jobs in HOCON and SQL.

use tributary::functions::expr;
use tributary::lineage::{EventType, MemoryListener};
use tributary::{Result, Session};
use tributary_etl::{Job, Variables, run_file};

use crate::support::{Folder, lines, session, sorted_lines};

const PEOPLE: &str = "id,city,age\n1,Oslo,30\n2,Oslo,-4\n3,Lima,\n4,,16\n";
const READ_PEOPLE: &str = "inputs: [{id: people, format: csv, \
    options: {path: '${DIR}/people.csv', header: true, inferSchema: true}}]\n";

struct Project {
    folder: Folder,
    events: MemoryListener,
}

impl Project {
    fn new() -> Self {
        let (folder, events) = (Folder::new(), MemoryListener::default());
        folder.write("people.csv", PEOPLE);
        Self { folder, events }
    }

    fn session(&self) -> Session {
        let (session, warehouse) = (session(), self.folder.path("warehouse"));
        session.set("spark.sql.warehouse.dir", &warehouse).unwrap();
        session.add_listener(self.events.clone());
        session
    }

    fn variables(&self) -> Variables {
        let given = [("DIR", self.folder.path("")), ("PLACE", "Oslo".into())];
        given
            .into_iter()
            .map(|(name, value)| (name.into(), value))
            .collect()
    }

    fn run(&self, name: &str, job: &str) -> Result<()> {
        let path = self.folder.write(name, job);
        run_file(&self.session(), path.as_ref(), &self.variables(), None).map(drop)
    }

    fn load(&self, name: &str, job: &str) -> Result<Job> {
        Job::load(self.folder.write(name, job).as_ref(), &self.variables())
    }

    fn written(&self, name: &str) -> Vec<String> {
        lines(&session().read().parquet(&self.folder.path(name)).unwrap())
    }

    fn states(&self) -> Vec<EventType> {
        self.events
            .events()
            .iter()
            .map(|it| it.event_type)
            .collect()
    }

    fn log(&self) -> String {
        format!("{:?}", self.events.events())
    }
}

fn writing(id: &str, keys: &str) -> String {
    format!("outputs: [{{id: {id}, format: parquet, options: {{path: '${{DIR}}/out'}}, {keys}}}]\n")
}

#[test]
fn metrics_are_a_view_and_part_of_the_one_run() -> Result<()> {
    let steps = "steps:
  - id: people
    kind: cache
    dq:
      analysis:
        name: metrics
        analyzers:
          size: [{}, {where: \"city = '${PLACE}'\"}]
          mean: {column: age}
          uniqueness: {columns: [city]}
          mutualInformation: {columns: [id, city], where: id < 4}
          dataType: {column: age}
  - {id: rounded, options: {query: 'SELECT name, instance, round(value, 3) FROM metrics LIMIT 11'}}
";
    let project = Project::new();
    project.run(
        "job.yaml",
        &[READ_PEOPLE, steps, &writing("rounded", "")].concat(),
    )?;
    let wanted = [
        "Size * 4.0",
        "Size * 2.0",
        "Mean age 14.0",
        "Uniqueness city 0.333",
        "MutualInformation id,city 0.637",
        "Histogram.bins age 5.0",
        "Histogram.abs.Unknown age 1.0",
        "Histogram.ratio.Unknown age 0.25",
        "Histogram.abs.Fractional age 0.0",
        "Histogram.ratio.Fractional age 0.0",
        "Histogram.abs.Integral age 3.0",
    ];
    assert_eq!(project.written("out"), wanted);
    assert_eq!(project.states(), [EventType::Start, EventType::Complete]);
    assert!(project.log().contains("tributary_quality") && !project.log().contains("Oslo"));
    Ok(())
}

#[test]
fn a_failed_check_shows_rows_and_commits_nothing_but_a_dry_run_checks_nothing() -> Result<()> {
    let dq = "dq: {verification: {checks: [{description: ages, isComplete: {column: age}}]}}";
    let (project, job) = (
        Project::new(),
        [READ_PEOPLE, &writing("people", dq)].concat(),
    );
    project
        .load("job.yaml", &job)?
        .dry_run(&project.session())?;
    let error = project.run("job.yaml", &job).unwrap_err();
    assert!(
        error
            .summary()
            .ends_with("ages: isComplete (age) holds for 75% of the rows")
    );
    assert!(error.detail().unwrap().contains("Lima") && !project.log().contains("Lima"));
    assert!(!project.folder.has("out"));
    assert_eq!(project.states(), [EventType::Start, EventType::Fail]);
    Ok(())
}

#[test]
fn an_output_schema_lists_its_differences_and_forbids_nulls() {
    for (ddl, wanted) in [
        (
            "id LONG, city STRING",
            "`id` is int, not bigint; `age` is not in the schema",
        ),
        ("id INT, city STRING NOT NULL, age INT", "`city` has a null"),
    ] {
        let schemas = format!("schemas: [{{id: s, options: {{value: '{ddl}'}}}}]\n");
        let (project, job) = (
            Project::new(),
            [&schemas, READ_PEOPLE, &writing("people", "schema: s")].concat(),
        );
        let error = project.run("job.yaml", &job).unwrap_err().summary();
        assert!(
            error.contains(wanted) && !project.folder.has("out"),
            "{error}"
        );
    }
}

#[test]
fn mock_rows_follow_their_seed_and_survive_avro() -> Result<()> {
    let job = "\
schemas:
  - {id: s, options: {value: 'name STRING NOT NULL, price INT, tags ARRAY<STRUCT<a: DECIMAL(4,1), b: DATE>>'}}
inputs:
  - {id: made, format: mock, schema: s, options: {seed: 1, numRows: 2000, fakers: 'name:Name.fullName, price:Commerce.price;'}}
steps:
  - {id: whole, options: {query: 'SELECT struct(*) AS row FROM made'}}
  - {id: bytes, kind: to-avro, options: {dataframe: whole, columns: row, alias: b, schema: s}}
  - {id: back, kind: from-avro, options: {dataframe: bytes, columns: b, alias: r, schema: s, select: r.*}}
";
    let project = Project::new();
    let rows = |id: &str| -> Result<_> {
        let job = project.load("job.yaml", &[job, &writing(id, "")].concat())?;
        Ok(lines(job.plan(&session())?.output(id)?))
    };
    let made = rows("made")?;
    assert!(made.len() == 2000 && made[0] != made[1024]);
    assert_eq!(rows("back")?, made);
    Ok(())
}

#[test]
fn a_table_is_appended_to_by_name_and_carries_its_version() -> Result<()> {
    let project = Project::new();
    for (columns, mode) in [("id, city", "error"), ("city, 10 * id AS id", "append")] {
        let rest = format!(
            "steps: [{{id: some, options: {{query: 'SELECT {columns} FROM people WHERE id = 3'}}}}]\n\
             outputs: [{{id: some, subtype: table, mode: {mode}, options: {{tableName: hr.people}}}}]"
        );
        project.run("job.yaml", &[READ_PEOPLE, &rest].concat())?;
    }
    assert_eq!(
        lines(&project.session().table("hr.people")?),
        ["3 Lima", "30 Lima"]
    );
    project
        .folder
        .write("warehouse/hr.db/people/_table.json", "{\"version\": 3}");
    let error = project.session().table("hr.people").unwrap_err();
    assert!(error.summary().contains("format version 3"));
    Ok(())
}

#[test]
fn a_hocon_job_unites_its_readers_and_owns_its_includes() -> Result<()> {
    let job = r#"include "common"
        connectors: [
          {readers: [{format: df.csv, path: ${DIR}/people.csv, header: true, schema: ${columns}}
                     {format: inline, schema: ${columns}, data: """[{"id": 5, "city": "Oslo"}]"""}]}
          {transformer: [{sql: "SELECT id FROM `union` WHERE city = '"${PLACE}"'", outputTable: kept}]}
          {writers: [{format: sql.parquet, path: ${DIR}/out, inputTable: kept}]}
        ]"#;
    let project = Project::new();
    project
        .folder
        .write("common.conf", "columns = \"id INT, city STRING, age INT\"");
    project.run("job.conf", job)?;
    assert_eq!(project.written("out"), ["1", "2", "5"]);
    assert!(project.log().contains("${PLACE}") && !project.log().contains("Oslo"));
    assert!(project.load("job.conf", job)?.text.contains("age INT"));
    Ok(())
}

const SCRIPT: &str = "
    SET least = 2;
    CREATE TEMP VIEW people USING csv OPTIONS (path '${DIR}/people.csv', header true, inferSchema true);
    CREATE TEMP VIEW kept AS SELECT * FROM people WHERE id >= ${least} AND city = '${PLACE}';
    DROP TABLE IF EXISTS kept_people;
    CREATE TABLE kept_people AS SELECT id, age FROM kept;
    INSERT OVERWRITE DIRECTORY '${DIR}/out' USING parquet SELECT id FROM kept;
";

#[test]
fn a_script_is_one_run_and_its_rows_can_be_traced() -> Result<()> {
    let project = Project::new();
    project.run(
        "job.sql",
        &format!("-- old line ends{SCRIPT}").replace('\n', "\r"),
    )?;
    assert_eq!(project.states(), [EventType::Start, EventType::Complete]);
    assert_eq!(project.written("out"), ["2"]);
    assert!(!project.log().contains("Oslo"));

    let job = project.load("job.sql", SCRIPT)?;
    job.dry_run(&project.session())?;
    let asked = job
        .plan(&project.session())?
        .output("kept_people")?
        .filter(expr("age < 0"))?;
    assert!(asked.why_tree()?.contains("Oslo"));
    assert_eq!(lines(&project.session().table("kept_people")?), ["2 -4"]);
    Ok(())
}

#[test]
fn a_script_commits_early_only_what_it_reads_back() -> Result<()> {
    let project = Project::new();
    let failing = format!("{SCRIPT} CREATE TABLE bad AS SELECT 1 / (id - 2) AS n FROM kept");
    assert!(project.run("job.sql", &failing).is_err() && !project.folder.has("out"));

    let reading_back = format!(
        "{SCRIPT} CREATE TEMP VIEW again AS SELECT id + 1 AS id, age FROM kept_people;
         INSERT INTO kept_people SELECT * FROM again; INSERT INTO kept_people SELECT * FROM again"
    );
    project.run("job.sql", &reading_back)?;
    let table = project.session().table("kept_people")?;
    assert_eq!(sorted_lines(&table), ["2 -4", "3 -4", "3 -4", "4 -4"]);
    Ok(())
}

#[test]
fn a_first_job_runs() -> Result<()> {
    let project = Project::new();
    let file = project
        .folder
        .write("2026 Sales.csv", "from;unit price;${x}\n007;2;a\n");
    let job = tributary_etl::first_job(&session(), "first", &[file])?;
    project.run(
        "job.yaml",
        &job.replace("out/data_2026_sales", "'${DIR}/out'"),
    )?;
    assert_eq!(project.written("out"), ["007 2 a"]);
    Ok(())
}

#[test]
fn a_required_field_inside_a_column_takes_no_null() {
    let avro = r#"{"type": "record", "name": "r", "fields": [{"name": "xs", "type": ["null", {"type": "array",
        "items": ["null", {"type": "record", "name": "x", "fields": [{"name": "n", "type": "long"}]}]}]}]}"#;
    let json = r#"{"properties": {"xs": {"type": "array",
        "items": {"required": ["n"], "properties": {"n": {"type": "integer"}}}}}}"#;
    let ddl = "xs ARRAY<STRUCT<n: BIGINT NOT NULL>>";
    for (format, schema) in [
        ("spark-ddl", ddl),
        ("avro-schema", avro),
        ("json-schema", json),
    ] {
        let write = |last: &str| {
            let query = format!(
                "SELECT IF(id = 0, NULL, array(NULL, named_struct('n', {last}))) AS xs FROM range(3)"
            );
            let job = format!(
                "schemas: [{{id: s, format: {format}, options: {{value: {schema:?}}}}}]
steps: [{{id: t, options: {{query: {query:?}}}}}]
outputs: [{{id: t, format: json, schema: s, options: {{path: '${{DIR}}/out'}}}}]"
            );
            Project::new().run("job.yaml", &job)
        };
        write("id").unwrap();
        let error = write("nullif(id, 2)").unwrap_err().summary();
        assert!(
            error.contains("`xs.element.n` has a null"),
            "{format}: {error}"
        );
    }
}

#[test]
fn a_table_output_with_a_path_keeps_its_rows_there() {
    let project = Project::new();
    let write = |path: &str| {
        let options = format!("{{tableName: kept, path: '${{DIR}}/{path}'}}");
        let output =
            format!("outputs: [{{id: people, subtype: table, mode: append, options: {options}}}]");
        project.run("job.yaml", &format!("{READ_PEOPLE}{output}"))
    };
    write("outside").and_then(|()| write("outside")).unwrap();
    assert!(
        write("elsewhere")
            .unwrap_err()
            .summary()
            .contains("not at the `path`")
    );
    let session = project.session();
    assert_eq!(session.sql("TABLE kept").unwrap().count().unwrap(), 8);
    session.sql("DROP TABLE kept").unwrap();
    let files = session.read().parquet(&project.folder.path("outside"));
    assert_eq!(files.unwrap().count().unwrap(), 8);
}
