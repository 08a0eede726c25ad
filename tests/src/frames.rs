//! The DataFrame API.

use std::sync::Arc;

use tributary::arrow_array::{ArrayRef, Int32Array, RecordBatch, StringArray};
use tributary::functions::*;
use tributary::{DataFrame, JoinType, Result, SaveMode, Window};

use crate::support::{Folder, lines, session, sorted_lines};

fn staff() -> DataFrame {
    let rows = "VALUES (1, 'Ann', NULL, 30), (2, 'Bo', 1, 10), (3, 'Cy', 1, 20), (4, 'Di', 2, 20)";
    let staff = session().sql(rows).unwrap();
    staff.to_df(["id", "name", "boss", "pay"]).unwrap()
}

#[test]
fn columns_are_added_replaced_renamed_and_dropped() -> Result<()> {
    let frame = staff()
        .with_column("PAY", col("pay") * 2)?
        .with_column("band", when(col("pay").gt(40), "high").otherwise("low"))?
        .with_column_renamed("name", "a.b")?
        .drop(["boss", "absent"])?
        .filter(col("`a.b`").is_in(["Ann", "Bo"]) & !col("id").is_null())?;
    assert_eq!(frame.columns(), ["id", "a.b", "PAY", "band"]);
    assert_eq!(lines(&frame), ["1 Ann 60 high", "2 Bo 20 low"]);
    Ok(())
}

#[test]
fn a_filter_or_sort_may_name_what_select_dropped() -> Result<()> {
    let names = staff().select(["name"])?;
    let by_pay = names.order_by([col("pay"), col("id").desc()])?;
    assert_eq!(lines(&by_pay), ["Bo", "Di", "Cy", "Ann"]);
    assert_eq!(lines(&names.filter(expr("pay = 10"))?), ["Bo"]);
    Ok(())
}

#[test]
fn each_side_of_a_self_join_keeps_its_columns() -> Result<()> {
    let all = staff();
    let juniors = all.filter(col("pay").lt(30))?;
    let joined = all.join(
        &juniors,
        all.col("id").eq(juniors.col("boss")),
        JoinType::Inner,
    )?;
    let pairs = joined.select([all.col("name"), juniors.col("name")])?;
    assert_eq!(sorted_lines(&pairs), ["Ann Bo", "Ann Cy", "Bo Di"]);
    assert_eq!(joined.drop([juniors.col("id")])?.columns().len(), 7);
    assert_eq!(
        joined.select(["id"]).unwrap_err().class(),
        Some("AMBIGUOUS_REFERENCE")
    );

    let same = all.join(&all, all.col("id").eq(all.col("boss")), JoinType::Inner);
    assert_eq!(
        same.unwrap_err().class(),
        Some("AMBIGUOUS_COLUMN_REFERENCE")
    );
    let (a, b) = (all.alias("a"), all.alias("b"));
    let alone = a.join(&b, a.col("id").eq(col("b.boss")), JoinType::Anti)?;
    assert_eq!(sorted_lines(&alone.select(["a.name"])?), ["Cy", "Di"]);
    Ok(())
}

#[test]
fn set_operations_match_by_position_or_name() -> Result<()> {
    let pairs = staff().select(["id", "pay"])?.limit(2)?;
    let swapped = pairs.select(["pay", "id"])?;
    assert_eq!(
        lines(&pairs.union(&swapped)?),
        ["1 30", "2 10", "30 1", "10 2"]
    );
    assert_eq!(pairs.union_by_name(&swapped)?.distinct()?.count()?, 2);
    assert_eq!(lines(&pairs.except(&pairs.offset(1)?)?), ["1 30"]);
    assert_eq!(lines(&pairs.intersect_all(&pairs.offset(1)?)?), ["2 10"]);
    Ok(())
}

#[test]
fn groups_sets_and_pivots() -> Result<()> {
    let staff = staff();
    let totals = staff
        .group_by(["boss"])
        .agg([sum("pay"), count("*").filter(col("pay").gt(10))])?;
    assert_eq!(totals.columns()[1], "sum(pay)");
    assert_eq!(sorted_lines(&totals), ["1 30 1", "2 20 1", "NULL 30 1"]);
    let rolled = staff
        .rollup(["pay"])
        .agg([count_distinct("boss"), grouping("pay")])?;
    assert_eq!(
        sorted_lines(&rolled),
        ["10 1 0", "20 2 0", "30 0 0", "NULL 2 1"]
    );
    let wide = staff
        .group_by(["boss"])
        .pivot("pay", [10, 20])
        .agg([max("id")])?;
    assert_eq!(sorted_lines(&wide), ["1 2 3", "2 NULL 4", "NULL NULL NULL"]);
    let long = wide
        .filter(col("boss").eq(2))?
        .unpivot(["boss"], ["10", "20"], "pay", "id")?;
    assert_eq!(sorted_lines(&long), ["2 10 NULL", "2 20 4"]);
    let firsts = staff.drop_duplicates(["pay"])?.select(["name"])?;
    assert_eq!(sorted_lines(&firsts), ["Ann", "Bo", "Cy"]);
    Ok(())
}

