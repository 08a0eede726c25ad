//! Runs statements: those of `spark.sql`, and those that other commands are made of.

use prost::Message;
use tributary::plan::{Batch, DatasetName, Flow, Origin, type_json};
use tributary::{
    DataFrame, DataType, Error, Executed, Result, Statement, StatementKind, Transaction,
};
use tributary_connect_proto::commands::SqlCommand;
use tributary_connect_proto::common::{EncodedRelation, OneRelation};
use tributary_connect_proto::relations::{
    LocalRelation, Relation, RelationKind, Sql, WithRelations,
};

use crate::server::frames::{ByRelation, sources};
use crate::server::limits::{MAX_MESSAGE_BYTES, exceeded};
use crate::server::planner::Planner;
use crate::server::record::{Written, input_versions};
use crate::types::{ipc_stream_of, plain_arrow_schema};

fn encoded(kind: RelationKind) -> EncodedRelation {
    Relation {
        common: None,
        kind: Some(kind),
    }
    .encode_to_vec()
    .into()
}

/// The command's SQL as a relation. Clients before Spark 4 send its parts instead.
pub(in crate::server) fn sql_relation(it: SqlCommand) -> EncodedRelation {
    let SqlCommand {
        sql,
        args,
        pos_args,
        named_arguments,
        pos_arguments,
        input,
    } = it;
    match input.is_empty() {
        true => encoded(RelationKind::Sql(Sql {
            query: sql,
            args,
            pos_args,
            named_arguments,
            pos_arguments,
        })),
        false => input,
    }
}

/// Gives the relation that stands for the result: a query itself, and else the rows that were given.
pub(super) fn sql(planner: &mut Planner, it: SqlCommand) -> Result<(OneRelation, Vec<Written>)> {
    let root = sql_relation(it);
    let script = planner.script_of(&root)?;
    if script.is_query() {
        drop(script);
        // A mistake is reported now, as Spark does.
        planner.frame(&root)?;
        // The client numbers the relation anew. The one inside keeps the number that its views go by.
        let relation = encoded(RelationKind::WithRelations(WithRelations {
            root,
            references: Vec::new(),
        }));
        return Ok((OneRelation { relation }, Vec::new()));
    }
    let (mut rows, writes) = execute(planner, &script.statements)?;
    if let Some(StatementKind::Set(key, _)) = script.statements.last().map(|it| &it.kind) {
        (rows, _) = execute_one(planner, StatementKind::ShowSetting(Some(key.clone())))?;
    }
    let relation = encoded(RelationKind::LocalRelation(local_relation(rows)?));
    Ok((OneRelation { relation }, writes))
}

/// Runs one statement that no text was written for.
pub(super) fn execute_one(
    planner: &mut Planner,
    kind: StatementKind,
) -> Result<(Option<DataFrame>, Vec<Written>)> {
    execute(
        planner,
        &[Statement {
            kind,
            origin: Origin::default(),
            unresolved: None,
        }],
    )
}

/// Gives the rows of the last statement, if it has any.
fn execute(
    planner: &mut Planner,
    statements: &[Statement],
) -> Result<(Option<DataFrame>, Vec<Written>)> {
    planner.observe_now()?;
    let transaction = Transaction::immediate(&planner.session);
    let (mut rows, mut writes) = (None, Vec::new());
    for statement in statements {
        rows = None;
        transaction.execute_each(statement, |statement, executed| {
            note_effect(planner, statement);
            match executed {
                Executed::Rows(frame) => rows = Some(planner.session.adopt(&frame)),
                Executed::Write(frame, dataset) => {
                    writes.extend(dataset.map(|it| note_write(planner, &frame, &it)))
                }
                Executed::Nothing => {}
            }
            Ok(())
        })?;
    }
    transaction.commit()?;
    Ok((rows, writes))
}

/// Drops what the session has kept, as far as the statement has made it outdated.
pub(in crate::server) fn note_effect(planner: &Planner, statement: &Statement) {
    let frames = || planner.client.frames();
    match &statement.kind {
        StatementKind::CreateView { name, .. } => frames().note_view_change(name),
        StatementKind::DropView { name, .. } | StatementKind::DropTable { name, .. } => {
            frames().note_view_change(&name.join("."))
        }
        StatementKind::Set(..) | StatementKind::Reset(_) => planner.client.note_setting(),
        StatementKind::Refresh(name) => {
            let read = planner
                .session
                .table(name)
                .map(|it| sources(&it))
                .unwrap_or_default();
            read.iter()
                .filter_map(|it| it.dataset())
                .for_each(|it| frames().note_write(&it));
        }
        StatementKind::ClearCache => frames().persisted = ByRelation::default(),
        _ => {}
    }
}

/// Notes that the rows of `frame` have been written.
pub(super) fn note_write(planner: &Planner, frame: &DataFrame, dataset: &DatasetName) -> Written {
    planner.client.frames().note_write(dataset);
    let is_recorded = planner.client.shared.program.is_some();
    Written {
        dataset: dataset.url(),
        inputs: if is_recorded {
            input_versions(&sources(frame))
        } else {
            Default::default()
        },
    }
}

fn local_relation(rows: Option<DataFrame>) -> Result<LocalRelation> {
    let schema = rows.as_ref().map_or_else(|| [].into(), DataFrame::schema);
    let (mut batches, mut bytes) = (Vec::new(), 0);
    let add = |batch: Batch| -> Result<Flow, Error> {
        bytes += batch.expanded_bytes();
        batches.push(batch);
        match bytes > MAX_MESSAGE_BYTES / 2 {
            true => Err(exceeded(
                "the size in bytes of a script's result",
                MAX_MESSAGE_BYTES / 2,
            )),
            false => Ok(Flow::Continue),
        }
    };
    match &rows {
        // A listing such as `SHOW TABLES` reads no dataset, and is no run in lineage.
        Some(frame) if sources(frame).is_empty() => frame.session().compute(&frame.plan(), add)?,
        Some(frame) => frame.stream(add)?,
        None => {}
    }
    Ok(LocalRelation {
        data: Some(ipc_stream_of(&batches, &plain_arrow_schema(&schema))?.into()),
        schema: Some(type_json(&DataType::Struct(schema)).to_string()),
    })
}
