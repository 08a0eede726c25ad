//! `etl run`.

use std::io::Write;
use std::time::Instant;

use indicatif::{DecimalBytes, HumanCount};
use tributary::{Result, Session};
use tributary_etl::{Written, run_file};

use crate::arguments::Run;
use crate::progress;

pub const DEFAULT_LINEAGE: &str = ".tributary/lineage.jsonl";

pub fn run(session: &Session, arguments: &Run) -> Result<()> {
    let began = Instant::now();
    let variables = arguments.variables.iter().cloned().collect();
    let outputs =
        progress::while_showing(session, || run_file(session, &arguments.job, &variables))?;
    let lines: String = outputs.iter().map(summary).collect();
    let seconds = began.elapsed().as_secs_f64();
    // The job is committed, and must not seem to have failed for want of a place to say so.
    let _ = writeln!(std::io::stderr(), "{lines}done in {seconds:.2} s");
    Ok(())
}

fn summary(Written { id, report }: &Written) -> String {
    let outcome = match &report.written {
        None => "exists, and was left alone".to_owned(),
        Some(facts) => format!(
            "{}, {} in {}, {:.2} s",
            counted(facts.rows, "row"),
            DecimalBytes(facts.bytes),
            counted(facts.files.len() as u64, "file"),
            report.elapsed.as_secs_f64()
        ),
    };
    format!("{id} -> {}: {outcome}\n", report.description)
}

fn counted(count: u64, noun: &str) -> String {
    let plural = if count == 1 { "" } else { "s" };
    format!("{} {noun}{plural}", HumanCount(count))
}
