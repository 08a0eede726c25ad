//! What a session's configuration means to planning and execution.
//!
//! [`Settings`] holds the meaning. `table` says which keys are honoured, harmless or refused, and
//! `keys` checks a key against that table.

mod keys;
mod recovered;
mod table;
mod transactions;

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use jiff::tz::TimeZone;

use crate::DataType;
use crate::memory::MemoryPool;
use crate::text::{LegacyRules, PatternUsage};
pub use keys::{canonical_key, check_setting, check_site_setting, default_value, hadoop_key};
pub use recovered::RecoveredFolders;
pub use table::GROUPS;
pub use table::{Group, Treatment};
pub use transactions::Transactions;

#[derive(Clone, Debug)]
pub struct Settings {
    /// `spark.sql.ansi.enabled`: overflow, division by zero and bad casts are errors, not nulls.
    pub ansi: bool,
    /// `spark.sql.session.timeZone`.
    pub time_zone: TimeZone,
    /// The run's one clock, in microseconds since 1970.
    pub now: i64,
    pub seeds: crate::Seeds,
    /// How many rows a batch aims for. The default keeps an operator's columns in the L2 cache.
    pub batch_rows: usize,
    /// The memory limit, which also bounds a batch in bytes.
    pub memory: MemoryPool,
    /// How many bytes of a text file one worker takes at a time.
    pub morsel_bytes: usize,
    /// `spark.sql.optimizer.excludedRules`.
    pub excluded_rules: Vec<String>,
    /// `spark.sql.cteRecursionLevelLimit`.
    pub max_recursion_rounds: usize,
    /// `spark.local.dir`: where rows go that outgrow memory.
    pub spill_folder: PathBuf,
    /// `spark.hadoop.*`, without that prefix: how to reach object stores and HDFS.
    pub hadoop: KeyValues,
    /// All the keys that have been set, for connectors that take defaults from the session.
    pub given: KeyValues,
    /// Those of the run that has these settings.
    pub transactions: Transactions,
    /// The folders in which that run has already cleaned up after dead runs.
    pub recovered_folders: RecoveredFolders,
    /// `spark.sql.jsonGenerator.ignoreNullFields`.
    pub json_omits_nulls: bool,
    pub rebase_modes: RebaseModes,
}

impl Settings {
    /// Whether a key has been set to this value, in any letter case.
    pub fn is_set_to(&self, key: &str, value: &str) -> bool {
        self.given
            .get(key)
            .is_some_and(|it| it.eq_ignore_ascii_case(value))
    }

    /// The type that a plain `TIMESTAMP` stands for.
    pub fn timestamp_type(&self) -> DataType {
        match self.is_set_to("spark.sql.timestampType", "TIMESTAMP_NTZ") {
            true => DataType::TimestampNtz,
            false => DataType::Timestamp,
        }
    }

    /// Whether `NULL IN ()` is null, as it was before Spark 4.
    pub fn null_in_empty_list_is_null(&self) -> bool {
        let given = self.given.get("spark.sql.legacy.nullInEmptyListBehavior");
        given.map_or(!self.ansi, |it| it.eq_ignore_ascii_case("true"))
    }

    /// How a pattern for dates or instants is read: `None` for today's rules, and otherwise those that
    /// Spark 2 had for `usage`. The policy does not apply to a timestamp without a zone.
    pub fn legacy_rules(&self, usage: PatternUsage) -> Option<LegacyRules> {
        self.is_set_to("spark.sql.legacy.timeParserPolicy", "LEGACY")
            .then(|| LegacyRules::new(usage, self.now))
    }

    /// These settings, with what the run that has the `other` ones keeps track of. A sink reaches its
    /// store as it was told when it was opened, which may be several statements before the run.
    pub fn in_run_of(&self, other: &Self) -> Self {
        Self {
            transactions: other.transactions.clone(),
            recovered_folders: other.recovered_folders.clone(),
            ..self.clone()
        }
    }
}

/// Which calendar the old dates are in, in a file that does not tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RebaseMode {
    /// The proleptic Gregorian calendar, which is ours.
    Corrected,
    /// The Julian calendar until 1582, as Spark 2 and Hive wrote.
    Legacy,
    /// A value on which the two differ is an error.
    Exception,
}

impl RebaseMode {
    pub const NAMES: [(&str, Self); 3] = [
        ("CORRECTED", Self::Corrected),
        ("LEGACY", Self::Legacy),
        ("EXCEPTION", Self::Exception),
    ];
}

/// `spark.sql.*RebaseModeInRead`: the defaults of the readers' options.
#[derive(Clone, Copy, Debug, Default)]
pub struct RebaseModes {
    pub parquet: Option<RebaseMode>,
    pub parquet_int96: Option<RebaseMode>,
    pub avro: Option<RebaseMode>,
}

/// Its values may be secrets, so only its keys are ever shown.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct KeyValues(Arc<BTreeMap<String, String>>);

impl KeyValues {
    pub fn set(&mut self, key: &str, value: &str) {
        Arc::make_mut(&mut self.0).insert(key.into(), value.into());
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (&**key, &**value))
    }
}

impl fmt::Debug for KeyValues {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.keys()).finish()
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            ansi: true,
            time_zone: TimeZone::UTC,
            now: jiff::Timestamp::now().as_microsecond(),
            seeds: crate::Seeds::default(),
            batch_rows: 8192,
            memory: MemoryPool::default(),
            morsel_bytes: 4 << 20,
            excluded_rules: Vec::new(),
            max_recursion_rounds: 100,
            spill_folder: std::env::temp_dir(),
            hadoop: KeyValues::default(),
            given: KeyValues::default(),
            transactions: Transactions::default(),
            recovered_folders: RecoveredFolders::default(),
            json_omits_nulls: true,
            rebase_modes: RebaseModes::default(),
        }
    }
}
