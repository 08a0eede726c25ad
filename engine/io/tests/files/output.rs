//! Save modes, partitioned output, and what an overwrite refuses.

use std::sync::Arc;

use tributary_io::{SinkRequest, TextEncoder, check_overwrites};
use tributary_plan::{Batch, DatasetName, Result, SaveMode, Schema, Settings, Value, parse_schema};

use crate::support::{Folder, assert_says, batch, open_sink, write};

fn sales(rows: &[(i64, &str)]) -> (Schema, Vec<Vec<Batch>>) {
    let schema = parse_schema("n INT, shop STRING").unwrap();
    let rows = Vec::from_iter(
        rows.iter()
            .map(|&(n, shop)| vec![Value::Integer(n), shop.into()]),
    );
    (schema.clone(), vec![vec![batch(&schema, &rows)]])
}

/// The rows of `out/t` afterwards, or the error.
fn save(folder: &Folder, request: SinkRequest, rows: &[(i64, &str)]) -> String {
    let (schema, chunks) = sales(rows);
    let shown = folder.show(write(request, &schema, &chunks).and_then(|_| folder.table("out/t")));
    assert_eq!(folder.names("out"), ["t"]);
    shown.replace("n int, shop string\n", "").replace('\n', " ")
}

#[test]
fn the_four_save_modes() {
    let folder = Folder::new();
    let save = |mode, n| {
        save(
            &folder,
            SinkRequest {
                mode,
                ..folder.request("parquet", "out/t", &[])
            },
            &[(n, "a")],
        )
    };
    assert_eq!(save(SaveMode::ErrorIfExists, 1), "1|a");
    assert_says(
        &save(SaveMode::ErrorIfExists, 2),
        &["PATH_ALREADY_EXISTS", "out/t"],
    );
    assert_eq!(save(SaveMode::Append, 3), "1|a 3|a");
    assert_eq!(save(SaveMode::Ignore, 4), "1|a 3|a");
    assert_eq!(save(SaveMode::Overwrite, 5), "5|a");
    assert_eq!(folder.names("out/t")[0], "_SUCCESS");
}

#[test]
fn a_dynamic_overwrite_replaces_only_the_partitions_that_it_writes() {
    let folder = Folder::new();
    let request = |how| SinkRequest {
        partition_by: vec!["SHOP".into()],
        ..folder.request("parquet", "out/t", &[("partitionOverwriteMode", how)])
    };
    assert_eq!(
        save(
            &folder,
            request("static"),
            &[(1, "a"), (2, "../b"), (3, "a")]
        ),
        "2|../b 1|a 3|a"
    );
    assert_eq!(
        save(&folder, request("dynamic"), &[(4, "a"), (5, "c")]),
        "2|../b 4|a 5|c"
    );
    assert_eq!(save(&folder, request("dynamic"), &[]), "2|../b 4|a 5|c");
    let unpartitioned = SinkRequest {
        mode: SaveMode::Append,
        ..folder.request("parquet", "out/t", &[])
    };
    assert_says(
        &save(&folder, unpartitioned, &[(6, "a")]),
        &["partitioned by (shop)"],
    );
    assert_eq!(save(&folder, request("static"), &[(7, "a")]), "7|a");
}

#[test]
fn files_sort_in_row_order_and_each_has_a_header() {
    let folder = Folder::new();
    let request = folder.request(
        "csv",
        "out/t",
        &[("header", "true"), ("maxRecordsPerFile", "2")],
    );
    assert_eq!(
        save(
            &folder,
            request,
            &[(1, "a"), (2, "b"), (3, "c"), (4, "d"), (5, "e")]
        ),
        "1|a 2|b 3|c 4|d 5|e"
    );
    assert_eq!(folder.names("out/t").len(), 4);
}

#[test]
fn an_output_that_is_dropped_leaves_nothing() {
    let (folder, (schema, chunks)) = (Folder::new(), sales(&[(1, "a")]));
    let sink = open_sink(folder.request("json", "new/deep/t", &[])).unwrap();
    let mut staged = sink.stage(&schema, &Arc::default()).unwrap().unwrap();
    staged.encode(&chunks[0]).unwrap().append().unwrap();
    assert_eq!(staged.prepare().unwrap().rows, 1);
    drop(staged);
    assert!(folder.names("").is_empty());
}

