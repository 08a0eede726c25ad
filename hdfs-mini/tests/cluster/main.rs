//! The cluster, as two independent clients and a few broken ones see it.

mod faults;
mod files;
mod java;
mod raw;
mod wire;

use std::io::{self, Read, Write};

use hdfs_mini::MiniCluster;
use hdfs_native::WriteOptions;
use hdfs_native::sync::{Client, ClientBuilder};

const BLOCK: usize = 256 << 10;

fn start(datanodes: usize) -> (MiniCluster, Client) {
    let builder = MiniCluster::builder().datanodes(datanodes);
    let cluster = builder.block_size(BLOCK as u64).start().unwrap();
    let client = connect(&cluster.url());
    (cluster, client)
}

fn connect(url: &str) -> Client {
    ClientBuilder::new()
        .with_url(url)
        .with_user("ada")
        .build()
        .unwrap()
}

fn noise(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(length as u64).fill(&mut bytes);
    bytes
}

fn put(client: &Client, path: &str, bytes: &[u8]) {
    let mut file = client.create(path, WriteOptions::default()).unwrap();
    file.write_all(bytes).unwrap();
    file.close().unwrap();
}

fn append(client: &Client, path: &str, bytes: &[u8]) {
    let mut file = client.append(path).unwrap();
    file.write_all(bytes).unwrap();
    file.close().unwrap();
}

fn get(client: &Client, path: &str) -> io::Result<Vec<u8>> {
    let mut file = client.read(path).map_err(io::Error::other)?;
    let mut bytes = vec![0; file.file_length()];
    file.read_exact(&mut bytes)?;
    Ok(bytes)
}
