//! Generated queries give Spark's answers. It starts the Spark 4 in `SPARK_HOME`:
//!
//! ```sh
//! PROPTEST_CASES=2000 cargo test --test properties spark -- --ignored --nocapture
//! ```

use std::collections::BTreeMap;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::TestRunner;
use tempfile::TempDir;
use tributary::{DataFrame, Error, Session};
use tributary_etl::Spark;

use crate::queries::{Case, case};
use crate::setup::Setup;
use crate::{comparable, config, expected_rows};

/// How many queries Spark works on at a time.
const CLIENTS: usize = 2;

const SETTINGS: [&str; 11] = [
    "connect.grpc.binding.address=127.0.0.1",
    "driver.extraJavaOptions=-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
    "driver.host=127.0.0.1",
    // For tiny tables, compiling code, adapting plans and analyzing twice cost more than all the rest.
    "sql.adaptive.enabled=false",
    "sql.codegen.factoryMode=NO_CODEGEN",
    "sql.codegen.wholeStage=false",
    "sql.legacy.storeAnalyzedPlanForView=true",
    "sql.shuffle.partitions=1",
    "sql.ui.explainMode=simple",
    // This rule moves a subquery between an ORDER BY and its LIMIT, and Spark then drops the sort.
    "sql.optimizer.excludedRules=org.apache.spark.sql.catalyst.optimizer.PushProjectionThroughLimitAndOffset",
    "ui.enabled=false",
];

struct Server {
    process: Child,
    address: SocketAddr,
    folder: TempDir,
}

impl Server {
    fn start() -> Self {
        let folder = TempDir::new().unwrap();
        let home = std::env::var("SPARK_HOME").expect("SPARK_HOME is set");
        let address = TcpListener::bind("127.0.0.1:0")
            .unwrap()
            .local_addr()
            .unwrap();
        let mut command = Command::new(format!("{home}/bin/spark-submit"));
        command
            .args(SETTINGS.map(|setting| format!("--conf=spark.{setting}")))
            .arg(format!(
                "--conf=spark.connect.grpc.binding.port={}",
                address.port()
            ))
            .arg(format!(
                "--conf=spark.local.dir={}",
                folder.path().display()
            ))
            .args([
                "--master=local[2]",
                "--class=org.apache.spark.sql.connect.service.SparkConnectServer",
            ])
            .arg("spark-internal")
            .envs([
                ("SPARK_LOCAL_IP", "127.0.0.1"),
                ("SPARK_SCALA_VERSION", "2.13"),
            ])
            .env_remove("SPARK_REMOTE")
            .current_dir(&folder)
            .stdout(Stdio::null())
            .stderr(std::fs::File::create(folder.path().join("log")).unwrap());
        let process = command.spawn().unwrap();
        let (server, began) = (
            Self {
                process,
                address,
                folder,
            },
            Instant::now(),
        );
        while TcpStream::connect(address).is_err() {
            assert!(
                began.elapsed() < Duration::from_secs(180),
                "Spark did not start"
            );
            std::thread::sleep(Duration::from_millis(100));
        }
        server
    }

    fn session(&self) -> Session {
        let session = Session::new().unwrap();
        let spark = Spark::unplanned_at(format!("sc://{}", self.address).parse().unwrap());
        session.set_backend(spark).unwrap();
        session
    }

    fn last_words(&self) -> String {
        let log = std::fs::read_to_string(self.folder.path().join("log")).unwrap();
        let lines: Vec<_> = log.lines().collect();
        lines[lines.len().saturating_sub(30)..].join("\n")
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = (self.process.kill(), self.process.wait());
    }
}

/// With its tables, as one statement.
fn statement(Case { tables, query, .. }: &Case) -> String {
    let rest = query
        .strip_prefix("WITH ")
        .map_or(format!(" {query}"), |rest| format!(", {rest}"));
    format!(
        "WITH t0 AS ({:?}), t1 AS ({:?}){rest}",
        tables[0], tables[1]
    )
}

enum Outcome {
    Agrees,
    Differs,
    /// With the start of Spark's error.
    Refused(String),
}

/// `None` if the query fails as written: either engine may or may not meet that error.
fn compare(case: &Case, spark: &Session, server: &Server) -> Option<Outcome> {
    expected_rows(case).ok()?;
    let answer = |frame: DataFrame| {
        Ok::<_, Error>((frame.schema(), comparable(&frame.rows()?, case.is_ordered)))
    };
    let engine = Setup::default().start(&case.tables);
    let ours = engine.session.sql(&case.query).and_then(answer).unwrap();
    let sql = statement(case);
    let theirs = spark.sql(&format!(
        "CREATE OR REPLACE TEMP VIEW result AS {sql}; TABLE result"
    ));
    Some(match theirs.and_then(answer) {
        Ok(theirs) if theirs == ours => Outcome::Agrees,
        Ok(theirs) => {
            println!("{sql};\n-- ours:  {ours:?}\n-- Spark: {theirs:?}\n");
            Outcome::Differs
        }
        Err(error) if error.to_string().contains("cannot reach Spark") => {
            panic!("{error}\n{sql}\n{}", server.last_words())
        }
        // Above all, Spark has fewer forms of correlated subqueries.
        Err(error) => Outcome::Refused(error.summary().chars().take(90).collect()),
    })
}

#[derive(Default)]
struct Tally {
    agreed: usize,
    differed: usize,
    refused: BTreeMap<String, usize>,
}

impl Tally {
    fn add(&mut self, outcome: Outcome) {
        match outcome {
            Outcome::Agrees => {
                self.agreed += 1;
                if self.agreed.is_multiple_of(50) {
                    println!("so far {} agree, and {} differ", self.agreed, self.differed);
                }
            }
            Outcome::Differs => self.differed += 1,
            Outcome::Refused(error) => *self.refused.entry(error).or_default() += 1,
        }
    }
}

#[test]
#[ignore = "needs Spark"]
fn generated_queries_agree_with_spark() {
    let server = Server::start();
    let mut runner = TestRunner::new(config(30));
    let cases = (0..runner.config().cases).map(|_| case().new_tree(&mut runner).unwrap().current());
    let cases: Vec<_> = cases.collect();
    let tally = Mutex::new(Tally::default());
    std::thread::scope(|scope| {
        for own_cases in cases.chunks(cases.len().div_ceil(CLIENTS)) {
            scope.spawn(|| {
                let spark = server.session();
                for outcome in own_cases
                    .iter()
                    .filter_map(|case| compare(case, &spark, &server))
                {
                    tally.lock().unwrap().add(outcome);
                }
            });
        }
    });
    let Tally {
        agreed,
        differed,
        refused,
    } = tally.into_inner().unwrap();
    for (error, count) in &refused {
        println!("Spark failed {count} with {error}");
    }
    println!("{agreed} agree, and {differed} differ");
    assert_eq!(differed, 0, "each is printed above");
    assert!(agreed > refused.values().sum());
    assert!(agreed * 2 > cases.len(), "too many queries fail as written");
}
