//! Rewrites a query's plan into the plan of one batch, or says why it cannot run as a stream.
//!
//! Most nodes work row by row and stay as they are. One that needs the rows of earlier batches is
//! replaced by a plan over its state, and says in a [`StateStore`] how the batch changes that.

use std::mem::take;
use std::sync::Arc;

use tributary_plan::{
    Aggregate, Column, Error, Expr, HashMap, Join, JoinKind, Named, Node, Plan, Project, Reference,
    Result, SetKind, SetOperation, View,
};

use super::aggregation::{EmitMode, aggregation};
use super::deduplication::Deduplication;
use super::event_time::{EventTime, EventTimes, Watermark, WatermarkFilter};
use super::join::StreamJoin;
use super::plans::{map_subqueries, shared, unsupported, view_like};
use super::session_window::SessionWindow;
use super::state::State;
use super::state_store::{BatchContext, StateStore};
use crate::session::streaming::{OutputMode, StreamStep};

/// A view's address, which identifies it for as long as the view is kept alive.
type ViewKey = usize;

fn key_of(view: &Arc<View>) -> ViewKey {
    Arc::as_ptr(view).addr()
}

/// How the rows that a plan gives in one batch relate to its result over the whole stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum RowChange {
    /// The plan reads no stream, and gives its whole result in every batch.
    Static,
    Added,
    /// The plan gives the groups that this batch changed, with their new values.
    Updated,
    /// The plan gives its whole result so far, which replaces that of the last batch.
    Replaced,
}

#[derive(Clone)]
struct Rewritten {
    plan: Plan,
    change: RowChange,
    times: EventTimes,
    watermark_filter: Option<WatermarkFilter>,
    /// The longest delay of the watermarks below, in microseconds.
    delay: Option<i64>,
    /// How far the event times may be behind the watermark, since rows have waited in joins.
    lag: i64,
}

impl Rewritten {
    /// The rows of a plan that gives its whole result in each batch.
    fn whole(plan: Plan, is_static: bool) -> Self {
        Self {
            plan,
            change: if is_static {
                RowChange::Static
            } else {
                RowChange::Replaced
            },
            times: EventTimes::default(),
            watermark_filter: None,
            delay: None,
            lag: 0,
        }
    }

    /// The same rows as `plan` gives them, whose columns are these `outputs` of the present ones.
    fn seen_as(self, plan: Plan, outputs: &[Named<Expr>]) -> Self {
        Self {
            plan,
            times: self.times.after(by_name(outputs)),
            watermark_filter: self.watermark_filter.map(|it| it.after(by_name(outputs))),
            ..self
        }
    }

    fn is_incremental(&self) -> bool {
        matches!(self.change, RowChange::Added | RowChange::Updated)
    }
}

/// One of a stream's inputs, in one batch.
pub(super) struct InputView {
    pub view: Arc<View>,
    pub watermark: Option<Watermark>,
}

/// A batch's rows at one of the query's watermarks.
pub(super) struct Watermarked {
    /// The position of the input that has the watermark, unless a later step sets it.
    pub input: Option<usize>,
    pub view: Arc<View>,
    pub watermark: Watermark,
    /// A row advances the watermark if it meets any of these conditions.
    pub conditions: Vec<Expr>,
}

pub(super) struct Incremental {
    /// The rows that the batch writes.
    pub plan: Plan,
    /// The query's states. Their order depends only on the plan's shape, so it is the same in every
    /// batch. So is that of the watermarks.
    pub stores: Vec<StateStore>,
    pub watermarks: Vec<Watermarked>,
    pub updates_rows: bool,
    /// Each view that the query reads, and what stands for it in this batch.
    views: HashMap<ViewKey, (Arc<View>, Arc<View>)>,
}

