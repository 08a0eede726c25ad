//! The nullability that `DataFrame::schema` gives, and what writers make of it.

use std::path::Path;
use std::sync::Arc;

use tributary::arrow_array::{Int32Array, RecordBatch};
use tributary::arrow_schema as arrow;
use tributary::{DataFrame, DataType, Field, SaveMode, Session};

use crate::nulls::unexpected_null;
use crate::support::{Folder, session};

/// The views that the queries in `nullability.tsv` read. Only `n`, `ns` and `na` hold nulls.
const VIEWS: [&str; 2] = [
    "CREATE TEMP VIEW t AS
     SELECT *, array(i) AS a, if(b, array(i), NULL) AS na, map('k', i) AS m, struct(i AS x, n AS y) AS r
     FROM VALUES
       (1, 1, 1.5D, 1.25, '1', 'x', true, DATE '2020-01-01', TIMESTAMP '2020-01-01 10:00:00'),
       (2, NULL, 2.5D, 2.50, '2', NULL, false, DATE '2020-01-02', TIMESTAMP '2020-01-02 10:00:00')
       AS v(i, n, d, p, s, ns, b, day, ts)",
    "CREATE TEMP VIEW u AS SELECT * FROM range(3)",
];

/// A `?` for each nullable field and a `!` for each other, then any fields in it in brackets.
fn marks(fields: &[Field]) -> String {
    fn within(data_type: &DataType) -> String {
        match data_type {
            DataType::Struct(fields) => format!("({})", marks(fields)),
            DataType::Array(element) => within(element),
            DataType::Map(key, value) => within(key) + &within(value),
            _ => String::new(),
        }
    }
    let mark = |field: &Field| {
        let own = if field.nullable { "?" } else { "!" };
        own.to_owned() + &within(&field.data_type)
    };
    fields.iter().map(mark).collect()
}

fn marks_of(frame: &DataFrame) -> String {
    marks(&frame.schema())
}

#[test]
fn queries_have_the_nullability_that_spark_gives_them() {
    let table = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/nullability.tsv");
    let table = std::fs::read_to_string(table).unwrap();
    let mut failures = Vec::new();
    for (column, ansi) in ["true", "false"].into_iter().enumerate() {
        let session = session();
        session.set("spark.sql.ansi.enabled", ansi).unwrap();
        for view in VIEWS {
            session.sql(view).unwrap();
        }
        for line in table.lines().filter(|line| !line.starts_with('#')) {
            let cells = Vec::from_iter(line.split('\t'));
            let (expected, query) = (cells[column].rsplit('/').next().unwrap(), cells[2]);
            if expected == "-" {
                continue;
            }
            let frame = session.sql(query);
            let found = frame.as_ref().map_or("an error".to_owned(), marks_of);
            if found != expected {
                failures.push(format!("ansi={ansi}\t{expected}\t{found}\t{query}"));
            }
            let Ok(frame) = frame else { continue };
            for row in frame.rows().unwrap_or_default() {
                assert_eq!(unexpected_null(&frame.schema(), &row), None, "{query}");
            }
        }
    }
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
}

#[test]
fn files_are_nullable_whatever_their_schema_says() {
    let (session, folder) = (session(), Folder::new());
    let schema = session.range(0..1).unwrap().schema();
    assert_eq!(marks(&schema), "!");
    let path = folder.write("ids.json", "{}\n");
    let frame = session.read().format("json").schema(schema).load(&path);
    assert_eq!(marks_of(&frame.unwrap()), "?");
}

#[test]
fn arrow_input_keeps_its_nullability() {
    let schema_with = |nullable| {
        let field = arrow::Field::new("id", arrow::DataType::Int32, nullable);
        Arc::new(arrow::Schema::new(vec![field]))
    };
    let batch_of = |id: Option<i32>| {
        let ids = Arc::new(Int32Array::from(vec![id]));
        RecordBatch::try_new(schema_with(id.is_none()), vec![ids]).unwrap()
    };
    let marks_with = |id| {
        let frame = session().from_arrow(&schema_with(false), &[batch_of(id)]);
        marks_of(&frame.unwrap())
    };
    assert_eq!(marks_with(Some(1)), "!");
    assert_eq!(marks_with(None), "?");
}

fn session_with_warehouse(folder: &Folder) -> Session {
    let builder = Session::builder().config("spark.sql.warehouse.dir", folder.path("warehouse"));
    builder.build().unwrap()
}

#[test]
fn a_table_made_from_a_query_takes_nulls() {
    let folder = Folder::new();
    let session = session_with_warehouse(&folder);
    let query = "SELECT 1 AS id, named_struct('x', 1) AS r";
    let delta = cfg!(feature = "full").then_some("delta");
    for format in ["parquet", "avro"].into_iter().chain(delta) {
        let (created, saved) = (format!("created_{format}"), format!("saved_{format}"));
        let create = format!("CREATE TABLE {created} USING {format} AS {query}");
        session.sql(&create).unwrap();
        let writer = session.sql(query).unwrap().write().format(format);
        let writer = writer.mode(SaveMode::Overwrite);
        writer.save_as_table(&saved).unwrap();
        for table in [created, saved] {
            let insert = format!("INSERT INTO {table} SELECT NULL, named_struct('x', NULL)");
            session.sql(&insert).unwrap();
            assert_eq!(marks_of(&session.table(&table).unwrap()), "??(?)");
        }
    }
}

#[cfg(feature = "full")]
#[test]
fn only_a_delta_table_keeps_not_null() {
    let folder = Folder::new();
    let session = session_with_warehouse(&folder);
    for (format, expected) in [("delta", "!?"), ("parquet", "??")] {
        let table = format!("in_{format}");
        let create = format!("CREATE TABLE {table} (id INT NOT NULL, n INT) USING {format}");
        session.sql(&create).unwrap();
        let insert = format!("INSERT INTO {table} VALUES (1, 1)");
        session.sql(&insert).unwrap();
        assert_eq!(marks_of(&session.table(&table).unwrap()), expected);
    }
}

#[test]
fn a_view_that_is_used_twice_is_visited_once() {
    let session = session();
    session.sql("CREATE TEMP VIEW v0 AS SELECT 1 AS x").unwrap();
    for level in 1..=200 {
        let below = format!("SELECT x FROM v{}", level - 1);
        let create = format!("CREATE TEMP VIEW v{level} AS {below} UNION ALL {below}");
        session.sql(&create).unwrap();
    }
    assert_eq!(marks_of(&session.table("v200").unwrap()), "!");
}
