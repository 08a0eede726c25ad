//! `writeStream.start()` and `toTable()`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use tributary::stream::{MemoryTable, OutputMode, StreamSetup, StreamingQuery, Trigger};
use tributary::{DataFrame, Error, Result, Session};
use tributary_connect_proto::streams::{
    StreamingQueryInstanceId, WriteStreamOperationStart, WriteStreamOperationStartResult,
};

use super::progress::Run;
use super::{function, run};
use crate::server::planner::Planner;
use crate::server::session::ClientSession;

const SHARED_CHECKPOINTS: &str = "spark.sql.streaming.checkpointLocation";
const DEFAULT_FORMAT: &str = "spark.sql.sources.default";

pub(super) fn start(
    planner: &mut Planner,
    mut request: WriteStreamOperationStart,
) -> Result<WriteStreamOperationStartResult> {
    let (input, client) = (planner.planned(&request.input)?, planner.client.clone());
    let frame = client.engine.adopt(&input.frame);
    if !request.clustering_column_names.is_empty() {
        return Err(Error::unsupported("`clusterBy` on a stream"));
    }
    let in_options = take(&mut request.options, "queryName");
    let name = Some(request.query_name.clone())
        .filter(|it| !it.is_empty())
        .or(in_options);
    client.streams.queries().check_can_add(name.as_deref())?;
    let setup = StreamSetup {
        action: frame.action(),
        ..setup(&client.engine, &mut request, name.as_deref())?
    };
    let query = open(
        &client,
        (&frame, input.partitions),
        setup,
        request,
        name.as_deref(),
    )?;
    let run = Run::new(&query, name);
    let result = WriteStreamOperationStartResult {
        query_id: Some(StreamingQueryInstanceId {
            id: run.id.clone(),
            run_id: run.run_id.clone(),
        }),
        name: run.name.clone().unwrap_or_default(),
        query_started_event_json: Some(run.event().to_string()),
    };
    run::spawn(&client, run, query, frame)?;
    Ok(result)
}

/// Removes an option that is the query's own and not its format's.
fn take(options: &mut BTreeMap<String, String>, name: &str) -> Option<String> {
    let found = options.extract_if(.., |key, _| key.eq_ignore_ascii_case(name));
    found.last().map(|(_, value)| value)
}

fn setup(
    session: &Session,
    request: &mut WriteStreamOperationStart,
    name: Option<&str>,
) -> Result<StreamSetup> {
    // As in Spark, a query without a name gets a new folder among the shared checkpoints each time.
    let among_shared = |folder: String| {
        let own = name.map_or_else(|| uuid::Uuid::new_v4().to_string(), String::from);
        PathBuf::from(format!("{}/{own}", folder.trim_end_matches('/')))
    };
    let own = take(&mut request.options, "checkpointLocation").map(PathBuf::from);
    let allows = take(&mut request.options, "allowNewCheckpoint");
    Ok(StreamSetup {
        mode: match request.output_mode.as_str() {
            "" => OutputMode::Append,
            mode => mode.parse()?,
        },
        trigger: trigger(request)?,
        checkpoint: own.or_else(|| {
            session
                .get(SHARED_CHECKPOINTS)
                .filter(|it| !it.is_empty())
                .map(among_shared)
        }),
        name: name.map(String::from),
        allows_new_checkpoint: allows.is_some_and(|it| it.eq_ignore_ascii_case("true")),
        ..StreamSetup::default()
    })
}

fn trigger(request: &WriteStreamOperationStart) -> Result<Trigger> {
    let interval = (request.processing_time_interval.as_ref())
        .or(request.continuous_checkpoint_interval.as_ref());
    match interval {
        Some(interval) => format!("processingTime({interval})").parse(),
        None if request.real_time_batch_duration.is_some() => {
            Err(Error::unsupported("the trigger `realTime`"))
        }
        None if request.available_now == Some(true) => Ok(Trigger::AvailableNow),
        None if request.once == Some(true) => Ok(Trigger::Once),
        None => Ok(Trigger::default()),
    }
}

/// `files` is what the frame's last `coalesce` or `repartition` has asked for.
fn open(
    client: &Arc<ClientSession>,
    (frame, files): (&DataFrame, Option<usize>),
    setup: StreamSetup,
    mut request: WriteStreamOperationStart,
    name: Option<&str>,
) -> Result<StreamingQuery> {
    let has_function = request.foreach_batch.is_some() || request.foreach_writer.is_some();
    let format = match request.format.as_str() {
        "" => client
            .engine
            .get(DEFAULT_FORMAT)
            .unwrap_or("parquet".into()),
        format => format.to_lowercase(),
    };
    if (has_function || format == MemoryTable::FORMAT)
        && (request.table_name.is_some() || !request.partitioning_column_names.is_empty())
    {
        return Err(Error::plain(
            "a stream to a function or to memory can have no table and no `partitionBy`",
        ));
    }
    if let Some(function) = function::start(client, &request)? {
        return StreamingQuery::for_each_batch(setup, frame, function);
    }
    if format == MemoryTable::FORMAT {
        let name = name.ok_or_else(|| {
            Error::plain("a stream to memory needs a `queryName`, which names its table")
        })?;
        let table = MemoryTable::new(name, frame);
        let query = StreamingQuery::open(setup, table.writer().options(request.options))?;
        client
            .engine
            .adopt(&table.rows()?)
            .create_or_replace_temp_view(name)?;
        client.frames().note_view_change(name);
        client.note_change();
        return Ok(query);
    }
    let keeps_rows = !client.engine.capabilities(&format).only_prints;
    if setup.checkpoint.is_none() && keeps_rows && frame.is_streaming() {
        return Err(Error::plain(format!(
            "a stream to {format} needs the option `checkpointLocation`"
        ))
        .with_help("it names a folder where the stream notes how far it has got"));
    }
    if let Some(path) = request.path {
        take(&mut request.options, "path");
        request.options.insert("path".into(), path);
    }
    let writer = frame
        .write()
        .format(&format)
        .mode(setup.mode.into())
        .options(request.options);
    let mut writer = writer.partition_by(request.partitioning_column_names);
    if let Some(files) = files {
        writer = writer.coalesce(files);
    }
    StreamingQuery::open(
        setup,
        match request.table_name {
            Some(table) => writer.into_table(&table)?,
            None => writer,
        },
    )
}
