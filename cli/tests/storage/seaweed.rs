//! S3, against a real server.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;
use tributary::SaveMode;

use crate::scenarios;
use crate::stand_in::SECRET;
use crate::support::{Place, assert_says, free_port};

struct Seaweed {
    process: Child,
    endpoint: String,
    _folder: TempDir,
}

impl Seaweed {
    fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let keys = serde_json::json!({"accessKey": "tester", "secretKey": SECRET});
        let identity =
            serde_json::json!({"name": "tester", "credentials": [keys], "actions": ["Admin"]});
        let identities = serde_json::json!({"identities": [identity]});
        std::fs::write(folder.path().join("s3.json"), identities.to_string()).unwrap();
        let mut command = Command::new("weed");
        command.args([
            "server",
            "-dir=.",
            "-ip=127.0.0.1",
            "-ip.bind=127.0.0.1",
            "-master.telemetry=false",
        ]);
        command.args([
            "-s3",
            "-s3.config=s3.json",
            "-s3.port.iceberg=0",
            "-master.volumeSizeLimitMB=64",
        ]);
        command.args([
            "-volume.max=100",
            "-filer.localSocket=filer.sock",
            "-s3.localSocket=s3.sock",
        ]);
        let [_, _, filer, s3] = ["master", "volume", "filer", "s3"].map(|part| {
            let port = free_port();
            command.arg(format!("-{part}.port={port}"));
            command.arg(format!("-{part}.port.grpc={}", free_port()));
            port
        });
        command
            .current_dir(folder.path())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let server = Self {
            process: command.spawn().expect("`weed` is on the PATH"),
            endpoint: format!("http://127.0.0.1:{s3}"),
            _folder: folder,
        };
        let deadline = Instant::now() + Duration::from_secs(90);
        while !make_bucket(filer).unwrap_or(false) || TcpStream::connect(("127.0.0.1", s3)).is_err()
        {
            assert!(Instant::now() < deadline, "SeaweedFS did not start");
            std::thread::sleep(Duration::from_millis(200));
        }
        server
    }

    fn place(&self, secret: &str) -> Place {
        let keys = [
            ("fs.s3a.access.key", "tester"),
            ("fs.s3a.secret.key", secret),
        ];
        Place::new(
            "s3a://lake/a b",
            &[keys[0], keys[1], ("fs.s3a.endpoint", &self.endpoint)],
        )
    }
}

/// A bucket is a folder of the filer's.
fn make_bucket(filer: u16) -> std::io::Result<bool> {
    let (mut connection, mut answer) = (TcpStream::connect(("127.0.0.1", filer))?, String::new());
    connection.write_all(b"POST /buckets/lake/ HTTP/1.0\r\nContent-Length: 0\r\n\r\n")?;
    connection.read_to_string(&mut answer)?;
    Ok(answer.contains(" 201 ") || answer.contains("already exists"))
}

impl Drop for Seaweed {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

#[test]
#[ignore = "needs SeaweedFS"]
fn on_a_real_s3_server() {
    let server = Seaweed::start();
    let place = server.place(SECRET);
    scenarios::all(&place);

    let keys = Vec::from_iter(0..1050);
    std::thread::scope(|scope| {
        for share in keys.chunks(150) {
            let put = |n: &i32| place.put(&format!("many/{n:04}.txt"), n.to_string());
            scope.spawn(move || share.iter().for_each(put));
        }
    });
    let save = |mode| {
        assert_eq!(
            place.save(place.writer("SELECT '7'", "text", mode), "many"),
            ""
        );
        place.sql("SELECT count(*), sum(CAST(value AS INT)), last(value) FROM text.`~/many`")
    };
    assert_eq!(save(SaveMode::Append), "1051 550732 7");
    assert_eq!(save(SaveMode::Overwrite), "1 7 7");

    let three_parts = place.writer(
        "SELECT repeat(id % 10, 999) FROM range(20000)",
        "text",
        SaveMode::Overwrite,
    );
    assert_eq!(place.save(three_parts, "large"), "");
    let query = "SELECT count(*), count(DISTINCT value) FROM text.`~/large`";
    assert_eq!(place.sql(query), "20000 10");

    let refusal = server.place("wr0ng-s3cret").sql(query);
    assert!(
        refusal.contains("credentials are wrong") && !refusal.contains("wr0ng-"),
        "{refusal}"
    );
    drop(server);
    assert_says(
        &place.with_key("fs.s3a.retry.limit", "1").sql(query),
        &["cannot read", "refused"],
    );
}
