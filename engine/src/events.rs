//! A run's plans and facts as lineage events.

use std::sync::Arc;

use tributary_exec::Execution;
use tributary_lineage::{Dataset, EventType, Listener, RunEvent, facets};
use tributary_plan::*;

use crate::{Action, Output, OutputReport, Session};

/// Sends one START, and then one COMPLETE or FAIL, whatever happens in between.
pub(crate) struct Recorder {
    listeners: Vec<Arc<dyn Listener>>,
    event: RunEvent,
    has_started: bool,
    /// For each of the event's outputs, its position among the run's, and its mode.
    sinks: Vec<(usize, SaveMode)>,
}

impl Recorder {
    pub fn new(session: &Session, action: &Action) -> Self {
        let namespace = session.get("spark.openlineage.namespace");
        let mut event = RunEvent::start(namespace.as_deref().unwrap_or("default"), &action.name);
        event.run.facets.insert(facets::ProcessingEngine {
            name: "tributary".into(),
            version: env!("CARGO_PKG_VERSION").into(),
        });
        event.job.facets.insert(facets::JobType {
            processing_type: "BATCH".into(),
            integration: "TRIBUTARY".into(),
            job_type: "JOB".into(),
        });
        if let Some(query) = action.sql.clone() {
            let dialect = "spark".into();
            event.job.facets.insert(facets::Sql { query, dialect });
        }
        Self {
            listeners: session.listeners(),
            event,
            has_started: false,
            sinks: Vec::new(),
        }
    }

    /// Gives the datasets that the run reads, if it writes any or anyone listens.
    pub fn start(&mut self, outputs: &[Output]) -> Vec<DatasetName> {
        let mut inputs = Vec::new();
        if self.listeners.is_empty() && outputs.iter().all(|output| output.sink().is_none()) {
            return inputs;
        }
        for (position, output) in outputs.iter().enumerate() {
            let lineage = ColumnLineage::of(&output.plan);
            for (name, schema) in &lineage.inputs {
                if !inputs.contains(name) {
                    inputs.push(name.clone());
                    self.event.inputs.push(dataset(name, schema));
                }
            }
            if let Some(sink) = output.sink() {
                let schema = output.plan.schema();
                let mut written = dataset(&sink.dataset(), &schema);
                describe_edges(&mut written, &schema, &lineage);
                self.event.outputs.push(written);
                self.sinks.push((position, sink.mode()));
            }
        }
        self.send();
        inputs
    }

    /// A dataset that is scanned several times counts as its fullest scan.
    pub fn note_reads(&mut self, execution: &Execution) {
        let reads = execution.reads();
        for input in &mut self.event.inputs {
            let is_input =
                |it: DatasetName| it.namespace == input.namespace && it.name == input.name;
            let scans = reads
                .iter()
                .filter(|(source, _)| source.dataset().is_some_and(is_input));
            if let Some((_, facts)) = scans.max_by_key(|(_, facts)| facts.rows) {
                let statistics = statistics(facts.rows, facts.bytes, &facts.files);
                input
                    .input_facets
                    .insert(facets::InputStatistics(statistics));
                input.input_facets.insert(files(&facts.files));
            }
        }
    }

    pub fn finish(mut self, result: &Result<Vec<OutputReport>>) {
        if !self.has_started {
            self.send();
        }
        match result {
            Ok(reports) => {
                self.note_writes(reports);
                self.event.advance(EventType::Complete);
            }
            Err(error) => {
                let place = error.origin().span().map(|span| format!(" (at {span})"));
                self.event.run.facets.insert(facets::ErrorMessage {
                    message: error.summary() + &place.unwrap_or_default(),
                    programming_language: "Rust".into(),
                });
                self.event.advance(EventType::Fail);
            }
        }
        self.send();
    }

    /// An output that was left alone is no output of the run.
    fn note_writes(&mut self, reports: &[OutputReport]) {
        let mut sinks = self.sinks.iter();
        self.event.outputs.retain_mut(|output| {
            let written = sinks
                .next()
                .and_then(|(position, mode)| Some((reports[*position].written.as_ref()?, mode)));
            let Some((facts, mode)) = written else {
                return false;
            };
            let statistics = statistics(facts.rows, facts.bytes, &facts.files);
            output
                .output_facets
                .insert(facets::OutputStatistics(statistics));
            output.output_facets.insert(files(&facts.files));
            let change = match mode {
                SaveMode::Append => return true,
                SaveMode::Overwrite => "OVERWRITE",
                SaveMode::ErrorIfExists | SaveMode::Ignore => "CREATE",
            };
            output.facets.insert(facets::LifecycleStateChange {
                lifecycle_state_change: change.into(),
            });
            true
        });
    }

