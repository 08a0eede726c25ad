//! Mermaid: a subgraph for each dataset, with those of its columns that have edges.

use std::collections::BTreeSet;

use super::{arrows, job_names, on_one_line};
use crate::graph::{Graph, Node, Relation};

/// By default Mermaid refuses more than 500 edges. Above this, only datasets are drawn.
const MOST_ARROWS: usize = 500;

pub fn mermaid(graph: &Graph) -> String {
    let mut arrows = arrows(graph);
    if arrows.len() > MOST_ARROWS {
        for ((from, to), relation) in std::mem::take(&mut arrows) {
            let ends = (Node::rows(from.dataset), Node::rows(to.dataset));
            let strongest = arrows.entry(ends).or_insert(relation);
            *strongest = relation.min(*strongest);
        }
    }
    let drawn: BTreeSet<_> = arrows.keys().flat_map(|(from, to)| [*from, *to]).collect();
    let mut text = "flowchart LR\n".to_owned();
    for (position, dataset) in graph.datasets.iter().enumerate() {
        let title = match job_names(graph, &dataset.written_by) {
            jobs if jobs.is_empty() => quoted(&dataset.label),
            jobs => quoted(&format!("{} (job {jobs})", dataset.label)),
        };
        let columns = graph.nodes_of(position).filter(|it| drawn.contains(it));
        let columns = columns.filter_map(|it| {
            Some(format!(
                "    {}[{}]\n",
                id(it),
                quoted(&graph.column(it)?.name)
            ))
        });
        text += &match columns.collect::<String>() {
            columns if columns.is_empty() => format!("  d{position}[{title}]\n"),
            columns => format!("  subgraph d{position}[{title}]\n{columns}  end\n"),
        };
    }
    for ((from, to), relation) in arrows {
        let arrow = match relation {
            Relation::Direct => "-->",
            Relation::Masked => "-->|masked|",
            Relation::Unknown => "==>",
            Relation::Indirect => "-.->",
        };
        text += &format!("  {} {arrow} {}\n", id(from), id(to));
    }
    text
}

fn id(Node { dataset, column }: Node) -> String {
    match column {
        Some(column) => format!("d{dataset}c{column}"),
        None => format!("d{dataset}"),
    }
}

/// Mermaid reads HTML, Markdown and icons in a label, so all but the plainest signs become entities.
fn quoted(text: &str) -> String {
    let text = on_one_line(text);
    let letters: Vec<_> = text.chars().collect();
    let is_in_word = |at: usize| {
        let sides = [at.checked_sub(1), Some(at + 1)];
        sides.iter().all(|it| {
            it.and_then(|it| letters.get(it))
                .is_some_and(|c| c.is_alphanumeric())
        })
    };
    let escape = |(at, c): (usize, &char)| match c {
        '_' | '.' | '-' if is_in_word(at) => c.to_string(),
        c if c.is_alphanumeric() || " /(),".contains(*c) => c.to_string(),
        c => format!("#{};", u32::from(*c)),
    };
    match letters.iter().enumerate().map(escape).collect::<String>() {
        text if text.is_empty() => "\" \"".into(),
        text => format!("\"{text}\""),
    }
}
