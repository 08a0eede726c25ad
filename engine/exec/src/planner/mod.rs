//! Turns an optimized plan into physical nodes.
//!
//! Keys and arguments are computed by a projection below the node that uses them, so the large
//! operators know only positions. What a parent [`Wants`] travels down as the tree is built.

mod aggregate;
mod copies;
mod join;
mod wants;

use std::sync::Arc;

use tributary_plan::{
    AggregateCall, Column, ColumnSet, Error, Expr, Filter, Generate, HashMap, Limit, Named, Node,
    Plan, Recursion, Reference, Result, SetKind, SetOperation, Sort, View, Window, WindowCall,
};

use crate::operators::{self, Hint, Round, Shared};
use crate::physical::{Metrics, Operation, Physical, layout_of};
use crate::{sort, window};
use wants::{Arguments, Wants};

pub(crate) fn plan_roots(roots: &[Plan]) -> Result<Vec<Physical>> {
    let mut planner = Planner::default();
    let wants = Wants {
        order: true,
        ..Wants::default()
    };
    roots
        .iter()
        .map(|root| planner.exactly(root, wants.clone()))
        .collect()
}

#[derive(Default)]
struct Planner {
    shared: HashMap<*const View, Arc<Shared>>,
    /// Of the recursions whose steps are being planned, innermost last.
    rounds: Vec<Round>,
}

fn columns_read<'a>(exprs: impl IntoIterator<Item = &'a Expr>) -> ColumnSet {
    exprs.into_iter().flat_map(Expr::column_ids).collect()
}

/// An aggregate's arguments are evaluated only on the rows that pass its filter.
fn guarded(call: &AggregateCall) -> AggregateCall {
    let mut call = call.clone();
    if let Some(filter) = &call.filter {
        for arg in call.args.iter_mut().filter(|arg| arg.can_fail()) {
            *arg = filter.choose(arg.clone(), Expr::null(arg.data_type().clone()));
        }
    }
    call
}

fn physical(
    plan: &Plan,
    operation: impl Operation + 'static,
    inputs: Vec<Physical>,
    columns: Vec<Column>,
) -> Physical {
    Physical {
        operation: Box::new(operation),
        inputs,
        columns,
        logical: Some(plan.clone()),
        metrics: Metrics::default(),
    }
}

fn leaf(plan: &Plan, operation: impl Operation + 'static) -> Physical {
    physical(plan, operation, Vec::new(), plan.columns().to_vec())
}

impl Planner {
    /// The plan's columns and no others, in its order.
    fn exactly(&mut self, plan: &Plan, wants: Wants) -> Result<Physical> {
        self.laid_out(plan, Arguments::keeping(plan.columns()), wants)
    }

    fn laid_out(&mut self, plan: &Plan, arguments: Arguments, wants: Wants) -> Result<Physical> {
        let (columns, exprs): (Vec<Column>, Vec<Expr>) = arguments
            .outputs
            .into_iter()
            .map(|output| (output.column, output.value))
            .unzip();
        let wants = Wants {
            columns: columns_read(&exprs),
            ..wants
        };
        let input = self.plan(plan, wants)?;
        if input.columns == columns {
            return Ok(input);
        }
        Ok(Physical {
            logical: None,
            ..physical(
                plan,
                operators::Projections(vec![exprs]),
                vec![input],
                columns,
            )
        })
    }

