//! The requests that a session makes of Spark: schemas, commands, views and rows.

use std::collections::BTreeMap;
use std::sync::Arc;

use prost::Message;
use tributary::lineage::Redactor;
use tributary::names::identifier;
use tributary::plan::{Batch, Flow, Origin};
use tributary::{Error, Result, Schema, Session, Value};
use tributary_connect_proto::analysis::{Analysis, AnalysisResult, OnePlan};
use tributary_connect_proto::commands::{
    CheckpointCommand, Command, CommandKind, CreateDataFrameViewCommand, Plan, PlanKind, SqlCommand,
};
use tributary_connect_proto::common::{EncodedRelation, Strings};
use tributary_connect_proto::execution::ResponseKind;
use tributary_connect_proto::relations::{Relation, RelationKind, Sql, ToDf};
use tributary_connect_proto::sessions::{ConfigCall, KeyValue, SetConfig};

use super::errors::Failure;
use super::rpc::Client;
use super::{Shared, settings};
use crate::types;

/// This key is set on a cluster that has a shared folder for checkpoints, which then survive the
/// loss of an executor.
const CHECKPOINT_FOLDER: &str = "spark.checkpoint.dir";

/// A session together with its Spark backend. The session supplies settings and cancellation.
#[derive(Clone)]
pub(super) struct SparkConnection {
    pub shared: Arc<Shared>,
    pub session: Session,
}

pub(super) fn encoded(kind: RelationKind) -> EncodedRelation {
    let relation = Relation {
        common: None,
        kind: Some(kind),
    };
    relation.encode_to_vec().into()
}

pub(super) fn sql(text: impl Into<String>) -> EncodedRelation {
    encoded(RelationKind::Sql(Sql {
        query: text.into(),
        ..Sql::default()
    }))
}

pub(super) fn renamed(
    input: EncodedRelation,
    names: impl IntoIterator<Item = String>,
) -> EncodedRelation {
    encoded(RelationKind::ToDf(ToDf {
        input,
        column_names: names.into_iter().collect(),
    }))
}

/// The name of an internal view's column. Users' own names are not used, since they may repeat or
/// be empty.
pub(super) fn column(position: usize) -> String {
    format!("c{position}")
}

fn root(relation: EncodedRelation) -> Plan {
    Plan {
        kind: Some(PlanKind::Root(relation)),
    }
}

fn about(relation: &EncodedRelation) -> OnePlan {
    OnePlan {
        plan: Some(root(relation.clone())),
    }
}

/// The error for a response that lacks what was asked for.
pub(super) fn unanswered(what: &str) -> Error {
    Error::plain(format!("Spark's answer lacks {what}"))
}

impl SparkConnection {
    /// Makes a call, after connecting if need be and sending the settings that have changed.
    fn call<T>(&self, request: impl FnOnce(&Client) -> Result<T, Failure>) -> Result<T> {
        let client = self.shared.client(&self.session)?;
        let outcome = self.send_settings(&client).and_then(|()| request(&client));
        outcome.map_err(|failure| {
            let state = self.shared.state.lock();
            failure.into_error(&self.shared.address, &state.queries, &state.secrets)
        })
    }

    fn send_settings(&self, client: &Client) -> Result<(), Failure> {
        let wanted = settings::wanted(&self.session, self.shared.defaults);
        let sent = self.shared.state.lock().settings.clone();
        if wanted == sent {
            return Ok(());
        }
        self.record_secrets(&wanted);
        let names = Vec::from_iter(
            sent.keys()
                .filter(|key| !wanted.contains_key(*key))
                .cloned(),
        );
        if !names.is_empty() {
            client.configure(&self.session, ConfigCall::Unset(Strings { values: names }))?;
        }
        let changed = wanted
            .iter()
            .filter(|(key, value)| sent.get(*key) != Some(value));
        let pairs = changed.map(|(key, value)| KeyValue {
            key: key.clone(),
            value: Some(value.clone()),
        });
        // A running cluster refuses keys such as its executors' memory, which is no reason to fail.
        let set = ConfigCall::Set(SetConfig {
            pairs: pairs.collect(),
            silent: Some(true),
        });
        let answer = client.configure(&self.session, set)?;
        for key in wanted.keys() {
            if answer
                .warnings
                .iter()
                .any(|it| it.starts_with(&format!("Failed to set {key} ")))
            {
                log::warn!("Spark keeps its own value of `{key}`");
            }
        }
        self.shared.state.lock().settings = wanted;
        Ok(())
    }

    /// Records the secret values among `options`, so that they can be removed from Spark's errors.
    pub fn record_secrets(&self, options: &BTreeMap<String, String>) {
        let redactor = Redactor::default();
        let secret = options
            .iter()
            .filter(|(key, _)| redactor.suggests_secret(key));
        self.shared
            .state
            .lock()
            .secrets
            .extend(secret.map(|(_, value)| value.clone()));
    }

    /// Gives a relation for the user's SQL at `text`, and records the place for Spark's errors.
    pub fn written(&self, text: &Origin) -> EncodedRelation {
        self.shared.state.lock().queries.push(text.clone());
        sql(text
            .span()
            .map_or("", |span| &span.source.text[span.range.clone()]))
    }

