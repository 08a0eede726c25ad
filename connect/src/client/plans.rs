//! Turns our plans into SQL over internal views.
//!
//! Users' SQL is sent as it was written, and never passes through here. This handles only the few
//! operators that we add on top of it, such as the limit of a `show`, a conversion step, or the
//! filter that tracks rows.

use std::sync::Arc;

use arrow_ipc::writer::StreamWriter;
use tributary::arrow_array::RecordBatch;
use tributary::names::{ddl, identifier, string_literal};
use tributary::plan::{
    CastMode, Expr, Flow, Named, Node, Op, Plan, Settings, arrow_schema, text, to_record_batch,
};
use tributary::{DataType, Field, Result, Value};
use tributary_connect_proto::common::EncodedRelation;
use tributary_connect_proto::relations::{LocalRelation, RelationKind};

use super::connection::{SparkConnection, column, encoded, renamed, sql};
use super::errors::cannot_run;
use crate::types::{schema_ddl, without_view_arrays};

/// Half of what a server takes in one message by default.
const MAX_UPLOAD_BYTES: usize = 64 << 20;

/// Functions whose calls keep their names and arguments through our resolver.
const FUNCTIONS: [&str; 5] = ["concat", "from_avro", "from_json", "substring", "to_avro"];

/// Identifies a plan by the address of the view or source that it reads. Its internal view is
/// looked up by this.
pub(super) fn identity(plan: &Plan) -> Option<usize> {
    match plan.node() {
        Node::Scan(scan) => Some(Arc::as_ptr(&scan.source).addr()),
        Node::Reference(reference) => Some(Arc::as_ptr(&reference.view).addr()),
        _ => None,
    }
}

impl SparkConnection {
    /// The plan's rows, under its own columns' names.
    pub fn relation(&self, plan: &Plan) -> Result<EncodedRelation> {
        let names = plan.columns().iter().map(|it| it.name.to_string());
        Ok(renamed(sql(self.query(plan)?), names))
    }

    /// The plan's rows, cast to the types that our planner gave them, since the caller reads them
    /// as those types.
    pub fn typed_relation(&self, plan: &Plan) -> Result<EncodedRelation> {
        let columns = plan.columns().iter().enumerate();
        let casts =
            columns.map(|(at, it)| format!("CAST({} AS {})", column(at), ddl(&it.data_type)));
        Ok(sql(select(casts, &format!("({})", self.query(plan)?))))
    }

    /// Has the cluster compute the plan's rows and keep them, and gives their view.
    pub fn materialize(&self, plan: &Plan) -> Result<String> {
        let kept = self.checkpoint(sql(self.query(plan)?), true)?;
        self.create_internal_view(kept, plan.columns().len())
    }

    /// A query whose columns are named by position.
    pub fn query(&self, plan: &Plan) -> Result<String> {
        if !self.shared.holds(plan) {
            return Ok(format!("SELECT * FROM {}", self.upload(plan)?));
        }
        let from = |input: &Plan| self.query(input).map(|query| format!("({query})"));
        let all = |exprs: &[Named<Expr>], input: &Plan| -> Result<Vec<String>> {
            exprs
                .iter()
                .map(|it| expression(&it.value, input))
                .collect()
        };
        Ok(match (plan.node(), self.shared.view_of(plan)) {
            (Node::Scan(scan), Some(view)) => {
                select(scan.projection.iter().copied().map(column), &view)
            }
            (Node::Reference(reference), view) => {
                let rows = view.map_or_else(|| from(&reference.view.plan), Ok)?;
                select(reference.columns.iter().map(|it| column(it.value)), &rows)
            }
            (Node::Project(project), _) => select(
                all(&project.outputs, &project.input)?,
                &from(&project.input)?,
            ),
            (Node::Filter(filter), _) => {
                let condition = expression(&filter.predicate, &filter.input)?;
                format!("SELECT * FROM {} WHERE {condition}", from(&filter.input)?)
            }
            (Node::Limit(limit), _) => {
                let count = limit.count.filter(|it| i32::try_from(*it).is_ok());
                let count = count.map_or("ALL".into(), |it| it.to_string());
                format!(
                    "SELECT * FROM {} LIMIT {count} OFFSET {}",
                    from(&limit.input)?,
                    limit.offset
                )
            }
            (Node::Aggregate(aggregate), _)
                if aggregate.keys.is_empty()
                    && aggregate.aggregates.iter().all(|it| {
                        &*it.value.function.name == "count"
                            && it.value.args.is_empty()
                            && it.value.filter.is_none()
                    }) =>
            {
                select(
                    aggregate.aggregates.iter().map(|_| "count(*)".into()),
                    &from(&aggregate.input)?,
                )
            }
            _ => return Err(cannot_run("this DataFrame method").with_help("write the step in SQL")),
        })
    }

