//! Refuses outputs that would destroy or spoil what is not theirs.

use std::fmt::Display;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tributary_plan::{DatasetName, Error, Result, SaveMode, Sink};

use crate::files::{Listing, ListingOptions, expand, resolve};

/// Refuses to overwrite a folder that holds the working directory, a `protected` file, another
/// output, or an input other than exactly itself.
pub fn check_overwrites(
    sinks: &[Arc<dyn Sink>],
    inputs: &[DatasetName],
    protected: &[PathBuf],
) -> Result<()> {
    let local = |name: DatasetName| (name.namespace == "file").then(|| PathBuf::from(name.name));
    let outputs = sinks
        .iter()
        .filter_map(|sink| Some((local(sink.dataset())?, sink.mode())));
    let outputs: Vec<_> = outputs
        .map(|(path, mode)| (resolve(&path), path, mode))
        .collect();
    for (index, (target, shown, mode)) in outputs.iter().enumerate() {
        for (other_index, (other, other_shown, other_mode)) in outputs.iter().enumerate() {
            let both_append = (*mode, *other_mode) == (SaveMode::Append, SaveMode::Append);
            if other_index != index
                && other.starts_with(target)
                && !(other == target && both_append)
            {
                return Err(holds(
                    shown,
                    format!("another output, {}", other_shown.display()),
                ));
            }
        }
        if *mode != SaveMode::Overwrite {
            continue;
        }
        check_working_directory(target, shown)?;
        if let Some(file) = protected.iter().find(|file| lies_in(file, target)) {
            return Err(holds(shown, file.display()));
        }
        for input in inputs
            .iter()
            .cloned()
            .filter_map(local)
            .filter(|_| target.exists())
        {
            if holds_input(target, &input)? {
                return Err(holds(shown, format!("the input {}", input.display())));
            }
        }
    }
    Ok(())
}

/// Whether a file, or the link that it is, would go with the folder.
fn lies_in(file: &Path, folder: &Path) -> bool {
    let link = file
        .parent()
        .zip(file.file_name())
        .map(|(parent, name)| resolve(&Path::new(".").join(parent)).join(name));
    resolve(file).starts_with(folder) || link.is_some_and(|link| link.starts_with(folder))
}

fn holds_input(target: &Path, input: &Path) -> Result<bool> {
    // A job may rewrite what it reads, or one partition of it.
    let mut roots = expand(input)?;
    roots.retain(|root| !target.starts_with(resolve(root)));
    let listing = Listing::new(&roots, &ListingOptions::all_files())?;
    let links = listing
        .files
        .iter()
        .map(|file| &file.path)
        .filter(|it| it.is_symlink());
    Ok(roots.iter().chain(links).any(|path| lies_in(path, target)))
}

fn holds(output: &Path, what: impl Display) -> Error {
    Error::plain(format!(
        "refusing to write to {}: it holds {what}",
        output.display()
    ))
    .with_help("give the output a folder of its own")
}

fn check_working_directory(target: &Path, shown: &Path) -> Result<()> {
    match resolve(Path::new(".")).starts_with(target) {
        true => Err(holds(shown, "the working directory")),
        false => Ok(()),
    }
}

pub(super) fn already_exists(path: &Path) -> Error {
    Error::new(
        "PATH_ALREADY_EXISTS",
        format!("{} already exists", path.display()),
    )
    .with_help("set the mode to overwrite, append or ignore")
}

pub(super) fn check_target(path: &Path, mode: SaveMode) -> Result<()> {
    let target = resolve(path);
    let Ok(metadata) = target.metadata() else {
        return Ok(());
    };
    match mode {
        SaveMode::Ignore => return Ok(()),
        SaveMode::ErrorIfExists => return Err(already_exists(path)),
        SaveMode::Append | SaveMode::Overwrite => check_working_directory(&target, path)?,
    }
    if !(metadata.is_dir() || metadata.is_file() && mode == SaveMode::Overwrite) {
        return Err(Error::plain(format!(
            "cannot write to {}: it is not a folder",
            path.display()
        )));
    }
    if target
        .join("..")
        .metadata()
        .is_ok_and(|parent| parent.dev() != metadata.dev())
    {
        let problem = format!(
            "{} is a mount point, which cannot be replaced in one step",
            path.display()
        );
        return Err(Error::plain(problem).with_help("write to a folder inside it"));
    }
    Ok(())
}

/// New files that are partitioned otherwise than the kept ones would make the dataset unreadable.
pub(super) fn check_layout(target: &Path, partition_by: &[&str]) -> Result<()> {
    if !target.exists() {
        return Ok(());
    }
    let listing = Listing::new(&[target.into()], &ListingOptions::partitions_only())?;
    let (old, new) = (
        listing.partition_names().join(", "),
        partition_by.join(", "),
    );
    if listing.files.is_empty() || old.eq_ignore_ascii_case(&new) {
        return Ok(());
    }
    Err(Error::new(
        "CONFLICTING_PARTITION_COLUMN_NAMES",
        format!(
            "{} is partitioned by ({old}), but the new rows by ({new})",
            target.display()
        ),
    ))
}
