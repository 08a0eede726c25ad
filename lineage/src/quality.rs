//! What a job found out about the quality of its data, and how that enters the run's event.

use std::sync::{Arc, Mutex, PoisonError};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{Dataset, DatasetId, Facet, RunEvent};

/// Collects results while a run is under way. Its clones share them, and all that it holds when the
/// run ends goes into the COMPLETE or FAIL event.
#[derive(Clone, Debug, Default)]
pub struct QualityLog(Arc<Mutex<Vec<QualityResult>>>);

/// The metrics and checks of one input, step or output.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct QualityResult {
    /// The id of what was measured.
    pub view: String,
    /// The dataset that exactly these rows are read from or written to, if there is one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dataset: Option<DatasetId>,
    pub metrics: Vec<Metric>,
    pub assertions: Vec<Assertion>,
}

/// One of Deequ's metrics.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Metric {
    /// `Dataset`, `Column` or `Multicolumn`.
    pub entity: String,
    /// The column, the columns joined by commas, or `*`.
    pub instance: String,
    /// Such as `Size` or `Completeness`.
    pub name: String,
    pub value: Option<f64>,
    /// Whether a `where` chose its rows, so that it is no fact about the whole dataset.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub filtered: bool,
}

/// The outcome of one check, as OpenLineage has it. No field may hold a row's or a variable's value.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Assertion {
    /// The kind of check, such as `isUnique`.
    pub assertion: String,
    pub success: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub column: Option<String>,
    /// `error` or `warn`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub severity: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// Such as `> 0`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expected: Option<String>,
    /// The value of the metric that was compared with `expected`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub actual: Option<String>,
}

/// All of a run's results. OpenLineage's facets have no place for a step's, nor for most metrics.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Quality {
    pub results: Vec<QualityResult>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct DataQualityAssertions {
    pub assertions: Vec<Assertion>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DataQualityMetrics {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub row_count: Option<u64>,
    pub column_metrics: IndexMap<String, Map<String, Value>>,
}

impl Facet for Quality {
    const NAME: &str = "tributary_quality";
    const SCHEMA_URL: &str = "urn:tributary:facets:1:quality";
}

impl QualityLog {
    pub fn add(&self, result: QualityResult) {
        let results = self.0.lock();
        results.unwrap_or_else(PoisonError::into_inner).push(result);
    }

    /// Puts all results on the run, and on each dataset those that OpenLineage has a facet for.
    pub fn write_to(&self, event: &mut RunEvent) {
        let results = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        for input in &mut event.inputs {
            if let Some(assertions) = describe(input, &results) {
                input.input_facets.insert(assertions);
            }
        }
        for output in &mut event.outputs {
            if let Some(assertions) = describe(output, &results) {
                output.facets.insert(assertions);
            }
        }
        if !results.is_empty() {
            let results = results.clone();
            event.run.facets.insert(Quality { results });
        }
    }
}

/// Adds the dataset's metrics to it, and gives its assertions.
fn describe(dataset: &mut Dataset, results: &[QualityResult]) -> Option<DataQualityAssertions> {
    let id = Some(dataset.id());
    let own = || results.iter().filter(|result| result.dataset == id);
    let mut standard = DataQualityMetrics::default();
    own()
        .flat_map(|it| &it.metrics)
        .for_each(|it| standard.add(it));
    if standard.row_count.is_some() || !standard.column_metrics.is_empty() {
        dataset.facets.insert(standard);
    }
    let assertions: Vec<_> = own().flat_map(|it| it.assertions.clone()).collect();
    (!assertions.is_empty()).then_some(DataQualityAssertions { assertions })
}

impl DataQualityMetrics {
    fn add(&mut self, metric: &Metric) {
        let Some(value) = metric.value.filter(|it| it.is_finite() && !metric.filtered) else {
            return;
        };
        let (key, value) = match (metric.entity.as_str(), metric.name.as_str()) {
            ("Dataset", "Size") => return self.row_count = Some(value as u64),
            ("Column", "CountDistinct") => ("distinctCount", (value as u64).into()),
            ("Column", "Minimum") => ("min", value.into()),
            ("Column", "Maximum") => ("max", value.into()),
            ("Column", "Sum") => ("sum", value.into()),
            _ => return,
        };
        let column = self.column_metrics.entry(metric.instance.clone());
        column.or_default().insert(key.into(), value);
    }
}
