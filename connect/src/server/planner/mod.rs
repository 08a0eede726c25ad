//! Turns a request's relations into DataFrames, from the leaves up.
//!
//! - `relations` has the arm for each kind of relation, and `expressions` for each kind of
//!   expression, with `functions` for the calls that are syntax in SQL.
//! - `sources` and `sql` begin a frame.
//! - `missing_values`, `statistics`, `reshape`, `by_name` and `show` have the methods that Spark
//!   itself builds from plainer steps, and `observe` the metrics that a run computes on the side.

mod build;
mod by_name;
mod expressions;
mod functions;
mod missing_values;
mod nearest;
mod observe;
mod python;
mod relations;
mod reshape;
mod show;
mod sources;
mod sql;
mod statistics;
mod streams;

use std::collections::BTreeMap;
use std::sync::Arc;

use tributary::plan::{HashMap, Origin};
use tributary::{DataFrame, Error, Result, Session};
use tributary_connect_proto::common::{self as proto, EncodedRelation};
use tributary_connect_proto::execution::ObservedMetrics;
use tributary_connect_proto::relations::{Relation, RelationKind};

pub(super) use build::{frame_of_rows, query_of};

use super::errors::decode;
use super::frames::{Binding, Persisted, Planned};
use super::limits::{MAX_DEPTH, exceeded};
use super::session::ClientSession;
use observe::Observation;

pub(super) struct Planner<'a> {
    pub client: &'a Arc<ClientSession>,
    /// What frames are made in: the client's session, or a handle on it for a subquery, or a fork
    /// that has the views of an earlier time.
    pub session: Session,
    /// Whether only the frames' schemas are wanted.
    is_analysis: bool,
    is_in_subquery: bool,
    /// The relations of this request by their ids, for the columns that name their frames.
    known: HashMap<u32, Arc<Planned>>,
    /// Those that were kept from earlier requests, and whose inputs are not in `known` yet.
    unexplored: Vec<Arc<Planned>>,
    /// Those that may be used again as they are. One that a plan has twice is computed once.
    reusable: HashMap<u32, Arc<Planned>>,
    /// The relations that subqueries refer to, by their ids.
    references: HashMap<u32, EncodedRelation>,
    step: Step,
    depth: usize,
    observations: Vec<Observation>,
    observed: Vec<ObservedMetrics>,
    /// The program's line at each call site that was met, for the record of the run.
    pub lines: BTreeMap<String, String>,
    /// The options met so far that hold credentials, which the record must not.
    pub secrets: Vec<(String, String)>,
}

/// The relation that is being planned.
#[derive(Default)]
struct Step {
    /// Its inputs, as far as they have been planned.
    inputs: Vec<Arc<Planned>>,
    /// Where the program has made it, as `FILE:LINE`.
    call_site: Option<String>,
    /// See [`Planned::partitions`].
    partitions: Option<usize>,
}

pub(super) fn relation_id(encoded: &EncodedRelation) -> Result<Option<u32>> {
    Ok(id_of(&decode(encoded)?))
}

fn id_of(relation: &Relation) -> Option<u32> {
    u32::try_from(relation.common.as_ref()?.plan_id?).ok()
}

fn call_site_of(origin: Option<&proto::Origin>) -> Option<String> {
    Some(origin?.python_origin.as_ref()?.call_site.clone())
}

impl<'a> Planner<'a> {
    pub fn new(client: &'a Arc<ClientSession>) -> Self {
        Self {
            client,
            session: client.engine.clone(),
            is_analysis: false,
            is_in_subquery: false,
            known: HashMap::default(),
            unexplored: Vec::new(),
            reusable: HashMap::default(),
            references: HashMap::default(),
            step: Step::default(),
            depth: 0,
            observations: Vec::new(),
            observed: Vec::new(),
            lines: BTreeMap::new(),
            secrets: Vec::new(),
        }
    }

    /// A planner whose frames must not be computed, since parts of them may be outdated.
    pub fn for_analysis(client: &'a Arc<ClientSession>) -> Self {
        Self {
            is_analysis: true,
            ..Self::new(client)
        }
    }

    pub fn frame(&mut self, encoded: &EncodedRelation) -> Result<DataFrame> {
        Ok(self.planned(encoded)?.frame.clone())
    }

