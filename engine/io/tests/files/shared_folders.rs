//! Local folders that other programs use too, and commits to them that are cut short.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::sync::Arc;

use rustix::fs::{XattrFlags, getxattr, setxattr};
use tributary_io::SinkRequest;
use tributary_plan::{SaveMode, Staged, Value, parse_schema};

use crate::support::{Folder, batch, open_sink};

/// One row for `out/t`, written and not yet committed.
fn prepared(folder: &Folder, mode: SaveMode, how: &str, n: i64, shop: &str) -> Box<dyn Staged> {
    let request = SinkRequest {
        mode,
        partition_by: vec!["shop".into()],
        ..folder.request(
            "csv",
            "out/t",
            &[("partitionOverwriteMode", how), ("header", "true")],
        )
    };
    let schema = parse_schema("n INT, shop STRING").unwrap();
    let sink = open_sink(request).unwrap();
    let mut staged = sink.stage(&schema, &Arc::default()).unwrap().unwrap();
    let rows = batch(&schema, &[vec![Value::Integer(n), shop.into()]]);
    staged.encode(&[rows]).unwrap().append().unwrap();
    staged.prepare().unwrap();
    staged
}

fn rows(folder: &Folder, path: &str) -> String {
    let shown = folder.show(folder.table(path));
    Vec::from_iter(shown.lines().skip(1)).join(" ")
}

#[test]
fn an_append_or_a_partition_overwrite_leaves_the_folders_and_other_files_alone() {
    for (mode, expected) in [
        (SaveMode::Append, "1|a 2|a 9|b"),
        (SaveMode::Overwrite, "2|a 9|b"),
    ] {
        let folder = Folder::new();
        prepared(&folder, SaveMode::Append, "static", 1, "a")
            .commit(0)
            .unwrap();
        let inodes =
            || ["out/t", "out/t/shop=a"].map(|it| fs::metadata(folder.path(it)).unwrap().ino());
        let before = inodes();
        let staged = prepared(&folder, mode, "dynamic", 2, "a");
        folder.put("out/t/shop=b/other.csv", "n\n9\n");
        staged.commit(0).unwrap();
        assert_eq!(
            (rows(&folder, "out/t"), inodes()),
            (expected.into(), before)
        );
        assert_eq!(folder.names("out/t"), ["_SUCCESS", "shop=a", "shop=b"]);
    }
}

#[test]
fn an_overwrite_keeps_the_folders_mode_and_extended_attributes() {
    let folder = Folder::new();
    prepared(&folder, SaveMode::Append, "static", 1, "a")
        .commit(0)
        .unwrap();
    let target = folder.path("out/t");
    fs::set_permissions(&target, fs::Permissions::from_mode(0o2750)).unwrap();
    // An ACL is such an attribute. Not every file system has them, and only root gives a folder away.
    let has_attribute = setxattr(&target, "user.team", b"sales", XattrFlags::empty()).is_ok();
    let _ = std::os::unix::fs::chown(&target, Some(1234), Some(5678));
    let before = fs::metadata(&target).unwrap();
    prepared(&folder, SaveMode::Overwrite, "static", 2, "b")
        .commit(0)
        .unwrap();
    let after = fs::metadata(&target).unwrap();
    assert_eq!(
        (after.uid(), after.gid(), after.mode()),
        (before.uid(), before.gid(), before.mode())
    );
    assert_eq!(
        fs::metadata(folder.path("out/t/shop=b")).unwrap().gid(),
        before.gid()
    );
    assert_eq!(
        getxattr(&target, "user.team", &mut [0; 8]).is_ok(),
        has_attribute
    );
    assert_eq!(rows(&folder, "out/t"), "2|b");
}

#[test]
fn a_file_in_the_way_fails_the_commit_before_anything_changes() {
    let folder = Folder::new();
    prepared(&folder, SaveMode::Append, "static", 1, "a")
        .commit(0)
        .unwrap();
    let staged = prepared(&folder, SaveMode::Append, "static", 2, "b");
    folder.put("out/t/shop=b", "");
    assert!(staged.commit(0).unwrap_err().to_string().contains("shop=b"));
    assert_eq!(folder.names("out/t"), ["_SUCCESS", "shop=a", "shop=b"]);
    assert_eq!(folder.names("out"), ["t"]);
}

/// The record says to replace the partition `a`, and to add the partition `c`.
#[test]
fn a_commit_that_was_cut_after_any_step_reads_as_done_and_is_finished() {
    const RECORD: &str = "out/t/.tributary-commit-1";
    for (steps, finisher) in (0..=3).flat_map(|steps| [(steps, "writer"), (steps, "pattern")]) {
        let folder = Folder::new();
        folder
            .put("out/t/shop=a/old.csv", "n\n1\n")
            .put("out/t/shop=b/old.csv", "n\n2\n")
            .put(&format!("{RECORD}/.tributary-removals"), "shop=a/old.csv\0")
            .put(&format!("{RECORD}/shop=a/new.csv"), "n\n3\n")
            .put(&format!("{RECORD}/shop=c/new.csv"), "n\n4\n");
        let in_record = |name: &str| folder.path(&format!("{RECORD}/{name}"));
        if steps > 0 {
            fs::remove_file(folder.path("out/t/shop=a/old.csv")).unwrap();
        }
        if steps > 1 {
            fs::remove_file(in_record(".tributary-removals")).unwrap();
        }
        if steps > 2 {
            fs::rename(
                in_record("shop=a/new.csv"),
                folder.path("out/t/shop=a/new.csv"),
            )
            .unwrap();
        }
        let opened_before = folder.table("out/t");
        assert_eq!(rows(&folder, "out/t"), "3|a 2|b 4|c", "after {steps} steps");
        match finisher {
            "writer" => drop(prepared(&folder, SaveMode::Append, "static", 0, "z")),
            _ => assert_eq!(rows(&folder, "out/t/*/*.csv"), "3 2 4"),
        }
        assert_eq!(folder.names("out/t"), ["shop=a", "shop=b", "shop=c"]);
        assert_eq!(
            folder.show(opened_before),
            folder.show(folder.table("out/t"))
        );
    }
}

#[test]
fn a_reader_beside_appends_finds_each_whole() {
    let folder = Folder::new();
    let append = || {
        let request = SinkRequest {
            mode: SaveMode::Append,
            partition_by: vec!["shop".into()],
            ..folder.request("json", "out/t", &[])
        };
        let schema = parse_schema("n INT, shop INT").unwrap();
        let rows = Vec::from_iter((0..20).map(|n| vec![Value::Integer(n); 2]));
        crate::support::write(request, &schema, &[vec![batch(&schema, &rows)]]).unwrap();
    };
    append();
    std::thread::scope(|threads| {
        let writer = threads.spawn(|| (0..10).for_each(|_| append()));
        while !writer.is_finished() {
            assert_eq!(folder.table("out/t").unwrap().files().len() % 20, 0);
        }
    });
}
