//! Starts a PySpark program, whose sessions then connect to a given server.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Child;

use serde_json::json;
use tributary::{Error, Result};

use super::sources;

pub struct Launch<'a> {
    pub program: &'a Path,
    pub arguments: &'a [OsString],
    /// The server's URL, with any token that it wants.
    pub url: &'a str,
    /// Whether that is a Spark cluster, and not a server in this process.
    pub is_remote: bool,
    /// The keys that the program's own configuration is added to.
    pub conf: &'a [(String, String)],
    /// Modules and archives of modules, for the program and for its functions.
    pub py_files: &'a [PathBuf],
    /// What the program is told is its default parallelism.
    pub threads: usize,
}

impl Launch<'_> {
    /// The program shares this process's standard streams.
    pub fn start(&self) -> Result<Child> {
        let settings = json!({
            "url": self.url,
            "is_remote": self.is_remote,
            "conf": self.conf,
            "py_files": Vec::from_iter(self.py_files.iter().map(|it| it.to_string_lossy())),
            "threads": self.threads,
        });
        for path in self
            .py_files
            .iter()
            .map(PathBuf::as_path)
            .chain([self.program])
        {
            let unreadable =
                |error| Error::plain(format!("cannot read {}: {error}", path.display()));
            std::fs::File::open(path).map_err(unreadable)?;
        }
        let mut command = sources::command(sources::LAUNCHER);
        command.arg(self.program).args(self.arguments);
        // Every user of the machine can read a command line, so the token must not be on it.
        command.env("TRIBUTARY_LAUNCH", settings.to_string());
        command.env_remove("SPARK_REMOTE");
        if !self.is_remote {
            command.env_remove("SPARK_CONNECT_AUTHENTICATE_TOKEN");
        }
        command
            .spawn()
            .map_err(|error| sources::cannot_start(&error))
    }
}
