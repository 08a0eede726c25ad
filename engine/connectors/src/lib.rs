//! Formats that are not plain files. Each is a cargo feature, since its client is large.

#[cfg(feature = "cassandra")]
mod cassandra;
#[cfg(feature = "delta")]
mod delta;
#[cfg(any(feature = "mysql", feature = "postgres"))]
mod jdbc;
#[cfg(feature = "kafka")]
mod kafka;
mod naming;
#[cfg(any(feature = "cassandra", feature = "mysql", feature = "postgres"))]
mod numbers;
#[cfg(any(
    feature = "cassandra",
    feature = "kafka",
    feature = "mysql",
    feature = "postgres"
))]
mod rows;
#[cfg(any(feature = "cassandra", feature = "kafka"))]
mod spool;
#[cfg(any(feature = "cassandra", feature = "mysql", feature = "postgres"))]
mod tls;

use std::sync::Arc;

use tributary_io::Connector;
use tributary_plan::{Error, Result};

pub use naming::dataset_of;

/// Gives the connector for a format's name, which must be in lower case. It gives an error if this
/// build lacks that connector, and `None` if the format is none of ours.
pub fn built_in(format: &str) -> Option<Result<Arc<dyn Connector>>> {
    match format {
        #[cfg(feature = "cassandra")]
        "org.apache.spark.sql.cassandra" | "cassandra" => Some(Ok(Arc::new(cassandra::Cassandra))),
        #[cfg(feature = "delta")]
        "delta" => Some(Ok(Arc::new(delta::Delta))),
        #[cfg(any(feature = "mysql", feature = "postgres"))]
        "jdbc" => Some(Ok(Arc::new(jdbc::Jdbc))),
        #[cfg(feature = "kafka")]
        "kafka" => Some(Ok(Arc::new(kafka::Kafka))),
        _ => needs_feature(format).map(Err),
    }
}

/// Refuses a path for a format whose options say where its data is. `instead` names those options.
#[cfg(any(
    feature = "cassandra",
    feature = "kafka",
    feature = "mysql",
    feature = "postgres"
))]
fn refuse_path(path: &str, format: &str, instead: &str) -> Result<()> {
    match path {
        "" => Ok(()),
        _ => Err(Error::plain(format!("{format} takes no path"))
            .with_help(format!("name {instead}; in SQL, use CREATE TEMP VIEW"))),
    }
}

fn needs_feature(format: &str) -> Option<Error> {
    Some(match format {
        "org.apache.spark.sql.cassandra" | "cassandra" => not_built("Cassandra", "cassandra"),
        "delta" => not_built("Delta Lake", "delta"),
        "jdbc" => not_built("databases", "postgres,mysql"),
        "kafka" => not_built("Kafka", "kafka"),
        _ => return None,
    })
}

fn not_built(what: &str, feature: &str) -> Error {
    Error::plain(format!("this build has no support for {what}")).with_help(format!(
        "build it with `--features {feature}`, or with `--features full` for every connector"
    ))
}
