//! Window functions and their frames.

use crate::{AggregateCall, Expr};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum WindowCall {
    /// Its result is an int, as are those of `Rank`, `DenseRank` and `Ntile`.
    RowNumber,
    Rank,
    DenseRank,
    /// Its result is a double, as is that of `CumeDist`.
    PercentRank,
    CumeDist,
    Ntile(usize),
    /// `lead`, or with a negative offset `lag`. `default` has the type of `value`.
    Offset {
        value: Expr,
        offset: i64,
        default: Expr,
        ignore_nulls: bool,
    },
    /// `first_value`, `nth_value` and, counting from the frame's end, `last_value`. `nth` is from 1.
    Nth {
        value: Expr,
        nth: usize,
        from_end: bool,
        ignore_nulls: bool,
        frame: Frame,
    },
    /// An aggregate function over a frame. The call is never `DISTINCT`.
    Aggregate {
        call: AggregateCall,
        frame: Frame,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    pub start: FrameBound,
    pub end: FrameBound,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum FrameBound {
    /// The partition's first row as a start, and its last as an end.
    Unbounded,
    /// `ROWS`: this many rows after the current one, or before it if negative.
    Rows(i64),
    /// `RANGE ... CURRENT ROW`: the first or last row that ties with the current one.
    Peers,
    /// `RANGE` with a distance: the value of the one order key at which the frame starts or ends,
    /// such as `day - 7`, computed from the current row. It has the key's type.
    Value(Expr),
}

impl Frame {
    fn exprs(&self) -> impl Iterator<Item = &Expr> {
        [&self.start, &self.end]
            .into_iter()
            .filter_map(|bound| match bound {
                FrameBound::Value(expr) => Some(expr),
                _ => None,
            })
    }

    fn map_exprs(&self, map: &mut dyn FnMut(&Expr) -> Expr) -> Self {
        let mut map_bound = |bound: &FrameBound| match bound {
            FrameBound::Value(expr) => FrameBound::Value(map(expr)),
            other => other.clone(),
        };
        Self {
            start: map_bound(&self.start),
            end: map_bound(&self.end),
        }
    }
}

impl WindowCall {
    pub fn exprs(&self) -> Vec<&Expr> {
        match self {
            Self::Offset { value, default, .. } => vec![value, default],
            Self::Nth { value, frame, .. } => [value].into_iter().chain(frame.exprs()).collect(),
            Self::Aggregate { call, frame } => call.exprs().chain(frame.exprs()).collect(),
            Self::RowNumber
            | Self::Rank
            | Self::DenseRank
            | Self::PercentRank
            | Self::CumeDist
            | Self::Ntile(_) => Vec::new(),
        }
    }

    pub fn map_exprs(&self, map: &mut dyn FnMut(&Expr) -> Expr) -> Self {
        let mut call = self.clone();
        match &mut call {
            Self::Offset { value, default, .. } => (*value, *default) = (map(value), map(default)),
            Self::Nth { value, frame, .. } => (*value, *frame) = (map(value), frame.map_exprs(map)),
            Self::Aggregate { call, frame } => {
                (*call, *frame) = (call.map_exprs(map), frame.map_exprs(map))
            }
            Self::RowNumber
            | Self::Rank
            | Self::DenseRank
            | Self::PercentRank
            | Self::CumeDist
            | Self::Ntile(_) => {}
        }
        call
    }
}
