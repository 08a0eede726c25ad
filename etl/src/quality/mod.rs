//! Data quality: Deequ's metrics, and checks that stop a job before it commits.
//!
//! All of a view's metrics come from one query that gives one row: one aggregation over the rows,
//! and one more for each set of columns that a metric groups by. That query is part of the job's
//! plan and runs before the outputs, so it shares their work and checks the very rows that they
//! write. The views of results select from the same row, and have lineage like any other view.

pub(crate) mod rules;

use std::sync::{Arc, OnceLock};

use tributary::lineage::DatasetId;
use tributary::lineage::quality::{Assertion, Metric, QualityLog, QualityResult};
use tributary::plan::{Batch, Flow, Origin, SourceText};
use tributary::{DataFrame, Error, Output, Result, Session, Value};

use crate::sql::{self, identifier, one_query};
use crate::substitutions;
use rules::{Measure, Rule};

const FAILING_ROWS_SHOWN: usize = 5;
const CELL_WIDTH: usize = 40;

/// The metrics to compute for one view, and the checks that it must pass.
#[derive(Default)]
pub struct Quality {
    /// The names of the two views of results.
    pub(crate) analysis: Option<String>,
    pub(crate) verification: Option<String>,
    pub(crate) analyzers: Vec<Rule>,
    pub(crate) checks: Vec<Check>,
}

pub(crate) struct Check {
    pub rule: Rule,
    /// The description as it was written, with no variable replaced.
    pub description: String,
    pub is_error: bool,
    /// For `hasSize`: an operator and a number. Any other check wants every row to comply.
    pub size: Option<(&'static str, f64)>,
}

pub(crate) const OPERATORS: [&str; 6] = ["==", "!=", "<", "<=", ">", ">="];

impl Check {
    /// Whether the metric's value passes the check. It is null for a view without rows, which
    /// passes, since no row breaks the check.
    fn holds(&self, value: Option<f64>) -> bool {
        let (operator, wanted) = self.size.unwrap_or(("==", 1.0));
        value.is_none_or(|value| match operator {
            "==" => value == wanted,
            "!=" => value != wanted,
            "<" => value < wanted,
            "<=" => value <= wanted,
            ">" => value > wanted,
            _ => value >= wanted,
        })
    }

    fn assertion(&self, value: Option<f64>) -> Assertion {
        let (operator, wanted) = self.size.unwrap_or(("==", 1.0));
        Assertion {
            assertion: self.rule.name.into(),
            success: self.holds(value),
            column: self
                .rule
                .columns
                .first()
                .map(|it| substitutions::as_written(it)),
            severity: Some(if self.is_error { "error" } else { "warn" }.into()),
            description: Some(self.description.clone()),
            expected: Some(format!("{operator} {wanted}")),
            actual: value.map(|it| it.to_string()),
        }
    }

    fn failure_message(&self, measure: &Measure, value: Option<f64>) -> String {
        let (name, value) = (self.rule.name, value.unwrap_or_default());
        let what = match self.size {
            Some((operator, wanted)) => {
                format!("wants {operator} {wanted} rows, and there are {value}")
            }
            None => {
                // The share is rounded down, so that 99.999% is not shown as 100%.
                let percent = (value * 10_000.0).floor() / 100.0;
                format!("({}) holds for {percent}% of the rows", measure.instance)
            }
        };
        format!("{}: {name} {what}", self.description)
    }
}

/// The query for a view's metrics, with the checks to evaluate on its result.
pub(crate) struct MetricsQuery<'a> {
    id: &'a str,
    checks: &'a [Check],
    /// The analyzers' metrics, followed by one for each check.
    measures: Vec<Measure>,
    row: DataFrame,
    failing_rows: Vec<Option<DataFrame>>,
    /// The first check of level `error` that has failed.
    failed: OnceLock<usize>,
    pub dataset: Option<DatasetId>,
    /// Whether `hasSize` applies. It does not in a micro-batch without input, which runs only to
    /// emit the groups that the watermark has closed.
    pub checks_size: bool,
}

impl Quality {
    /// The names of the views of results.
    pub(crate) fn view_names(&self) -> impl Iterator<Item = &String> {
        self.analysis.iter().chain(&self.verification)
    }

