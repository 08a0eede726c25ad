//! Finds the two runs of a job that are to be compared, of which one may be only planned.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use foldhash::HashMap;
use serde::Serialize;

use super::changes::{Change, compare};
use super::find::only;
use super::history::{Completion, History};
use super::{Error, Graph};
use crate::{DatasetId, RunEvent};

/// What to compare. A run is named by the beginning or the end of its id.
pub enum Comparison<'a> {
    /// Two runs of a job. If none is named, they are the last two. If one is named, it is compared
    /// with the last.
    Runs { job: &'a str, runs: &'a [String] },
    /// A job as it is planned now, with one of its runs: by default the last.
    Planned {
        event: &'a RunEvent,
        run: Option<&'a String>,
    },
}

#[derive(Debug, Serialize)]
pub struct Diff {
    pub job: String,
    /// The older run. It is `None` if the job has never completed.
    pub before: Option<Version>,
    /// The newer run. It is `None` if the comparison is with the job as it is planned now.
    pub after: Option<Version>,
    pub breaking: bool,
    pub changes: Vec<Change>,
    /// The changed columns and all that they touch.
    #[serde(skip)]
    pub part: Graph,
}

#[derive(Debug, Serialize)]
pub struct Version {
    pub run: String,
    #[serde(serialize_with = "super::as_text")]
    pub time: jiff::Timestamp,
}

impl Diff {
    pub fn read(logs: &[PathBuf], base: &Path, comparison: &Comparison) -> Result<Self, Error> {
        let (name, wanted) = match *comparison {
            Comparison::Runs { job, runs } => (job, runs),
            Comparison::Planned { event, run } => {
                (&*event.job.name, run.map_or(&[][..], std::slice::from_ref))
            }
        };
        let mut seen: HashMap<DatasetId, Candidates> = HashMap::default();
        let history = History::read(logs, &mut |job, completion| {
            if name.ends_with(&job.name) {
                seen.entry(job.clone())
                    .or_default()
                    .consider(completion, wanted);
            }
        })?;
        let graph = Graph::build(&history, base);
        let job = match comparison {
            Comparison::Runs { .. } => Some(graph.find_job(name)?),
            // The job is also sought by its name alone, since a check in CI may not know the
            // namespace that it runs under.
            Comparison::Planned { .. } if !graph.jobs.iter().any(|it| it.name == name) => None,
            Comparison::Planned { event, .. } => {
                let exact = graph.find_job(&format!("{}/{name}", event.job.namespace));
                Some(exact.or_else(|_| graph.find_job(name))?)
            }
        };
        let id = job
            .and_then(|job| history.jobs.get_index(job))
            .map(|(id, _)| id.clone())
            .unwrap_or_default();
        let candidates = seen.remove(&id).unwrap_or_default();
        let named = wanted
            .iter()
            .map(|run| candidates.named(name, run))
            .collect::<Result<Vec<_>, _>>()?;
        let of_run = |run: &Rc<Completion>| Graph::build(&History::of_run(&id, run), base);
        let (before, after, new) = match (comparison, &named[..], &candidates.latest[..]) {
            (Comparison::Planned { event, .. }, ..) => (
                named.first().or(candidates.latest.last()),
                None,
                Graph::of_event(event, base),
            ),
            (_, [before, after], _) | (_, [before], [.., after]) | (_, [], [before, after]) => {
                (Some(before), Some(after), of_run(after))
            }
            _ => {
                return Err(Error::new(format!(
                    "`{name}` has fewer than two complete runs to compare"
                )));
            }
        };
        let version = |run: &Rc<Completion>| Version {
            run: run.run_id.clone(),
            time: run.time,
        };
        let (changes, part) = compare(&before.map(of_run).unwrap_or_default(), &new, &graph);
        Ok(Self {
            job: name.into(),
            before: before.map(version),
            after: after.map(version),
            breaking: changes.iter().any(|it| it.breaking),
            changes,
            part,
        })
    }
}

/// The few runs of one job that a comparison may need.
#[derive(Default)]
struct Candidates {
    /// The latest two runs at most, with the older first.
    latest: Vec<Rc<Completion>>,
    named: Vec<Rc<Completion>>,
}

fn is_named(run: &Completion, name: &str) -> bool {
    run.run_id.starts_with(name) || run.run_id.ends_with(name)
}

impl Candidates {
    /// At most this many runs that match a name are kept, which is enough to report that the name
    /// is ambiguous.
    const MOST_NAMED: usize = 16;

    fn consider(&mut self, run: &Rc<Completion>, wanted: &[String]) {
        self.latest.retain(|it| it.run_id != run.run_id);
        self.named.retain(|it| it.run_id != run.run_id);
        self.latest.insert(
            self.latest.partition_point(|it| it.time <= run.time),
            run.clone(),
        );
        self.latest.drain(..self.latest.len().saturating_sub(2));
        if self.named.len() < Self::MOST_NAMED && wanted.iter().any(|name| is_named(run, name)) {
            self.named.push(run.clone());
        }
    }

    fn named(&self, job: &str, name: &str) -> Result<Rc<Completion>, Error> {
        let found = self.named.iter().filter(|run| is_named(run, name));
        match found
            .map(|run| (run.clone(), run.run_id.clone()))
            .collect::<Vec<_>>()
        {
            found if found.is_empty() => {
                Err(Error::new(format!("`{job}` has no complete run `{name}`")))
            }
            found => only(name, found),
        }
    }
}
