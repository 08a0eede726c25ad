//! Finds the data files under paths, in the order of their names.

use std::fs;
use std::path::{Path, PathBuf};

use tributary_plan::{Error, Result, Settings, text};

use super::partitions::parse_folder;
use super::{DataFile, absolute, cannot, expand};
use crate::options::{OptionReader, invalid};

/// Deeper than any real layout, and soon reached by a link that leads in a circle.
const DEEPEST_FOLDER: usize = 32;

/// Markers, checksums and unfinished work. `_key=value` is a partition folder.
pub(crate) fn is_hidden(name: &str) -> bool {
    name.starts_with('.')
        || name.starts_with('_') && !name.contains('=')
        || name.ends_with("._COPYING_")
}

#[derive(Default)]
pub(crate) struct ListingOptions {
    /// `recursiveFileLookup`: whether to read folders that are not partitions.
    recursive: Option<bool>,
    name_filter: Option<glob::Pattern>,
    base: Option<PathBuf>,
    /// In microseconds since 1970.
    modified_after: Option<i64>,
    modified_before: Option<i64>,
}

impl ListingOptions {
    pub fn all_files() -> Self {
        Self {
            recursive: Some(true),
            ..Self::default()
        }
    }

    /// Leaves out folders that are not partitions.
    pub fn partitions_only() -> Self {
        Self {
            recursive: Some(false),
            ..Self::default()
        }
    }

    pub fn read(options: &mut OptionReader, settings: &Settings) -> Result<Self> {
        options.only("ignoreCorruptFiles", "false")?;
        options.only("ignoreMissingFiles", "false")?;
        let pattern = |text: &str| {
            glob::Pattern::new(text).map_err(|_| invalid("pathGlobFilter", "a pattern", text))
        };
        let mut moment = |name| {
            let parse = |written: &str| {
                text::parse_timestamp(written.as_bytes(), &settings.time_zone)
                    .ok_or_else(|| invalid(name, "a timestamp", written))
            };
            options.text(name).map(parse).transpose()
        };
        Ok(Self {
            modified_after: moment("modifiedAfter")?,
            modified_before: moment("modifiedBefore")?,
            recursive: options.flag("recursiveFileLookup")?,
            name_filter: options.text("pathGlobFilter").map(pattern).transpose()?,
            base: options
                .text("basePath")
                .map(super::local_path)
                .transpose()?,
        })
    }

    fn admits(&self, file: &DataFile) -> bool {
        let name = file.path.file_name().unwrap_or_default().to_string_lossy();
        let modified = file.modified / 1000;
        file.bytes > 0
            && self.name_filter.as_ref().is_none_or(|it| it.matches(&name))
            && self.modified_after.is_none_or(|after| modified > after)
            && self.modified_before.is_none_or(|before| modified < before)
    }
}

/// The name and the value of each partition folder above a file. `None` is the null partition.
pub(super) type FolderValues = Vec<(String, Option<String>)>;

#[derive(Default)]
pub(crate) struct Listing {
    /// Without hidden and empty ones.
    pub files: Vec<DataFile>,
    pub(super) folders: Vec<FolderValues>,
}

impl Listing {
    pub fn new(paths: &[PathBuf], options: &ListingOptions) -> Result<Self> {
        let mut listing = Self::default();
        for path in paths {
            let roots = expand(path)?;
            if roots.is_empty() {
                return Err(not_found(path));
            }
            for root in roots {
                listing.add(&root, options)?;
            }
        }
        Ok(listing)
    }

    /// Going by the first file.
    pub fn partition_names(&self) -> Vec<&str> {
        let folders = self.folders.first().into_iter().flatten();
        folders.map(|(name, _)| name.as_str()).collect()
    }

    fn add(&mut self, root: &Path, options: &ListingOptions) -> Result<()> {
        let mut files = Vec::new();
        walk(root.into(), 0, &mut files)?;
        files.retain(|file| options.admits(file));

        let is_stray = |file: &DataFile| {
            let mut folders = folders_between(root, &file.path);
            folders.any(|name| parse_folder(&name).is_none())
        };
        match (options.recursive, files.iter().find(|file| is_stray(file))) {
            (Some(false), _) => files.retain(|file| !is_stray(file)),
            (None, Some(stray)) if !files.iter().all(is_stray) => {
                return Err(Error::plain(format!(
                    "{} holds both data files and a folder with more, such as {stray}",
                    root.display()
                ))
                .with_help("set `recursiveFileLookup` to true to read them all, or to false"));
            }
            _ => {}
        }

        for file in files {
            let folders: Vec<String> = match &options.base {
                _ if options.recursive == Some(true) => Vec::new(),
                Some(base) if !absolute(&file.path).starts_with(absolute(base)) => {
                    return Err(Error::plain(format!("{file} is not under the `basePath`")));
                }
                Some(base) => folders_between(&absolute(base), &absolute(&file.path)).collect(),
                None => folders_between(root, &file.path).collect(),
            };
            let values = folders.iter().filter_map(|name| parse_folder(name));
            self.folders.push(values.collect());
            self.files.push(file);
        }
        Ok(())
    }
}

fn folders_between<'a>(root: &Path, file: &'a Path) -> impl Iterator<Item = String> + use<'a> {
    let below = file.strip_prefix(root).ok().and_then(Path::parent);
    let names = below.into_iter().flat_map(Path::iter);
    names.map(|name| name.to_string_lossy().into_owned())
}

fn walk(path: PathBuf, depth: usize, out: &mut Vec<DataFile>) -> Result<()> {
    let metadata = fs::metadata(&path).map_err(cannot("read", &path))?;
    if metadata.is_file() {
        out.push(DataFile::new(path, &metadata));
        return Ok(());
    }
    if !metadata.is_dir() {
        let device = format!("reading from a pipe or device, as {} is,", path.display());
        return Err(Error::unsupported(device));
    }
    if depth > DEEPEST_FOLDER {
        return Err(Error::plain(format!(
            "{} lies more than {DEEPEST_FOLDER} folders deep",
            path.display()
        )));
    }
    let entries = fs::read_dir(&path).map_err(cannot("list", &path))?;
    let names: Result<Vec<_>, _> = entries.map(|entry| Ok(entry?.file_name())).collect();
    let mut names = names.map_err(cannot("list", &path))?;
    // Its files include those that the table has since replaced.
    if names.iter().any(|name| name == "_delta_log") {
        let table = format!("reading the Delta table {} as plain files", path.display());
        return Err(Error::unsupported(table));
    }
    names.retain(|name| !is_hidden(&name.to_string_lossy()));
    names.sort();
    for name in names {
        walk(path.join(name), depth + 1, out)?;
    }
    Ok(())
}

fn not_found(path: &Path) -> Error {
    let error = Error::new(
        "PATH_NOT_FOUND",
        format!("path does not exist: {}", path.display()),
    );
    let folder = Path::new(".").join(path.parent().unwrap_or(path));
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let names = entries.map(|entry| entry.file_name().to_string_lossy().into_owned());
    error.suggesting(
        &path.file_name().unwrap_or_default().to_string_lossy(),
        names,
    )
}
