//! Finds a join's keys, and sends them towards the scans that they can filter.

use tributary_plan::{
    Column, ColumnId, Comparison, Expr, Join, JoinKind, Layout, Node, Plan, Result, Side,
};

use super::{Arguments, Planner, Wants, layout_of, physical};
use crate::join::{Alone, Band, HashJoin, Key, Pick, Residual};
use crate::operators::Hint;
use crate::physical::Physical;

/// An equality of an expression on the left side with one on the right.
struct Equality {
    sides: [Expr; 2],
    nulls_match: bool,
}

/// A key is computed for every row, even one that an earlier conjunct would have kept from it.
/// So one that can fail is used only where there is no other.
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

/// The first inequality in each direction between a built and a probing value.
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

/// Which rows of the left and of the right side are given without a partner.
fn rows_alone(kind: &JoinKind) -> [Alone; 2] {
    match kind {
        JoinKind::Inner => [Alone::None, Alone::None],
        JoinKind::Left | JoinKind::Single | JoinKind::Anti => [Alone::Unmatched, Alone::None],
        JoinKind::Right => [Alone::None, Alone::Unmatched],
        JoinKind::Full => [Alone::Unmatched, Alone::Unmatched],
        JoinKind::Semi => [Alone::Matched, Alone::None],
        JoinKind::Mark(_) => [Alone::Marked, Alone::None],
    }
}

impl Planner {
    pub(super) fn join(&mut self, plan: &Plan, join: &Join, wants: Wants) -> Result<Physical> {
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
        let alone = rows_alone(&join.kind);
        let gives_pairs = !matches!(
            join.kind,
            JoinKind::Semi | JoinKind::Anti | JoinKind::Mark(_)
        );

        let columns = wants.columns_of(plan);
        let mut needed = wants.columns.clone();
        needed.extend(residual.iter().flat_map(Expr::column_ids));
        let mut arguments = [&join.left, &join.right].map(|side| {
            let kept = side
                .columns()
                .iter()
                .filter(|column| needed.contains(&column.id));
            Arguments::keeping(&kept.cloned().collect::<Vec<_>>())
        });
        let mut hints = [0, 1].map(|side| inherited_hints(&wants.hints, &equalities, side));
        for side in [0, 1]
            .into_iter()
            .filter(|side| alone[1 - side].keeps_unmatched())
        {
            hints[side].retain(|hint| !hint.must_not_unmatch);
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
                && !alone[probe].keeps_unmatched()
            {
                hints[probe].push(Hint {
                    column: column.clone(),
                    slot: key.slot.clone(),
                    must_not_unmatch: false,
                });
            }
            keys.push(key);
        }

        let mut inputs = Vec::new();
        let sides = [&join.left, &join.right]
            .into_iter()
            .zip(arguments)
            .zip(hints);
        for ((side, arguments), mut hints) in sides {
            hints.retain(|hint| side.columns().contains(&hint.column));
            let below = Wants {
                order: wants.order && (gives_pairs || inputs.is_empty()),
                hints,
                ..Wants::default()
            };
            inputs.push(self.laid_out(side, arguments, below)?);
        }
        let (probed, built) = (inputs[probe].layout(), inputs[build].layout());
        let pick = |id: &ColumnId| match (probed.get(id), built.get(id)) {
            (Some(at), _) => Pick::Probe(*at),
            (_, Some(at)) => Pick::Build(*at),
            (None, None) => Pick::Mark,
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
            probe_rows: alone[probe],
            build_rows: alone[build],
            allows_one_match: join.kind == JoinKind::Single,
            outputs: columns.iter().map(|column| pick(&column.id)).collect(),
        };
        Ok(physical(plan, operation, inputs, columns))
    }
}

/// A hint on one side of an equality holds for the other, whatever the kind of join: a row that it
/// rejects could only give rows in which the hinted column is rejected too, or null.
fn inherited_hints(hints: &[Hint], equalities: &[Equality], side: usize) -> Vec<Hint> {
    let mut inherited = hints.to_vec();
    for Equality { sides, .. } in equalities {
        if let (Some(own), Some(other)) = (sides[side].as_column(), sides[1 - side].as_column()) {
            let hints = hints.iter().filter(|hint| hint.column == *other);
            inherited.extend(hints.map(|hint| hint.on(own)));
        }
    }
    inherited
}
