//! Turns an optimized plan into physical nodes.
//!
//! Keys and arguments are computed by a projection below the node that uses them, so the large
//! operators refer to columns only by position. Each node passes its [`Requirements`] down to its
//! inputs as the tree is built.

mod aggregate;
mod expand_aggregate;
mod join;
mod requirements;

use std::sync::Arc;

use tributary_plan::{
    AggregateCall, Column, ColumnSet, Error, Expr, Filter, Generate, HashMap, Limit, MapRows,
    Named, Node, Plan, Recursion, Reference, Result, ScanPurpose, SetKind, SetOperation, Sort,
    SortKey, View, Window, WindowCall,
};

use crate::metrics::Metrics;
use crate::operators::{self, Round, RuntimeFilter, Shared};
use crate::physical::{Operation, Physical, layout_of};
use crate::{map_rows, sort, window};
use requirements::{Arguments, Requirements};

/// One thread reads this many rows of any file sooner than all threads could divide it among them.
const FEW_ROWS: usize = 100_000;

pub(crate) fn plan_roots(roots: &[Plan]) -> Result<Vec<Physical>> {
    let mut planner = Planner::default();
    let required = Requirements {
        order: true,
        ..Requirements::default()
    };
    roots
        .iter()
        .map(|root| planner.plan_exact_columns(root, required.clone()))
        .collect()
}

#[derive(Default)]
struct Planner {
    shared: HashMap<*const View, Arc<Shared>>,
    /// The previous round of each recursive query whose step is being planned, the innermost last.
    rounds: Vec<Round>,
}

fn columns_read<'a>(exprs: impl IntoIterator<Item = &'a Expr>) -> ColumnSet {
    exprs.into_iter().flat_map(Expr::column_ids).collect()
}

