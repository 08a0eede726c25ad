//! `observe`: aggregates of the rows that pass through a step, which the action's own run computes.

use tributary::plan::Flow;
use tributary::{DataFrame, Error, Output, OutputReport, Result, Value};
use tributary_connect_proto::execution::ObservedMetrics;
use tributary_connect_proto::relations::CollectMetrics;

use super::Planner;
use crate::types::literal_of;

pub(super) struct Observation {
    name: String,
    relation_id: Option<u32>,
    metrics: DataFrame,
}

impl Planner<'_> {
    pub(super) fn observe(
        &mut self,
        it: &CollectMetrics,
        relation_id: Option<u32>,
    ) -> Result<DataFrame> {
        let input = self.frame(&it.input)?;
        if input.is_streaming() {
            return Err(Error::unsupported("`observe` on a stream"));
        }
        let observed = input.shared();
        let metrics = observed.agg(self.columns(&it.metrics)?)?;
        match self.observations.iter().find(|other| other.name == it.name) {
            None => self.observations.push(Observation {
                name: it.name.clone(),
                relation_id,
                metrics,
            }),
            Some(same) if same.relation_id == relation_id => {}
            Some(_) => {
                let message = format!("two observations are named `{}`", it.name);
                return Err(Error::new("DUPLICATED_METRICS_NAME", message));
            }
        }
        Ok(observed)
    }

    /// Runs an action of `frame`, together with the metrics of the observations that were planned.
    pub fn run<'o>(
        &mut self,
        frame: &DataFrame,
        output: impl FnOnce() -> Result<Output<'o>> + Send,
    ) -> Result<OutputReport> {
        let observations = std::mem::take(&mut self.observations);
        let (sender, found) = crossbeam_channel::unbounded();
        let mut reports = self.session.run(frame.action(), || {
            let metrics = observations.iter().enumerate().map(|(position, it)| {
                let (sender, schema) = (sender.clone(), it.metrics.schema());
                Output::to_rows(&it.metrics, move |batch| {
                    let _ = sender.send((position, batch.row(0, &schema)));
                    Ok(Flow::Continue)
                })
            });
            Ok([output()?].into_iter().chain(metrics).collect())
        })?;
        for (position, row) in found.try_iter() {
            self.observed
                .push(observations[position].with_values(&row)?);
        }
        Ok(reports.remove(0))
    }

    /// Computes the metrics by themselves, before a statement that makes a run of its own.
    pub fn observe_now(&mut self) -> Result<()> {
        for observation in std::mem::take(&mut self.observations) {
            let row = observation.metrics.rows_unrecorded()?.concat();
            self.observed.push(observation.with_values(&row)?);
        }
        Ok(())
    }

    pub fn take_observed_metrics(&mut self) -> Vec<ObservedMetrics> {
        std::mem::take(&mut self.observed)
    }
}

impl Observation {
    fn with_values(&self, row: &[Value]) -> Result<ObservedMetrics> {
        let schema = self.metrics.schema();
        let values = row
            .iter()
            .zip(&*schema)
            .map(|(value, field)| literal_of(value, &field.data_type));
        Ok(ObservedMetrics {
            name: self.name.clone(),
            values: values.collect::<Result<_>>()?,
            keys: self.metrics.columns(),
            plan_id: self.relation_id.unwrap_or(0).into(),
            ..ObservedMetrics::default()
        })
    }
}
