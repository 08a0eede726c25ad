//! `etl lineage`, the sinks of `etl run`, and what must stay out of them.
//!
//! The tests that are ignored by default need Graphviz, Chromium, and `npm install` in `browser/`.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

const CLEAN: &str =
    "SELECT id, lower(email) AS contact, amount * 2 AS doubled FROM t WHERE status = 'ok'";
const ODD_NAMES: &str =
    r#"SELECT id AS `</script><img src=x onerror=alert(1)>`, email AS `a"];b \N é&amp;` FROM t"#;
const LOG: &str = ".tributary/lineage.jsonl";

struct Project(tempfile::TempDir);

struct Done {
    status: i32,
    out: String,
    err: String,
}

impl Project {
    /// Has the job `clean`, which has not run.
    fn new(query: &str) -> Self {
        let project = Self(tempfile::tempdir().unwrap());
        project.write(
            "raw.csv",
            "id,email,amount,status,spare\n1,A@example.org,5,ok,x\n2,b@example.org,7,bad,y\n",
        );
        project.clean(query);
        project
    }

    /// `clean` and `report` have run.
    fn of_two_jobs() -> Self {
        let project = Self::new(CLEAN);
        let input = json!({"id": "t", "format": "parquet", "options": {"path": "out/clean"}});
        project.job(
            "report",
            input,
            "SELECT contact AS who, sum(doubled) AS total FROM t GROUP BY 1",
        );
        project.etl("run clean.yaml");
        project.etl("run report.yaml");
        project
    }

    fn clean(&self, query: &str) {
        let options = json!({"path": "raw.csv", "header": true, "inferSchema": true});
        self.job(
            "clean",
            json!({"id": "t", "format": "csv", "options": options}),
            query,
        );
    }

    fn job(&self, name: &str, input: Value, query: &str) {
        let job = json!({
            "inputs": [input],
            "steps": [{"id": name, "kind": "sql", "options": {"query": query}}],
            "outputs": [{"id": name, "format": "parquet", "mode": "overwrite", "options": {"path": format!("out/{name}")}}],
        });
        self.write(&format!("{name}.yaml"), &job.to_string());
    }

    fn write(&self, name: &str, text: &str) {
        std::fs::write(self.0.path().join(name), text).unwrap();
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    fn attempt(&self, line: &str, env: &[(&str, &str)]) -> Done {
        let mut command = Command::new(env!("CARGO_BIN_EXE_etl"));
        command
            .env_clear()
            .envs(env.iter().copied())
            .stdin(Stdio::null());
        let done = command
            .args(line.split(' '))
            .current_dir(&self.0)
            .output()
            .unwrap();
        let [out, err] = [done.stdout, done.stderr].map(|it| String::from_utf8(it).unwrap());
        Done {
            status: done.status.code().unwrap(),
            out,
            err,
        }
    }

    fn etl(&self, line: &str) -> String {
        let done = self.attempt(line, &[]);
        assert_eq!(done.status, 0, "etl {line}: {}", done.err);
        done.out
    }

    fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.etl(&format!("{line} --format json"))).unwrap()
    }

    /// Such as `out/clean:id direct`.
    fn reached(&self, question: &str) -> Vec<String> {
        let answer = self.json(&format!("lineage {question}"));
        let line = |it: &Value| {
            let [dataset, column, relation] =
                ["dataset", "column", "relation"].map(|key| it[key].as_str().unwrap_or("*"));
            format!("{dataset}:{column} {relation}")
        };
        answer["reached"]
            .as_array()
            .unwrap()
            .iter()
            .map(line)
            .collect()
    }

    fn browse(&self, scenario: &str) {
        self.write("page.html", &self.etl("lineage show --format html"));
        let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/browser/page.mjs");
        let status = Command::new("node")
            .arg(script)
            .arg(scenario)
            .arg(self.0.path().join("page.html"))
            .status();
        assert!(status.expect("node is not installed").success());
    }
}

#[test]
fn questions_cross_jobs() {
    let project = Project::of_two_jobs();
    let direct = ["out/clean:doubled direct", "raw.csv:amount direct"];
    assert_eq!(project.reached("upstream report:TOTAL --direct"), direct);
    assert_eq!(
        project.reached("upstream ./out/report/:total"),
        [
            direct[0],
            "out/clean:contact indirect",
            direct[1],
            "raw.csv:email indirect",
            "raw.csv:status indirect"
        ]
    );
    assert_eq!(
        project.reached("impact raw.csv:status"),
        ["out/clean:* indirect", "out/report:* indirect"]
    );
    assert!(project.reached("impact raw.csv:spare").is_empty());
    let done = project.attempt("lineage impact raw.csv:emial", &[]);
    assert!(
        done.status == 1 && done.err.contains("did you mean `email`"),
        "{}",
        done.err
    );
}

