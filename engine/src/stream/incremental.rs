//! Turns a query's plan into the plan of one batch, or says why it cannot run as a stream.
//!
//! Most nodes work row by row and stay as they are. An aggregate is replaced by `grouping`.

use std::sync::Arc;

use tributary_plan::{
    Aggregate, Column, Error, Expr, HashMap, JoinKind, Named, Node, Op, Plan, Project, Reference,
    Result, SetKind, SetOperation, View,
};

use super::event_time::{Arrivals, Time, Times};
use super::grouping::{Emission, Grouping, Moment};
use super::mode::OutputMode;
use super::state::State;

/// Tells a view from all others, for as long as something holds it.
type ViewKey = usize;

fn key_of(view: &Arc<View>) -> ViewKey {
    Arc::as_ptr(view).addr()
}

/// What a plan's rows in one batch are to its rows in the whole query.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Change {
    /// It reads no stream.
    Static,
    Added,
    /// The groups that changed, as they are now.
    Updated,
    /// All the rows, as they are now.
    Replaced,
}

#[derive(Clone)]
struct Rows {
    plan: Plan,
    change: Change,
    times: Times,
    arrivals: Option<Arrivals>,
}

/// One of a stream's inputs, in one batch.
pub(super) struct InputView {
    pub view: Arc<View>,
    /// The position of the column that has the watermark.
    pub time: Option<usize>,
}

pub(super) struct Incremental {
    /// The rows that the batch writes.
    pub plan: Plan,
    /// In an order that only the query's shape decides.
    pub groupings: Vec<Grouping>,
    /// For each input, what its rows must meet to move its watermark: any one of these.
    pub counted: Vec<Vec<Expr>>,
    pub updates_rows: bool,
    /// Each view that the query reads, and what stands for it in this batch.
    views: HashMap<ViewKey, (Arc<View>, Arc<View>)>,
}

impl Incremental {
    /// `states` may be empty, as for a new stream.
    pub fn of(
        plan: &Plan,
        inputs: &[InputView],
        mode: OutputMode,
        states: &[State],
        moment: Moment,
    ) -> Result<Self> {
        let mut rewriter = Rewriter {
            mode,
            states,
            moment,
            views: HashMap::default(),
            groupings: Vec::new(),
            counted: vec![Vec::new(); inputs.len()],
        };
        for (number, InputView { view, time }) in inputs.iter().enumerate() {
            let columns = view.plan.columns();
            let timed = time.iter().map(|at| (columns[*at].id, Time::Instant));
            let rows = Rows {
                plan: view.plan.clone(),
                change: Change::Added,
                times: timed.collect(),
                arrivals: time.map(|at| Arrivals::new(number, columns, at)),
            };
            let known = (view.clone(), view.clone(), rows);
            rewriter.views.insert(key_of(view), known);
        }
        let rows = rewriter.rewrite(plan)?;
        match (rows.change, mode) {
            (Change::Static, _) => {
                return Err(Error::new(
                    "WRITE_STREAM_NOT_ALLOWED",
                    "a stream output must read a stream input",
                ));
            }
            (Change::Added, OutputMode::Complete) => {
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
            groupings: rewriter.groupings,
            counted: rewriter.counted,
            updates_rows: rows.change == Change::Updated,
            views: views
                .map(|(key, (old, new, _))| (key, (old, new)))
                .collect(),
        })
    }

    /// Any other plan, over what the query's views hold in this batch.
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

fn view_like(old: &Arc<View>, plan: Plan) -> Arc<View> {
    match plan.is(&old.plan) {
        true => old.clone(),
        false => Arc::new(View {
            name: old.name.clone(),
            plan,
        }),
    }
}

fn map_subqueries(plan: &Plan, map: &mut dyn FnMut(&Plan) -> Plan) -> Plan {
    plan.map_exprs(|expr| {
        expr.transform(&mut |part| match part.op() {
            Op::Subquery(_, inner) => Some(part.with_subquery(map(inner))),
            _ => None,
        })
    })
}

struct Rewriter<'a> {
    mode: OutputMode,
    states: &'a [State],
    moment: Moment,
    /// The old view is held so that no other takes its address.
    views: HashMap<ViewKey, (Arc<View>, Arc<View>, Rows)>,
    groupings: Vec<Grouping>,
    counted: Vec<Vec<Expr>>,
}

