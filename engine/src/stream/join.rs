//! Joins two streams. Each side's rows stay in a state until the watermark says that no match can
//! come any more, and each batch joins its new rows with the other side's old and new ones.
//!
//! A state's rows never change. So where it matters whether a row has had a match, as on the kept
//! side of an outer join, each row has a number, and a second state has the numbers of those that
//! have.

use std::sync::Arc;

use tributary_plan::{Column, Comparison, DataType, Expr, Join, JoinKind, Plan, Result, View};

use super::chunk::{NEVER, StateLayout};
use super::event_time::{EventTime, EventTimes};
use super::plans::{
    bigint, call, closing, last_column, matching, micros, or_else, over, select, shared, union,
    unsupported,
};
use super::signature::describe_rows;
use super::state::State;
use super::state_store::{
    BatchContext, Meaning, StateStore, Update, layout_with_closing_time, new_state,
};
use super::time_bound::{TimeBound, TimedSide};

const SIDE_NAMES: [&str; 2] = ["left", "right"];

pub(super) struct StreamJoin<'a> {
    /// The join in the user's query.
    pub written: &'a Join,
    /// The conditions of the filters right above it, which bound an inner join as its own do.
    pub filters: &'a [Expr],
    /// Each side's rows in this batch, under the written column ids, and their event times.
    pub inputs: [(&'a Plan, &'a EventTimes); 2],
    /// The query's states, from this join's first on.
    pub states: &'a [State],
    pub context: BatchContext,
}

pub(super) struct Joined {
    /// The join's columns, by position.
    pub plan: Plan,
    pub stores: Vec<StateStore>,
    pub times: EventTimes,
    /// How far those event times may be behind the watermark, in microseconds.
    pub lag: i64,
}

/// One side's rows. Each has the side's columns, then its number, and then its closing time twice.
struct Side {
    new: Arc<View>,
    state: State,
    layout: StateLayout,
    closed: i64,
}

impl Side {
    fn new_rows(&self) -> Plan {
        Plan::reference(&self.new)
    }

    fn old_rows(&self) -> Plan {
        self.state.open_rows(&self.layout, self.closed, None)
    }

    fn all_rows(&self) -> Plan {
        union([self.old_rows(), self.new_rows()])
    }
}

/// The columns that a side has in the query.
fn own_columns(rows: &Plan) -> &[Column] {
    &rows.columns()[..rows.columns().len() - 3]
}

/// A row's number and its closing times, which are all that the state of matches keeps.
fn added_columns(rows: &Plan) -> &[Column] {
    &rows.columns()[rows.columns().len() - 3..]
}

/// Keeps the rows whose numbers are not among those of `others`.
fn except(rows: &Plan, others: &Plan) -> Plan {
    matching(
        (rows, &added_columns(rows)[..1]),
        JoinKind::Anti,
        (others, added_columns(others)),
    )
}

