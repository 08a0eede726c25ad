//! INTERSECT is a semi join and EXCEPT an anti join, in which nulls are equal.
//! With ALL, each copy of a row is numbered, and matches only the other side's copy of that number.

use tributary_plan::{Column, Expr, JoinKind, Node, Plan, SetKind};

use super::same_values;

pub(crate) fn set_operations(plan: &Plan) -> Option<Plan> {
    let Node::SetOperation(set) = plan.node() else {
        return None;
    };
    let (kind, keeps_copies) = match set.kind {
        SetKind::UnionAll => return None,
        SetKind::Intersect => (JoinKind::Semi, false),
        SetKind::IntersectAll => (JoinKind::Semi, true),
        SetKind::Except => (JoinKind::Anti, false),
        SetKind::ExceptAll => (JoinKind::Anti, true),
    };
    let side = |input: &Plan| match keeps_copies {
        true => input.numbered(
            input.columns().iter().map(Column::expr).collect(),
            Vec::new(),
        ),
        false => input.distinct(),
    };
    let (left, right) = (side(&set.inputs[0]), side(&set.inputs[1]));
    let condition = Expr::all(same_values(left.columns(), right.columns()));
    let joined = left.join(kind, &right, condition).at(plan.origin());
    Some(joined.renamed(&set.columns))
}
