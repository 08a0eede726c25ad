//! Folders, patterns and partitions.

use std::sync::Arc;

use tributary_plan::{Value, parse_schema};

use crate::support::*;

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
        .put("t/month=1/shop=a/a.txt", b"\xff")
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
