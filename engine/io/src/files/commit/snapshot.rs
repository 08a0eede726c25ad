//! Lists files in a store as they were between two commits.
//!
//! A listing takes many requests, and a commit may happen between any two. So the files are listed
//! again. If nothing has changed, that is the answer. Otherwise the commit histories before and
//! after a listing tell what disturbed it: the files of an append are left out by their names, and
//! after an overwrite we start again.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use tributary_plan::{Error, HashSet, Result};

use super::enclosing_folders;
use super::history::History;
use super::record::Target;
use crate::files::patterns::expand_remote;
use crate::files::{Location, WORK_FOLDER};
use crate::store::{Entry, PendingUpload, Store};

const ATTEMPTS: u32 = 10;

/// A file or folder that a path or pattern stands for, with the files that it is or holds.
#[derive(PartialEq)]
pub(crate) struct Root {
    pub entry: Entry,
    pub files: Vec<Entry>,
}

#[derive(PartialEq)]
struct Listed {
    roots: Vec<Root>,
    /// The commit history of each dataset that is a root, lies inside one, or encloses one.
    histories: BTreeMap<PathBuf, History>,
}

/// Lists the files that `place` stands for. `enters` says which folders to look into, and must
/// admit the work folder.
pub(crate) fn list(
    store: &dyn Store,
    place: &Location,
    enters: fn(&str) -> bool,
) -> Result<Vec<Root>> {
    let list = || Listed::new(store, place, enters);
    let mut before = list()?;
    if let [Root { entry, .. }] = &before.roots[..]
        && !entry.is_folder
        && entry.path == place.path
    {
        return Ok(before.roots);
    }
    let mut published = HashSet::default();
    for _ in 0..ATTEMPTS {
        let mut during = list()?;
        let after = (during != before).then(list).transpose()?;
        let histories = &after.as_ref().unwrap_or(&before).histories;
        let datasets = HashSet::from_iter(before.histories.keys().chain(histories.keys()));
        let mut is_consistent = true;
        for dataset in datasets {
            let place = &place.at(dataset);
            let [earlier, later] = [&before.histories, histories]
                .map(|all| all.get(dataset).cloned().unwrap_or_default());
            is_consistent &= during.make_consistent(
                Target { store, place },
                &earlier,
                &later,
                &mut published,
            )?;
        }
        if is_consistent {
            (during.roots).retain(|root| root.entry.is_folder || !root.files.is_empty());
            return Ok(during.roots);
        }
        before = after.unwrap_or(before);
    }
    let problem = format!("{place} is overwritten faster than it can be listed");
    Err(Error::plain(problem))
}

impl Listed {
    fn new(store: &dyn Store, place: &Location, enters: fn(&str) -> bool) -> Result<Self> {
        let (mut roots, mut histories) = (Vec::new(), BTreeMap::new());
        for entry in expand_remote(store, place)? {
            let mut files = match entry.is_folder {
                true => (store.files_under(&entry.path, enters))
                    .map_err(place.at(&entry.path).cannot("list"))?,
                false => vec![entry.clone()],
            };
            files.sort_by(|a, b| a.path.cmp(&b.path));
            let is_work = |file: &mut Entry| dataset_of(&file.path).is_some();
            let work = Vec::from_iter(files.extract_if(.., is_work));
            for entries in work.chunk_by(|a, b| dataset_of(&a.path) == dataset_of(&b.path)) {
                let dataset = dataset_of(&entries[0].path).map(PathBuf::from);
                histories.extend(dataset.map(|it| (it, History::of(entries))));
            }
            roots.push(Root { entry, files });
        }
        if store.has_folders() {
            let paths = roots.iter().map(|root| root.entry.path.as_path());
            for folder in enclosing_folders(&place.path, paths) {
                let history = History::read_if_allowed(store, &place.at(&folder))?;
                histories.insert(folder, history);
            }
        }
        Ok(Self { roots, histories })
    }

    /// Drops from the listing the files that concurrent commits to one dataset had added, or had
    /// yet to remove. `earlier` and `later` are the dataset's histories before and after the
    /// listing. False if the files must be listed again. `published` has the ids of overwrites
    /// whose new files were all there before this listing began.
    fn make_consistent(
        &mut self,
        target: Target,
        earlier: &History,
        later: &History,
        published: &mut HashSet<String>,
    ) -> Result<bool> {
        let finished = later.since(earlier.last());
        let Some(appends) = finished.filter(|all| all.iter().all(|it| !it.removed_files)) else {
            return Ok(false);
        };
        for append in appends {
            self.leave_out(|path| path.to_string_lossy().contains(&append.id));
        }
        let Some(pending) = target.pending(later)? else {
            return Ok(later.pending_record().is_none());
        };
        let (commit, folder) = (&pending.commit, &target.place.path);
        let own = commit.own_paths(folder);
        if later.find(&commit.id).is_some() {
            return Ok(true);
        }
        if published.contains(&commit.id) {
            self.leave_out(|path| !own.contains(path) && commit.replaces(folder, path));
            return Ok(true);
        }
        if commit.keep.removes_files() {
            // Old files begin to go only once all the new are there.
            if commit.is_published(target)? {
                published.insert(commit.id.clone());
                return Ok(false);
            }
            if !pending.is_current(target)? {
                return Ok(false);
            }
        } else if appends.is_empty() && self.has_all(&commit.files) {
            return Ok(true);
        }
        self.leave_out(|path| own.contains(path));
        Ok(true)
    }

    fn has_all(&self, files: &[PendingUpload]) -> bool {
        let listed = self.roots.iter().flat_map(|root| &root.files);
        let listed: HashSet<&PathBuf> = listed.map(|file| &file.path).collect();
        files.iter().all(|file| listed.contains(&file.path))
    }

    fn leave_out(&mut self, is_left_out: impl Fn(&Path) -> bool) {
        for root in &mut self.roots {
            root.files.retain(|file| !is_left_out(&file.path));
        }
    }
}

/// The dataset in whose work folder a file lies, if it lies in one.
fn dataset_of(file: &Path) -> Option<&Path> {
    file.ancestors()
        .find(|it| it.ends_with(WORK_FOLDER))?
        .parent()
}
