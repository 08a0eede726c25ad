//! The nullability of a node's columns, from that of its inputs.

use std::rc::Rc;

use super::expressions::{Scope, Visited};
use super::tree::Nullability;
use crate::{Expr, Generate, Join, JoinKind, Node, Plan, SetKind, SetOperation, TableScan};

/// Gives one for each of the plan's columns. A node is visited once, however many others read it.
pub(super) fn of_columns(root: &Plan) -> Rc<[Nullability]> {
    let mut visited = Visited::default();
    // The flag says that all the plans below the node have been visited.
    let mut pending = vec![(root, false)];
    while let Some((plan, is_ready)) = pending.pop() {
        if is_ready {
            let columns = of_node(plan, &visited);
            visited.insert(plan, columns);
        } else if !visited.contains_key(plan) {
            pending.push((plan, true));
            let below = plan.inputs().into_iter().chain(plan.subqueries());
            pending.extend(below.map(|below| (below, false)));
            if let Node::Reference(reference) = plan.node() {
                pending.push((&reference.view.plan, false));
            }
        }
    }
    visited[root].clone()
}

fn of_node(plan: &Plan, visited: &Visited) -> Rc<[Nullability]> {
    let scope = Scope::new(plan, visited);
    let width = plan.columns().len();
    let of_rows = |rows: &[Vec<Expr>]| {
        let column = |at: usize| Nullability::any_of(rows.iter().map(|row| scope.expr(&row[at])));
        // No rows say nothing of the columns, which may stand for those of any table.
        let has_no_rows = rows.is_empty();
        (0..width)
            .map(|at| column(at).or_null_if(has_no_rows))
            .collect()
    };
    match plan.node() {
        Node::Scan(scan) => of_scan(scan),
        Node::Values(values) => of_rows(&values.rows),
        Node::Expand(expand) => of_rows(&expand.projections),
        Node::Reference(reference) => {
            let view = &visited[&reference.view.plan];
            let columns = reference.columns.iter();
            columns.map(|column| view[column.value].clone()).collect()
        }
        Node::Project(project) => {
            let outputs = project.outputs.iter();
            outputs.map(|output| scope.expr(&output.value)).collect()
        }
        Node::Filter(filter) => visited[&filter.input].clone(),
        Node::Sort(sort) => visited[&sort.input].clone(),
        Node::Limit(limit) => visited[&limit.input].clone(),
        Node::Join(join) => of_join(join, visited),
        Node::Aggregate(aggregate) => {
            let keys = aggregate.keys.iter().map(|key| scope.expr(&key.value));
            let calls = aggregate.aggregates.iter();
            let results = calls.map(|call| scope.aggregate(&call.value));
            keys.chain(results).collect()
        }
        Node::Window(window) => {
            let results = window.calls.iter().map(|it| scope.window_call(&it.value));
            let input = visited[&window.input].iter().cloned();
            input.chain(results).collect()
        }
        Node::Generate(generate) => {
            let input = visited[&generate.input].iter().cloned();
            input.chain(generated(generate, &scope)).collect()
        }
        Node::MapRows(map) => {
            let kept = visited[&map.input].iter().filter(|_| map.keeps_input);
            let made = map.mapper.schema.iter().map(Nullability::of_field);
            kept.cloned().chain(made).collect()
        }
        Node::SetOperation(set) => of_set_operation(set, visited),
        Node::Recursion(_) | Node::PreviousRound(_) => vec![Nullability::NULLABLE; width].into(),
    }
}

fn of_scan(scan: &TableScan) -> Rc<[Nullability]> {
    let (schema, is_enforced) = (scan.source.schema(), scan.source.enforces_not_null());
    let column = |&position: &usize| match is_enforced {
        true => Nullability::of_field(&schema[position]),
        false => Nullability::NULLABLE,
    };
    scan.projection.iter().map(column).collect()
}

fn of_join(join: &Join, visited: &Visited) -> Rc<[Nullability]> {
    let (left, right) = (&visited[&join.left], &visited[&join.right]);
    let (pads_left, pads_right) = match join.kind {
        JoinKind::Inner => (false, false),
        JoinKind::Left | JoinKind::Single => (false, true),
        JoinKind::Right => (true, false),
        JoinKind::Full => (true, true),
        JoinKind::Semi | JoinKind::Anti => return left.clone(),
        JoinKind::Mark(_) => {
            return left
                .iter()
                .cloned()
                .chain([Nullability::NULLABLE])
                .collect();
        }
    };
    let left = left.iter().map(|it| it.clone().or_null_if(pads_left));
    let right = right.iter().map(|it| it.clone().or_null_if(pads_right));
    left.chain(right).collect()
}

/// The columns that a generator adds to those of its input.
fn generated(generate: &Generate, scope: &Scope) -> Vec<Nullability> {
    let item = scope.expr(&generate.list).child(0);
    let position = generate.position.iter().map(|_| Nullability::NOT_NULL);
    let items = (0..generate.items.len()).map(|position| match generate.unpack {
        true => item.field(position),
        false => item.clone(),
    });
    let columns = position.chain(items);
    columns.map(|it| it.or_null_if(generate.outer)).collect()
}

fn of_set_operation(set: &SetOperation, visited: &Visited) -> Rc<[Nullability]> {
    let column = |position: usize| {
        let mut inputs = set.inputs.iter().map(|it| visited[it][position].clone());
        match set.kind {
            SetKind::UnionAll => Nullability::any_of(inputs),
            SetKind::Intersect | SetKind::IntersectAll => {
                let nullable = inputs.clone().all(|input| input.nullable);
                Nullability::any_of(inputs).with_nullable(nullable)
            }
            SetKind::Except | SetKind::ExceptAll => inputs.next().unwrap_or(Nullability::NULLABLE),
        }
    };
    (0..set.columns.len()).map(column).collect()
}