    /// Plans a relation, as an input of the one that is being planned.
    pub fn planned(&mut self, encoded: &EncodedRelation) -> Result<Arc<Planned>> {
        let relation: Relation = decode(encoded)?;
        let id = id_of(&relation);
        let planned = match self.reused(id, encoded) {
            Some(planned) => planned,
            None => {
                let planned = self.nested(|planner| planner.plan(relation, encoded))?;
                self.keep(planned)
            }
        };
        if let Some(id) = id {
            self.known.insert(id, planned.clone());
            if !self.is_in_subquery {
                self.reusable.insert(id, planned.clone());
            }
        }
        self.step.inputs.push(planned.clone());
        Ok(planned)
    }

    /// The frame that was made of this relation earlier, if it is still what the relation means.
    fn reused(&mut self, id: Option<u32>, encoded: &EncodedRelation) -> Option<Arc<Planned>> {
        let in_request = self.reusable.get(&id?).filter(|it| it.encoded == *encoded);
        if let Some(planned) = in_request.filter(|_| !self.is_in_subquery) {
            let frame = self.adopted(&planned.frame);
            return Some(Arc::new(Planned {
                frame,
                ..Planned::clone(planned)
            }));
        }
        let kept = match (self.is_analysis, self.client.frames()) {
            (true, frames) => frames.analyzed.get(id, encoded).cloned(),
            (false, frames) => frames.persisted.get(id, encoded)?.planned.clone(),
        }?;
        self.unexplored.push(kept.clone());
        let frame = self.adopted(&kept.frame);
        Some(Arc::new(Planned {
            frame,
            ..Planned::clone(&kept)
        }))
    }

    /// A frame that was made earlier, as one of the session that frames are made in now. It gets column ids of
    /// its own in a subquery, whose outer query may read the same frame.
    fn adopted(&self, frame: &DataFrame) -> DataFrame {
        match self.is_in_subquery {
            true => self.session.adopt(&frame.shared()),
            false => frame.in_session(&self.session),
        }
    }

    /// Keeps a new frame for later requests, if they may use it.
    fn keep(&self, mut planned: Planned) -> Arc<Planned> {
        let (id, encoded, mut frames) = (planned.id, planned.encoded.clone(), self.client.frames());
        let is_whole = planned.frame.plan().outer_columns().is_empty();
        match frames
            .persisted
            .get(id, &encoded)
            .map(|it| it.level.clone())
        {
            Some(level) if !self.is_analysis && is_whole => {
                planned.frame = self.client.engine.adopt(&planned.frame).persist();
                let frame = self.adopted(&planned.frame);
                let kept = Some(Arc::new(planned.clone()));
                frames.persisted.insert(
                    id,
                    &encoded,
                    Persisted {
                        level,
                        planned: kept,
                    },
                );
                Arc::new(Planned { frame, ..planned })
            }
            _ => {
                let planned = Arc::new(planned);
                if self.is_analysis && !self.is_in_subquery {
                    frames.analyzed.cache(id, &encoded, planned.clone());
                }
                planned
            }
        }
    }

    fn plan(&mut self, relation: Relation, encoded: &EncodedRelation) -> Result<Planned> {
        let id = id_of(&relation);
        let call_site = call_site_of(relation.common.as_ref().and_then(|it| it.origin.as_ref()));
        let call_site = call_site.or_else(|| self.step.call_site.clone());
        let outer = std::mem::replace(
            &mut self.step,
            Step {
                call_site,
                ..Step::default()
            },
        );
        let origin = self.origin();
        let frame = match relation.kind {
            Some(kind) => self.relation(kind, id, encoded),
            None => Err(Error::unsupported("a relation of a later version of Spark")),
        };
        let Step {
            inputs, partitions, ..
        } = std::mem::replace(&mut self.step, outer);
        let mut frame = frame.map_err(|error| error.at(&origin))?;
        if origin.span().is_some() {
            frame = frame.placed(&origin);
        }
        Ok(Planned {
            frame: id.map_or(frame.clone(), |id| frame.numbered(id)),
            id,
            encoded: encoded.clone(),
            inputs,
            partitions,
        })
    }

    /// Counts one more level of relations and expressions while `plan` runs.
    fn nested<T>(&mut self, plan: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth == MAX_DEPTH {
            return Err(exceeded("the depth of a plan", MAX_DEPTH));
        }
        self.depth += 1;
        let planned = plan(self);
        self.depth -= 1;
        planned
    }

