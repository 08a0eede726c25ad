//! Finds where an input row ends, in the plan as it was written.
//!
//! Each place that can drop rows is a gate, with the asked rows' descendants before and after it.
//! A row was dropped at a gate if it has some before and none after. A condition has a gate for
//! each conjunct.

use std::sync::Arc;

use tributary_lineage::printable_line;
use tributary_plan::{
    ColumnSet, Comparison, Error, Expr, Flow, HashSet, Join, JoinKind, Named, Node, Op, Origin,
    Plan, Reference, Result, Schema, SetKind, Settings, Span, SqlWriter, Value, View,
};

use super::backward::input_rows;
use super::forward::{Asked, Carrier};
use super::{InputRow, aggregate, describe_values, number, pairwise, shared};
use crate::run::Computation;
use crate::session::Session;

/// Each is followed through every step, and gets an answer of its own.
const MOST_ROWS_ASKED: usize = 100_000;

/// What became of one input row.
#[derive(Clone, Debug)]
pub struct Fate {
    /// The row that was asked about.
    pub row: InputRow,
    /// Whether any output row was made from it.
    pub reached: bool,
    /// One for each way to the output, if it did not get there by any.
    pub dropped: Vec<Dropped>,
}

/// Where an input row ended.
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
    /// One line for people.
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

pub(super) fn fates(session: &Session, output: &Plan, rows: &Plan) -> Result<Vec<Fate>> {
    let mut found = Vec::new();
    input_rows(session, rows, &mut |source, row| {
        if found.len() == MOST_ROWS_ASKED {
            let error = Error::plain(format!("more than {MOST_ROWS_ASKED} input rows match"));
            return Err(error.with_help("ask about fewer"));
        }
        found.push((source.clone(), row));
        Ok(Flow::Continue)
    })?;
    let asked = || {
        found
            .iter()
            .enumerate()
            .map(|(tag, (source, row))| Asked { tag, source, row })
    };
    let fate = |asked: Asked| Fate {
        row: asked.row.clone(),
        reached: false,
        dropped: Vec::new(),
    };
    let mut fates: Vec<Fate> = asked().map(fate).collect();

    let mut carrier = Carrier::new(asked().collect());
    if let Some(reached) = carrier.carried(output)? {
        let tags =
            Computation::new(session, &[reached.keep(&[carrier.tag]).distinct()])?.rows(0)?;
        tags.iter()
            .for_each(|tag| fates[number(&tag[0])].reached = true);
    }
    let mut finder = GateFinder {
        carrier: Carrier::new(asked().filter(|asked| !fates[asked.tag].reached).collect()),
        gates: Vec::new(),
        views: HashSet::default(),
    };
    finder.visit(output, None)?;
    let (roots, gates): (Vec<_>, Vec<_>) = finder.gates.into_iter().unzip();
    let run = Computation::new(session, &roots)?;
    for (root, gate) in gates.into_iter().enumerate() {
        for mut row in run.rows(root)? {
            let dropped = &mut fates[number(&row[0])].dropped;
            let is_told = |it: &Dropped| {
                gate.operator == "subquery"
                    || (&it.step, &it.condition) == (&gate.step, &gate.condition)
            };
            if !dropped.iter().any(is_told) {
                dropped.push(Dropped {
                    values: row.split_off(1),
                    ..gate.clone()
                });
            }
        }
    }
    Ok(fates)
}

struct GateFinder<'a> {
    carrier: Carrier<'a>,
    /// Plans of the tags that end at a gate, and the values that it saw. Earlier gates come first.
    gates: Vec<(Plan, Dropped)>,
    views: HashSet<*const View>,
}

/// The view that a node stands in.
type StepName<'p> = Option<&'p Arc<str>>;

fn gate(operator: &'static str, origin: &Origin, otherwise: String, step: StepName) -> Dropped {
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

fn conjunct_gate(conjunct: &Expr, others: Option<&Plan>, step: StepName) -> Dropped {
    let operator = if others.is_some() { "join" } else { "filter" };
    Dropped {
        other_side: others.and_then(name_of),
        ..gate(
            operator,
            conjunct.origin(),
            SqlWriter::default().expr(conjunct),
            step,
        )
    }
}

fn name_of(plan: &Plan) -> Option<Arc<str>> {
    match plan.node() {
        Node::Reference(reference) => Some(reference.view.name.clone()),
        Node::Scan(scan) => Some(scan.source.describe().into()),
        _ => name_of(plan.inputs().last()?),
    }
}

/// Takes filters and inner joins apart into what they join and their conjuncts.
fn flatten<'p>(plan: &'p Plan, relations: &mut Vec<&'p Plan>, conjuncts: &mut Vec<&'p Expr>) {
    match plan.node() {
        Node::Filter(filter) => {
            flatten(&filter.input, relations, conjuncts);
            conjuncts.extend(filter.predicate.conjuncts());
        }
        Node::Join(join) if is_plain_inner(join) => {
            flatten(&join.left, relations, conjuncts);
            flatten(&join.right, relations, conjuncts);
            conjuncts.extend(join.condition.conjuncts());
        }
        _ => relations.push(plan),
    }
}

