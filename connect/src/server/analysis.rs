//! `AnalyzePlan`: questions about a frame, and `persist`.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use tributary::names::identifier;
use tributary::plan::{Node, WrittenType, parse_type_json_text, type_name};
use tributary::{DataFrame, DataType, Error, Field, Result};
use tributary_connect_proto::analysis::{
    Analysis, AnalysisResult, ExplainMode, HashAnswer, StorageLevelAnswer, TypeAnswer,
};
use tributary_connect_proto::commands::{Plan, PlanKind};
use tributary_connect_proto::common::{EncodedRelation, Flag, StorageLevel, Strings, Text};

use super::errors::malformed;
use super::frames::{Persisted, sources};
use super::planner::{Planner, relation_id};
use super::session::ClientSession;
use crate::types::{schema_to_proto, type_to_proto};

/// The version of Spark whose answers we give.
const SPARK_VERSION: &str = "4.3.0";

pub(super) fn answer(client: &Arc<ClientSession>, question: Analysis) -> Result<AnalysisResult> {
    let analyzed = |plan| Planner::for_analysis(client).frame(&root(plan)?);
    let planned = |plan| Planner::new(client).frame(&root(plan)?);
    let (text, flag) = (|text| Text { text }, |value| Flag { value });
    Ok(match question {
        Analysis::Schema(it) => AnalysisResult::Schema(TypeAnswer {
            data_type: Some(schema_to_proto(&analyzed(it.plan)?.schema())),
        }),
        Analysis::TreeString(it) => {
            let levels = it
                .level
                .filter(|it| *it > 0)
                .map_or(usize::MAX, |it| it as usize);
            let mut tree = "root\n".to_owned();
            write_fields(&mut tree, &analyzed(it.plan)?.schema(), " |", levels);
            AnalysisResult::TreeString(text(tree))
        }
        Analysis::Explain(it) => {
            let extended = it.explain_mode() == ExplainMode::Extended;
            let mode = tributary::ExplainMode {
                extended,
                analyze: false,
            };
            AnalysisResult::Explain(text(planned(it.plan)?.explain(mode)?))
        }
        Analysis::IsLocal(it) => AnalysisResult::IsLocal(flag(is_local(&analyzed(it.plan)?))),
        Analysis::IsStreaming(it) => {
            AnalysisResult::IsStreaming(flag(analyzed(it.plan)?.is_streaming()))
        }
        Analysis::InputFiles(it) => AnalysisResult::InputFiles(Strings {
            values: input_files(&planned(it.plan)?),
        }),
        Analysis::SparkVersion(()) => AnalysisResult::SparkVersion(text(SPARK_VERSION.into())),
        Analysis::DdlParse(it) => {
            let written = WrittenType::parse_type_or_columns(&it.text)?;
            let data_type = written.meaning(&client.engine.settings().timestamp_type());
            AnalysisResult::DdlParse(TypeAnswer {
                data_type: Some(type_to_proto(data_type, 0)),
            })
        }
        Analysis::JsonToDdl(it) => match parse_type_json_text(&it.text)? {
            DataType::Struct(fields) => AnalysisResult::JsonToDdl(text(ddl(&fields))),
            other => AnalysisResult::JsonToDdl(text(other.sql())),
        },
        Analysis::SameSemantics(it) => {
            let (target, other) = (analyzed(it.target_plan)?, analyzed(it.other_plan)?);
            AnalysisResult::SameSemantics(flag(meaning(&target) == meaning(&other)))
        }
        Analysis::SemanticHash(it) => {
            let mut hasher = DefaultHasher::new();
            meaning(&analyzed(it.plan)?).hash(&mut hasher);
            AnalysisResult::SemanticHash(HashAnswer {
                result: hasher.finish() as i32,
            })
        }
        Analysis::Persist(it) => AnalysisResult::Persist(persist(
            client,
            &it.relation,
            it.storage_level.unwrap_or_default(),
        )?),
        Analysis::Unpersist(it) => {
            let persisted = client
                .frames()
                .persisted
                .remove(relation_id(&it.relation)?, &it.relation);
            persisted
                .and_then(|it| it.planned)
                .inspect(|it| it.frame.unpersist());
            AnalysisResult::Unpersist(())
        }
        Analysis::GetStorageLevel(it) => {
            let id = relation_id(&it.relation)?;
            let level = client
                .frames()
                .persisted
                .get(id, &it.relation)
                .map(|it| it.level.clone());
            let none = StorageLevel {
                replication: 1,
                ..StorageLevel::default()
            };
            AnalysisResult::GetStorageLevel(StorageLevelAnswer {
                storage_level: Some(level.unwrap_or(none)),
            })
        }
    })
}

