//! Describes the columns of a state, in words that a checkpoint stores and compares.
//! The words must stay the same from release to release, so they contain no printed SQL, and no
//! name that the query gives.

use std::collections::BTreeSet;

use tributary_plan::{
    Column, ColumnId, ColumnLineage, DataType, EdgeKind, Edges, Expr, HashMap, Named, Node, Plan,
    Value, text,
};

use super::partial::state_type;

/// Describes each of an aggregate's columns by its function, the input columns that it is computed
/// from and the type of its state, as in `sum(amount): struct<_0:double>`.
pub(super) fn describe_columns(written: &Plan) -> HashMap<ColumnId, String> {
    let Node::Aggregate(aggregate) = written.node() else {
        return HashMap::default();
    };
    let lineage = ColumnLineage::of(written);
    let mut sources = lineage
        .columns
        .iter()
        .map(|edges| input_columns(edges, EdgeKind::is_direct));
    let mut described: Vec<(String, Vec<&Expr>)> = Vec::new();
    for (key, mut parts) in aggregate.keys.iter().zip(&mut sources) {
        parts.extend(window_lengths(&aggregate.input, &key.value));
        let description = format!("key({}): {}", parts.join(", "), key.column.data_type);
        described.push((description, vec![&key.value]));
    }
    for (Named { value: call, .. }, mut parts) in aggregate.aggregates.iter().zip(sources) {
        // Constant arguments, such as the precision of a sketch, are part of the description.
        parts.extend(call.args.iter().skip(1).filter_map(constant));
        let (name, state) = (&call.function.name, state_type(&call.function));
        let description = format!("{name}({}): {state}", parts.join(", "));
        described.push((description, call.exprs().collect()));
    }
    // Columns with the same description get their conditions and constants added to it. Otherwise
    // one could be given the other's state after a restart.
    let distinct = described
        .iter()
        .zip(&lineage.columns)
        .map(|((description, exprs), edges)| {
            if described
                .iter()
                .filter(|(other, _)| other == description)
                .count()
                == 1
            {
                return description.clone();
            }
            let mut parts = input_columns(edges, |kind| kind == EdgeKind::Conditional);
            exprs
                .iter()
                .for_each(|expr| expr.walk(&mut |part| parts.extend(constant(part))));
            format!("{description} with ({})", parts.join(", "))
        });
    written
        .columns()
        .iter()
        .map(|column| column.id)
        .zip(distinct)
        .collect()
}

/// Describes each column of rows that a state keeps as they are, as in `amount: double`.
pub(super) fn describe_rows(written: &Plan) -> Vec<String> {
    let lineage = ColumnLineage::of(written);
    let describe = |(edges, column): (&Edges, &Column)| {
        let sources = input_columns(edges, EdgeKind::is_direct);
        format!("{}: {}", sources.join(", "), column.data_type)
    };
    lineage
        .columns
        .iter()
        .zip(written.columns())
        .map(describe)
        .collect()
}

fn input_columns(edges: &Edges, is_wanted: fn(EdgeKind) -> bool) -> Vec<String> {
    let wanted = edges.keys().filter(|edge| is_wanted(edge.kind));
    let paths = wanted.map(|edge| [std::slice::from_ref(&edge.column), &edge.path].concat());
    let names: BTreeSet<_> = paths.map(|path| path.join(".").to_lowercase()).collect();
    names.into_iter().collect()
}

/// The text of a literal. The value of a variable is left out, since it may be a secret.
fn constant(expr: &Expr) -> Option<String> {
    let (value, zone) = (expr.as_literal()?, jiff::tz::TimeZone::UTC);
    (!expr.is_variable()).then(|| text::format_value(value, expr.data_type(), &zone))
}

/// If `key` reads a time window, gives the constants that define the windows in `input`, such as
/// their length and slide, in microseconds.
fn window_lengths(input: &Plan, key: &Expr) -> Vec<String> {
    let mut reads_window = false;
    key.for_each_column(&mut |column| {
        if let DataType::Struct(fields) = &column.data_type {
            reads_window |= fields.iter().map(|it| &*it.name).eq(["start", "end"]);
        }
    });
    let mut lengths = BTreeSet::new();
    input.walk_with_views(&mut |plan| {
        let Node::Project(project) = plan.node() else {
            return;
        };
        let outputs = project.outputs.iter();
        for window in outputs.filter(|it| reads_window && &*it.column.name == "window") {
            window.value.walk(&mut |part| {
                lengths.extend(part.as_literal().and_then(Value::as_integer));
            });
        }
    });
    lengths.into_iter().map(|it| format!("{it} µs")).collect()
}
