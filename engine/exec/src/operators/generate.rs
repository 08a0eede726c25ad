//! Gives each row once for each item of a list.

use arrow_buffer::{BooleanBuffer, NullBuffer, ScalarBuffer};
use tributary_plan::{Batch, DataType, Emit, Error, Flat, Flow, Result, Values, Vector};

use crate::keys::ABSENT;
use crate::physical::{Context, Operation, Physical};
use crate::pipeline::{Operator, Pipeline, proceed};

pub(crate) struct Generate {
    pub list: usize,
    pub item_type: DataType,
    /// The input's columns that are passed on.
    pub kept: Vec<usize>,
    pub outer: bool,
    pub gives_positions: bool,
    pub unpacks: bool,
}

impl Operation for Generate {
    fn open<'a>(&'a self, node: &'a Physical, context: &'a Context) -> Result<Pipeline<'a>> {
        Ok(node.inputs[0].open(context)?.through(&node.metrics, || {
            Ok(Generator {
                generate: self,
                batch_rows: context.batch_rows(),
            })
        }))
    }
}

struct Generator<'a> {
    generate: &'a Generate,
    batch_rows: usize,
}

/// Output rows: where each comes from, and its item or [`ABSENT`].
#[derive(Default)]
struct Picks {
    rows: Vec<u32>,
    items: Vec<u32>,
    positions: Vec<i32>,
}

impl Operator for Generator<'_> {
    fn push(&mut self, batch: Batch, next: Emit) -> Result<Flow> {
        let column = &batch.columns[self.generate.list];
        let Values::List(list) = &column.base().values else {
            return Err(Error::internal("a generator was given no list"));
        };
        let kept = batch.project(&self.generate.kept);
        let mut picks = Picks::default();
        for row in 0..batch.rows {
            let at = column.base_row(row);
            let items = if column.base().is_null(at) {
                0..0
            } else {
                list.range(at)
            };
            let padding = (self.generate.outer && items.is_empty()).then_some(ABSENT);
            for (item, position) in items.map(|item| item as u32).chain(padding).zip(0..) {
                picks.rows.push(row as u32);
                picks.items.push(item);
                picks.positions.push(position);
                if picks.rows.len() == self.batch_rows {
                    proceed!(next(self.output(
                        &kept,
                        &list.items,
                        std::mem::take(&mut picks)
                    )));
                }
            }
        }
        next(self.output(&kept, &list.items, picks))
    }
}

impl Generator<'_> {
    fn output(&self, kept: &Batch, items: &Flat, picks: Picks) -> Batch {
        let count = picks.rows.len();
        let has_item = BooleanBuffer::collect_bool(count, |at| picks.items[at] != ABSENT);
        let padding = Some(NullBuffer::new(has_item));
        let mut output = kept.select(&picks.rows.into());
        if self.generate.gives_positions {
            output
                .columns
                .push(Flat::new(picks.positions.into(), padding.clone()).into());
        }
        let any_item = |item: &u32| if *item == ABSENT { 0 } else { *item };
        let items = match items.is_empty() {
            true => Flat::null(&self.generate.item_type, count),
            false => items.take(
                &picks
                    .items
                    .iter()
                    .map(any_item)
                    .collect::<ScalarBuffer<_>>(),
            ),
        };
        let items = items.masked(padding.as_ref());
        match &items.values {
            Values::Struct { fields, .. } if self.generate.unpacks => {
                let field = |field: &Flat| field.clone().masked(items.nulls.as_ref()).into();
                output
                    .columns
                    .extend(fields.iter().map(field).collect::<Vec<Vector>>());
            }
            _ => output.columns.push(items.into()),
        }
        output
    }
}
