//! Plans a join: finds its equality keys, and pushes runtime filters on them toward the scans of
//! its probe side.

use tributary_plan::{
    Column, ColumnId, Comparison, Expr, Join, JoinKind, Layout, Node, Plan, Result, Side,
};

use super::{Arguments, Planner, Requirements, layout_of, physical};
use crate::join::{Band, ColumnSource, HashJoin, Key, Residual, SideOutput};
use crate::operators::RuntimeFilter;
use crate::physical::Physical;

/// An equality of an expression on the left side with one on the right.
struct Equality {
    sides: [Expr; 2],
    nulls_match: bool,
}

/// Splits the condition into the keys of the hash table and the residual conjuncts. A key is
/// computed for every row, even a row that an earlier conjunct would have rejected. So an equality
/// that can fail becomes a key only if there is no other.
fn split_condition(join: &Join) -> (Vec<Equality>, Vec<Expr>) {
    let (left, right) = (join.left.column_ids(), join.right.column_ids());
    let equality = |conjunct: &Expr| {
        let (a, comparison, b) = conjunct.as_comparison()?;
        let nulls_match = comparison == Comparison::NullSafeEqual;
        let is_usable = (nulls_match || comparison == Comparison::Equal)
            && conjunct.is_deterministic()
            && !a.is_constant()
            && !b.is_constant();
        let fits = |[a, b]: &[&Expr; 2]| is_usable && a.reads_only(&left) && b.reads_only(&right);
        let sides = [[a, b], [b, a]].into_iter().find(fits)?.map(Expr::clone);
        Some(Equality { sides, nulls_match })
    };
    let conjuncts = join.condition.conjuncts();
    let has_safe_key = conjuncts
        .iter()
        .any(|term| !term.can_fail() && equality(term).is_some());
    let (mut keys, mut residual) = (Vec::new(), Vec::new());
    for conjunct in conjuncts {
        match equality(conjunct) {
            Some(key) if !conjunct.can_fail() || !has_safe_key && keys.is_empty() => keys.push(key),
            _ => residual.push(conjunct.clone()),
        }
    }
    (keys, residual)
}

/// Finds in the residual condition the first upper and the first lower limit that a probe value
/// puts on a build value.
fn band(residual: &Expr, layouts: [Layout; 2]) -> Option<Band> {
    let [built, probing] = layouts
        .each_ref()
        .map(|layout| layout.keys().copied().collect());
    let mut limits = [None, None];
    let comparisons = residual
        .conjuncts()
        .iter()
        .filter(|term| term.is_deterministic())
        .filter_map(Expr::as_comparison);
    for (a, comparison, b) in comparisons.flat_map(|(a, it, b)| [(a, it, b), (b, it.flipped(), a)])
    {
        let limit = match comparison {
            Comparison::Less | Comparison::LessOrEqual => &mut limits[0],
            Comparison::Greater | Comparison::GreaterOrEqual => &mut limits[1],
            _ => continue,
        };
        if a.reads_only(&built) && b.reads_only(&probing) && !a.is_constant() && !b.is_constant() {
            limit.get_or_insert([a.clone(), b.clone()]);
        }
    }
    limits
        .iter()
        .any(Option::is_some)
        .then_some(Band { limits, layouts })
}

fn rows_read(plan: &Plan) -> f64 {
    let mut rows = 0.0;
    plan.walk_with_views(&mut |plan| {
        if let Node::Scan(scan) = plan.node() {
            rows += scan.source.estimated_rows();
        }
    });
    rows
}

/// Which rows of the left side, and of the right side, the join emits other than in matched pairs.
fn side_outputs(kind: &JoinKind) -> [SideOutput; 2] {
    match kind {
        JoinKind::Inner => [SideOutput::None, SideOutput::None],
        JoinKind::Left | JoinKind::Single | JoinKind::Anti => {
            [SideOutput::Unmatched, SideOutput::None]
        }
        JoinKind::Right => [SideOutput::None, SideOutput::Unmatched],
        JoinKind::Full => [SideOutput::Unmatched, SideOutput::Unmatched],
        JoinKind::Semi => [SideOutput::Matched, SideOutput::None],
        JoinKind::Mark(_) => [SideOutput::Marked, SideOutput::None],
    }
}

