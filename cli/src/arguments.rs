//! The command line.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};
use tributary::Session;
use tributary_etl::Variables;

/// Runs PySpark programs, Spark SQL, YAML and HOCON jobs on one machine, and records where every column came from.
#[derive(Parser)]
#[command(name = "etl", version)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub common: Common,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run a job
    Run(Run),
    /// Serve PySpark and other clients of Spark Connect
    Serve(Serve),
    /// Run SQL statements and print their results
    Sql(Sql),
    /// Print the plan of a job, or of a query's last statement
    Explain(Explain),
    /// Ask where columns come from and go to, across jobs and runs
    Lineage(Lineage),
    /// Show the input rows that some rows of an output were made from
    Why(Why),
    /// Show whether some input rows reached an output, and what dropped those that did not
    WhyNot(WhyNot),
    /// Write a first job from data files
    Init(Init),
    /// Print the JSON Schema of YAML jobs, for editors
    Schema,
    /// Print a shell's script for completing this command
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
#[command(next_help_heading = "Options of every command")]
pub struct Common {
    /// Set one of Spark's keys, such as spark.sql.ansi.enabled=false
    #[arg(long, global = true, value_name = "KEY=VALUE", value_parser = pair)]
    pub conf: Vec<(String, String)>,
    /// How many threads to use, if the memory limit has 64 MiB for each [default: one for each core]
    #[arg(long, global = true, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub threads: Option<u16>,
    /// How much memory to use, such as 2GB; the rest goes to disk [default: 70% of the machine's]
    #[arg(long, global = true, value_name = "SIZE", value_parser = bytes)]
    pub memory_limit: Option<usize>,
    /// The log of OpenLineage events; may be repeated [default, except for `sql`: .tributary/lineage.jsonl]
    #[arg(long, global = true, value_name = "PATH")]
    pub lineage: Vec<PathBuf>,
    /// The time that the run takes for the present, in the session's time zone, as for a backfill
    #[arg(long, global = true, value_name = "TIMESTAMP", value_parser = timestamp)]
    pub now: Option<String>,
    /// Log what is done
    #[arg(short, long, global = true)]
    pub verbose: bool,
}

#[derive(Args)]
pub struct VariableArguments {
    /// Give a value to ${NAME}
    #[arg(long = "var", value_name = "NAME=VALUE", value_parser = pair)]
    pairs: Vec<(String, String)>,
}

impl VariableArguments {
    pub fn is_empty(&self) -> bool {
        self.pairs.is_empty()
    }

    pub fn values(&self, session: &Session) -> Variables {
        Variables::from_iter(self.pairs.clone()).within(&session.settings().memory)
    }
}

#[derive(Args)]
pub struct Run {
    /// The job's file: YAML, HOCON (.conf), SQL (.sql) or a PySpark program (.py)
    pub job: PathBuf,
    /// A program's own arguments
    #[arg(last = true, value_name = "ARGUMENT")]
    pub arguments: Vec<OsString>,
    /// Modules and .zip archives that a program and its functions import
    #[arg(long, value_name = "FILE,...", value_delimiter = ',')]
    pub py_files: Vec<PathBuf>,
    /// A file of Spark's keys [default, for a program: $SPARK_CONF_DIR/spark-defaults.conf]
    #[arg(long, value_name = "PATH")]
    pub properties_file: Option<PathBuf>,
    #[command(flatten)]
    pub variables: VariableArguments,
    /// Print the job's lineage, and write nothing
    #[arg(long, conflicts_with = "track")]
    pub dry_run: bool,
    /// Print the rows with these values after every input and step
    #[arg(long, value_name = "CONFIG.json|COLUMN=VALUE,...")]
    pub track: Option<String>,
    /// Compute the job here and on Spark, write nothing, and print how the outputs differ
    #[arg(long, value_name = "sc://HOST:PORT", conflicts_with_all = ["dry_run", "track", "remote", "local"])]
    pub compare: Option<String>,
    /// With --compare, exit with status 1 if an output differs
    #[arg(long, requires = "compare")]
    pub check: bool,
    #[command(flatten)]
    pub place: Place,
}

