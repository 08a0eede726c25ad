//! The commands: what writes rows, or defines something in the session.

pub(super) mod catalog;
pub(super) mod statements;
mod write;

use std::sync::Arc;

use parking_lot::Mutex;
use prost::Message;
use tributary::plan::{Flow, Node};
use tributary::{DataFrame, Error, Output, Result};
use tributary_connect_proto::commands::{
    CheckpointCommand, Command, CommandKind, CreateDataFrameViewCommand,
};
use tributary_connect_proto::common::{CachedRemoteRelation, OneCachedRelation};
use tributary_connect_proto::execution::ResponseKind;

use super::errors::malformed;
use super::planner::Planner;
use super::record::{Step, Written};

/// What a command has done.
#[derive(Default)]
struct Outcome {
    response: Option<ResponseKind>,
    writes: Vec<Written>,
    /// The id of the frame that it has stored.
    stored_as: Option<String>,
}

/// Runs a command, and adds it to the record of a program's run.
pub(super) fn run(planner: &mut Planner, command: CommandKind) -> Result<Option<ResponseKind>> {
    let (client, settings) = (planner.client, planner.session.settings());
    let (now, seed) = (settings.now, settings.seeds.peek());
    let outcome = execute(planner, command.clone());
    client.note_change();
    let Outcome {
        response,
        writes,
        stored_as,
    } = outcome?;
    client.record(|| {
        let lines = std::mem::take(&mut planner.lines);
        let mut step = Step {
            now,
            seed,
            lines,
            writes,
            stored_as,
            ..Step::default()
        };
        let encoded = Command {
            kind: Some(command),
        }
        .encode_to_vec();
        step.set_command(&without_secrets(encoded, &planner.secrets));
        step
    });
    Ok(response)
}

fn execute(planner: &mut Planner, command: CommandKind) -> Result<Outcome> {
    use CommandKind as C;
    let done = |()| Outcome::default();
    let wrote = |writes| Outcome {
        writes,
        ..Outcome::default()
    };
    match command {
        C::SqlCommand(it) => {
            let (relation, writes) = statements::sql(planner, it)?;
            Ok(Outcome {
                response: Some(ResponseKind::SqlCommandResult(relation)),
                ..wrote(writes)
            })
        }
        C::WriteOperation(it) => write::write(planner, it).map(wrote),
        C::WriteOperationV2(it) => write::write_to(planner, it).map(wrote),
        C::CreateDataframeView(it) => create_view(planner, it).map(done),
        C::RegisterFunction(it) => planner.register_function(it).map(done),
        C::RegisterTableFunction(it) => planner.register_table_function(it).map(done),
        C::CheckpointCommand(it) => checkpoint(planner, &it),
        C::RemoveCachedRemoteRelationCommand(it) => {
            // Its rows are freed once no view or other frame reads them either.
            let id = it.relation.unwrap_or_default().relation_id;
            planner.client.frames().stored.remove(&id);
            Ok(Outcome::default())
        }
        C::GetResourcesCommand(()) => Ok(Outcome {
            response: Some(ResponseKind::GetResourcesCommandResult(())),
            ..Outcome::default()
        }),
        C::MergeIntoTableCommand(()) => Err(Error::unsupported("`mergeInto`")),
        C::RegisterDataSource(()) => Err(Error::unsupported("a data source in Python")),
        C::CreateResourceProfileCommand(()) => Err(Error::unsupported("a resource profile")),
        C::MlCommand(()) => Err(Error::unsupported("MLlib")),
        C::ExecuteExternalCommand(()) => Err(Error::unsupported("an external command")),
        C::PipelineCommand(()) => Err(Error::unsupported("a declarative pipeline")),
        C::Extension(()) => Err(Error::unsupported("a command of a Spark extension")),
        C::WriteStreamOperationStart(_)
        | C::StreamingQueryCommand(_)
        | C::StreamingQueryManagerCommand(_)
        | C::StreamingQueryListenerBusCommand(_) => {
            Err(malformed("a stream's command is out of place"))
        }
    }
}

