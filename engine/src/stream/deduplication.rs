//! Drops the rows whose keys a stream has seen before. The state has the keys of the rows that were
//! passed on, each until the watermark says that no duplicate can come any more.

use tributary_plan::{Column, Comparison, DataType, Expr, JoinKind, Plan, Result, Value};

use super::chunk::NEVER;
use super::event_time::EventTimes;
use super::plans::{
    bigint, call, last_column, matching, micros, or_else, over, select, shared, unsupported,
};
use super::signature::describe_rows;
use super::state::State;
use super::state_store::{
    BatchContext, Meaning, StateStore, Update, WantedHashes, layout_with_closing_time, new_state,
};

pub(super) struct Deduplication<'a> {
    /// The input in the user's query.
    pub written: &'a Plan,
    /// The input's rows in this batch, under the same column ids.
    pub rows: &'a Plan,
    pub times: &'a EventTimes,
    pub keys: &'a [Expr],
    /// For `dropDuplicatesWithinWatermark`, how long after its event time a row's keys are kept, in
    /// microseconds.
    pub lifetime: Option<i64>,
}

impl Deduplication<'_> {
    /// Gives the batch's rows that are the first of their keys.
    pub fn plan(&self, state: &State, context: BatchContext) -> Result<(Plan, StateStore)> {
        let columns = self.rows.columns();
        let key_time = self.times.first_among(self.keys.iter().cloned());
        let time =
            (key_time.clone()).or_else(|| self.times.first_among(columns.iter().map(Column::expr)));
        let (operator, kind, closes) = match (self.lifetime, &time, &key_time) {
            (Some(lifetime), Some((kind, time)), _) => {
                let expiry = call("+", vec![micros(*kind, time)?, bigint(lifetime)])?;
                (
                    "dedupeWithinWatermark",
                    "keys seen within the watermark",
                    or_else(expiry, i64::MIN),
                )
            }
            (Some(_), None, _) => {
                return Err(unsupported(
                    "dropDuplicatesWithinWatermark reads rows that have no watermark",
                )
                .with_help("call withWatermark before it, and keep that column"));
            }
            (None, _, Some((kind, time))) => {
                ("dedupe", "keys seen", or_else(micros(*kind, time)?, NEVER))
            }
            (None, _, None) => ("dedupe", "keys seen", bigint(NEVER)),
        };
        let all = shared("rows", self.rows);
        let is_late = context.is_late(time.as_ref())?;
        let rows_where = |condition: &Expr| {
            let rows = Plan::reference(&all);
            rows.filter(over(condition, columns, &rows))
        };
        let keys_of =
            |rows: &Plan| Vec::from_iter(self.keys.iter().map(|key| over(key, columns, rows)));

        let on_time = rows_where(&is_late.negated());
        let numbered = on_time.numbered(keys_of(&on_time), Vec::new());
        let one = Expr::literal(Value::Integer(1), DataType::Int);
        let is_first = last_column(&numbered)
            .expr()
            .compare(Comparison::Equal, &one);
        let firsts = shared(
            "first rows",
            &numbered.filter(is_first).keep(on_time.columns()),
        );
        let as_state = |rows: &Plan| {
            let closes = over(&closes, columns, rows);
            select(
                rows,
                keys_of(rows).into_iter().chain([closes.clone(), closes]),
            )
        };

        let (candidates, wanted) = (Plan::reference(&firsts), WantedHashes::default());
        let layout = layout_with_closing_time(as_state(&candidates).columns(), self.keys.len());
        let seen = state.open_rows(&layout, context.closed, Some(&wanted));
        let keys = Vec::from_iter(
            keys_of(&candidates)
                .iter()
                .filter_map(Expr::as_column)
                .cloned(),
        );
        let unseen = matching(
            (&candidates, &keys),
            JoinKind::Anti,
            (&seen, seen.columns()),
        );
        let unseen = shared("new rows", &unseen);

        let looked_up = Plan::reference(&firsts);
        let written = select(self.written, self.keys.iter().cloned());
        let late = time.is_some().then(|| rows_where(&is_late));
        let store = StateStore {
            operator: Some(operator),
            meaning: Meaning {
                signature: [vec![kind.to_owned()], describe_rows(&written)].concat(),
                columns: written.columns().to_vec(),
                written,
            },
            layout,
            context,
            has_watermark: time.is_some(),
            new_state: new_state(&as_state(&Plan::reference(&unseen)), late, context),
            update: Update::Append,
            lookup: Some((select(&looked_up, keys_of(&looked_up)), wanted)),
        };
        Ok((Plan::reference(&unseen).renamed(columns), store))
    }
}
