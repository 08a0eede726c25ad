//! Finds the dataset, column or job that a user names.

use std::path::Path;

use super::{Dataset, Error, Graph, Node};

/// An error lists at most this many of the names that match.
const MOST_NAMED: usize = 8;

/// What a question is about: a column, or a whole dataset if the node has no column.
pub type Subject = Node;

impl Graph {
    /// `DATASET` or `DATASET:COLUMN`, where a dataset is named by its path, its URL, or any ending of
    /// those that no other has. Either name may hold colons.
    pub fn find(&self, text: &str, base: &Path) -> Result<Subject, Error> {
        if let Some(dataset) = self.find_dataset(text, base)? {
            return Ok(Node::rows(dataset));
        }
        let cuts = text
            .rmatch_indices(':')
            .map(|(at, _)| (&text[..at], &text[at + 1..]));
        let cuts: Vec<_> = cuts
            .filter(|(_, column)| !column.starts_with("//"))
            .collect();
        for (name, column) in &cuts {
            if let Some(dataset) = self.find_dataset(name, base)? {
                return self.find_column(dataset, column);
            }
        }
        let name = cuts.first().map_or(text, |(name, _)| name);
        let labels = self.datasets.iter().map(|it| it.label.as_str());
        let endings = labels.clone().filter_map(|it| it.rsplit('/').next());
        let error = Error::new(format!("no recorded run read or wrote `{name}`"));
        Err(error.among(name, labels.chain(endings).map(String::from)))
    }

    fn find_dataset(&self, name: &str, base: &Path) -> Result<Option<usize>, Error> {
        let name = name
            .strip_prefix("file://")
            .unwrap_or(name)
            .trim_end_matches('/');
        if name.is_empty() {
            return Ok(None);
        }
        let path = base.join(name);
        let paths = [path.canonicalize().ok(), Some(path)];
        let is_at_path = |it: &Dataset| {
            paths
                .iter()
                .flatten()
                .any(|path| path == Path::new(&it.id.name))
        };
        let is_exact =
            |it: &Dataset| it.label == name || it.id.namespace == "file" && is_at_path(it);
        let before = |it: &Dataset| {
            let mut spellings = [&it.id.name, &it.label].into_iter();
            spellings.find_map(|it| it.strip_suffix(name).map(|rest| rest.chars().next_back()))
        };
        let ends_in_whole_parts = |it: &Dataset| matches!(before(it), Some(None | Some('/' | '.')));
        let ends_so = |it: &Dataset| before(it).is_some();
        let tests: [&dyn Fn(&Dataset) -> bool; 3] = [&is_exact, &ends_in_whole_parts, &ends_so];
        for test in tests {
            let found = self.datasets.iter().enumerate().filter(|(_, it)| test(it));
            let found: Vec<_> = found
                .map(|(position, it)| (position, it.label.clone()))
                .collect();
            if !found.is_empty() {
                return only(name, found).map(Some);
            }
        }
        Ok(None)
    }

    fn find_column(&self, dataset: usize, name: &str) -> Result<Subject, Error> {
        let found = &self.datasets[dataset];
        match found
            .column(name)
            .or_else(|| found.column(name.trim_matches('`')))
        {
            column @ Some(_) => Ok(Node { dataset, column }),
            None => {
                let error = Error::new(format!("{} has no column `{name}`", found.label));
                Err(error.among(name, found.columns.iter().map(|it| it.name.clone())))
            }
        }
    }

    /// Finds a job by its name, or by `NAMESPACE/NAME`.
    pub fn find_job(&self, name: &str) -> Result<usize, Error> {
        let jobs = self
            .jobs
            .iter()
            .map(|job| format!("{}/{}", job.namespace, job.name))
            .enumerate();
        let found: Vec<_> = jobs
            .filter(|(job, full)| full == name || self.jobs[*job].name == name)
            .collect();
        if found.is_empty() {
            let error = Error::new(format!("no run of a job `{name}` is recorded"));
            return Err(error.among(name, self.jobs.iter().map(|job| job.name.clone())));
        }
        only(name, found)
    }
}

pub(super) fn only<T>(name: &str, mut found: Vec<(T, String)>) -> Result<T, Error> {
    if found.len() == 1 {
        return Ok(found.remove(0).0);
    }
    let mut names: Vec<_> = found.iter().map(|(_, name)| name.as_str()).collect();
    names.sort_unstable();
    if names.len() > MOST_NAMED {
        names.splice(MOST_NAMED.., ["and more"]);
    }
    Err(Error::new(format!(
        "`{name}` could be any of {}",
        names.join(", ")
    )))
}
