//! Starts a cluster's nodes, and lets tests inject faults into them.

use std::fs::{self, File};
use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tempfile::TempDir;

use crate::datanode::{Checksum, DataNode};
use crate::namenode::{NameNode, Settings};
use crate::rpc;
use crate::server::{Server, bind};

/// The settings of a cluster that is yet to start.
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder {
    datanodes: Option<usize>,
    port: u16,
    dir: Option<PathBuf>,
    block_size: u64,
    replication: Option<u32>,
    listing_limit: usize,
    lease_limit: Duration,
}

impl Builder {
    /// The number of DataNodes. By default one, or as many as [`dir`](Self::dir) had before.
    pub fn datanodes(mut self, count: usize) -> Self {
        self.datanodes = Some(count);
        self
    }

    /// The NameNode's port on 127.0.0.1. By default, and for 0, a free one.
    pub fn port(mut self, port: u16) -> Self {
        self.port = port;
        self
    }

    /// Keeps the cluster's files in `dir`, where a later cluster finds them. By default they are temporary.
    pub fn dir(mut self, dir: impl Into<PathBuf>) -> Self {
        self.dir = Some(dir.into());
        self
    }

    /// The block size for clients that ask the server, a multiple of 512. By default 128 MiB.
    ///
    /// Hadoop's Java client does not ask: it goes by its own `dfs.blocksize`.
    pub fn block_size(mut self, bytes: u64) -> Self {
        self.block_size = bytes;
        self
    }

    /// The replicas of a block, for clients that ask the server. By default one on each DataNode, up to three.
    pub fn replication(mut self, replicas: u32) -> Self {
        self.replication = Some(replicas);
        self
    }

    /// The entries in one page of a listing. By default 1,000.
    pub fn listing_limit(mut self, entries: usize) -> Self {
        self.listing_limit = entries;
        self
    }

    /// How long a writer may be silent before another client can take its file. By default a minute.
    pub fn lease_limit(mut self, limit: Duration) -> Self {
        self.lease_limit = limit;
        self
    }

    /// Returns once the cluster takes connections.
    pub fn start(self) -> io::Result<MiniCluster> {
        let folder = Folder::open(self.dir.as_deref())?;
        let stored = (0..)
            .take_while(|&index| folder.of_datanode(index).is_dir())
            .count();
        let count = self.datanodes.unwrap_or(stored.max(1));
        if count < stored {
            return Err(refusal(format!(
                "{} holds the blocks of {stored} DataNodes, and cannot start with {count}",
                folder.path.display()
            )));
        }
        let settings = self.settings(count)?;
        let listener = bind(self.port)?;

        let (mut datanodes, mut listeners) = (Vec::new(), Vec::new());
        for index in 0..count {
            let (transfer, calls) = (bind(0)?, bind(0)?);
            let store = folder.of_datanode(index);
            datanodes.push(DataNode::open(
                index,
                store,
                transfer.local_addr()?,
                calls.local_addr()?,
            )?);
            listeners.push((transfer, calls));
        }
        let datanodes: Arc<[DataNode]> = datanodes.into();
        let mut datanode_servers = Vec::new();
        for (index, (transfer, calls)) in listeners.into_iter().enumerate() {
            let nodes = datanodes.clone();
            let transfer = Server::start(transfer, move |input, output| {
                nodes[index].serve(&nodes, input, output)
            })?;
            let nodes = datanodes.clone();
            let calls = Server::start(calls, move |input, output| {
                rpc::serve(input, output, |call| nodes[index].dispatch(call))
            })?;
            datanode_servers.push([transfer, calls]);
        }

        let namenode = NameNode::open(&folder.path.join("journal"), settings, datanodes.clone())?;
        let namenode = Arc::new(Mutex::new(namenode));
        let shared = namenode.clone();
        let namenode_server = Server::start(listener, move |input, output| {
            rpc::serve(input, output, |call| shared.lock().dispatch(call))
        })?;
        Ok(MiniCluster {
            namenode_server,
            datanode_servers,
            namenode,
            datanodes,
            folder,
        })
    }

    fn settings(&self, datanodes: usize) -> io::Result<Settings> {
        let settings = Settings {
            block_size: self.block_size,
            replication: self.replication.unwrap_or(datanodes.min(3) as u32),
            listing_limit: self.listing_limit,
            lease_limit: self.lease_limit,
        };
        let chunk_size = Checksum::DEFAULT.chunk_size();
        if datanodes == 0 {
            Err(refusal("a cluster needs at least one DataNode"))
        } else if settings.replication == 0 || settings.listing_limit == 0 {
            Err(refusal(
                "the replication and the listing limit must be above 0",
            ))
        } else if self.block_size == 0 || !self.block_size.is_multiple_of(chunk_size) {
            Err(refusal(format!(
                "the block size must be a positive multiple of {chunk_size}, not {}",
                self.block_size
            )))
        } else {
            Ok(settings)
        }
    }
}

