//! A session's configuration: the keys that were set, and the [`Settings`] that they amount to.
//!
//! The table in [`tributary_plan::settings`] decides which keys are taken.

use std::collections::BTreeMap;

use tributary_plan::settings::{
    RebaseMode, canonical_key, check_setting, default_value, hadoop_key,
};
use tributary_plan::text::{parse_time_zone, parse_timestamp};
use tributary_plan::{Error, Result, Settings};

const TIME_ZONE: &str = "spark.sql.session.timeZone";

/// A key as it was spelled, and its value.
#[derive(Clone)]
struct Setting {
    key: String,
    value: String,
}

impl Setting {
    fn entry(&self) -> (String, String) {
        (self.key.clone(), self.value.clone())
    }
}

#[derive(Clone)]
enum SetTime {
    /// Microseconds since 1970.
    Instant(i64),
    /// A time as it was typed, whose meaning follows the session's time zone.
    WallClock(String),
}

#[derive(Clone, Default)]
pub(super) struct Conf {
    /// The settings that were set, by their canonical keys.
    values: BTreeMap<String, Setting>,
    /// The settings that the session started with, which `RESET` goes back to.
    initial: BTreeMap<String, Setting>,
    settings: Settings,
    /// The time that the user has set in place of the real one.
    set_time: Option<SetTime>,
    /// Whether the session's jobs run on Spark.
    pub is_remote: bool,
}

impl Conf {
    pub fn new(values: &[(String, String)], is_remote: bool) -> Result<Self> {
        let mut conf = Self {
            is_remote,
            ..Self::default()
        };
        for (key, value) in values {
            conf.set(key, value)?;
        }
        conf.initial = conf.values.clone();
        Ok(conf)
    }

    /// The configuration that the session started with.
    pub fn as_it_began(&self) -> Result<Self> {
        let entries = self.initial.values().map(Setting::entry);
        Self::new(&Vec::from_iter(entries), self.is_remote)
    }

    /// A configuration that starts as this one is now, with random seeds of its own.
    pub fn as_a_beginning(&self) -> Self {
        let mut conf = self.clone();
        conf.initial.clone_from(&self.values);
        conf.settings.seeds = Default::default();
        conf
    }

    /// Where the job runs on Spark, Spark honours the keys. We then check only those that our own
    /// planner, which still gives the lineage, would have to follow.
    pub fn set(&mut self, key: &str, value: &str) -> Result<()> {
        let (key, value) = (super::substitution::unscoped(key.trim()), value.trim());
        if !self.is_remote || key.starts_with("spark.sql.") || key.starts_with("spark.tributary.") {
            check_setting(key, value)?;
        }
        let name = canonical_key(key);
        apply(&mut self.settings, name, value)?;
        let setting = Setting {
            key: key.to_owned(),
            value: value.to_owned(),
        };
        self.values.insert(name.to_owned(), setting);
        self.apply_java_time_zone()
    }

    /// Sets a key back to its initial value. Without a key, it resets all of them.
    pub fn reset(&mut self, key: Option<&str>) -> Result<()> {
        let is_reset = |known: &str| key.is_none_or(|key| canonical_key(key) == known);
        self.values.retain(|known, _| !is_reset(known));
        let initial = self.initial.clone().into_iter();
        self.values
            .extend(initial.filter(|(known, _)| is_reset(known)));
        self.settings = Settings {
            seeds: self.settings.seeds.clone(),
            ..Settings::default()
        };
        for (key, setting) in &self.values {
            apply(&mut self.settings, key, &setting.value)?;
        }
        self.apply_java_time_zone()
    }

    fn apply_java_time_zone(&mut self) -> Result<()> {
        match java_time_zone(&self.values) {
            Some(zone) if !self.values.contains_key(TIME_ZONE) => {
                apply(&mut self.settings, TIME_ZONE, zone)
            }
            _ => Ok(()),
        }
    }

    /// The value that was set, under any spelling of the key.
    pub fn given(&self, key: &str) -> Option<&str> {
        Some(&self.values.get(canonical_key(key))?.value)
    }

    pub fn get(&self, key: &str) -> Option<String> {
        let implied = || match key {
            TIME_ZONE => java_time_zone(&self.values),
            "spark.sql.warehouse.dir" => self.given("hive.metastore.warehouse.dir"),
            _ => None,
        };
        let value = self.given(key).or_else(implied);
        value.or_else(|| default_value(key)).map(str::to_owned)
    }

    /// The keys that have been set, as they were spelled, with their values.
    pub fn entries(&self) -> Vec<(String, String)> {
        self.values.values().map(Setting::entry).collect()
    }

    /// The keys that change what a query means, with the two that always do.
    pub fn to_store(&self) -> Vec<(String, String)> {
        const ALWAYS: [&str; 2] = ["spark.sql.ansi.enabled", TIME_ZONE];
        const IF_SET: [&str; 11] = [
            "optimizer.optimizeUncorrelatedIn",
            "prioritizeOrdinal",
            "binaryOutputStyle",
            "timestampType",
            "legacy.",
            "decimalOperations.",
            "function.",
            "groupBy",
            "orderBy",
            "mapKey",
            "cteRecursion",
        ];
        let has_meaning = |key: &&str| {
            key.strip_prefix("spark.sql.")
                .is_some_and(|key| IF_SET.iter().any(|it| key.starts_with(it)))
        };
        let keys = self
            .values
            .keys()
            .map(String::as_str)
            .filter(has_meaning)
            .chain(ALWAYS);
        keys.filter_map(|key| Some((key.to_owned(), self.get(key)?)))
            .collect()
    }

