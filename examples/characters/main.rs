//! `job.yaml` as a program. From the project's root: `cargo run --example characters`

use tributary::functions::{col, size};
use tributary::lineage::FileListener;
use tributary::{DataFrame, JoinType, Result, SaveMode, Session};

pub fn homes(session: &Session, data: &str) -> Result<DataFrame> {
    let characters = session.read().json(&format!("{data}/characters.json"))?;
    let locations = session.read().json(&format!("{data}/locations.json"))?;
    let lives_there = characters.col("location.url").eq(locations.col("url"));
    characters
        .join(&locations, lives_there, JoinType::Inner)?
        .select([
            characters.col("id").alias("character_id"),
            characters.col("name").alias("character_name"),
            locations.col("id").alias("location_id"),
            locations.col("name").alias("location_name"),
            col("region.name").alias("region"),
            size("stories").alias("stories"),
        ])?
        .order_by(["character_id"])
}

fn main() -> Result<()> {
    let session = Session::builder().app_name("characters").build()?;
    session.add_listener(FileListener::new(".tributary/lineage.jsonl"));
    let homes = homes(&session, "examples/characters")?;
    homes
        .write()
        .mode(SaveMode::Overwrite)
        .parquet("out/homes")?;
    homes.show(20)
}
