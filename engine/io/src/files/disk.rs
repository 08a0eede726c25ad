//! Locks, syncs and permissions on the local disk.

use std::fs::{self, File, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::{Path, PathBuf};

use rustix::fs::{XattrFlags, getxattr, listxattr, removexattr, setxattr};

/// Syncs wait for the disk, which serves many at once.
const SYNC_THREADS: usize = 16;
/// The first of so few syncs mostly writes the others' data too, and threads would only cost time.
const FEW_SYNCS: usize = 3;
/// Linux allows no longer value of an extended attribute, and no longer list of their names.
const MOST_ATTRIBUTE_BYTES: usize = 64 << 10;

/// Waits for the lock on a file or folder, which is held until the result is dropped.
pub(crate) fn lock(path: &Path) -> io::Result<File> {
    let file = File::open(path)?;
    file.lock()?;
    Ok(file)
}

pub(crate) fn is_ours(file: &Metadata) -> bool {
    file.uid() == rustix::process::geteuid().as_raw()
}

/// Waits until these files and folders are on the disk.
pub(crate) fn sync_all(paths: &[PathBuf]) -> io::Result<()> {
    let sync = |paths: &[PathBuf]| {
        paths
            .iter()
            .try_for_each(|path| File::open(path)?.sync_all())
    };
    if paths.len() <= FEW_SYNCS {
        return sync(paths);
    }
    std::thread::scope(|scope| {
        let shares = paths.chunks(paths.len().div_ceil(SYNC_THREADS).max(1));
        let start = |share| {
            let thread = std::thread::Builder::new().stack_size(128 << 10);
            thread
                .spawn_scoped(scope, move || sync(share))
                .map_err(|_| share)
        };
        let threads: Vec<_> = shares.map(start).collect();
        threads.into_iter().try_for_each(|thread| match thread {
            Ok(thread) => thread
                .join()
                .unwrap_or_else(|_| Err(io::ErrorKind::Other.into())),
            Err(not_started) => sync(not_started),
        })
    })
}

/// Makes files that are written in `staging` get the group and the ACL that they would get in
/// `target`, and be no easier to read. It does as much of that as this user may.
pub(crate) fn inherit_permissions(target: &Path, staging: &Path) {
    let Some(old) = target.metadata().ok().filter(Metadata::is_dir) else {
        return;
    };
    let _ = chown(staging, None, Some(old.gid()));
    let _ = copy_extended_attributes(target, staging);
    let _ = fs::set_permissions(staging, Permissions::from_mode(old.mode() | 0o700));
}

/// Gives one folder the owner, group, ACL and mode of another, or fails if this user may not.
pub(crate) fn copy_permissions(from: &Path, to: &Path) -> io::Result<()> {
    let (old, new) = (from.metadata()?, to.metadata()?);
    copy_extended_attributes(from, to)?;
    if (old.uid(), old.gid()) != (new.uid(), new.gid()) {
        chown(to, Some(old.uid()), Some(old.gid()))?;
    }
    fs::set_permissions(to, old.permissions())
}

/// ACLs and security labels are among them. Those that `from` lacks are removed from `to`, which
/// may have got them from its parent.
fn copy_extended_attributes(from: &Path, to: &Path) -> io::Result<()> {
    let (wanted, present) = (extended_attributes(from)?, extended_attributes(to)?);
    for (name, _) in &present {
        if wanted.iter().all(|(other, _)| other != name) {
            removexattr(to, &name[..])?;
        }
    }
    for (name, value) in wanted.iter().filter(|it| !present.contains(it)) {
        setxattr(to, &name[..], value, XattrFlags::empty())?;
    }
    Ok(())
}

fn extended_attributes(path: &Path) -> io::Result<Vec<(Vec<u8>, Vec<u8>)>> {
    let mut names = vec![0; MOST_ATTRIBUTE_BYTES];
    let length = match listxattr(path, &mut names[..]) {
        Err(rustix::io::Errno::NOTSUP) => 0,
        listed => listed?,
    };
    let names = names[..length].split(|byte| *byte == 0);
    let read = |name: &[u8]| {
        let mut value = vec![0; MOST_ATTRIBUTE_BYTES];
        let length = getxattr(path, name, &mut value[..])?;
        value.truncate(length);
        Ok((name.to_vec(), value))
    };
    names.filter(|name| !name.is_empty()).map(read).collect()
}
