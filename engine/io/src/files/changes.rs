//! How a dataset's files differ from an earlier listing of it.

use tributary_plan::{ChangedFile, HashSet, Result, Settings, Value};

use super::{DataFile, Listing, ListingRequest, Partitions};

impl ListingRequest {
    /// `files` and their `partitions` are those of the earlier listing.
    pub fn changes_since(
        &self,
        files: &[DataFile],
        partitions: &Partitions,
        settings: &Settings,
    ) -> Result<Vec<ChangedFile>> {
        let listing = Listing::new(&self.places, &self.options)?;
        // New files that are partitioned otherwise may hold any rows.
        let now = Partitions::new(&listing, &partitions.fields, settings).ok();
        let mut changes = missing_from(files, &listing.files, now.as_ref(), true);
        changes.extend(missing_from(&listing.files, files, Some(partitions), false));
        Ok(changes)
    }
}

/// Those of `files` that are not among `others`, with the same size and time.
fn missing_from(
    others: &[DataFile],
    files: &[DataFile],
    partitions: Option<&Partitions>,
    is_added: bool,
) -> Vec<ChangedFile> {
    let identity = |file: &DataFile| (file.path().to_owned(), file.bytes, file.modified);
    let others: HashSet<_> = others.iter().map(identity).collect();
    let partition = |position: usize| {
        let named = |all: &Partitions| {
            let values: &[Value] = &all.values[position];
            let names = all.fields.iter().map(|field| field.name.clone());
            names.zip(values.iter().cloned()).collect()
        };
        partitions.map(named).unwrap_or_default()
    };
    let files = files.iter().enumerate();
    let missing = files.filter(|(_, file)| !others.contains(&identity(file)));
    let changed = |(position, file): (usize, &DataFile)| ChangedFile {
        path: file.to_string(),
        is_added,
        partition: partition(position),
    };
    missing.map(changed).collect()
}
