//! Plans as indented text, root first.

use std::sync::Arc;

use crate::{
    Column, Expr, Frame, FrameBound, Join, JoinKind, Named, Node, Plan, Reference, SortKey, Span,
    SqlWriter, View, WindowCall,
};

/// The roots one after another, then each view that they use, once.
pub fn explain(roots: &[Plan]) -> String {
    Printer::default().trees(roots)
}

impl Plan {
    /// As [`explain`] gives it, without the columns' names. Two plans with the same text give the
    /// same rows from the same sources.
    pub fn canonical_text(&self) -> String {
        let mut printer = Printer::default();
        printer.writer.names.is_anonymous = true;
        printer.trees(std::slice::from_ref(self))
    }
}

#[derive(Default)]
struct Printer {
    text: String,
    writer: SqlWriter,
    views: Vec<Arc<View>>,
}

impl Printer {
    fn trees(mut self, roots: &[Plan]) -> String {
        roots.iter().for_each(|root| self.tree(root, 0));
        let mut printed = 0;
        while let Some(view) = self.views.get(printed).cloned() {
            self.line(0, &format!("View {}", view.name));
            self.tree(&view.plan, 1);
            printed += 1;
        }
        self.text
    }

    fn line(&mut self, depth: usize, line: &str) {
        self.text += &format!("{}{line}\n", "  ".repeat(depth));
    }

    fn tree(&mut self, plan: &Plan, depth: usize) {
        let known_subqueries = self.writer.subqueries.len();
        let line = self.writer.node(plan);
        self.line(depth, &line);
        for index in known_subqueries..self.writer.subqueries.len() {
            self.line(depth + 1, &format!("Subquery {}", index + 1));
            self.tree(&self.writer.subqueries[index].clone(), depth + 2);
        }
        if let Node::Reference(Reference { view, .. }) = plan.node()
            && !self.views.iter().any(|known| Arc::ptr_eq(known, view))
        {
            self.views.push(view.clone());
        }
        for input in plan.inputs() {
            self.tree(input, depth + 1);
        }
    }
}

impl SqlWriter {
    /// One node on one line, without its inputs.
    pub fn node(&mut self, plan: &Plan) -> String {
        match plan.node() {
            Node::Scan(scan) => {
                let columns = self.columns(plan.columns());
                let line = format!("Scan {} [{columns}]", scan.source.describe());
                match scan.filters.as_slice() {
                    [] => line,
                    filters => format!("{line} where {}", self.expr(&Expr::all(filters.to_vec()))),
                }
            }
            Node::Values(values) => {
                let columns = self.columns(plan.columns());
                format!("Values [{columns}] rows={}", values.rows.len())
            }
            Node::Reference(reference) => {
                let columns = self.columns(plan.columns());
                format!("Reference {} [{columns}]", reference.view.name)
            }
            Node::Project(project) => {
                format!("Project {}", self.named(&project.outputs, Self::expr))
            }
            Node::Filter(filter) => format!("Filter {}", self.expr(&filter.predicate)),
            Node::Join(join) => self.join(join),
            Node::Aggregate(aggregate) => {
                let keys = self.named(&aggregate.keys, Self::expr);
                let calls = self.named(&aggregate.aggregates, Self::aggregate);
                format!("Aggregate [{calls}] by [{keys}]")
            }
            Node::Expand(expand) => {
                let columns = self.columns(plan.columns());
                let rows = expand.projections.iter();
                let rows: Vec<_> = rows.map(|row| format!("({})", self.list(row))).collect();
                format!("Expand [{columns}] from {}", rows.join(", "))
            }
            Node::Window(window) => {
                let calls = self.named(&window.calls, Self::window_call);
                let partition = self.list(&window.partition_by);
                let order = self.sort_keys(&window.order_by);
                format!("Window [{calls}] partition by [{partition}] order by [{order}]")
            }
            Node::Generate(generate) => {
                let added = self.columns(&plan.columns()[generate.input.columns().len()..]);
                let outer = if generate.outer { "outer " } else { "" };
                format!(
                    "Generate {outer}[{added}] from {}",
                    self.expr(&generate.list)
                )
            }
            Node::MapRows(map) => {
                let (columns, args) = (self.columns(&map.columns), self.list(&map.args));
                let mut text = format!("MapRows [{columns}] from {}({args})", map.mapper.name);
                if let Some(partitioning) = &map.partitioning {
                    let keys = self.list(&partitioning.keys);
                    let order = self.sort_keys(&partitioning.order_by);
                    text += &format!(" partition by [{keys}] order by [{order}]");
                }
                text
            }
            Node::Sort(sort) => match (self.sort_keys(&sort.keys), sort.limit) {
                (keys, Some(limit)) => format!("Sort {keys} limit {limit}"),
                (keys, None) => format!("Sort {keys}"),
            },
            Node::Limit(_) if plan.origin().is_from_variable() => {
                let written = plan.origin().span().map(Span::as_written);
                format!("Limit {}", written.unwrap_or_default())
            }
            Node::Limit(limit) => {
                let count = limit.count.map_or("all".into(), |count| count.to_string());
                match limit.offset {
                    0 => format!("Limit {count}"),
                    offset => format!("Limit {count} offset {offset}"),
                }
            }
            Node::SetOperation(set) => format!("{:?} [{}]", set.kind, self.columns(&set.columns)),
            Node::Recursion(recursion) => {
                let columns = self.columns(plan.columns());
                format!("Recursion {} [{columns}]", recursion.name)
            }
            Node::PreviousRound(_) => format!("PreviousRound [{}]", self.columns(plan.columns())),
        }
    }

