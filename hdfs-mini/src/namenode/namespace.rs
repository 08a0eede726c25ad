//! The tree of folders and files, and each file's blocks. It tracks what has changed, so that the
//! changes can be written to the journal.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;
use std::path::Path;
use std::time::SystemTime;

use super::journal::{Block, Edit, Inode, Journal};
use crate::exception::{Class, Exception, Result};
use crate::wire::invalid;

/// The id that Hadoop gives the root.
pub(super) const ROOT: u64 = 16385;

// Hadoop's limits.
const MAX_PATH_LENGTH: usize = 8000;
const MAX_PATH_DEPTH: usize = 1000;
const MAX_NAME_LENGTH: usize = 255;

#[derive(Default)]
pub(super) struct Node {
    pub inode: Inode,
    pub children: BTreeMap<String, u64>,
    pub blocks: Vec<u64>,
}

/// Methods that take an inode's id panic if there is no such inode, so callers pass only ids that
/// they have just looked up.
pub(super) struct Namespace {
    nodes: HashMap<u64, Node>,
    blocks: HashMap<u64, Block>,
    last_number: u64,
    changed: BTreeSet<u64>,
    journal: Journal,
}

impl Namespace {
    pub(super) fn open(journal_path: &Path) -> io::Result<Self> {
        let (journal, state) = Journal::open(journal_path)?;
        let root = Inode {
            id: ROOT,
            is_folder: true,
            permission: 0o755,
            owner: "hdfs".to_owned(),
            group: "supergroup".to_owned(),
            ..Inode::default()
        };
        let mut nodes = HashMap::new();
        for inode in std::iter::once(root).chain(state.inodes.iter().cloned()) {
            nodes.insert(
                inode.id,
                Node {
                    inode,
                    ..Node::default()
                },
            );
        }
        let damaged = || invalid(format!("{} is damaged", journal_path.display()));
        for inode in state.inodes.into_iter().filter(|inode| inode.id != ROOT) {
            let parent = nodes.get_mut(&inode.parent).ok_or_else(damaged)?;
            parent.children.insert(inode.name, inode.id);
        }
        // Blocks come in the order of their ids, which is their order in a file.
        for block in &state.blocks {
            nodes
                .get_mut(&block.file)
                .ok_or_else(damaged)?
                .blocks
                .push(block.id);
        }
        Ok(Self {
            nodes,
            blocks: state
                .blocks
                .into_iter()
                .map(|block| (block.id, block))
                .collect(),
            last_number: state.last_number.max(ROOT),
            changed: BTreeSet::new(),
            journal,
        })
    }

    /// Writes what has changed to the journal, and returns the ids that are gone.
    pub(super) fn commit(&mut self) -> io::Result<Vec<u64>> {
        if self.changed.is_empty() {
            return Ok(Vec::new());
        }
        let mut edit = Edit {
            last_number: self.last_number,
            ..Edit::default()
        };
        for id in std::mem::take(&mut self.changed) {
            match (self.nodes.get(&id), self.blocks.get(&id)) {
                (Some(node), _) => edit.inodes.push(node.inode.clone()),
                (_, Some(block)) => edit.blocks.push(block.clone()),
                (None, None) => edit.removed.push(id),
            }
        }
        self.journal.append(&edit)?;
        Ok(edit.removed)
    }

    pub(super) fn next_number(&mut self) -> u64 {
        self.last_number += 1;
        // Every edit stores the counter, so marking any inode as changed gets the counter written.
        self.changed.insert(ROOT);
        self.last_number
    }

    pub(super) fn get(&self, id: u64) -> Option<&Node> {
        self.nodes.get(&id)
    }

    pub(super) fn node(&self, id: u64) -> &Node {
        &self.nodes[&id]
    }

    fn node_mut(&mut self, id: u64) -> &mut Node {
        self.changed.insert(id);
        self.nodes.get_mut(&id).expect("the inode exists")
    }

    pub(super) fn inode_mut(&mut self, id: u64) -> &mut Inode {
        &mut self.node_mut(id).inode
    }

    pub(super) fn child(&self, folder: u64, name: &str) -> Option<u64> {
        self.node(folder).children.get(name).copied()
    }

    pub(super) fn find(&self, path: &str) -> Result<Option<u64>> {
        Ok(names(path)?
            .into_iter()
            .try_fold(ROOT, |folder, name| self.child(folder, name)))
    }

    pub(super) fn existing(&self, path: &str) -> Result<u64> {
        self.find(path)?.ok_or_else(|| not_found(path))
    }

    pub(super) fn file(&self, path: &str) -> Result<u64> {
        let id = self.existing(path)?;
        if self.node(id).inode.is_folder {
            return Err(Class::FileNotFound.because(format!("Path is not a file: {path}")));
        }
        Ok(id)
    }

