//! Names datasets for lineage from their options alone. This is in every build, since a job that
//! runs on Spark needs the names but none of the clients.

pub(crate) mod address;
pub(crate) mod identifier;

use tributary_io::Options;
use tributary_plan::DatasetName;

use self::address::{Address, Product};
use self::identifier::{Identifier, parse_dotted};

/// Gives OpenLineage's name for the dataset that a format's options point at. No server is asked,
/// so a PostgreSQL table is assumed to be in `currentSchema` or `public`. It gives `None` for
/// another format, or if the options name no dataset.
pub fn dataset_of(format: &str, options: &Options) -> Option<DatasetName> {
    match &*format.to_lowercase() {
        "jdbc" => jdbc(options),
        "kafka" => kafka(options),
        "org.apache.spark.sql.cassandra" | "cassandra" => cassandra(options),
        _ => None,
    }
}

fn jdbc(options: &Options) -> Option<DatasetName> {
    let (address, options) = Address::with_options(options).ok()?;
    let Some(Ok(parts)) = options.get("dbtable").map(parse_dotted) else {
        return Some(query_dataset(
            &address,
            options.get("dbtable").or(options.get("query"))?,
        ));
    };
    let (outer, mut parts): (Vec<_>, Vec<_>) = match address.product {
        Product::Postgres => {
            let path = options.get("currentSchema").unwrap_or("public");
            let outer = vec![address.database.as_deref(), path.split(',').next()];
            (outer, parts.iter().map(Identifier::folded).collect())
        }
        Product::MySql => {
            let outer = vec![address.database.as_deref()];
            (outer, parts.into_iter().map(|it| it.text).collect())
        }
    };
    for missing in outer.into_iter().rev().skip(parts.len() - 1) {
        parts.insert(0, missing?.to_owned());
    }
    Some(DatasetName {
        namespace: address.namespace(),
        name: parts.join("."),
    })
}

/// Names the result of a query by a hash of its text, since the text may hold values that must not
/// reach lineage.
pub(crate) fn query_dataset(address: &Address, query: &str) -> DatasetName {
    let query = format!("query_{}", digest(query.trim().trim_end_matches(';')));
    let parts: Vec<_> = address.database.iter().cloned().chain([query]).collect();
    DatasetName {
        namespace: address.namespace(),
        name: parts.join("."),
    }
}

/// Hashes a text to hexadecimal digits, which any database accepts in a name. The hash must stay
/// the same in every release.
pub(crate) fn digest(text: &str) -> String {
    format!("{:016x}", twox_hash::XxHash64::oneshot(0, text.as_bytes()))
}

/// Several topics that are read together count as one dataset, as the files that match a pattern
/// do.
fn kafka(options: &Options) -> Option<DatasetName> {
    let first = comma_list(options.get("kafka.bootstrap.servers")?).next()?;
    let server = first.rsplit(['/', '@']).next()?;
    let mut topics: Vec<String> = match options.get("assign") {
        Some(json) => {
            let assigned: serde_json::Value = serde_json::from_str(json).ok()?;
            assigned.as_object()?.keys().cloned().collect()
        }
        None => match options.get("subscribe").or(options.get("topic")) {
            Some(list) => comma_list(list).map(String::from).collect(),
            // An output may name no topic at all, if each of its rows does. We then call the
            // dataset `*`.
            None => vec![options.get("subscribePattern").unwrap_or("*").to_owned()],
        },
    };
    topics.sort();
    Some(DatasetName {
        namespace: format!("kafka://{server}"),
        name: topics.join(","),
    })
}

fn cassandra(options: &Options) -> Option<DatasetName> {
    Some(DatasetName {
        namespace: format!("cassandra://{}", cassandra_nodes(options).first()?),
        name: format!("{}.{}", options.get("keyspace")?, options.get("table")?),
    })
}

/// The contact points of a Cassandra cluster, each as `host:port`.
pub(crate) fn cassandra_nodes(options: &Options) -> Vec<String> {
    let hosts = options
        .get("spark.cassandra.connection.host")
        .unwrap_or("localhost");
    let port = options
        .get("spark.cassandra.connection.port")
        .unwrap_or("9042")
        .trim();
    let with_port = |host: &str| match host.contains(':') && !host.ends_with(']') {
        true => host.to_owned(),
        false => format!("{host}:{port}"),
    };
    comma_list(hosts).map(with_port).collect()
}

pub(crate) fn comma_list(text: &str) -> impl Iterator<Item = &str> {
    text.split(',').map(str::trim).filter(|it| !it.is_empty())
}
