//! Turns dataset names into paths, so that we can test whether one dataset lies inside another.

use std::path::{Path, PathBuf};

use tributary_plan::DatasetName;

/// A local dataset's absolute path, or any other's URL.
pub fn path_of(dataset: &DatasetName) -> PathBuf {
    match dataset.namespace.as_str() {
        "file" => dataset.name.clone().into(),
        _ => dataset.url().into(),
    }
}

/// As [`path_of`], for a path or a URL as a user wrote it.
pub fn comparable_path(written: &str) -> PathBuf {
    let dataset = tributary_io::dataset_at(&[written.into()]);
    dataset.map_or_else(|_| written.into(), |it| path_of(&it))
}

/// Whether either path lies inside the other. A pattern stands for all that is in the folder above
/// its first wildcard.
pub fn overlaps(a: &Path, b: &Path) -> bool {
    let [a, b] = [a, b].map(|path| -> PathBuf {
        let is_literal =
            |part: &&std::ffi::OsStr| !part.to_string_lossy().contains(['*', '?', '[', '{']);
        path.iter().take_while(is_literal).collect()
    });
    a.starts_with(&b) || b.starts_with(&a)
}
