//! Chooses the settings to send to Spark's session.

use std::collections::BTreeMap;

use tributary::Session;
use tributary::plan::settings::hadoop_key;

use super::Defaults;

/// Settings that change results. Our values are always sent, so that the cluster's own do not
/// apply.
const RESULT_SETTINGS: [&str; 20] = [
    "spark.sql.ansi.enabled",
    "spark.sql.caseSensitive",
    "spark.sql.crossJoin.enabled",
    "spark.sql.cteRecursionLevelLimit",
    "spark.sql.decimalOperations.allowPrecisionLoss",
    "spark.sql.files.ignoreCorruptFiles",
    "spark.sql.files.ignoreMissingFiles",
    "spark.sql.groupByAliases",
    "spark.sql.groupByOrdinal",
    "spark.sql.legacy.timeParserPolicy",
    "spark.sql.mapKeyDedupPolicy",
    "spark.sql.orderByOrdinal",
    "spark.sql.parquet.compression.codec",
    "spark.sql.parquet.outputTimestampType",
    "spark.sql.parser.escapedStringLiterals",
    "spark.sql.session.timeZone",
    "spark.sql.sources.partitionOverwriteMode",
    "spark.sql.storeAssignmentPolicy",
    "spark.sql.streaming.schemaInference",
    "spark.sql.timestampType",
];

/// Settings whose defaults in Spark would lose data without an error.
const SAFE_DEFAULTS: [(&str, &str); 5] = [
    // With these on, Spark overlooks a malformed record whose fields it has no need of.
    ("spark.sql.csv.filterPushdown.enabled", "false"),
    ("spark.sql.csv.parser.columnPruning.enabled", "false"),
    ("spark.sql.json.filterPushdown.enabled", "false"),
    ("spark.sql.orc.mergeSchema", "true"),
    ("spark.sql.parquet.mergeSchema", "true"),
];

/// The prefixes of settings that concern only our engine or this machine, and are not sent.
const LOCAL_SETTINGS: [&str; 6] = [
    "spark.app.name",
    "spark.local.dir",
    "spark.openlineage.",
    "spark.sql.optimizer.excludedRules",
    "spark.sql.warehouse.dir",
    "spark.tributary.",
];

pub(super) fn wanted(session: &Session, defaults: Defaults) -> BTreeMap<String, String> {
    let pair = |(key, value): (&str, &str)| (key.to_owned(), value.to_owned());
    // Variables are replaced already, so any `${` that is left is text.
    let mut wanted = BTreeMap::from([pair(("spark.sql.variable.substitute", "false"))]);
    if defaults == Defaults::Ours {
        wanted.extend(SAFE_DEFAULTS.map(pair));
        wanted.extend(
            RESULT_SETTINGS
                .iter()
                .filter_map(|&key| Some((key.to_owned(), session.get(key)?))),
        );
    }
    for (key, value) in session.configuration() {
        // Spark hands a session's keys on to Hadoop as they are.
        if let Some(key) = hadoop_key(&key).or(key.strip_prefix("spark.hadoop.")) {
            wanted.insert(key.to_owned(), value);
        } else if key.starts_with("spark.") && !LOCAL_SETTINGS.iter().any(|it| key.starts_with(it))
        {
            wanted.insert(key, value);
        }
    }
    wanted
}