#[test]
fn diff_finds_a_breaking_change_before_the_run_and_after() {
    let project = Project::of_two_jobs();
    assert!(
        project
            .etl("lineage diff clean.yaml --check")
            .contains("No changes")
    );
    project.clean(
        &CLEAN
            .replace("amount * 2", "amount * 3")
            .replace("'ok'", "'bad'"),
    );
    let text = project.etl("lineage diff clean.yaml --check");
    for wanted in [
        "amount * 2 -> amount * 3",
        "touches out/report:total",
        "added: status = 'bad'",
    ] {
        assert!(text.contains(wanted), "{text}");
    }
    project.clean("SELECT string(id) AS id, lower(email) AS contact FROM t");
    assert_eq!(
        project
            .attempt("lineage diff clean.yaml --check", &[])
            .status,
        1
    );
    project.etl("run clean.yaml");
    let diff = project.json("lineage diff clean");
    let changes = diff["changes"].as_array().unwrap();
    let breaking: Vec<_> = changes.iter().filter(|it| it["breaking"] == true).collect();
    assert_eq!(
        breaking.iter().map(|it| &it["column"]).collect::<Vec<_>>(),
        ["id", "doubled"]
    );
    assert_eq!(breaking[1]["touches"][0]["column"], "total");
    assert!(
        changes
            .iter()
            .any(|it| it["kind"] == "rows" && it["after"] == "2")
    );
}

#[test]
fn another_checkout_is_no_change() {
    let (production, checkout) = (Project::of_two_jobs(), Project::new(CLEAN));
    checkout.write("log", &production.read(LOG));
    let text = checkout.etl("lineage diff clean.yaml --check --lineage log");
    assert!(text.contains("No changes"), "{text}");
}

#[test]
fn a_dry_run_writes_nothing_and_tells_nobody() {
    let project = Project::new(CLEAN);
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", server.local_addr().unwrap());
    let done = project.attempt("run clean.yaml --dry-run", &[("OPENLINEAGE_URL", &url)]);
    assert!(
        done.out.contains("= lower(email) (step clean)"),
        "{}{}",
        done.out,
        done.err
    );
    assert_eq!(std::fs::read_dir(&project.0).unwrap().count(), 2);
    server.set_nonblocking(true).unwrap();
    assert!(server.accept().is_err());
}

#[test]
fn a_catalog_gets_the_events_and_its_failure_fails_nothing() {
    let project = Project::new(CLEAN);
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", server.local_addr().unwrap());
    let catalog = std::thread::spawn(move || {
        [201, 400].map(|status| {
            let (mut client, mut head) =
                (BufReader::new(server.accept().unwrap().0), String::new());
            while client.read_line(&mut head).unwrap() > 2 {}
            let length = head
                .lines()
                .find_map(|it| it.strip_prefix("content-length: "));
            let body = client.by_ref().take(length.unwrap().parse().unwrap());
            let event: Value = serde_json::from_reader(body).unwrap();
            write!(
                client.get_mut(),
                "HTTP/1.1 {status} X\r\nconnection: close\r\n\r\n"
            )
            .unwrap();
            (head, event)
        })
    });
    let env = [
        ("OPENLINEAGE_URL", &*url),
        ("OPENLINEAGE_API_KEY", "k3y"),
        ("OPENLINEAGE_NAMESPACE", "team"),
        (
            "OPENLINEAGE_PARENT_ID",
            "airflow/daily.clean/0190a5f1-7c1e-7b6a-9c3d-2f4e5a6b7c8d",
        ),
    ];
    let done = project.attempt(
        "run clean.yaml --conf spark.openlineage.transport.endpoint=/events",
        &env,
    );
    assert!(
        done.status == 0 && done.err.contains("warning") && done.err.contains("400"),
        "{}",
        done.err
    );
    let [_, (head, event)] = catalog.join().unwrap();
    assert!(
        head.starts_with("POST /events ") && head.contains("Bearer k3y"),
        "{head}"
    );
    assert_eq!(event["job"]["namespace"], "team");
    assert_eq!(
        event["run"]["facets"]["parent"]["job"]["name"],
        "daily.clean"
    );
    assert_eq!(project.read(LOG).lines().last().unwrap(), event.to_string());
}

#[test]
fn the_log_entry_is_the_plan_as_a_tree() {
    let log = Project::new(CLEAN).attempt("run clean.yaml -v", &[]).err;
    let line = log.lines().find(|line| line.contains("appName")).unwrap();
    let entry: Value = serde_json::from_str(line).unwrap();
    let nodes: Vec<_> = std::iter::successors(entry.get("lineage"), |it| it.get("child")).collect();
    let ops: Vec<_> = nodes.iter().map(|it| it["op"].as_str().unwrap()).collect();
    assert_eq!(
        ops,
        [
            "hadoopWrite",
            "subQueryAlias",
            "project",
            "filter",
            "subQueryAlias",
            "relation"
        ]
    );
    assert_eq!(
        nodes[2]["fields"][2],
        json!({"name": "doubled", "type": "IntegerType"})
    );
    let condition = &nodes[3]["condition"];
    assert_eq!(
        [
            &condition["op"],
            &condition["left"]["alias"],
            &condition["right"]["value"]
        ],
        ["=", "status", "ok"]
    );
    assert_eq!(
        nodes[5]["relation"]["schema"]["fields"][0]["type"],
        "integer"
    );
}

