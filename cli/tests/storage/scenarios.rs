//! What must work alike wherever files are kept.

use tributary::stream::{StreamSetup, StreamingQuery, Trigger};
use tributary::{SaveMode, SinkRequest};

use crate::support::{Place, assert_says, commit_batch};

pub fn all(place: &Place) {
    every_format_goes_there_and_back(place);
    patterns_and_partitions(place);
    the_output_of_a_spark_stream(place);
    save_modes(place);
    a_job_with_lineage_and_why(place);
    tables_in_a_warehouse(place);
    a_streams_batches(place);
    a_streams_checkpoint(place);
    writers_side_by_side(place);
    a_delta_table(place);
    let spools = std::fs::read_dir(place.work.path().join("spill")).unwrap();
    assert_eq!(spools.count(), 0);
}

#[test]
fn on_the_local_disk() {
    all(&Place::local());
}

fn every_format_goes_there_and_back(place: &Place) {
    place
        .session
        .set("spark.tributary.morselBytes", "50000")
        .unwrap();
    for (format, compression) in [
        ("parquet", "snappy"),
        ("avro", "deflate"),
        ("csv", "none"),
        ("json", "gzip"),
    ] {
        let query = "SELECT id, concat('row ', id) AS name FROM range(20000)";
        let writer = place.writer(query, format, SaveMode::ErrorIfExists);
        let writer = writer.option("compression", compression);
        let writer = if format == "csv" {
            writer.option("header", true)
        } else {
            writer
        };
        assert_eq!(place.save(writer, &format!("formats/{format}")), "");
        place
            .session
            .register_table("t", &place.url(&format!("formats/{format}")))
            .unwrap();
        let sums = place.sql("SELECT count(*), sum(id), max(name) FROM t WHERE id > 0");
        assert_eq!(sums, "19999 199990000 row 9999", "{format}");
    }
    place.put(
        "formats/t.orc",
        include_bytes!("../../../engine/io/tests/data/rows.orc"),
    );
    assert_eq!(
        place.sql("SELECT count(*), max(l) > 0 FROM orc.`~/formats/t.orc`"),
        "300 true"
    );
    let nothing = place.writer("SELECT 'x' FROM range(0)", "text", SaveMode::Overwrite);
    assert_eq!(place.save(nothing, "formats/none"), "");
    assert_eq!(place.sql("SELECT count(*) FROM text.`~/formats/none`"), "0");
}

fn patterns_and_partitions(place: &Place) {
    for (name, text) in [
        ("day=2026-01-01/shop=a%2Fb/1.txt", "1"),
        ("day=2026-01-02/shop=größe/2.txt", "2"),
        ("day=2026-01-02/shop=größe/.hidden.txt", "no"),
        ("day=2026-01-02/shop=größe/empty.txt", ""),
        ("_temporary/0/3.txt", "no"),
    ] {
        place.put(&format!("days/{name}"), text);
    }
    place.put("days2/other.txt", "no");
    let read = |path: &str| place.sql(&format!("SELECT * FROM text.`~/{path}`"));
    assert_eq!(read("days"), "1 2026-01-01 a/b, 2 2026-01-02 größe");
    assert_eq!(read("days/day=*-02/"), "2 größe");
    assert_eq!(read("day?/*/*/{2,1,7}.txt"), "1, 2");
    assert_says(
        &read("dayz"),
        &["PATH_NOT_FOUND", "dayz", "did you mean `days`"],
    );
    let file = place.sql("SELECT input_file_name() FROM text.`~/days2`");
    assert_eq!(file, place.at("days2/other.txt").url());

    place.sql("CREATE OR REPLACE TEMP VIEW before USING text OPTIONS (path '~/days2')");
    place.put("days2/other.txt", "longer");
    assert_says(
        &place.sql("SELECT * FROM before"),
        &["other.txt", "has changed"],
    );
}

fn the_output_of_a_spark_stream(place: &Place) {
    place.put("sink/k=1/committed.txt", "1");
    place.put("sink/k=1/orphan.txt", "no");
    let entry = r#"{"path":"s3a://old/sink/k=1/committed.txt","action":"add"}"#;
    place.put("sink/_spark_metadata/0", format!("v1\n{entry}"));
    let read = |path: &str| place.sql(&format!("SELECT value FROM text.`~/{path}`"));
    for path in ["sink", "sink/k=1", "sink/*/*.txt"] {
        assert_eq!(read(path), "1");
    }
    let save = |mode| place.save(place.writer("SELECT '2' AS value", "text", mode), "sink");
    assert_says(&save(SaveMode::Append), &["_spark_metadata"]);
    save(SaveMode::Overwrite);
    assert_eq!(read("sink"), "2");
}

