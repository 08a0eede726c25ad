//! A whole query: its common tables, recursive or not, its body and its limit.

use std::sync::Arc;

use tributary_plan::{
    Column, Error, JoinKind, Node, Plan, PreviousRound, Recursion, Result, SetKind, View,
};

use super::{Relation, Resolver};
use crate::ast::{Arrangement, Body, CommonTable, Expression, Name, Query, SetOperator, same_name};
use crate::limits::{MAX_COPIED_OPERATORS, exceeded};

pub(super) struct CommonTableEntry {
    pub name: Name,
    definition: Definition,
    /// See [`Relation::repeats`].
    repeats: Vec<bool>,
}

enum Definition {
    Shared(Arc<View>),
    /// A table that reads outer columns or a recursion's previous round. Each use gets its own copy
    /// of the plan.
    Inlined(Plan),
    /// A recursive table while its anchor is being resolved, when it cannot be read yet.
    Unfinished,
    /// A recursive table while its recursive step is being resolved.
    LastRound(Vec<Column>),
}

impl Resolver<'_> {
    pub fn query(&mut self, query: &Query) -> Result<Relation> {
        let outer_tables = self.common_tables.len();
        let relation = self.query_with_tables(query, outer_tables);
        self.common_tables.truncate(outer_tables);
        relation?.within_limits()
    }

    fn query_with_tables(&mut self, query: &Query, outer_tables: usize) -> Result<Relation> {
        for table in &query.with {
            let defined = self.define(table, outer_tables);
            defined.map_err(|error| error.at(&table.origin))?;
        }
        let relation = match &query.body {
            Body::Select(select) => self.select(select, &query.arrangement)?,
            body => {
                let relation = self.body(body)?;
                self.arrange(&relation, &query.arrangement)?
            }
        };
        self.limited(relation, query.limit.as_ref(), query.offset.as_ref())
    }

    pub(super) fn limited(
        &mut self,
        input: Relation,
        limit: Option<&Expression>,
        offset: Option<&Expression>,
    ) -> Result<Relation> {
        let Some(written) = limit.or(offset) else {
            return Ok(input);
        };
        let mut rows = |count: Option<_>| count.map(|count| self.row_count(count)).transpose();
        let skipped = rows(offset)?.unwrap_or(0);
        Ok(input.limit(skipped, rows(limit)?).at(&written.origin))
    }

    pub(super) fn body(&mut self, body: &Body) -> Result<Relation> {
        match body {
            Body::Select(select) => self.select(select, &Arrangement::default()),
            Body::Table(table) => self.table(table),
            Body::Nested(query) => self.query(query),
            Body::Set(first, steps) => self.set_operations(first, steps),
            Body::Pipe(first, steps) => self.pipe(first, steps),
        }
    }

    pub(super) fn row_count(&mut self, count: &Expression) -> Result<usize> {
        const CLASS: &str = "INVALID_LIMIT_LIKE_EXPRESSION";
        let expr = self.standalone(count)?;
        let rows = self.constant_integer(&expr, CLASS, "a number of rows")?;
        usize::try_from(rows)
            .map_err(|_| Error::new(CLASS, "a number of rows cannot be negative").at(&count.origin))
    }

    pub(super) fn common_table(&self, name: &str) -> Result<Option<Relation>> {
        let mut tables = self.common_tables.iter().rev();
        let Some(table) = tables.find(|table| same_name(&table.name, name)) else {
            return Ok(None);
        };
        let plan = match &table.definition {
            Definition::Shared(view) => Plan::reference(view),
            Definition::Inlined(plan) => plan.fresh_copy(),
            Definition::LastRound(columns) => {
                let columns = columns.iter().map(Column::fresh).collect();
                Plan::new(Node::PreviousRound(PreviousRound { columns }))
            }
            Definition::Unfinished => {
                return Err(misplaced_recursion(name, "only after its last UNION ALL"));
            }
        };
        Ok(Some(Relation::from(plan).with_repeats(&table.repeats)))
    }

    fn define(&mut self, table: &CommonTable, outer_tables: usize) -> Result<()> {
        let name = table.alias.name.clone();
        let mut siblings = self.common_tables[outer_tables..].iter();
        if siblings.any(|sibling| same_name(&sibling.name, &name)) {
            let message = format!("WITH defines `{name}` twice");
            return Err(Error::new("DUPLICATED_CTE_NAMES", message));
        }
        let (plan, repeats) = if table.is_recursive {
            let own = self.common_tables.len();
            self.common_tables.push(CommonTableEntry {
                name: name.clone(),
                definition: Definition::Unfinished,
                repeats: Vec::new(),
            });
            let plan = self.recursive_table(table, own);
            self.common_tables.truncate(own);
            (plan?, Vec::new())
        } else {
            let relation = self.query(&table.query)?.aliased(&table.alias)?;
            (relation.plan(), relation.repeats())
        };
        let definition = if plan.outer_columns().is_empty() && !reads_last_round(&plan) {
            let name = name.clone();
            Definition::Shared(Arc::new(View { name, plan }))
        } else {
            let mut operators = 0;
            plan.walk(&mut |_| operators += 1);
            if operators > MAX_COPIED_OPERATORS {
                return Err(exceeded(
                    "the size of a correlated CTE",
                    MAX_COPIED_OPERATORS,
                ));
            }
            Definition::Inlined(plan)
        };
        self.common_tables.push(CommonTableEntry {
            name,
            definition,
            repeats,
        });
        Ok(())
    }

    /// A table under `WITH RECURSIVE`, which need not refer to itself.
    fn recursive_table(&mut self, table: &CommonTable, own: usize) -> Result<Plan> {
        let (query, name) = (&table.query, &table.alias.name);
        let is_plain = query.arrangement.order_by.is_empty()
            && query.limit.is_none()
            && query.offset.is_none();
        let (first, last, earlier) = match &query.body {
            Body::Set(first, steps) if is_plain => {
                (first, &steps[steps.len() - 1], &steps[..steps.len() - 1])
            }
            _ => return Ok(self.query(query)?.aliased(&table.alias)?.plan()),
        };
        for inner in &query.with {
            self.define(inner, own + 1)?;
        }
        let anchor = self.set_operations(first, earlier)?.aliased(&table.alias)?;
        self.common_tables[own].definition =
            Definition::LastRound(anchor.plan().columns().to_vec());
        let step = self.body(&last.right)?;
        if !reads_last_round(&step.plan) {
            let both = self.set_operation(last.operator, &[anchor, step], &last.origin)?;
            return Ok(both.plan());
        }
        if last.operator != SetOperator::Plain(SetKind::UnionAll) {
            let message = format!("the recursive table `{name}` must be a UNION ALL");
            return Err(Error::new("UNION_NOT_SUPPORTED_IN_RECURSIVE_CTE", message));
        }
        check_recursive_step(&step.plan, name)?;
        let (anchor, step) = (anchor.plan(), step.plan());
        let types = self.common_column_types(&[anchor.clone(), step.clone()], "UNION")?;
        let mut columns = anchor.columns().iter().zip(&types);
        if let Some((column, wider)) = columns.find(|(column, to)| column.data_type != **to) {
            let (narrow, wider) = (column.data_type.sql(), wider.sql());
            let message = format!("`{}` starts as {narrow} and becomes {wider}", column.name);
            let error = Error::new("CANNOT_MERGE_INCOMPATIBLE_DATA_TYPE", message);
            return Err(error.with_help(format!("cast it to {wider} before the UNION ALL")));
        }
        let recursion = Recursion {
            name: name.clone(),
            columns: anchor.columns().iter().map(Column::fresh).collect(),
            step: self.cast_columns(&step, &types)?,
            anchor,
            max_rounds: table
                .max_rounds
                .unwrap_or(self.settings.max_recursion_rounds),
        };
        Ok(Plan::new(Node::Recursion(recursion)).at(&table.origin))
    }
}

