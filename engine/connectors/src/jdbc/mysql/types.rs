//! MySQL's types as Spark maps them.

use mysql::Column;
use mysql::consts::{ColumnFlags, ColumnType};
use tributary_io::OptionReader;
use tributary_plan::{DataType, Result};

use super::sql::quote;
use super::zone::Zones;
use crate::jdbc::column::{RemoteColumn, bounded_decimal, parse_plain};
use crate::jdbc::database::Login;

const BINARY_CHARACTER_SET: u16 = 63;
/// The server gives a text column's length in bytes of the session's character set, utf8mb4.
const BYTES_PER_CHARACTER: u32 = 4;

/// The driver's properties that decide which Spark type a column gets.
#[derive(Clone)]
pub(super) struct TypeMapping {
    wall_clock_type: DataType,
    tiny_is_boolean: bool,
    year_is_date: bool,
    zero_date_is_null: bool,
}

impl TypeMapping {
    pub fn read(login: &Login, options: &mut OptionReader) -> Result<Self> {
        let zero_dates = [
            ("exception", false),
            ("convertToNull", true),
            ("CONVERT_TO_NULL", true),
        ];
        Ok(Self {
            wall_clock_type: login.wall_clock_type(),
            tiny_is_boolean: options.flag("tinyInt1isBit")?.unwrap_or(true),
            year_is_date: options.flag("yearIsDateType")?.unwrap_or(true),
            zero_date_is_null: options.choice("zeroDateTimeBehavior", &zero_dates)? == Some(true),
        })
    }

