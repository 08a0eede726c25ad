//! The changes between the graphs of two runs, and what each touches.

use std::collections::BTreeSet;
use std::path::Path;

use foldhash::HashMap;
use serde::Serialize;

use super::reach::Paths;
use super::{Dataset, Direction, Edge, Graph, Node, Relation};

#[derive(Debug, Serialize)]
pub struct Change {
    pub kind: ChangeKind,
    /// The dataset's label.
    pub dataset: String,
    pub column: Option<String>,
    pub before: Option<String>,
    pub after: Option<String>,
    pub breaking: bool,
    pub touches: Vec<Touched>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum ChangeKind {
    Output,
    Input,
    Column,
    InputColumn,
    Type,
    InputType,
    Expression,
    Edge,
    Condition,
    Rows,
}

/// A column that is downstream of a change. Without a column, it stands for the dataset's set of
/// rows.
#[derive(Debug, Serialize)]
pub struct Touched {
    pub dataset: String,
    pub column: Option<String>,
    pub relation: Relation,
    pub job: String,
}

/// Pairs each dataset of the old run with its counterpart in the new run. Their paths may differ,
/// for example if they hold a date.
fn pairs(
    old: &Graph,
    new: &Graph,
    has_role: fn(&Dataset) -> bool,
) -> Vec<(Option<usize>, Option<usize>)> {
    let in_role = |graph: &Graph| -> Vec<usize> {
        (0..graph.datasets.len())
            .filter(|it| has_role(&graph.datasets[*it]))
            .collect()
    };
    let (mut olds, mut news, mut pairs) = (in_role(old), in_role(new), Vec::new());
    let likenesses: [fn(&Dataset, &Dataset) -> bool; 2] = [
        |a, b| a.id == b.id,
        |a, b| a.id.name.rsplit('/').next() == b.id.name.rsplit('/').next(),
    ];
    for is_like in likenesses {
        olds.retain(|a| {
            let like = news
                .iter()
                .position(|b| is_like(&old.datasets[*a], &new.datasets[*b]));
            pairs.extend(like.map(|at| (Some(*a), Some(news.remove(at)))));
            like.is_none()
        });
    }
    if olds.len() == news.len() {
        pairs.extend(olds.drain(..).map(Some).zip(news.drain(..).map(Some)));
    }
    pairs.extend(olds.into_iter().map(|it| (Some(it), None)));
    pairs.extend(news.into_iter().map(|it| (None, Some(it))));
    pairs
}

/// Whether the two have the same path from working directories that differ, as CI's and production's do.
fn is_in_other_checkout(old: &Dataset, new: &Dataset) -> bool {
    let [old, new] = [old, new].map(|it| Path::new(&it.label));
    old.is_absolute() && new.is_relative() && old.ends_with(new)
}

/// Lists the changes from `old` to `new`. `graph` is the graph of all jobs, and the part of it that
/// the changes affect is returned too.
pub(super) fn compare(old: &Graph, new: &Graph, graph: &Graph) -> (Vec<Change>, Graph) {
    let inputs = pairs(old, new, |it| it.written_by.is_empty());
    let moved = inputs
        .iter()
        .filter_map(|(a, b)| Some(((*a)?, new.datasets[(*b)?].label.as_str())));
    let mut comparer = Comparer {
        old: sources(old, &moved.collect()),
        new: sources(new, &HashMap::default()),
        graph,
        paths: Paths::new(graph, Direction::Downstream),
        changes: Vec::new(),
        touched: Vec::new(),
    };
    let outputs = pairs(old, new, |it| !it.written_by.is_empty());
    for (kind, pairs) in [(ChangeKind::Output, outputs), (ChangeKind::Input, inputs)] {
        for (a, b) in pairs {
            let (before, after) = (a.map(|it| &old.datasets[it]), b.map(|it| &new.datasets[it]));
            let has_stayed = before
                .zip(after)
                .is_some_and(|(a, b)| is_in_other_checkout(a, b));
            if let Some(dataset) = before.or(after).filter(|_| !has_stayed) {
                let labels = [before, after].map(|it| it.map(|it| it.label.clone()));
                comparer.note(kind, dataset, None, labels);
            }
            if let (Some(before), Some(after)) = (a.zip(before), b.zip(after)) {
                comparer.datasets(before, after);
            }
        }
    }
    (comparer.changes, graph.part(comparer.touched, |_| true))
}

/// The edges into each node, as text. Datasets that were moved go by their new labels.
fn sources(graph: &Graph, moved: &HashMap<usize, &str>) -> HashMap<Node, BTreeSet<String>> {
    let mut sources: HashMap<_, BTreeSet<_>> = HashMap::default();
    for Edge {
        from,
        to,
        relation,
        subtype,
        ..
    } in &graph.edges
    {
        if let Some(column) = graph.column(*from) {
            let dataset = moved
                .get(&from.dataset)
                .copied()
                .unwrap_or(&graph.datasets[from.dataset].label);
            let how = format!("{} {}", relation.name(), subtype.to_lowercase());
            sources.entry(*to).or_default().insert(format!(
                "{dataset}:{} ({})",
                column.name,
                how.trim()
            ));
        }
    }
    sources
}

struct Comparer<'a> {
    old: HashMap<Node, BTreeSet<String>>,
    new: HashMap<Node, BTreeSet<String>>,
    /// The graph of all jobs.
    graph: &'a Graph,
    paths: Paths<'a>,
    changes: Vec<Change>,
    touched: Vec<Node>,
}