    pub fn set_clock(&mut self, now: i64) {
        self.set_time = Some(SetTime::Instant(now));
    }

    pub fn set_wall_clock(&mut self, text: &str) -> Result<()> {
        parse_timestamp(text.as_bytes(), &self.settings.time_zone)
            .ok_or_else(|| Error::plain(format!("'{text}' is not a timestamp")))?;
        self.set_time = Some(SetTime::WallClock(text.to_owned()));
        Ok(())
    }

    pub fn has_wall_clock(&self) -> bool {
        matches!(self.set_time, Some(SetTime::WallClock(_)))
    }

    pub fn settings(&self) -> Settings {
        let mut settings = self.settings.clone();
        settings.transactions = Default::default();
        settings.recovered_folders = Default::default();
        let set_time = self.set_time.as_ref().and_then(|time| match time {
            SetTime::Instant(now) => Some(*now),
            SetTime::WallClock(text) => parse_timestamp(text.as_bytes(), &settings.time_zone),
        });
        settings.now = set_time.unwrap_or_else(super::clock::now);
        settings
    }
}

/// Spark's default time zone is that of the driver's JVM, which jobs set with `-Duser.timezone`.
fn java_time_zone(values: &BTreeMap<String, Setting>) -> Option<&str> {
    let keys = [
        "spark.driver.defaultJavaOptions",
        "spark.driver.extraJavaOptions",
    ];
    let settings = keys.into_iter().filter_map(|key| values.get(key));
    let options = settings.flat_map(|it| it.value.split([' ', '"', '\'']));
    let mut zones = options.filter_map(|it| it.strip_prefix("-Duser.timezone="));
    zones.next_back()
}

/// Gives effect to a canonical key, if it is one that [`Settings`] holds.
fn apply(settings: &mut Settings, key: &str, value: &str) -> Result<()> {
    let invalid = |wanted: &str| {
        let error = Error::new("INVALID_CONF_VALUE", format!("`{key}` must be {wanted}"));
        error.with_detail(format!("it is '{value}'"))
    };
    let count = || {
        let count = value.parse::<usize>().ok();
        let count = count.filter(|it| (1..=1 << 30).contains(it));
        count.ok_or_else(|| invalid("a whole number from 1 to 2^30"))
    };
    let rebase_mode = || {
        let mut modes = RebaseMode::NAMES.into_iter();
        let found = modes.find(|(name, _)| name.eq_ignore_ascii_case(value));
        let (_, mode) = found.ok_or_else(|| invalid("CORRECTED, LEGACY or EXCEPTION"))?;
        Ok::<_, Error>(Some(mode))
    };
    let is_true = value.eq_ignore_ascii_case("true");
    settings.given.set(key, value);
    // The rebase modes had `legacy.` in their names until Spark 3.2.
    match key.replacen("spark.sql.legacy.", "spark.sql.", 1).as_str() {
        "spark.sql.ansi.enabled" => settings.ansi = is_true,
        "spark.sql.jsonGenerator.ignoreNullFields" => settings.json_omits_nulls = is_true,
        TIME_ZONE => {
            settings.time_zone = parse_time_zone(value).map_err(|_| invalid("a time zone"))?;
        }
        "spark.sql.cteRecursionLevelLimit" if value == "-1" => {
            settings.max_recursion_rounds = usize::MAX;
        }
        "spark.sql.cteRecursionLevelLimit" => settings.max_recursion_rounds = count()?,
        "spark.sql.optimizer.excludedRules" => settings.excluded_rules = rule_names(value)?,
        "spark.sql.parquet.datetimeRebaseModeInRead" => {
            settings.rebase_modes.parquet = rebase_mode()?;
        }
        "spark.sql.parquet.int96RebaseModeInRead" => {
            settings.rebase_modes.parquet_int96 = rebase_mode()?;
        }
        "spark.sql.avro.datetimeRebaseModeInRead" => settings.rebase_modes.avro = rebase_mode()?,
        "spark.sql.files.maxRecordsPerFile" if value.parse::<i64>().is_err() => {
            return Err(invalid("a whole number"));
        }
        "hive.exec.dynamic.partition.mode"
            if !matches!(value.to_lowercase().as_str(), "strict" | "nonstrict") =>
        {
            return Err(invalid("strict or nonstrict"));
        }
        "spark.tributary.batchRows" => settings.batch_rows = count()?,
        "spark.tributary.morselBytes" => settings.morsel_bytes = count()?,
        "spark.local.dir" => {
            settings.spill_folder = value.split(',').next().unwrap_or(value).into();
        }
        // The user's own keys go to Hadoop too, since its values may refer to them.
        _ => {
            if let Some(key) = hadoop_key(key).or(key.strip_prefix("spark.hadoop.")) {
                settings.hadoop.set(key, value);
            }
        }
    }
    Ok(())
}

/// Spark's own rules may be named too, though we do not have them.
fn rule_names(list: &str) -> Result<Vec<String>> {
    let known = tributary_optimizer::rule_names();
    let names = list.split(',').map(str::trim);
    let ours = names.filter(|name| !name.is_empty() && !name.starts_with("org.apache.spark."));
    let check = |name: &str| match known.contains(&name) {
        true => Ok(name.to_owned()),
        false => Err(Error::plain(format!("there is no rule `{name}`")).suggesting(name, &known)),
    };
    ours.map(check).collect()
}
