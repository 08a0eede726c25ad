//! A DataNode: it stores replicas, and serves Hadoop's data-transfer protocol.
//!
//! The nodes of a cluster share a process, so they reach each other by a call and never open a connection.

mod checksum;
mod packet;
mod read;
mod store;
mod write;

use std::io::{self, Read, Write};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;

pub(crate) use self::checksum::Checksum;
pub(crate) use self::packet::PACKET_SIZE;
pub(crate) use self::store::Replica;
use self::store::Store;
use crate::exception::{Class, Result};
use crate::proto::hdfs::{DatanodeId, DatanodeInfo};
use crate::proto::namenode::NumberResponse;
use crate::proto::transfer::{BlockHeader, ERROR, OperationResponse, TransferBlock};
use crate::rpc::Call;
use crate::wire::{invalid, read_array, read_message, write_message};

const TRANSFER_VERSION: u8 = 28;

const WRITE_BLOCK: u8 = 80;
const READ_BLOCK: u8 = 81;
const BLOCK_CHECKSUM: u8 = 85;
const TRANSFER_BLOCK: u8 = 86;

pub(crate) struct DataNode {
    pub index: usize,
    pub info: DatanodeInfo,
    pub store: Mutex<Store>,
    is_running: AtomicBool,
}

impl DataNode {
    pub(crate) fn open(
        index: usize,
        folder: PathBuf,
        transfer: SocketAddr,
        rpc: SocketAddr,
    ) -> io::Result<Self> {
        let id = DatanodeId {
            address: transfer.ip().to_string(),
            host: transfer.ip().to_string(),
            // Clients pool their connections by this id, across all the clusters that they use, so
            // it includes the port to be unique.
            uuid: format!("datanode-{index}-{}", transfer.port()),
            transfer_port: transfer.port().into(),
            info_port: 0,
            rpc_port: rpc.port().into(),
        };
        Ok(Self {
            index,
            info: DatanodeInfo {
                id,
                rack: "/default-rack".to_owned(),
            },
            store: Mutex::new(Store::open(folder)?),
            is_running: AtomicBool::new(true),
        })
    }

    pub(crate) fn is_running(&self) -> bool {
        self.is_running.load(Ordering::SeqCst)
    }

    pub(crate) fn set_running(&self, is_running: bool) {
        self.is_running.store(is_running, Ordering::SeqCst);
    }

    pub(crate) fn is_among(&self, nodes: &[DatanodeInfo]) -> bool {
        nodes.iter().any(|node| node.id.uuid == self.info.id.uuid)
    }

    pub(crate) fn copy_replica(&self, id: u64, stamp: u64, target: &Self) -> io::Result<()> {
        // Stores are locked in the order of their nodes, so that two copies cannot wait for each other.
        let (source, mut target) = match self.index.cmp(&target.index) {
            std::cmp::Ordering::Equal => return Ok(()),
            std::cmp::Ordering::Less => (self.store.lock(), target.store.lock()),
            std::cmp::Ordering::Greater => {
                let target = target.store.lock();
                (self.store.lock(), target)
            }
        };
        source.copy_to(id, stamp, &mut target)
    }

    /// Serves operations on blocks, until one fails or the connection ends.
    pub(crate) fn serve(
        &self,
        cluster: &[Self],
        input: &mut impl Read,
        output: &mut impl Write,
    ) -> io::Result<()> {
        loop {
            let [0, TRANSFER_VERSION, operation] = read_array(input)? else {
                return refuse(
                    output,
                    &invalid("not version 28 of the data-transfer protocol"),
                );
            };
            let response = match operation {
                WRITE_BLOCK => return write::receive_block(self, cluster, input, output),
                READ_BLOCK => {
                    read::send_block(self, input, output)?;
                    continue;
                }
                BLOCK_CHECKSUM => read::block_checksum(self, &read_message(input)?),
                TRANSFER_BLOCK => self.transfer_block(cluster, &read_message(input)?),
                other => Err(invalid(format!(
                    "hdfs-mini does not support operation {other}"
                ))),
            };
            match response {
                Ok(response) => write_message(output, &response)?,
                Err(error) => return refuse(output, &error),
            }
        }
    }

    /// Copies what has been written of a block to the nodes that join its pipeline after a failure.
    fn transfer_block(
        &self,
        cluster: &[Self],
        request: &TransferBlock,
    ) -> io::Result<OperationResponse> {
        let block = &request.header.base.block;
        for target in &request.targets {
            self.copy_replica(block.id, block.stamp, running_node(cluster, target)?)?;
        }
        Ok(OperationResponse::default())
    }

    /// `ClientDatanodeProtocol`, through which a reader learns the length of a file that is being written.
    pub(crate) fn dispatch(&self, call: &Call) -> Result<Vec<u8>> {
        match call.method {
            "getReplicaVisibleLength" => call.answer(|BlockHeader { block }| {
                match self.store.lock().replica(block.id, block.stamp) {
                    Ok(replica) => Ok(NumberResponse {
                        number: replica.length,
                    }),
                    Err(error) => Err(Class::ReplicaNotFound.because(error.to_string())),
                }
            }),
            _ => Err(call.unsupported()),
        }
    }
}

fn running_node<'a>(cluster: &'a [DataNode], info: &DatanodeInfo) -> io::Result<&'a DataNode> {
    cluster
        .iter()
        .find(|node| node.info.id.uuid == info.id.uuid && node.is_running())
        .ok_or_else(|| io::Error::other(format!("{} is not running", info.id.uuid)))
}

/// Sends the client the reason why its operation failed, and returns that error.
fn refuse(output: &mut impl Write, error: &io::Error) -> io::Result<()> {
    let response = OperationResponse {
        status: ERROR,
        message: Some(error.to_string()),
        ..OperationResponse::default()
    };
    write_message(output, &response)?;
    Err(error.kind().into())
}