/// A running cluster, which stops when it is dropped. Its DataNodes are numbered from 0.
pub struct MiniCluster {
    // Fields are dropped in this order: the servers stop before their folder goes.
    namenode_server: Server,
    datanode_servers: Vec<[Server; 2]>,
    namenode: Arc<Mutex<NameNode>>,
    datanodes: Arc<[DataNode]>,
    folder: Folder,
}

impl MiniCluster {
    pub fn builder() -> Builder {
        Builder {
            datanodes: None,
            port: 0,
            dir: None,
            block_size: 128 << 20,
            replication: None,
            listing_limit: 1000,
            lease_limit: Duration::from_secs(60),
        }
    }

    /// `hdfs://127.0.0.1:PORT`, without a slash at the end.
    pub fn url(&self) -> String {
        format!("hdfs://{}", self.namenode_server.address())
    }

    /// Where a DataNode serves blocks.
    ///
    /// # Panics
    /// If the cluster has no such DataNode.
    pub fn datanode_address(&self, datanode: usize) -> SocketAddr {
        let [transfer, _] = &self.datanode_servers[datanode];
        transfer.address()
    }

    /// The folder with the NameNode's journal and the DataNodes' blocks.
    pub fn dir(&self) -> &Path {
        &self.folder.path
    }

    /// Cuts a DataNode's connections, in the middle of whatever they carry, and each new one.
    ///
    /// The node gets no new blocks. Readers are still sent to it, and have to move on to the next replica.
    ///
    /// # Panics
    /// If the cluster has no such DataNode.
    pub fn stop_datanode(&self, datanode: usize) {
        self.datanodes[datanode].set_running(false);
        self.datanode_servers[datanode]
            .iter()
            .for_each(Server::pause);
    }

    /// Stops a DataNode if it runs, and starts it at the same address. Replicas that missed a write no longer count.
    ///
    /// # Panics
    /// If the cluster has no such DataNode.
    pub fn restart_datanode(&self, datanode: usize) {
        self.stop_datanode(datanode);
        self.datanode_servers[datanode]
            .iter()
            .for_each(Server::resume);
        self.datanodes[datanode].set_running(true);
    }

    /// For each block of the file at `path`, the DataNodes that hold it, in the order in which a reader tries them.
    pub fn replicas(&self, path: &str) -> io::Result<Vec<Vec<usize>>> {
        let blocks = self.namenode.lock().placement(path)?;
        Ok(blocks.into_iter().map(|(_, holders)| holders).collect())
    }

    /// Damages what `datanode` holds of a file's block, counted from 0, so that any read of it fails its checksum.
    pub fn corrupt_replica(&self, path: &str, block: usize, datanode: usize) -> io::Result<()> {
        match self.namenode.lock().placement(path)?.get(block) {
            Some((id, holders)) if holders.contains(&datanode) => {
                self.datanodes[datanode].store.lock().corrupt(*id)
            }
            _ => Err(refusal(format!(
                "DataNode {datanode} does not hold block {block} of {path}"
            ))),
        }
    }
}

/// Where a cluster keeps its files, locked against a second one.
struct Folder {
    path: PathBuf,
    _lock: File,
    _temporary: Option<TempDir>,
}

impl Folder {
    fn open(dir: Option<&Path>) -> io::Result<Self> {
        let (path, temporary) = match dir {
            Some(dir) => (dir.to_owned(), None),
            None => {
                let temporary = TempDir::with_prefix("hdfs-mini-")?;
                (temporary.path().to_owned(), Some(temporary))
            }
        };
        let lock = fs::create_dir_all(&path)
            .and_then(|()| File::create(path.join("in_use.lock")))
            .map_err(|error| {
                io::Error::new(error.kind(), format!("{}: {error}", path.display()))
            })?;
        match lock.try_lock() {
            Ok(()) => Ok(Self {
                path,
                _lock: lock,
                _temporary: temporary,
            }),
            Err(fs::TryLockError::WouldBlock) => Err(refusal(format!(
                "another cluster is using {}",
                path.display()
            ))),
            Err(fs::TryLockError::Error(error)) => Err(error),
        }
    }

    fn of_datanode(&self, index: usize) -> PathBuf {
        self.path.join(format!("datanode-{index}"))
    }
}

fn refusal(message: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, message.into())
}
