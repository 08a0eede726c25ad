//! `format: org.apache.spark.sql.cassandra`, with the options and types of Spark's Cassandra connector.

mod restrictions;
mod sink;
mod source;
mod table;
mod types;

use std::sync::Arc;

use tributary_io::{Connector, SinkRequest, SourceRequest};
use tributary_plan::{Error, Result, Settings, Sink, Source};

use self::table::Table;

pub(crate) struct Cassandra;

impl Connector for Cassandra {
    fn source(&self, request: &SourceRequest, _: &Settings) -> Result<Arc<dyn Source>> {
        refuse_path(&request.all_paths().concat())?;
        let table = Table::open(&request.options)?;
        if request
            .schema
            .as_ref()
            .is_some_and(|it| *it != table.schema)
        {
            return Err(Error::plain(
                "a Cassandra table has columns of its own, and takes no other schema",
            ));
        }
        Ok(Arc::new(source::CassandraSource(Arc::new(table))))
    }

    fn sink(&self, request: SinkRequest, _: &Settings) -> Result<Arc<dyn Sink>> {
        refuse_path(&request.path)?;
        if !request.partition_by.is_empty() {
            return Err(Error::unsupported("`partitionBy` for Cassandra"));
        }
        Ok(Arc::new(sink::CassandraSink {
            table: Arc::new(Table::open(&request.options)?),
            mode: request.mode,
        }))
    }
}

fn refuse_path(path: &str) -> Result<()> {
    crate::refuse_path(path, "Cassandra", "the table in `keyspace` and `table`")
}