    fn analyze(&self, question: Analysis) -> Result<Option<AnalysisResult>> {
        Ok(self
            .call(|client| client.analyze(&self.session, question))?
            .kind)
    }

    pub fn schema(&self, relation: &EncodedRelation) -> Result<Schema> {
        match self.analyze(Analysis::Schema(about(relation)))? {
            Some(AnalysisResult::Schema(answer)) => {
                types::schema_of(&answer.data_type.unwrap_or_default())
            }
            _ => Err(unanswered("the schema")),
        }
    }

    /// Lists the files that a relation reads, sorted by name.
    pub fn input_files(&self, relation: &EncodedRelation) -> Result<Vec<String>> {
        let answer = self.analyze(Analysis::InputFiles(about(relation)))?;
        let Some(AnalysisResult::InputFiles(Strings { values: mut files })) = answer else {
            return Err(unanswered("the input files"));
        };
        files.sort_unstable();
        Ok(files)
    }

    /// Runs a command, and gives the first result that `find` sees in the responses.
    pub fn command<T>(
        &self,
        command: CommandKind,
        find: fn(ResponseKind) -> Option<T>,
    ) -> Result<Option<T>> {
        let command = Command {
            kind: Some(command),
        };
        let plan = Plan {
            kind: Some(PlanKind::Command(command)),
        };
        let mut found = None;
        self.call(|client| {
            client.execute(&self.session, plan, &mut |response| {
                found = found.take().or_else(|| find(response));
                Ok(Flow::Continue)
            })
        })?;
        Ok(found)
    }

    pub fn run(&self, command: CommandKind) -> Result<()> {
        self.command(command, |_| None::<()>).map(drop)
    }

    /// Runs a SQL statement. Spark does not run a query here, but returns it as a relation.
    pub fn statement(&self, input: EncodedRelation) -> Result<Option<EncodedRelation>> {
        let command = CommandKind::SqlCommand(SqlCommand {
            input,
            ..SqlCommand::default()
        });
        self.command(command, |response| match response {
            ResponseKind::SqlCommandResult(result) => {
                Some(result.relation).filter(|it| !it.is_empty())
            }
            _ => None,
        })
    }

    pub fn create_view(&self, name: &str, input: EncodedRelation) -> Result<()> {
        self.run(CommandKind::CreateDataframeView(
            CreateDataFrameViewCommand {
                input,
                name: identifier(name),
                is_global: false,
                replace: true,
            },
        ))
    }

    /// Creates an internal view, and gives its name. It keeps the meaning that `relation` has now,
    /// even if the views that it reads are redefined later.
    pub fn create_internal_view(
        &self,
        relation: EncodedRelation,
        columns: usize,
    ) -> Result<String> {
        let name = self.shared.new_view_name();
        self.create_view(&name, renamed(relation, (0..columns).map(column)))?;
        Ok(name)
    }

    /// Has the cluster compute the rows once and keep them: at once if `eager`, and else when they are first read.
    pub fn checkpoint(&self, relation: EncodedRelation, eager: bool) -> Result<EncodedRelation> {
        let question = ConfigCall::GetOption(Strings {
            values: vec![CHECKPOINT_FOLDER.into()],
        });
        let folder = self.call(|client| client.configure(&self.session, question))?;
        let local = folder.pairs.iter().all(|it| it.value.is_none());
        // A lazy checkpoint in a folder would compute the rows twice, so a lazy one is always
        // local.
        let command = CommandKind::CheckpointCommand(CheckpointCommand {
            relation,
            local: local || !eager,
            eager,
            storage_level: None,
        });
        let kept = self.command(command, |response| match response {
            ResponseKind::CheckpointCommandResult(result) => result.relation,
            _ => None,
        })?;
        let kept = kept.ok_or_else(|| unanswered("the checkpoint"))?;
        Ok(encoded(RelationKind::CachedRemoteRelation(kept)))
    }

    pub fn stream(
        &self,
        relation: EncodedRelation,
        emit: &mut dyn FnMut(Batch) -> Result<Flow>,
    ) -> Result<()> {
        self.call(|client| {
            client.execute(&self.session, root(relation), &mut |response| {
                let ResponseKind::ArrowBatch(arrow) = response else {
                    return Ok(Flow::Continue);
                };
                for batch in types::batches(&arrow.data)?
                    .into_iter()
                    .filter(|it| it.rows > 0)
                {
                    if emit(batch)? == Flow::Stop {
                        return Ok(Flow::Stop);
                    }
                }
                Ok(Flow::Continue)
            })
        })
    }

    /// Fetches all the rows of a small result.
    pub fn values(&self, relation: EncodedRelation) -> Result<Vec<Vec<Value>>> {
        let (schema, mut rows) = (self.schema(&relation)?, Vec::new());
        self.stream(relation, &mut |batch| {
            rows.extend((0..batch.rows).map(|row| batch.row(row, &schema)));
            Ok(Flow::Continue)
        })?;
        Ok(rows)
    }
}