impl StreamJoin<'_> {
    pub fn plan(&self) -> Result<Joined> {
        let Join {
            kind,
            condition,
            right,
            ..
        } = self.written;
        let tracks_matches = match kind {
            JoinKind::Inner => [false, false],
            JoinKind::Left | JoinKind::Semi => [true, false],
            JoinKind::Right => [false, true],
            JoinKind::Full => [true, true],
            JoinKind::Anti => return Err(unsupported("it is an anti join of two streams")),
            JoinKind::Mark(_) | JoinKind::Single => {
                return Err(unsupported("a subquery reads a stream"));
            }
        };
        if condition.has_subquery()
            || !condition.is_deterministic()
            || !right.outer_columns().is_empty()
        {
            return Err(unsupported(
                "a join of two streams is lateral, or has a subquery or a random condition",
            ));
        }
        let bounds = self.time_bounds();
        let (mut sides, mut stores) = (Vec::new(), Vec::new());
        for at in 0..2 {
            if tracks_matches[at] && bounds[at].is_none() {
                return Err(never_final(SIDE_NAMES[at]));
            }
            let (side, store) = self.side(at, &bounds, tracks_matches[at])?;
            sides.push(side);
            stores.push(store);
        }
        let mut parts = Vec::new();
        if *kind != JoinKind::Semi {
            for (left, right) in [
                (sides[0].new_rows(), sides[1].all_rows()),
                (sides[0].old_rows(), sides[1].new_rows()),
            ] {
                let pairs = left.join(JoinKind::Inner, &right, self.condition(0, &left, &right));
                parts.push(pairs.keep(&[own_columns(&left), own_columns(&right)].concat()));
            }
        }
        for at in (0..2).filter(|at| tracks_matches[*at]) {
            let (rows, store) = self.track_matches(at, &sides, self.state(stores.len()));
            parts.push(rows);
            stores.push(store);
        }
        let timed = bounds
            .iter()
            .zip(self.inputs)
            .filter_map(|(bound, (_, times))| {
                let column = bound.as_ref()?.own.as_column()?;
                Some((column.id, times.get(column)?))
            });
        Ok(Joined {
            plan: union(parts),
            stores,
            times: timed.collect(),
            lag: bounds.iter().flatten().map(|it| it.slack).fold(0, i64::max),
        })
    }

    fn state(&self, number: usize) -> State {
        self.states.get(number).cloned().unwrap_or_default()
    }

    fn time_bounds(&self) -> [Option<TimeBound>; 2] {
        let mut terms = self.written.condition.conjuncts().to_vec();
        if self.written.kind == JoinKind::Inner {
            terms.extend(self.filters.iter().flat_map(Expr::conjuncts).cloned());
        }
        let columns = self.inputs.map(|(rows, _)| rows.column_ids());
        let side = |at: usize| TimedSide {
            columns: &columns[at],
            times: self.inputs[at].1,
        };
        [0, 1].map(|at| TimeBound::of(&terms, side(at), side(1 - at)))
    }

    /// The join's condition, over rows of the side `at` and rows of the other side.
    fn condition(&self, at: usize, own: &Plan, other: &Plan) -> Expr {
        let condition = over(&self.written.condition, self.inputs[at].0.columns(), own);
        over(&condition, self.inputs[1 - at].0.columns(), other)
    }

    /// When a row of the side `at` can have no more matches. For one that fails the conditions on its
    /// own side, or lacks the time that they compare, that is at once.
    fn closing_time(&self, at: usize, bound: Option<&TimeBound>) -> Result<Expr> {
        let closes = match bound {
            Some(bound) => {
                let end = call(
                    "+",
                    vec![micros(bound.kind, &bound.own)?, bigint(bound.slack)],
                )?;
                or_else(end, i64::MIN)
            }
            None => bigint(NEVER),
        };
        let own = self.inputs[at].0.column_ids();
        let terms = self.written.condition.conjuncts().iter();
        let may_match = Expr::all(
            terms
                .filter(|it| it.reads_only(&own) && !it.can_fail())
                .cloned(),
        );
        Ok(may_match.choose(closes, bigint(i64::MIN)))
    }

    fn side(
        &self,
        at: usize,
        bounds: &[Option<TimeBound>; 2],
        is_numbered: bool,
    ) -> Result<(Side, StateStore)> {
        let ((input, times), context) = (self.inputs[at], self.context);
        let columns = input.columns();
        // Late rows are told by the time that the other side's rows are evicted by.
        let relied_on = bounds[1 - at].iter().map(|it| it.other.clone());
        let time: Option<(EventTime, Expr)> = (times.first_among(relied_on))
            .or_else(|| times.first_among(columns.iter().map(Column::expr)));
        let (all, is_late) = (shared("rows", input), context.is_late(time.as_ref())?);
        let rows_where = |condition: &Expr| {
            let rows = Plan::reference(&all);
            rows.filter(over(condition, columns, &rows))
        };
        let (mut rows, mut number) = (rows_where(&is_late.negated()), Expr::null(DataType::BigInt));
        if is_numbered {
            rows = rows.numbered(Vec::new(), Vec::new());
            let first = bigint(context.epoch.cast_signed() << 32);
            number = call("+", vec![first, last_column(&rows).expr()])?;
        }
        let closes = over(&self.closing_time(at, bounds[at].as_ref())?, columns, &rows);
        let own = rows.columns()[..columns.len()].iter().map(Column::expr);
        let new = shared(
            "new rows",
            &select(&rows, own.chain([number, closes.clone(), closes])),
        );

        let written = [&self.written.left, &self.written.right][at];
        let lifetime = bounds[at]
            .as_ref()
            .map_or("for ever".into(), |it| format!("for {} µs", it.slack));
        let kind = format!(
            "{} rows of {}, kept {lifetime}",
            SIDE_NAMES[at],
            self.describe()
        );
        let layout = layout_with_closing_time(new.plan.columns(), 0);
        let late = time.is_some().then(|| rows_where(&is_late));
        let store = StateStore {
            operator: (at == 0).then_some("symmetricHashJoin"),
            meaning: Meaning {
                signature: [vec![kind], describe_rows(written)].concat(),
                written: written.clone(),
                columns: written.columns().to_vec(),
            },
            layout: layout.clone(),
            context,
            has_watermark: time.is_some() || bounds[at].is_some(),
            new_state: new_state(&Plan::reference(&new), late, context),
            update: Update::Append,
            lookup: None,
        };
        let (state, closed) = (self.state(at), context.closed);
        Ok((
            Side {
                new,
                state,
                layout,
                closed,
            },
            store,
        ))
    }

    /// The words for the join in a checkpoint, which must stay the same from release to release.
    fn describe(&self) -> &'static str {
        match self.written.kind {
            JoinKind::Left => "a left join",
            JoinKind::Right => "a right join",
            JoinKind::Full => "a full join",
            JoinKind::Semi => "a semi join",
            _ => "an inner join",
        }
    }

    /// Finds the rows of the side `at` that have their first match in this batch. It gives those, for
    /// a semi join, and otherwise the rows that are evicted without ever having had one.
    fn track_matches(&self, at: usize, sides: &[Side], state: State) -> (Plan, StateStore) {
        let (own, other, context) = (&sides[at], &sides[1 - at], self.context);
        let layout = layout_with_closing_time(added_columns(&own.new.plan), 0);
        let matched_before = || state.open_rows(&layout, context.closed, None);
        let with_match = |rows: Plan, others: Plan| {
            rows.join(JoinKind::Semi, &others, self.condition(at, &rows, &others))
        };
        let of_new = with_match(own.new_rows(), other.all_rows());
        let of_old = except(
            &with_match(own.old_rows(), other.new_rows()),
            &matched_before(),
        );
        let matched = shared("matched rows", &union([of_new, of_old]));
        let matched_now = || {
            let rows = Plan::reference(&matched);
            rows.keep(added_columns(&rows))
        };
        let rows = if self.written.kind == JoinKind::Semi {
            let rows = Plan::reference(&matched);
            rows.keep(own_columns(&rows))
        } else {
            let closing_now =
                |rows: &Plan| closing(rows, Comparison::LessOrEqual, context.watermark);
            let ever_matched = closing_now(&union([matched_before(), matched_now()]));
            let lonely = except(&closing_now(&own.all_rows()), &ever_matched);
            let nulls = self.inputs[1 - at].0.columns().iter();
            let mut halves = [
                Vec::from_iter(own_columns(&lonely).iter().map(Column::expr)),
                Vec::from_iter(nulls.map(|it| Expr::null(it.data_type.clone()))),
            ];
            halves.rotate_left(at);
            select(&lonely, halves.concat())
        };
        let store = StateStore {
            operator: None,
            meaning: Meaning {
                signature: vec![format!("matches of the {} rows", SIDE_NAMES[at])],
                written: Plan::one_row(),
                columns: Vec::new(),
            },
            new_state: new_state(&matched_now(), None, context),
            layout,
            context,
            has_watermark: true,
            update: Update::Append,
            lookup: None,
        };
        (rows, store)
    }
}

fn never_final(side: &str) -> tributary_plan::Error {
    unsupported(&format!(
        "in an outer or semi join of two streams, a {side} row could wait for a match for ever"
    ))
    .with_help(
        "give both a watermark, and compare their event times in the condition, as in \
         `b.at BETWEEN a.at AND a.at + INTERVAL 1 HOUR`",
    )
}
