//! The join graph: a tree of joins taken apart into relations and the conditions between them, and
//! put together again in another order.
//!
//! Inner joins may be done in any order. The right side of a left, semi, anti or mark join is an
//! [`Attachment`]: it keeps its own kind and condition, and may be joined to any set of relations
//! that has the columns of that condition.

use tributary_plan::{
    Column, ColumnId, Comparison, Expr, HashMap, Join, JoinKind, Named, Node, Plan,
};

use crate::rules::is_harmless;

/// A set of relations, as a bit for each.
pub(super) type Relations = u64;

/// A tree with more relations than this is ordered in parts.
const MOST_RELATIONS: usize = 60;
const MOST_CLASSES: usize = 128;

#[derive(Default)]
pub(super) struct Graph {
    pub relations: Vec<Relation>,
    /// Equivalence classes: columns that are all equal, each with its relation.
    pub classes: Vec<Vec<(usize, Column)>>,
    /// The other conjuncts, in their written order, since an earlier one may keep a later one from
    /// rows on which that would fail.
    pub predicates: Vec<Predicate>,
    owners: HashMap<ColumnId, usize>,
    /// The columns that projections between the joins renamed, each with the column that it stands
    /// for.
    renames: HashMap<ColumnId, Expr>,
    joins: usize,
}

pub(super) struct Relation {
    pub plan: Plan,
    pub attachment: Option<Attachment>,
}

pub(super) struct Attachment {
    pub kind: JoinKind,
    pub condition: Expr,
    pub needs: Relations,
}

pub(super) struct Predicate {
    pub expr: Expr,
    /// The relations that must be joined before it is applied. If it can fail, they are all those
    /// that were joined where it was written, since those joins kept rows from it.
    pub needs: Relations,
}

/// An order of joins.
pub(super) enum Tree {
    Relation(usize),
    Join(Box<Tree>, Box<Tree>),
}

fn is_movable(join: &Join) -> bool {
    match join.kind {
        JoinKind::Inner => join.condition.is_deterministic(),
        JoinKind::Left | JoinKind::Semi | JoinKind::Anti | JoinKind::Mark(_) => {
            is_harmless(&join.condition)
        }
        JoinKind::Right | JoinKind::Full | JoinKind::Single => false,
    }
}

/// Whether the plan is a join that can be reordered, or a filter or a renaming above one.
fn is_part_of_graph(plan: &Plan) -> bool {
    match plan.node() {
        Node::Join(join) => is_movable(join),
        Node::Filter(filter) => {
            filter.predicate.is_deterministic() && is_part_of_graph(&filter.input)
        }
        Node::Project(project) => {
            project
                .outputs
                .iter()
                .all(|output| output.value.as_column().is_some())
                && is_part_of_graph(&project.input)
        }
        _ => false,
    }
}

impl Graph {
    /// The graph of the joins at the top of `plan`. `None` if it has too few relations to have an
    /// order to choose.
    pub fn of(plan: &Plan) -> Option<Self> {
        let mut graph = Self::default();
        if is_part_of_graph(plan) {
            graph.add(plan);
        }
        (graph.relations.len() > 2).then_some(graph)
    }

    fn add(&mut self, plan: &Plan) -> Relations {
        match plan.node() {
            _ if self.joins + 1 == MOST_RELATIONS || !is_part_of_graph(plan) => {
                self.add_relation(plan, None)
            }
            Node::Join(join) if join.kind == JoinKind::Inner => {
                self.joins += 1;
                let scope = self.add(&join.left) | self.add(&join.right);
                self.add_conjuncts(&join.condition, scope)
            }
            Node::Join(join) => {
                self.joins += 1;
                let left = self.add(&join.left);
                let condition = join.condition.substitute(&self.renames);
                let needs = match self.read_by(&condition) {
                    0 => left,
                    needs => needs,
                };
                if let JoinKind::Mark(mark) = &join.kind {
                    self.owners.insert(mark.id, self.relations.len());
                }
                let kind = join.kind.clone();
                left | self.add_relation(
                    &join.right,
                    Some(Attachment {
                        kind,
                        condition,
                        needs,
                    }),
                )
            }
            Node::Filter(filter) => {
                let scope = self.add(&filter.input);
                self.add_conjuncts(&filter.predicate, scope)
            }
            Node::Project(project) => {
                let scope = self.add(&project.input);
                let renamed = project.outputs.iter().filter(|output| !output.is_kept());
                let renamed = renamed
                    .map(|output| (output.column.id, output.value.substitute(&self.renames)));
                self.renames.extend(renamed.collect::<Vec<_>>());
                scope
            }
            _ => self.add_relation(plan, None),
        }
    }

    fn add_relation(&mut self, plan: &Plan, attachment: Option<Attachment>) -> Relations {
        let at = self.relations.len();
        self.owners
            .extend(plan.columns().iter().map(|column| (column.id, at)));
        let plan = plan.clone();
        self.relations.push(Relation { plan, attachment });
        1 << at
    }

