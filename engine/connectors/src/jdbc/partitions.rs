//! Splits a read into ranges of one column. The user's bounds only decide where the ranges meet:
//! the first and the last range are open, so every row is read.

use jiff::tz::TimeZone;
use tributary_io::OptionReader;
use tributary_plan::{DataType, Error, Result, Value};

use super::column::{RemoteColumn, parse_plain, position};
use super::filter::literal;
use crate::naming::identifier::take_identifier;

const MAX_PARTITIONS: u32 = 100_000;

pub(super) struct Partitioning<'a> {
    column: &'a str,
    bounds: [&'a str; 2],
    count: u32,
}

impl<'a> Partitioning<'a> {
    pub fn read(options: &mut OptionReader<'a>) -> Result<Option<Self>> {
        let names = ["partitionColumn", "lowerBound", "upperBound"];
        match (
            names.map(|name| options.text(name)),
            options.number("numPartitions")?,
        ) {
            ([None, None, None], _) => Ok(None),
            (_, Some(count)) if count > MAX_PARTITIONS => Err(Error::plain(format!(
                "the option `numPartitions` may be at most {MAX_PARTITIONS}"
            ))),
            ([Some(column), Some(lower), Some(upper)], Some(count)) => Ok(Some(Self {
                column: column.trim(),
                bounds: [lower.trim(), upper.trim()],
                count,
            })),
            _ => Err(Error::plain(
                "a partitioned read needs all of `partitionColumn`, `lowerBound`, `upperBound` \
                 and `numPartitions`",
            )),
        }
    }

    /// Gives an SQL condition for each range, or none if the bounds leave room for only one range.
    pub fn conditions(&self, columns: &[RemoteColumn], zone: &TimeZone) -> Result<Vec<String>> {
        let mut column = self.find(columns)?.clone();
        if column.data_type.is_numeric() {
            column.data_type = DataType::BigInt;
        }
        let (lower, upper) = (self.bound(0, &column, zone)?, self.bound(1, &column, zone)?);
        if lower > upper {
            return Err(Error::plain("`lowerBound` is above `upperBound`"));
        }
        let count = i128::from(self.count).min(upper - lower);
        let cut = |at| Value::Integer((lower + (upper - lower) * at / count) as i64);
        let mut cuts: Vec<_> = (1..count)
            .filter_map(|at| literal(&column, &cut(at), zone))
            .collect();
        if column.data_type == DataType::Timestamp {
            // When the clocks go back, a later instant can have an earlier local time. The ranges
            // must be in the order of the local times, or they would overlap.
            cuts.sort();
        }
        let (Some(first), Some(last)) = (cuts.first(), cuts.last()) else {
            return Ok(Vec::new());
        };
        let value = &column.select_sql;
        let between = |pair: &[String]| format!("{value} >= {} AND {value} < {}", pair[0], pair[1]);
        let mut conditions = vec![format!("({value} < {first} OR {value} IS NULL)")];
        conditions.extend(cuts.windows(2).map(between));
        conditions.push(format!("{value} >= {last}"));
        Ok(conditions)
    }

    fn find<'c>(&self, columns: &'c [RemoteColumn]) -> Result<&'c RemoteColumn> {
        let unquoted = take_identifier(self.column).filter(|(_, rest)| rest.is_empty());
        let name = unquoted.map_or(self.column.to_owned(), |(it, _)| it.text);
        let column = &columns[position(columns, &name, "`partitionColumn`")?];
        match &column.data_type {
            DataType::Date | DataType::Timestamp | DataType::TimestampNtz => Ok(column),
            number if number.is_numeric() => Ok(column),
            other => Err(Error::plain(format!(
                "`partitionColumn` must be a number, a date or a timestamp, and `{name}` is {other}"
            ))),
        }
    }

    fn bound(&self, at: usize, column: &RemoteColumn, zone: &TimeZone) -> Result<i128> {
        let value = parse_plain(self.bounds[at].as_bytes(), &column.data_type, zone);
        value
            .and_then(|it| it.as_integer())
            .map(i128::from)
            .ok_or_else(|| {
                let (name, wanted) = (["lowerBound", "upperBound"][at], column.data_type.sql());
                Error::plain(format!("the option `{name}` must be a {wanted}"))
                    .with_detail(format!("it is '{}'", self.bounds[at]))
            })
    }
}
