//! Graphs and answers as text, JSON and pictures. In each, users' names and SQL stay text.

mod dot;
mod html;
pub mod json;
mod mermaid;
pub mod text;

use std::collections::BTreeMap;

pub use dot::dot;
pub use html::html;
pub use mermaid::mermaid;

use crate::graph::{Edge, Graph, Node, Relation};
use crate::printable;

/// A name on one line, with nothing in it that a terminal or a parser would act on.
fn on_one_line(text: &str) -> String {
    printable(&Vec::from_iter(text.split_whitespace()).join(" "))
}

/// One arrow for each pair of nodes, with its strongest relation. Datasets are joined as wholes only
/// where none of their columns are.
fn arrows(graph: &Graph) -> BTreeMap<(Node, Node), Relation> {
    let is_exact = |edge: &&Edge| edge.from.column.is_some() && edge.relation != Relation::Unknown;
    let mut arrows = BTreeMap::new();
    let mut joined = foldhash::HashSet::default();
    for edge in graph.edges.iter().filter(is_exact) {
        let relation = arrows.entry((edge.from, edge.to)).or_insert(edge.relation);
        *relation = edge.relation.min(*relation);
        joined.insert((edge.from.dataset, edge.to.dataset));
    }
    for Edge {
        from, to, relation, ..
    } in &graph.edges
    {
        if from.dataset != to.dataset && joined.insert((from.dataset, to.dataset)) {
            arrows.insert(
                (Node::rows(from.dataset), Node::rows(to.dataset)),
                *relation,
            );
        }
    }
    arrows
}

fn job_names(graph: &Graph, jobs: &[usize]) -> String {
    let names: Vec<_> = jobs
        .iter()
        .map(|job| graph.jobs[*job].name.as_str())
        .collect();
    names.join(", ")
}
