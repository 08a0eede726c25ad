//! Sends a replica's bytes, or a digest of them.

use std::io::{self, Read, Write};

use md5::{Digest, Md5};

use super::checksum::Algorithm;
use super::store::{Chunks, Replica};
use super::{DataNode, PACKET_SIZE, packet, refuse};
use crate::proto::hdfs::ExtendedBlock;
use crate::proto::transfer::{
    BlockChecksum, BlockChecksumOptions, ChecksumBlock, OperationResponse, ReadBlock, ReadInfo,
};
use crate::wire::{invalid, read_message, write_message};

const MD5_OF_CRCS: i32 = 1;
const COMPOSITE_CRC: i32 = 2;

/// Sends a block with its stored CRCs. We do not verify them, since in HDFS it is the client that
/// detects damage.
pub(super) fn send_block(
    node: &DataNode,
    input: &mut impl Read,
    output: &mut impl Write,
) -> io::Result<()> {
    let request: ReadBlock = read_message(input)?;
    let block = &request.header.base.block;
    let end = request.offset.saturating_add(request.length);
    let replica = match replica_reaching(node, block, end) {
        Ok(replica) => replica,
        Err(error) => return refuse(output, &error),
    };
    let mut checksum = replica.checksum;
    if request.send_checksums == Some(false) {
        checksum.algorithm = Algorithm::None;
    }
    let mut offset = request.offset - request.offset % checksum.chunk_size();
    let read = Some(ReadInfo {
        checksum: checksum.info(),
        first_chunk_offset: offset,
    });
    write_message(
        output,
        &OperationResponse {
            read,
            ..OperationResponse::default()
        },
    )?;
    let mut sequence = 0;
    while offset < end {
        let Chunks { data, mut crcs } = next_packet(node, block, offset, end)?;
        if checksum.algorithm == Algorithm::None {
            crcs.clear();
        }
        packet::write(output, sequence, offset, &crcs, &data)?;
        offset += data.len() as u64;
        sequence += 1;
    }
    packet::write(output, sequence, offset, &[], &[])?;
    // A client that wants to reuse the connection first sends the status of its read.
    read_message(input)
}

/// Computes the checksum of one block. `hdfs dfs -checksum` combines those of all a file's blocks.
pub(super) fn block_checksum(
    node: &DataNode,
    request: &ChecksumBlock,
) -> io::Result<OperationResponse> {
    let block = &request.header.block;
    let checksum = replica_reaching(node, block, block.length)?.checksum;
    let (mut md5, mut crc, mut offset) = (Md5::new(), 0, 0);
    while offset < block.length {
        let Chunks { mut data, crcs } = next_packet(node, block, offset, block.length)?;
        if !checksum.verifies(&data, &crcs) {
            return Err(invalid(format!(
                "this replica of blk_{} is corrupt",
                block.id
            )));
        }
        data.truncate((block.length - offset) as usize);
        md5.update(checksum.of_chunks(&data));
        crc = checksum.extend(crc, &data);
        offset += data.len() as u64;
    }
    let (method, digest) = match request.options {
        Some(BlockChecksumOptions {
            method: COMPOSITE_CRC,
        }) => (COMPOSITE_CRC, crc.to_be_bytes().to_vec()),
        _ => (MD5_OF_CRCS, md5.finalize().to_vec()),
    };
    let info = checksum.info();
    let block_checksum = Some(BlockChecksum {
        chunk_size: info.chunk_size,
        chunks: block.length.div_ceil(checksum.chunk_size()),
        digest,
        algorithm: info.algorithm,
        options: BlockChecksumOptions { method },
    });
    Ok(OperationResponse {
        block_checksum,
        ..OperationResponse::default()
    })
}

fn replica_reaching(node: &DataNode, block: &ExtendedBlock, end: u64) -> io::Result<Replica> {
    let replica = node.store.lock().replica(block.id, block.stamp)?;
    if end > replica.length {
        return Err(invalid(format!(
            "blk_{} has {} bytes, not {end}",
            block.id, replica.length
        )));
    }
    Ok(replica)
}

fn next_packet(
    node: &DataNode,
    block: &ExtendedBlock,
    offset: u64,
    end: u64,
) -> io::Result<Chunks> {
    let end = end.min(offset + u64::from(PACKET_SIZE));
    node.store.lock().read(block.id, offset, end)
}
