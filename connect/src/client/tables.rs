//! The tables of Spark's catalog. Lineage names each by its location, as it does our own tables.

use std::collections::BTreeMap;
use std::sync::Arc;

use tributary::names::identifier;
use tributary::plan::{DatasetName, Source};
use tributary::{Result, Value, names};
use tributary_connect_proto::common::EncodedRelation;

use super::connection::{SparkConnection, sql};
use super::read::RemoteSource;

impl SparkConnection {
    pub fn table(&self, name: &[Arc<str>]) -> Result<Option<Arc<dyn Source>>> {
        self.table_read_by(
            name,
            sql(format!("SELECT * FROM {}", names::qualified(name))),
        )
    }

    pub fn table_read_by(
        &self,
        name: &[Arc<str>],
        relation: EncodedRelation,
    ) -> Result<Option<Arc<dyn Source>>> {
        let Some(schema) = unless_missing(self.schema(&relation))? else {
            return Ok(None);
        };
        let view = self.create_internal_view(relation, schema.len())?;
        let source = RemoteSource::new(
            format!("table {}", name.join(".")),
            schema,
            self.table_dataset(name)?,
        );
        Ok(Some(self.source(view, source)))
    }

    pub fn has_table(&self, name: &[Arc<str>]) -> Result<bool> {
        Ok(self
            .describe(&format!("TABLE {}", self.qualified(name)?))?
            .is_some())
    }

    pub fn table_dataset(&self, name: &[Arc<str>]) -> Result<DatasetName> {
        let qualified = self.qualified(name)?;
        let location = match self.describe(&format!("TABLE EXTENDED {qualified}"))? {
            Some(mut table) => table.remove("Location"),
            None => {
                let (table, database) = name
                    .split_last()
                    .map_or(("", name), |(last, rest)| (last, rest));
                let database = match database {
                    [] => self.current_database()?,
                    named => names::qualified(named),
                };
                let database = self.describe(&format!("DATABASE {database}"))?;
                let folder = database.and_then(|mut it| it.remove("Location"));
                folder.map(|folder| {
                    format!("{}/{}", folder.trim_end_matches('/'), table.to_lowercase())
                })
            }
        };
        let located = location.and_then(|it| tributary_io::dataset_at(&[it]).ok());
        // A view has no location, and nor has a table in another system.
        Ok(located.unwrap_or_else(|| DatasetName {
            namespace: self.shared.address.to_string(),
            name: name.join(".").to_lowercase(),
        }))
    }

    /// Adds the current database to a name of one part. Such a name could otherwise mean a
    /// temporary view, such as that of the job's output.
    pub fn qualified(&self, name: &[Arc<str>]) -> Result<String> {
        match name {
            [table] => Ok(format!(
                "{}.{}",
                self.current_database()?,
                identifier(table)
            )),
            _ => Ok(names::qualified(name)),
        }
    }

    fn current_database(&self) -> Result<String> {
        match self
            .values(sql("SELECT current_database()"))?
            .concat()
            .first()
        {
            Some(Value::String(name)) => Ok(identifier(name)),
            _ => Ok("default".into()),
        }
    }

    /// Runs `DESCRIBE`, and maps its first column to its second. A table's details come after its
    /// columns, so the real `Location` replaces a column of that name.
    fn describe(&self, subject: &str) -> Result<Option<BTreeMap<String, String>>> {
        let Some(Some(result)) =
            unless_missing(self.statement(sql(format!("DESCRIBE {subject}"))))?
        else {
            return Ok(None);
        };
        let pair = |row: Vec<Value>| match &row[..] {
            [Value::String(name), Value::String(value), ..] => {
                Some((name.to_string(), value.to_string()))
            }
            _ => None,
        };
        Ok(Some(
            self.values(result)?.into_iter().filter_map(pair).collect(),
        ))
    }
}

fn unless_missing<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error)
            if matches!(
                error.class(),
                Some("TABLE_OR_VIEW_NOT_FOUND" | "SCHEMA_NOT_FOUND")
            ) =>
        {
            Ok(None)
        }
        other => other.map(Some),
    }
}
