//! The rules that Spark takes from Hive for an `INSERT` into a table made with `STORED AS`.

use tributary_io::file_capabilities;
use tributary_plan::{Error, InsertShape, OverwriteMode, Result, Settings};

use crate::definition::{TableDefinition, TableKind};

impl TableDefinition {
    /// See [`tributary_plan::Table::overwrite_mode`]. `name` is the table's, for errors.
    pub fn overwrite_mode(
        &self,
        name: &str,
        insert: InsertShape,
        settings: &Settings,
    ) -> Result<OverwriteMode> {
        let options = self.write_options();
        let mode = OverwriteMode::of(options.get(OverwriteMode::OPTION), settings);
        let stored_as = file_capabilities(&self.format).in_hive;
        let Some(stored_as) = stored_as.filter(|_| insert.dynamic_keys > 0) else {
            return Ok(mode);
        };
        let is_mode_chosen =
            mode == OverwriteMode::Dynamic || settings.given.get(OverwriteMode::SETTING).is_some();
        match self.kind {
            Some(TableKind::Hive) => {
                if !stored_as.has_spark_writer {
                    check_dynamic_keys_are_allowed(insert, settings)?;
                }
                Ok(OverwriteMode::Dynamic)
            }
            None if stored_as.is_in_version_1
                && insert.overwrites
                && insert.has_partition_clause
                && !is_mode_chosen =>
            {
                Err(unknown_kind(name))
            }
            _ => Ok(mode),
        }
    }
}

fn check_dynamic_keys_are_allowed(insert: InsertShape, settings: &Settings) -> Result<()> {
    let is_set =
        |key, value| (settings.given.get(key)).is_some_and(|it| it.eq_ignore_ascii_case(value));
    let (switch, mode) = (
        "hive.exec.dynamic.partition",
        "hive.exec.dynamic.partition.mode",
    );
    let key = if is_set(switch, "false") {
        switch
    } else if insert.static_keys == 0 && is_set(mode, "strict") {
        mode
    } else {
        return Ok(());
    };
    let message = format!("`{key}` forbids taking these partitions from the rows");
    Err(Error::plain(message).with_help("give their values in PARTITION (...)"))
}

/// A definition of version 1 does not say whether its table is a Hive table. Such a table keeps the
/// partitions that get no rows and any other table loses them, so a wrong guess could delete data.
fn unknown_kind(name: &str) -> Error {
    Error::plain(format!(
        "`{name}` was made by a release that did not record whether it is a Hive table, whose \
         other partitions this overwrite would keep"
    ))
    .with_help(format!(
        "run its CREATE TABLE again with IF NOT EXISTS, or set `{}`",
        OverwriteMode::SETTING
    ))
}