impl Incremental {
    /// Rewrites a plan for one batch. `states` is empty for a new stream.
    pub fn of(
        plan: &Plan,
        inputs: &[InputView],
        mode: OutputMode,
        states: &[State],
        context: BatchContext,
    ) -> Result<Self> {
        let mut rewriter = Rewriter {
            mode,
            states,
            context,
            views: HashMap::default(),
            stores: Vec::new(),
            watermarks: Vec::new(),
            filters: Vec::new(),
        };
        for (number, InputView { view, watermark }) in inputs.iter().enumerate() {
            let rows = match watermark {
                Some(watermark) => rewriter.watermarked(Some(number), view, *watermark),
                None => Rewritten {
                    change: RowChange::Added,
                    ..Rewritten::whole(view.plan.clone(), false)
                },
            };
            let known = (view.clone(), view.clone(), rows);
            rewriter.views.insert(key_of(view), known);
        }
        let rows = rewriter.rewrite(plan)?;
        match (rows.change, mode) {
            (RowChange::Static, _) => {
                return Err(Error::new(
                    "WRITE_STREAM_NOT_ALLOWED",
                    "a stream output must read a stream input",
                ));
            }
            (RowChange::Added, OutputMode::Complete) => {
                return Err(Error::new(
                    "STREAMING_OUTPUT_MODE",
                    "the mode `complete` needs an aggregate, since it writes the whole result anew",
                )
                .with_help("use the mode `append`"));
            }
            _ => {}
        }
        let views = rewriter.views.into_iter();
        Ok(Self {
            plan: rows.plan,
            stores: rewriter.stores,
            watermarks: rewriter.watermarks,
            updates_rows: rows.change == RowChange::Updated,
            views: views
                .map(|(key, (old, new, _))| (key, (old, new)))
                .collect(),
        })
    }

    /// Rewrites another plan over the query's views, such as a quality check, so that it reads what
    /// those views hold in this batch.
    pub fn over_batch(&self, plan: &Plan) -> Plan {
        self.relink(plan, &mut HashMap::default())
    }

    fn relink(&self, plan: &Plan, others: &mut HashMap<ViewKey, Arc<View>>) -> Plan {
        let Node::Reference(Reference { view, columns }) = plan.node() else {
            let plan = plan.map_inputs(|input| self.relink(input, others));
            return map_subqueries(&plan, &mut |inner| self.relink(inner, others));
        };
        let key = key_of(view);
        let known = self.views.get(&key).map(|(_, new)| new);
        let view = known.or(others.get(&key)).cloned().unwrap_or_else(|| {
            let new = view_like(view, self.relink(&view.plan, others));
            others.entry(key).or_insert(new).clone()
        });
        let columns = columns.clone();
        plan.with_node(Node::Reference(Reference { view, columns }))
    }
}

struct Rewriter<'a> {
    mode: OutputMode,
    states: &'a [State],
    context: BatchContext,
    /// Each view that was met, its replacement, and the rewritten plan of that. The old view is
    /// kept alive so that no other can get its address.
    views: HashMap<ViewKey, (Arc<View>, Arc<View>, Rewritten)>,
    stores: Vec<StateStore>,
    watermarks: Vec<Watermarked>,
    /// The conditions of the filters above the current node, with only projections in between.
    filters: Vec<Expr>,
}

fn by_name(outputs: &[Named<Expr>]) -> impl Iterator<Item = (&Column, &Expr)> {
    outputs.iter().map(|output| (&output.column, &output.value))
}