    fn add_conjuncts(&mut self, predicate: &Expr, scope: Relations) -> Relations {
        for expr in predicate.substitute(&self.renames).conjuncts() {
            if self.add_to_class(expr).is_none() {
                let read = self.read_by(expr);
                let needs = if expr.can_fail() || read == 0 {
                    scope
                } else {
                    read
                };
                let expr = expr.clone();
                self.predicates.push(Predicate { expr, needs });
            }
        }
        scope
    }

    fn add_to_class(&mut self, conjunct: &Expr) -> Option<()> {
        let (a, Comparison::Equal, b) = conjunct.as_comparison()? else {
            return None;
        };
        let member = |side: &Expr| {
            let column = side.as_column()?;
            let owner = *self.owners.get(&column.id)?;
            self.relations[owner]
                .attachment
                .is_none()
                .then(|| (owner, column.clone()))
        };
        let mut merged = vec![member(a)?, member(b)?];
        if merged[0] == merged[1] || self.classes.len() == MOST_CLASSES {
            return None;
        }
        let joined = merged.clone();
        for class in self.classes.extract_if(.., |class| {
            joined.iter().any(|member| class.contains(member))
        }) {
            merged.extend(class.into_iter().filter(|member| !joined.contains(member)));
        }
        self.classes.push(merged);
        Some(())
    }

    pub fn read_by(&self, expr: &Expr) -> Relations {
        let owners = expr
            .column_ids()
            .into_iter()
            .filter_map(|id| self.owners.get(&id));
        owners.fold(0, |read, owner| read | 1 << owner)
    }

    /// The predicates that can first be applied when these two sets are joined.
    pub fn predicates_between(
        &self,
        a: Relations,
        b: Relations,
    ) -> impl Iterator<Item = (usize, &Predicate)> {
        let is_new = move |(_, predicate): &(usize, &Predicate)| {
            let is_within = |set: Relations| predicate.needs & !set == 0;
            is_within(a | b) && !is_within(a) && !is_within(b)
        };
        self.predicates.iter().enumerate().filter(is_new)
    }

    /// The joins in the tree's order, with the columns of `original`.
    pub fn to_plan(&self, tree: &Tree, original: &Plan) -> Plan {
        let output = |column: &Column| Named {
            column: column.clone(),
            value: column.expr().substitute(&self.renames),
        };
        self.build(tree)
            .0
            .project(original.columns().iter().map(output).collect())
    }

    fn build(&self, tree: &Tree) -> (Plan, Relations) {
        let ((left, left_set), right_tree) = match tree {
            Tree::Relation(at) => return (self.build_relation(*at), 1 << at),
            Tree::Join(left, right) => (self.build(left), right),
        };
        let exprs = |right_set| {
            self.predicates_between(left_set, right_set)
                .map(|(_, predicate)| predicate.expr.clone())
        };
        if let Tree::Relation(at) = **right_tree
            && let Relation {
                plan,
                attachment: Some(attachment),
            } = &self.relations[at]
        {
            let joined = left.join(attachment.kind.clone(), plan, attachment.condition.clone());
            let own = self.predicates.iter().filter(|predicate| {
                predicate.needs >> at & 1 == 1 && predicate.needs & !(left_set | 1 << at) == 0
            });
            let own = own.map(|predicate| predicate.expr.clone());
            return (joined.filter(Expr::all(own)), left_set | 1 << at);
        }
        let (right, right_set) = self.build(right_tree);
        let equality = |class: &Vec<(usize, Column)>| {
            let member = |set: Relations| {
                let (_, column) = class.iter().find(|(owner, _)| set >> owner & 1 == 1)?;
                Some(column.expr())
            };
            Some(member(left_set)?.compare(Comparison::Equal, &member(right_set)?))
        };
        let condition = Expr::all(
            self.classes
                .iter()
                .filter_map(equality)
                .chain(exprs(right_set)),
        );
        (
            left.join(JoinKind::Inner, &right, condition),
            left_set | right_set,
        )
    }

    /// One relation, filtered by the conjuncts that read no other.
    fn build_relation(&self, at: usize) -> Plan {
        let mut conjuncts = Vec::new();
        for class in &self.classes {
            let own: Vec<Expr> = class
                .iter()
                .filter(|(owner, _)| *owner == at)
                .map(|(_, column)| column.expr())
                .collect();
            conjuncts.extend(
                own.windows(2)
                    .map(|pair| pair[0].compare(Comparison::Equal, &pair[1])),
            );
        }
        let own = self
            .predicates
            .iter()
            .filter(|predicate| predicate.needs == 1 << at);
        conjuncts.extend(own.map(|predicate| predicate.expr.clone()));
        self.relations[at].plan.filter(Expr::all(conjuncts))
    }
}
