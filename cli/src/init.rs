//! `etl init` and `etl completions`: getting started.

use std::io::Write;

use clap::CommandFactory;
use tributary::{Error, Result, Session};

use crate::arguments::{Arguments, Init};
use crate::results::{print, print_document};

pub fn write_job(session: &Session, Init { files, output }: &Init) -> Result<()> {
    if output.as_os_str() == "-" {
        return print_document(&tributary_etl::first_job(session, "job", files)?);
    }
    let name = output.file_stem().unwrap_or_default().to_string_lossy();
    let job = tributary_etl::first_job(session, &name, files)?;
    let path = output.display();
    let written = std::fs::File::create_new(output).and_then(|mut it| it.write_all(job.as_bytes()));
    written.map_err(|error| {
        Error::plain(format!("cannot write {path}: {error}"))
            .with_help("name another file with --output")
    })?;
    let _ = writeln!(
        std::io::stderr(),
        "wrote {path}; run it with: etl run {path}"
    );
    Ok(())
}

pub fn print_completions(shell: clap_complete::Shell) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "etl", &mut script);
    print(&mut script).map(drop)
}