#[test]
fn an_overwrite_spares_what_the_job_needs() {
    let folder = Folder::new();
    folder
        .put("lake/raw/a.csv", "1")
        .put("shelf/b.csv", "1")
        .put("jobs/daily.yaml", "");
    std::os::unix::fs::symlink(folder.path("shelf/b.csv"), folder.path("link.csv")).unwrap();
    let inputs = ["lake/raw/*.csv", "link.csv", "data"];
    let inputs = inputs.map(|it| DatasetName {
        namespace: "file".into(),
        name: folder.path(it),
    });
    let is_allowed = |outputs: &[&str]| {
        let sinks = Vec::from_iter(
            outputs
                .iter()
                .map(|it| open_sink(folder.request("csv", it, &[])).unwrap()),
        );
        check_overwrites(&sinks, &inputs, &[folder.path("jobs/daily.yaml").into()]).is_ok()
    };
    assert!(
        folder.put("data/a.csv", "1").names("data").len() == 1
            && is_allowed(&["lake/ra", "./data/"])
    );
    for outputs in [
        &["lake"][..],
        &["shelf"],
        &["jobs"],
        &["out", "out/inner"],
        &["out", "jobs/../out"],
    ] {
        assert!(!is_allowed(outputs), "{outputs:?}");
    }
    let here = SinkRequest {
        path: ".".into(),
        ..folder.request("csv", "", &[])
    };
    let error = open_sink(here).unwrap().check(&sales(&[]).0).unwrap_err();
    assert_says(&error.summary(), &["working directory"]);
}

#[test]
fn text_keeps_nulls_empty_strings_and_microseconds() {
    let (schema, settings) = (
        parse_schema("a STRING, b STRING, at TIMESTAMP").unwrap(),
        Settings::default(),
    );
    let rows = batch(
        &schema,
        &[
            vec![Value::Null, "".into(), Value::Integer(1)],
            vec!["x,\"y\"".into(), " z".into(), Value::Integer(0)],
        ],
    );
    let written = |encoder: Result<TextEncoder>| {
        let encoder = encoder.unwrap();
        let mut out = encoder.header();
        encoder.encode(&rows, &mut out).unwrap();
        String::from_utf8(out).unwrap()
    };
    assert_eq!(
        written(TextEncoder::csv(&schema, &settings)),
        "a,b,at\n,\"\",1970-01-01T00:00:00.000001Z\n\"x,\"\"y\"\"\",\" z\",1970-01-01T00:00:00.000Z\n"
    );
    assert_says(
        &written(TextEncoder::json(&schema, &settings)),
        &[r#"{"a":null,"b":"","#, r#"{"a":"x,\"y\"","#],
    );
}

#[test]
fn csv_without_quotes_refuses_what_would_not_read_back() {
    let folder = Folder::new();
    let save = |ddl: &str, row: [&str; 2], options: &[(&str, &str)]| {
        let options = [options, &[("quote", "")]].concat();
        let schema = parse_schema(ddl).unwrap();
        let rows = batch(&schema, &[row.map(Value::from).into()]);
        let written = write(folder.request("csv", "t", &options), &schema, &[vec![rows]]);
        folder.show(written.and_then(|_| folder.open("csv", "t", &options, ddl)))
    };
    let (ddl, bars, comment) = ("a STRING, b STRING", [("sep", "||")], [("comment", "#")]);
    assert_says(&save(ddl, ["x", "1,5"], &[]), &["`b`", "the separator"]);
    assert_says(&save(ddl, ["x\ny", "z"], &[]), &["`a`", "a line end"]);
    assert_says(&save(ddl, ["x", "y\r"], &[]), &["`b`", "a line end"]);
    assert_says(&save(ddl, ["x|", "y"], &bars), &["`a`", "the separator"]);
    assert_says(&save(ddl, ["#1", "y"], &comment), &["`a`", "`comment`"]);
    assert_says(
        &save("`a,b` STRING, c STRING", ["x", "y"], &[("header", "true")]),
        &["the name of the column `a,b`"],
    );
    assert_eq!(folder.names(""), [""; 0]);
    assert_eq!(
        save(ddl, ["x|y", "z|"], &bars),
        "a string, b string\nx|y|z|"
    );
    assert_eq!(
        save(ddl, ["5\"", "#1"], &comment),
        "a string, b string\n5\"|#1"
    );
}

#[test]
fn an_append_that_fails_after_its_commit_point_says_that_it_will_be_finished() {
    let folder = Folder::new();
    let append = |n| {
        let request = SinkRequest {
            mode: SaveMode::Append,
            ..folder.request("parquet", "out/t", &[])
        };
        save(&folder, request, &[(n, "a")])
    };
    // A commit cannot replace a folder of this name with its marker.
    folder.put("out/t/_SUCCESS/_x", "");
    assert_says(&append(1), &["the commit has begun"]);
    std::fs::remove_dir_all(folder.path("out/t/_SUCCESS")).unwrap();
    assert_eq!(append(2), "1|a 2|a");
}
