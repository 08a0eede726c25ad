//! The NameNode: Hadoop's `ClientProtocol`, one call at a time.
//!
//! [`status`] answers questions, [`folders`] changes the tree, [`writing`] takes a file from open to closed, and
//! [`replicas`] knows where blocks are.

mod folders;
mod journal;
mod namespace;
mod replicas;
mod status;
mod writing;

use std::collections::HashMap;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use self::namespace::Namespace;
use crate::datanode::DataNode;
use crate::exception::Result;
use crate::proto::namenode::{BoolResponse, PathRequest, RenewLeaseRequest};
use crate::rpc::Call;

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub block_size: u64,
    pub replication: u32,
    pub listing_limit: usize,
    pub lease_limit: Duration,
}

pub(crate) struct NameNode {
    settings: Settings,
    namespace: Namespace,
    datanodes: Arc<[DataNode]>,
    /// When each client last renewed its leases. Those of an earlier run count from `started`.
    renewals: HashMap<String, Instant>,
    started: Instant,
}

impl NameNode {
    pub(crate) fn open(
        journal: &Path,
        settings: Settings,
        datanodes: Arc<[DataNode]>,
    ) -> io::Result<Self> {
        Ok(Self {
            settings,
            namespace: Namespace::open(journal)?,
            datanodes,
            renewals: HashMap::new(),
            started: Instant::now(),
        })
    }

    pub(crate) fn dispatch(&mut self, call: &Call) -> Result<Vec<u8>> {
        let response = self.answer(call);
        // The journal is written before replicas are removed. A crash in between then leaves a
        // spare replica, and not a file whose block is gone.
        for id in self.namespace.commit()? {
            for node in self.datanodes.iter() {
                node.store.lock().remove(id)?;
            }
        }
        response
    }

    fn answer(&mut self, call: &Call) -> Result<Vec<u8>> {
        let flag = |result| BoolResponse { result };
        match call.method {
            "getServerDefaults" => call.answer(|()| Ok(self.server_defaults())),
            "getFsStats" => call.answer(|()| Ok(self.stats())),
            "getFileInfo" | "getFileLinkInfo" => {
                call.answer(|request| self.file_info(request, false))
            }
            "getLocatedFileInfo" => call.answer(|request| self.file_info(request, true)),
            "getListing" => call.answer(|request| self.listing(request)),
            "getBlockLocations" => call.answer(|request| self.block_locations(request)),
            "getContentSummary" => call.answer(|request| self.content_summary(request)),
            "getQuotaUsage" => call.answer(|request| self.quota_usage(request)),
            "getPreferredBlockSize" => call.answer(|request| self.preferred_block_size(request)),
            "isFileClosed" => call.answer(|request| self.is_closed(request).map(flag)),

            "mkdirs" => call.answer(|request| self.mkdirs(request, call.user).map(|()| flag(true))),
            "rename" => call.answer(|request| self.rename_into(request).map(flag)),
            "rename2" => call.answer(|request| self.rename(request)),
            "delete" => call.answer(|request| self.delete(request).map(flag)),
            "setPermission" => call.answer(|request| self.set_permission(request)),
            "setOwner" => call.answer(|request| self.set_owner(request)),
            "setTimes" => call.answer(|request| self.set_times(request)),

            "create" => call.answer(|request| self.create(request, call.user)),
            "append" => call.answer(|request| self.append(request)),
            "addBlock" => call.answer(|request| self.add_block(request)),
            "abandonBlock" => call.answer(|request| self.abandon_block(request)),
            "getAdditionalDatanode" => call.answer(|request| self.additional_datanode(request)),
            "updateBlockForPipeline" => call.answer(|request| self.new_stamp(request)),
            "updatePipeline" => call.answer(|request| self.update_pipeline(request)),
            "fsync" => call.answer(|request| self.fsync(request)),
            "complete" => call.answer(|request| self.complete(request).map(|()| flag(true))),
            "truncate" => call.answer(|request| self.truncate(request).map(|()| flag(true))),
            "recoverLease" => {
                call.answer(|request| self.recover_lease(request).map(|()| flag(true)))
            }
            "renewLease" => call.answer(|RenewLeaseRequest { client }| {
                self.renewals.insert(client, Instant::now());
                Ok(())
            }),

            "setReplication" => call.answer(|request| self.set_replication(request).map(flag)),
            "reportBadBlocks" => call.answer(|request| self.report_bad_blocks(request)),

            // An empty reply is the right one for these calls, since we deny no access and nothing
            // is encrypted or erasure-coded.
            "checkAccess" | "getEZForPath" | "getErasureCodingPolicy" => {
                call.answer(|PathRequest { path }| self.namespace.existing(&path).map(drop))
            }
            "msync" | "getDelegationToken" | "getDataEncryptionKey" => call.answer(|()| Ok(())),
            _ => Err(call.unsupported()),
        }
    }
}
