//! Which input rows each row is made from, by the definitions: both sides of a join, all rows of a
//! group or frame, the matches of a semi join or subquery, the left side of an anti join or EXCEPT.

use std::collections::BTreeSet;
use std::sync::Arc;

use tributary::plan::*;

use super::{Naive, Row, compare_rows, with, with_nulls};

/// Tables by name, and rows from 1.
pub type Made = BTreeSet<(String, u64)>;

pub fn made_from(plan: &Plan, settings: &Arc<Settings>) -> Result<Made> {
    let rows = Naive { settings }.traced(plan, &Row::default(), "")?;
    Ok(all_of(&rows))
}

fn all_of<'a>(rows: impl IntoIterator<Item = &'a (Row, Made)>) -> Made {
    rows.into_iter()
        .flat_map(|(_, made)| made.clone())
        .collect()
}

fn values_of(plan: &Plan, row: &Row) -> Vec<Value> {
    plan.columns()
        .iter()
        .map(|column| row[&column.id].clone())
        .collect()
}

impl Naive<'_> {
    /// `view` is the one that the plan stands in.
    fn traced(&self, plan: &Plan, outer: &Row, view: &str) -> Result<Vec<(Row, Made)>> {
        let own_rows = || self.rows(plan, outer);
        let of = |input: &Plan| self.traced(input, outer, view);
        let under_own_ids = |input: &Plan, rows: Vec<(Row, Made)>| {
            let rename = |(row, made): (Row, Made)| {
                (with(outer, plan.columns(), values_of(input, &row)), made)
            };
            rows.into_iter().map(rename).collect::<Vec<_>>()
        };
        let mut rows = Vec::new();
        match plan.node() {
            Node::Scan(_) => rows.extend(
                own_rows()?
                    .into_iter()
                    .zip((1..).map(|row| [(view.to_owned(), row)].into())),
            ),
            Node::Reference(Reference { view, .. }) => {
                rows = under_own_ids(&view.plan, self.traced(&view.plan, outer, &view.name)?);
            }
            Node::Project(_) | Node::Filter(_) | Node::Expand(_) | Node::Generate(_) => {
                for (row, made) in self.with_subqueries(plan, of(plan.inputs()[0])?, view)? {
                    let alone = plan.with_input(Plan::one_row());
                    let outputs = self.rows(&alone, &row)?;
                    rows.extend(outputs.into_iter().map(|row| (row, made.clone())));
                }
            }
            Node::Join(join) => rows = self.traced_join(join, outer, view)?,
            Node::Aggregate(aggregate) => {
                let inputs = of(&aggregate.input)?;
                for group in own_rows()? {
                    let key = &values_of(plan, &group)[..aggregate.keys.len()];
                    let is_member = |(row, _): &&(Row, Made)| {
                        let own = self.all(aggregate.keys.iter().map(|key| &key.value), row);
                        own.is_ok_and(|own| compare_rows(&own, key).is_eq())
                    };
                    let made = all_of(inputs.iter().filter(is_member));
                    rows.push((group, made));
                }
            }
            Node::Sort(Sort { input, .. })
            | Node::Limit(Limit { input, .. })
            | Node::Window(Window { input, .. }) => {
                rows = self.by_position(plan, of(input)?)?;
            }
            Node::SetOperation(set) => {
                let sides = set
                    .inputs
                    .iter()
                    .map(|input| Ok(under_own_ids(input, of(input)?)));
                let mut sides = sides.collect::<Result<Vec<_>>>()?;
                if set.kind == SetKind::UnionAll {
                    return Ok(sides.concat());
                }
                sides.truncate(
                    if matches!(set.kind, SetKind::Except | SetKind::ExceptAll) {
                        1
                    } else {
                        2
                    },
                );
                for row in own_rows()? {
                    let is_same = |(other, _): &&(Row, Made)| {
                        compare_rows(&values_of(plan, other), &values_of(plan, &row)).is_eq()
                    };
                    let made = all_of(sides.iter().flatten().filter(is_same));
                    rows.push((row, made));
                }
            }
            _ => rows.extend(own_rows()?.into_iter().map(|row| (row, Made::new()))),
        }
        Ok(rows)
    }

    fn with_subqueries(
        &self,
        plan: &Plan,
        mut rows: Vec<(Row, Made)>,
        view: &str,
    ) -> Result<Vec<(Row, Made)>> {
        let mut subqueries = Vec::new();
        for expr in plan.node().exprs() {
            expr.walk(&mut |expr| subqueries.push(expr));
        }
        for expr in subqueries {
            let Op::Subquery(_, subquery) = expr.op() else {
                continue;
            };
            for (row, made) in &mut rows {
                let wanted = self.all(expr.args(), row)?;
                let is_match = |(found, _): &&(Row, Made)| {
                    let found = values_of(subquery, found);
                    wanted
                        .iter()
                        .zip(found)
                        .all(|(wanted, found)| !found.is_null() && wanted.compare(&found).is_eq())
                };
                made.extend(all_of(
                    self.traced(subquery, row, view)?.iter().filter(is_match),
                ));
            }
        }
        Ok(rows)
    }

    fn traced_join(&self, join: &Join, outer: &Row, view: &str) -> Result<Vec<(Row, Made)>> {
        let (mut rows, mut matched) = (Vec::new(), BTreeSet::new());
        for (left, made) in self.traced(&join.left, outer, view)? {
            let mut pairs = Vec::new();
            for (at, (right, more)) in self
                .traced(&join.right, &left, view)?
                .into_iter()
                .enumerate()
            {
                let pair = with(&left, join.right.columns(), values_of(&join.right, &right));
                if self.holds(&join.condition, &pair)? {
                    matched.insert(at);
                    pairs.push((pair, &made | &more));
                }
            }
            match (&join.kind, pairs.is_empty()) {
                (JoinKind::Semi, false) => rows.push((left, all_of(&pairs))),
                (JoinKind::Anti, false) => {}
                (JoinKind::Anti | JoinKind::Left | JoinKind::Full, true) => {
                    rows.push((with_nulls(&left, join.right.columns()), made));
                }
                _ => rows.extend(pairs),
            }
        }
        if matches!(join.kind, JoinKind::Right | JoinKind::Full) {
            let rights = self
                .traced(&join.right, outer, view)?
                .into_iter()
                .enumerate();
            let unmatched = rights.filter(|(at, _)| !matched.contains(at));
            rows.extend(
                unmatched.map(|(_, (right, made))| (with_nulls(&right, join.left.columns()), made)),
            );
        }
        Ok(rows)
    }

    /// Runs a node that cares for order on rows that know their position, and the positions in their frames.
    fn by_position(&self, plan: &Plan, inputs: Vec<(Row, Made)>) -> Result<Vec<(Row, Made)>> {
        let position = Column::new("position", DataType::BigInt);
        let numbered = inputs
            .iter()
            .zip(0..)
            .map(|((row, _), at)| with(row, [&position], [Value::Integer(at)]));
        let numbered: Vec<Row> = numbered.collect();
        let rows: Vec<(Row, Vec<Row>)> = match plan.node() {
            Node::Window(window) => self.window_with_frames(window, numbered)?,
            Node::Sort(sort) => self
                .sorted(&sort.keys, numbered)?
                .into_iter()
                .map(|(_, row)| (row, Vec::new()))
                .collect(),
            Node::Limit(limit) => {
                let kept = numbered
                    .into_iter()
                    .skip(limit.offset)
                    .take(limit.count.unwrap_or(usize::MAX));
                kept.map(|row| (row, Vec::new())).collect()
            }
            _ => unreachable!("no other node cares for order"),
        };
        let input = |row: &Row| &inputs[row[&position.id].as_integer().unwrap() as usize];
        let traced = |(row, frames): (Row, Vec<Row>)| {
            let made = all_of(frames.iter().chain([&row]).map(input));
            (row, made)
        };
        Ok(rows.into_iter().map(traced).collect())
    }
}
