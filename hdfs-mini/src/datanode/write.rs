//! Receives a block as the first node of a pipeline, and acknowledges each packet for every node in it.

use std::io::{self, Read, Write};

use super::store::Chunks;
use super::{Checksum, DataNode, packet, refuse, running_node};
use crate::proto::hdfs::DatanodeInfo;
use crate::proto::transfer::{
    ERROR, ERROR_CHECKSUM, OperationResponse, PacketHeader, PipelineAck, SUCCESS, WriteBlock,
};
use crate::wire::{invalid, read_message, write_message};

const STAGE_CLOSE_RECOVERY: i32 = 5;
const STAGE_CREATE: i32 = 6;

struct Pipeline<'a> {
    nodes: Vec<&'a DataNode>,
    block: u64,
    stamp: u64,
    checksum: Checksum,
}

pub(super) fn receive_block(
    node: &DataNode,
    cluster: &[DataNode],
    input: &mut impl Read,
    output: &mut impl Write,
) -> io::Result<()> {
    let request: WriteBlock = read_message(input)?;
    let checksum = match Checksum::new(&request.checksum) {
        Ok(checksum) => checksum,
        Err(error) => return refuse(output, &error),
    };
    let block = &request.header.base.block;
    let mut pipeline = Pipeline {
        nodes: Vec::new(),
        block: block.id,
        stamp: block.stamp.max(request.new_stamp),
        checksum,
    };
    for member in [&node.info].into_iter().chain(&request.targets) {
        if let Err(error) =
            running_node(cluster, member).and_then(|node| pipeline.join(node, &request))
        {
            return write_message(output, &bad_link(member, &error));
        }
    }
    let first_bad_link = Some(String::new());
    write_message(
        output,
        &OperationResponse {
            first_bad_link,
            ..OperationResponse::default()
        },
    )?;
    if request.stage == STAGE_CLOSE_RECOVERY {
        return Ok(());
    }
    loop {
        let (header, chunks) = packet::read(input)?;
        let statuses = pipeline.write(&header, &chunks);
        let has_failed = statuses.last() != Some(&SUCCESS);
        write_message(
            output,
            &PipelineAck {
                sequence: header.sequence,
                statuses,
            },
        )?;
        if has_failed {
            // We read the remaining packets first. To close with unread data would reset the
            // connection, and the client could miss our reply that names the failed node.
            return io::copy(input, &mut io::sink()).map(drop);
        }
        if header.is_last {
            return Ok(());
        }
    }
}

impl<'a> Pipeline<'a> {
    fn join(&mut self, node: &'a DataNode, request: &WriteBlock) -> io::Result<()> {
        let mut store = node.store.lock();
        let id = self.block;
        match store.replica(id, request.header.base.block.stamp) {
            Ok(replica) if replica.stamp > self.stamp => {
                return Err(invalid(format!("blk_{id} has another writer")));
            }
            Ok(replica) if request.stage == STAGE_CREATE && replica.length > 0 => {
                return Err(invalid(format!("blk_{id} exists already")));
            }
            Ok(replica) if replica.length < request.acknowledged_length => {
                return Err(invalid(format!(
                    "blk_{id} has only {} bytes",
                    replica.length
                )));
            }
            Ok(_) => store.set_generation_stamp(id, self.stamp)?,
            Err(_) if request.acknowledged_length == 0 => {
                store.create(id, self.stamp, self.checksum)?
            }
            Err(error) => return Err(error),
        }
        self.nodes.push(node);
        Ok(())
    }

    /// Writes a packet to each node of the pipeline in turn, and gives their statuses up to the
    /// first failure.
    fn write(&self, header: &PacketHeader, chunks: &Chunks) -> Vec<i32> {
        if !self.checksum.verifies(&chunks.data, &chunks.crcs) {
            return vec![ERROR_CHECKSUM];
        }
        // A heartbeat packet has no data, and its offset must be ignored.
        let offset = if chunks.data.is_empty() {
            0
        } else {
            header.offset.cast_unsigned()
        };
        let mut statuses = Vec::new();
        for node in &self.nodes {
            let write = || {
                node.store
                    .lock()
                    .write(self.block, self.stamp, offset, &chunks.data)
            };
            if !node.is_running() || write().is_err() {
                statuses.push(ERROR);
                break;
            }
            statuses.push(SUCCESS);
        }
        statuses
    }
}

fn bad_link(node: &DatanodeInfo, error: &io::Error) -> OperationResponse {
    OperationResponse {
        status: ERROR,
        first_bad_link: Some(format!("{}:{}", node.id.address, node.id.transfer_port)),
        message: Some(error.to_string()),
        ..OperationResponse::default()
    }
}