/// The token is made up, unless SPARK_CONNECT_AUTHENTICATE_TOKEN gives one. It has no flag, since
/// other users of the machine can read a command line.
#[derive(Args)]
pub struct Serve {
    /// The port to listen on; 0 picks a free one
    #[arg(long, value_name = "N", default_value_t = 15002)]
    pub port: u16,
    /// The host to listen on; any but the loopback interface needs TLS
    #[arg(long, value_name = "HOST", default_value = "localhost")]
    pub host: String,
    /// The server's certificate chain, in PEM
    #[arg(long, value_name = "PATH", requires = "tls_key")]
    pub tls_certificate: Option<PathBuf>,
    /// The certificate's private key, in PEM
    #[arg(long, value_name = "PATH", requires = "tls_certificate")]
    pub tls_key: Option<PathBuf>,
}

impl Run {
    pub fn is_program(&self) -> bool {
        self.job
            .extension()
            .is_some_and(|it| it.eq_ignore_ascii_case("py"))
    }

    pub fn properties_path(&self) -> Option<PathBuf> {
        self.properties_file.clone().or_else(|| {
            let folder = std::env::var_os("SPARK_CONF_DIR").filter(|_| self.is_program())?;
            Some(PathBuf::from(folder).join("spark-defaults.conf")).filter(|path| path.exists())
        })
    }
}

/// Addresses are parsed later, since clap would repeat a wrong one, token and all.
#[derive(Args)]
pub struct Place {
    /// Run on Spark, through Spark Connect [default: SPARK_REMOTE, if it is set]
    #[arg(long, value_name = "sc://HOST:PORT")]
    pub remote: Option<String>,
    /// Run here, even if SPARK_REMOTE is set
    #[arg(long, conflicts_with = "remote")]
    pub local: bool,
}

impl Place {
    pub fn address(&self) -> Option<String> {
        // To PySpark, `local` and `local[4]` mean this machine.
        let is_remote =
            |value: &String| !(self.local || value.is_empty() || value.starts_with("local"));
        self.remote
            .clone()
            .or_else(|| std::env::var("SPARK_REMOTE").ok().filter(is_remote))
    }
}

#[derive(Args)]
pub struct Init {
    /// Files, folders or patterns
    #[arg(required = true, value_name = "FILE")]
    pub files: Vec<String>,
    /// The job's file, which must not exist yet; `-` for standard output
    #[arg(short, long, value_name = "PATH", default_value = "job.yaml")]
    pub output: PathBuf,
}

#[derive(Args)]
pub struct Why {
    /// The output whose rows are asked about [default: the only one]
    #[arg(long, value_name = "ID")]
    pub output: Option<String>,
    #[command(flatten)]
    pub question: Question,
}

#[derive(Args)]
pub struct WhyNot {
    /// The input whose rows are asked about
    #[arg(long, value_name = "ID")]
    pub input: String,
    /// The output that they should reach [default: the only one]
    #[arg(long, value_name = "ID")]
    pub output: Option<String>,
    #[command(flatten)]
    pub question: Question,
}

