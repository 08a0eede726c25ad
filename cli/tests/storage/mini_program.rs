//! `hdfs-mini` as a program.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};

/// Killed when it is dropped.
struct Cluster {
    program: Child,
    url: String,
}

fn command(folder: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_hdfs-mini"));
    command.args(["--port", "0", "--block-size", "1024", "--dir"]);
    command.arg(folder).args(arguments);
    command
}

fn refusal(folder: &Path, arguments: &[&str]) -> String {
    String::from_utf8(command(folder, arguments).output().unwrap().stderr).unwrap()
}

impl Cluster {
    fn start(folder: &Path, arguments: &[&str]) -> Self {
        let started = command(folder, arguments).stdout(Stdio::piped()).spawn();
        let mut program = started.unwrap();
        let mut lines = BufReader::new(program.stdout.take().unwrap()).lines();
        let url = lines.next().unwrap().unwrap();
        Self { program, url }
    }

    fn sql(&self, query: &str) -> String {
        let mut etl = Command::new(env!("CARGO_BIN_EXE_etl"));
        etl.args(["sql", "--format", "csv", &query.replace("URL", &self.url)]);
        let done = etl.output().unwrap();
        let errors = String::from_utf8_lossy(&done.stderr);
        assert!(done.status.success(), "{errors}");
        String::from_utf8(done.stdout).unwrap()
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        let _ = self.program.kill();
        let _ = self.program.wait();
    }
}

#[test]
fn it_keeps_its_files_when_it_is_killed() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let write =
        |rows| format!("INSERT OVERWRITE DIRECTORY 'URL/t' USING json SELECT * FROM {rows}");
    let read = "SELECT count(*) AS n, sum(id) AS total FROM json.`URL/t`";

    let cluster = Cluster::start(folder, &["--datanodes", "2"]);
    cluster.sql(&write("range(10)"));
    cluster.sql(&write("range(1000)"));
    assert!(refusal(folder, &[]).contains("another cluster is using"));
    drop(cluster);
    assert!(refusal(folder, &["--datanodes", "1"]).contains("the blocks of 2 DataNodes"));

    let cluster = Cluster::start(folder, &[]);
    assert_eq!(cluster.sql(read), "n,total\n1000,499500\n");
    cluster.sql(&write("range(3)"));
    drop(cluster);
    assert_eq!(Cluster::start(folder, &[]).sql(read), "n,total\n3,3\n");
}