    fn send(&mut self) {
        self.has_started = true;
        for listener in &self.listeners {
            if let Err(error) = listener.on_event(&self.event) {
                log::warn!("a lineage event was not recorded: {error}");
            }
        }
    }
}

fn dataset(name: &DatasetName, schema: &[Field]) -> Dataset {
    let mut dataset = Dataset {
        namespace: name.namespace.clone(),
        name: name.name.clone(),
        ..Dataset::default()
    };
    let fields = schema.iter().map(schema_field).collect();
    dataset.facets.insert(facets::Schema { fields });
    dataset
}

fn schema_field(field: &Field) -> facets::SchemaField {
    facets::SchemaField {
        name: field.name.to_string(),
        data_type: field.data_type.to_string(),
        fields: match &field.data_type {
            DataType::Struct(fields) => fields.iter().map(schema_field).collect(),
            _ => Vec::new(),
        },
    }
}

fn statistics(rows: u64, bytes: u64, files: &[FileIdentity]) -> facets::Statistics {
    facets::Statistics {
        row_count: rows,
        size: bytes,
        file_count: files.len() as u64,
    }
}

fn files(files: &[FileIdentity]) -> facets::Files {
    let files = files.iter().map(|file| facets::File {
        path: file.path.clone(),
        size: file.bytes,
        modified: file.modified,
    });
    let files = files.collect();
    facets::Files { files }
}

fn describe_edges(output: &mut Dataset, schema: &[Field], lineage: &ColumnLineage) {
    let columns = || {
        schema
            .iter()
            .map(|it| it.name.to_string())
            .zip(&lineage.columns)
    };
    let fields = columns().map(|(name, edges)| {
        let input_fields = input_fields(edges, lineage);
        (name, facets::ColumnSources { input_fields })
    });
    output.facets.insert(facets::ColumnLineage {
        fields: fields.collect(),
        dataset: input_fields(&lineage.rows, lineage),
    });
    let targets = columns().map(|(name, edges)| (Some(name), edges));
    let mut reads = Vec::new();
    for (column, edges) in targets.chain([(None, &lineage.rows)]) {
        reads.extend(
            edges
                .keys()
                .filter(|edge| !edge.path.is_empty())
                .map(|edge| {
                    let (input, _) = &lineage.inputs[edge.input];
                    let path = [&edge.column].into_iter().chain(&edge.path);
                    facets::NestedField {
                        column: column.clone(),
                        namespace: input.namespace.clone(),
                        name: input.name.clone(),
                        path: path.map(ToString::to_string).collect(),
                    }
                }),
        );
    }
    reads.dedup();
    if !reads.is_empty() {
        output.facets.insert(facets::NestedFields { reads });
    }
}

/// One entry for each top-level column, with each way in which it bears on the output.
fn input_fields(edges: &Edges, lineage: &ColumnLineage) -> Vec<facets::InputField> {
    let edges: Vec<_> = edges.iter().collect();
    let columns = edges.chunk_by(|(a, _), (b, _)| (a.input, &a.column) == (b.input, &b.column));
    let input_field = |edges: &[(&Edge, &bool)]| {
        let mut transformations: Vec<facets::Transformation> = Vec::new();
        for (edge, is_masked) in edges {
            let subtype = subtype(edge.kind);
            match transformations.iter_mut().find(|it| it.subtype == subtype) {
                Some(known) => known.masking &= **is_masked,
                None => transformations.push(facets::Transformation {
                    kind: if edge.kind.is_direct() {
                        "DIRECT"
                    } else {
                        "INDIRECT"
                    }
                    .into(),
                    subtype: subtype.into(),
                    masking: **is_masked,
                }),
            }
        }
        let (input, _) = &lineage.inputs[edges[0].0.input];
        facets::InputField {
            namespace: input.namespace.clone(),
            name: input.name.clone(),
            field: edges[0].0.column.to_string(),
            transformations,
        }
    };
    columns.map(input_field).collect()
}

fn subtype(kind: EdgeKind) -> &'static str {
    match kind {
        EdgeKind::Identity => "IDENTITY",
        EdgeKind::Extraction | EdgeKind::Transformation => "TRANSFORMATION",
        EdgeKind::Aggregation => "AGGREGATION",
        EdgeKind::Conditional => "CONDITIONAL",
        EdgeKind::Window => "WINDOW",
        EdgeKind::Filter => "FILTER",
        EdgeKind::Join => "JOIN",
        EdgeKind::GroupBy => "GROUP_BY",
        EdgeKind::Sort => "SORT",
    }
}
