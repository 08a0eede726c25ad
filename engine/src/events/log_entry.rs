//! The log entry: each action's resolved plan as one line of JSON, in the form of
//! SparkDataLineageCapture. `docs/lineage.md` lists the keys.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value as Json, json};
use tributary_lineage::{Redactor, RunEvent};
use tributary_plan::{
    Aggregate, Column, Comparison, DataType, Expr, HashSet, Join, JoinKind, Named, Node, Notation,
    Op, Plan, Reference, SetKind, SortKey, Source, SqlWriter, Value, View, type_json,
};

use super::spark_types::{capitalized, class_name};
use crate::output::Output;
use crate::session::Session;

pub(super) const TARGET: &str = "tributary::lineage";

/// A view is written out at each use, which can double the tree at every level. Past this many
/// nodes, a view that has been written once is only named.
const NODES_WITH_REPEATS: usize = 5_000;

/// Each level of an expression repeats the SQL of all below it, so deeper ones have only their SQL.
const EXPRESSION_LEVELS: usize = 16;

pub(super) fn write(event: &RunEvent, duration: Duration, tree: &str) {
    let user = ["SPARK_USER", "USER", "USERNAME"]
        .into_iter()
        .find_map(|it| std::env::var(it).ok());
    let user = json!(user.unwrap_or_default());
    let name = json!(event.job.name);
    let id = json!(event.run.run_id);
    let duration = duration.as_nanos();
    log::info!(
        target: TARGET,
        r#"{{"user":{user},"appName":{name},"appId":{id},"appAttemptId":null,"duration":{duration},"lineage":{tree}}}"#
    );
}

/// Writes an output's plan as JSON. It gives text and not a JSON value, because printing or
/// dropping a deep value needs the large stack that only a query's threads have.
pub(super) fn tree(output: &Output, session: &Session, redactor: &Redactor) -> String {
    let mut writer = TreeWriter {
        session,
        redactor,
        views: HashSet::default(),
        nodes: 0,
    };
    let plan = writer.plan(&output.plan);
    let Some(sink) = output.sink() else {
        return plan.to_string();
    };
    let write = json!({
        "op": "hadoopWrite",
        "output": sink.dataset().url(),
        "format": format_name(session, &sink.describe()),
        "mode": format!("{:?}", sink.mode()),
    });
    with(write, "child", plan).to_string()
}

/// Adds a key to an object by moving its value. `json!` would copy the value, so each subtree would
/// be copied once for each level above it.
fn with(mut object: Json, key: &str, value: impl Into<Json>) -> Json {
    object[key] = value.into();
    object
}

struct TreeWriter<'a> {
    session: &'a Session,
    redactor: &'a Redactor,
    views: HashSet<*const View>,
    nodes: usize,
}