    /// Defines the views of results. No row is read.
    pub(crate) fn plan<'a>(&'a self, session: &Session, id: &'a str) -> Result<MetricsQuery<'a>> {
        let rules = || {
            self.analyzers
                .iter()
                .chain(self.checks.iter().map(|it| &it.rule))
        };
        let view = identifier(id);
        for rule in rules() {
            check_names(session, &view, rule)?;
        }
        let measures: Vec<_> = rules().flat_map(Rule::measures).collect();
        let failing_rows = self.checks.iter().map(|Check { rule, .. }| {
            let rows = rule.failing_rows(&view);
            rows.map(|sql| query(session, &sql, &rule.origin))
                .transpose()
        });
        let failing_rows = failing_rows.collect::<Result<_>>()?;
        let origin = rules()
            .next()
            .map(|it| it.origin.clone())
            .unwrap_or_default();
        // As a view it is computed once for the checks and for both views of results.
        let shared = format!("metrics of {id}");
        query(session, &one_row(&measures, &view), &origin)?
            .create_or_replace_temp_view(&shared)?;
        let row = session.table(&shared)?;
        let analyzed = measures.len() - self.checks.len();
        let views = [
            (&self.analysis, 0..analyzed),
            (&self.verification, analyzed..measures.len()),
        ];
        for (name, range) in views {
            if let Some(name) = name {
                let results = results(&shared, &measures, range);
                query(session, &results, &origin)?.create_or_replace_temp_view(name)?;
            }
        }
        session.drop_view(&shared);
        Ok(MetricsQuery {
            id,
            checks: &self.checks,
            measures,
            row,
            failing_rows,
            failed: OnceLock::new(),
            dataset: None,
            checks_size: true,
        })
    }
}

/// Plans SQL that we have generated. An error points at the rule, since the user never saw the SQL.
fn query(session: &Session, sql: &str, origin: &Origin) -> Result<DataFrame> {
    let span = origin.span();
    let source = SourceText {
        file: span.and_then(|it| it.source.file.clone()),
        lines_before: span.map_or(0, |it| it.line_and_column().0 - 1),
        ..substitutions::decode(sql)
    };
    one_query(session, &Arc::new(source)).map_err(|error| {
        let plain = Error::plain(error.summary());
        let plain = error.detail().into_iter().fold(plain, Error::with_detail);
        error
            .help()
            .into_iter()
            .fold(plain, Error::with_help)
            .at(origin)
    })
}

/// Resolves each of a rule's columns and predicates in a query of its own, so that a mistake is
/// reported at that rule.
fn check_names(session: &Session, view: &str, rule: &Rule) -> Result<()> {
    for predicate in rule.predicate.iter().chain(&rule.filter) {
        query(
            session,
            &format!("SELECT 1 FROM {view} WHERE {predicate}"),
            &rule.origin,
        )?;
    }
    for name in &rule.columns {
        let sql = format!("SELECT {} FROM {view}", sql::column(name));
        let field = &query(session, &sql, &rule.origin)?.schema()[0];
        if rule.needs_numbers() && !field.data_type.is_numeric() {
            let (rule_name, name, found) = (rule.name, &field.name, &field.data_type);
            let message = format!("`{rule_name}` needs numbers, and `{name}` is {found}");
            return Err(Error::plain(message).at(&rule.origin));
        }
    }
    Ok(())
}

fn one_row(measures: &[Measure], view: &str) -> String {
    let (mut passes, mut tables) = (Vec::new(), Vec::new());
    for Measure { pass, .. } in measures {
        if !passes.contains(&pass) {
            passes.push(pass);
            let own = measures
                .iter()
                .enumerate()
                .filter(|(_, it)| it.pass == *pass);
            let own =
                own.map(|(number, it)| format!("CAST({} AS DOUBLE) AS m{number}", it.aggregate));
            let own = own.collect::<Vec<_>>().join(", ");
            tables.push(format!("(SELECT {own} FROM {})", pass.rows(view)));
        }
    }
    let all: Vec<_> = (0..measures.len())
        .map(|number| format!("m{number}"))
        .collect();
    format!(
        "SELECT {} FROM {}",
        all.join(", "),
        tables.join(" CROSS JOIN ")
    )
}