    fn plan(&mut self, plan: &Plan, mut wants: Wants) -> Result<Physical> {
        let filter = std::mem::take(&mut wants.filter);
        let exprs = plan.node().exprs();
        if !exprs.iter().all(|expr| expr.is_deterministic()) {
            // To skip rows would move the random values onto others.
            wants.hints.clear();
            wants.order = true;
        }
        if exprs.iter().any(|expr| expr.can_fail()) {
            wants
                .hints
                .iter_mut()
                .for_each(|hint| hint.must_not_unmatch = true);
        }
        match plan.node() {
            Node::Scan(scan) => {
                let mut hints = wants.hints;
                hints.retain(|hint| plan.columns().contains(&hint.column));
                let scan = scan.clone();
                Ok(leaf(plan, operators::SourceScan { scan, hints }))
            }
            Node::Values(values) => Ok(leaf(plan, operators::Values(values.rows.clone()))),
            Node::Reference(reference) => self.reference(plan, reference),
            Node::Project(project) => {
                let outputs = project
                    .outputs
                    .iter()
                    .map(|output| (&output.column, &output.value));
                let exprs = project
                    .outputs
                    .iter()
                    .map(|output| output.value.clone())
                    .collect();
                let hints = wants.hints_below(outputs);
                self.projections(plan, &project.input, vec![exprs], Wants { hints, ..wants })
            }
            Node::Expand(expand) => {
                let below = Wants {
                    order: wants.order,
                    ..Wants::default()
                };
                self.projections(plan, &expand.input, expand.projections.clone(), below)
            }
            Node::Filter(filter) => self.filter(plan, filter, wants),
            Node::Join(join) => self.join(plan, join, wants),
            Node::Aggregate(aggregate) => self.aggregate(plan, aggregate, wants),
            Node::Window(window) => self.window(plan, window, &filter, wants),
            Node::Generate(generate) => self.generate(plan, generate, wants),
            Node::Sort(sort) => self.sort(plan, sort, wants),
            Node::Limit(limit) => self.limit(plan, limit, wants),
            Node::SetOperation(set) => self.union(plan, set, wants),
            Node::Recursion(recursion) => self.recursion(plan, recursion, wants),
            Node::PreviousRound(_) => {
                let outside = || Error::internal("a recursive reference outside its recursion");
                let round = self.rounds.last().ok_or_else(outside)?.clone();
                Ok(leaf(plan, operators::PreviousRound(round)))
            }
        }
    }

    fn reference(&mut self, plan: &Plan, reference: &Reference) -> Result<Physical> {
        let key = Arc::as_ptr(&reference.view);
        if !self.shared.contains_key(&key) {
            let wants = Wants {
                order: true,
                ..Wants::default()
            };
            let view = self.exactly(&reference.view.plan, wants)?;
            self.shared.insert(key, Arc::new(Shared::new(view)));
        }
        let shared = self.shared[&key].clone();
        shared.expect_uses(if self.rounds.is_empty() {
            1
        } else {
            usize::MAX
        });
        let columns = reference
            .columns
            .iter()
            .map(|column| column.value)
            .collect();
        Ok(leaf(plan, operators::SharedUse { shared, columns }))
    }

    fn projections(
        &mut self,
        plan: &Plan,
        input: &Plan,
        lists: Vec<Vec<Expr>>,
        wants: Wants,
    ) -> Result<Physical> {
        let columns = columns_read(lists.iter().flatten());
        let input = self.plan(input, Wants { columns, ..wants })?;
        Ok(physical(
            plan,
            operators::Projections(lists),
            vec![input],
            plan.columns().to_vec(),
        ))
    }

    fn filter(&mut self, plan: &Plan, filter: &Filter, mut wants: Wants) -> Result<Physical> {
        let columns = wants.columns_of(plan);
        wants.columns.extend(filter.predicate.column_ids());
        wants.rows = None;
        wants.filter = filter.predicate.conjuncts().to_vec();
        let input = self.plan(&filter.input, wants)?;
        let layout = input.layout();
        let operation = operators::Filter {
            predicate: filter.predicate.clone(),
            outputs: columns.iter().map(|column| layout[&column.id]).collect(),
        };
        Ok(physical(plan, operation, vec![input], columns))
    }

    fn window(
        &mut self,
        plan: &Plan,
        window: &Window,
        filter: &[Expr],
        mut wants: Wants,
    ) -> Result<Physical> {
        let mut arguments = Arguments::keeping(&wants.columns_of(&window.input));
        let call = |named: &Named<WindowCall>| {
            let mut value = named.value.clone();
            if let WindowCall::Aggregate { call, .. } = &mut value {
                *call = guarded(call);
            }
            Named {
                column: named.column.clone(),
                value: value.map_exprs(&mut |expr| arguments.column(expr)),
            }
        };
        let operation = window::Window {
            sieve_metrics: Metrics::default(),
            leaders: window::Leaders::of(window, filter),
            calls: window.calls.iter().map(call).collect(),
            partition_by: window
                .partition_by
                .iter()
                .map(|key| arguments.position(key))
                .collect(),
            order_by: arguments.sort_keys(&window.order_by),
        };
        wants
            .hints
            .retain(|hint| window.partition_by.contains(&hint.column.expr()));
        (wants.order, wants.rows) = (true, None);
        let input = self.laid_out(&window.input, arguments, wants)?;
        let added = window.calls.iter().map(|call| &call.column);
        let columns = input.columns.iter().chain(added).cloned().collect();
        Ok(physical(plan, operation, vec![input], columns))
    }