#[derive(Args)]
pub struct Question {
    /// The job's file
    pub job: PathBuf,
    /// Which rows, in SQL
    #[arg(long = "where", value_name = "CONDITION", allow_hyphen_values = true)]
    pub condition: String,
    /// Ask about today's job and data, not the last recorded run
    #[arg(long)]
    pub current: bool,
    #[command(flatten)]
    pub variables: VariableArguments,
    #[arg(long, value_enum, default_value_t = AnswerFormat::Text)]
    pub format: AnswerFormat,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum AnswerFormat {
    Text,
    Json,
}

#[derive(Args)]
pub struct Sql {
    /// Statements separated by `;` [default: read from standard input]
    pub query: Option<String>,
    /// Read the statements from a file
    #[arg(short, long, conflicts_with = "query")]
    pub file: Option<PathBuf>,
    /// Make a table of a file, a folder or a pattern
    #[arg(long = "table", value_name = "NAME=PATH", value_parser = pair)]
    pub tables: Vec<(String, String)>,
    #[arg(long, value_enum, default_value_t = Format::Table)]
    pub format: Format,
    #[command(flatten)]
    pub variables: VariableArguments,
    #[command(flatten)]
    pub place: Place,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    /// The first 1,000 rows, for people
    Table,
    Csv,
    /// JSON Lines
    Json,
    /// The last result as an Arrow IPC stream
    Arrow,
}

#[derive(Args)]
pub struct Explain {
    /// A job's file, or statements separated by `;`
    #[arg(value_name = "JOB|QUERY", required_unless_present = "file")]
    pub subject: Option<String>,
    /// Read the statements from a file
    #[arg(short, long, conflicts_with = "subject")]
    pub file: Option<PathBuf>,
    /// Make a table of a file, a folder or a pattern
    #[arg(long = "table", value_name = "NAME=PATH", value_parser = pair)]
    pub tables: Vec<(String, String)>,
    #[command(flatten)]
    pub variables: VariableArguments,
    /// Also print the resolved plan, each rule that changed it, and the optimized plan
    #[arg(long)]
    pub extended: bool,
    /// Run the plan, write nothing, and show each operator's rows, time and memory
    #[arg(long)]
    pub analyze: bool,
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('=') {
        Some((name, value)) if !name.is_empty() => Ok((name.to_owned(), value.to_owned())),
        _ => Err("expected a name, `=` and a value"),
    }
}

fn timestamp(text: &str) -> Result<String, &'static str> {
    let zone = tributary::plan::Settings::default().time_zone;
    let parsed = tributary::plan::text::parse_timestamp(text.as_bytes(), &zone);
    parsed
        .map(|_| text.to_owned())
        .ok_or("expected a time such as 2026-01-31 or 2026-01-31T08:00:00Z")
}

fn bytes(text: &str) -> Result<usize, &'static str> {
    // To Spark a bare `512` often means megabytes. As bytes, it would put every row on disk.
    const LEAST_WITHOUT_UNIT: u64 = 1_000_000;
    if text
        .parse()
        .is_ok_and(|bytes: u64| bytes < LEAST_WITHOUT_UNIT)
    {
        return Err("expected a unit, as in 500MB or 2GiB");
    }
    let size = text.parse::<bytesize::ByteSize>().ok();
    let size = size.and_then(|size| usize::try_from(size.as_u64()).ok());
    size.filter(|bytes| *bytes > 0)
        .ok_or("expected a size such as 500MB or 2GiB")
}

#[derive(Args)]
pub struct Lineage {
    #[command(subcommand)]
    pub question: LineageQuestion,
    #[arg(long, global = true, value_enum, default_value_t = GraphFormat::Text)]
    pub format: GraphFormat,
}

#[derive(Subcommand)]
pub enum LineageQuestion {
    /// Show jobs, datasets and the last runs
    Show {
        /// Only this job, by its name or its file, with how each column is made
        job: Option<String>,
        #[command(flatten)]
        variables: VariableArguments,
    },
    /// Show where a dataset or a column comes from
    Upstream(Trace),
    /// Show what a change to a dataset or a column would touch
    Impact(Trace),
    /// Compare two runs of a job, or a job's file with its last run
    Diff(Compare),
}

#[derive(Args)]
pub struct Trace {
    /// A dataset's path, its URL, or any ending of those that no other has
    #[arg(value_name = "DATASET[:COLUMN]")]
    pub subject: String,
    /// Leave out what only filters, joins, groups, sorts or chooses
    #[arg(long)]
    pub direct: bool,
}

#[derive(Args)]
pub struct Compare {
    /// A job's file, which is planned and not run; or a job's name, to compare its last two runs
    pub job: String,
    /// Other runs to compare, the older first, each by the beginning or the end of its id
    #[arg(value_name = "RUN", num_args = 0..=2)]
    pub runs: Vec<String>,
    /// Exit with status 1 if a change would break a reader
    #[arg(long)]
    pub check: bool,
    #[command(flatten)]
    pub variables: VariableArguments,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum GraphFormat {
    Text,
    Json,
    /// For Graphviz
    Dot,
    Mermaid,
    /// One page that works offline
    Html,
}
