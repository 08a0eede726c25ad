//! Folders, patterns and partitions.

use std::sync::Arc;

use tributary_io::{SourceRequest, open_file_stream};
use tributary_plan::{SaveMode, Value, parse_schema};

use crate::support::{AtLeast, Folder, assert_says, batch, write};

#[test]
fn hidden_and_empty_files_are_left_out() {
    let folder = Folder::new();
    for name in ["t/.old.csv", "t/_SUCCESS", "t/_temporary/0/a.csv"] {
        folder.put(name, "n\n9\n");
    }
    folder.put("t/a.csv", "").put("t/b [1].csv", "n\n1\n");
    for path in ["t", "t/*.csv", "t/b [1].csv", "{t,u}/[^a]*"] {
        assert_eq!(folder.show(folder.table(path)), "n int\n1", "{path}");
    }
    assert_says(
        &folder.show(folder.table("t/b[1].csv")),
        &["PATH_NOT_FOUND", "b [1].csv"],
    );
}

#[test]
fn a_folder_beside_data_files_is_not_skipped_in_silence() {
    let folder = Folder::new();
    folder.put("t/a.txt", "new").put("t/old/a.txt", "old");
    assert_says(
        &folder.show(folder.table("t")),
        &["old/a.txt", "recursiveFileLookup"],
    );
    let read = |recursive| {
        folder.show(folder.open("text", "t", &[("recursiveFileLookup", recursive)], ""))
    };
    assert_eq!(
        [read("true"), read("false")],
        ["value string\nnew\nold", "value string\nnew"]
    );
}

#[test]
fn csv_files_are_merged_by_their_headers() {
    let folder = Folder::new();
    folder
        .put("t/a.csv", "low,high\n1,10\n")
        .put("t/b.csv", "wind,High,low\n7,20.5,2\n");
    assert_eq!(
        folder.show(folder.table("t")),
        "low int, high double, wind int\n1|10.0|NULL\n2|20.5|7"
    );
    assert_says(
        &folder.put("t/c.csv", "3,30\n").show(folder.table("t")),
        &["c.csv", "no name in common"],
    );
}

#[test]
fn partitions_are_typed_columns_and_are_pruned() {
    let folder = Folder::new();
    folder
        .put("t/month=02/shop=in%2Fout/a.txt", "x")
        .put("t/month=11/shop=__HIVE_DEFAULT_PARTITION__/a.txt", "y");
    assert_eq!(
        folder.show(folder.table("t")),
        "value string, month int, shop string\nx|2|in/out\ny|11|NULL"
    );
    let declared = folder.open("text", "t", &[], "month STRING, line STRING");
    assert_eq!(
        folder.show(declared),
        "line string, month string, shop string\nx|02|in/out\ny|11|NULL"
    );

    let source = folder
        .put("t/month=01/shop=a/a.txt", b"\xff")
        .table("t")
        .unwrap();
    let filter = Arc::new(AtLeast::new(source.schema(), 1, Value::Integer(3)));
    let (rows, facts) = folder.scan(&*source, vec![0], vec![filter]).unwrap();
    assert_eq!((rows, facts.files.len()), (vec![vec!["y".into()]], 1));
}

#[test]
fn rows_can_tell_their_file_and_number() {
    let mut folder = Folder::new();
    folder.settings.morsel_bytes = 3;
    let source = folder
        .put("t.csv", "n\n5\n\n1\n7\n")
        .table("t.csv")
        .unwrap()
        .with_positions()
        .unwrap();
    let filter = Arc::new(AtLeast::new(source.schema(), 0, Value::Integer(3)));
    let file = Value::from(&*format!("file://{}", folder.path("t.csv")));
    let expected = [1, 3].map(|row| vec![file.clone(), Value::Integer(row)]);
    assert_eq!(
        folder.scan(&*source, vec![1, 2], vec![filter]).unwrap().0,
        expected
    );
}

#[test]
fn a_file_that_changed_is_not_read_with_its_old_schema() {
    let folder = Folder::new();
    let source = folder.put("t.csv", "n\n1\n").table("t.csv");
    assert_says(
        &folder.put("t.csv", "other\n1\n").show(source),
        &["t.csv has changed"],
    );
}

#[test]
fn a_narrowed_source_leaves_out_fields() {
    let folder = Folder::new();
    folder.put(
        "t.json",
        r#"{"a": {"x": 1, "y": "long"}, "b": [{"p": [1], "q": 2}]} {"b": [null]}"#,
    );
    let json = folder.table("t.json").unwrap();
    let rows = batch(json.schema(), &folder.rows(&*json).unwrap());
    write(
        folder.request("parquet", "t", &[]),
        json.schema(),
        &[vec![rows]],
    )
    .unwrap();
    for source in [json, folder.table("t").unwrap()] {
        let narrow = source
            .narrowed(parse_schema("a STRUCT<x: BIGINT>, b ARRAY<STRUCT<q: BIGINT>>").unwrap());
        assert_says(
            &folder.show(Ok(narrow.unwrap())),
            &["\n{1}|[{2}]\nNULL|[null]"],
        );
    }
}

