//! `spark.conf`.

use tributary::{Error, Result};
use tributary_connect_proto::sessions::{ConfigCall, KeyValue};

use super::session::ClientSession;

/// The keys that change nothing in the engine, and that PySpark or programs expect to have a value.
const CLIENT_DEFAULTS: [(&str, &str); 31] = [
    (
        "spark.connect.session.planCompression.defaultAlgorithm",
        "NONE",
    ),
    ("spark.connect.session.planCompression.threshold", "-1"),
    ("spark.python.sql.dataFrameDebugging.enabled", "true"),
    ("spark.sql.adaptive.enabled", "true"),
    ("spark.sql.autoBroadcastJoinThreshold", "10485760b"),
    ("spark.sql.connect.serverStacktrace.enabled", "false"),
    ("spark.sql.execution.arrow.maxRecordsPerBatch", "10000"),
    ("spark.sql.execution.arrow.pyspark.enabled", "true"),
    ("spark.sql.execution.arrow.pyspark.fallback.enabled", "true"),
    (
        "spark.sql.execution.arrow.pyspark.selfDestruct.enabled",
        "false",
    ),
    ("spark.sql.execution.arrow.useLargeVarTypes", "false"),
    (
        "spark.sql.execution.pandas.convertToArrowArraySafely",
        "true",
    ),
    ("spark.sql.execution.pandas.inferPandasDictAsMap", "false"),
    ("spark.sql.execution.pandas.structHandlingMode", "legacy"),
    ("spark.sql.execution.pyspark.binaryAsBytes", "true"),
    ("spark.sql.execution.pythonUDF.arrow.enabled", "true"),
    ("spark.sql.execution.pythonUDTF.arrow.enabled", "true"),
    ("spark.sql.pyspark.inferNestedDictAsStruct.enabled", "false"),
    ("spark.sql.pyspark.jvmStacktrace.enabled", "false"),
    (
        "spark.sql.pyspark.legacy.inferArrayTypeFromFirstElement.enabled",
        "false",
    ),
    (
        "spark.sql.pyspark.legacy.inferMapTypeFromFirstPair.enabled",
        "false",
    ),
    ("spark.sql.repl.eagerEval.enabled", "false"),
    ("spark.sql.repl.eagerEval.maxNumRows", "20"),
    ("spark.sql.repl.eagerEval.truncate", "20"),
    (
        "spark.sql.session.localRelationBatchOfChunksSizeBytes",
        "1073741824",
    ),
    // Smaller rows come along with each request, which is quicker than to upload them first.
    ("spark.sql.session.localRelationCacheThreshold", "16777216"),
    ("spark.sql.session.localRelationChunkSizeBytes", "16777216"),
    ("spark.sql.session.localRelationChunkSizeRows", "100000"),
    ("spark.sql.session.localRelationSizeLimit", "3221225472"),
    ("spark.sql.shuffle.partitions", "200"),
    ("spark.sql.stackTracesInDataFrameContext", "1"),
];

/// A key's value, or its default.
pub(super) fn value(client: &ClientSession, key: &str) -> Option<String> {
    let default = || CLIENT_DEFAULTS.iter().find(|(known, _)| *known == key);
    client
        .engine
        .get(key)
        .or_else(|| Some(default()?.1.to_owned()))
}

pub(super) fn is_change(call: &ConfigCall) -> bool {
    matches!(call, ConfigCall::Set(_) | ConfigCall::Unset(_))
}

pub(super) fn answer(client: &ClientSession, call: ConfigCall) -> Result<Vec<KeyValue>> {
    let pair = |key: String, value| KeyValue { key, value };
    let looked_up = |key: String| pair(key.clone(), value(client, &key));
    Ok(match call {
        // A builder asks for its keys to be set silently. One that we refuse could change results,
        // so it is an error all the same.
        ConfigCall::Set(set) => {
            let pairs = set.pairs.into_iter().map(|it| (it.key, it.value));
            change(client, pairs.collect()).map(|()| Vec::new())?
        }
        ConfigCall::Unset(keys) => {
            let pairs = keys.values.into_iter().map(|key| (key, None));
            change(client, pairs.collect()).map(|()| Vec::new())?
        }
        ConfigCall::Get(keys) => {
            let pairs = Vec::from_iter(keys.values.into_iter().map(looked_up));
            if let Some(KeyValue { key, .. }) = pairs.iter().find(|it| it.value.is_none()) {
                let error = Error::new("SQL_CONF_NOT_FOUND", format!("`{key}` is not set"));
                return Err(error.with_quoted_parameter("sqlConf", key));
            }
            pairs
        }
        ConfigCall::GetOption(keys) => keys.values.into_iter().map(looked_up).collect(),
        // As in Spark, the caller's default wins over the key's own.
        ConfigCall::GetWithDefault(defaults) => {
            let set = client.engine.configuration();
            let or_default = |KeyValue {
                                  key,
                                  value: default,
                              }| match set.iter().any(|it| it.0 == key)
            {
                true => looked_up(key),
                false => pair(key, default),
            };
            defaults.pairs.into_iter().map(or_default).collect()
        }
        ConfigCall::GetAll(prefix) => {
            let (prefix, redactor) = (prefix.text.unwrap_or_default(), client.engine.redactor());
            let shown = |(key, value): (String, String)| {
                let value = if redactor.suggests_secret(&key) {
                    "*********(redacted)".into()
                } else {
                    value
                };
                Some(pair(key.strip_prefix(&prefix)?.to_owned(), Some(value)))
            };
            client
                .engine
                .configuration()
                .into_iter()
                .filter_map(shown)
                .collect()
        }
        ConfigCall::IsModifiable(keys) => {
            let is_modifiable =
                |key: &str| key.starts_with("spark.sql.") && value(client, key).is_some();
            let answered = |key: String| pair(key.clone(), Some(is_modifiable(&key).to_string()));
            keys.values.into_iter().map(answered).collect()
        }
    })
}

/// Sets the keys that have values, and unsets the others.
pub(super) fn change(client: &ClientSession, pairs: Vec<(String, Option<String>)>) -> Result<()> {
    for (key, value) in pairs {
        match &value {
            Some(value) => client.engine.set(&key, value)?,
            None => client.engine.reset(Some(&key))?,
        }
        client.note_setting();
        client.record_settings([(key, value)]);
    }
    Ok(())
}
