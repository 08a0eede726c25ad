//! `job.yaml` as a program. From the project's root: `cargo run --example page_views`

use tributary::functions::{col, split};
use tributary::{DataFrame, ExplainMode, Result, Session};

pub fn views(session: &Session, data: &str) -> Result<DataFrame> {
    let field = |position| col("fields").get_item(position);
    session
        .read()
        .text(&format!("{data}/views.txt"))?
        .select([split("value", r"\s+").alias("fields")])?
        .select([
            field(0).alias("domain"),
            field(1).alias("page"),
            field(2).cast("int").alias("views"),
        ])
}

/// Sorts first and filters last. The plan filters first all the same.
pub fn english(views: &DataFrame) -> Result<DataFrame> {
    views
        .order_by([col("views").desc()])?
        .filter(col("domain").starts_with("en"))
}

fn main() -> Result<()> {
    let english = english(&views(&Session::new()?, "examples/page_views")?)?;
    println!("{}", english.explain(ExplainMode::default())?);
    english.show(20)
}