/// The call with each argument that can fail wrapped in its `FILTER`, so that it is evaluated only
/// on the rows that pass.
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
    /// Plans a node so that it produces exactly its own columns, in their order.
    fn plan_exact_columns(&mut self, plan: &Plan, required: Requirements) -> Result<Physical> {
        self.plan_with_layout(plan, Arguments::keeping(plan.columns()), required)
    }

    /// Plans a node so that it produces exactly `arguments`, and adds a projection if that is
    /// needed.
    fn plan_with_layout(
        &mut self,
        plan: &Plan,
        arguments: Arguments,
        required: Requirements,
    ) -> Result<Physical> {
        let (columns, exprs): (Vec<Column>, Vec<Expr>) = arguments
            .outputs
            .into_iter()
            .map(|output| (output.column, output.value))
            .unzip();
        let required = Requirements {
            columns: columns_read(&exprs),
            ..required
        };
        let input = self.plan(plan, required)?;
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

    fn plan(&mut self, plan: &Plan, mut required: Requirements) -> Result<Physical> {
        let filter = std::mem::take(&mut required.filter);
        let exprs = plan.node().exprs();
        if !exprs.iter().all(|expr| expr.is_deterministic()) {
            // If a runtime filter skipped rows, the random values would fall on other rows.
            required.runtime_filters.clear();
            required.order = true;
        }
        if exprs.iter().any(|expr| expr.can_fail()) {
            required
                .runtime_filters
                .iter_mut()
                .for_each(|runtime_filter| runtime_filter.stops_at_outer_join = true);
        }
        match plan.node() {
            Node::Scan(scan) => {
                let mut runtime_filters = required.runtime_filters;
                runtime_filters
                    .retain(|runtime_filter| plan.columns().contains(&runtime_filter.column));
                let purpose = match required.rows {
                    _ if !scan.filters.is_empty() || !runtime_filters.is_empty() => {
                        ScanPurpose::AllRows
                    }
                    _ if required.only_extremes => ScanPurpose::Extremes,
                    Some(..=FEW_ROWS) => ScanPurpose::FirstRows,
                    _ => ScanPurpose::AllRows,
                };
                let scan = scan.clone();
                Ok(leaf(
                    plan,
                    operators::SourceScan {
                        scan,
                        runtime_filters,
                        purpose,
                    },
                ))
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
                let runtime_filters = required.runtime_filters_below(outputs);
                self.projections(
                    plan,
                    &project.input,
                    vec![exprs],
                    Requirements {
                        runtime_filters,
                        ..required
                    },
                )
            }
            Node::Expand(expand) => {
                let below = Requirements {
                    order: required.order,
                    ..Requirements::default()
                };
                self.projections(plan, &expand.input, expand.projections.clone(), below)
            }
            Node::Filter(filter) => self.filter(plan, filter, required),
            Node::Join(join) => self.join(plan, join, required),
            Node::Aggregate(aggregate) => self.aggregate(plan, aggregate, required),
            Node::Window(window) => self.window(plan, window, &filter, required),
            Node::Generate(generate) => self.generate(plan, generate, required),
            Node::MapRows(map) => self.map_rows(plan, map, &required),
            Node::Sort(sort) => self.sort(plan, sort, required),
            Node::Limit(limit) => self.limit(plan, limit, required),
            Node::SetOperation(set) => self.union(plan, set, required),
            Node::Recursion(recursion) => self.recursion(plan, recursion, required),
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
            let required = Requirements {
                order: true,
                ..Requirements::default()
            };
            let view = self.plan_exact_columns(&reference.view.plan, required)?;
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
        required: Requirements,
    ) -> Result<Physical> {
        let columns = columns_read(lists.iter().flatten());
        let input = self.plan(
            input,
            Requirements {
                columns,
                ..required
            },
        )?;
        Ok(physical(
            plan,
            operators::Projections(lists),
            vec![input],
            plan.columns().to_vec(),
        ))
    }

    fn filter(
        &mut self,
        plan: &Plan,
        filter: &Filter,
        mut required: Requirements,
    ) -> Result<Physical> {
        let columns = required.columns_of(plan);
        required.columns.extend(filter.predicate.column_ids());
        required.rows = None;
        required.filter = filter.predicate.conjuncts().to_vec();
        let input = self.plan(&filter.input, required)?;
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
        mut required: Requirements,
    ) -> Result<Physical> {
        let mut arguments = Arguments::keeping(&required.columns_of(&window.input));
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
            group_limit_metrics: Metrics::default(),
            group_limit: window::GroupLimit::of(window, filter),
            calls: window.calls.iter().map(call).collect(),
            partition_by: window
                .partition_by
                .iter()
                .map(|key| arguments.position(key))
                .collect(),
            order_by: arguments.sort_keys(&window.order_by),
        };
        required
            .runtime_filters
            .retain(|runtime_filter| window.partition_by.contains(&runtime_filter.column.expr()));
        (required.order, required.rows) = (true, None);
        let input = self.plan_with_layout(&window.input, arguments, required)?;
        let added = window.calls.iter().map(|call| &call.column);
        let columns = input.columns.iter().chain(added).cloned().collect();
        Ok(physical(plan, operation, vec![input], columns))
    }

    fn generate(
        &mut self,
        plan: &Plan,
        generate: &Generate,
        required: Requirements,
    ) -> Result<Physical> {
        let mut columns = required.columns_of(&generate.input);
        let mut arguments = Arguments::keeping(&columns);
        let no_list = || Error::internal("a generator was given no list");
        let operation = operators::Generate {
            list: arguments.position(&generate.list),
            item_type: generate.list.data_type().item_type().ok_or_else(no_list)?,
            passed_through: (0..columns.len()).collect(),
            outer: generate.outer,
            gives_positions: generate.position.is_some(),
            unpacks: generate.unpack,
        };
        let input = self.plan_with_layout(
            &generate.input,
            arguments,
            Requirements {
                rows: None,
                ..required
            },
        )?;
        columns.extend(generate.position.iter().chain(&generate.items).cloned());
        Ok(physical(plan, operation, vec![input], columns))
    }

    fn map_rows(
        &mut self,
        plan: &Plan,
        map: &MapRows,
        required: &Requirements,
    ) -> Result<Physical> {
        let mut columns = match map.keeps_input {
            true => required.columns_of(&map.input),
            false => Vec::new(),
        };
        let mut arguments = Arguments::keeping(&columns);
        let mut positions =
            |exprs: &[Expr]| Vec::from_iter(exprs.iter().map(|it| arguments.position(it)));
        let operation = map_rows::MapRows {
            mapper: map.mapper.clone(),
            args: positions(&map.args),
            keys: map.partitioning.as_ref().map(|it| positions(&it.keys)),
            passed_through: map.keeps_input.then(|| (0..columns.len()).collect()),
            buffer_metrics: Metrics::default(),
        };
        let order = map.partitioning.iter().flat_map(|partitioning| {
            let keys = partitioning.keys.iter().cloned().map(SortKey::ascending);
            keys.chain(partitioning.order_by.iter().cloned())
        });
        let input = match Vec::from_iter(order) {
            order if order.is_empty() => map.input.clone(),
            order => map.input.sort(order),
        };
        let below = Requirements {
            order: true,
            ..Requirements::default()
        };
        let input = self.plan_with_layout(&input, arguments, below)?;
        columns.extend_from_slice(&map.columns);
        Ok(physical(plan, operation, vec![input], columns))
    }

    fn sort(&mut self, plan: &Plan, sort: &Sort, required: Requirements) -> Result<Physical> {
        let mut arguments = Arguments::keeping(&required.columns_of(plan));
        let keys = arguments.sort_keys(&sort.keys);
        let no_key = || Error::internal("a sort without keys");
        let first_key = &sort.keys.first().ok_or_else(no_key)?.expr;
        let bound = Arc::new(sort::TopKBound::new(keys[0], first_key.data_type().clone()));
        let runtime_filter = first_key.as_column().map(|column| RuntimeFilter {
            column: column.clone(),
            slot: bound.clone(),
            stops_at_outer_join: true,
        });
        let below = Requirements {
            order: required.order || sort.limit.is_some(),
            runtime_filters: if sort.limit.is_some() {
                Vec::from_iter(runtime_filter)
            } else {
                required.runtime_filters
            },
            ..Requirements::default()
        };
        let operation = sort::Sort {
            keys,
            limit: sort.limit,
            bound,
        };
        let input = self.plan_with_layout(&sort.input, arguments, below)?;
        let columns = input.columns.clone();
        Ok(physical(plan, operation, vec![input], columns))
    }

    fn limit(&mut self, plan: &Plan, limit: &Limit, required: Requirements) -> Result<Physical> {
        let below = Requirements {
            order: true,
            rows: limit.count.map(|count| count.saturating_add(limit.offset)),
            ..Requirements::default()
        };
        let columns = required.columns_of(plan);
        let input = self.plan_with_layout(&limit.input, Arguments::keeping(&columns), below)?;
        let operation = operators::Limit {
            offset: limit.offset,
            count: limit.count.unwrap_or(usize::MAX),
        };
        Ok(physical(plan, operation, vec![input], columns))
    }

    fn union(
        &mut self,
        plan: &Plan,
        set: &SetOperation,
        required: Requirements,
    ) -> Result<Physical> {
        if set.kind != SetKind::UnionAll {
            return Err(Error::internal(format!(
                "{:?} was left for the executor",
                set.kind
            )));
        }
        let input = |input: &Plan| {
            let values: Vec<Expr> = input.columns().iter().map(Column::expr).collect();
            let below = Requirements {
                runtime_filters: required.runtime_filters_below(set.columns.iter().zip(&values)),
                order: required.order,
                rows: required.rows,
                ..Requirements::default()
            };
            self.plan_exact_columns(input, below)
        };
        let inputs = set.inputs.iter().map(input).collect::<Result<_>>()?;
        Ok(physical(
            plan,
            operators::UnionAll,
            inputs,
            set.columns.clone(),
        ))
    }

    fn recursion(
        &mut self,
        plan: &Plan,
        recursion: &Recursion,
        required: Requirements,
    ) -> Result<Physical> {
        let below = Requirements {
            order: true,
            ..Requirements::default()
        };
        let anchor = self.plan_exact_columns(&recursion.anchor, below.clone())?;
        let round = Round::default();
        self.rounds.push(round.clone());
        let step = self.plan_exact_columns(&recursion.step, below);
        self.rounds.pop();
        let operation = operators::Recursion {
            name: recursion.name.clone(),
            round,
            max_rounds: recursion.max_rounds,
            wanted_rows: required.rows.unwrap_or(usize::MAX),
        };
        Ok(physical(
            plan,
            operation,
            vec![anchor, step?],
            recursion.columns.clone(),
        ))
    }
}
