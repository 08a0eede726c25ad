//! The calls that only read the namespace.

use std::ops::Bound;

use super::NameNode;
use crate::datanode::{Checksum, PACKET_SIZE};
use crate::exception::Result;
use crate::proto::hdfs::{FileStatus, LocatedBlocks, Permission};
use crate::proto::namenode::{
    BlockLocationsRequest, BlockLocationsResponse, ContentSummary, ContentSummaryResponse, Listing,
    ListingRequest, ListingResponse, NumberResponse, PathRequest, QuotaUsage, QuotaUsageResponse,
    ServerDefaults, ServerDefaultsResponse, StatusResponse,
};

const FOLDER: i32 = 1;
const FILE: i32 = 2;
const NO_QUOTA: i64 = -1;

impl NameNode {
    pub(super) fn server_defaults(&self) -> ServerDefaultsResponse {
        let checksum = Checksum::DEFAULT.info();
        let defaults = ServerDefaults {
            block_size: self.settings.block_size,
            bytes_per_checksum: checksum.chunk_size,
            packet_size: PACKET_SIZE,
            replication: self.settings.replication,
            buffer_size: 4096,
            checksum_type: checksum.algorithm,
        };
        ServerDefaultsResponse { defaults }
    }

    pub(super) fn file_info(
        &self,
        request: PathRequest,
        with_locations: bool,
    ) -> Result<StatusResponse> {
        let id = self.namespace.find(&request.path)?;
        Ok(StatusResponse {
            status: id.map(|id| self.status(id, with_locations)),
        })
    }

    /// Gives one page of a folder's entries. The listing of a file has that file as its only entry.
    pub(super) fn listing(&self, request: ListingRequest) -> Result<ListingResponse> {
        let listing = self.namespace.find(&request.path)?.map(|id| {
            let node = self.namespace.node(id);
            if !node.inode.is_folder {
                return Listing {
                    entries: vec![self.status(id, request.need_locations)],
                    remaining: 0,
                };
            }
            let start_after = String::from_utf8_lossy(&request.start_after);
            let mut rest = node
                .children
                .range::<str, _>((Bound::Excluded(&*start_after), Bound::Unbounded));
            let page = rest.by_ref().take(self.settings.listing_limit);
            let entries = page.map(|(name, &id)| FileStatus {
                name: name.clone(),
                ..self.status(id, request.need_locations)
            });
            Listing {
                entries: entries.collect(),
                remaining: rest.count() as u32,
            }
        });
        Ok(ListingResponse { listing })
    }

    pub(super) fn block_locations(
        &self,
        request: BlockLocationsRequest,
    ) -> Result<BlockLocationsResponse> {
        let file = self.namespace.file(&request.path)?;
        let end = request.offset.saturating_add(request.length.max(1));
        Ok(BlockLocationsResponse {
            locations: self.located_blocks(file, request.offset, end),
        })
    }

    pub(super) fn content_summary(&self, request: PathRequest) -> Result<ContentSummaryResponse> {
        let mut summary = ContentSummary {
            quota: NO_QUOTA,
            space_quota: NO_QUOTA,
            ..ContentSummary::default()
        };
        for node in self
            .namespace
            .subtree(self.namespace.existing(&request.path)?)
        {
            let length = self.namespace.length(node.inode.id);
            summary.folders += u64::from(node.inode.is_folder);
            summary.files += u64::from(!node.inode.is_folder);
            summary.length += length;
            summary.space_consumed += length * u64::from(node.inode.replication);
        }
        Ok(ContentSummaryResponse { summary })
    }

    pub(super) fn quota_usage(&self, request: PathRequest) -> Result<QuotaUsageResponse> {
        let summary = self.content_summary(request)?.summary;
        let usage = QuotaUsage {
            files_and_folders: summary.files + summary.folders,
            quota: NO_QUOTA,
            space_consumed: summary.space_consumed,
            space_quota: NO_QUOTA,
        };
        Ok(QuotaUsageResponse { usage })
    }

    pub(super) fn preferred_block_size(&self, request: PathRequest) -> Result<NumberResponse> {
        let file = self.namespace.file(&request.path)?;
        Ok(NumberResponse {
            number: self.namespace.node(file).inode.block_size,
        })
    }

    pub(super) fn is_closed(&self, request: PathRequest) -> Result<bool> {
        let file = self.namespace.file(&request.path)?;
        Ok(self.namespace.node(file).inode.writer.is_none())
    }

    /// The status of a file or folder. Its name is left empty, since only the entries of a listing
    /// carry one.
    pub(super) fn status(&self, id: u64, with_locations: bool) -> FileStatus {
        let node = self.namespace.node(id);
        let inode = &node.inode;
        FileStatus {
            file_type: if inode.is_folder { FOLDER } else { FILE },
            name: String::new(),
            length: self.namespace.length(id),
            permission: Permission {
                bits: inode.permission,
            },
            owner: inode.owner.clone(),
            group: inode.group.clone(),
            modified: inode.modified,
            accessed: inode.accessed,
            replication: inode.replication,
            block_size: inode.block_size,
            locations: (with_locations && !inode.is_folder)
                .then(|| self.located_blocks(id, 0, u64::MAX)),
            file_id: id,
            children: node.children.len() as i32,
        }
    }

    fn located_blocks(&self, file: u64, start: u64, end: u64) -> LocatedBlocks {
        let last = self.namespace.last_block(file);
        let open = last.as_ref().filter(|block| !block.is_complete);
        let blocks = self.namespace.blocks_of(file).filter(|block| {
            block.offset < end && (start < block.offset + block.length || !block.is_complete)
        });
        LocatedBlocks {
            file_length: open.map_or(self.namespace.length(file), |block| block.offset),
            blocks: blocks.map(|block| self.locate(block)).collect(),
            under_construction: self.namespace.node(file).inode.writer.is_some(),
            last_block: last.as_ref().map(|block| self.locate(block)),
            is_last_block_complete: open.is_none(),
        }
    }
}
