//! The formats `rate` and `rate-micro-batch`: streams of a `timestamp` and a rising `value`.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tributary_io::{Connector, Offset, OptionReader, SourceRequest, StreamSource};
use tributary_plan::{
    Batch, DataType, DatasetName, Error, Field, Flat, MadeScan, Result, Scan, ScanRequest, Schema,
    Settings, Source,
};

const SECOND: i64 = 1_000_000;

/// The two formats. Both make rows in steps: `rate` takes a step for each second of the clock, and
/// `rate-micro-batch` takes one for each batch.
pub(crate) enum Rate {
    BySecond,
    ByBatch,
}

struct RateStream {
    schema: Schema,
    follows_clock: bool,
    rows_per_step: i64,
    step_micros: i64,
    first_time: i64,
    /// Where the stream ends, if its trigger is `availableNow`.
    limit: Option<Position>,
}

/// The stream's offset, which is the value and the time of the next row.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Position {
    value: i64,
    micros: i64,
}

impl Position {
    fn of(offset: &Offset) -> Result<Self> {
        Self::deserialize(offset).map_err(Error::internal)
    }

    fn offset(self) -> Result<Offset> {
        serde_json::to_value(self).map_err(Error::internal)
    }
}

fn now() -> i64 {
    jiff::Timestamp::now().as_millisecond() * 1000
}

impl Connector for Rate {
    fn source(&self, request: &SourceRequest, _: &Settings) -> Result<Arc<dyn Source>> {
        let message = format!("{} can be read only as a stream", request.format);
        Err(Error::plain(message))
    }

    fn stream(&self, request: &SourceRequest, _: &Settings) -> Result<Box<dyn StreamSource>> {
        if request.schema.is_some() {
            return Err(Error::plain(format!(
                "{} has columns of its own",
                request.format
            )));
        }
        let mut options = OptionReader::new(&request.options);
        options.accept(&["numPartitions"]);
        let mut number = |name, default: u32| {
            let given = options.number::<u32>(name)?;
            Ok::<_, Error>(i64::from(given.unwrap_or(default)))
        };
        let (rows_per_step, step_micros, first_time) = match self {
            Self::BySecond => (number("rowsPerSecond", 1)?, SECOND, now()),
            Self::ByBatch => (
                number("rowsPerBatch", 0)?,
                number("advanceMillisPerBatch", 1000)? * 1000,
                options
                    .number::<i64>("startTimestamp")?
                    .unwrap_or(0)
                    .saturating_mul(1000),
            ),
        };
        options.only("rampUpTime", "0s")?;
        options.finish(&format!("reading {}", request.format))?;
        if rows_per_step == 0 {
            return Err(Error::plain(
                "`rowsPerSecond` or `rowsPerBatch` must be above 0",
            ));
        }
        let columns = [
            ("timestamp", DataType::Timestamp),
            ("value", DataType::BigInt),
        ];
        Ok(Box::new(RateStream {
            schema: columns.map(|(name, it)| Field::new(name, it)).into(),
            follows_clock: matches!(self, Self::BySecond),
            rows_per_step,
            step_micros,
            first_time,
            limit: None,
        }))
    }
}

impl RateStream {
    /// Gives the end of a batch that begins at `from`.
    fn next(&self, from: Position) -> Position {
        let steps = match self.follows_clock {
            true => (now() - from.micros).max(0) / SECOND,
            false => 1,
        };
        Position {
            value: from.value.saturating_add(steps * self.rows_per_step),
            micros: from.micros.saturating_add(steps * self.step_micros),
        }
    }
}

impl StreamSource for RateStream {
    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn dataset(&self) -> Option<DatasetName> {
        None
    }

    fn start(&mut self) -> Result<Offset> {
        let (value, micros) = (0, self.first_time);
        Position { value, micros }.offset()
    }

    fn freeze(&mut self, from: &Offset) -> Result<()> {
        self.limit = Some(self.next(Position::of(from)?));
        Ok(())
    }

    fn next_end(&mut self, from: &Offset) -> Result<Offset> {
        self.limit
            .unwrap_or(self.next(Position::of(from)?))
            .offset()
    }

    fn batch(&mut self, from: &Offset, to: &Offset) -> Result<Arc<dyn Source>> {
        let (from, to) = (Position::of(from)?, Position::of(to)?);
        Ok(Arc::new(RateBatch {
            schema: self.schema.clone(),
            values: from.value..to.value,
            times: from.micros..if self.follows_clock {
                to.micros
            } else {
                from.micros
            },
        }))
    }

    fn lag(&self, _: &Offset) -> u64 {
        0
    }
}

/// One batch's rows: consecutive values, whose timestamps are spread evenly over `times`.
#[derive(Clone)]
struct RateBatch {
    schema: Schema,
    values: Range<i64>,
    times: Range<i64>,
}

impl Source for RateBatch {
    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn describe(&self) -> String {
        "rate".into()
    }

    fn dataset(&self) -> Option<DatasetName> {
        None
    }

    fn estimated_rows(&self) -> f64 {
        (self.values.end - self.values.start) as f64
    }

    fn scan(&self, request: ScanRequest) -> Result<Box<dyn Scan>> {
        let (Self { values, times, .. }, rows) = (self.clone(), request.settings.batch_rows);
        let millis_apart = (times.end - times.start) as f64 / 1000.0 / self.estimated_rows();
        let make = move |number: usize| {
            let first = values.start + (number * rows) as i64;
            let own: Vec<i64> = (first..values.end).take(rows).collect();
            let time = |value: &i64| {
                times.start + ((value - values.start) as f64 * millis_apart) as i64 * 1000
            };
            let (times, rows): (Vec<i64>, _) = (own.iter().map(time).collect(), own.len());
            Batch::new(vec![Flat::from(times).into(), Flat::from(own).into()], rows)
        };
        Ok(Box::new(MadeScan {
            batches: (self.estimated_rows() as usize).div_ceil(rows),
            request,
            make,
        }))
    }
}
