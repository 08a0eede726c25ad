//! Where blocks are, and where new ones go.
//!
//! The NameNode keeps no map of replicas: it asks the DataNodes' stores.

use super::NameNode;
use super::journal::Block;
use super::namespace::ROOT;
use crate::datanode::{DataNode, Replica};
use crate::exception::{Class, Result};
use crate::proto::hdfs::{DatanodeInfo, ExtendedBlock, LocatedBlock, Token};
use crate::proto::namenode::{BadBlocksRequest, SetReplicationRequest, StatsResponse};

const DISK: i32 = 1;

/// The highest replication factor that Hadoop allows.
const MAX_REPLICATION: u32 = 512;

/// The capacity that each DataNode reports. It is not enforced: only the real disk limits what is
/// stored.
const NOMINAL_CAPACITY: u64 = 1 << 40;

pub(super) fn checked_replication(replication: u32) -> Result<u32> {
    match replication {
        1..=MAX_REPLICATION => Ok(replication),
        _ => Err(Class::Io.because(format!(
            "The replication factor must be from 1 to {MAX_REPLICATION}, not {replication}"
        ))),
    }
}

pub(super) fn located<'a>(
    block: &Block,
    nodes: impl IntoIterator<Item = &'a DataNode>,
) -> LocatedBlock {
    let locations: Vec<_> = nodes.into_iter().map(|node| node.info.clone()).collect();
    LocatedBlock {
        block: ExtendedBlock {
            pool: "hdfs-mini".to_owned(),
            id: block.id,
            stamp: block.stamp,
            length: block.length,
        },
        offset: block.offset,
        corrupt: false,
        token: Token::default(),
        is_cached: vec![false; locations.len()],
        storage_types: vec![DISK; locations.len()],
        storage_ids: locations.iter().map(|node| node.id.uuid.clone()).collect(),
        locations,
    }
}

impl NameNode {
    /// All the DataNodes, starting from one that depends on the block's id. That spreads both
    /// replicas and reads over the nodes.
    fn nodes_for(&self, block: &Block) -> impl Iterator<Item = &DataNode> + use<'_> {
        let first = block.id % self.datanodes.len() as u64;
        let (before, rest) = self.datanodes.split_at(first as usize);
        rest.iter().chain(before)
    }

    /// The replicas of a block that are up to date, including those on stopped nodes.
    pub(super) fn replicas(&self, block: &Block) -> Vec<(&DataNode, Replica)> {
        self.nodes_for(block)
            .filter_map(|node| Some((node, node.store.lock().replica(block.id, block.stamp).ok()?)))
            .filter(|(_, replica)| replica.length >= block.length)
            .collect()
    }

    /// The running nodes whose replica nobody has found corrupt.
    pub(super) fn healthy_holders(&self, block: &Block) -> Vec<&DataNode> {
        let replicas = self.replicas(block).into_iter();
        let healthy =
            replicas.filter(|(node, replica)| node.is_running() && !replica.is_reported_corrupt);
        healthy.map(|(node, _)| node).collect()
    }

    /// Lists where a block can be read. Stopped nodes are included, as a real NameNode includes
    /// them until it declares them dead.
    pub(super) fn locate(&self, block: &Block) -> LocatedBlock {
        let mut replicas = self.replicas(block);
        let corrupt = !replicas.is_empty()
            && replicas
                .iter()
                .all(|(_, replica)| replica.is_reported_corrupt);
        replicas.retain(|(_, replica)| corrupt || !replica.is_reported_corrupt);
        LocatedBlock {
            corrupt,
            ..located(block, replicas.into_iter().map(|(node, _)| node))
        }
    }

    pub(super) fn targets<'a>(
        &'a self,
        block: &Block,
        excluded: &'a [DatanodeInfo],
    ) -> impl Iterator<Item = &'a DataNode> + use<'a> {
        self.nodes_for(block)
            .filter(|node| node.is_running() && !node.is_among(excluded))
    }

    /// Changes a file's replication factor. Unlike in Hadoop, replicas are copied or removed before
    /// the call returns.
    pub(super) fn set_replication(&mut self, request: SetReplicationRequest) -> Result<bool> {
        let replication = checked_replication(request.replication)?;
        let Ok(file) = self.namespace.file(&request.path) else {
            return Ok(false);
        };
        self.namespace.inode_mut(file).replication = replication;
        for block in self
            .namespace
            .blocks_of(file)
            .filter(|block| block.is_complete)
        {
            let holders = self.healthy_holders(block);
            let Some(source) = holders.first() else {
                continue;
            };
            let held: Vec<_> = holders.iter().map(|node| node.info.clone()).collect();
            let missing = (replication as usize).saturating_sub(holders.len());
            for target in self.targets(block, &held).take(missing) {
                source.copy_replica(block.id, block.stamp, target)?;
            }
            for surplus in holders.iter().skip(replication as usize) {
                surplus.store.lock().remove(block.id)?;
            }
        }
        Ok(true)
    }

    pub(super) fn report_bad_blocks(&self, request: BadBlocksRequest) -> Result<()> {
        for bad in &request.blocks {
            for node in self
                .datanodes
                .iter()
                .filter(|node| node.is_among(&bad.locations))
            {
                node.store.lock().report(bad.block.id);
            }
        }
        Ok(())
    }

    pub(super) fn stats(&self) -> StatsResponse {
        let capacity = NOMINAL_CAPACITY * self.datanodes.len() as u64;
        let used = self
            .datanodes
            .iter()
            .map(|node| node.store.lock().used_bytes())
            .sum();
        let mut stats = StatsResponse {
            capacity,
            used,
            remaining: capacity.saturating_sub(used),
            ..StatsResponse::default()
        };
        for node in self.namespace.subtree(ROOT) {
            for block in self
                .namespace
                .blocks_of(node.inode.id)
                .filter(|block| block.is_complete)
            {
                let healthy = self.healthy_holders(block).len();
                let is_corrupt = self
                    .replicas(block)
                    .iter()
                    .any(|(_, replica)| replica.is_reported_corrupt);
                stats.under_replicated_blocks +=
                    u64::from(healthy < node.inode.replication as usize);
                stats.corrupt_blocks += u64::from(is_corrupt);
                stats.missing_blocks += u64::from(healthy == 0);
            }
        }
        stats
    }

    /// For each block of a file, its id and the nodes that a reader is sent to.
    pub(crate) fn placement(&self, path: &str) -> Result<Vec<(u64, Vec<usize>)>> {
        let blocks = self.namespace.blocks_of(self.namespace.file(path)?);
        let placed = blocks.map(|block| {
            let locations = self.locate(block).locations;
            let holders = self
                .nodes_for(block)
                .filter(|node| node.is_among(&locations));
            (block.id, holders.map(|node| node.index).collect())
        });
        Ok(placed.collect())
    }
}