    fn columns(&mut self, columns: &[Column]) -> String {
        let names: Vec<_> = columns.iter().map(|column| self.names.of(column)).collect();
        names.join(", ")
    }

    fn named<T>(&mut self, items: &[Named<T>], write: fn(&mut Self, &T) -> String) -> String {
        let write_item = |item: &Named<T>| {
            let (name, value) = (self.names.of(&item.column), write(self, &item.value));
            if name == value {
                name
            } else {
                format!("{value} AS {name}")
            }
        };
        items.iter().map(write_item).collect::<Vec<_>>().join(", ")
    }

    fn join(&mut self, join: &Join) -> String {
        let kind = match &join.kind {
            JoinKind::Mark(mark) => format!("mark {}", self.names.of(mark)),
            kind => format!("{kind:?}").to_lowercase(),
        };
        match join.condition.conjuncts() {
            [] if join.kind == JoinKind::Inner => "Join cross".to_owned(),
            _ => format!("Join {kind} on {}", self.expr(&join.condition)),
        }
    }

    pub fn sort_keys(&mut self, keys: &[SortKey]) -> String {
        let write = |key: &SortKey| {
            let direction = match (key.descending, key.nulls_first) {
                (false, true) => "",
                (false, false) => " NULLS LAST",
                (true, false) => " DESC",
                (true, true) => " DESC NULLS FIRST",
            };
            self.expr(&key.expr) + direction
        };
        keys.iter().map(write).collect::<Vec<_>>().join(", ")
    }

    /// A window function with its keys, as SQL, and without its frame.
    pub fn over(
        &mut self,
        call: &WindowCall,
        partition_by: &[Expr],
        order_by: &[SortKey],
    ) -> String {
        let function = self.window_function(call);
        let clauses = [
            ("PARTITION BY", self.list(partition_by)),
            ("ORDER BY", self.sort_keys(order_by)),
        ];
        let clauses = clauses.iter().filter(|(_, keys)| !keys.is_empty());
        let clauses: Vec<_> = clauses
            .map(|(words, keys)| format!("{words} {keys}"))
            .collect();
        format!("{function} OVER ({})", clauses.join(" "))
    }

    fn window_call(&mut self, call: &WindowCall) -> String {
        match call {
            WindowCall::Nth { frame, .. } | WindowCall::Aggregate { frame, .. } => {
                format!("{} {}", self.window_function(call), self.frame(frame))
            }
            _ => self.window_function(call),
        }
    }

    fn window_function(&mut self, call: &WindowCall) -> String {
        let nulls = |ignored: bool| if ignored { " IGNORE NULLS" } else { "" };
        match call {
            WindowCall::RowNumber => "row_number()".to_owned(),
            WindowCall::Rank => "rank()".to_owned(),
            WindowCall::DenseRank => "dense_rank()".to_owned(),
            WindowCall::PercentRank => "percent_rank()".to_owned(),
            WindowCall::CumeDist => "cume_dist()".to_owned(),
            WindowCall::Ntile(tiles) => format!("ntile({tiles})"),
            WindowCall::Offset {
                value,
                offset,
                default,
                ignore_nulls,
            } => {
                let name = if *offset < 0 { "lag" } else { "lead" };
                let (value, default) = (self.expr(value), self.expr(default));
                let distance = offset.unsigned_abs();
                format!(
                    "{name}({value}, {distance}, {default}){}",
                    nulls(*ignore_nulls)
                )
            }
            WindowCall::Nth {
                value,
                nth,
                from_end,
                ignore_nulls,
                ..
            } => {
                let value = self.expr(value);
                let call = match (nth, from_end) {
                    (_, true) => format!("last_value({value})"),
                    (1, _) => format!("first_value({value})"),
                    _ => format!("nth_value({value}, {nth})"),
                };
                format!("{call}{}", nulls(*ignore_nulls))
            }
            WindowCall::Aggregate { call, .. } => self.aggregate(call),
        }
    }

    fn frame(&mut self, frame: &Frame) -> String {
        let mut bound = |bound: &FrameBound| match bound {
            FrameBound::Unbounded => "unbounded".to_owned(),
            FrameBound::Rows(rows) => format!("row {rows:+}"),
            FrameBound::Peers => "peers".to_owned(),
            FrameBound::Value(value) => self.expr(value),
        };
        format!("OVER ({} to {})", bound(&frame.start), bound(&frame.end))
    }
}