#[test]
fn a_secret_reaches_no_event_log_line_plan_or_error() {
    let queries = [
        "SELECT sha2(concat(email, '${S}'), 256) FROM t",
        "SELECT upper('${S}') AS a, '${S}' AS s, concat(s, 'x') AS b FROM t WHERE email LIKE '${S}%'",
        "WITH k AS (SELECT *, '${S}' AS s FROM t) SELECT concat(upper(s), email) AS a FROM k WHERE lower(s) <> email",
        "SELECT id + ${N} AS a, -${N} AS b FROM t WHERE id IN (${N}, 1) OR amount > ${N} + 0.5 LIMIT ${N}",
        "SELECT * FROM t PIVOT (sum(amount) FOR status IN ('${S}' AS a))",
        "SELECT transform(array(email), x -> x || '${S}') AS a, max(email) OVER (ORDER BY email = '${S}') AS b FROM t",
        "SELECT CAST(concat(email, '${S}') AS INT) AS n FROM t",
        "SELECT DATE '${S}' AS n",
        "SELECT * FROM t WHERE email = ${S}",
        "SELECT 1 2 '${S}'",
        "SELECT date_format(now(), '${S}') AS a",
    ];
    let env = [("S", "pepper4711"), ("N", "904711")];
    for query in queries {
        let project = Project::new(query);
        let lines = [
            "explain clean.yaml --extended",
            "run clean.yaml --dry-run",
            "run clean.yaml -v",
        ];
        let said = lines
            .map(|line| project.attempt(line, &env))
            .map(|it| it.out + &it.err)
            .concat();
        let all = (said + &project.read(LOG)).to_lowercase();
        let leak = all
            .lines()
            .find(|line| line.contains("per4711") || line.contains(" 904711"));
        assert_eq!(leak, None, "{query}");
    }
}

#[test]
fn names_stay_text_in_pictures() {
    let project = Project::new(ODD_NAMES);
    project.etl("run clean.yaml");
    for format in ["html", "dot", "mermaid"] {
        let picture = project.etl(&format!("lineage show --format {format}"));
        assert!(
            picture.contains("onerror") && !picture.contains("<img") && !picture.contains(r#"a"]"#)
        );
    }
}

#[test]
#[ignore = "needs Graphviz"]
fn graphviz_draws_names_as_they_are() {
    let project = Project::new(ODD_NAMES);
    project.etl("run clean.yaml");
    project.write("graph.dot", &project.etl("lineage show --format dot"));
    let dot = Command::new("dot")
        .args(["-Tjson", "graph.dot"])
        .current_dir(&project.0)
        .output();
    let dot = dot.expect("Graphviz is not installed");
    assert_eq!(String::from_utf8_lossy(&dot.stderr), "");
    let drawn: Value = serde_json::from_slice(&dot.stdout).unwrap();
    assert_eq!(drawn["edges"].as_array().unwrap().len(), 2);
    let texts = drawn["objects"][0]["_ldraw_"].as_array().unwrap().iter();
    let texts: Vec<_> = texts
        .filter_map(|it| Some(it["text"].as_str()?.trim()))
        .collect();
    for name in ODD_NAMES.split('`').skip(1).step_by(2) {
        assert!(texts.contains(&name), "{name} is not among {texts:?}");
    }
}

#[test]
#[ignore = "needs Chromium"]
fn a_click_on_a_column_lights_its_path() {
    Project::of_two_jobs().browse("path");
}

#[test]
#[ignore = "needs Chromium"]
fn the_page_shows_names_as_they_are() {
    let project = Project::new(ODD_NAMES);
    project.etl("run clean.yaml");
    project.browse("names");
}

/// Twenty chains of ten tables.
#[test]
#[ignore = "needs Chromium"]
fn the_page_finds_a_path_among_200_tables_of_300_columns() {
    let names: Vec<_> = (0..300).map(|it| format!("c{it}")).collect();
    let event = |table: usize| {
        let input = format!("/t{}", table - 1);
        let copied = |name: &String| json!({"inputFields": [{"namespace": "file", "name": input, "field": name}]});
        let fields: serde_json::Map<_, _> =
            names.iter().map(|it| (it.clone(), copied(it))).collect();
        let output = json!({"namespace": "file", "name": format!("/t{table}"), "facets": {"columnLineage": {"fields": fields}}});
        let job = json!({"namespace": "tests", "name": format!("job{table}")});
        format!(
            "{}\n",
            json!({"eventTime": "2026-01-01T00:00:00Z", "job": job, "outputs": [output]})
        )
    };
    let project = Project::new(CLEAN);
    std::fs::create_dir(project.0.path().join(".tributary")).unwrap();
    project.write(
        LOG,
        &(0..200)
            .filter(|it| it % 10 > 0)
            .map(event)
            .collect::<String>(),
    );
    project.browse("large");
}
