//! Dates from Spark 2 and Hive, which count in the Julian calendar before 1582-10-15.

use std::sync::Arc;

use jiff::tz::TimeZone;
use tributary_plan::calendar::{MICROS_PER_DAY, days_from_civil, fixed_offset, split_local};
use tributary_plan::settings::RebaseMode;
use tributary_plan::{DataType, Error, Flat, List, Result, Settings, Value, Values};

use crate::options::OptionReader;

/// The day on which the Gregorian calendar began, 1582-10-15, counted from 1970.
const FIRST_GREGORIAN_DAY: i32 = -141_427;
/// 1900-01-01, in microseconds since 1970. Before it, Java's old and new time APIs give time zones
/// different offsets.
const FIRST_AGREED_MOMENT: i64 = -25_567 * MICROS_PER_DAY;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Calendar {
    Gregorian,
    /// The Julian calendar up to 1582, and the Gregorian after it. An old timestamp can be
    /// converted only if its writer's zone was UTC.
    Hybrid {
        is_utc: bool,
    },
    /// The file does not tell its calendar, and the user asked for an error at any value on which
    /// the two calendars differ.
    Unknown,
}

/// The user's choice of calendar for files that do not tell their own.
pub(crate) struct RebaseOptions {
    datetime: Option<RebaseMode>,
    int96: Option<RebaseMode>,
    is_utc: bool,
}

pub(crate) fn is_utc(zone: &TimeZone) -> bool {
    fixed_offset(zone) == Some(0) || zone.iana_name().is_some_and(names_utc)
}

fn names_utc(zone: &str) -> bool {
    matches!(zone, "UTC" | "Etc/UTC" | "GMT" | "Z" | "+00:00")
}

impl RebaseOptions {
    /// The choices that the session's settings make for Parquet files, where no option is given.
    pub fn unset(settings: &Settings) -> Self {
        Self {
            datetime: settings.rebase_modes.parquet,
            int96: settings.rebase_modes.parquet_int96,
            is_utc: is_utc(&settings.time_zone),
        }
    }

    pub fn read(options: &mut OptionReader, settings: &Settings) -> Result<Self> {
        Self::unset(settings).with_options(options)
    }

    pub fn read_for_avro(options: &mut OptionReader, settings: &Settings) -> Result<Self> {
        let defaults = Self {
            datetime: settings.rebase_modes.avro,
            ..Self::unset(settings)
        };
        defaults.with_options(options)
    }

    fn with_options(self, options: &mut OptionReader) -> Result<Self> {
        let mut mode = |name| options.choice(name, &RebaseMode::NAMES);
        Ok(Self {
            datetime: mode("datetimeRebaseMode")?.or(self.datetime),
            int96: mode("int96RebaseMode")?.or(self.int96),
            ..self
        })
    }

    /// Finds a column's calendar from the key-value `metadata` that its writer left in the file.
    pub fn calendar<'a>(
        &self,
        metadata: &dyn Fn(&str) -> Option<&'a str>,
        is_int96: bool,
    ) -> Calendar {
        let (first_gregorian, legacy_key, mode) = match is_int96 {
            true => ("3.1.0", "org.apache.spark.legacyINT96", self.int96),
            false => ("3.0.0", "org.apache.spark.legacyDateTime", self.datetime),
        };
        let is_hybrid = match (metadata("org.apache.spark.version"), mode) {
            (Some(version), _) => version < first_gregorian || metadata(legacy_key).is_some(),
            (None, Some(RebaseMode::Exception)) => return Calendar::Unknown,
            (None, Some(mode)) => matches!(mode, RebaseMode::Legacy),
            // Spark began to record its version in 2.4, so a file with Spark's schema and no
            // version is older than that.
            (None, None) => {
                metadata(crate::spark::SCHEMA_NOTE).is_some()
                    || metadata("writer.date.proleptic") == Some("false")
            }
        };
        let zone = metadata("org.apache.spark.timeZone").or(metadata("writer.time.zone"));
        match is_hybrid {
            true => Calendar::Hybrid {
                is_utc: zone.map_or(self.is_utc, names_utc),
            },
            false => Calendar::Gregorian,
        }
    }
}