/// Whether the plan reads the last round of a recursion that lies around it.
fn reads_last_round(plan: &Plan) -> bool {
    match plan.node() {
        Node::PreviousRound(_) => true,
        Node::Recursion(recursion) => reads_last_round(&recursion.anchor),
        _ => {
            let mut below = plan.inputs().into_iter().chain(plan.subqueries());
            below.any(reads_last_round)
        }
    }
}

/// Refuses a recursive step that depends on which rows a round lacks, as an outer join or an
/// aggregate does. A step sees only one round at a time.
fn check_recursive_step(plan: &Plan, name: &str) -> Result<()> {
    let forbidden = match plan.node() {
        Node::Join(join) => match join.kind {
            JoinKind::Inner => Vec::new(),
            JoinKind::Right => vec![&join.left],
            JoinKind::Full => plan.inputs(),
            _ => vec![&join.right],
        },
        Node::Aggregate(aggregate) if !aggregate.aggregates.is_empty() => plan.inputs(),
        _ => Vec::new(),
    };
    if forbidden.into_iter().any(reads_last_round) {
        let place = "neither under an aggregate nor on the optional side of a join";
        return Err(misplaced_recursion(name, place).at(plan.origin()));
    }
    let mut inputs = plan.inputs().into_iter();
    inputs.try_for_each(|input| check_recursive_step(input, name))
}

fn misplaced_recursion(name: &str, place: &str) -> Error {
    let message = format!("`{name}` may refer to itself {place}");
    Error::new("INVALID_RECURSIVE_REFERENCE", message)
}