    pub fn column(&self, described: &Column, zones: &Zones) -> RemoteColumn {
        use ColumnType::{
            MYSQL_TYPE_BIT, MYSQL_TYPE_DATE, MYSQL_TYPE_DATETIME, MYSQL_TYPE_DATETIME2,
            MYSQL_TYPE_DECIMAL, MYSQL_TYPE_DOUBLE, MYSQL_TYPE_FLOAT, MYSQL_TYPE_GEOMETRY,
            MYSQL_TYPE_INT24, MYSQL_TYPE_JSON, MYSQL_TYPE_LONG, MYSQL_TYPE_LONGLONG,
            MYSQL_TYPE_NEWDATE, MYSQL_TYPE_NEWDECIMAL, MYSQL_TYPE_NULL, MYSQL_TYPE_SHORT,
            MYSQL_TYPE_STRING, MYSQL_TYPE_TIME, MYSQL_TYPE_TIME2, MYSQL_TYPE_TIMESTAMP,
            MYSQL_TYPE_TIMESTAMP2, MYSQL_TYPE_TINY, MYSQL_TYPE_YEAR,
        };
        let (name, length) = (quote(&described.name_str()), described.column_length());
        let is_unsigned = described.flags().contains(ColumnFlags::UNSIGNED_FLAG);
        // An ENUM or a SET has the protocol's type of a CHAR. So have MariaDB's UUID and INET6, which
        // it marks as unsigned.
        let other_kinds =
            ColumnFlags::ENUM_FLAG | ColumnFlags::SET_FLAG | ColumnFlags::UNSIGNED_FLAG;
        let is_char = length > 0 && !described.flags().intersects(other_kinds);
        let of = |data_type| {
            RemoteColumn::new(&described.name_str(), name.clone(), data_type, parse_plain)
        };
        let sized = |signed, unsigned| of(if is_unsigned { unsigned } else { signed });
        let dated = |data_type| match self.zero_date_is_null {
            true => of(data_type).with_select_sql(format!("IF({name} + 0 = 0, NULL, {name})")),
            false => of(data_type),
        };
        match described.column_type() {
            MYSQL_TYPE_TINY if length == 1 && !is_unsigned && self.tiny_is_boolean => {
                of(DataType::Boolean).with_filter_sql(Some(format!("({name} <> 0)")))
            }
            MYSQL_TYPE_BIT if length == 1 => {
                of(DataType::Boolean).with_select_sql(format!("({name} + 0)"))
            }
            MYSQL_TYPE_TINY => sized(DataType::TinyInt, DataType::SmallInt),
            MYSQL_TYPE_SHORT => sized(DataType::SmallInt, DataType::Int),
            MYSQL_TYPE_INT24 => of(DataType::Int),
            MYSQL_TYPE_LONG => sized(DataType::Int, DataType::BigInt),
            MYSQL_TYPE_LONGLONG => sized(DataType::BigInt, DataType::decimal(20, 0)),
            // The server prints a FLOAT with only six digits, so we select it as a double. It
            // compares a FLOAT(M,D) only to D places, so no filter on a float is pushed down.
            MYSQL_TYPE_FLOAT => sized(DataType::Float, DataType::Double)
                .with_select_sql(format!("({name} + 0e0)"))
                .with_filter_sql(None),
            MYSQL_TYPE_DOUBLE => of(DataType::Double).with_filter_sql(None),
            MYSQL_TYPE_DECIMAL | MYSQL_TYPE_NEWDECIMAL => {
                let scale = u32::from(described.decimals());
                // The column's length includes a character for the sign and one for the decimal
                // point.
                let marks = u32::from(!is_unsigned) + u32::from(scale > 0);
                of(bounded_decimal(length.saturating_sub(marks).max(1), scale).0)
            }
            MYSQL_TYPE_YEAR if self.year_is_date => of(DataType::Date).with_filter_sql(None),
            // The server would take a constant below 100 for a two-digit year, so no filter is
            // pushed down.
            MYSQL_TYPE_YEAR => of(DataType::SmallInt).with_filter_sql(None),
            MYSQL_TYPE_DATE | MYSQL_TYPE_NEWDATE => dated(DataType::Date),
            MYSQL_TYPE_TIMESTAMP | MYSQL_TYPE_TIMESTAMP2 => {
                let mut column = dated(DataType::Timestamp);
                column.zone = Some(zones.connection_zone.clone());
                if zones.server_clocks_change {
                    // The ranges of a partitioned read must compare the local times that we read.
                    column.select_sql = format!("CAST({} AS DATETIME(6))", column.select_sql);
                    column.is_sent_in_local_time = true;
                }
                column
            }
            MYSQL_TYPE_DATETIME | MYSQL_TYPE_DATETIME2 => RemoteColumn {
                zone: Some(zones.connection_zone.clone()),
                ..dated(self.wall_clock_type.clone())
            },
            MYSQL_TYPE_TIME | MYSQL_TYPE_TIME2 => of(self.wall_clock_type.clone())
                .with_select_sql(format!("TIMESTAMP('1970-01-01', {name})"))
                .with_filter_sql(None),
            MYSQL_TYPE_JSON | MYSQL_TYPE_NULL => of(DataType::String).with_filter_sql(None),
            MYSQL_TYPE_BIT | MYSQL_TYPE_GEOMETRY => of(DataType::Binary),
            _ if described.character_set() == BINARY_CHARACTER_SET => of(DataType::Binary),
            // The server strips the padding of a `CHAR(n)`, and Spark puts it back.
            MYSQL_TYPE_STRING if is_char => {
                let char_length = length / BYTES_PER_CHARACTER;
                RemoteColumn {
                    select_sql: format!("RPAD({name}, {char_length}, ' ')"),
                    char_length: Some(char_length),
                    ..of(DataType::String)
                }
            }
            _ => of(DataType::String),
        }
    }
}

/// The SQL type of a new column. These are Spark's choices, except that timestamps keep their
/// microseconds and binary values may be longer than 64 kB.
pub(super) fn column_type(data_type: &DataType) -> Option<String> {
    let name = match data_type {
        DataType::Boolean => "BIT(1)",
        DataType::TinyInt => "TINYINT",
        DataType::SmallInt => "SMALLINT",
        DataType::Int => "INTEGER",
        DataType::BigInt => "BIGINT",
        DataType::Float => "FLOAT",
        DataType::Double => "DOUBLE",
        DataType::Decimal { precision, scale } => {
            return Some(format!("DECIMAL({precision},{scale})"));
        }
        DataType::String => "LONGTEXT",
        DataType::Binary => "LONGBLOB",
        DataType::Date => "DATE",
        DataType::Timestamp => "TIMESTAMP(6) NULL",
        DataType::TimestampNtz => "DATETIME(6)",
        _ => return None,
    };
    Some(name.to_owned())
}