impl Calendar {
    /// Whether a stored value needs no rebasing. If so, neither does any later value.
    pub fn keeps(self, value: &Value, data_type: &DataType) -> bool {
        match (value, data_type) {
            _ if self == Self::Gregorian => true,
            (Value::Integer(days), DataType::Date) => *days >= FIRST_GREGORIAN_DAY.into(),
            (Value::Integer(micros), DataType::Timestamp) => *micros >= FIRST_AGREED_MOMENT,
            _ => true,
        }
    }

    /// Converts each date and timestamp, at any depth, so that it has the year, month and day that
    /// its writer meant.
    pub fn rebase(self, flat: Flat, data_type: &DataType) -> Result<Flat> {
        if self == Self::Gregorian {
            return Ok(flat);
        }
        let is_ancient = |row| !self.keeps(&flat.value(row, data_type), data_type);
        let values = match (&flat.values, data_type, data_type.item_type()) {
            (Values::List(list), _, Some(item_type)) => Values::List(List {
                offsets: list.offsets.clone(),
                items: Arc::new(self.rebase(Flat::clone(&list.items), &item_type)?),
            }),
            (Values::Struct { fields, rows }, DataType::Struct(types), _) => {
                let pairs = fields.iter().zip(types.iter());
                let fields = pairs.map(|(values, it)| self.rebase(values.clone(), &it.data_type));
                Values::Struct {
                    fields: fields.collect::<Result<_>>()?,
                    rows: *rows,
                }
            }
            (values, DataType::Date | DataType::Timestamp, _)
                if (0..flat.len()).any(is_ancient) =>
            {
                match (values, self) {
                    (Values::I32(days), Self::Hybrid { .. }) => {
                        Values::I32(days.iter().map(|&day| rebase_day(day)).collect())
                    }
                    (Values::I64(moments), Self::Hybrid { is_utc: true }) => {
                        Values::I64(moments.iter().map(|&it| rebase_moment(it)).collect())
                    }
                    _ => return Err(ambiguous()),
                }
            }
            _ => return Ok(flat),
        };
        Ok(Flat::new(values, flat.nulls))
    }
}

fn ambiguous() -> Error {
    Error::new(
        "INCONSISTENT_BEHAVIOR_CROSS_VERSION",
        "a date before 1582 or a timestamp before 1900 may be in the calendar of Spark 2 and Hive",
    )
    .with_help("write the file again with Spark 3.1 or later")
}

fn rebase_moment(micros: i64) -> i64 {
    let (day, _) = split_local(micros);
    micros.saturating_add(i64::from(rebase_day(day) - day) * MICROS_PER_DAY)
}

fn rebase_day(day: i32) -> i32 {
    if day >= FIRST_GREGORIAN_DAY {
        return day;
    }
    // Counts quarter days from the Julian 0000-03-01. Starting years in March puts the leap day
    // last, which makes every year 1,461 quarter days long.
    let quarter_days = 4 * (i64::from(day) + 719_470) + 3;
    let (year, day_of_year) = (
        quarter_days.div_euclid(1461),
        quarter_days.rem_euclid(1461) / 4,
    );
    let first_of_march = days_from_civil(year as i32, 3, 1);
    first_of_march.map_or(day, |first| first + day_of_year as i32)
}

#[cfg(test)]
mod tests {
    use super::{days_from_civil, rebase_day};

    #[test]
    fn julian_days_keep_their_year_month_and_day() {
        assert_eq!(Some(rebase_day(-719_164)), days_from_civil(1, 1, 1));
        assert_eq!(Some(rebase_day(-141_428)), days_from_civil(1582, 10, 4));
        assert_eq!(Some(rebase_day(-141_427)), days_from_civil(1582, 10, 15));
        assert_eq!(Some(rebase_day(-354_280)), days_from_civil(1000, 1, 1));
    }
}
