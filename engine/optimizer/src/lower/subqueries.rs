//! Rewrites every subquery as a join. Nodes are rewritten from the inside out, so a subquery that
//! is met here holds no other.

use std::sync::Arc;

use tributary_functions::Registry;
use tributary_plan::{
    Column, Comparison, DataType, Error, Expr, HashMap, Join, JoinKind, Limit, Named, Node, Op,
    Plan, Project, Result, Settings, Sort, SubqueryKind, Value, View,
};

use super::correlation::values_as_union;
use super::lateral::{as_one_row, cross, join_lateral, uncorrelated};
use crate::walk::rewrite_exprs;

pub(crate) fn subqueries(plan: &Plan, settings: &Settings) -> Result<Option<Plan>> {
    let unnested = match plan.node() {
        Node::Join(join) if is_lateral(join) && !join.condition.has_subquery() => {
            join_lateral(join)?
        }
        _ if plan.subqueries().is_empty() => return Ok(None),
        Node::Filter(filter) => {
            unnest_filter(&filter.input, filter.predicate.conjuncts(), settings)?
        }
        Node::Join(join) => unnest_join(plan, join, settings)?,
        Node::Values(values) => {
            let union = values_as_union(values);
            union.try_map_inputs(|row| {
                Ok::<_, Error>(subqueries(row, settings)?.unwrap_or(row.clone()))
            })?
        }
        _ => {
            let mut attached = Attached::new(plan.inputs()[0], settings);
            for expr in plan.node().exprs() {
                attached.attach_all(expr, |_| true)?;
            }
            attached.replace_in(plan).with_input(attached.input)
        }
    };
    Ok(Some(unnested.at(plan.origin()).keep(plan.columns())))
}

fn is_lateral(join: &Join) -> bool {
    join.right
        .outer_columns()
        .iter()
        .any(|column| join.left.columns().contains(column))
}

/// Unnests the subqueries of a filter. Conjuncts that cannot fail are applied first, where they can
/// still become conditions of the joins below.
fn unnest_filter(input: &Plan, conjuncts: &[Expr], settings: &Settings) -> Result<Plan> {
    let plain_at_start = conjuncts
        .iter()
        .take_while(|term| !term.has_subquery())
        .count();
    let is_early = |(at, term): &(usize, &Expr)| *at < plain_at_start || !term.can_fail();
    let (early, late): (Vec<_>, Vec<_>) = conjuncts.iter().enumerate().partition(is_early);
    let mut plan = input.filter(Expr::all(early.into_iter().map(|(_, term)| term.clone())));
    for (_, conjunct) in late {
        plan = Attached::new(&plan, settings)
            .filter(conjunct)?
            .keep(input.columns());
    }
    Ok(plan)
}

fn unnest_join(plan: &Plan, join: &Join, settings: &Settings) -> Result<Plan> {
    let with = |join: Join| {
        let plan = plan.with_node(Node::Join(join));
        Ok::<_, Error>(subqueries(&plan, settings)?.unwrap_or(plan))
    };
    if join.kind == JoinKind::Inner {
        let condition = Expr::boolean(true);
        let cross = with(Join {
            condition,
            ..join.clone()
        })?;
        return unnest_filter(&cross, join.condition.conjuncts(), settings);
    }
    let (left_ids, right_ids) = (join.left.column_ids(), join.right.column_ids());
    let (mut left, mut right) = (
        Attached::new(&join.left, settings),
        Attached::new(&join.right, settings),
    );
    right.attach_all(&join.condition, |subquery| !subquery.reads_any(&left_ids))?;
    let condition = right.replace(&join.condition);
    left.attach_all(&condition, |subquery| !subquery.reads_any(&right_ids))?;
    let condition = left.replace(&condition);
    if condition.has_subquery() {
        let feature = "a subquery that reads both sides of an outer, semi or anti join";
        return Err(Error::unsupported(feature).at(join.condition.origin()));
    }
    with(Join {
        left: left.input,
        right: right.input,
        condition,
        ..join.clone()
    })
}