fn save_modes(place: &Place) {
    let save = |mode, rows: &str, how: &str| {
        let writer = place.writer(
            &format!("SELECT * FROM VALUES {rows} t(n, shop)"),
            "parquet",
            mode,
        );
        let writer = writer
            .partition_by(["shop"])
            .option("partitionOverwriteMode", how);
        place.save(writer, "modes") + &place.sql("SELECT n FROM parquet.`~/modes`")
    };
    assert_eq!(
        save(SaveMode::ErrorIfExists, "(1, 'a'), (2, 'b?')", "static"),
        "1, 2"
    );
    assert_says(
        &save(SaveMode::ErrorIfExists, "(3, 'a')", "static"),
        &["PATH_ALREADY_EXISTS"],
    );
    assert_eq!(save(SaveMode::Ignore, "(4, 'a')", "static"), "1, 2");
    assert_eq!(save(SaveMode::Append, "(5, 'a')", "static"), "1, 5, 2");
    assert_eq!(
        save(SaveMode::Overwrite, "(6, 'a'), (7, 'c')", "dynamic"),
        "6, 2, 7"
    );
    let failing = "SELECT CAST(1 / (id - 2) AS INT) AS n, 'a' AS shop FROM range(3)";
    let failing = place
        .writer(failing, "parquet", SaveMode::Overwrite)
        .partition_by(["shop"]);
    assert_says(&place.save(failing, "modes"), &["DIVIDE_BY_ZERO"]);
    let flat = place.writer("SELECT 1 AS n", "parquet", SaveMode::Append);
    assert_says(&place.save(flat, "modes"), &["partitioned by (shop)"]);
    let own_rows = "SELECT sum(n) AS n FROM parquet.`~/modes`";
    assert_eq!(
        place.save(place.writer(own_rows, "json", SaveMode::Overwrite), "modes"),
        ""
    );
    assert_eq!(place.sql("SELECT * FROM json.`~/modes`"), "15");
    let mut names = place.names("modes");
    // Some servers go on listing a folder that has become empty.
    names.retain(|it| {
        !it.starts_with("part-00000-") && place.at("modes").join(it).exists().unwrap()
    });
    names.retain(|it| it != "_tributary" || place.at("").as_local().is_some());
    assert_eq!(names, ["_SUCCESS"]);

    let parent = place.writer(
        "SELECT * FROM text.`~/days/day=*`",
        "json",
        SaveMode::Overwrite,
    );
    assert_says(&place.save(parent, "days"), &["refusing", "the input"]);
}

fn a_job_with_lineage_and_why(place: &Place) {
    place.put("job/in.csv", "id,city\n1,Oslo\n2,Bergen\n3,Oslo\n");
    let job = "
inputs: [{id: orders, format: csv, options: {path: '~/job/in.csv', header: true}}]
steps: [{id: cities, options: {query: 'SELECT city, count(*) AS n FROM orders GROUP BY city'}}]
outputs:
  - {id: cities, format: parquet, mode: overwrite, options: {path: '~/job/out'}}
  - {id: orders, format: json, mode: overwrite, options: {path: '~/job/copy'}}
  - {id: orders, format: json, mode: overwrite, options: {path: copy}}";
    place.job("job.yaml", job);
    let (is_done, printed) = place.etl(&["run", "job.yaml"]);
    assert!(is_done, "{printed}");
    let (output, wanted) = (
        &place.last_event()["outputs"][0],
        place.at("job/out").dataset(),
    );
    assert_eq!(
        (&output["namespace"], &output["name"]),
        (&wanted.namespace.into(), &wanted.name.into())
    );
    let why = [
        "why", "job.yaml", "--output", "cities", "--where", "n = 1", "--format", "json",
    ];
    let found: serde_json::Value = serde_json::from_str(&place.etl(&why).1).unwrap();
    assert_eq!(found["rows"][0]["file"], place.url("job/in.csv"));
    assert_eq!(found["rows"][0]["row"], 2);
    place.put("job/in.csv", "id,city\n1,Oslo\n");
    assert_says(&place.etl(&why).1, &["in.csv has changed"]);
}

fn tables_in_a_warehouse(place: &Place) {
    place
        .session
        .set("spark.sql.warehouse.dir", &place.url("warehouse"))
        .unwrap();
    let script = "
        CREATE DATABASE shop; USE shop;
        CREATE TABLE sales (n INT, day STRING) PARTITIONED BY (day) TBLPROPERTIES ('owner' = 'us');
        INSERT INTO sales VALUES (1, 'a'), (2, 'b');
        CREATE TEMP VIEW all AS SELECT * FROM sales;
        INSERT OVERWRITE sales PARTITION (day = 'a') VALUES (3);
        CREATE TABLE outside USING json LOCATION '~/outside' AS SELECT * FROM all;
        INSERT INTO outside VALUES (4, 'c');
        SELECT * FROM outside";
    assert_eq!(place.sql(script), "3 a, 2 b, 4 c");
    assert_eq!(
        place.sql("DROP VIEW all; DROP TABLE sales; SHOW TABLES LIKE 'sales|outside'"),
        "shop outside false"
    );
    assert_eq!(
        place.sql("CREATE TABLE sales (n INT); SELECT count(*) FROM sales"),
        "0"
    );
    assert_eq!(
        place.sql("DROP TABLE outside; SELECT sum(n) FROM json.`~/outside`"),
        "9"
    );
}