/// The view keeps the views that it reads as they are now. It is planned again after the session
/// has written to its files, so that it has their new rows.
pub(super) fn create_view(planner: &mut Planner, it: CreateDataFrameViewCommand) -> Result<()> {
    let frame = planner.frame(&it.input)?;
    let (client, earlier) = (
        Arc::downgrade(planner.client),
        planner.session.fork_for(&frame),
    );
    // A global view cannot be kept as it is now, and may be the very one that is being replaced.
    let mut reads_global_view = false;
    frame.plan().walk_with_views(&mut |plan| {
        reads_global_view |= matches!(plan.node(), Node::Reference(it) if it.view.name.starts_with("global_temp."));
    });
    let (first, latest) = (Mutex::new(Some(frame.clone())), Mutex::new(frame));
    let build = move || -> Result<DataFrame> {
        if let Some(frame) = first.lock().take() {
            return Ok(frame);
        }
        // A global view outlives its session, and a view may outlive the checkpoint that it reads.
        if let Some(client) = client.upgrade().filter(|_| !reads_global_view) {
            earlier.refresh_views();
            match Planner::new(&client).within(earlier.clone(), |planner| planner.frame(&it.input))
            {
                Ok(frame) => *latest.lock() = frame,
                Err(error) if error.class() == Some(super::frames::RELEASED) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(latest.lock().clone())
    };
    let name = tributary::names::name_parts(&it.name);
    let [name] = &name[..] else {
        let message = format!(
            "the name of a temporary view cannot have several parts, as `{}` has",
            it.name
        );
        return Err(Error::new("TEMP_VIEW_NAME_TOO_MANY_NAME_PARTS", message));
    };
    planner
        .session
        .define_view(name, it.is_global, it.replace, build)?;
    planner.client.frames().note_view_change(name);
    Ok(())
}

/// Keeps the frame's rows. Its plan stays, so that lineage leads through it to the real inputs.
fn checkpoint(planner: &mut Planner, it: &CheckpointCommand) -> Result<Outcome> {
    let frame = planner.frame(&it.relation)?.shared().persist();
    if it.eager {
        planner.run(&frame, || Ok(Output::to_rows(&frame, |_| Ok(Flow::Stop))))?;
    }
    let id = uuid::Uuid::new_v4().to_string();
    planner.client.frames().stored.insert(id.clone(), frame);
    let relation = Some(CachedRemoteRelation {
        relation_id: id.clone(),
    });
    Ok(Outcome {
        response: Some(ResponseKind::CheckpointCommandResult(OneCachedRelation {
            relation,
        })),
        writes: Vec::new(),
        stored_as: Some(id),
    })
}

/// Overwrites each secret with as many asterisks, so that the message keeps its lengths and can
/// still be decoded. A value is found after its option's key, since a short one may be anywhere.
fn without_secrets(mut encoded: Vec<u8>, secrets: &[(String, String)]) -> Vec<u8> {
    for (key, value) in secrets {
        let mut pattern = key.clone().into_bytes();
        match key.is_empty() {
            true => pattern.extend(value.bytes()),
            // A map's entry has its value in field 2.
            false => prost::encoding::string::encode(2, value, &mut pattern),
        }
        for start in Vec::from_iter(memchr::memmem::find_iter(&encoded, &pattern)) {
            let end = start + pattern.len();
            encoded[end - value.len()..end].fill(b'*');
        }
    }
    encoded
}

#[cfg(test)]
mod tests {
    use tributary_connect_proto::relations::DataSource;

    use super::*;

    #[test]
    fn a_plan_without_its_secrets_keeps_all_else() {
        let pairs = |pairs: &[(&str, &str)]| {
            Vec::from_iter(
                pairs
                    .iter()
                    .map(|(key, value)| (key.to_string(), value.to_string())),
            )
        };
        let source = |password| DataSource {
            options: pairs(&[("dbtable", "t1"), ("password", password)])
                .into_iter()
                .collect(),
            ..DataSource::default()
        };
        let masked = without_secrets(source("1").encode_to_vec(), &pairs(&[("password", "1")]));
        assert!(DataSource::decode(&masked[..]).unwrap() == source("*"));
    }
}