    /// Gives the id of the folder that holds `path`, and the last name of the path. If there is a
    /// `template`, missing folders are created with its attributes.
    pub(super) fn parent_and_name<'a>(
        &mut self,
        path: &'a str,
        template: Option<&Inode>,
    ) -> Result<(u64, &'a str)> {
        let names = names(path)?;
        let Some((name, ancestors)) = names.split_last() else {
            return Err(Class::FileAlreadyExists.because("/ already exists as a directory"));
        };
        let mut folder = ROOT;
        for (depth, ancestor) in ancestors.iter().enumerate() {
            let reached = || ancestors[..=depth].join("/");
            folder = match (self.child(folder, ancestor), template) {
                (Some(id), _) if self.node(id).inode.is_folder => id,
                (Some(_), _) => {
                    return Err(Class::ParentNotDirectory
                        .because(format!("/{} (is not a directory)", reached())));
                }
                (None, Some(template)) => self.add(folder, ancestor, template.clone()),
                (None, None) => {
                    return Err(Class::FileNotFound
                        .because(format!("Parent directory doesn't exist: /{}", reached())));
                }
            };
        }
        Ok((folder, name))
    }

    /// The inode `id` and all its descendants.
    pub(super) fn subtree(&self, id: u64) -> impl Iterator<Item = &Node> {
        let mut pending = vec![id];
        std::iter::from_fn(move || {
            let node = self.node(pending.pop()?);
            pending.extend(node.children.values());
            Some(node)
        })
    }

    pub(super) fn is_within(&self, id: u64, folder: u64) -> bool {
        std::iter::successors(self.get(id), |node| self.get(node.inode.parent))
            .any(|node| node.inode.id == folder)
    }

    pub(super) fn add(&mut self, folder: u64, name: &str, template: Inode) -> u64 {
        let id = self.next_number();
        let inode = Inode {
            id,
            group: self.node(folder).inode.group.clone(),
            modified: now(),
            accessed: if template.is_folder { 0 } else { now() },
            ..template
        };
        self.nodes.insert(
            id,
            Node {
                inode,
                ..Node::default()
            },
        );
        self.link(id, folder, name);
        id
    }

    pub(super) fn relocate(&mut self, id: u64, folder: u64, name: &str) {
        self.unlink(id);
        self.link(id, folder, name);
    }

    pub(super) fn remove(&mut self, id: u64) {
        self.unlink(id);
        let mut pending = vec![id];
        while let Some(node) = pending.pop().and_then(|id| self.nodes.remove(&id)) {
            pending.extend(node.children.values());
            self.changed.insert(node.inode.id);
            for block in node.blocks {
                self.blocks.remove(&block);
                self.changed.insert(block);
            }
        }
    }

    fn link(&mut self, id: u64, folder: u64, name: &str) {
        let inode = self.inode_mut(id);
        (inode.parent, inode.name) = (folder, name.to_owned());
        let folder = self.node_mut(folder);
        folder.children.insert(name.to_owned(), id);
        folder.inode.modified = now();
    }

    fn unlink(&mut self, id: u64) {
        let Inode { parent, name, .. } = self.node(id).inode.clone();
        let folder = self.node_mut(parent);
        folder.children.remove(&name);
        folder.inode.modified = now();
    }

    pub(super) fn block(&self, id: u64) -> Option<&Block> {
        self.blocks.get(&id)
    }

    pub(super) fn blocks_of(&self, file: u64) -> impl DoubleEndedIterator<Item = &Block> {
        self.node(file).blocks.iter().map(|id| &self.blocks[id])
    }

    pub(super) fn last_block(&self, file: u64) -> Option<Block> {
        self.blocks_of(file).next_back().cloned()
    }

    pub(super) fn length(&self, file: u64) -> u64 {
        self.last_block(file)
            .map_or(0, |block| block.offset + block.length)
    }

    pub(super) fn add_block(&mut self, file: u64) -> Block {
        let id = self.next_number();
        let block = Block {
            id,
            file,
            offset: self.length(file),
            stamp: id,
            length: 0,
            is_complete: false,
        };
        self.node_mut(file).blocks.push(id);
        self.update_block(block.clone());
        block
    }

    pub(super) fn update_block(&mut self, block: Block) {
        self.changed.insert(block.id);
        self.blocks.insert(block.id, block);
    }

    pub(super) fn remove_last_block(&mut self, file: u64) {
        if let Some(id) = self.node_mut(file).blocks.pop() {
            self.blocks.remove(&id);
            self.changed.insert(id);
        }
    }
}

pub(super) fn not_found(path: &str) -> Exception {
    Class::FileNotFound.because(format!("File does not exist: {path}"))
}

/// The present time, in milliseconds since 1970.
pub(super) fn now() -> u64 {
    SystemTime::UNIX_EPOCH
        .elapsed()
        .map_or(0, |time| time.as_millis() as u64)
}

fn names(path: &str) -> Result<Vec<&str>> {
    if path.len() > MAX_PATH_LENGTH {
        return Err(
            Class::InvalidPath.because(format!("A path has at most {MAX_PATH_LENGTH} bytes"))
        );
    }
    let names: Vec<_> = path.split('/').filter(|name| !name.is_empty()).collect();
    let fault = if !path.starts_with('/') {
        "it is not absolute".to_owned()
    } else if names.len() > MAX_PATH_DEPTH {
        format!("it has more than {MAX_PATH_DEPTH} levels")
    } else if names.iter().any(|name| name.len() > MAX_NAME_LENGTH) {
        format!("a name has at most {MAX_NAME_LENGTH} bytes")
    } else if names
        .iter()
        .any(|name| matches!(*name, "." | "..") || name.contains(':'))
    {
        "a name cannot be . or .., or have a colon".to_owned()
    } else {
        return Ok(names);
    };
    Err(Class::InvalidPath.because(format!("Invalid path name {path}: {fault}")))
}