impl Planner {
    pub(super) fn join(
        &mut self,
        plan: &Plan,
        join: &Join,
        required: Requirements,
    ) -> Result<Physical> {
        let build_side = if join.kind == JoinKind::Single {
            Side::Right
        } else {
            join.build
        };
        let (probe, build) = if build_side == Side::Left {
            (1, 0)
        } else {
            (0, 1)
        };
        let (equalities, residual) = split_condition(join);
        let residual = (!residual.is_empty()).then(|| Expr::all(residual));
        let emitted = side_outputs(&join.kind);
        let gives_pairs = !matches!(
            join.kind,
            JoinKind::Semi | JoinKind::Anti | JoinKind::Mark(_)
        );

        let columns = required.columns_of(plan);
        let mut needed = required.columns.clone();
        needed.extend(residual.iter().flat_map(Expr::column_ids));
        let mut arguments = [&join.left, &join.right].map(|side| {
            let kept = side
                .columns()
                .iter()
                .filter(|column| needed.contains(&column.id));
            Arguments::keeping(&kept.cloned().collect::<Vec<_>>())
        });
        let mut runtime_filters =
            [0, 1].map(|side| inherited_filters(&required.runtime_filters, &equalities, side));
        for side in [0, 1]
            .into_iter()
            .filter(|side| emitted[1 - side].keeps_unmatched())
        {
            runtime_filters[side].retain(|runtime_filter| !runtime_filter.stops_at_outer_join);
        }
        let mut keys = Vec::new();
        for Equality { sides, nulls_match } in &equalities {
            let key = Key {
                probe: arguments[probe].position(&sides[probe]),
                build: arguments[build].position(&sides[build]),
                nulls_match: *nulls_match,
                slot: Default::default(),
            };
            if let Some(column) = sides[probe].as_widened_column()
                && !emitted[probe].keeps_unmatched()
            {
                runtime_filters[probe].push(RuntimeFilter {
                    column: column.clone(),
                    slot: key.slot.clone(),
                    stops_at_outer_join: false,
                });
            }
            keys.push(key);
        }

        let mut inputs = Vec::new();
        let sides = [&join.left, &join.right]
            .into_iter()
            .zip(arguments)
            .zip(runtime_filters);
        for ((side, arguments), mut runtime_filters) in sides {
            runtime_filters
                .retain(|runtime_filter| side.columns().contains(&runtime_filter.column));
            let below = Requirements {
                order: required.order && (gives_pairs || inputs.is_empty()),
                runtime_filters,
                ..Requirements::default()
            };
            inputs.push(self.plan_with_layout(side, arguments, below)?);
        }
        let (probed, built) = (inputs[probe].layout(), inputs[build].layout());
        let pick = |id: &ColumnId| match (probed.get(id), built.get(id)) {
            (Some(at), _) => ColumnSource::Probe(*at),
            (_, Some(at)) => ColumnSource::Build(*at),
            (None, None) => ColumnSource::Mark,
        };
        let band = residual
            .as_ref()
            .and_then(|residual| band(residual, [built.clone(), probed.clone()]));
        let residual = residual.map(|condition| {
            let ids = condition.column_ids();
            let both = join.left.columns().iter().chain(join.right.columns());
            let read: Vec<Column> = both
                .filter(|column| ids.contains(&column.id))
                .cloned()
                .collect();
            Residual {
                picks: read.iter().map(|column| pick(&column.id)).collect(),
                layout: layout_of(&read),
                condition,
            }
        });
        let operation = HashJoin {
            build_side,
            keys,
            residual,
            band,
            probing_rows: rows_read([&join.left, &join.right][probe]),
            gives_pairs,
            probe_rows: emitted[probe],
            build_rows: emitted[build],
            allows_one_match: join.kind == JoinKind::Single,
            outputs: columns.iter().map(|column| pick(&column.id)).collect(),
        };
        Ok(physical(plan, operation, inputs, columns))
    }
}

/// The runtime filters for one side of the join. A filter on one column of an equality also holds
/// for the other, whatever the kind of join: a row that it rejects could only produce rows in which
/// the filtered column is rejected too, or is null.
fn inherited_filters(
    runtime_filters: &[RuntimeFilter],
    equalities: &[Equality],
    side: usize,
) -> Vec<RuntimeFilter> {
    let mut inherited = runtime_filters.to_vec();
    for Equality { sides, .. } in equalities {
        if let (Some(own), Some(other)) = (sides[side].as_column(), sides[1 - side].as_column()) {
            let runtime_filters = runtime_filters
                .iter()
                .filter(|runtime_filter| runtime_filter.column == *other);
            inherited.extend(runtime_filters.map(|runtime_filter| runtime_filter.on(own)));
        }
    }
    inherited
}