fn root(plan: Option<Plan>) -> Result<EncodedRelation> {
    match plan.and_then(|it| it.kind) {
        Some(PlanKind::Root(root)) => Ok(root),
        Some(PlanKind::CompressedOperation(_)) => Err(Error::unsupported("a compressed plan")),
        _ => Err(malformed("it has no relation")),
    }
}

/// The rows stay in memory as far as they fit, whatever the level. The first action computes them.
fn persist(
    client: &Arc<ClientSession>,
    relation: &EncodedRelation,
    level: StorageLevel,
) -> Result<()> {
    let id = relation_id(relation)?;
    if Planner::for_analysis(client)
        .frame(relation)?
        .is_streaming()
    {
        return Err(Error::unsupported("caching a stream"));
    }
    let persisted = &mut client.frames().persisted;
    if persisted.get(id, relation).is_none() {
        persisted.insert(
            id,
            relation,
            Persisted {
                level,
                planned: None,
            },
        );
    }
    Ok(())
}

/// What two frames have in common if they give the same rows. As in Spark, equal frames may be
/// taken for different ones: a source counts as itself alone, unless it is a range.
fn meaning(frame: &DataFrame) -> (String, Vec<usize>) {
    let sources = sources(frame)
        .into_iter()
        .filter(|it| !it.describe().starts_with("range"));
    let addresses = sources.map(|it| Arc::as_ptr(&it).addr());
    (frame.plan().canonical_text(), addresses.collect())
}

/// Whether its rows came with the plan.
fn is_local(frame: &DataFrame) -> bool {
    match frame.plan().node() {
        Node::Scan(scan) => scan.source.is_in_memory(),
        node => matches!(node, Node::Values(_)),
    }
}

fn input_files(frame: &DataFrame) -> Vec<String> {
    let files = sources(frame).into_iter().flat_map(|it| it.files());
    let url = |path: String| {
        if path.starts_with('/') {
            format!("file://{path}")
        } else {
            path
        }
    };
    let mut urls = Vec::from_iter(files.map(|it| url(it.path)));
    urls.sort();
    urls.dedup();
    urls
}

fn ddl(fields: &[Field]) -> String {
    let column = |field: &Field| {
        let is_plain = field
            .name
            .chars()
            .all(|it| it.is_ascii_alphanumeric() || it == '_');
        let name = if is_plain {
            field.name.to_string()
        } else {
            identifier(&field.name)
        };
        let not_null = if field.nullable { "" } else { " NOT NULL" };
        let comment = field
            .metadata
            .comment()
            .map(|it| format!(" COMMENT {}", tributary::names::string_literal(it)));
        format!(
            "{name} {}{not_null}{}",
            field.data_type.sql(),
            comment.unwrap_or_default()
        )
    };
    Vec::from_iter(fields.iter().map(column)).join(",")
}

/// Writes the lines of `printSchema` for these fields, down to so many `levels`.
fn write_fields(tree: &mut String, fields: &[Field], indent: &str, levels: usize) {
    for field in fields {
        let note = format!(" (nullable = {})", field.nullable);
        let member = (&*field.name, &field.data_type, &*note);
        write_member(
            tree,
            member,
            field.required_items.unwrap_or(0),
            indent,
            levels,
        );
    }
}

fn write_member(
    tree: &mut String,
    member: (&str, &DataType, &str),
    required_items: u32,
    indent: &str,
    levels: usize,
) {
    let ((name, data_type, note), Some(levels)) = (member, levels.checked_sub(1)) else {
        return;
    };
    let kind = match data_type {
        DataType::Array(_) => "array".into(),
        DataType::Map(..) => "map".into(),
        DataType::Struct(_) => "struct".into(),
        other => type_name(other),
    };
    *tree += &format!("{indent}-- {name}: {kind}{note}\n");
    let (indent, has_nulls) = (format!("{indent}    |"), required_items & 1 == 0);
    let mut item = |name, data_type: &DataType, note: &str, required_items| {
        write_member(
            tree,
            (name, data_type, note),
            required_items,
            &indent,
            levels,
        );
    };
    match data_type {
        DataType::Array(element) => item(
            "element",
            element,
            &format!(" (containsNull = {has_nulls})"),
            required_items >> 1,
        ),
        DataType::Map(key, value) => {
            item("key", key, "", 0);
            item(
                "value",
                value,
                &format!(" (valueContainsNull = {has_nulls})"),
                required_items >> 1,
            );
        }
        DataType::Struct(fields) => write_fields(tree, fields, &indent, levels),
        _ => {}
    }
}