    fn generate(&mut self, plan: &Plan, generate: &Generate, wants: Wants) -> Result<Physical> {
        let mut columns = wants.columns_of(&generate.input);
        let mut arguments = Arguments::keeping(&columns);
        let no_list = || Error::internal("a generator was given no list");
        let operation = operators::Generate {
            list: arguments.position(&generate.list),
            item_type: generate.list.data_type().item_type().ok_or_else(no_list)?,
            kept: (0..columns.len()).collect(),
            outer: generate.outer,
            gives_positions: generate.position.is_some(),
            unpacks: generate.unpack,
        };
        let input = self.laid_out(
            &generate.input,
            arguments,
            Wants {
                rows: None,
                ..wants
            },
        )?;
        columns.extend(generate.position.iter().chain(&generate.items).cloned());
        Ok(physical(plan, operation, vec![input], columns))
    }

    fn sort(&mut self, plan: &Plan, sort: &Sort, wants: Wants) -> Result<Physical> {
        let mut arguments = Arguments::keeping(&wants.columns_of(plan));
        let keys = arguments.sort_keys(&sort.keys);
        let no_key = || Error::internal("a sort without keys");
        let first_key = &sort.keys.first().ok_or_else(no_key)?.expr;
        let bound = Arc::new(sort::Bound::new(keys[0], first_key.data_type().clone()));
        let hint = first_key.as_column().map(|column| Hint {
            column: column.clone(),
            slot: bound.clone(),
            must_not_unmatch: true,
        });
        let below = Wants {
            order: wants.order || sort.limit.is_some(),
            hints: if sort.limit.is_some() {
                Vec::from_iter(hint)
            } else {
                wants.hints
            },
            ..Wants::default()
        };
        let operation = sort::Sort {
            keys,
            limit: sort.limit,
            bound,
        };
        let input = self.laid_out(&sort.input, arguments, below)?;
        let columns = input.columns.clone();
        Ok(physical(plan, operation, vec![input], columns))
    }

    fn limit(&mut self, plan: &Plan, limit: &Limit, wants: Wants) -> Result<Physical> {
        let below = Wants {
            order: true,
            rows: limit.count.map(|count| count.saturating_add(limit.offset)),
            ..Wants::default()
        };
        let columns = wants.columns_of(plan);
        let input = self.laid_out(&limit.input, Arguments::keeping(&columns), below)?;
        let operation = operators::Limit {
            offset: limit.offset,
            count: limit.count.unwrap_or(usize::MAX),
        };
        Ok(physical(plan, operation, vec![input], columns))
    }

    fn union(&mut self, plan: &Plan, set: &SetOperation, wants: Wants) -> Result<Physical> {
        if set.kind != SetKind::UnionAll {
            return Err(Error::internal(format!(
                "{:?} was left for the executor",
                set.kind
            )));
        }
        let input = |input: &Plan| {
            let values: Vec<Expr> = input.columns().iter().map(Column::expr).collect();
            let below = Wants {
                hints: wants.hints_below(set.columns.iter().zip(&values)),
                order: wants.order,
                rows: wants.rows,
                ..Wants::default()
            };
            self.exactly(input, below)
        };
        let inputs = set.inputs.iter().map(input).collect::<Result<_>>()?;
        Ok(physical(
            plan,
            operators::UnionAll,
            inputs,
            set.columns.clone(),
        ))
    }

    fn recursion(&mut self, plan: &Plan, recursion: &Recursion, wants: Wants) -> Result<Physical> {
        let below = Wants {
            order: true,
            ..Wants::default()
        };
        let anchor = self.exactly(&recursion.anchor, below.clone())?;
        let round = Round::default();
        self.rounds.push(round.clone());
        let step = self.exactly(&recursion.step, below);
        self.rounds.pop();
        let operation = operators::Recursion {
            name: recursion.name.clone(),
            round,
            max_rounds: recursion.max_rounds,
            wanted_rows: wants.rows.unwrap_or(usize::MAX),
        };
        Ok(physical(
            plan,
            operation,
            vec![anchor, step?],
            recursion.columns.clone(),
        ))
    }
}
