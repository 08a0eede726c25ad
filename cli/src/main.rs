//! The `etl` command: arguments in, text out, nothing else.

mod arguments;
mod errors;
mod init;
mod interrupt;
mod lineage;
mod program;
mod progress;
mod properties;
mod resources;
mod results;
mod run;
mod serve;
mod shell;
mod sql;
mod why;

use std::io::Write;

use clap::Parser;
use tributary::lineage::{FileListener, Redactor, printable};
use tributary::{Error, Result, Session};
use tributary_etl::Spark;

use arguments::{Arguments, Command, Common};

fn main() {
    let Arguments {
        command,
        mut common,
    } = Arguments::parse();
    start_logging(common.verbose);
    if !common.verbose {
        hide_caught_panics();
    }
    resources::allow_many_open_files();
    if let Command::Run(job) = &command
        && let Some(path) = job.properties_path()
    {
        let defaults = properties::read(&path).unwrap_or_else(|it| fail(&it, &Redactor::default()));
        common.conf.splice(..0, defaults);
    }
    // The process exits with the session alive: the system frees memory faster than we could.
    let session = start_session(&common, &command);
    let session = session.unwrap_or_else(|error| fail(&error, &Redactor::default()));
    let logs = match common.lineage.is_empty() {
        true => vec![run::DEFAULT_LINEAGE.into()],
        false => common.lineage,
    };
    let mut status = 0;
    let outcome = match &command {
        Command::Run(job) if job.is_program() => {
            program::run(&session, job, &common.conf, &logs[0]).map(|own| status = own)
        }
        Command::Run(job) if !job.arguments.is_empty() || !job.py_files.is_empty() => Err(
            Error::plain("only a Python program takes --py-files, or arguments after `--`"),
        ),
        Command::Run(job) if job.dry_run => lineage::dry_run(&session, job),
        Command::Run(job) if let Some(address) = &job.compare => {
            run::compare(&session, job, address)
        }
        Command::Run(job) => run::run(&session, job),
        Command::Serve(serve) => serve::serve(&session, serve),
        Command::Sql(sql) => sql::run(&session, sql),
        Command::Explain(explain) => sql::explain(&session, explain),
        Command::Lineage(question) => lineage::run(&session, question, &logs),
        Command::Why(why) => why::why(&session, why, &logs[0]),
        Command::WhyNot(why_not) => why::why_not(&session, why_not, &logs[0]),
        Command::Init(arguments) => init::write_job(&session, arguments),
        Command::Schema => results::print_text(&tributary_etl::json_schema()),
        Command::Completions { shell } => init::print_completions(*shell),
    };
    session.close();
    match outcome {
        Ok(()) => std::process::exit(status),
        Err(error) => fail(&error, &session.redactor()),
    }
}

fn fail(error: &Error, redactor: &Redactor) -> ! {
    errors::report(error, redactor);
    std::process::exit(1)
}

fn start_session(common: &Common, command: &Command) -> Result<Session> {
    let is_remote = match command {
        Command::Run(job) => job.compare.is_none() && job.place.address().is_some(),
        Command::Sql(sql) => sql.place.address().is_some(),
        _ => false,
    };
    let mut builder = Session::builder().remote(is_remote);
    if let Some(threads) = common.threads {
        builder = builder.threads(threads.into());
    }
    if let Some(limit) = common.memory_limit {
        builder = builder.memory_limit(limit);
    }
    for (key, value) in &common.conf {
        builder = builder.config(key, value);
    }
    let session = builder.build()?;
    resources::fit_allocator_to(&session.settings().memory);
    if let Some(now) = &common.now {
        session.set_wall_clock(now)?;
    }
    if matches!(command, Command::Run(_) | Command::Serve(_)) && common.lineage.is_empty() {
        session.add_listener(FileListener::new(run::DEFAULT_LINEAGE));
    }
    for path in &common.lineage {
        session.add_listener(FileListener::new(path));
    }
    match command {
        Command::Run(job)
            if job.compare.is_none()
                && !job.is_program()
                && let Some(address) = job.place.address() =>
        {
            session.set_backend(Spark::at(address.parse()?))?;
        }
        Command::Sql(sql) if let Some(address) = sql.place.address() => {
            let sends_lineage = common
                .conf
                .iter()
                .any(|(key, _)| key.starts_with("spark.openlineage."));
            let needs_planner = sends_lineage || !common.lineage.is_empty() || common.now.is_some();
            let spark = if needs_planner {
                Spark::at
            } else {
                Spark::unplanned_at
            };
            session.set_backend(spark(address.parse()?))?;
        }
        _ => {}
    }
    Ok(session)
}

/// Some libraries panic on bad input. On a query's thread that becomes an error which names the
/// input, and Rust's own report would only stand in its way.
fn hide_caught_panics() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        let thread = std::thread::current();
        if !thread.name().is_some_and(|it| it.starts_with("tributary-")) {
            report(panic);
        }
    }));
}

fn start_logging(verbose: bool) {
    let level = match verbose {
        true => log::LevelFilter::Info,
        false => log::LevelFilter::Warn,
    };
    env_logger::Builder::new()
        .filter_module("tributary", level)
        .format(|out, record| {
            let message = printable(&record.args().to_string());
            match record.level() {
                log::Level::Warn => writeln!(out, "warning: {message}"),
                _ => writeln!(out, "{message}"),
            }
        })
        .init();
}