/// An input to which subqueries are being joined, each in a way that leaves every input row there
/// exactly once.
struct Attached<'a> {
    input: Plan,
    /// For each subquery, the expression over the joined columns that now gives its value.
    values: HashMap<Expr, Expr>,
    settings: &'a Settings,
}

impl<'a> Attached<'a> {
    fn new(input: &Plan, settings: &'a Settings) -> Self {
        Self {
            input: input.clone(),
            values: HashMap::default(),
            settings,
        }
    }

    fn replace(&self, expr: &Expr) -> Expr {
        expr.transform(&mut |expr| self.values.get(expr).cloned())
    }

    fn replace_in(&self, plan: &Plan) -> Plan {
        rewrite_exprs(plan, &|expr| self.values.get(expr).cloned())
    }

    fn attach_all(&mut self, expr: &Expr, is_wanted: impl Fn(&Expr) -> bool + Copy) -> Result<()> {
        if !expr.has_subquery() {
            return Ok(());
        }
        expr.args()
            .iter()
            .try_for_each(|arg| self.attach_all(arg, is_wanted))?;
        let expr = expr.map_args(|arg| self.replace(arg));
        if let Op::Subquery(kind, subquery) = expr.op()
            && is_wanted(&expr)
            && !self.values.contains_key(&expr)
        {
            let subquery = subquery.fresh_copy();
            let value = match kind {
                SubqueryKind::Scalar => self.scalar(&subquery),
                SubqueryKind::Exists => self.mark(&for_existence(&subquery), |_| Vec::new()),
                SubqueryKind::In => self.membership(expr.args(), &subquery),
            };
            self.values.insert(
                expr.clone(),
                value.map_err(|error| error.at(expr.origin()))?,
            );
        }
        Ok(())
    }

    /// The input filtered by a conjunct. An `EXISTS` or an `IN` that is the whole conjunct becomes
    /// a semi or anti join, with no column for its value.
    fn filter(mut self, conjunct: &Expr) -> Result<Plan> {
        let (tested, kind) = match conjunct.op() {
            Op::Not => (&conjunct.args()[0], JoinKind::Anti),
            _ => (conjunct, JoinKind::Semi),
        };
        let Op::Subquery(test @ (SubqueryKind::Exists | SubqueryKind::In), subquery) = tested.op()
        else {
            self.attach_all(conjunct, |_| true)?;
            return Ok(self.input.filter(self.replace(conjunct)));
        };
        tested
            .args()
            .iter()
            .try_for_each(|arg| self.attach_all(arg, |_| true))?;
        let values: Vec<Expr> = tested.args().iter().map(|arg| self.replace(arg)).collect();
        let subquery = subquery.fresh_copy();
        match (test, kind) {
            (SubqueryKind::Exists, kind) => {
                self.join(kind, &for_existence(&subquery), |_| Vec::new())?
            }
            (_, JoinKind::Semi) => {
                self.join(JoinKind::Semi, &subquery, |row| equalities(&values, row))?
            }
            _ => match self.count_nulls(&values, &subquery)? {
                Some((subquery, is_unknown)) => {
                    self.input = self.input.filter(is_unknown.negated());
                    self.join(JoinKind::Anti, &subquery, |row| equalities(&values, row))?;
                }
                None => self.join(JoinKind::Anti, &subquery, |row| may_be_equal(&values, row))?,
            },
        }
        Ok(self.input)
    }

    /// Joins a subquery to the input. `condition` is given the subquery's columns, and returns
    /// further conjuncts for the join.
    fn join(
        &mut self,
        kind: JoinKind,
        subquery: &Plan,
        condition: impl Fn(&[Column]) -> Vec<Expr>,
    ) -> Result<()> {
        let (right, mut conjuncts) = uncorrelated(subquery, &mut self.input)?;
        conjuncts.extend(condition(subquery.columns()));
        let right = if conjuncts.is_empty() && kind != JoinKind::Single {
            right.limit(0, Some(1))
        } else {
            right
        };
        self.input = self.input.join(kind, &right, Expr::all(conjuncts));
        Ok(())
    }

