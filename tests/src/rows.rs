//! Tracking, `why` and `why-not`. The property tests hold them to their definitions.

use tributary::functions::expr;
use tributary::lineage::FileListener;
use tributary::{DatasetLogger, Result, Session};
use tributary_etl::{Job, Replay};

use crate::support::{Folder, lines, session};

fn shop() -> Result<(Session, Folder)> {
    let (session, folder) = (session(), Folder::new());
    let orders = "id,buyer,amount\n10,1,5\n11,2,8\n12,1,7\n13,9,3\n14,2,\n";
    session.register_table("orders", &folder.write("orders.csv", orders))?;
    session.register_table(
        "people",
        &folder.write("people.csv", "person,name\n1,Ada\n2,Bo\n"),
    )?;
    Ok((session, folder))
}

#[test]
fn a_row_is_followed_through_steps_that_each_use_the_last_twice() -> Result<()> {
    let (session, _folder) = shop()?;
    let step = |n| {
        let both = format!("SELECT id FROM t{n} UNION ALL SELECT id FROM t{n}");
        format!("t{} AS (SELECT id FROM ({both}) GROUP BY id)", n + 1)
    };
    let steps = (0..30).map(step).collect::<Vec<_>>().join(", ");
    let last = session.sql(&format!(
        "WITH t0 AS (SELECT id FROM orders), {steps} SELECT id FROM t30 WHERE id > 12"
    ))?;
    let fates = last.why_not(&session.table("orders")?)?;
    let reached: Vec<_> = fates.iter().map(|fate| fate.reached).collect();
    assert_eq!(reached, [false, false, false, true, true]);
    Ok(())
}

#[test]
fn a_semi_joins_condition_is_not_tried_on_rows_without_a_partner() -> Result<()> {
    let (session, _folder) = shop()?;
    // The order with the amount 3 has no buyer among the people.
    let buyers = session.sql(
        "SELECT name FROM people SEMI JOIN orders ON buyer = person AND 10 div (amount - 3) > 4",
    )?;
    let rows = buyers.why()?;
    let places = rows.iter().map(|it| (&*it.input, it.row));
    assert_eq!(Vec::from_iter(places), [("people", 1), ("orders", 1)]);
    let fates = buyers.why_not(&session.table("people")?)?;
    assert_eq!(
        Vec::from_iter(fates.iter().map(|it| it.reached)),
        [true, false]
    );
    Ok(())
}

#[test]
fn a_drop_names_its_conjunct_and_what_it_saw() -> Result<()> {
    let (session, _folder) = shop()?;
    for (query, id, expected) in [
        (
            "SELECT * FROM orders WHERE id > 0 AND amount > 0",
            14,
            "the filter `amount > 0`: amount = NULL",
        ),
        (
            "SELECT 1 FROM people, orders WHERE name <> '' AND buyer = person",
            13,
            "the join `buyer = person`: no match in `people` for buyer = 9",
        ),
        (
            "SELECT 1 FROM people LEFT JOIN orders ON buyer = person AND amount > 5",
            10,
            "the join `amount > 5`",
        ),
        (
            "SELECT 1 FROM orders ANTI JOIN people ON buyer = person",
            10,
            "the join `buyer = person`: buyer = 1",
        ),
        (
            "SELECT buyer FROM orders GROUP BY buyer HAVING sum(amount) > 9",
            11,
            "`sum(amount) > 9`: sum(amount) = 8",
        ),
        (
            "SELECT * FROM (SELECT *, rank() OVER (PARTITION BY buyer ORDER BY id) AS r FROM orders) WHERE r = 1",
            12,
            "`r = 1`: r = 2",
        ),
        (
            "SELECT id FROM orders ORDER BY amount DESC LIMIT 2",
            10,
            "the limit",
        ),
        (
            "SELECT explode(array_compact(array(amount))) FROM orders",
            14,
            "the generate",
        ),
        (
            "SELECT buyer FROM orders EXCEPT SELECT person FROM people",
            10,
            "the except",
        ),
        (
            "SELECT name FROM people WHERE person IN (SELECT buyer FROM orders)",
            13,
            "the subquery",
        ),
    ] {
        let asked = session
            .table("orders")?
            .filter(expr(&format!("id = {id}")))?;
        let fates = session.sql(query)?.why_not(&asked)?;
        let drops: Vec<_> = fates[0]
            .dropped
            .iter()
            .map(|it| it.describe(&session.settings()))
            .collect();
        assert!(
            drops.len() == 1 && drops[0].contains(expected),
            "{query}: {drops:?}"
        );
    }
    Ok(())
}

#[test]
fn why_not_evaluates_nothing_that_an_empty_input_kept_from_failing() -> Result<()> {
    let (session, _folder) = shop()?;
    let query = "SELECT 1 FROM orders, (SELECT * FROM range(0) WHERE int('x') > 0) none";
    let fates = session.sql(query)?.why_not(&session.table("orders")?)?;
    assert!(fates.iter().all(|fate| fate.dropped[0].operator == "join"));
    Ok(())
}

#[test]
fn thirty_steps_that_each_join_the_last_to_itself_are_traced() -> Result<()> {
    let (session, _folder) = shop()?;
    session.sql("CREATE TEMP VIEW s0 AS SELECT id FROM orders")?;
    for step in 0..30 {
        let next = step + 1;
        session.sql(&format!(
            "CREATE TEMP VIEW s{next} AS SELECT id FROM s{step} a JOIN s{step} b USING (id)"
        ))?;
    }
    let rows = session.sql("SELECT * FROM s30 WHERE id = 12")?.why()?;
    assert_eq!(rows.iter().map(|it| it.row).collect::<Vec<_>>(), [3]);
    Ok(())
}