impl Comparer<'_> {
    fn datasets(&mut self, (a, before): (usize, &Dataset), (b, after): (usize, &Dataset)) {
        let is_output = !before.written_by.is_empty();
        let (presence, typing) = match is_output {
            true => (ChangeKind::Column, ChangeKind::Type),
            false => (ChangeKind::InputColumn, ChangeKind::InputType),
        };
        let present = |dataset: &Dataset, name: &str| {
            dataset.column(name).filter(|it| !dataset.columns[*it].gone)
        };
        for (i, old) in before.columns.iter().enumerate().filter(|(_, it)| !it.gone) {
            let name = Some(old.name.as_str());
            let Some(j) = present(after, &old.name) else {
                self.note(presence, before, name, [Some(old.data_type.clone()), None]);
                continue;
            };
            let new = &after.columns[j];
            self.note(
                typing,
                before,
                name,
                [old, new].map(|it| Some(it.data_type.clone())),
            );
            if let [Some(old), Some(new)] = [old, new].map(expression) {
                self.note(ChangeKind::Expression, before, name, [Some(old), Some(new)]);
            }
            let nodes = [(a, i), (b, j)].map(|(dataset, it)| Node {
                dataset,
                column: Some(it),
            });
            self.edges(before, name, nodes);
        }
        for new in after
            .columns
            .iter()
            .filter(|it| !it.gone && present(before, &it.name).is_none())
        {
            self.note(
                presence,
                before,
                Some(&new.name),
                [None, Some(new.data_type.clone())],
            );
        }
        let conditions = |it: &Dataset| {
            it.conditions
                .iter()
                .map(|it| on_one_line(&it.expression))
                .collect()
        };
        self.sets(
            ChangeKind::Condition,
            before,
            None,
            &conditions(before),
            &conditions(after),
        );
        self.edges(before, None, [a, b].map(Node::rows));
        if let (Some(old), Some(new)) = (before.rows, after.rows) {
            self.note(
                ChangeKind::Rows,
                before,
                None,
                [old, new].map(|it| Some(it.to_string())),
            );
        }
    }

    fn edges(&mut self, dataset: &Dataset, column: Option<&str>, [a, b]: [Node; 2]) {
        let [old, new] = [self.old.remove(&a), self.new.remove(&b)].map(Option::unwrap_or_default);
        self.sets(ChangeKind::Edge, dataset, column, &old, &new);
    }

    fn sets(
        &mut self,
        kind: ChangeKind,
        dataset: &Dataset,
        column: Option<&str>,
        old: &BTreeSet<String>,
        new: &BTreeSet<String>,
    ) {
        for gone in old.difference(new) {
            self.note(kind, dataset, column, [Some(gone.clone()), None]);
        }
        for added in new.difference(old) {
            self.note(kind, dataset, column, [None, Some(added.clone())]);
        }
    }

    /// Records a change, if the two differ. A change breaks if a reader of the output could no longer
    /// run, or would go on reading a dataset that is no longer written.
    fn note(
        &mut self,
        kind: ChangeKind,
        dataset: &Dataset,
        column: Option<&str>,
        [before, after]: [Option<String>; 2],
    ) {
        use ChangeKind::{
            Column, Condition, Edge, Expression, Input, InputColumn, InputType, Output, Rows, Type,
        };
        if before == after {
            return;
        }
        let touches = match kind {
            Output | Column | Type | Expression | Edge | Condition => {
                self.touches(kind, dataset, column)
            }
            Input | InputColumn | InputType | Rows => Vec::new(),
        };
        let breaking = match kind {
            Output => {
                after.is_none()
                    || before.is_some() && touches.iter().any(|it| self.is_named_by(it, dataset))
            }
            Column => after.is_none(),
            Type => true,
            _ => false,
        };
        self.changes.push(Change {
            kind,
            dataset: dataset.label.clone(),
            column: column.map(String::from),
            before,
            after,
            breaking,
            touches,
        });
    }

    /// Whether the job reads this dataset by its exact name, rather than through a folder or
    /// pattern that would also cover its counterpart in the new run.
    fn is_named_by(&self, touched: &Touched, dataset: &Dataset) -> bool {
        let reads = |it: &Dataset| {
            it.read_by
                .iter()
                .any(|job| self.graph.jobs[*job].name == touched.job)
        };
        let is_around =
            |it: &Dataset| it.id != dataset.id && super::build::covers(&it.id, &dataset.id);
        let mut read = self.graph.datasets.iter().filter(|it| reads(it));
        read.clone().any(|it| it.id == dataset.id) && !read.any(is_around)
    }

    fn touches(
        &mut self,
        kind: ChangeKind,
        dataset: &Dataset,
        column: Option<&str>,
    ) -> Vec<Touched> {
        let graph = self.graph;
        let Some(known) = graph.datasets.iter().position(|it| it.id == dataset.id) else {
            return Vec::new();
        };
        let starts = match column.map(|name| graph.datasets[known].column(name)) {
            Some(None) => Vec::new(),
            Some(column) => vec![Node {
                dataset: known,
                column,
            }],
            None if kind == ChangeKind::Output => graph.nodes_of(known).collect(),
            None => vec![Node::rows(known)],
        };
        let reached = self.paths.from(&starts, Relation::Indirect);
        self.touched
            .extend(starts.into_iter().chain(reached.iter().map(|it| it.node)));
        let touched = reached.iter().map(|it| Touched {
            dataset: graph.datasets[it.node.dataset].label.clone(),
            column: graph.column(it.node).map(|it| it.name.clone()),
            relation: it.relation,
            job: graph.jobs[it.edge.job].name.clone(),
        });
        touched.collect()
    }
}

/// Returns a column's expression together with those of the computed columns that it uses, since a
/// change in those changes the value too.
fn expression(column: &super::Column) -> Option<String> {
    let made = column.derivation.as_ref()?;
    let via = made
        .via
        .iter()
        .map(|it| format!("; {} = {}", it.name, it.expression));
    Some(on_one_line(&format!(
        "{}{}",
        made.expression,
        via.collect::<String>()
    )))
}

fn on_one_line(sql: &str) -> String {
    sql.split_whitespace().collect::<Vec<_>>().join(" ")
}