impl TreeWriter<'_> {
    fn plan(&mut self, plan: &Plan) -> Json {
        self.nodes += 1;
        let node = self.node(plan);
        let is_union = node["op"] == "union";
        match plan.inputs()[..] {
            ref inputs if is_union => {
                let children: Vec<_> = inputs.iter().map(|it| self.plan(it)).collect();
                with(node, "children", children)
            }
            [child] => with(node, "child", self.plan(child)),
            [left, right] => with(
                with(node, "left", self.plan(left)),
                "right",
                self.plan(right),
            ),
            _ => node,
        }
    }

    /// Writes a node without its inputs, which [`TreeWriter::plan`] adds.
    fn node(&mut self, plan: &Plan) -> Json {
        match plan.node() {
            Node::Scan(scan) => relation(self.session, &*scan.source),
            Node::Values(_) => json!({"op": "localRelation", "fields": fields(plan.columns())}),
            Node::Reference(Reference { view, .. }) => {
                let alias = json!({"op": "subQueryAlias", "alias": &*view.name});
                match self.views.insert(Arc::as_ptr(view)) || self.nodes < NODES_WITH_REPEATS {
                    true => with(alias, "child", self.plan(&view.plan)),
                    false => alias,
                }
            }
            Node::Project(project) => json!({
                "op": "project",
                "fields": fields(plan.columns()),
                "expressions": self.named(&project.outputs),
            }),
            Node::Filter(filter) => {
                json!({"op": "filter", "condition": self.expr(&filter.predicate)})
            }
            Node::Join(join) => self.join(join),
            Node::Aggregate(Aggregate {
                keys, aggregates, ..
            }) => {
                if aggregates.is_empty() && keys.iter().all(|key| key.value.as_column().is_some()) {
                    return json!({"op": "distinct", "fields": fields(plan.columns())});
                }
                let calls = aggregates.iter().map(|Named { column, value }| {
                    let sql = SqlWriter::without_numbers().aggregate(value);
                    self.call("aggregation", column, &sql, value.exprs().collect())
                });
                let calls: Vec<_> = calls.collect();
                json!({"op": "aggregate", "grouping": self.named(keys), "aggregations": calls})
            }
            Node::Expand(expand) => {
                let rows: Vec<_> = expand
                    .projections
                    .iter()
                    .map(|row| self.exprs(row))
                    .collect();
                json!({"op": "expand", "fields": fields(&expand.columns), "projections": rows})
            }
            Node::Window(window) => {
                let calls = window.calls.iter().map(|Named { column, value }| {
                    let mut writer = SqlWriter::without_numbers();
                    let sql = writer.over(value, &window.partition_by, &window.order_by);
                    self.call("expression", column, &sql, value.exprs())
                });
                let calls: Vec<_> = calls.collect();
                let partition = self.exprs(&window.partition_by);
                let order = self.order(&window.order_by);
                json!({"op": "windows", "expressions": calls, "partition": partition, "order": order})
            }
            Node::Generate(generate) => json!({
                "op": "generate",
                "generator": self.expr(&generate.list),
                "outer": generate.outer,
                "fields": fields(&plan.columns()[generate.input.columns().len()..]),
            }),
            Node::MapRows(map) => json!({
                "op": "mapRows",
                "function": &*map.mapper.name,
                "arguments": self.exprs(&map.args),
                "fields": fields(&map.columns),
            }),
            Node::Sort(sort) => json!({"op": "orderBy", "order": self.order(&sort.keys)}),
            Node::Limit(limit) => match plan.origin().span() {
                Some(span) if plan.origin().is_from_variable() => {
                    json!({"op": "globalLimit", "limit": span.as_written()})
                }
                _ => json!({"op": "globalLimit", "limit": limit.count, "offset": limit.offset}),
            },
            Node::SetOperation(set) => match set.kind {
                SetKind::UnionAll => json!({"op": "union"}),
                SetKind::Intersect => json!({"op": "intersect", "all": false}),
                SetKind::IntersectAll => json!({"op": "intersect", "all": true}),
                SetKind::Except => json!({"op": "except", "all": false}),
                SetKind::ExceptAll => json!({"op": "except", "all": true}),
            },
            Node::Recursion(recursion) => json!({"op": "union", "recursive": &*recursion.name}),
            Node::PreviousRound(round) => {
                json!({"op": "previousRound", "fields": fields(&round.columns)})
            }
        }
    }

    fn join(&mut self, join: &Join) -> Json {
        let terms = join.condition.conjuncts();
        let kind = match join.kind {
            JoinKind::Inner if terms.is_empty() => "Cross",
            JoinKind::Inner => "Inner",
            JoinKind::Left | JoinKind::Single => "LeftOuter",
            JoinKind::Right => "RightOuter",
            JoinKind::Full => "FullOuter",
            JoinKind::Semi => "LeftSemi",
            JoinKind::Anti => "LeftAnti",
            JoinKind::Mark(_) => "ExistenceJoin",
        };
        let mut constraints = Vec::new();
        for term in terms.iter().filter(|_| join.kind == JoinKind::Inner) {
            if let Some((left, comparison, right)) = term.as_comparison()
                && comparison != Comparison::NullSafeEqual
            {
                let columns = [left, right]
                    .into_iter()
                    .filter(|it| it.as_column().is_some());
                constraints.extend(columns.map(Expr::is_not_null));
            }
            constraints.push(term.clone());
        }
        let condition = (!terms.is_empty()).then(|| self.expr(&join.condition));
        json!({"op": "join", "type": kind, "condition": condition, "constraints": self.exprs(&constraints)})
    }

    fn named(&mut self, outputs: &[Named<Expr>]) -> Vec<Json> {
        let write = |Named { column, value }: &Named<Expr>| match value.as_column() {
            Some(copied) if copied.name == column.name => self.expr(value),
            _ => {
                let sql = SqlWriter::without_numbers().expr(value);
                self.call("namedExpression", column, &sql, vec![value])
            }
        };
        outputs.iter().map(write).collect()
    }

    fn call(&mut self, op: &str, column: &Column, sql: &str, args: Vec<&Expr>) -> Json {
        let call = self.expr_node(op, &column.data_type, sql);
        with(
            with(call, "alias", &*column.name),
            "children",
            self.exprs(args),
        )
    }

    fn order(&mut self, keys: &[SortKey]) -> Vec<Json> {
        let write = |key: &SortKey| {
            let direction = if key.descending { "DESC" } else { "ASC" };
            with(
                with(self.expr(&key.expr), "direction", direction),
                "nullsFirst",
                key.nulls_first,
            )
        };
        keys.iter().map(write).collect()
    }

    fn exprs<'e>(&mut self, exprs: impl IntoIterator<Item = &'e Expr>) -> Vec<Json> {
        exprs.into_iter().map(|expr| self.expr(expr)).collect()
    }

    fn expr(&mut self, expr: &Expr) -> Json {
        self.nested(expr, EXPRESSION_LEVELS)
    }

    /// Writes an expression, with its arguments down to this many `levels`.
    fn nested(&mut self, expr: &Expr, levels: usize) -> Json {
        let sql = SqlWriter::without_numbers().expr(expr);
        let expr_node = |op: &str| self.expr_node(op, expr.data_type(), &sql);
        // The redactor knows a secret by the name beside it, as in `password = 'x'`. It would miss
        // the literal by itself, so the arguments of such an expression are left out.
        let has_secret = expr_node("")["sql"] != sql;
        let (node, is_operator) = match (expr.op(), expr.args().len()) {
            (Op::Column(column), _) => {
                return with(expr_node("namedExpression"), "alias", &*column.name);
            }
            _ if has_secret || levels == 0 => return expr_node("expression"),
            (Op::Literal(Value::Null), _) => {
                return with(expr_node("literal"), "value", Json::Null);
            }
            (Op::Literal(_), _) => {
                let text = sql.strip_prefix('\'').and_then(|it| it.strip_suffix('\''));
                return with(expr_node("literal"), "value", text.unwrap_or(&sql));
            }
            (Op::Compare(comparison), _) => (expr_node(comparison.symbol()), true),
            (Op::And, 2) => (expr_node("&&"), true),
            (Op::Or, 2) => (expr_node("||"), true),
            (Op::Call(function), 2)
                if matches!(function.notation, Notation::Infix | Notation::BareInfix) =>
            {
                (expr_node(&function.name), true)
            }
            _ => (expr_node("expression"), false),
        };
        let mut args: Vec<_> = expr
            .args()
            .iter()
            .map(|arg| self.nested(arg, levels - 1))
            .collect();
        match expr.op() {
            Op::Subquery(_, plan) => with(with(node, "children", args), "plan", self.plan(plan)),
            _ if is_operator => with(with(node, "left", args.remove(0)), "right", args.remove(0)),
            _ => with(node, "children", args),
        }
    }

    /// Writes the keys that every expression has: its kind, its type and its redacted SQL.
    fn expr_node(&self, op: &str, data_type: &DataType, sql: &str) -> Json {
        json!({"op": op, "type": class_name(data_type), "sql": self.redactor.redact(sql)})
    }
}