impl Rewriter<'_> {
    /// Rewrites the input of a node that is neither a projection nor a filter. Filters above such a
    /// node do not affect the watermark, so those collected so far are recorded here.
    fn rewrite(&mut self, plan: &Plan) -> Result<Rewritten> {
        let filters = take(&mut self.filters);
        let mut rows = self.rewrite_chain(plan)?;
        self.filters = filters;
        if let Some(filter) = rows.watermark_filter.take() {
            let (conditions, condition) = (
                &mut self.watermarks[filter.watermark].conditions,
                filter.condition(),
            );
            if !conditions.contains(&condition) {
                conditions.push(condition);
            }
        }
        Ok(rows)
    }

    /// Notes a watermark on a view of new rows, and gives those under the view's own column ids.
    fn watermarked(
        &mut self,
        input: Option<usize>,
        view: &Arc<View>,
        watermark: Watermark,
    ) -> Rewritten {
        let (columns, number) = (view.plan.columns(), self.watermarks.len());
        self.watermarks.push(Watermarked {
            input,
            view: view.clone(),
            watermark,
            conditions: Vec::new(),
        });
        Rewritten {
            plan: view.plan.clone(),
            change: RowChange::Added,
            times: EventTimes::from_iter([(columns[watermark.column].id, EventTime::Instant)]),
            watermark_filter: Some(WatermarkFilter::new(number, columns, watermark.column)),
            delay: Some(watermark.delay),
            lag: 0,
        }
    }

    /// The state of the next operator that has one.
    fn next_state(&self) -> State {
        self.states
            .get(self.stores.len())
            .cloned()
            .unwrap_or_default()
    }

    fn rewrite_chain(&mut self, plan: &Plan) -> Result<Rewritten> {
        let rows = self.node(plan).and_then(|rows| self.subqueries(plan, rows));
        rows.map_err(|error| error.at(plan.origin()))
    }

    fn subqueries(&mut self, plan: &Plan, mut rows: Rewritten) -> Result<Rewritten> {
        let mut rewritten = HashMap::default();
        for subquery in plan.subqueries() {
            let inner = self.rewrite(subquery)?;
            match (inner.change, rows.change) {
                (RowChange::Static, _) => {}
                (RowChange::Replaced, RowChange::Static | RowChange::Replaced) => {
                    rows.change = RowChange::Replaced;
                    rewritten.insert(subquery.clone(), inner.plan);
                }
                _ => return Err(unsupported("a subquery reads a stream")),
            }
        }
        if !rewritten.is_empty() {
            let map = &mut |inner: &Plan| rewritten.get(inner).unwrap_or(inner).clone();
            rows.plan = map_subqueries(&rows.plan, map);
        }
        Ok(rows)
    }

    fn node(&mut self, plan: &Plan) -> Result<Rewritten> {
        match plan.node() {
            Node::Reference(reference) => return self.reference(plan, reference),
            Node::Filter(filter) => match StreamStep::of(&filter.predicate) {
                Some(step) => return self.stream_step(&filter.input, step),
                None => self.filters.push(filter.predicate.clone()),
            },
            Node::Aggregate(aggregate) => {
                if let Some(sessions) = SessionWindow::of(aggregate) {
                    return self.sessions(plan, aggregate, &sessions);
                }
            }
            _ => {}
        }
        let is_chain = matches!(plan.node(), Node::Project(_) | Node::Filter(_));
        let mut inputs = Vec::new();
        let rebuilt = plan.try_map_inputs(|input| {
            let rows = match is_chain {
                true => self.rewrite_chain(input)?,
                false => self.rewrite(input)?,
            };
            Ok::<_, Error>(inputs.push_mut(rows).plan.clone())
        })?;
        let Some(mut rows) = inputs.iter().find(|it| it.is_incremental()).cloned() else {
            // No input is incremental, so the node sees whole relations and can run unchanged.
            let is_static = inputs.iter().all(|rows| rows.change == RowChange::Static);
            return Ok(Rewritten::whole(rebuilt, is_static));
        };
        rows.plan = rebuilt;
        rows.delay = inputs.iter().filter_map(|it| it.delay).max();
        rows.lag = inputs.iter().map(|it| it.lag).fold(0, i64::max);
        match plan.node() {
            Node::Project(Project { outputs, .. }) => {
                rows.times = rows.times.after(by_name(outputs));
                rows.watermark_filter = rows.watermark_filter.map(|it| it.after(by_name(outputs)));
            }
            Node::Filter(filter) => {
                rows.watermark_filter = rows
                    .watermark_filter
                    .map(|it| it.filtered(&filter.predicate));
            }
            Node::Generate(_) => {}
            Node::MapRows(map) if map.keeps_input => {}
            Node::MapRows(_) if rows.change == RowChange::Updated => {
                return Err(unsupported(
                    "a function of whole batches reads an aggregate",
                ));
            }
            Node::MapRows(_) => (rows.times, rows.watermark_filter) = Default::default(),
            Node::Expand(expand) => {
                let same = expand.same_in_all();
                let columns = expand.columns.iter();
                let outputs = columns.filter_map(|column| Some((column, same.get(&column.id)?)));
                rows.times = rows.times.after(outputs);
            }
            Node::Join(join) if inputs.iter().all(|it| it.change == RowChange::Added) => {
                return self.join(plan, join, &inputs, rows);
            }
            Node::Join(join) => check_join(&join.kind, inputs[0].change, inputs[1].change)?,
            Node::SetOperation(set) => rows.times = union(set, &inputs)?,
            Node::Aggregate(_) => return self.aggregate(plan, rows),
            Node::Sort(_) => return Err(needs_all_rows("ORDER BY")),
            Node::Limit(_) => return Err(needs_all_rows("LIMIT")),
            Node::Window(_) => {
                return Err(needs_all_rows(
                    "a function with OVER, or a `session_window` that is not a plain key,",
                ));
            }
            Node::Recursion(_) => return Err(unsupported("a recursive query reads a stream")),
            Node::Scan(_) | Node::Values(_) | Node::Reference(_) | Node::PreviousRound(_) => {}
        }
        Ok(rows)
    }

    fn reference(&mut self, plan: &Plan, reference: &Reference) -> Result<Rewritten> {
        let Reference { view: old, columns } = reference;
        let key = key_of(old);
        if !self.views.contains_key(&key) {
            let filters = take(&mut self.filters);
            let rows = self.rewrite_chain(&old.plan)?;
            self.filters = filters;
            let new = view_like(old, rows.plan.clone());
            self.views.insert(key, (old.clone(), new, rows));
        }
        let (_, view, rows) = self.views[&key].clone();
        let output = |own: &Named<usize>| Named {
            column: own.column.clone(),
            value: view.plan.columns()[own.value].expr(),
        };
        let outputs: Vec<_> = columns.iter().map(output).collect();
        let columns = columns.clone();
        Ok(rows.seen_as(
            plan.with_node(Node::Reference(Reference { view, columns })),
            &outputs,
        ))
    }

    fn stream_step(&mut self, written: &Plan, step: StreamStep) -> Result<Rewritten> {
        let rows = self.rewrite(written)?;
        if rows.change != RowChange::Added {
            return Err(unsupported(
                "a watermark or the dropping of duplicates follows an aggregate whose groups change",
            ));
        }
        let columns = written.columns();
        match step {
            StreamStep::Watermark { .. } if rows.delay.is_some() => Err(unsupported(
                "it sets a watermark on rows that have one already",
            )),
            StreamStep::Watermark { time, delay } => {
                let column = columns.iter().position(|it| time.as_column() == Some(it));
                let column = column.ok_or_else(|| Error::internal("a watermark has no column"))?;
                let view = shared("rows", &rows.plan);
                let marked = self.watermarked(None, &view, Watermark { column, delay });
                let output = |(column, own): (&Column, &Column)| Named {
                    column: column.clone(),
                    value: own.expr(),
                };
                let outputs = Vec::from_iter(columns.iter().zip(view.plan.columns()).map(output));
                Ok(marked.seen_as(Plan::reference(&view).renamed(columns), &outputs))
            }
            StreamStep::Deduplicate {
                keys,
                is_within_watermark,
            } => {
                let deduplication = Deduplication {
                    written,
                    rows: &rows.plan,
                    times: &rows.times,
                    keys: &keys,
                    lifetime: is_within_watermark.then(|| rows.delay.unwrap_or(0)),
                };
                let (plan, store) =
                    deduplication.plan(&self.next_state(), self.context.behind(rows.lag))?;
                self.stores.push(store);
                Ok(Rewritten { plan, ..rows })
            }
        }
    }

    /// Replaces a join of two streams. `rows` has the delay and the lag of both.
    fn join(
        &mut self,
        plan: &Plan,
        written: &Join,
        inputs: &[Rewritten],
        rows: Rewritten,
    ) -> Result<Rewritten> {
        let join = StreamJoin {
            written,
            filters: &self.filters,
            inputs: [0, 1].map(|at| (&inputs[at].plan, &inputs[at].times)),
            states: self.states.get(self.stores.len()..).unwrap_or_default(),
            context: self.context.behind(rows.lag),
        };
        let joined = join.plan()?;
        self.stores.extend(joined.stores);
        Ok(Rewritten {
            plan: joined.plan.renamed(plan.columns()).at(plan.origin()),
            times: joined.times,
            lag: rows.lag.saturating_add(joined.lag),
            ..rows
        })
    }

    fn sessions(
        &mut self,
        written: &Plan,
        aggregate: &Aggregate,
        sessions: &SessionWindow,
    ) -> Result<Rewritten> {
        let rows = self.rewrite(sessions.input)?;
        if !rows.is_incremental() {
            let plan = with_descendant(written, SessionWindow::DEPTH, &rows.plan);
            return Ok(Rewritten { plan, ..rows });
        }
        check_aggregate(aggregate, &rows)?;
        let closes = match self.mode {
            OutputMode::Append if sessions.has_watermark(&rows.times) => true,
            OutputMode::Append => return Err(never_closes(aggregate)),
            OutputMode::Complete => false,
            OutputMode::Update => {
                let message =
                    "`session_window` cannot take the mode `update`, since sessions merge";
                return Err(Error::new("STREAMING_OUTPUT_MODE", message)
                    .with_help("use `append` or `complete`"));
            }
        };
        let context = self.context.behind(rows.lag);
        let (plan, store) = sessions.plan(&rows.plan, closes, &self.next_state(), context)?;
        self.stores.push(store);
        let plan = plan.keep(written.columns()).at(written.origin());
        let times = EventTimes::from_iter([(sessions.key.id, EventTime::Window)]);
        Ok(match closes {
            true => Rewritten {
                plan,
                times,
                ..rows
            },
            false => Rewritten::whole(plan, false),
        })
    }

    /// Replaces an aggregate with its streaming form. `rows.plan` is the aggregate over this
    /// batch's input, and the other fields of `rows` describe that input.
    fn aggregate(&mut self, written: &Plan, rows: Rewritten) -> Result<Rewritten> {
        let Node::Aggregate(aggregate) = rows.plan.node() else {
            return Err(Error::internal("an aggregate became another node"));
        };
        check_aggregate(aggregate, &rows)?;
        let times = rows.times.after(by_name(&aggregate.keys));
        let keys = aggregate.keys.iter().enumerate();
        let time = keys
            .filter_map(|(at, key)| Some((times.get(&key.column)?, at)))
            .min();
        let (emit_mode, change) = match self.mode {
            OutputMode::Complete => (EmitMode::All, RowChange::Replaced),
            OutputMode::Append if time.is_none() => return Err(never_closes(aggregate)),
            _ if aggregate.aggregates.is_empty() => (EmitMode::FirstSeen, RowChange::Added),
            OutputMode::Append => (EmitMode::Closed, RowChange::Added),
            OutputMode::Update => (EmitMode::Changed, RowChange::Updated),
        };
        let time = time.filter(|_| emit_mode != EmitMode::All);
        let context = self.context.behind(rows.lag);
        let (plan, store) = aggregation(
            written,
            aggregate,
            time,
            emit_mode,
            &self.next_state(),
            context,
        )?;
        self.stores.push(store);
        Ok(Rewritten {
            plan: plan.keep(written.columns()).at(written.origin()),
            change,
            times,
            ..rows
        })
    }
}

