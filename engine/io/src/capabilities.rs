//! What a format declares of itself.

/// What the engine must know of a format in order to use it, so that it never goes by its name.
#[derive(Clone, Copy, Debug, Default)]
pub struct Capabilities {
    /// A dataset keeps its own columns, partitioning and properties in a log, and holds each write
    /// to them. A catalog then knows only where the table is.
    pub has_log: bool,
    /// The options `versionAsOf` and `timestampAsOf` read an earlier version.
    pub travels_in_time: bool,
    /// The start of the names of the table properties that a write takes as options.
    pub property_prefix: Option<&'static str>,
    /// The option that makes an overwrite keep the dataset's definition, where by default it does not.
    pub keeps_definition_with: Option<&'static str>,
    /// Its files do not say their columns' types, which are inferred from the rows unless declared.
    pub infers_schema: bool,
    /// It prints its rows in this process and stores nothing. It never goes to a backend, and a
    /// stream to it needs no checkpoint.
    pub only_prints: bool,
    /// How Spark prints the format's name in a plan, if that is not the name with a capital.
    pub name_in_plans: Option<&'static str>,
    /// Its datasets are the tables of a SQL database, which Spark's plans tell from files.
    pub is_database: bool,
    /// The option that lets a file's rows end before the last columns, if they need one for that.
    pub lacks_columns_with: Option<&'static str>,
    /// Set for a format that a Hive table can have.
    pub in_hive: Option<HiveStorage>,
}

/// What a format is to a Hive table.
#[derive(Clone, Copy, Debug)]
pub struct HiveStorage {
    /// The word after `STORED AS`.
    pub keyword: &'static str,
    /// Set for a format that exists only as this SerDe, so that Spark has no data source for it. A
    /// table's options are then the SerDe's properties.
    pub serde: Option<&'static str>,
    /// The starts of the names of the table properties that the SerDe takes as its own too.
    pub property_prefixes: &'static [&'static str],
    /// Whether Spark writes such a table with its own writer, which ignores Hive's settings.
    pub has_spark_writer: bool,
    /// Whether a table definition of version 1, which does not store the table's kind, can be of such
    /// a Hive table.
    pub is_in_version_1: bool,
}
