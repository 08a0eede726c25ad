//! Turns paths as users write them into absolute ones.

use std::path::{Component, Path, PathBuf};

/// The path made absolute, without `.` and `..`. Links are not followed.
pub(crate) fn absolute(path: &Path) -> PathBuf {
    let whole = std::path::absolute(path).unwrap_or_else(|_| path.into());
    let mut clean = PathBuf::new();
    for component in whole.components() {
        match component {
            Component::ParentDir => drop(clean.pop()),
            other => clean.push(other),
        }
    }
    clean
}

/// Where a path really leads, through any links. It need not exist.
pub(crate) fn resolve(path: &Path) -> PathBuf {
    let whole = std::path::absolute(path).unwrap_or_else(|_| path.into());
    if let Ok(real) = whole.canonicalize() {
        return real;
    }
    let mut real = PathBuf::new();
    for component in whole.components() {
        match component {
            Component::ParentDir => drop(real.pop()),
            other => {
                real.push(other);
                real = real.canonicalize().unwrap_or(real);
            }
        }
    }
    real
}

/// Whether a relative path stays below the folder that it starts from.
pub(crate) fn stays_inside(path: &Path) -> bool {
    let is_name = |component| matches!(component, Component::Normal(_));
    path.components().all(is_name)
}