fn a_streams_batches(place: &Place) {
    let open = |id: &str| {
        let stream = Some(id.to_owned());
        let request = SinkRequest {
            stream,
            ..place.request("parquet", "stream", SaveMode::Append)
        };
        tributary_io::open_sink(request, &place.session.settings()).unwrap()
    };
    assert_eq!(open("a/b").committed_epoch().unwrap(), None);
    for (epoch, ids) in (0..).zip([&[][..], &[3, 1], &[], &[2], &[0]]) {
        commit_batch(place, &*open("a/b"), ids, epoch).unwrap();
        assert_eq!(open("a/b").committed_epoch().unwrap(), Some(epoch));
    }
    assert_eq!(open("other").committed_epoch().unwrap(), None);
    assert_eq!(place.sql("SELECT id FROM parquet.`~/stream`"), "3, 1, 2, 0");
    let names = place.names("stream");
    assert_eq!(names.iter().filter(|it| it.starts_with("part-")).count(), 3);
}

fn a_streams_checkpoint(place: &Place) {
    for (file, lines) in ["a\nb", "b\nc"].into_iter().enumerate() {
        place.put(&format!("letters/{file}.txt"), lines);
        let reader = place.session.read().format("text");
        let letters = reader.option("path", place.url("letters")).load_stream();
        let writer = letters.unwrap().distinct().unwrap().write();
        let setup = StreamSetup {
            trigger: Trigger::AvailableNow,
            checkpoint: Some(place.url("checkpoint").into()),
            ..StreamSetup::default()
        };
        let query = StreamingQuery::open(setup, writer.option("path", place.url("once")));
        query.unwrap().run(&mut |_| ()).unwrap();
    }
    assert_eq!(
        place.sql("SELECT * FROM parquet.`~/once` ORDER BY 1"),
        "a, b, c"
    );
}

fn writers_side_by_side(place: &Place) {
    for (mode, rows) in [(SaveMode::Append, "12 4"), (SaveMode::Overwrite, "3 1")] {
        std::thread::scope(|scope| {
            for writer in 0..4 {
                let session = tributary::Session::builder().threads(1).build().unwrap();
                place
                    .conf
                    .iter()
                    .for_each(|(key, it)| session.set(key, it).unwrap());
                let frame = session
                    .sql(&format!("SELECT {writer} AS writer FROM range(3)"))
                    .unwrap();
                let writer = frame.write().mode(mode).option("maxRecordsPerFile", 1);
                scope.spawn(move || assert_eq!(place.save(writer, "race"), ""));
            }
        });
        assert_eq!(
            place.sql("SELECT count(*), count(DISTINCT writer) FROM parquet.`~/race`"),
            rows
        );
    }
}

fn a_delta_table(place: &Place) {
    for id in 0..3 {
        let query = format!("SELECT {id} AS id, 'a b%' AS part");
        let writer = place
            .writer(&query, "delta", SaveMode::Append)
            .partition_by(["part"]);
        assert_eq!(
            place.save(writer.option("delta.checkpointInterval", 2), "100% delta"),
            ""
        );
    }
    let log = place.names("100% delta/_delta_log");
    assert!(
        log.contains(&format!("{:020}.checkpoint.parquet", 2)),
        "{log:?}"
    );
    let rows = place.etl(&[
        "sql",
        "--format",
        "csv",
        "--table",
        "t=~/100% delta",
        "TABLE t",
    ]);
    assert_eq!(rows.1, "id,part\n0,a b%\n1,a b%\n2,a b%\n");
    for path in ["", "/part=a b%25", "/*/*.parquet"] {
        let rows = place.sql(&format!("SELECT * FROM parquet.`~/100% delta{path}`"));
        assert_says(&rows, &["DELTA_INVALID_FORMAT"]);
    }
    for (mode, path) in [
        (SaveMode::Overwrite, ""),
        (SaveMode::Append, ""),
        (SaveMode::Overwrite, "/part=x"),
    ] {
        let refusal = place.save(
            place.writer("SELECT 1", "parquet", mode),
            &format!("100% delta{path}"),
        );
        assert_says(&refusal, &["DELTA_INVALID_FORMAT"]);
    }
    let doubled = "SELECT id * 2 AS id, part FROM delta.`~/100% delta` WHERE id > 0";
    assert_eq!(
        place.save(
            place.writer(doubled, "delta", SaveMode::Overwrite),
            "100% delta"
        ),
        ""
    );
    assert_eq!(place.sql("SELECT id FROM delta.`~/100% delta`"), "2, 4");
}