#[test]
fn partition_values_read_back_as_they_were_written() {
    for (name, values, data_type) in [
        ("k", "007 7", "string"),
        ("k", "00420", "string"),
        ("state", "02 11", "string"),
        ("month", "02 2", "string"),
        ("k", "1 1e5", "string"),
        ("k", "1.1 1.10", "string"),
        ("k", "1 1.5", "string"),
        ("k", "+47", "string"),
        ("k", "-0 0", "string"),
        ("k", "2024-01-05T08:00:00Z", "string"),
        ("k", "2024-01-05 2024-1-5", "string"),
        ("k", "-3 20240105", "int"),
        ("k", "0.25 1.0E10", "double"),
        ("k", "1.10 2.25", "decimal(3,2)"),
        ("k", "89470000123456789012", "decimal(20,0)"),
        ("k", "2024-01-05", "date"),
    ] {
        let (folder, mut expected) = (Folder::new(), format!("value string, {name} {data_type}"));
        for value in values.split(' ') {
            folder.put(&format!("t/{name}={value}/a.txt"), "x");
            expected += &format!("\nx|{value}");
        }
        assert_eq!(folder.show(folder.table("t")), expected);
    }
}

/// A batch of the log of a Spark stream, which wrote to a folder that has since been moved.
fn batch_of_log(entries: &[(&str, &str)]) -> String {
    let line = |(action, path): &(&str, &str)| {
        format!("\n{{\"path\":\"hdfs://old:8020/day=1/{path}\",\"action\":\"{action}\"}}")
    };
    format!("v1{}", String::from_iter(entries.iter().map(line)))
}

#[test]
fn only_the_files_that_sparks_stream_committed_are_read() {
    let folder = Folder::new();
    for name in [
        "k=a b/0",
        "k=a b/1",
        "k=a b/orphan",
        "k=c/0",
        "k=c/2",
        "k=c/expired",
    ] {
        folder.put(&format!("all/t/{name}.txt"), name);
    }
    let log = |name: &str, entries: &[(&str, &str)]| {
        folder.put(
            &format!("all/t/_spark_metadata/{name}"),
            batch_of_log(entries),
        );
    };
    log("0", &[("add", "k=c/expired.txt")]);
    log(
        "9.compact",
        &[("add", "k=a%20b/0.txt"), ("add", "k=a%20b/1.txt")],
    );
    log("10", &[("add", "k=c/2.txt"), ("delete", "k=a%20b/1.txt")]);
    log(".11.unfinished.tmp", &[("add", "k=c/0.txt")]);
    let read = |path| folder.show(folder.table(path));
    for path in ["all/t", "all"] {
        assert_eq!(read(path), "value string, k string\nk=a b/0|a b\nk=c/2|c");
    }
    for path in ["all/t/*", "all/t/*/*.txt"] {
        assert_eq!(read(path), "value string\nk=a b/0\nk=c/2");
    }
    assert_eq!(read("all/t/k=c"), "value string\nk=c/2");

    log("12", &[]);
    assert_says(&read("all/t"), &["_spark_metadata", "batch 11 is missing"]);
    log("11", &[("add", "k=c/lost.txt")]);
    assert_says(&read("all/t"), &["lost.txt", "committed"]);
}

#[test]
fn the_output_of_sparks_stream_takes_no_files_until_it_is_overwritten() {
    let (folder, schema) = (Folder::new(), parse_schema("value STRING").unwrap());
    folder
        .put("t/0.txt", "old")
        .put("t/_spark_metadata/0", batch_of_log(&[("add", "0.txt")]));
    let save = |name, mode| {
        let mut request = folder.request("text", name, &[]);
        request.mode = mode;
        write(
            request,
            &schema,
            &[vec![batch(&schema, &[vec!["new".into()]])]],
        )
    };
    for (name, mode) in [("t", SaveMode::Append), ("t/k=1", SaveMode::Overwrite)] {
        assert_says(
            &save(name, mode).unwrap_err().to_string(),
            &["_spark_metadata", "convert"],
        );
    }
    save("t", SaveMode::Overwrite).unwrap();
    save("t", SaveMode::Append).unwrap();
    assert_eq!(folder.show(folder.table("t")), "value string\nnew\nnew");
}

#[test]
fn a_transactional_table_of_hive_is_refused() {
    let folder = Folder::new();
    folder
        .put("t/base_0000002/a.txt", "new")
        .put("t/delta_0000001_0000001_0000/a.txt", "old");
    assert_says(&folder.show(folder.table("t")), &["ACID"]);
}

#[test]
fn a_line_end_other_than_the_stated_one_makes_no_row() {
    let folder = Folder::new();
    folder.put("t.txt", "a\r\nb\nc\r\n");
    let read = |end| folder.show(folder.open("text", "t.txt", &[("lineSep", end)], ""));
    assert_says(&read("\r\n"), &["line 2", "`lineSep`"]);
    assert_eq!(read("\n"), "value string\na\nb\nc");
}

#[test]
fn a_stream_with_a_declared_schema_infers_partition_types_from_all_folders() {
    let folder = Folder::new();
    folder.put("t/day=1/shop=1/a.csv", "1\n");
    folder.put("t/day=2/shop=x/a.csv", "2\n");
    for (declared, expected) in [
        ("n INT", "n INT, day INT, shop STRING"),
        ("day BIGINT, n INT", "n INT, day BIGINT, shop STRING"),
    ] {
        let request = SourceRequest {
            format: "csv".into(),
            paths: vec![folder.path("t")],
            options: Default::default(),
            schema: Some(parse_schema(declared).unwrap()),
        };
        let mut stream = open_file_stream(&request, false, &folder.settings).unwrap();
        assert_eq!(*stream.schema(), parse_schema(expected).unwrap());
        stream.resume(folder.path("").as_ref(), None).unwrap();
        let start = stream.start().unwrap();
        let end = stream.next_end(&start).unwrap();
        assert_says(
            &folder.show(stream.batch(&start, &end)),
            &["1|1|1", "2|2|x"],
        );
    }
}