fn refusal(what: &str) -> Error {
    let message = format!("this cannot run as a stream: {what}");
    Error::new("UNSUPPORTED_FEATURE", message)
}

fn by_name(outputs: &[Named<Expr>]) -> impl Iterator<Item = (&Column, &Expr)> {
    outputs.iter().map(|output| (&output.column, &output.value))
}

impl Rewriter<'_> {
    /// For a reader that is no projection or filter, above which no filter holds a watermark back.
    fn rewrite(&mut self, plan: &Plan) -> Result<Rows> {
        let mut rows = self.rewrite_chain(plan)?;
        if let Some(arrivals) = rows.arrivals.take() {
            let (conditions, condition) = (&mut self.counted[arrivals.input], arrivals.condition());
            if !conditions.contains(&condition) {
                conditions.push(condition);
            }
        }
        Ok(rows)
    }

    fn rewrite_chain(&mut self, plan: &Plan) -> Result<Rows> {
        let rows = self.node(plan).and_then(|rows| self.subqueries(plan, rows));
        rows.map_err(|error| error.at(plan.origin()))
    }

    fn subqueries(&mut self, plan: &Plan, mut rows: Rows) -> Result<Rows> {
        let mut rewritten = HashMap::default();
        for subquery in plan.subqueries() {
            let inner = self.rewrite(subquery)?;
            match (inner.change, rows.change) {
                (Change::Static, _) => {}
                (Change::Replaced, Change::Static | Change::Replaced) => {
                    rows.change = Change::Replaced;
                    rewritten.insert(subquery.clone(), inner.plan);
                }
                _ => return Err(refusal("a subquery reads a stream")),
            }
        }
        if !rewritten.is_empty() {
            let map = &mut |inner: &Plan| rewritten.get(inner).unwrap_or(inner).clone();
            rows.plan = map_subqueries(&rows.plan, map);
        }
        Ok(rows)
    }

    fn node(&mut self, plan: &Plan) -> Result<Rows> {
        if let Node::Reference(reference) = plan.node() {
            return self.reference(plan, reference);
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
        let is_flowing = |rows: &&Rows| matches!(rows.change, Change::Added | Change::Updated);
        let Some(mut rows) = inputs.iter().find(is_flowing).cloned() else {
            // Whatever reads only whole relations is a whole relation.
            let is_static = inputs.iter().all(|rows| rows.change == Change::Static);
            return Ok(Rows {
                plan: rebuilt,
                change: match is_static {
                    true => Change::Static,
                    false => Change::Replaced,
                },
                times: Times::default(),
                arrivals: None,
            });
        };
        rows.plan = rebuilt;
        match plan.node() {
            Node::Project(Project { outputs, .. }) => {
                rows.times = rows.times.after(by_name(outputs));
                rows.arrivals = rows.arrivals.map(|it| it.after(by_name(outputs)));
            }
            Node::Filter(filter) => {
                rows.arrivals = rows.arrivals.map(|it| it.filtered(&filter.predicate));
            }
            Node::Generate(_) => {}
            Node::Expand(expand) => {
                let same = expand.same_in_all();
                let columns = expand.columns.iter();
                let outputs = columns.filter_map(|column| Some((column, same.get(&column.id)?)));
                rows.times = rows.times.after(outputs);
            }
            Node::Join(join) => check_join(&join.kind, inputs[0].change, inputs[1].change)?,
            Node::SetOperation(set) => rows.times = union(set, &inputs)?,
            Node::Aggregate(_) => return self.aggregate(plan, rows),
            Node::Sort(_) => return Err(needs_all_rows("ORDER BY")),
            Node::Limit(_) => return Err(needs_all_rows("LIMIT")),
            Node::Window(_) => {
                return Err(needs_all_rows("a function with OVER, or `session_window`,"));
            }
            Node::Recursion(_) => return Err(refusal("a recursive query reads a stream")),
            Node::Scan(_) | Node::Values(_) | Node::Reference(_) | Node::PreviousRound(_) => {}
        }
        Ok(rows)
    }

    fn reference(&mut self, plan: &Plan, reference: &Reference) -> Result<Rows> {
        let Reference { view: old, columns } = reference;
        let key = key_of(old);
        if !self.views.contains_key(&key) {
            let rows = self.rewrite_chain(&old.plan)?;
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
        Ok(Rows {
            plan: plan.with_node(Node::Reference(Reference { view, columns })),
            change: rows.change,
            times: rows.times.after(by_name(&outputs)),
            arrivals: rows.arrivals.map(|it| it.after(by_name(&outputs))),
        })
    }

    /// `rows` has the aggregate over this batch's input, and all else from that input.
    fn aggregate(&mut self, written: &Plan, rows: Rows) -> Result<Rows> {
        let Node::Aggregate(aggregate) = rows.plan.node() else {
            return Err(Error::internal("an aggregate became another node"));
        };
        if rows.change == Change::Updated {
            let what = "in the mode `update`, an aggregate reads another's changing groups";
            return Err(refusal(what).with_help("use the mode `complete`, or `append` and windows"));
        }
        if let Some(call) = aggregate.aggregates.iter().find(|it| it.value.distinct) {
            let what = format!("`{}` has DISTINCT", call.value.function.name);
            return Err(refusal(&what).with_help("use approx_count_distinct, or collect_set"));
        }
        let times = rows.times.after(by_name(&aggregate.keys));
        let keys = aggregate.keys.iter().enumerate();
        let time = keys
            .filter_map(|(at, key)| Some((times.get(&key.column)?, at)))
            .min();
        let (emission, change) = match self.mode {
            OutputMode::Complete => (Emission::All, Change::Replaced),
            OutputMode::Append if time.is_none() => return Err(never_closes(aggregate)),
            _ if aggregate.aggregates.is_empty() => (Emission::FirstSeen, Change::Added),
            OutputMode::Append => (Emission::Closed, Change::Added),
            OutputMode::Update => (Emission::Changed, Change::Updated),
        };
        let time = time.filter(|_| emission != Emission::All);
        let grouping = Grouping::new(written, aggregate, time, emission, self.moment)?;
        let empty = State::default();
        let state = self.states.get(self.groupings.len()).unwrap_or(&empty);
        let plan = grouping.emitted(state.batches(), state.closes())?;
        self.groupings.push(grouping);
        Ok(Rows {
            plan: plan.keep(written.columns()).at(written.origin()),
            change,
            times,
            arrivals: None,
        })
    }
}

fn needs_all_rows(what: &str) -> Error {
    refusal(&format!("{what} needs all of a stream's rows"))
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

/// A stream's rows can meet a table's, but a table's rows cannot wait for a match.
fn check_join(kind: &JoinKind, left: Change, right: Change) -> Result<()> {
    match (kind, left, right) {
        (JoinKind::Inner | JoinKind::Right, Change::Static, _) => Ok(()),
        (JoinKind::Right | JoinKind::Full, _, Change::Static) | (_, Change::Static, _) => {
            let what = "this join keeps or drops a table's rows by matches that may yet arrive";
            Err(refusal(what).with_help("use an inner join, or let the stream be the kept side"))
        }
        (_, _, Change::Static) => Ok(()),
        _ => Err(refusal("it joins two streams")),
    }
}

fn union(set: &SetOperation, inputs: &[Rows]) -> Result<Times> {
    if set.kind != SetKind::UnionAll {
        return Err(refusal("INTERSECT or EXCEPT reads a stream"));
    }
    if inputs.iter().any(|rows| rows.change == Change::Static) {
        return Err(refusal("UNION would add a table's rows to every batch"));
    }
    if inputs.iter().any(|rows| rows.change != inputs[0].change) {
        return Err(refusal(
            "UNION mixes new rows with an aggregate's changing ones",
        ));
    }
    let timed = |(at, column): (usize, &Column)| {
        let time_in = |rows: &Rows| rows.times.get(&rows.plan.columns()[at]);
        let time = time_in(&inputs[0])?;
        let is_in_all = inputs.iter().all(|rows| time_in(rows) == Some(time));
        is_in_all.then_some((column.id, time))
    };
    Ok(set.columns.iter().enumerate().filter_map(timed).collect())
}
