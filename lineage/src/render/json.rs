//! Answers as JSON, each one object on one line. `docs/lineage.md` lists the keys.

use serde::Serialize;
use serde_json::json;

use crate::graph::{Diff, Graph, Node, Reached, Trace};

fn line(value: &impl Serialize) -> String {
    crate::printable(&serde_json::to_string(value).unwrap_or_default()) + "\n"
}

pub fn graph(graph: &Graph) -> String {
    line(graph)
}

pub fn diff(diff: &Diff) -> String {
    line(diff)
}

pub fn trace(trace: &Trace) -> String {
    let graph = trace.graph;
    let named = |node: Node| {
        let dataset = &graph.datasets[node.dataset];
        json!({
            "namespace": dataset.id.namespace,
            "name": dataset.id.name,
            "dataset": dataset.label,
            "column": graph.column(node).map(|it| &it.name),
        })
    };
    let reached = |reached: &Reached| {
        let Reached { node, edge, .. } = *reached;
        let made = graph.column(node).and_then(|it| it.derivation.as_ref());
        let mut found = named(node);
        found["relation"] = reached.relation.name().into();
        found["distance"] = reached.distance.into();
        found["expression"] = json!(made.map(|it| &it.expression));
        found["edge"] = json!({
            "from": named(edge.from),
            "to": named(edge.to),
            "job": graph.jobs[edge.job].name,
            "subtype": edge.subtype,
        });
        found
    };
    let reached: Vec<_> = trace.reached.iter().map(reached).collect();
    line(
        &json!({"subject": named(trace.subject), "direction": trace.direction, "reached": reached}),
    )
}
