//! Finds where an input row was dropped, in the plan as the user wrote it.
//!
//! Each place that can drop rows is a candidate, and a condition has one for each of its conjuncts.
//! For each candidate, `forward` plans the rows that were made from the input row, both before and
//! after it. The input row was dropped there if there are some before and none after.

use std::sync::Arc;

use tributary_lineage::printable_line;
use tributary_plan::{
    ColumnSet, Comparison, Error, Expr, Flow, HashSet, Join, JoinKind, Named, Node, Op, Origin,
    Plan, Reference, Result, Schema, SetKind, Settings, Span, SqlWriter, Value, View,
};

use super::backward::input_rows;
use super::forward::{ForwardTracer, TaggedRow};
use super::{InputRow, aggregate, describe_values, number, pairwise, shared};
use crate::run::Computation;
use crate::session::Session;

/// A question about more input rows than this is refused, since each row is followed through every
/// step and its answer is held in memory.
const MOST_TRACED_ROWS: usize = 100_000;

/// What became of one input row.
#[derive(Clone, Debug)]
pub struct Fate {
    /// The row that was tagged about.
    pub row: InputRow,
    /// Whether any output row was made from it.
    pub reached: bool,
    /// If it reached no output row, where it was dropped on each of its paths to the output.
    pub dropped: Vec<Dropped>,
}

/// The place at which an input row was dropped.
#[derive(Clone, Debug)]
pub struct Dropped {
    /// The view, or the job's step.
    pub step: Option<Arc<str>>,
    /// `filter`, `join`, `limit`, `generate`, `intersect`, `except` or `subquery`.
    pub operator: &'static str,
    /// The conjunct, or else the clause, as it was written.
    pub condition: String,
    /// For a join, what the row found no match in.
    pub other_side: Option<Arc<str>>,
    /// The columns that the condition read of the row, and their values.
    pub schema: Schema,
    /// One for each column of `schema`.
    pub values: Vec<Value>,
}

impl Dropped {
    /// Says where and why the row was dropped, on one line for people to read.
    pub fn describe(&self, settings: &Settings) -> String {
        let Self {
            operator,
            condition,
            ..
        } = self;
        let step = self
            .step
            .as_ref()
            .map(|step| format!(" in `{step}`"))
            .unwrap_or_default();
        let line = printable_line(&format!("dropped{step} by the {operator} `{condition}`"));
        let values = describe_values(&self.schema, &self.values, settings);
        match (&self.other_side, values.as_str()) {
            (_, "") => line,
            (Some(other), _) => {
                format!(
                    "{line}: no match in `{}` for {values}",
                    printable_line(other)
                )
            }
            (None, _) => format!("{line}: {values}"),
        }
    }
}

/// Finds what became of each input row behind `rows` on its way to `output`.
pub(super) fn fates(session: &Session, output: &Plan, rows: &Plan) -> Result<Vec<Fate>> {
    let mut found = Vec::new();
    input_rows(session, rows, &mut |source, row| {
        if found.len() == MOST_TRACED_ROWS {
            let error = Error::plain(format!("more than {MOST_TRACED_ROWS} input rows match"));
            return Err(error.with_help("ask about fewer"));
        }
        found.push((source.clone(), row));
        Ok(Flow::Continue)
    })?;
    let tagged = || {
        found
            .iter()
            .enumerate()
            .map(|(tag, (source, row))| TaggedRow { tag, source, row })
    };
    let fate = |tagged: TaggedRow| Fate {
        row: tagged.row.clone(),
        reached: false,
        dropped: Vec::new(),
    };
    let mut fates: Vec<Fate> = tagged().map(fate).collect();

    let mut tracer = ForwardTracer::new(tagged().collect());
    if let Some(reached) = tracer.descendants_in(output)? {
        let tags = Computation::new(session, &[reached.keep(&[tracer.tag]).distinct()])?.rows(0)?;
        tags.iter()
            .for_each(|tag| fates[number(&tag[0])].reached = true);
    }
    let mut finder = DropFinder {
        tracer: ForwardTracer::new(
            tagged()
                .filter(|tagged| !fates[tagged.tag].reached)
                .collect(),
        ),
        candidates: Vec::new(),
        views: HashSet::default(),
    };
    finder.visit(output, None)?;
    let (roots, candidates): (Vec<_>, Vec<_>) = finder.candidates.into_iter().unzip();
    let run = Computation::new(session, &roots)?;
    for (root, candidate) in candidates.into_iter().enumerate() {
        for mut row in run.rows(root)? {
            let dropped = &mut fates[number(&row[0])].dropped;
            let is_reported = |it: &Dropped| {
                candidate.operator == "subquery"
                    || (&it.step, &it.condition) == (&candidate.step, &candidate.condition)
            };
            if !dropped.iter().any(is_reported) {
                dropped.push(Dropped {
                    values: row.split_off(1),
                    ..candidate.clone()
                });
            }
        }
    }
    Ok(fates)
}

