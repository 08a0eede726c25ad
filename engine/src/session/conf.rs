//! Spark's configuration keys: those we honour, those we can ignore, and those we must refuse.

use std::collections::BTreeMap;

use tributary_plan::text::{parse_boolean, parse_time_zone, parse_timestamp};
use tributary_plan::{Error, Result, Settings};

/// Each with its default, where it has one to show.
const HONOURED: [(&str, Option<&str>); 11] = [
    ("spark.sql.ansi.enabled", Some("true")),
    ("spark.sql.session.timeZone", Some("UTC")),
    ("spark.sql.cteRecursionLevelLimit", Some("100")),
    ("spark.sql.optimizer.excludedRules", None),
    ("spark.sql.parquet.compression.codec", Some("snappy")),
    ("spark.sql.sources.partitionOverwriteMode", Some("STATIC")),
    ("spark.sql.streaming.checkpointLocation", None),
    ("spark.sql.streaming.schemaInference", Some("false")),
    ("spark.sql.warehouse.dir", Some("spark-warehouse")),
    ("spark.tributary.batchRows", None),
    ("spark.tributary.morselBytes", None),
];

/// Keys that change results, with the one value under which Spark does what we do.
const FIXED: [(&str, &str); 14] = [
    ("spark.sql.caseSensitive", "false"),
    ("spark.sql.crossJoin.enabled", "true"),
    ("spark.sql.decimalOperations.allowPrecisionLoss", "true"),
    ("spark.sql.files.ignoreCorruptFiles", "false"),
    ("spark.sql.files.ignoreMissingFiles", "false"),
    ("spark.sql.groupByAliases", "true"),
    ("spark.sql.groupByOrdinal", "true"),
    ("spark.sql.legacy.timeParserPolicy", "CORRECTED"),
    ("spark.sql.mapKeyDedupPolicy", "EXCEPTION"),
    ("spark.sql.orderByOrdinal", "true"),
    ("spark.sql.parquet.outputTimestampType", "TIMESTAMP_MICROS"),
    ("spark.sql.parser.escapedStringLiterals", "false"),
    ("spark.sql.storeAssignmentPolicy", "ANSI"),
    ("spark.sql.timestampType", "TIMESTAMP_LTZ"),
];

/// Keys that plug into Spark what is built in here, with how the class's name starts.
const BUILT_IN: [(&str, &str); 4] = [
    (
        "spark.sql.catalog.spark_catalog",
        "org.apache.spark.sql.delta.",
    ),
    ("spark.sql.extensions", "io.delta.sql."),
    ("spark.sql.parquet.output.committer.class", "org.apache."),
    ("spark.sql.sources.commitProtocolClass", "org.apache."),
];

/// What follows `spark.sql.` in keys that only tune a cluster.
const TUNING: [&str; 28] = [
    "adaptive.",
    "autoBroadcastJoinThreshold",
    "broadcastTimeout",
    "catalogImplementation",
    "cbo.",
    "codegen.",
    "debug.",
    "exchange.",
    "execution.",
    "files.maxPartitionBytes",
    "files.minPartitionNum",
    "files.openCostInBytes",
    "hive.",
    "inMemoryColumnarStorage.",
    "join.",
    "optimizer.",
    "parquet.enableVectorizedReader",
    "parquet.filterPushdown",
    "parquet.mergeSchema",
    "shuffle.",
    "sources.parallelPartitionDiscovery.",
    "statistics.",
    "streaming.forceDeleteTempCheckpointLocation",
    "streaming.metricsEnabled",
    "streaming.minBatchesToRetain",
    "streaming.pollingDelay",
    "streaming.stateStore.",
    "ui.",
];

#[derive(Clone, Default)]
pub(super) struct Conf {
    values: BTreeMap<String, String>,
    /// Those that the session started with, which `RESET` goes back to.
    initial: BTreeMap<String, String>,
    settings: Settings,
    /// How many callers want the clock to stand still.
    clock_stops: usize,
    /// A time as it was typed, whose meaning follows the session's time zone.
    wall_clock: Option<String>,
}

impl Conf {
    pub fn new(values: &[(String, String)]) -> Result<Self> {
        let mut conf = Self::default();
        for (key, value) in values {
            conf.set(key, value)?;
        }
        conf.initial = conf.values.clone();
        Ok(conf)
    }

    pub fn set(&mut self, key: &str, value: &str) -> Result<()> {
        let (key, value) = (crate::substitution::unscoped(key.trim()), value.trim());
        apply(&mut self.settings, key, value)?;
        self.values.insert(key.to_owned(), value.to_owned());
        Ok(())
    }

    /// Without a key, all of them.
    pub fn reset(&mut self, key: Option<&str>) -> Result<()> {
        let is_reset = |known: &str| key.is_none_or(|key| key == known);
        self.values.retain(|known, _| !is_reset(known));
        let initial = self.initial.clone().into_iter();
        self.values
            .extend(initial.filter(|(known, _)| is_reset(known)));
        self.settings = Settings {
            now: self.settings.now,
            seeds: self.settings.seeds.clone(),
            ..Settings::default()
        };
        let mut values = self.values.iter();
        values.try_for_each(|(key, value)| apply(&mut self.settings, key, value))
    }

