//! The frames of window functions.

use tributary_plan::{DataType, Error, Expr, Frame, FrameBound, Result, SortKey};

use super::binder::Binder;
use crate::ast::{Bound, FrameSpec};

impl Binder<'_, '_> {
    pub fn frame(&mut self, spec: Option<&FrameSpec>, order_by: &mut [SortKey]) -> Result<Frame> {
        let Some(spec) = spec else {
            let end = match order_by {
                [] => FrameBound::Unbounded,
                _ => FrameBound::Peers,
            };
            let start = FrameBound::Unbounded;
            return Ok(Frame { start, end });
        };
        if matches!(spec.start, Bound::UnboundedFollowing)
            || matches!(spec.end, Bound::UnboundedPreceding)
        {
            return Err(backward_frame());
        }
        let mut bounds = [
            self.frame_bound(&spec.start, spec, order_by)?,
            self.frame_bound(&spec.end, spec, order_by)?,
        ];
        if let [FrameBound::Rows(start), FrameBound::Rows(end)] = bounds
            && start > end
        {
            return Err(backward_frame());
        }
        if let [key] = order_by {
            self.widen_range(key, &mut bounds)?;
        }
        let [start, end] = bounds;
        Ok(Frame { start, end })
    }

    fn frame_bound(
        &mut self,
        bound: &Bound,
        spec: &FrameSpec,
        order_by: &[SortKey],
    ) -> Result<FrameBound> {
        let (distance, is_before) = match bound {
            Bound::UnboundedPreceding | Bound::UnboundedFollowing => {
                return Ok(FrameBound::Unbounded);
            }
            _ if spec.is_range && order_by.is_empty() => {
                return Err(mismatch("a RANGE frame needs an ORDER BY"));
            }
            Bound::CurrentRow if spec.is_range => return Ok(FrameBound::Peers),
            Bound::CurrentRow => return Ok(FrameBound::Rows(0)),
            Bound::Preceding(distance) => (self.bind(distance)?, true),
            Bound::Following(distance) => (self.bind(distance)?, false),
        };
        if !spec.is_range {
            let rows = self.row_distance(&distance)?;
            return Ok(FrameBound::Rows(if is_before { -rows } else { rows }));
        }
        let [key] = order_by else {
            return Err(mismatch(
                "a RANGE frame with a distance needs exactly one sort key",
            ));
        };
        let resolver = &*self.resolver;
        if resolver
            .constant(&distance, "DATATYPE_MISMATCH", "a frame's distance")?
            .is_null()
        {
            return Err(mismatch("a frame's distance cannot be null"));
        }
        let key_type = key.expr.data_type();
        let is_interval = distance.data_type().is_interval();
        let distance = match key_type {
            // The key is widened to a bigint, so that a bound beyond the range of the key's own
            // type does not overflow.
            _ if key_type.is_integer() && !is_interval => {
                resolver.cast(distance, &DataType::BigInt)?
            }
            _ if key_type.is_numeric() && !is_interval => resolver.cast(distance, key_type)?,
            DataType::Date if distance.data_type().is_integer() => {
                resolver.cast(distance, &DataType::Int)?
            }
            _ if is_interval && *key_type != DataType::String => distance,
            _ => {
                let (key, distance) = (key_type.sql(), distance.data_type().sql());
                let message = format!("a RANGE over {key} cannot have a distance in {distance}");
                return Err(mismatch(&message));
            }
        };
        let operator = if is_before == key.descending {
            "+"
        } else {
            "-"
        };
        let edge = resolver.call(operator, vec![key.expr.clone(), distance])?;
        Ok(FrameBound::Value(edge))
    }

    /// Returns the offset of a `ROWS` bound. As in Spark it must fit an int, so adding it to a
    /// row's position cannot overflow.
    pub fn row_distance(&self, rows: &Expr) -> Result<i64> {
        let what = "a number of rows";
        let distance = self
            .resolver
            .constant_integer(rows, "DATATYPE_MISMATCH", what)?;
        match i32::try_from(distance) {
            Ok(_) => Ok(distance),
            Err(_) => Err(mismatch("a number of rows must fit an INT").at(rows.origin())),
        }
    }

    /// Gives the key and the values at the frame's edges one type, which keeps the key's order.
    fn widen_range(&self, key: &mut SortKey, bounds: &mut [FrameBound; 2]) -> Result<()> {
        let edges = bounds.iter_mut().filter_map(|bound| match bound {
            FrameBound::Value(edge) => Some(edge),
            _ => None,
        });
        let exprs: Vec<_> = edges.chain([&mut key.expr]).collect();
        let common = self
            .resolver
            .common_type(exprs.iter().map(|expr| expr.data_type()));
        let common = common.ok_or_else(|| mismatch("the frame's edges share no type"))?;
        for expr in exprs {
            *expr = self.resolver.cast(expr.clone(), &common)?;
        }
        Ok(())
    }
}

/// Ranks and offsets have no use for a frame. Spark accepts only the one that it would assume.
pub(super) fn check_fixed_frame(name: &str, frame: Option<&FrameSpec>) -> Result<()> {
    let is_accepted = frame.is_none_or(|frame| match name {
        "nth_value" => true,
        "lag" | "lead" => false,
        _ => {
            frame.is_range == (name == "cume_dist")
                && matches!(frame.start, Bound::UnboundedPreceding)
                && matches!(frame.end, Bound::CurrentRow)
        }
    });
    match is_accepted {
        true => Ok(()),
        false => Err(Error::plain(format!("`{name}` does not take a frame"))),
    }
}

pub(super) fn mismatch(message: &str) -> Error {
    Error::new("DATATYPE_MISMATCH", message)
}

fn backward_frame() -> Error {
    mismatch("the frame starts after its end")
}
