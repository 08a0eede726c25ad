//! What lies upstream or downstream of a column, through any number of jobs.

use std::collections::VecDeque;

use foldhash::{HashMap, HashSet};
use serde::Serialize;

use super::{Edge, Graph, Node, Subject};

/// How one node affects another, from the strongest way to the weakest. A path has the relation of
/// its weakest edge, and of several paths the strongest counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Relation {
    /// The value is copied or computed from it.
    Direct,
    /// The value is computed from it, but through a hash, a mask or a count.
    Masked,
    /// Through a job that records no column lineage, so it may be direct.
    Unknown,
    /// It decides which value is taken, or which rows there are.
    Indirect,
}

impl Relation {
    pub fn name(self) -> &'static str {
        match self {
            Self::Direct => "direct",
            Self::Masked => "masked",
            Self::Unknown => "unknown",
            Self::Indirect => "indirect",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    Upstream,
    Downstream,
}

#[derive(Clone, Debug)]
pub struct Reached<'a> {
    pub node: Node,
    pub relation: Relation,
    /// How many jobs lie on the path.
    pub distance: usize,
    /// The edge by which the path reaches this node.
    pub edge: &'a Edge,
}

/// The answer to `upstream` or `impact`.
pub struct Trace<'a> {
    pub graph: &'a Graph,
    pub subject: Subject,
    pub direction: Direction,
    pub only_direct: bool,
    /// What was reached, grouped by dataset, with the nearest first.
    pub reached: Vec<Reached<'a>>,
}

/// The edges that leave each node in one direction.
pub(super) struct Paths<'a> {
    direction: Direction,
    leaving: HashMap<Node, Vec<&'a Edge>>,
}

impl Direction {
    /// Returns an edge's two ends, in the order in which a search in this direction meets them.
    pub fn ends(self, edge: &Edge) -> (Node, Node) {
        match self {
            Self::Upstream => (edge.to, edge.from),
            Self::Downstream => (edge.from, edge.to),
        }
    }
}

impl<'a> Paths<'a> {
    pub fn new(graph: &'a Graph, direction: Direction) -> Self {
        let mut leaving: HashMap<_, Vec<_>> = HashMap::default();
        for edge in &graph.edges {
            leaving
                .entry(direction.ends(edge).0)
                .or_default()
                .push(edge);
        }
        Self { direction, leaving }
    }

    /// Searches breadth first once for each relation, each time through weaker edges too.
    pub fn from(&self, starts: &[Node], weakest: Relation) -> Vec<Reached<'a>> {
        use Relation::{Direct, Indirect, Masked, Unknown};
        let mut seen: HashSet<_> = starts.iter().copied().collect();
        let mut reached: Vec<Reached> = Vec::new();
        for relation in [Direct, Masked, Unknown, Indirect]
            .into_iter()
            .filter(|it| *it <= weakest)
        {
            let mut pending: VecDeque<_> = starts.iter().map(|node| (*node, 0)).collect();
            pending.extend(reached.iter().map(|it| (it.node, it.distance)));
            // A column's values also depend on whatever decides which rows its dataset has.
            if relation == Indirect && self.direction == Direction::Upstream {
                pending.extend(starts.iter().map(|it| (Node::rows(it.dataset), 0)));
            }
            while let Some((near, distance)) = pending.pop_front() {
                for &edge in self.leaving.get(&near).into_iter().flatten() {
                    let node = self.direction.ends(edge).1;
                    if edge.relation <= relation && seen.insert(node) {
                        let distance = distance + usize::from(node.dataset != near.dataset);
                        reached.push(Reached {
                            node,
                            relation,
                            distance,
                            edge,
                        });
                        pending.push_back((node, distance));
                    }
                }
            }
        }
        let mut nearest: HashMap<usize, usize> = HashMap::default();
        for Reached { node, distance, .. } in &reached {
            let known = nearest.entry(node.dataset).or_insert(*distance);
            *known = (*known).min(*distance);
        }
        reached.sort_by_key(|it| {
            (
                nearest[&it.node.dataset],
                it.node.dataset,
                it.relation,
                it.node,
            )
        });
        reached
    }
}

impl Graph {
    /// With `only_direct`, what is known to be indirect is left out.
    pub fn trace(&self, subject: Subject, direction: Direction, only_direct: bool) -> Trace<'_> {
        let weakest = if only_direct {
            Relation::Unknown
        } else {
            Relation::Indirect
        };
        let mut reached = Paths::new(self, direction).from(&self.starts(subject), weakest);
        if direction == Direction::Upstream {
            // A dataset's set of rows is listed only if none of its columns is, since it would
            // otherwise add nothing.
            let columns = reached.iter().filter(|it| it.node.column.is_some());
            let mut named: HashSet<_> = columns.map(|it| it.node.dataset).collect();
            named.insert(subject.dataset);
            reached.retain(|it| it.node.column.is_some() || !named.contains(&it.node.dataset));
        }
        Trace {
            graph: self,
            subject,
            direction,
            only_direct,
            reached,
        }
    }

    pub(super) fn starts(&self, subject: Subject) -> Vec<Node> {
        match subject.column {
            Some(_) => vec![subject],
            None => self.nodes_of(subject.dataset).collect(),
        }
    }
}

impl Trace<'_> {
    /// The subject and what was reached, as a graph to draw.
    pub fn part(&self) -> Graph {
        let nodes = self.graph.starts(self.subject).into_iter();
        let nodes = nodes.chain(self.reached.iter().map(|it| it.node));
        self.graph.part(nodes, |edge| {
            !self.only_direct || edge.relation < Relation::Indirect
        })
    }
}
