//! Functions whose code the engine cannot see.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tributary::functions::{col, expr};
use tributary::plan::{
    Batch, Emit, ExternalBody, ExternalFunction, Flat, Flow, MakeKernel, MakeMapping, Mapping,
    TableCall, TableDemands, Vector,
};
use tributary::{Column, DataType, Field, Result, Session, Value};

use crate::support::{lines, session};

fn external(name: &str, identity: u64, body: ExternalBody) -> Arc<ExternalFunction> {
    Arc::new(ExternalFunction {
        name: name.into(),
        identity,
        is_deterministic: true,
        body,
    })
}

fn kernel(compute: impl Fn(&Vector, usize) -> i64 + Clone + Send + Sync + 'static) -> MakeKernel {
    Arc::new(move || {
        let compute = compute.clone();
        Box::new(move |args: &[Vector], rows: usize| {
            Ok(Flat::from(Vec::from_iter((0..rows).map(|row| compute(&args[0], row)))).into())
        })
    })
}

/// A function that adds `term` to a bigint, and counts the rows that it is called for.
fn adding(name: &str, term: i64) -> (Arc<ExternalFunction>, Arc<AtomicUsize>) {
    let calls = Arc::new(AtomicUsize::new(0));
    let counted = calls.clone();
    let kernel = kernel(move |values, row| {
        counted.fetch_add(1, Relaxed);
        values.value(row, &DataType::BigInt).as_integer().unwrap() + term
    });
    let bind = Box::new(move |_: &[_], _: &_| Ok(kernel.clone()));
    let body = ExternalBody::Scalar(DataType::BigInt, bind);
    (external(name, term as u64, body), calls)
}

#[test]
fn a_function_runs_once_for_each_row_that_reaches_it() -> Result<()> {
    let (session, (function, calls)) = (session(), adding("f", 1));
    session.register_external(function);
    for (query, rows, expected_calls) in [
        (
            "SELECT * FROM (SELECT f(id) n FROM range(10)) WHERE n > 5",
            5,
            10,
        ),
        (
            "SELECT * FROM (SELECT id, f(id) n FROM range(10)) WHERE n > 1 AND id < 4",
            3,
            4,
        ),
        ("SELECT f(id), f(id) + 1 FROM range(10)", 10, 10),
        (
            "SELECT id FROM range(10) WHERE f(id) BETWEEN 2 AND 4",
            3,
            10,
        ),
        ("SELECT if(id < 3, f(id), 0) FROM range(10)", 10, 3),
        ("SELECT f(1L) FROM range(10)", 10, 10),
        ("SELECT f(1L) FROM range(10) WHERE id < 0", 0, 0),
        (
            "SELECT f(id), count(*) FROM range(10) GROUP BY f(id)",
            10,
            10,
        ),
        (
            "WITH t AS (SELECT * FROM range(10) WHERE f(id) > 5) TABLE t UNION ALL TABLE t",
            10,
            10,
        ),
    ] {
        assert_eq!(session.sql(query)?.rows()?.len(), rows, "{query}");
        assert_eq!(calls.swap(0, Relaxed), expected_calls, "{query}");
    }
    Ok(())
}

#[test]
fn functions_of_one_name_stay_apart() -> Result<()> {
    let call = |term| Column::external_call(adding("abs", term).0, vec![col("id")]);
    let frame = session().range(-3..-2)?;
    let frame = frame.select([call(1), call(2), expr("abs(id)")])?;
    assert_eq!(frame.columns(), ["abs(id)"; 3]);
    assert_eq!(frame.rows()?, [[-2, -1, 3].map(Value::Integer)]);
    Ok(())
}

#[test]
fn an_aggregate_is_given_each_group_and_frame() -> Result<()> {
    let rows = DataType::array(DataType::Struct(
        [Field::new("_0", DataType::BigInt)].into(),
    ));
    let length = kernel(move |lists, row| match lists.value(row, &rows) {
        Value::List(items) => items.len() as i64,
        _ => -1,
    });
    let bind = Box::new(move |_: &[_], _: &_| Ok(length.clone()));
    let session = session();
    session.register_external(external(
        "sum",
        0,
        ExternalBody::Aggregate(DataType::BigInt, bind),
    ));
    let groups = session.sql("SELECT sum(id) FROM range(5) GROUP BY id % 2 ORDER BY id % 2")?;
    assert_eq!(lines(&groups), ["3", "2"]);
    let frames = session.sql("SELECT sum(id) OVER (ORDER BY id ROWS 1 PRECEDING) FROM range(3)")?;
    assert_eq!(lines(&frames), ["1", "2", "2"]);
    Ok(())
}

/// Gives the number of rows in each group.
#[derive(Default)]
struct GroupSizes(Vec<i64>);

impl Mapping for GroupSizes {
    fn push(&mut self, args: Batch, _: Emit) -> Result<Flow> {
        for starts_group in &args.columns.last().unwrap().true_mask() {
            self.0.extend(starts_group.then_some(0));
            *self.0.last_mut().unwrap() += 1;
        }
        Ok(Flow::Continue)
    }

    fn finish(&mut self, emit: Emit) -> Result<Flow> {
        let sizes = Flat::from(std::mem::take(&mut self.0));
        emit(Batch::new(vec![sizes.clone().into()], sizes.len()))
    }
}

fn group_sizes() -> Arc<ExternalFunction> {
    let mapping = |_: &[_]| -> MakeMapping { Box::new(|| Box::new(GroupSizes::default())) };
    let bind = Box::new(move |_: &[_], _: &_| {
        Ok(TableCall {
            schema: [Field::new("size", DataType::BigInt)].into(),
            demands: TableDemands::default(),
            mapping: Box::new(mapping),
        })
    });
    external("sizes", 0, ExternalBody::Table(bind))
}

#[test]
fn a_group_is_never_cut_in_two() -> Result<()> {
    let session = Session::builder().memory_limit(16 << 20).build()?;
    let key = expr("CASE WHEN id % 2 = 0 THEN NULL WHEN id < 1000 THEN id ELSE 0 END");
    let rows = session.range(0..300_000)?;
    let sizes = rows.map_groups(vec![key], Vec::new(), &group_sizes())?;
    let expected = [150_000, 149_500].into_iter().chain([1; 500]);
    assert_eq!(
        lines(&sizes),
        Vec::from_iter(expected.map(|it| it.to_string()))
    );
    Ok(())
}

#[test]
fn sql_passes_a_table_in_groups() -> Result<()> {
    let session = session();
    session.register_external(group_sizes());
    session.range(0..5)?.create_temp_view("t")?;
    let sizes = |args| session.sql(&format!("SELECT * FROM sizes({args})"));
    assert_eq!(
        lines(&sizes("TABLE(t) PARTITION BY id % 2 ORDER BY id")?),
        ["3", "2"]
    );
    let whole = "rows => TABLE(SELECT * FROM t) WITH SINGLE PARTITION";
    assert_eq!(lines(&sizes(whole)?), ["5"]);
    let class = sizes("TABLE(t), TABLE(t)").unwrap_err().class();
    assert_eq!(
        class,
        Some("TABLE_VALUED_FUNCTION_TOO_MANY_TABLE_ARGUMENTS")
    );
    Ok(())
}