/// Walks a plan, and builds a query for each place in it that can drop rows.
struct DropFinder<'a> {
    tracer: ForwardTracer<'a>,
    /// For each such place, a plan of the tags that are dropped there with the values that its
    /// condition read, and its description. Those nearer to the inputs come first.
    candidates: Vec<(Plan, Dropped)>,
    /// The views that have been visited.
    views: HashSet<*const View>,
}

/// The name of the view that a node belongs to, if any.
type StepName<'p> = Option<&'p Arc<str>>;

/// Describes a place by the SQL at `origin`, or by `otherwise` if it was not written as SQL.
fn dropped_by(
    operator: &'static str,
    origin: &Origin,
    otherwise: String,
    step: StepName,
) -> Dropped {
    let written = origin.span().map(Span::as_written).unwrap_or(otherwise);
    Dropped {
        step: origin.step().map(Arc::from).or(step.cloned()),
        operator,
        condition: written.split_whitespace().collect::<Vec<_>>().join(" "),
        other_side: None,
        schema: Schema::default(),
        values: Vec::new(),
    }
}

/// Describes a conjunct. It counts as a join if it reads `others` too, and otherwise as a filter.
fn dropped_by_conjunct(conjunct: &Expr, others: Option<&Plan>, step: StepName) -> Dropped {
    let operator = if others.is_some() { "join" } else { "filter" };
    Dropped {
        other_side: others.and_then(name_of),
        ..dropped_by(
            operator,
            conjunct.origin(),
            SqlWriter::default().expr(conjunct),
            step,
        )
    }
}

/// Names the view or the source that one side of a join reads.
fn name_of(plan: &Plan) -> Option<Arc<str>> {
    match plan.node() {
        Node::Reference(reference) => Some(reference.view.name.clone()),
        Node::Scan(scan) => Some(scan.source.describe().into()),
        _ => name_of(plan.inputs().last()?),
    }
}

/// A conjunct, and the filter or the join whose condition it is in.
type Conjunct<'p> = (&'p Expr, &'p Plan);

/// Takes a tree of filters and inner joins apart into its relations and its conjuncts.
fn flatten<'p>(plan: &'p Plan, relations: &mut Vec<&'p Plan>, conjuncts: &mut Vec<Conjunct<'p>>) {
    let condition = match plan.node() {
        Node::Filter(filter) => &filter.predicate,
        Node::Join(join) if is_plain_inner(join) => &join.condition,
        _ => return relations.push(plan),
    };
    for input in plan.inputs() {
        flatten(input, relations, conjuncts);
    }
    conjuncts.extend(condition.conjuncts().iter().map(|it| (it, plan)));
}

/// The step that a node was written in. A DataFrame's node may know it where its expressions do not.
fn step_of(node: &Plan, view: StepName) -> Option<Arc<str>> {
    node.origin().step().map(Arc::from).or(view.cloned())
}

/// Whether this is an inner join that is not lateral.
fn is_plain_inner(join: &Join) -> bool {
    join.kind == JoinKind::Inner && join.right.outer_columns().is_empty()
}