/// A query that gives a row for each metric, from the `view` that has them all in one.
fn results(view: &str, measures: &[Measure], range: std::ops::Range<usize>) -> String {
    fn key(it: &Measure) -> (&String, &String, &String, &rules::Pass) {
        (&it.name, &it.instance, &it.aggregate, &it.pass)
    }
    let is_new = |number: &usize| {
        let mut earlier = measures[range.start..*number].iter();
        earlier.all(|it| key(it) != key(&measures[*number]))
    };
    let row = |number: usize| {
        let measure = &measures[number];
        let [entity, instance, name] =
            [measure.entity, &measure.instance, &measure.name].map(sql::string_literal);
        format!(
            "named_struct('entity', {entity}, 'instance', {instance}, 'name', {name}, 'value', m{number})"
        )
    };
    let rows = Vec::from_iter(range.clone().filter(is_new).map(row));
    format!(
        "SELECT inline(array({})) FROM {}",
        rows.join(", "),
        identifier(view)
    )
}

impl MetricsQuery<'_> {
    pub fn row(&self) -> &DataFrame {
        &self.row
    }

    /// Gives the output that computes the metrics, and fails the run if a check of level `error`
    /// fails.
    pub fn output<'a>(self: &Arc<Self>, log: &QualityLog) -> Output<'a>
    where
        Self: 'a,
    {
        let (measured, log, schema) = (self.clone(), log.clone(), self.row.schema());
        Output::to_rows(&self.row, move |batch: Batch| {
            let number = |value: Value| match value {
                Value::Double(number) => Some(number),
                _ => None,
            };
            let values: Vec<_> = batch.row(0, &schema).into_iter().map(number).collect();
            measured.evaluate(&values, &log).map(|()| Flow::Continue)
        })
    }

    fn evaluate(&self, values: &[Option<f64>], log: &QualityLog) -> Result<()> {
        let measured = || self.measures.iter().zip(values.iter().copied());
        let metric = |(measure, value): (&Measure, _)| Metric {
            entity: measure.entity.into(),
            instance: measure.instance.clone(),
            name: measure.name.clone(),
            value,
            filtered: measure.is_filtered,
        };
        let checks = || {
            let own = measured().skip(values.len() - self.checks.len());
            let all = self.checks.iter().zip(own).enumerate();
            all.filter(|(_, (check, _))| self.checks_size || check.size.is_none())
        };
        log.add(QualityResult {
            view: self.id.to_owned(),
            dataset: self.dataset.clone(),
            metrics: measured().map(metric).collect(),
            assertions: checks()
                .map(|(_, (check, (_, value)))| check.assertion(value))
                .collect(),
        });
        let mut errors = Vec::new();
        for (number, (check, (measure, value))) in checks() {
            match (check.holds(value), check.is_error) {
                (true, _) => {}
                (false, false) => log::warn!(
                    "`{}` fails a check: {}",
                    self.id,
                    check.failure_message(measure, value)
                ),
                (false, true) => {
                    self.failed.get_or_init(|| number);
                    errors.push(check.failure_message(measure, value));
                }
            }
        }
        match self.failed.get() {
            None => Ok(()),
            Some(first) => {
                let message = format!("`{}` fails its checks: {}", self.id, errors.join("; "));
                Err(Error::plain(message).at(&self.checks[*first].rule.origin))
            }
        }
    }

    /// Formats some rows that break the first failed check. They are for the terminal, not for
    /// lineage.
    pub fn failing_sample(&self) -> Option<String> {
        self.failing_sample_in(|rows| Ok(rows.clone()))
    }

    /// As [`Self::failing_sample`], for a stream. `batch` gives a frame's rows in the micro-batch
    /// that failed.
    pub fn failing_sample_in(
        &self,
        batch: impl Fn(&DataFrame) -> Result<DataFrame>,
    ) -> Option<String> {
        let failed = *self.failed.get()?;
        let rows = batch(self.failing_rows[failed].as_ref()?).ok()?;
        let table = rows.preview(FAILING_ROWS_SHOWN, CELL_WIDTH);
        let name = self.checks[failed].rule.name;
        Some(format!("these fail {name}\n{}", table.ok()?.trim_end()))
    }
}