fn is_plain_inner(join: &Join) -> bool {
    join.kind == JoinKind::Inner && join.right.outer_columns().is_empty()
}

impl GateFinder<'_> {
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
                self.other_join(join, step)?;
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
            let dropped = gate(
                operator,
                plan.origin(),
                SqlWriter::default().node(plan),
                step,
            );
            for input in plan.inputs() {
                self.whole_node(input, plan, &read, dropped.clone())?;
            }
        }
        self.subqueries(plan, plan.node().exprs(), step)
    }

    /// A gate from one of a node's inputs to its output.
    fn whole_node(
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
                .try_for_each(|below| self.whole_node(below, node, read, dropped.clone()));
        }
        match self.carrier.carried(input)? {
            Some(before) => {
                let after = self.carrier.carried(node)?;
                self.add(&before, after.as_ref(), read, dropped)
            }
            None => Ok(()),
        }
    }

    fn subqueries(&mut self, node: &Plan, exprs: Vec<&Expr>, step: StepName) -> Result<()> {
        let subqueries = exprs.into_iter().flat_map(|expr| {
            let found = expr.subqueries().into_iter();
            found.map(move |(_, subquery)| (expr, subquery))
        });
        for (expr, subquery) in subqueries {
            self.visit(subquery, step)?;
            let dropped = gate(
                "subquery",
                expr.origin(),
                SqlWriter::default().expr(expr),
                step,
            );
            self.whole_node(subquery, node, &subquery.column_ids(), dropped)?;
        }
        Ok(())
    }

    fn conditions(&mut self, plan: &Plan, step: StepName) -> Result<()> {
        let (mut relations, mut conjuncts) = (Vec::new(), Vec::new());
        flatten(plan, &mut relations, &mut conjuncts);
        relations
            .iter()
            .try_for_each(|relation| self.visit(relation, step))?;
        for start in 0..relations.len() {
            if let Some(rows) = self.carrier.carried(relations[start])? {
                let mut others = relations.clone();
                others.remove(start);
                self.grow(rows, others, conjuncts.clone(), step)?;
            }
        }
        self.subqueries(plan, conjuncts, step)
    }

    /// Applies the conjuncts one by one, outward from `rows`, joining what each needs. So a list of
    /// tables with their keys in WHERE never becomes a cross product.
    fn grow(
        &mut self,
        mut rows: Plan,
        mut others: Vec<&Plan>,
        mut conjuncts: Vec<&Expr>,
        step: StepName,
    ) -> Result<()> {
        while !conjuncts.is_empty() {
            let joined = rows.column_ids();
            let may_come = |(at, term): &(usize, &&Expr)| *at == 0 || !term.can_fail();
            let distance = |(_, term): &(usize, &&Expr)| {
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
                .filter(may_come)
                .min_by_key(distance);
            let conjunct = conjuncts.remove(next.map_or(0, |(at, _)| at));
            let needed: Vec<_> = others
                .extract_if(.., |other| conjunct.reads_any(&other.column_ids()))
                .collect();
            if conjunct.can_fail() {
                // Where it was written, it saw no row if any of the other relations had none.
                for other in &others {
                    self.matches_in(&rows, other, &[], step)?;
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
            let dropped = conjunct_gate(conjunct, needed.first().copied(), step);
            self.add(&rows, Some(&after), &conjunct.column_ids(), dropped)?;
            rows = after;
        }
        others
            .into_iter()
            .try_for_each(|other| self.matches_in(&rows, other, &[], step))
    }

    fn other_join(&mut self, join: &Join, step: StepName) -> Result<()> {
        for (side, other, is_left) in [
            (&join.left, &join.right, true),
            (&join.right, &join.left, false),
        ] {
            let Some(rows) = self.carrier.carried(side)? else {
                continue;
            };
            match (&join.kind, is_left) {
                (JoinKind::Semi | JoinKind::Right, true)
                | (JoinKind::Semi | JoinKind::Left, false) => {
                    self.matches_in(&rows, other, join.condition.conjuncts(), step)?;
                }
                (JoinKind::Anti, _) => {
                    let after =
                        is_left.then(|| rows.join(JoinKind::Anti, other, join.condition.clone()));
                    let mut dropped = conjunct_gate(&join.condition, Some(other), step);
                    dropped.other_side = None;
                    self.add(&rows, after.as_ref(), &join.condition.column_ids(), dropped)?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// A gate for each conjunct, which the rows pass if they have a match up to that one.
    fn matches_in(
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
            self.add(
                &before,
                Some(&after),
                &conjunct.column_ids(),
                conjunct_gate(conjunct, Some(other), step),
            )?;
            before = after;
        }
        Ok(())
    }

    fn add(
        &mut self,
        before: &Plan,
        after: Option<&Plan>,
        read: &ColumnSet,
        mut dropped: Dropped,
    ) -> Result<()> {
        let tag = &self.carrier.tag;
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
        self.gates.push((
            ended.aggregate(vec![Named::kept(tag)], values.collect::<Result<_>>()?),
            dropped,
        ));
        Ok(())
    }
}
