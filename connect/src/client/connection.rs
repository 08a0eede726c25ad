//! The requests that a session makes of Spark: schemas, commands, views and rows.

use std::collections::BTreeMap;
use std::sync::Arc;

use tributary::lineage::Redactor;
use tributary::names::identifier;
use tributary::plan::{Batch, Flow, Origin};
use tributary::{Result, Schema, Session, Value};

use super::errors::Failure;
use super::rpc::Client;
use super::{Shared, settings};
use crate::proto::{
    self, AnalyzeRequest, Command, ConfigOperation, ExecuteResponse, PlanQuestion, Relation,
};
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

pub(super) fn sql(text: impl Into<String>) -> Relation {
    Relation {
        sql: Some(proto::Text { text: text.into() }),
        ..Relation::default()
    }
}

pub(super) fn renamed(input: Relation, names: impl IntoIterator<Item = String>) -> Relation {
    let renamed = proto::Renamed {
        input: Some(input.into()),
        names: names.into_iter().collect(),
    };
    Relation {
        renamed: Some(renamed),
        ..Relation::default()
    }
}

/// The name of an internal view's column. Users' own names are not used, since they may repeat or
/// be empty.
pub(super) fn column(position: usize) -> String {
    format!("c{position}")
}

fn root(relation: Relation) -> proto::Plan {
    proto::Plan {
        root: Some(relation),
        command: None,
    }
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
            let unset = Some(proto::Names { names });
            client.configure(
                &self.session,
                ConfigOperation {
                    unset,
                    ..ConfigOperation::default()
                },
            )?;
        }
        let changed = wanted
            .iter()
            .filter(|(key, value)| sent.get(*key) != Some(value));
        let pairs = changed.map(|(key, value)| proto::Setting {
            key: key.clone(),
            value: Some(value.clone()),
        });
        // A running cluster refuses keys such as its executors' memory, which is no reason to fail.
        let set = Some(proto::Settings {
            pairs: pairs.collect(),
            silent: Some(true),
        });
        let answer = client.configure(
            &self.session,
            ConfigOperation {
                set,
                ..ConfigOperation::default()
            },
        )?;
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
    pub fn written(&self, text: &Origin) -> Relation {
        self.shared.state.lock().queries.push(text.clone());
        sql(text
            .span()
            .map_or("", |span| &span.source.text[span.range.clone()]))
    }

    pub fn schema(&self, relation: &Relation) -> Result<Schema> {
        let schema = Some(PlanQuestion {
            plan: root(relation.clone()),
        });
        let answer = self.call(|client| {
            client.analyze(
                &self.session,
                AnalyzeRequest {
                    schema,
                    ..AnalyzeRequest::default()
                },
            )
        })?;
        types::schema_of(&answer.schema.unwrap_or_default().schema)
    }

    /// Lists the files that a relation reads, sorted by name.
    pub fn input_files(&self, relation: &Relation) -> Result<Vec<String>> {
        let input_files = Some(PlanQuestion {
            plan: root(relation.clone()),
        });
        let question = AnalyzeRequest {
            input_files,
            ..AnalyzeRequest::default()
        };
        let answer = self.call(|client| client.analyze(&self.session, question))?;
        let mut files = answer.input_files.unwrap_or_default().names;
        files.sort_unstable();
        Ok(files)
    }

    /// Runs a command, and gives the first result that `find` sees in the responses.
    pub fn command<T>(
        &self,
        command: Command,
        find: fn(ExecuteResponse) -> Option<T>,
    ) -> Result<Option<T>> {
        let plan = proto::Plan {
            root: None,
            command: Some(command),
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

    pub fn run(&self, command: Command) -> Result<()> {
        self.command(command, |_| None::<()>).map(drop)
    }

    /// Runs a SQL statement. Spark does not run a query here, but returns it as a relation.
    pub fn statement(&self, input: Relation) -> Result<Option<Relation>> {
        let sql = Some(proto::SqlCommand { input });
        self.command(
            Command {
                sql,
                ..Command::default()
            },
            |it| it.sql_result?.relation,
        )
    }

    pub fn create_view(&self, name: &str, input: Relation) -> Result<()> {
        let create_view = Some(proto::CreateView {
            input,
            name: identifier(name),
            replace: true,
        });
        self.run(Command {
            create_view,
            ..Command::default()
        })
    }

    /// Creates an internal view, and gives its name. It keeps the meaning that `relation` has now,
    /// even if the views that it reads are redefined later.
    pub fn create_internal_view(&self, relation: Relation, columns: usize) -> Result<String> {
        let name = self.shared.new_view_name();
        self.create_view(&name, renamed(relation, (0..columns).map(column)))?;
        Ok(name)
    }

    /// Has the cluster compute the rows once and keep them: at once if `eager`, and else when they are first read.
    pub fn checkpoint(&self, relation: Relation, eager: bool) -> Result<Relation> {
        let get_option = Some(proto::Names {
            names: vec![CHECKPOINT_FOLDER.into()],
        });
        let folder = self.call(|client| {
            client.configure(
                &self.session,
                ConfigOperation {
                    get_option,
                    ..ConfigOperation::default()
                },
            )
        })?;
        let local = folder.pairs.iter().all(|it| it.value.is_none());
        // A lazy checkpoint in a folder would compute the rows twice, so a lazy one is always
        // local.
        let checkpoint = Some(proto::Checkpoint {
            relation,
            local: local || !eager,
            eager,
        });
        let kept = self.command(
            Command {
                checkpoint,
                ..Command::default()
            },
            |it| it.checkpoint,
        )?;
        Ok(Relation {
            cached: kept.map(|it| it.relation),
            ..Relation::default()
        })
    }

    pub fn stream(
        &self,
        relation: Relation,
        emit: &mut dyn FnMut(Batch) -> Result<Flow>,
    ) -> Result<()> {
        self.call(|client| {
            client.execute(&self.session, root(relation), &mut |response| {
                let batches = response
                    .arrow
                    .map(|it| types::batches(&it.data))
                    .transpose()?;
                for batch in batches.into_iter().flatten().filter(|it| it.rows > 0) {
                    if emit(batch)? == Flow::Stop {
                        return Ok(Flow::Stop);
                    }
                }
                Ok(Flow::Continue)
            })
        })
    }

    /// Fetches all the rows of a small result.
    pub fn values(&self, relation: Relation) -> Result<Vec<Vec<Value>>> {
        let (schema, mut rows) = (self.schema(&relation)?, Vec::new());
        self.stream(relation, &mut |batch| {
            rows.extend((0..batch.rows).map(|row| batch.row(row, &schema)));
            Ok(Flow::Continue)
        })?;
        Ok(rows)
    }
}
