//! Copies the top of a CSV file from Spark, so that our own reader can apply its rules to it.

use std::fs;

use tempfile::TempDir;
use tributary::{Error, Options, Result, Value};

use super::Files;
use crate::client::connection::{SparkConnection, sql};

const SAMPLED_LINES: usize = 200;
const MAX_LINE_LENGTH: usize = 100_000;

struct Sample {
    /// The copy is removed with this.
    _folder: TempDir,
    path: String,
    /// Where the lines came from, for errors.
    origin: String,
}

impl SparkConnection {
    /// The first lines of one of the files.
    fn sample(&self, files: &Files) -> Result<Sample> {
        let query = format!(
            "SELECT input_file_name(), left(c0, {MAX_LINE_LENGTH}) FROM {} LIMIT {SAMPLED_LINES}",
            self.text_of(files, false)?
        );
        let rows = self.values(sql(query))?;
        let url = rows.first().and_then(|row| row[0].as_str()).unwrap_or("");
        let own = rows.iter().take_while(|row| row[0].as_str() == Some(url));
        let lines = Vec::from_iter(own.map(|row| Value::as_str(&row[1]).unwrap_or("")));
        // The reader takes a file that is named as Spark names them for one that nobody has edited.
        let name = match url
            .rsplit('/')
            .next()
            .is_some_and(|it| it.starts_with("part-"))
        {
            true => "part-sample.csv",
            false => "sample.csv",
        };
        let failed = |error| Error::plain(format!("cannot write a temporary file: {error}"));
        let folder = tempfile::tempdir().map_err(failed)?;
        let path = folder.path().join(name);
        fs::write(&path, lines.join("\n") + "\n").map_err(failed)?;
        Ok(Sample {
            _folder: folder,
            path: path.display().to_string(),
            origin: format!("the top of {url}"),
        })
    }

    /// The options with which `--table` would read the files here.
    pub(super) fn guess_csv_options(&self, files: &Files) -> Result<Options> {
        let sample = self.sample(files)?;
        let guessed = tributary_io::guess_format(&sample.path, &self.session.settings());
        let (_, options) = guessed.map_err(|error| error.context(&sample.origin))?;
        // Spark cannot follow a `locale` as we do, so such numbers stay strings.
        Ok(options.iter().filter(|(key, _)| *key != "locale").collect())
    }

    /// Refuses a line of units below the header.
    pub(super) fn check_has_no_units(&self, files: &Files) -> Result<()> {
        let is_decided = !files.is_on("header") || files.option("skiprowsafterheader").is_some();
        if is_decided || files.listed.is_empty() || !files.can_check_lines() {
            return Ok(());
        }
        let names = [
            "header",
            "sep",
            "delimiter",
            "quote",
            "escape",
            "comment",
            "nullvalue",
        ];
        let given = names.map(|name| Some((name, files.option(name)?)));
        let (options, sample) = (
            Options::from_iter(given.into_iter().flatten()),
            self.sample(files)?,
        );
        let (paths, settings) = (std::slice::from_ref(&sample.path), self.session.settings());
        match tributary_io::open_source("csv", paths, &options, None, &settings) {
            // Any other error may come only from cutting the sample short.
            Err(error)
                if error
                    .help()
                    .is_some_and(|it| it.contains("skipRowsAfterHeader")) =>
            {
                Err(error.context(&sample.origin))
            }
            _ => Ok(()),
        }
    }
}
