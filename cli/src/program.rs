//! `etl run JOB.py`: a PySpark program, and a server for as long as it runs.

use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ExitStatus};

use rustix::process::{Pid, Signal, kill_process};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use tributary::{Error, Result, Session};
use tributary_connect::python::Launch;
use tributary_connect::server::{Options, Program, Server};
use tributary_etl::Address;

use crate::arguments::Run;

/// Runs the program, and returns its exit status. `conf` is what `session` was built with.
pub fn run(session: &Session, job: &Run, conf: &[(String, String)], log: &Path) -> Result<i32> {
    refuse_flags_of_other_jobs(job)?;
    let cannot_listen = |error| Error::plain(format!("cannot listen for signals: {error}"));
    let mut signals = Signals::new([SIGCHLD, SIGHUP, SIGINT, SIGTERM]).map_err(cannot_listen)?;
    let (server, url) = match job.place.address() {
        Some(address) => (None, address.parse::<Address>().map(|_| address)?),
        None => {
            let options = Options {
                program: Some(Program::new(&job.job, log)?),
                ..Options::default()
            };
            let server = Server::start(session, options)?;
            // PySpark 3.5 would turn TLS on for a parameter that is named `token`.
            let url = format!("{};x-token={}", server.public_address(), server.token());
            (Some(server), url)
        }
    };
    let launch = Launch {
        program: &job.job,
        arguments: &job.arguments,
        url: &url,
        is_remote: server.is_none(),
        conf,
        py_files: &py_files(job, conf),
        threads: session.settings().memory.threads(),
    };
    let status = wait(launch.start()?, &mut signals)
        .map_err(|error| Error::plain(format!("cannot wait for the program: {error}")))?;
    // As in a shell, a program that a signal has ended has 128 more than that signal's number.
    Ok(status
        .code()
        .or(status.signal().map(|it| 128 + it))
        .unwrap_or(1))
}

fn refuse_flags_of_other_jobs(job: &Run) -> Result<()> {
    let flags = [
        ("--var", !job.variables.is_empty()),
        ("--dry-run", job.dry_run),
        ("--track", job.track.is_some()),
        ("--compare", job.compare.is_some()),
    ];
    match flags.iter().find(|(_, is_given)| *is_given) {
        Some((flag, _)) => Err(Error::unsupported(format!("{flag} for a Python program"))
            .with_help("the program's own arguments go after `--`")),
        None => Ok(()),
    }
}

/// As with `spark-submit`, the flag takes the place of the key.
fn py_files(job: &Run, conf: &[(String, String)]) -> Vec<PathBuf> {
    match conf.iter().rfind(|(key, _)| key == "spark.submit.pyFiles") {
        Some((_, paths)) if job.py_files.is_empty() => {
            let paths = paths.split(',').map(str::trim).filter(|it| !it.is_empty());
            paths.map(PathBuf::from).collect()
        }
        _ => job.py_files.clone(),
    }
}

/// Passes the first signal on, so that the program can end in its own way. The next one kills it.
fn wait(mut program: Child, signals: &mut Signals) -> std::io::Result<ExitStatus> {
    let mut is_ending = false;
    loop {
        if let Some(status) = program.try_wait()? {
            return Ok(status);
        }
        for signal in signals.wait().filter(|signal| *signal != SIGCHLD) {
            let passed_on = Signal::from_named_raw(signal).filter(|_| !is_ending);
            kill_process(Pid::from_child(&program), passed_on.unwrap_or(Signal::KILL))?;
            is_ending = true;
        }
    }
}