/// The plan with `rows` in place of the node that has `between` others between it and the root.
fn with_descendant(plan: &Plan, between: usize, rows: &Plan) -> Plan {
    plan.map_inputs(|input| match between {
        0 => rows.clone(),
        _ => with_descendant(input, between - 1, rows),
    })
}

fn check_aggregate(aggregate: &Aggregate, rows: &Rewritten) -> Result<()> {
    if rows.change == RowChange::Updated {
        let what = "in the mode `update`, an aggregate reads another's changing groups";
        return Err(unsupported(what).with_help("use the mode `complete`, or `append` and windows"));
    }
    if let Some(call) = aggregate.aggregates.iter().find(|it| it.value.distinct) {
        let what = format!("`{}` has DISTINCT", call.value.function.name);
        return Err(unsupported(&what).with_help("use approx_count_distinct, or collect_set"));
    }
    Ok(())
}

fn needs_all_rows(what: &str) -> Error {
    unsupported(&format!("{what} needs all of a stream's rows"))
        .with_help("it may follow an aggregate in the mode `complete`")
}

fn never_closes(aggregate: &Aggregate) -> Error {
    let why = match aggregate.aggregates.is_empty() {
        true => "DISTINCT would have to remember every row for ever",
        false => "no group of this aggregate is ever final",
    };
    let message = format!("in the mode `append`, {why}: none of its keys has a watermark");
    Error::new("STREAMING_OUTPUT_MODE", message).with_help(
        "give the input a `watermark`, and have its `eventTime` or a window() of it among the keys; \
         or use the mode `update` or `complete`",
    )
}

