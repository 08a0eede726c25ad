//! Links each row of a window to the rows in its frames. The rows are numbered within their
//! partition, so a frame can be stored as the least and the greatest number in it.

use tributary_plan::{
    Comparison, Expr, Frame, FrameBound, Named, Node, Plan, Result, Window, WindowCall,
};

use super::{Traced, parameters_for};
use crate::provenance::{aggregate, pairwise, shared};

pub(super) fn trace(window: &Window, input: Traced) -> Result<Traced> {
    // The numbering is computed once, so that rows that tie keep their numbers in the lookups.
    let numbered = shared(
        &input
            .plan
            .numbered(window.partition_by.clone(), window.order_by.clone()),
    );
    let number = numbered.columns()[numbered.columns().len() - 1].expr();
    let mut frames: Vec<Frame> = Vec::new();
    for frame in window.calls.iter().map(|call| frame_of(&call.value)) {
        if !frames.contains(&frame) {
            frames.push(frame);
        }
    }
    let mut calls = window.calls.clone();
    for (frame, edge) in frames
        .iter()
        .flat_map(|frame| [(frame, "min"), (frame, "max")])
    {
        let Named {
            column,
            value: call,
        } = aggregate(edge, vec![number.clone()])?;
        let value = WindowCall::Aggregate {
            call,
            frame: frame.clone(),
        };
        calls.push(Named { column, value });
    }
    let edges: Vec<Expr> = calls[window.calls.len()..]
        .iter()
        .map(|call| call.column.expr())
        .collect();
    let mut traced = Traced {
        plan: Plan::new(Node::Window(Window {
            input: numbered.clone(),
            calls,
            ..window.clone()
        })),
        links: input.links.clone(),
    };
    for edges in edges.chunks(2) {
        let (parameters, columns) = parameters_for(&[edges, &window.partition_by].concat());
        let in_frame = Expr::all([
            pairwise(
                Comparison::NullSafeEqual,
                &window.partition_by,
                &columns[2..],
            ),
            number.compare(Comparison::GreaterOrEqual, &columns[0].expr()),
            number.compare(Comparison::LessOrEqual, &columns[1].expr()),
        ]);
        let rows = Traced {
            plan: numbered.filter(in_frame),
            links: input.links.clone(),
        };
        traced.link_to(rows, parameters);
    }
    Ok(traced)
}

/// Gives the frame of the rows that a call's value depends on, even for a function that takes no
/// frame in SQL.
fn frame_of(call: &WindowCall) -> Frame {
    use FrameBound::{Rows, Unbounded};
    let (start, end) = match call {
        WindowCall::Nth { frame, .. } | WindowCall::Aggregate { frame, .. } => {
            return frame.clone();
        }
        WindowCall::RowNumber | WindowCall::Rank | WindowCall::DenseRank => (Unbounded, Rows(0)),
        WindowCall::PercentRank | WindowCall::CumeDist | WindowCall::Ntile(_) => {
            (Unbounded, Unbounded)
        }
        WindowCall::Offset {
            offset,
            ignore_nulls: false,
            ..
        } => (Rows(*offset), Rows(*offset)),
        WindowCall::Offset { offset: ..0, .. } => (Unbounded, Rows(0)),
        WindowCall::Offset { .. } => (Rows(0), Unbounded),
    };
    Frame { start, end }
}
