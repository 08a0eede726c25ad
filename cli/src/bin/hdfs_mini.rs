//! The test cluster of the crate `hdfs-mini`, as a program.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use hdfs_mini::MiniCluster;

/// Runs an HDFS cluster on 127.0.0.1 until it is ended, and prints its URL once it is ready
#[derive(Parser)]
#[command(name = "hdfs-mini", version)]
struct Arguments {
    /// The NameNode's port; 0 takes a free one
    #[arg(long, default_value_t = 8020)]
    port: u16,

    /// The folder that keeps the cluster's files from one run to the next
    #[arg(long)]
    dir: PathBuf,

    /// The number of DataNodes [default: as many as the folder had, or 1]
    #[arg(long, value_name = "N")]
    datanodes: Option<usize>,

    /// The block size for clients that ask the server [default: 128 MiB]
    #[arg(long, value_name = "BYTES")]
    block_size: Option<u64>,
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let mut builder = MiniCluster::builder()
        .port(arguments.port)
        .dir(arguments.dir);
    if let Some(count) = arguments.datanodes {
        builder = builder.datanodes(count);
    }
    if let Some(bytes) = arguments.block_size {
        builder = builder.block_size(bytes);
    }
    match builder.start() {
        Ok(cluster) => {
            println!("{}", cluster.url());
            // Each call is on disk before it is answered, so a signal may end the process at any time.
            loop {
                std::thread::park();
            }
        }
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