    pub fn get(&self, key: &str) -> Option<String> {
        let fixed = FIXED.into_iter().map(|(key, value)| (key, Some(value)));
        let default = || HONOURED.into_iter().chain(fixed).find(|it| it.0 == key)?.1;
        let value = self.values.get(key).map(String::as_str).or_else(default);
        value.map(str::to_owned)
    }

    /// The keys that have been set.
    pub fn keys(&self) -> Vec<String> {
        self.values.keys().cloned().collect()
    }

    pub fn stop_clock(&mut self) {
        self.settings = self.settings();
        self.clock_stops += 1;
    }

    pub fn set_clock(&mut self, now: i64) {
        self.stop_clock();
        (self.settings.now, self.wall_clock) = (now, None);
    }

    pub fn set_wall_clock(&mut self, text: &str) -> Result<()> {
        let now = parse_timestamp(text.as_bytes(), &self.settings.time_zone);
        self.set_clock(now.ok_or_else(|| Error::plain(format!("'{text}' is not a timestamp")))?);
        self.wall_clock = Some(text.to_owned());
        Ok(())
    }

    pub fn has_wall_clock(&self) -> bool {
        self.wall_clock.is_some()
    }

    pub fn start_clock(&mut self) {
        self.clock_stops -= 1;
    }

    pub fn settings(&self) -> Settings {
        let mut settings = self.settings.clone();
        if self.clock_stops == 0 {
            settings.now = Settings::default().now;
        }
        let typed = self.wall_clock.as_ref();
        let typed = typed.and_then(|it| parse_timestamp(it.as_bytes(), &settings.time_zone));
        settings.now = typed.unwrap_or(settings.now);
        settings
    }
}

fn apply(settings: &mut Settings, key: &str, value: &str) -> Result<()> {
    let invalid = |wanted: &str| {
        let error = Error::new("INVALID_CONF_VALUE", format!("`{key}` must be {wanted}"));
        error.with_detail(format!("it is '{value}'"))
    };
    let count = || {
        let count = value
            .parse::<usize>()
            .ok()
            .filter(|it| (1..=1 << 30).contains(it));
        count.ok_or_else(|| invalid("a whole number from 1 to 2^30"))
    };
    let one_of = |words: [&str; 2]| match words.iter().any(|it| it.eq_ignore_ascii_case(value)) {
        true => Ok(()),
        false => Err(invalid(&words.join(" or "))),
    };
    match key {
        // A typo must not pass for `static`, which drops the partitions that `dynamic` keeps.
        "spark.sql.sources.partitionOverwriteMode" => one_of(["static", "dynamic"])?,
        "spark.sql.streaming.schemaInference" => one_of(["true", "false"])?,
        "spark.sql.ansi.enabled" => {
            settings.ansi =
                parse_boolean(value.as_bytes()).ok_or_else(|| invalid("true or false"))?;
        }
        "spark.sql.session.timeZone" => {
            settings.time_zone = parse_time_zone(value).map_err(|_| invalid("a time zone"))?;
        }
        "spark.sql.cteRecursionLevelLimit" if value == "-1" => {
            settings.max_recursion_rounds = usize::MAX;
        }
        "spark.sql.cteRecursionLevelLimit" => settings.max_recursion_rounds = count()?,
        "spark.sql.optimizer.excludedRules" => settings.excluded_rules = rule_names(value)?,
        "spark.tributary.batchRows" => settings.batch_rows = count()?,
        "spark.tributary.morselBytes" => settings.morsel_bytes = count()?,
        "spark.local.dir" => {
            settings.spill_folder = value.split(',').next().unwrap_or(value).into();
        }
        _ => match key.strip_prefix("spark.hadoop.") {
            Some(key) => settings.hadoop.set(key, value),
            None => check_is_harmless(key, value)?,
        },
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

fn check_is_harmless(key: &str, value: &str) -> Result<()> {
    if let Some((_, only)) = FIXED.iter().find(|(known, _)| *known == key) {
        return match only.eq_ignore_ascii_case(value) {
            true => Ok(()),
            false => Err(Error::unsupported(format!("`{key}` other than {only}"))),
        };
    }
    let is_harmless = match key.strip_prefix("spark.sql.") {
        Some(rest) => TUNING.iter().any(|prefix| rest.starts_with(prefix)),
        None => !key.starts_with("spark.tributary."),
    };
    let honoured = HONOURED.map(|(key, _)| key);
    let is_built_in = |(known, start): &(&str, &str)| {
        *known == key
            && value
                .split(',')
                .all(|class| class.trim().starts_with(start))
    };
    if is_harmless || honoured.contains(&key) || BUILT_IN.iter().any(is_built_in) {
        return Ok(());
    }
    let error = Error::unsupported(format!("the setting `{key}`"));
    let short = |key: &'static str| key.rsplit_once("sql.").map_or(key, |(_, rest)| rest);
    let meant = tributary_plan::nearest(key.trim_start_matches("spark.sql."), honoured.map(short));
    match honoured.iter().find(|key| Some(short(key)) == meant) {
        Some(meant) => Err(error.with_help(format!("did you mean `{meant}`?"))),
        None => Err(error),
    }
}
