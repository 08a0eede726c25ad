//! The calls that create, append to and close a file. Only the client that holds a file's lease may
//! write to it.

use std::time::Instant;

use super::NameNode;
use super::folders::{mode, new_folder};
use super::journal::{Block, Inode};
use super::namespace::{not_found, now};
use super::replicas::{checked_replication, located};
use crate::exception::{Class, Result};
use crate::proto::hdfs::{ExtendedBlock, Permission};
use crate::proto::namenode::{
    AbandonBlockRequest, AddBlockRequest, AdditionalDatanodeRequest, AppendRequest, AppendResponse,
    BlockResponse, CompleteRequest, CreateRequest, FsyncRequest, NewStampRequest, PathRequest,
    StatusResponse, TruncateRequest, UpdatePipelineRequest,
};

const FLAG_OVERWRITE: u32 = 0x02;
const FLAG_NEW_BLOCK: u32 = 0x20;

impl NameNode {
    pub(super) fn create(&mut self, request: CreateRequest, user: &str) -> Result<StatusResponse> {
        let path = &request.path;
        let replication = checked_replication(request.replication)?;
        if request.block_size == 0 {
            return Err(Class::IllegalArgument.because("The block size must be above 0"));
        }
        let template = new_folder(&Permission { bits: 0o755 }, user);
        let (folder, name) = self
            .namespace
            .parent_and_name(path, request.create_parent.then_some(&template))?;
        if let Some(old) = self.namespace.child(folder, name) {
            if self.namespace.node(old).inode.is_folder {
                return Err(Class::FileAlreadyExists
                    .because(format!("{path} already exists as a directory")));
            }
            if request.flags & FLAG_OVERWRITE == 0 {
                self.ensure_closed(old, path)?;
                return Err(Class::FileAlreadyExists.because(format!("{path} already exists")));
            }
            self.namespace.remove(old);
        }
        let inode = Inode {
            permission: mode(&request.permission),
            owner: user.to_owned(),
            replication,
            block_size: request.block_size,
            ..Inode::default()
        };
        let file = self.namespace.add(folder, name, inode);
        self.grant_lease(file, request.client);
        Ok(StatusResponse {
            status: Some(self.status(file, false)),
        })
    }

    pub(super) fn append(&mut self, request: AppendRequest) -> Result<AppendResponse> {
        let path = &request.path;
        let file = self.namespace.file(path)?;
        self.ensure_closed(file, path)?;
        let block_size = self.namespace.node(file).inode.block_size;
        let last_block = match self.namespace.last_block(file) {
            Some(last) if request.flags & FLAG_NEW_BLOCK != 0 => Some(located(&last, [])),
            Some(last) if last.length < block_size => {
                let reopened = located(&last, self.healthy_holders(&last));
                if reopened.locations.is_empty() {
                    return Err(Class::Io
                        .because(format!("No running DataNode has the last block of {path}")));
                }
                self.namespace.update_block(Block {
                    is_complete: false,
                    ..last
                });
                Some(reopened)
            }
            _ => None,
        };
        self.grant_lease(file, request.client);
        Ok(AppendResponse {
            last_block,
            status: self.status(file, false),
        })
    }

    pub(super) fn add_block(&mut self, request: AddBlockRequest) -> Result<BlockResponse> {
        let file = self.leased_file(&request.path, request.file_id, &request.client)?;
        self.finish_last_block(file, request.previous.as_ref())?;
        let replication = self.namespace.node(file).inode.replication as usize;
        let block = self.namespace.add_block(file);
        let block = located(
            &block,
            self.targets(&block, &request.excluded).take(replication),
        );
        if block.locations.is_empty() {
            self.namespace.remove_last_block(file);
            return Err(Class::Io.because(format!(
                "File {} could only be written to 0 of the 1 minReplication nodes: each DataNode is stopped or excluded",
                request.path
            )));
        }
        Ok(BlockResponse { block })
    }

    pub(super) fn abandon_block(&mut self, request: AbandonBlockRequest) -> Result<()> {
        let block = self.open_block(&request.block, &request.client)?;
        self.namespace.remove_last_block(block.file);
        Ok(())
    }

    /// The pipeline's surviving nodes, followed by replacements for those that failed.
    pub(super) fn additional_datanode(
        &mut self,
        request: AdditionalDatanodeRequest,
    ) -> Result<BlockResponse> {
        let block = self.open_block(&request.block, &request.client)?;
        let taken = [&request.existing[..], &request.excluded].concat();
        let existing = request.existing.iter().filter_map(|info| {
            self.datanodes
                .iter()
                .find(|node| node.info.id.uuid == info.id.uuid)
        });
        let added = self.targets(&block, &taken).take(request.count as usize);
        let mut block = located(&block, existing.chain(added));
        block.block = request.block;
        Ok(BlockResponse { block })
    }

    /// Hands out a new generation stamp for pipeline recovery. The block gets it only when the
    /// client has rebuilt its pipeline and calls `updatePipeline`.
    pub(super) fn new_stamp(&mut self, request: NewStampRequest) -> Result<BlockResponse> {
        let block = self.open_block(&request.block, &request.client)?;
        let stamp = self.namespace.next_number();
        Ok(BlockResponse {
            block: located(&Block { stamp, ..block }, []),
        })
    }

    pub(super) fn update_pipeline(&mut self, request: UpdatePipelineRequest) -> Result<()> {
        let block = self.open_block(&request.new_block, &request.client)?;
        let stamp = request.new_block.stamp.max(block.stamp);
        self.namespace.update_block(Block { stamp, ..block });
        Ok(())
    }

