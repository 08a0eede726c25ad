//! A conversation with a new cluster.

use hdfs_mini::MiniCluster;

use crate::raw::{call, exchange, namenode};

const SEPARATOR: u8 = 0xfe;
const MOST_TURNS: usize = 16;

const METHODS: [&str; 22] = [
    "abandonBlock",
    "addBlock",
    "append",
    "complete",
    "create",
    "delete",
    "fsync",
    "getAdditionalDatanode",
    "getBlockLocations",
    "getContentSummary",
    "getFsStats",
    "getListing",
    "mkdirs",
    "recoverLease",
    "rename",
    "rename2",
    "reportBadBlocks",
    "setReplication",
    "setTimes",
    "truncate",
    "updateBlockForPipeline",
    "updatePipeline",
];

/// A turn's first byte names a NameNode method, and the rest is its request. After `N` or `D`, the rest goes as it is
/// to the NameNode or to a DataNode.
pub fn hdfs_wire(input: &[u8]) {
    let cluster = MiniCluster::builder().datanodes(2).start().unwrap();
    let namenode = namenode(&cluster);
    for turn in input.split(|byte| *byte == SEPARATOR).take(MOST_TURNS) {
        match turn {
            [] => {}
            [b'N', bytes @ ..] => drop(exchange(namenode, bytes)),
            [b'D', bytes @ ..] => drop(exchange(cluster.datanode_address(0), bytes)),
            [method, request @ ..] => {
                let method = METHODS[usize::from(*method) % METHODS.len()];
                let reply = exchange(namenode, &call(method, &request[..request.len().min(127)]));
                assert!(!reply.is_empty(), "{method} was not answered");
            }
        }
    }
}
