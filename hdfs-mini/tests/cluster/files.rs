use std::io::Write;
use std::time::Duration;

use hdfs_mini::MiniCluster;
use hdfs_native::WriteOptions;
use hdfs_native::sync::Client;

use crate::{BLOCK, append, connect, get, noise, put, start};

fn tree(client: &Client) -> Vec<String> {
    let entries = client.list_status("/", true).unwrap();
    entries.into_iter().map(|entry| entry.path).collect()
}

#[track_caller]
fn assert_fails<T>(result: hdfs_native::Result<T>, expected: &str) {
    let error = format!("{:?}", result.err().expect("the call fails"));
    assert!(error.contains(expected), "{error}");
}

#[test]
fn files_of_any_length_read_back_whole_and_in_ranges() {
    let (cluster, client) = start(4);
    for length in [0, 1, 511, 512, 513, BLOCK - 1, BLOCK, 3 * BLOCK + 700] {
        let (path, bytes) = (format!("/data/{length}"), noise(length));
        put(&client, &path, &bytes);
        assert!(get(&client, &path).unwrap() == bytes);
        let blocks = cluster.replicas(&path).unwrap();
        assert_eq!(blocks.len(), length.div_ceil(BLOCK));
        assert!(blocks.iter().all(|holders| holders.len() == 3));

        let (start, count) = (length / 3, length / 2);
        let range = client.read(&path).unwrap().read_range(start, count);
        assert!(range.unwrap() == bytes[start..start + count]);
    }
}

#[test]
fn appends_continue_a_chunk_and_a_block() {
    let (_cluster, client) = start(3);
    put(&client, "/log", &[]);
    let mut expected = Vec::new();
    for length in [100, 0, 5, 407, 1000, BLOCK - 1512, 0, BLOCK + 1] {
        append(&client, "/log", &noise(length));
        expected.extend(noise(length));
        assert!(get(&client, "/log").unwrap() == expected);
    }
}

#[test]
fn a_listing_comes_in_pages() {
    let cluster = MiniCluster::builder().listing_limit(7).start().unwrap();
    let client = connect(&cluster.url());
    let paths: Vec<_> = (0..30).map(|n| format!("/é {n:02}")).collect();
    for path in paths.iter().rev() {
        client.mkdirs(path, 0o755, false).unwrap();
    }
    assert_eq!(tree(&client), paths);
}

#[test]
fn the_tree_refuses_what_hdfs_refuses() {
    let (_cluster, client) = start(1);
    put(&client, "/a/b/file", b"one");
    put(&client, "/c/file", b"two");
    assert_fails(
        client.create("/c/file", WriteOptions::default()),
        "AlreadyExists",
    );
    assert_fails(
        client.create("/c", WriteOptions::default().overwrite(true)),
        "AlreadyExists",
    );
    assert_fails(
        client.mkdirs("/c/file/d", 0o755, true),
        "ParentNotDirectory",
    );
    assert_fails(client.mkdirs("/x/y", 0o755, false), "FileNotFound");
    assert_fails(client.mkdirs("/a/../x", 0o755, true), "InvalidPath");
    assert_fails(client.delete("/a", false), "PathIsNotEmptyDirectory");
    assert_fails(client.rename("/a", "/a/b/c", false), "inside the source");
    assert_fails(client.rename("/", "/x", false), "inside the source");
    assert_fails(client.rename("/a", "/c", true), "not empty");
    assert_fails(client.rename("/a", "/c/file", true), "a directory");
    assert_fails(
        client.rename("/a/b/file", "/c/file", false),
        "AlreadyExists",
    );
    assert_fails(client.rename("/a", "/x/a", false), "FileNotFound");
    assert_fails(client.get_acl_status("/a"), "does not support getAclStatus");
    assert!(!client.delete("/", true).unwrap());
    assert_eq!(tree(&client), ["/a", "/a/b", "/a/b/file", "/c", "/c/file"]);

    client.rename("/a/b/file", "/c/file", true).unwrap();
    assert!(client.delete("/a", true).unwrap());
    assert_eq!(tree(&client), ["/c", "/c/file"]);
    assert_eq!(get(&client, "/c/file").unwrap(), b"one");
}

#[test]
fn deleting_a_file_frees_its_blocks() {
    let (cluster, client) = start(1);
    let stored = || cluster.dir().join("datanode-0").read_dir().unwrap().count();
    put(&client, "/a/file", &noise(2 * BLOCK));
    assert_eq!(stored(), 4);
    client.delete("/a", true).unwrap();
    assert_eq!(stored(), 0);
}

#[test]
fn an_open_file_has_one_writer_until_its_lease_is_recovered() {
    let (cluster, client) = start(3);
    let other = connect(&cluster.url());
    let mut file = client.create("/open", WriteOptions::default()).unwrap();
    file.write_all(b"synced").unwrap();
    file.hsync().unwrap();
    client.rename("/open", "/moved", false).unwrap();
    assert_eq!(other.get_file_info("/moved").unwrap().length, 6);
    assert_fails(other.append("/moved"), "lease is currently owned");

    assert!(other.recover_lease("/moved").unwrap());
    append(&other, "/moved", b", and more");
    file.write_all(b" too late").unwrap();
    assert!(file.close().is_err());
    assert_eq!(get(&other, "/moved").unwrap(), b"synced, and more");
}

#[test]
fn a_silent_writer_loses_its_lease() {
    let cluster = MiniCluster::builder()
        .lease_limit(Duration::ZERO)
        .start()
        .unwrap();
    let (client, other) = (connect(&cluster.url()), connect(&cluster.url()));
    let mut file = client.create("/open", WriteOptions::default()).unwrap();
    file.write_all(b"first").unwrap();
    file.hsync().unwrap();
    append(&other, "/open", b" second");
    assert_eq!(get(&other, "/open").unwrap(), b"first second");
}

#[test]
fn a_folder_keeps_the_files_for_the_next_cluster() {
    let dir = tempfile::tempdir().unwrap();
    let run = |work: &dyn Fn(&Client)| {
        let builder = MiniCluster::builder().block_size(1024).dir(dir.path());
        let cluster = builder.start().unwrap();
        work(&connect(&cluster.url()));
    };
    run(&|client| {
        put(client, "/a/kept", &noise(5000));
        put(client, "/a/gone", b"gone");
        client.delete("/a/gone", false).unwrap();
        client.rename("/a", "/b", false).unwrap();
    });
    run(&|client| append(client, "/b/kept", b"more"));
    run(&|client| {
        assert_eq!(tree(client), ["/b", "/b/kept"]);
        assert_eq!(client.get_file_info("/b/kept").unwrap().owner, "ada");
        assert!(get(client, "/b/kept").unwrap() == [&noise(5000)[..], b"more"].concat());
    });
}