    fn mark(
        &mut self,
        subquery: &Plan,
        condition: impl Fn(&[Column]) -> Vec<Expr>,
    ) -> Result<Expr> {
        let mark = Column::new("exists", DataType::Boolean);
        self.join(JoinKind::Mark(mark.clone()), subquery, condition)?;
        Ok(mark.expr())
    }

    fn scalar(&mut self, subquery: &Plan) -> Result<Expr> {
        if let Some(one_row) = as_one_row(subquery) {
            self.input = cross(&self.input, &one_row)?;
        } else if subquery.outer_columns().is_empty() {
            // The subquery is first made a relation of exactly one row, so that join ordering can
            // place it anywhere.
            let always = || Expr::boolean(true);
            let one_row =
                Plan::one_row().join(JoinKind::Single, &subquery.limit(0, Some(2)), always());
            self.input = self.input.join(JoinKind::Inner, &one_row, always());
        } else {
            self.join(JoinKind::Single, subquery, |_| Vec::new())?;
        }
        Ok(subquery.columns()[0].expr())
    }

    /// The value of `IN`: true if there is a match, otherwise null if a null could have been one,
    /// and otherwise false.
    fn membership(&mut self, values: &[Expr], subquery: &Plan) -> Result<Expr> {
        let (subquery, is_unknown) = match self.count_nulls(values, subquery)? {
            Some(counted) => counted,
            None => (
                subquery.fresh_copy(),
                self.mark(subquery, |row| may_be_equal(values, row))?,
            ),
        };
        let is_found = self.mark(&subquery, |row| equalities(values, row))?;
        let otherwise = is_unknown.choose(Expr::null(DataType::Boolean), Expr::boolean(false));
        Ok(is_found.choose(Expr::boolean(true), otherwise))
    }

    /// For an uncorrelated `IN` of one value, counts the subquery's rows and its nulls once. That
    /// tells whether a miss is unknown or false, so the join itself can be a hash join. Returns the
    /// subquery to join, and the test for unknown.
    fn count_nulls(&mut self, values: &[Expr], subquery: &Plan) -> Result<Option<(Plan, Expr)>> {
        let ([value], []) = (values, subquery.outer_columns()) else {
            return Ok(None);
        };
        let view = Arc::new(View {
            name: "subquery".into(),
            plan: subquery.clone(),
        });
        let counted = Plan::reference(&view);
        let count = |name: &str, args| {
            Ok::<_, Error>(Named {
                column: Column::new(name, DataType::BigInt),
                value: Registry::builtin().bind_aggregate("count", args, self.settings)?,
            })
        };
        let counts = vec![
            count("rows", Vec::new())?,
            count("values", vec![counted.columns()[0].expr()])?,
        ];
        let (rows, known) = (counts[0].column.expr(), counts[1].column.expr());
        let counts = counted.aggregate(Vec::new(), counts);
        self.input = self
            .input
            .join(JoinKind::Inner, &counts, Expr::boolean(true));
        let has_rows = rows.compare(
            Comparison::Greater,
            &Expr::literal(Value::Integer(0), DataType::BigInt),
        );
        let has_null = Expr::any([value.is_null(), known.compare(Comparison::Less, &rows)]);
        Ok(Some((
            Plan::reference(&view),
            Expr::all([has_rows, has_null]),
        )))
    }
}

fn equalities(values: &[Expr], row: &[Column]) -> Vec<Expr> {
    let equal =
        |(value, column): (&Expr, &Column)| value.compare(Comparison::Equal, &column.expr());
    values.iter().zip(row).map(equal).collect()
}

fn may_be_equal(values: &[Expr], row: &[Column]) -> Vec<Expr> {
    let or_unknown = |equal: Expr| Expr::any([equal.clone(), equal.is_null()]);
    equalities(values, row)
        .into_iter()
        .map(or_unknown)
        .collect()
}

/// The plan without the nodes at its top that cannot change whether it has rows.
fn for_existence(plan: &Plan) -> Plan {
    match plan.node() {
        Node::Project(Project { input, .. })
        | Node::Sort(Sort {
            input, limit: None, ..
        }) => for_existence(input),
        Node::Limit(Limit {
            input,
            offset: 0,
            count,
        }) if *count != Some(0) => for_existence(input),
        _ => plan.clone(),
    }
}
