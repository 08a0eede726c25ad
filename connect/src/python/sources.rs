//! The Python sources, which are part of the binary and reach a process through its environment.

use std::ffi::OsString;
use std::process::Command;

use tributary::Error;

macro_rules! modules {
    ($($name:literal),*) => {
        &[$(($name, include_str!(concat!("_tributary/", $name, ".py")))),*]
    };
}

/// The names and sources of some modules. The first has the `main` that is run.
pub(super) type Modules = &'static [(&'static str, &'static str)];

pub(super) const WORKER: Modules = modules!(
    "worker",
    "arrow_data",
    "artifacts",
    "call",
    "channel",
    "functions",
    "pandas_data",
    "table_functions",
    "values"
);

pub(super) const LAUNCHER: Modules = modules!(
    "launcher",
    "call_sites",
    "classic",
    "context",
    "eager",
    "jvm",
    "rdd",
    "sessions",
    "values"
);

pub(super) const STREAM_WORKER: Modules = modules!(
    "stream_worker",
    "artifacts",
    "call_sites",
    "channel",
    "classic",
    "context",
    "jvm",
    "launcher",
    "rdd",
    "sessions",
    "values",
    "worker"
);

fn executable() -> OsString {
    let chosen = std::env::var_os("PYSPARK_PYTHON").filter(|it| !it.is_empty());
    chosen.unwrap_or_else(|| "python3".into())
}

/// A command that runs the first of the modules.
pub(super) fn command(modules: Modules) -> Command {
    let mut command = Command::new(executable());
    command.args([
        "-c",
        "import os; exec(os.environ.pop('TRIBUTARY_BOOTSTRAP'))",
    ]);
    command.arg(modules[0].0);
    command.env("TRIBUTARY_BOOTSTRAP", include_str!("bootstrap.py"));
    for (name, source) in modules {
        command.env(format!("TRIBUTARY_SOURCE_{name}"), source);
    }
    command
}

pub(super) fn cannot_start(error: &std::io::Error) -> Error {
    let message = format!(
        "cannot start Python as `{}`: {error}",
        executable().display()
    );
    Error::plain(message).with_help("install Python, or name its executable in PYSPARK_PYTHON")
}