/// Refuses a join that cannot be computed batch by batch. Each row of a stream can be matched with
/// a table at once, but whether a table's row has a match is known only when the stream ends.
fn check_join(kind: &JoinKind, left: RowChange, right: RowChange) -> Result<()> {
    match (kind, left, right) {
        (JoinKind::Inner | JoinKind::Right, RowChange::Static, _) => Ok(()),
        (JoinKind::Right | JoinKind::Full, _, RowChange::Static) | (_, RowChange::Static, _) => {
            let what = "this join keeps or drops a table's rows by matches that may yet arrive";
            Err(unsupported(what)
                .with_help("use an inner join, or let the stream be the kept side"))
        }
        (_, _, RowChange::Static) => Ok(()),
        _ => Err(unsupported(
            "it joins two streams, of which one is an aggregate whose groups change",
        )),
    }
}

fn union(set: &SetOperation, inputs: &[Rewritten]) -> Result<EventTimes> {
    if set.kind != SetKind::UnionAll {
        return Err(unsupported("INTERSECT or EXCEPT reads a stream"));
    }
    if inputs.iter().any(|rows| rows.change == RowChange::Static) {
        return Err(unsupported("UNION would add a table's rows to every batch"));
    }
    if inputs.iter().any(|rows| rows.change != inputs[0].change) {
        return Err(unsupported(
            "UNION mixes new rows with an aggregate's changing ones",
        ));
    }
    let timed = |(at, column): (usize, &Column)| {
        let time_in = |rows: &Rewritten| rows.times.get(&rows.plan.columns()[at]);
        let time = time_in(&inputs[0])?;
        let is_in_all = inputs.iter().all(|rows| time_in(rows) == Some(time));
        is_in_all.then_some((column.id, time))
    };
    Ok(set.columns.iter().enumerate().filter_map(timed).collect())
}