    /// Plans something with another handle on the session.
    pub fn within<T>(
        &mut self,
        session: Session,
        plan: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let outer = std::mem::replace(&mut self.session, session);
        let planned = plan(self);
        self.session = outer;
        planned
    }

    /// Plans a relation that may read the columns of `outer`. It is no input of the present step.
    fn subquery(
        &mut self,
        outer: Option<&DataFrame>,
        relation: &EncodedRelation,
    ) -> Result<DataFrame> {
        let session = outer.map_or_else(|| self.session.clone(), DataFrame::subquery_session);
        let was_in_subquery = std::mem::replace(&mut self.is_in_subquery, true);
        let frame = self.within(session, |planner| planner.frame(relation));
        self.is_in_subquery = was_in_subquery;
        frame.inspect(|_| drop(self.step.inputs.pop()))
    }

    /// The frame of the relation with this id, which a column says that it belongs to.
    fn frame_by_id(&mut self, id: i64) -> Option<DataFrame> {
        let id = u32::try_from(id).ok()?;
        while !self.known.contains_key(&id) {
            for input in &self.unexplored.pop()?.inputs {
                if input
                    .id
                    .is_none_or(|id| self.known.insert(id, input.clone()).is_none())
                {
                    self.unexplored.push(input.clone());
                }
            }
        }
        Some(self.known[&id].frame.clone())
    }

    /// Plans a relation that finds tables by their names. In a program, it finds the temporary views
    /// that it found the first time, as a frame of classic Spark does. Otherwise the common
    /// `df = spark.sql("... FROM t"); df.createOrReplaceTempView("t")` would be applied twice.
    fn bound_to_views(
        &mut self,
        id: Option<u32>,
        encoded: &EncodedRelation,
        plan: impl FnOnce(&mut Self) -> Result<DataFrame>,
    ) -> Result<DataFrame> {
        if self.client.shared.program.is_none() {
            return plan(self);
        }
        let binding = self
            .client
            .frames()
            .bindings
            .get(id, encoded)
            .map(|it| it.is_outdated.then(|| it.session.clone()));
        match binding {
            Some(Some(earlier)) => {
                earlier.refresh_views();
                let frame = self.within(earlier, plan)?;
                Ok(self.session.adopt(&frame))
            }
            Some(None) => plan(self),
            None => {
                let frame = plan(self)?;
                let views = self.session.views_read_by(&frame);
                if !views.is_empty() {
                    let binding = Binding {
                        views,
                        session: self.session.fork_for(&frame),
                        is_outdated: false,
                    };
                    self.client.frames().bindings.cache(id, encoded, binding);
                }
                Ok(frame)
            }
        }
    }

    /// The program's line that has made the present step.
    pub fn origin(&mut self) -> Origin {
        let call_site = self.step.call_site.clone();
        self.origin_at(call_site)
    }

    fn origin_at(&mut self, call_site: Option<String>) -> Origin {
        let placed = || {
            let (sources, call_site) = (&self.client.shared.program.as_ref()?.sources, call_site?);
            if !self.lines.contains_key(&call_site) {
                let line = self.session.redactor().redact(&sources.line(&call_site)?);
                self.lines.insert(call_site.clone(), line);
            }
            sources.place(&call_site, self.lines[&call_site].clone())
        };
        placed().unwrap_or_default()
    }

    /// Notes the options that hold credentials.
    pub fn note_options(&mut self, options: &BTreeMap<String, String>) {
        if self.client.shared.program.is_some() {
            let redactor = self.session.redactor();
            let is_secret = |(key, value): &(&String, &String)| {
                redactor.suggests_secret(key) || redactor.redact(value) != **value
            };
            let secrets = options.iter().filter(is_secret);
            self.secrets
                .extend(secrets.map(|(key, value)| (key.clone(), value.clone())));
        }
    }

    /// Makes these relations known to the subqueries that refer to them.
    fn add_references(&mut self, references: &[EncodedRelation]) -> Result<()> {
        for reference in references {
            self.references
                .extend(relation_id(reference)?.map(|id| (id, reference.clone())));
        }
        Ok(())
    }
}

/// Whether the relation is SQL, whose references are the frames that its text names.
fn is_sql(encoded: &EncodedRelation) -> Result<bool> {
    Ok(matches!(
        decode::<Relation>(encoded)?.kind,
        Some(RelationKind::Sql(_))
    ))
}
