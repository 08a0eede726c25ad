//! The calls that change the directory tree, or the attributes of a file or folder.

use super::NameNode;
use super::journal::Inode;
use super::namespace::ROOT;
use crate::exception::{Class, Result};
use crate::proto::hdfs::Permission;
use crate::proto::namenode::{
    DeleteRequest, MkdirsRequest, RenameRequest, SetOwnerRequest, SetPermissionRequest,
    SetTimesRequest,
};

pub(super) fn new_folder(permission: &Permission, user: &str) -> Inode {
    Inode {
        is_folder: true,
        permission: mode(permission),
        owner: user.to_owned(),
        ..Inode::default()
    }
}

/// Keeps the nine permission bits and the sticky bit of a mode.
pub(super) fn mode(permission: &Permission) -> u32 {
    permission.bits & 0o1777
}

impl NameNode {
    pub(super) fn mkdirs(&mut self, request: MkdirsRequest, user: &str) -> Result<()> {
        let path = &request.path;
        match self.namespace.find(path)? {
            Some(id) if self.namespace.node(id).inode.is_folder => Ok(()),
            Some(_) => {
                Err(Class::FileAlreadyExists.because(format!("Path is not a directory: {path}")))
            }
            None => {
                let folder = new_folder(&request.permission, user);
                let (parent, name) = self
                    .namespace
                    .parent_and_name(path, request.create_parent.then_some(&folder))?;
                self.namespace.add(parent, name, folder);
                Ok(())
            }
        }
    }

    /// Hadoop's older `rename`. Like `mv`, it moves into a folder that exists, but it never
    /// replaces a file, and it reports a failure by returning `false`.
    pub(super) fn rename_into(
        &mut self,
        RenameRequest { from, mut to, .. }: RenameRequest,
    ) -> Result<bool> {
        let Some(source) = self.namespace.find(&from)? else {
            return Ok(false);
        };
        if let Some(target) = self.namespace.find(&to)?
            && self.namespace.node(target).inode.is_folder
        {
            to = format!("{to}/{}", self.namespace.node(source).inode.name);
        }
        if source != ROOT && self.namespace.find(&to)? == Some(source) {
            return Ok(true);
        }
        Ok(self
            .rename(RenameRequest {
                from,
                to,
                overwrite: false,
            })
            .is_ok())
    }

    pub(super) fn rename(
        &mut self,
        RenameRequest {
            from,
            to,
            overwrite,
        }: RenameRequest,
    ) -> Result<()> {
        let refusal =
            |class: Class, why| Err(class.because(format!("Cannot rename {from} to {to}: {why}")));
        let source = self.namespace.existing(&from)?;
        let (folder, name) = self.namespace.parent_and_name(&to, None)?;
        if self.namespace.is_within(folder, source) {
            return refusal(Class::Io, "the destination is inside the source");
        }
        if let Some(target) = self.namespace.child(folder, name) {
            let replaced = self.namespace.node(target);
            if replaced.inode.is_folder != self.namespace.node(source).inode.is_folder {
                return refusal(Class::Io, "one is a directory, and the other a file");
            }
            if target == source || !overwrite {
                return refusal(Class::FileAlreadyExists, "the destination already exists");
            }
            if !replaced.children.is_empty() {
                return refusal(Class::Io, "the destination directory is not empty");
            }
            self.namespace.remove(target);
        }
        self.namespace.relocate(source, folder, name);
        Ok(())
    }

    pub(super) fn delete(
        &mut self,
        DeleteRequest { path, recursive }: DeleteRequest,
    ) -> Result<bool> {
        let Some(id) = self.namespace.find(&path)? else {
            return Ok(false);
        };
        if !recursive && !self.namespace.node(id).children.is_empty() {
            return Err(Class::PathIsNotEmptyDirectory.because(format!("{path} is non empty")));
        }
        if id != ROOT {
            self.namespace.remove(id);
        }
        Ok(id != ROOT)
    }

    pub(super) fn set_permission(&mut self, request: SetPermissionRequest) -> Result<()> {
        self.inode_at(&request.path)?.permission = mode(&request.permission);
        Ok(())
    }

    pub(super) fn set_owner(&mut self, request: SetOwnerRequest) -> Result<()> {
        let inode = self.inode_at(&request.path)?;
        if let Some(owner) = request.owner {
            inode.owner = owner;
        }
        if let Some(group) = request.group {
            inode.group = group;
        }
        Ok(())
    }

    pub(super) fn set_times(&mut self, request: SetTimesRequest) -> Result<()> {
        let inode = self.inode_at(&request.path)?;
        inode.modified = request.modified.try_into().unwrap_or(inode.modified);
        inode.accessed = request.accessed.try_into().unwrap_or(inode.accessed);
        Ok(())
    }

    fn inode_at(&mut self, path: &str) -> Result<&mut Inode> {
        let id = self.namespace.existing(path)?;
        Ok(self.namespace.inode_mut(id))
    }
}