impl DropFinder<'_> {
    /// Adds the candidates in a plan. A correlated node cannot be run by itself, so only its inputs
    /// are visited.
    fn visit(&mut self, plan: &Plan, step: StepName) -> Result<()> {
        if !plan.outer_columns().is_empty() {
            return plan
                .inputs()
                .iter()
                .try_for_each(|input| self.visit(input, step));
        }
        match plan.node() {
            Node::Reference(Reference { view, .. }) if self.views.insert(Arc::as_ptr(view)) => {
                return self.visit(&view.plan, Some(&view.name));
            }
            Node::Filter(_) => return self.conditions(plan, step),
            Node::Join(join) if is_plain_inner(join) => return self.conditions(plan, step),
            _ => plan
                .inputs()
                .iter()
                .try_for_each(|input| self.visit(input, step))?,
        }
        let operator = match plan.node() {
            Node::Join(join) if join.right.outer_columns().is_empty() => {
                self.other_join(join, step_of(plan, step).as_ref())?;
                None
            }
            Node::Join(_) => Some("join"),
            Node::Limit(_) => Some("limit"),
            Node::Generate(generate) if !generate.outer => Some("generate"),
            Node::SetOperation(set) => match set.kind {
                SetKind::UnionAll => None,
                SetKind::Intersect | SetKind::IntersectAll => Some("intersect"),
                SetKind::Except | SetKind::ExceptAll => Some("except"),
            },
            _ => None,
        };
        if let Some(operator) = operator {
            let read = plan
                .node()
                .exprs()
                .into_iter()
                .flat_map(Expr::column_ids)
                .collect();
            let dropped = dropped_by(
                operator,
                plan.origin(),
                SqlWriter::default().node(plan),
                step,
            );
            for input in plan.inputs() {
                self.add_node(input, plan, &read, dropped.clone())?;
            }
        }
        self.subqueries(plan, plan.node().exprs(), step)
    }

    /// Adds a node as one candidate, which compares one of the node's inputs with its output.
    fn add_node(
        &mut self,
        input: &Plan,
        node: &Plan,
        read: &ColumnSet,
        dropped: Dropped,
    ) -> Result<()> {
        if !input.outer_columns().is_empty() {
            return input
                .inputs()
                .iter()
                .try_for_each(|below| self.add_node(below, node, read, dropped.clone()));
        }
        match self.tracer.descendants_in(input)? {
            Some(before) => {
                let after = self.tracer.descendants_in(node)?;
                self.add_candidate(&before, after.as_ref(), read, dropped)
            }
            None => Ok(()),
        }
    }

    /// Adds the candidates inside each subquery, and one for a subquery's rows that no row of
    /// `node` uses.
    fn subqueries(&mut self, node: &Plan, exprs: Vec<&Expr>, step: StepName) -> Result<()> {
        let subqueries = exprs.into_iter().flat_map(|expr| {
            let found = expr.subqueries().into_iter();
            found.map(move |(_, subquery)| (expr, subquery))
        });
        for (expr, subquery) in subqueries {
            self.visit(subquery, step)?;
            let dropped = dropped_by(
                "subquery",
                expr.origin(),
                SqlWriter::default().expr(expr),
                step,
            );
            self.add_node(subquery, node, &subquery.column_ids(), dropped)?;
        }
        Ok(())
    }

    /// Adds the candidates of a tree of filters and inner joins, starting from each relation that
    /// has descendants of the tagged rows.
    fn conditions(&mut self, plan: &Plan, step: StepName) -> Result<()> {
        let (mut relations, mut conjuncts) = (Vec::new(), Vec::new());
        flatten(plan, &mut relations, &mut conjuncts);
        relations
            .iter()
            .try_for_each(|relation| self.visit(relation, step))?;
        for start in 0..relations.len() {
            if let Some(rows) = self.tracer.descendants_in(relations[start])? {
                let mut others = relations.clone();
                others.remove(start);
                self.apply_conjuncts(rows, others, conjuncts.clone(), step)?;
            }
        }
        self.subqueries(
            plan,
            conjuncts.into_iter().map(|(it, _)| it).collect(),
            step,
        )
    }

    /// Applies the conjuncts to `rows` one by one, each as a candidate, and joins another relation
    /// only when a conjunct needs it. Conjuncts on what is joined already come first, and then
    /// equalities, so tables whose keys are in WHERE never become a cross product. A conjunct that
    /// can fail waits for all those that were written before it, since they may guard it.
    fn apply_conjuncts(
        &mut self,
        mut rows: Plan,
        mut others: Vec<&Plan>,
        mut conjuncts: Vec<Conjunct>,
        step: StepName,
    ) -> Result<()> {
        while !conjuncts.is_empty() {
            let joined = rows.column_ids();
            let may_be_next = |(at, (term, _)): &(usize, &Conjunct)| *at == 0 || !term.can_fail();
            let distance = |(_, (term, _)): &(usize, &Conjunct)| {
                let is_key = matches!(term.op(), Op::Compare(Comparison::Equal));
                (
                    !term.reads_only(&joined),
                    !term.reads_any(&joined),
                    !term.reads_only(&joined) && !is_key,
                )
            };
            let next = conjuncts
                .iter()
                .enumerate()
                .filter(may_be_next)
                .min_by_key(distance);
            let (conjunct, node) = conjuncts.remove(next.map_or(0, |(at, _)| at));
            let needed: Vec<_> = others
                .extract_if(.., |other| conjunct.reads_any(&other.column_ids()))
                .collect();
            if conjunct.can_fail() {
                // In the original plan the conjunct is never evaluated if another relation is
                // empty, so it must not get the chance to fail here either.
                for other in &others {
                    self.add_semi_joins(&rows, other, &[], step)?;
                    rows = shared(&rows.join(JoinKind::Semi, other, Expr::boolean(true)));
                }
            }
            let cross =
                |rows: Plan, other: &&Plan| rows.join(JoinKind::Inner, other, Expr::boolean(true));
            let after = shared(
                &needed
                    .iter()
                    .fold(rows.clone(), cross)
                    .filter(conjunct.clone()),
            );
            let dropped = dropped_by_conjunct(
                conjunct,
                needed.first().copied(),
                step_of(node, step).as_ref(),
            );
            self.add_candidate(&rows, Some(&after), &conjunct.column_ids(), dropped)?;
            rows = after;
        }
        others
            .into_iter()
            .try_for_each(|other| self.add_semi_joins(&rows, other, &[], step))
    }

    /// Adds the candidates of an outer, semi or anti join, for each side whose rows it can drop.
    fn other_join(&mut self, join: &Join, step: StepName) -> Result<()> {
        for (side, other, is_left) in [
            (&join.left, &join.right, true),
            (&join.right, &join.left, false),
        ] {
            let Some(rows) = self.tracer.descendants_in(side)? else {
                continue;
            };
            match (&join.kind, is_left) {
                (JoinKind::Semi | JoinKind::Right, true)
                | (JoinKind::Semi | JoinKind::Left, false) => {
                    self.add_semi_joins(&rows, other, join.condition.conjuncts(), step)?;
                }
                (JoinKind::Anti, _) => {
                    let after =
                        is_left.then(|| rows.join(JoinKind::Anti, other, join.condition.clone()));
                    let mut dropped = dropped_by_conjunct(&join.condition, Some(other), step);
                    dropped.other_side = None;
                    self.add_candidate(
                        &rows,
                        after.as_ref(),
                        &join.condition.column_ids(),
                        dropped,
                    )?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Adds a candidate for each conjunct. A row passes it if some row of `other` satisfies that
    /// conjunct and all the earlier ones. With no conjuncts, it passes if `other` has any row.
    fn add_semi_joins(
        &mut self,
        rows: &Plan,
        other: &Plan,
        conjuncts: &[Expr],
        step: StepName,
    ) -> Result<()> {
        let always = [Expr::boolean(true)];
        let conjuncts = if conjuncts.is_empty() {
            &always
        } else {
            conjuncts
        };
        let mut before = rows.clone();
        for (at, conjunct) in conjuncts.iter().enumerate() {
            let after =
                shared(&before.join(JoinKind::Semi, other, Expr::all(conjuncts[..=at].to_vec())));
            self.add_candidate(
                &before,
                Some(&after),
                &conjunct.column_ids(),
                dropped_by_conjunct(conjunct, Some(other), step),
            )?;
            before = after;
        }
        Ok(())
    }

    /// Adds a query for the tags that are in `before` and not in `after`, each with its first
    /// values of the columns `read`. If `after` is `None`, no row passes.
    fn add_candidate(
        &mut self,
        before: &Plan,
        after: Option<&Plan>,
        read: &ColumnSet,
        mut dropped: Dropped,
    ) -> Result<()> {
        let tag = &self.tracer.tag;
        let ended = after.map_or(before.clone(), |after| {
            let passed = after.keep(std::slice::from_ref(tag)).fresh_copy();
            before.join(
                JoinKind::Anti,
                &passed,
                pairwise(Comparison::Equal, &[tag.expr()], passed.columns()),
            )
        });
        let seen: Vec<_> = before
            .columns()
            .iter()
            .filter(|column| read.contains(&column.id))
            .collect();
        dropped.schema = seen.iter().map(|column| column.field()).collect();
        let values = seen
            .iter()
            .map(|column| aggregate("first", vec![column.expr()]));
        self.candidates.push((
            ended.aggregate(vec![Named::kept(tag)], values.collect::<Result<_>>()?),
            dropped,
        ));
        Ok(())
    }
}
