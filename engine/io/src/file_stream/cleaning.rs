//! The option `cleanSource`, which deletes or archives a file once the batch that read it is
//! committed.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use tributary_plan::{Error, Result, Settings};

use crate::files::{self, DataFile, cannot, is_hidden};
use crate::{Location, OptionReader};

pub(super) enum SourceCleaner {
    Delete,
    /// As in Spark, a file keeps its whole path below this folder.
    Archive(PathBuf),
}

impl SourceCleaner {
    pub fn read(
        options: &mut OptionReader,
        root: &Location,
        settings: &Settings,
    ) -> Result<Option<Self>> {
        let modes = [
            ("off", None),
            ("delete", Some(false)),
            ("archive", Some(true)),
        ];
        let archives = options.choice("cleanSource", &modes)?.flatten();
        match (archives, options.text("sourceArchiveDir")) {
            (None, _) => Ok(None),
            (Some(false), _) => Ok(Some(Self::Delete)),
            (Some(true), Some(folder)) => {
                Self::archive(&Location::parse(folder, settings)?, root).map(Some)
            }
            (Some(true), None) => Err(Error::plain(
                "`cleanSource: archive` needs the option `sourceArchiveDir`",
            )),
        }
    }

    fn archive(folder: &Location, root: &Location) -> Result<Self> {
        let (Some(folder), Some(root)) = (folder.as_local(), root.as_local()) else {
            return Err(Error::unsupported("`cleanSource: archive` in a store")
                .with_help("use `delete`, or a local or mounted folder"));
        };
        let fixed = root.iter();
        let fixed = fixed.take_while(|name| !is_pattern(&name.to_string_lossy()));
        let watched = files::resolve(&Path::new(".").join(PathBuf::from_iter(fixed)));
        let folder = files::resolve(folder);
        let is_listed = |below: &Path| !below.iter().any(|it| is_hidden(&it.to_string_lossy()));
        if folder.strip_prefix(&watched).is_ok_and(is_listed) {
            let message = format!("`sourceArchiveDir` is inside {}", watched.display());
            return Err(Error::plain(message).with_help(
                "the stream would read its files again: put it elsewhere, or begin its name with `_`",
            ));
        }
        Ok(Self::Archive(folder))
    }

    /// Deletes or archives a file that was read. It fails instead if another file has taken its
    /// name since.
    pub fn clean(&self, file: &DataFile) -> Result<()> {
        let Some(now) = size_and_time(&file.location)? else {
            return Ok(());
        };
        if now != (file.bytes, file.modified) {
            return Err(changed(file));
        }
        match self {
            Self::Delete => file.location.remove(),
            Self::Archive(folder) => archive(file.path(), folder),
        }
    }
}

pub(super) fn is_pattern(path: &str) -> bool {
    path.contains(['*', '?', '[', '{'])
}

pub(super) fn changed(file: &DataFile) -> Error {
    let message = format!("{file} has changed since the stream read it, and is left where it is");
    Error::plain(message).with_help(
        "files must arrive whole. If the stream has had its rows, move it away; if they are new, \
         give it a new name",
    )
}

fn size_and_time(file: &Location) -> Result<Option<(u64, i64)>> {
    let found = match &file.store {
        Some(store) => store
            .entry(&file.path)
            .map(|entry| entry.map(|it| (it.bytes, it.modified))),
        None => match fs::metadata(&file.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            found => found.map(|it| Some((it.len(), files::modified(&it)))),
        },
    };
    found.map_err(file.cannot("read"))
}

/// Moves a file into the archive. If the archive has a file of that name already, the new one gets
/// a number as a prefix.
fn archive(file: &Path, folder: &Path) -> Result<()> {
    let whole = files::absolute(file);
    let mut target = folder.join(whole.strip_prefix("/").unwrap_or(&whole));
    let name = whole.file_name().unwrap_or_default().display();
    let mut number = 1;
    while target.exists() {
        number += 1;
        target.set_file_name(format!("{number}-{name}"));
    }
    let moved = fs::create_dir_all(target.parent().unwrap_or(folder))
        .and_then(|()| fs::rename(file, &target));
    moved.map_err(cannot(&format!("move {} to", file.display()), &target))
}