#[test]
fn a_tracked_column_is_followed_into_a_struct() -> Result<()> {
    let (session, _folder) = shop()?;
    let frame =
        session.sql("SELECT id, named_struct('who', buyer, 'paid', amount) AS sale FROM orders")?;
    let configuration = r#"{"columnFiltersConfig": [{"columnName": "BUYER", "columnValues": ["2", "x"]}],
        "extraQuery": {"sales": "SELECT count(*) AS n FROM dataset"}}"#;
    let text = DatasetLogger::from_json(configuration)?.describe("hello", &frame, "sales")?;
    assert!(
        text.contains("[DatasetLogger][sales] Dataset contains 2 matching rows:\n"),
        "{text}"
    );
    assert!(
        text.contains("\t| id -> 14 | sale.who -> 2 | sale.paid -> null |\n"),
        "{text}"
    );
    assert!(text.ends_with("\t| n -> 5 |\n[DatasetLogger]\n"), "{text}");
    Ok(())
}

#[test]
fn tracking_runs_nothing_unless_it_is_logged() -> Result<()> {
    let failing = session().sql("SELECT id div 0 AS id FROM range(1)")?;
    let logger = DatasetLogger::of_column("id", ["1"]);
    assert!(logger.describe("", &failing, "id").is_err());
    logger.log_dataset("", &failing, "id")
}

const SAMPLING_JOB: &str = "\
inputs:
  - {id: numbers, format: csv, schema: one, options: {path: '${DIR}/in'}}
schemas:
  - {id: one, kind: inline, format: spark-ddl, options: {value: n INT}}
steps:
  - {id: sample, kind: sql, options: {query: 'SELECT n, string(now()) AS t FROM numbers WHERE rand() < ${SHARE}'}}
outputs:
  - {id: sample, format: parquet, options: {path: '${DIR}/out'}}
";

fn load(folder: &Folder, share: &str) -> Result<Job> {
    let variables = [
        ("DIR".into(), folder.path("")),
        ("SHARE".into(), share.into()),
    ];
    Job::load(
        folder.path("job.yaml").as_ref(),
        &variables.into_iter().collect(),
    )
}

fn in_small_morsels(threads: usize) -> Result<Session> {
    Session::builder()
        .threads(threads)
        .config("spark.tributary.morselBytes", "200")
        .build()
}

fn replay(folder: &Folder, share: &str) -> Result<Replay> {
    load(folder, share)?.replay(&in_small_morsels(1)?, folder.path("log").as_ref())
}

fn run_sampling_job() -> Result<Folder> {
    let (session, folder) = (in_small_morsels(4)?, Folder::new());
    std::fs::create_dir(folder.path("in")).unwrap();
    folder.write(
        "in/a.csv",
        &(1..=500).map(|n| format!("{n}\n")).collect::<String>(),
    );
    folder.write("job.yaml", SAMPLING_JOB);
    session.add_listener(FileListener::new(folder.path("log")));
    load(&folder, "0.5")?.run(&session, None)?;
    Ok(folder)
}

#[test]
fn a_replay_has_the_runs_clock_and_random_values() -> Result<()> {
    let folder = run_sampling_job()?;
    let written = session().read().parquet(&folder.path("out"))?;
    let replay = replay(&folder, "0.5")?;
    let sample = replay.output("sample")?;
    assert_eq!(lines(sample), lines(&written));
    let named = sample.filter(expr("n > 250"))?.why()?;
    let named: Vec<_> = named.iter().map(|it| it.row.to_string()).collect();
    assert_eq!(
        named,
        lines(&written.filter(expr("n > 250"))?.select(["n"])?)
    );
    assert!(sample.replay_caveats().is_empty());
    Ok(())
}

#[test]
fn a_replay_refuses_what_has_changed() -> Result<()> {
    let folder = run_sampling_job()?;
    let refusal = |share| replay(&folder, share).err().unwrap().to_string();
    assert!(refusal("0.6").contains("the variable `SHARE` has another value"));
    folder.write("in/a.csv", "1\n");
    folder.write("in/b.csv", "2\n");
    assert!(
        refusal("0.5").contains("a.csv has changed") && refusal("0.5").contains("b.csv is new")
    );
    folder.write("job.yaml", &SAMPLING_JOB.replace('<', ">"));
    assert!(refusal("0.5").contains("job.yaml has changed"));
    Ok(())
}

#[test]
fn what_cannot_be_repeated_is_said() -> Result<()> {
    let frame = session().sql("SELECT uuid() FROM (SELECT DISTINCT id FROM range(9) LIMIT 2)")?;
    let caveats = frame.replay_caveats().join("\n");
    assert!(
        caveats.contains("uuid()") && caveats.contains("LIMIT"),
        "{caveats}"
    );
    Ok(())
}

#[test]
fn the_customer_report_gives_up_its_faults() -> Result<()> {
    let data = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/customer_report");
    let variables = [("DATA".into(), data.into())].into_iter().collect();
    let (session, job) = (
        session(),
        Job::load(format!("{data}/job.yaml").as_ref(), &variables)?,
    );
    let job = job.plan(&session)?;
    let report = job.output("report")?;
    let tree = report.filter(expr("customer_id = 10101"))?.why_tree()?;
    assert!(
        tree.contains("└─ countries: 2 rows") && tree.contains("row 5: code = NO"),
        "{tree}"
    );
    let fates = report.why_not(&job.view("customers")?.filter(expr("customer_id = 98989"))?)?;
    assert_eq!(
        fates[0].dropped[0].describe(&session.settings()),
        "dropped in `located` by the join `country = code`: no match in `countries` for country = ng"
    );
    Ok(())
}
