//! Prints the answer to `why` as a tree: each output row, the steps that it came through, and the
//! first rows of each input behind it.

use tributary_lineage::printable_line;
use tributary_plan::{Comparison, HashMap, HashSet, Named, Plan, Result, Settings, SortKey};

use super::annotate::{Annotator, Link, Target, source_of};
use super::backward::Ancestors;
use super::{InputRow, aggregate, describe_values, int, number, shared};
use crate::run::Computation;
use crate::session::Session;

const OUTPUT_ROWS_SHOWN: usize = 10;
const INPUT_ROWS_SHOWN: usize = 5;

/// An input or a step, by its position in the [`Annotator`].
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum TreeNode {
    Input(usize),
    Step(usize),
}

/// The rows that were found behind the output rows. Both maps are keyed by an output row's tag and
/// a node of its tree.
struct Findings<'a> {
    annotator: &'a Annotator,
    settings: &'a Settings,
    counts: HashMap<(usize, TreeNode), usize>,
    first_rows: HashMap<(usize, TreeNode), Vec<InputRow>>,
}

pub(super) fn describe(session: &Session, plan: &Plan) -> Result<String> {
    let mut annotator = Annotator::default();
    let traced = annotator.trace(plan)?;
    let all = shared(&traced.plan);
    let shown = shared(
        &all.limit(0, Some(OUTPUT_ROWS_SHOWN))
            .numbered(Vec::new(), Vec::new()),
    );
    let ancestors = Ancestors::of(
        &shown,
        &shown.columns()[all.columns().len()],
        &traced.links,
        &annotator,
    );

    let inputs = ancestors.inputs.iter().zip((0..).map(TreeNode::Input));
    let steps = ancestors.steps.iter().zip((0..).map(TreeNode::Step));
    let is_shown = |(_, node): &(_, TreeNode)| !matches!(node, TreeNode::Step(step) if annotator.is_input(*step));
    let nodes: Vec<_> = inputs
        .chain(steps)
        .filter_map(|(rows, node)| Some((rows.as_ref()?, node)))
        .filter(is_shown)
        .collect();
    let count = || aggregate("count", Vec::new()).map(|count| vec![count]);
    // All queries run together, and their results are read below in this same order.
    let mut roots = vec![
        shown.keep(plan.columns()),
        all.aggregate(Vec::new(), count()?),
    ];
    for (rows, node) in &nodes {
        roots.push(rows.aggregate(vec![Named::kept(&rows.columns()[0])], count()?));
        if let TreeNode::Input(input) = node {
            roots.push(annotator.inputs[*input].fetch(&first_of_each_tag(rows)));
        }
    }

    let (run, settings) = (Computation::new(session, &roots)?, session.settings());
    let mut results = (0..roots.len()).map(|root| run.rows(root));
    let mut next = || results.next().unwrap_or(Ok(Vec::new()));
    let (output_rows, total) = (next()?, number(&next()?[0][0]));
    let mut findings = Findings {
        annotator: &annotator,
        settings: &settings,
        counts: HashMap::default(),
        first_rows: HashMap::default(),
    };
    for (_, node) in nodes {
        findings.counts.extend(
            next()?
                .iter()
                .map(|row| ((number(&row[0]), node), number(&row[1]))),
        );
        if let TreeNode::Input(input) = node {
            for row in next()? {
                let rows = findings
                    .first_rows
                    .entry((number(&row[0]), node))
                    .or_default();
                rows.push(annotator.inputs[input].row(row));
            }
        }
    }

    let mut text = String::new();
    for (values, tag) in output_rows.iter().zip(1..) {
        text += &describe_values(&plan.schema(), values, &settings);
        text.push('\n');
        findings.write_sources(&traced.links, tag, "", &mut HashSet::default(), &mut text);
        text.push('\n');
    }
    Ok(match total {
        0 => "no row matches\n".to_owned(),
        1..=OUTPUT_ROWS_SHOWN => text.trim_end().to_owned() + "\n",
        _ => format!(
            "{text}… and {} more matching rows\n",
            total - OUTPUT_ROWS_SHOWN
        ),
    })
}

/// Keeps as many input rows for each tag as the tree shows, in the order of their files.
fn first_of_each_tag(keys: &Plan) -> Plan {
    let [tag, row, file] = [0, 1, 2].map(|at| keys.columns()[at].expr());
    let numbered = keys.numbered(vec![tag], [file, row].map(SortKey::ascending).to_vec());
    let is_first = numbered.columns()[3]
        .expr()
        .compare(Comparison::LessOrEqual, &int(INPUT_ROWS_SHOWN));
    numbered.filter(is_first).keep(keys.columns())
}

impl Annotator {
    /// Whether a step only reads a source. The tree shows that as the input alone.
    fn is_input(&self, step: usize) -> bool {
        source_of(&self.steps[step].original.plan).is_some()
    }

    /// Adds the nearest inputs and steps that these links lead to, which are their children in the
    /// tree.
    fn nodes(&self, links: &[Link], nodes: &mut Vec<TreeNode>) {
        for link in links {
            let node = match &link.target {
                Target::Step(step) if self.is_input(*step) => {
                    self.nodes(&self.steps[*step].links, nodes);
                    None
                }
                Target::Rows(lookup) => {
                    self.nodes(&lookup.traced.links, nodes);
                    None
                }
                Target::Step(step) => Some(TreeNode::Step(*step)),
                Target::Input(input) => Some(TreeNode::Input(*input)),
                Target::Nothing => None,
            };
            nodes.extend(node.filter(|node| !nodes.contains(node)));
        }
    }
}

impl Findings<'_> {
    /// Writes the subtrees behind these links for one output row. A node that has been `seen` is
    /// only named.
    fn write_sources(
        &self,
        links: &[Link],
        tag: usize,
        indent: &str,
        seen: &mut HashSet<TreeNode>,
        text: &mut String,
    ) {
        let mut nodes = Vec::new();
        self.annotator.nodes(links, &mut nodes);
        nodes.retain(|node| self.counts.contains_key(&(tag, *node)));
        for (at, &node) in nodes.iter().enumerate() {
            let (branch, below) = if at + 1 == nodes.len() {
                ("└─", "  ")
            } else {
                ("├─", "│ ")
            };
            let (count, below) = (self.counts[&(tag, node)], format!("{indent}{below} "));
            let name = match node {
                TreeNode::Input(input) => &self.annotator.inputs[input].name,
                TreeNode::Step(step) => &self.annotator.steps[step].original.name,
            };
            *text += &format!("{indent}{branch} {}: ", printable_line(name));
            if !seen.insert(node) {
                *text += "as above\n";
                continue;
            }
            *text += &format!("{count} row{}\n", if count == 1 { "" } else { "s" });
            if let TreeNode::Step(step) = node {
                self.write_sources(&self.annotator.steps[step].links, tag, &below, seen, text);
                continue;
            }
            for row in self.first_rows.get(&(tag, node)).into_iter().flatten() {
                *text += &format!("{below}{}\n", row.describe(self.settings));
            }
            if count > INPUT_ROWS_SHOWN {
                *text += &format!("{below}… and {} more\n", count - INPUT_ROWS_SHOWN);
            }
        }
    }
}