    pub(super) fn fsync(&mut self, request: FsyncRequest) -> Result<()> {
        let file = self.leased_file(&request.path, request.file_id, &request.client)?;
        if let Some(length @ 1..) = request.last_block_length
            && let Some(last) = self
                .namespace
                .last_block(file)
                .filter(|last| !last.is_complete)
        {
            self.record_length(Block {
                length: length.cast_unsigned(),
                ..last
            })?;
        }
        Ok(())
    }

    pub(super) fn complete(&mut self, request: CompleteRequest) -> Result<()> {
        let file = self.leased_file(&request.path, request.file_id, &request.client)?;
        self.finish_last_block(file, request.last.as_ref())?;
        self.release_lease(file);
        Ok(())
    }

    pub(super) fn truncate(&mut self, request: TruncateRequest) -> Result<()> {
        let file = self.namespace.file(&request.path)?;
        self.ensure_closed(file, &request.path)?;
        let (old, new) = (self.namespace.length(file), request.length);
        if new > old {
            return Err(Class::IllegalArgument.because(format!(
                "Cannot truncate to a larger file size. Current size: {old}, truncate size: {new}."
            )));
        }
        while let Some(last) = self.namespace.last_block(file) {
            if last.offset < new {
                self.truncate_block(&last, new - last.offset)?;
                break;
            }
            self.namespace.remove_last_block(file);
        }
        self.namespace.inode_mut(file).modified = now();
        Ok(())
    }

    pub(super) fn recover_lease(&mut self, request: PathRequest) -> Result<()> {
        self.recover_and_close(self.namespace.file(&request.path)?)
    }

    fn grant_lease(&mut self, file: u64, client: String) {
        self.renewals.insert(client.clone(), Instant::now());
        self.namespace.inode_mut(file).writer = Some(client);
    }

    fn release_lease(&mut self, file: u64) {
        let inode = self.namespace.inode_mut(file);
        inode.writer = None;
        inode.modified = now();
    }

    /// Makes sure that no one else is writing a file. It fails while a writer keeps renewing its
    /// lease, and closes the file if that lease has expired.
    fn ensure_closed(&mut self, file: u64, path: &str) -> Result<()> {
        if let Some(writer) = &self.namespace.node(file).inode.writer
            && self.renewals.get(writer).unwrap_or(&self.started).elapsed()
                < self.settings.lease_limit
        {
            return Err(Class::AlreadyBeingCreated.because(format!(
                "Cannot write {path} because this file lease is currently owned by {writer}"
            )));
        }
        self.recover_and_close(file)
    }

    /// Recovers a lease, by closing the file for its writer. The last block is cut to the bytes
    /// that all its replicas have, which include all that were acknowledged.
    fn recover_and_close(&mut self, file: u64) -> Result<()> {
        if self.namespace.node(file).inode.writer.is_none() {
            return Ok(());
        }
        if let Some(last) = self
            .namespace
            .last_block(file)
            .filter(|last| !last.is_complete)
        {
            let shortest = self
                .replicas(&last)
                .iter()
                .map(|(_, replica)| replica.length)
                .min();
            match shortest.unwrap_or(last.length) {
                0 => self.namespace.remove_last_block(file),
                length => self.truncate_block(&last, length)?,
            }
        }
        self.release_lease(file);
        Ok(())
    }

    /// Cuts a block to `length`, and completes it under a new generation stamp.
    fn truncate_block(&mut self, block: &Block, length: u64) -> Result<()> {
        let stamp = self.namespace.next_number();
        for (node, _) in self.replicas(block) {
            let mut store = node.store.lock();
            store.set_generation_stamp(block.id, stamp)?;
            store.truncate(block.id, length)?;
        }
        self.namespace.update_block(Block {
            stamp,
            length,
            is_complete: true,
            ..*block
        });
        Ok(())
    }

    /// Finds the file whose lease `client` holds. A writer gives the file's id as well as its path,
    /// since the file may be renamed while it is open.
    fn leased_file(&self, path: &str, id: u64, client: &str) -> Result<u64> {
        let file = match id {
            0 => self.namespace.file(path)?,
            _ => {
                self.namespace
                    .get(id)
                    .ok_or_else(|| not_found(path))?
                    .inode
                    .id
            }
        };
        if self.namespace.node(file).inode.writer.as_deref() != Some(client) {
            return Err(Class::LeaseExpired.because(format!("{client} has no lease on {path}")));
        }
        Ok(file)
    }

    fn open_block(&self, named: &ExtendedBlock, client: &str) -> Result<Block> {
        let name = format!("blk_{}", named.id);
        let block = self
            .namespace
            .block(named.id)
            .filter(|block| !block.is_complete);
        let block =
            block.ok_or_else(|| Class::Io.because(format!("{name} is not under construction")))?;
        self.leased_file(&name, block.file, client)?;
        Ok(block.clone())
    }

    fn finish_last_block(&mut self, file: u64, named: Option<&ExtendedBlock>) -> Result<()> {
        let Some(last) = self
            .namespace
            .last_block(file)
            .filter(|last| !last.is_complete)
        else {
            return Ok(());
        };
        let length = match named {
            Some(named) if named.id == last.id => named.length,
            // The file was opened to append, and nothing was written.
            None if last.length > 0 => last.length,
            _ => return Err(Class::Io.because(format!("blk_{} is still being written", last.id))),
        };
        self.record_length(Block {
            length,
            is_complete: true,
            ..last
        })
    }

    /// Records the length that a client reports for a block, provided that some DataNode has that
    /// many bytes.
    fn record_length(&mut self, block: Block) -> Result<()> {
        if self.replicas(&block).is_empty() {
            return Err(Class::Io.because(format!(
                "No DataNode has {} bytes of blk_{}",
                block.length, block.id
            )));
        }
        self.namespace.update_block(block);
        Ok(())
    }
}
