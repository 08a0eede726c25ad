//! Window functions: for each row, every row of its partition is asked whether it is in the frame.

use std::cmp::Ordering;

use tributary::plan::*;

use super::{Naive, Row, compare_by, grouped, with};

/// A partition in order, each row with its keys, and the row that a value is wanted for.
struct Place<'a> {
    keys: &'a [SortKey],
    rows: &'a [(Vec<Value>, Row)],
    current: usize,
}

impl Place<'_> {
    fn order_of(&self, row: usize) -> Ordering {
        compare_by(self.keys, &self.rows[row].0, &self.rows[self.current].0)
    }

    fn count(&self, test: impl Fn(usize) -> bool) -> usize {
        (0..self.rows.len()).filter(|row| test(*row)).count()
    }
}

impl Naive<'_> {
    /// Each row with its values added, and the rows that those depend on.
    pub(super) fn window_with_frames(
        &self,
        window: &Window,
        rows: Vec<Row>,
    ) -> Result<Vec<(Row, Vec<Row>)>> {
        let keyed = |row| Ok((self.all(&window.partition_by, &row)?, row));
        let mut output = Vec::new();
        for (_, partition) in grouped(rows.into_iter().map(keyed).collect::<Result<_>>()?) {
            let (keys, rows) = (&window.order_by, &self.sorted(&window.order_by, partition)?);
            for (current, (_, row)) in rows.iter().enumerate() {
                // Every row's arguments are evaluated, whether a frame holds it or not.
                self.all(window.calls.iter().flat_map(|call| call.value.exprs()), row)?;
                let place = Place {
                    keys,
                    rows,
                    current,
                };
                let values = window
                    .calls
                    .iter()
                    .map(|call| self.call(&call.value, &place));
                let values = values.collect::<Result<Vec<_>>>()?;
                let mut frames = Vec::new();
                for call in &window.calls {
                    frames.extend(
                        self.frame(&frame_of(&call.value), &place)?
                            .into_iter()
                            .cloned(),
                    );
                }
                output.push((
                    with(row, window.calls.iter().map(|call| &call.column), values),
                    frames,
                ));
            }
        }
        Ok(output)
    }

    fn call(&self, call: &WindowCall, place: &Place) -> Result<Value> {
        let (size, current) = (place.rows.len(), place.current);
        let before = place.count(|row| place.order_of(row).is_lt());
        let from_one = |number: usize| Value::Integer(number as i64 + 1);
        let nth = |rows: Vec<&Row>, value: &Expr, nth: usize, ignore_nulls: bool| {
            let values = rows.into_iter().map(|row| self.value(value, row));
            values
                .filter(|value| !(ignore_nulls && matches!(value, Ok(Value::Null))))
                .nth(nth - 1)
        };
        let all = place.rows.iter().map(|(_, row)| row);
        Ok(match call {
            WindowCall::RowNumber => from_one(current),
            WindowCall::Rank => from_one(before),
            WindowCall::DenseRank => {
                let changes = place.rows[..=current].windows(2);
                from_one(
                    changes
                        .filter(|pair| compare_by(place.keys, &pair[0].0, &pair[1].0).is_ne())
                        .count(),
                )
            }
            WindowCall::PercentRank => Value::Double(before as f64 / (size - 1).max(1) as f64),
            WindowCall::CumeDist => {
                Value::Double(place.count(|row| place.order_of(row).is_le()) as f64 / size as f64)
            }
            WindowCall::Ntile(tiles) => {
                let mut dealt: Vec<usize> = (0..size).map(|row| row % tiles).collect();
                dealt.sort_unstable();
                from_one(dealt[current])
            }
            WindowCall::Offset {
                value,
                offset,
                default,
                ignore_nulls,
            } => {
                let rows = match offset {
                    1.. => all.skip(current + 1).collect(),
                    _ => all.take(current).rev().collect(),
                };
                let found = nth(rows, value, offset.unsigned_abs() as usize, *ignore_nulls);
                found.unwrap_or_else(|| self.value(default, &place.rows[current].1))?
            }
            WindowCall::Nth {
                value,
                nth: number,
                from_end,
                ignore_nulls,
                frame,
            } => {
                let mut rows = self.frame(frame, place)?;
                if *from_end {
                    rows.reverse();
                }
                nth(rows, value, *number, *ignore_nulls).unwrap_or(Ok(Value::Null))?
            }
            WindowCall::Aggregate { call, frame } => self.fold(call, self.frame(frame, place)?)?,
        })
    }

    fn frame<'r>(&self, frame: &Frame, place: &Place<'r>) -> Result<Vec<&'r Row>> {
        let order_to = |bound: &FrameBound, row: usize| -> Result<Ordering> {
            Ok(match bound {
                FrameBound::Unbounded => Ordering::Equal,
                FrameBound::Rows(offset) => (row as i64).cmp(&(place.current as i64 + offset)),
                FrameBound::Peers => place.order_of(row),
                FrameBound::Value(edge) => {
                    let edge = self.value(edge, &place.rows[place.current].1)?;
                    compare_by(place.keys, &place.rows[row].0, &[edge])
                }
            })
        };
        let mut rows = Vec::new();
        for (at, (_, row)) in place.rows.iter().enumerate() {
            if order_to(&frame.start, at)?.is_ge() && order_to(&frame.end, at)?.is_le() {
                rows.push(row);
            }
        }
        Ok(rows)
    }
}

fn frame_of(call: &WindowCall) -> Frame {
    let mut frame = Frame {
        start: FrameBound::Unbounded,
        end: FrameBound::Unbounded,
    };
    match call {
        WindowCall::Nth { frame: own, .. } | WindowCall::Aggregate { frame: own, .. } => {
            frame = own.clone()
        }
        WindowCall::Offset {
            offset,
            ignore_nulls: false,
            ..
        } => {
            (frame.start, frame.end) = (FrameBound::Rows(*offset), FrameBound::Rows(*offset));
        }
        WindowCall::Offset { offset: 1.., .. } => frame.start = FrameBound::Rows(0),
        WindowCall::PercentRank | WindowCall::CumeDist | WindowCall::Ntile(_) => {}
        _ => frame.end = FrameBound::Rows(0),
    }
    frame
}