fn relation(session: &Session, source: &dyn Source) -> Json {
    let schema = type_json(&DataType::Struct(source.schema().iter().cloned().collect()));
    let Some(dataset) = source.dataset() else {
        return json!({"op": "localRelation", "schema": schema});
    };
    let description = source.describe();
    let is_database = session.capabilities(format_of(&description)).is_database;
    let relation = json!({
        "op": if is_database { "JDBC" } else { "hadoopRead" },
        "location": [dataset.url()],
        "format": format_name(session, &description),
        "schema": schema,
        "dataSchema": schema,
        "estimatedSize": source.files().iter().map(|file| file.bytes).sum::<u64>(),
    });
    json!({"op": "relation", "streaming": source.is_stream(), "catalog": null, "relation": relation})
}

/// A source's or a sink's description begins with its format.
fn format_of(description: &str) -> &str {
    description.split(' ').next().unwrap_or_default()
}

fn format_name(session: &Session, description: &str) -> String {
    let format = format_of(description);
    let declared = session.capabilities(format).name_in_plans;
    declared.map_or_else(|| capitalized(format), String::from)
}

fn fields(columns: &[Column]) -> Vec<Json> {
    let field = |it: &Column| json!({"name": &*it.name, "type": class_name(&it.data_type)});
    columns.iter().map(field).collect()
}
