//! Graphviz: a table for each dataset, with a port for each column.

use super::{arrows, job_names, on_one_line};
use crate::graph::{Graph, Node, Relation};

const HEAD: &str = r##"digraph lineage {
  graph [rankdir=LR, ranksep=1.2, nodesep=0.4]
  node [shape=plain, fontname="Helvetica", fontsize=11]
  edge [color="#3b6fe0", arrowsize=0.6]
"##;

pub fn dot(graph: &Graph) -> String {
    let mut text = HEAD.to_owned();
    for (position, dataset) in graph.datasets.iter().enumerate() {
        let mut title = format!("<b>{}</b>", escaped(&dataset.label));
        if !dataset.written_by.is_empty() {
            title += &format!(
                "<br/>job {}",
                escaped(&job_names(graph, &dataset.written_by))
            );
        }
        text += &format!(
            "  d{position} [label=<<table border=\"0\" cellborder=\"1\" cellspacing=\"0\" cellpadding=\"4\" color=\"#c5cbd6\">\n    \
             <tr><td port=\"rows\" bgcolor=\"#eef1f6\">{title}</td></tr>\n"
        );
        for (position, column) in dataset.columns.iter().enumerate() {
            // A struct's fields would make the table as wide as the page.
            let data_type = column.data_type.split('<').next().unwrap_or_default();
            let (name, data_type) = (escaped(&column.name), escaped(data_type));
            text += &format!(
                "    <tr><td port=\"c{position}\" align=\"left\">{name}  <font color=\"#6b7486\">{data_type}</font></td></tr>\n"
            );
        }
        text += "  </table>>]\n";
    }
    for ((from, to), relation) in arrows(graph) {
        let style = match relation {
            Relation::Direct => "",
            Relation::Masked => " [color=\"#8b5cd6\", arrowhead=odot]",
            Relation::Unknown => " [color=\"#9aa3b2\", style=bold]",
            Relation::Indirect => " [color=\"#9aa3b2\", style=dashed]",
        };
        text += &format!("  {}:e -> {}:w{style}\n", port(from), port(to));
    }
    text + "}\n"
}

fn port(Node { dataset, column }: Node) -> String {
    match column {
        Some(column) => format!("d{dataset}:c{column}"),
        None => format!("d{dataset}:rows"),
    }
}

/// Graphviz refuses a tag with nothing in it, and reads `\N` as the node's name.
fn escaped(text: &str) -> String {
    let escape = |c: char| match c {
        '&' | '<' | '>' | '"' | '\'' | '[' | ']' => format!("&#{};", u32::from(c)),
        '\\' => r"\\".into(),
        c => c.into(),
    };
    let text: String = on_one_line(text).chars().map(escape).collect();
    if text.is_empty() { " ".into() } else { text }
}