    /// Uploads rows that the job generates here, as a `mock` input does, and gives their view.
    fn upload(&self, plan: &Plan) -> Result<String> {
        let fields = plan.columns().iter().enumerate();
        let fields =
            Vec::from_iter(fields.map(|(at, it)| Field::new(column(at), it.data_type.clone())));
        let schema = arrow_schema(&fields);
        let no_rows = without_view_arrays(RecordBatch::new_empty(schema.clone()))?;
        let mut writer = StreamWriter::try_new(Vec::new(), &no_rows.schema())?;
        self.session.compute(plan, |batch| {
            writer.write(&without_view_arrays(to_record_batch(&batch, &schema)?)?)?;
            match writer.get_ref().len() > MAX_UPLOAD_BYTES {
                true => Err(cannot_run(format!(
                    "an input that makes over {} MiB of rows",
                    MAX_UPLOAD_BYTES >> 20
                ))
                .with_help("write the rows to files that the cluster can read")),
                false => Ok(Flow::Continue),
            }
        })?;
        let local = LocalRelation {
            data: Some(writer.into_inner()?.into()),
            schema: Some(schema_ddl(&fields)),
        };
        self.create_internal_view(encoded(RelationKind::LocalRelation(local)), fields.len())
    }
}

pub(super) fn select(items: impl IntoIterator<Item = String>, from: &str) -> String {
    let items = items.into_iter().enumerate();
    let items = Vec::from_iter(items.map(|(at, item)| format!("{item} AS {}", column(at))));
    format!("SELECT {} FROM {from}", items.join(", "))
}

fn expression(expr: &Expr, input: &Plan) -> Result<String> {
    let args = expr.args().iter().map(|arg| expression(arg, input));
    let args = args.collect::<Result<Vec<_>>>()?;
    let infix = |symbol: &str| format!("({})", args.join(&format!(" {symbol} ")));
    let refusal = || cannot_run("this DataFrame expression").with_help("write the step in SQL");
    Ok(match expr.op() {
        Op::Column(read) => column(
            input
                .columns()
                .iter()
                .position(|it| it.id == read.id)
                .ok_or_else(refusal)?,
        ),
        Op::Literal(Value::String(text)) => string_literal(text),
        Op::Literal(value) => {
            let literal =
                text::sql_literal(value, expr.data_type(), &Settings::default().time_zone);
            match (value, expr.data_type()) {
                (Value::Integer(micros), DataType::Timestamp) => {
                    format!("timestamp_micros({micros})")
                }
                (_, data_type) => format!("CAST({literal} AS {})", ddl(data_type)),
            }
        }
        Op::Cast(cast) => {
            let name = if cast.mode == CastMode::Try {
                "TRY_CAST"
            } else {
                "CAST"
            };
            format!("{name}({} AS {})", args[0], ddl(expr.data_type()))
        }
        Op::Compare(comparison) => infix(comparison.symbol()),
        Op::And => infix("AND"),
        Op::Or => infix("OR"),
        Op::Not => format!("(NOT {})", args[0]),
        Op::IsNull => format!("({} IS NULL)", args[0]),
        Op::Case => {
            let (branches, otherwise) = args.as_chunks();
            let branches = branches
                .iter()
                .map(|[when, then]| format!("WHEN {when} THEN {then} "));
            format!(
                "CASE {}ELSE {} END",
                String::from_iter(branches),
                otherwise.concat()
            )
        }
        Op::Field(position) => match expr.args()[0].data_type() {
            DataType::Struct(fields) => {
                format!("{}.{}", args[0], identifier(&fields[*position].name))
            }
            _ => return Err(refusal()),
        },
        Op::Call(function) if FUNCTIONS.contains(&&*function.name) => {
            format!("{}({})", function.name, args.join(", "))
        }
        Op::Call(function) => return Err(cannot_run(format!("`{}`, outside SQL,", function.name))),
        _ => return Err(refusal()),
    })
}