#[test]
fn windows_generators_and_lambdas() -> Result<()> {
    let by_id = Window::default().order_by(["id"]);
    let frame = staff().select([
        rank().over(&Window::partition_by(["boss"]).order_by([col("pay").desc()])),
        sum("pay").over(&by_id.clone().rows_between(-1, Window::CURRENT_ROW)),
        lag("name", 1).over(&by_id),
    ])?;
    assert_eq!(
        sorted_lines(&frame),
        ["1 30 Bo", "1 30 NULL", "1 40 Cy", "2 40 Ann"]
    );
    let doubled = call(
        "transform",
        [array(["id", "pay"]), lambda(["x"], col("x") * 2)],
    );
    let items = staff()
        .limit(1)?
        .select([posexplode(doubled).aliases(["at", "n"])])?;
    assert_eq!(lines(&items), ["0 2", "1 60"]);
    Ok(())
}

#[test]
fn subqueries_read_the_frame_around_them() -> Result<()> {
    let bosses = staff();
    let others = bosses.alias("other");
    let reports = others
        .subquery()
        .filter(others.col("boss").eq(bosses.col("id")));
    let counted = reports.clone().select([count("*")]).scalar();
    let counts = bosses.select([col("name"), counted])?;
    assert_eq!(sorted_lines(&counts), ["Ann 2", "Bo 1", "Cy 0", "Di 0"]);
    let leads = col("id").is_in_query(others.subquery().select(["boss"]));
    assert_eq!(bosses.filter(leads)?.count()?, 2);
    let best = reports
        .select([col("name").alias("best")])
        .order_by([col("pay").desc()]);
    let best = bosses.lateral_join(best.limit(1), JoinType::Inner)?;
    assert_eq!(
        sorted_lines(&best.select(["name", "best"])?),
        ["Ann Cy", "Bo Di"]
    );
    Ok(())
}

#[test]
fn arrow_goes_in_and_comes_out() -> Result<()> {
    let ids: ArrayRef = Arc::new(Int32Array::from(vec![Some(1), None, Some(3)]));
    let names: ArrayRef = Arc::new(StringArray::from(vec!["a", "b", "c"]));
    let batch = RecordBatch::try_from_iter([("id", ids), ("name", names)])?;
    let session = session();
    session
        .from_arrow(&batch.schema(), &[batch])?
        .create_temp_view("t")?;
    let batches = session
        .sql("SELECT id + 1 FROM t WHERE name > 'a'")?
        .collect()?;
    assert_eq!(
        **batches[0].column(0),
        Int32Array::from(vec![None, Some(4)])
    );
    Ok(())
}

#[test]
fn a_mistake_is_reported_by_the_step_that_holds_it() {
    let typo = staff().select(["nmae"]).unwrap_err();
    assert_eq!(typo.help(), Some("did you mean `name`?"));
    let cast = staff().select([col("id").cast("itn")]).unwrap_err();
    assert_eq!(cast.class(), Some("UNSUPPORTED_DATATYPE"));
    let foreign = staff().select([staff().col("id")]).unwrap_err();
    assert_eq!(foreign.class(), Some("CANNOT_RESOLVE_DATAFRAME_COLUMN"));
}

#[test]
fn a_view_of_files_sees_what_the_session_appends() -> Result<()> {
    let (folder, staff) = (Folder::new(), staff());
    let (session, path) = (staff.session(), folder.path("staff"));
    staff.write().parquet(&path)?;
    session.register_table("saved", &path)?;
    session.sql("CREATE TEMP VIEW named AS SELECT name FROM saved")?;
    assert!(staff.write().parquet(&path).is_err());
    let report = staff.write().mode(SaveMode::Append).parquet(&path)?;
    assert_eq!(report.written.unwrap().rows, 4);
    assert_eq!(session.table("named")?.count()?, 8);
    Ok(())
}

#[test]
fn a_table_shows_control_characters_as_text() -> Result<()> {
    let frame = session().sql(r"VALUES ('\u001b[2J', 1), ('b', 22), ('c', 3) AS t(s, n)")?;
    let wanted = "\
+-----------+----+
| s         |  n |
+================+
| \\u001b[2J |  1 |
| b         | 22 |
+-----------+----+
only showing the first 2 rows
";
    assert_eq!(frame.show_string(2)?, wanted);
    Ok(())
}
