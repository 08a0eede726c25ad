//! Splits a scan into CQL queries. Only predicates on the primary key are pushed down, so no query
//! needs `ALLOW FILTERING` or an index.

use scylla::frame::response::result::{ColumnType, NativeType};
use scylla::value::CqlValue;
use tributary_plan::{Comparison, Predicate, Value};

use super::table::Table;
use super::types::{from_cql, to_cql};

/// If the predicates name more partitions than this, we scan the whole table instead of asking for
/// each.
const MAX_PARTITION_KEYS: usize = 4_096;
const TOKEN_RANGES: i128 = 64;

/// One `WHERE` clause, and the values to bind to it for each morsel.
pub(super) struct Restrictions {
    pub conditions: Vec<String>,
    pub morsels: Vec<Vec<CqlValue>>,
}

impl Restrictions {
    pub fn new(table: &Table, predicates: &[Predicate]) -> Self {
        Self::by_key(table, predicates).unwrap_or_else(|| Self::by_token(table))
    }

    fn by_token(table: &Table) -> Self {
        if !table.has_murmur_tokens {
            return Self {
                conditions: Vec::new(),
                morsels: vec![Vec::new()],
            };
        }
        // Each range excludes its lower end. That loses no row, since no key has the token
        // `i64::MIN`.
        let cut = |at: i128| {
            CqlValue::BigInt(
                (i128::from(i64::MIN) + i128::from(u64::MAX) * at / TOKEN_RANGES) as i64,
            )
        };
        let token = format!("token({})", table.column_list(0..table.partition_columns));
        Self {
            conditions: vec![format!("{token} > ?"), format!("{token} <= ?")],
            morsels: (0..TOKEN_RANGES)
                .map(|at| vec![cut(at), cut(at + 1)])
                .collect(),
        }
    }

    /// Makes one query for each partition. It gives `None` unless the predicates fix every column
    /// of the partition key.
    fn by_key(table: &Table, predicates: &[Predicate]) -> Option<Self> {
        let mut restrictions = Self {
            conditions: Vec::new(),
            morsels: vec![Vec::new()],
        };
        for column in 0..table.partition_columns {
            let values = predicates
                .iter()
                .find_map(|it| allowed_values(table, column, it))?;
            (restrictions.morsels.len() * values.len() <= MAX_PARTITION_KEYS).then_some(())?;
            restrictions.add(table, column, "=", &values);
        }
        // CQL lets clustering columns be restricted only in their order, and none after the first
        // that has a range.
        for column in table.partition_columns..table.key_columns {
            let values = predicates
                .iter()
                .filter_map(|it| allowed_values(table, column, it));
            match values.min_by_key(Vec::len).filter(|it| it.len() == 1) {
                Some(value) => restrictions.add(table, column, "=", &value),
                None => {
                    restrictions.add_range(table, column, predicates);
                    break;
                }
            }
        }
        Some(restrictions)
    }

    fn add_range(&mut self, table: &Table, column: usize, predicates: &[Predicate]) {
        use Comparison::{Greater, GreaterOrEqual, Less, LessOrEqual};
        // Cassandra orders UUIDs differently from the strings that we read them as, so no range on
        // one is pushed down.
        if matches!(
            table.types[column],
            ColumnType::Native(NativeType::Uuid | NativeType::Timeuuid)
        ) {
            return;
        }
        for side in [
            [(Greater, ">"), (GreaterOrEqual, ">=")],
            [(Less, "<"), (LessOrEqual, "<=")],
        ] {
            let bound = predicates.iter().find_map(|predicate| match predicate {
                Predicate::Compare(at, comparison, value) if *at == column => {
                    let (_, symbol) = side.iter().find(|(it, _)| it == comparison)?;
                    Some((symbol, exact_key_value(table, column, value)?))
                }
                _ => None,
            });
            if let Some((symbol, value)) = bound {
                self.add(table, column, symbol, &[value]);
            }
        }
    }

    fn add(&mut self, table: &Table, column: usize, symbol: &str, values: &[CqlValue]) {
        self.conditions
            .push(format!("{} {symbol} ?", table.column_list([column])));
        let longer = |known: &Vec<CqlValue>| {
            let with = |value: &CqlValue| known.iter().chain([value]).cloned().collect();
            values.iter().map(with).collect::<Vec<_>>()
        };
        self.morsels = self.morsels.iter().flat_map(longer).collect();
    }
}

/// The distinct values that a predicate allows the column, if it is an `=` or an `IN` on that
/// column.
fn allowed_values(table: &Table, column: usize, predicate: &Predicate) -> Option<Vec<CqlValue>> {
    let mut values = match predicate {
        Predicate::Compare(at, Comparison::Equal, value) if *at == column => vec![value.clone()],
        Predicate::In(at, values) if *at == column => values.clone(),
        _ => return None,
    };
    values.sort_by(Value::compare);
    values.dedup();
    values
        .iter()
        .map(|value| exact_key_value(table, column, value))
        .collect()
}

/// Converts a filter's constant to a key value. It gives `None` unless exactly one stored value
/// would be read as `value`, since a lookup could otherwise miss rows.
fn exact_key_value(table: &Table, column: usize, value: &Value) -> Option<CqlValue> {
    use NativeType::{
        Ascii, BigInt, Boolean, Date, Int, SmallInt, Text, Timestamp, Timeuuid, TinyInt, Uuid,
    };
    let (own, data_type) = (&table.types[column], &table.schema[column].data_type);
    let has_one_encoding = matches!(
        own,
        ColumnType::Native(
            Ascii
                | Text
                | Uuid
                | Timeuuid
                | Boolean
                | TinyInt
                | SmallInt
                | Int
                | BigInt
                | Date
                | Timestamp
        )
    );
    let can_be_key = value
        .as_str()
        .is_none_or(|text| (1..=usize::from(u16::MAX)).contains(&text.len()));
    let converted = to_cql(value, data_type, own).filter(|_| has_one_encoding && can_be_key)?;
    (from_cql(Some(converted.clone()), data_type)? == *value).then_some(converted)
}
