//! A place to keep files, and ways to use it as a user would.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::sync::Arc;

use tempfile::TempDir;
use tributary::plan::text::format_value;
use tributary::plan::{Batch, Flat, Sink, parse_schema};
use tributary::{DataFrameWriter, Result, SaveMode, Session, SinkRequest, Value};
use tributary_io::Location;

/// A folder anywhere, a session that can reach it, and a local working directory.
pub struct Place {
    pub root: String,
    pub session: Session,
    pub work: TempDir,
    pub conf: Vec<(String, String)>,
}

impl Place {
    pub fn local() -> Self {
        let mut place = Self::new("", &[]);
        place.root = place.work.path().join("data").display().to_string();
        place
    }

    /// `hadoop` are Hadoop's keys.
    pub fn new(root: &str, hadoop: &[(&str, &str)]) -> Self {
        let work = tempfile::tempdir().unwrap();
        let hadoop = hadoop.iter();
        let mut conf =
            Vec::from_iter(hadoop.map(|(key, it)| (format!("spark.hadoop.{key}"), it.to_string())));
        let spill = work.path().join("spill");
        std::fs::create_dir(&spill).unwrap();
        conf.push(("spark.local.dir".into(), spill.display().to_string()));
        let session = Session::builder().threads(2).build().unwrap();
        conf.iter()
            .for_each(|(key, it)| session.set(key, it).unwrap());
        let root = root.to_owned();
        Self {
            root,
            session,
            work,
            conf,
        }
    }

    pub fn with_key(mut self, key: &str, value: &str) -> Self {
        let key = format!("spark.hadoop.{key}");
        self.session.set(&key, value).unwrap();
        self.conf.retain(|(own, _)| *own != key);
        self.conf.push((key, value.into()));
        self
    }

    pub fn url(&self, name: &str) -> String {
        format!("{}/{name}", self.root)
    }

    pub fn at(&self, name: &str) -> Location {
        Location::parse(&self.url(name), &self.session.settings()).unwrap()
    }

    pub fn put(&self, name: &str, contents: impl AsRef<[u8]>) {
        self.at(name).write(contents.as_ref()).unwrap();
    }

    pub fn names(&self, name: &str) -> Vec<String> {
        self.at(name).names().unwrap()
    }

    /// The rows, as `a b, c d`, or the error. `~` stands for the root.
    pub fn sql(&self, script: &str) -> String {
        let script = script.replace('~', &self.root);
        let rows = self.session.sql(&script).and_then(|frame| {
            let (schema, zone) = (frame.schema(), &self.session.settings().time_zone);
            let line = |row: Vec<Value>| {
                let cells = row.iter().zip(schema.iter());
                Vec::from_iter(cells.map(|(it, of)| format_value(it, &of.data_type, zone)))
                    .join(" ")
            };
            Ok(Vec::from_iter(frame.rows()?.into_iter().map(line)).join(", "))
        });
        rows.unwrap_or_else(|error| error.to_string())
    }

    pub fn writer(&self, query: &str, format: &str, mode: SaveMode) -> DataFrameWriter {
        let frame = self.session.sql(&query.replace('~', &self.root));
        frame.unwrap().write().format(format).mode(mode)
    }

    /// Empty, or the error.
    pub fn save(&self, writer: DataFrameWriter, name: &str) -> String {
        let error = writer.save(&self.url(name)).err();
        error.map(|it| it.to_string()).unwrap_or_default()
    }

    /// The `etl` binary in the working directory, with this place's settings.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_etl"));
        command.args(args.iter().map(|it| it.replace('~', &self.root)));
        for (key, value) in &self.conf {
            command.args(["--conf", &format!("{key}={value}")]);
        }
        command.current_dir(self.work.path()).stdin(Stdio::null());
        command
    }

    /// Whether it succeeded, and all that it printed.
    pub fn etl(&self, args: &[&str]) -> (bool, String) {
        outcome(&mut self.command(args))
    }

    pub fn job(&self, name: &str, text: &str) {
        std::fs::write(self.work.path().join(name), text.replace('~', &self.root)).unwrap();
    }

    pub fn lineage(&self) -> String {
        std::fs::read_to_string(self.work.path().join(".tributary/lineage.jsonl")).unwrap()
    }

    pub fn last_event(&self) -> serde_json::Value {
        serde_json::from_str(self.lineage().lines().last().unwrap()).unwrap()
    }

    pub fn request(&self, format: &str, name: &str, mode: SaveMode) -> SinkRequest {
        SinkRequest {
            format: format.into(),
            path: self.url(name),
            mode,
            ..SinkRequest::default()
        }
    }
}

pub fn outcome(command: &mut Command) -> (bool, String) {
    let done = command.output().unwrap();
    let printed = [done.stdout, done.stderr].concat();
    (
        done.status.success(),
        String::from_utf8_lossy(&printed).into(),
    )
}

/// Commits the rows `id, part` as a stream's batch, where `part` is the id's last bit.
pub fn commit_batch(place: &Place, sink: &dyn Sink, ids: &[i64], epoch: u64) -> Result<()> {
    let schema = parse_schema("id BIGINT, part BIGINT")?;
    let parts = Vec::from_iter(ids.iter().map(|id| id % 2));
    let columns = vec![Flat::from(ids.to_vec()).into(), Flat::from(parts).into()];
    let mut staged = sink.stage(&schema, &place.session.settings())?.unwrap();
    staged.encode(&[Batch::new(columns, ids.len())])?.append()?;
    staged.prepare()?;
    staged.commit(epoch)
}

#[track_caller]
pub fn assert_says(text: &str, words: &[&str]) {
    let says_all = words.iter().all(|word| text.contains(word));
    assert!(says_all, "{words:?} not in: {text}");
}

pub fn free_port() -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.local_addr().unwrap().port()
}

#[derive(Clone)]
pub struct Request {
    pub method: String,
    /// With its query.
    pub target: String,
    headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Request {
    fn read(input: &mut impl BufRead) -> Option<Self> {
        let mut lines = input
            .lines()
            .map_while(Result::ok)
            .take_while(|it| !it.is_empty());
        let first = lines.next()?;
        let header = |line: String| {
            let (name, value) = line.split_once(':')?;
            Some((name.to_lowercase(), value.trim().to_owned()))
        };
        let mut words = first.split(' ').map(String::from);
        let mut request = Self {
            headers: lines.filter_map(header).collect(),
            method: words.next()?,
            target: words.next()?,
            body: Vec::new(),
        };
        let length = request
            .header("content-length")
            .map_or(0, |it| it.parse().unwrap());
        input.take(length).read_to_end(&mut request.body).ok()?;
        Some(request)
    }

    /// Whether it makes an object only if there is none of that name.
    pub fn is_conditional(&self) -> bool {
        self.header("if-none-match").is_some()
            || self.header("x-goog-if-generation-match").is_some()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        let found = self.headers.iter().find(|(own, _)| own == name);
        found.map(|(_, value)| value.as_str())
    }
}

pub struct Response {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: Vec<u8>,
    /// The connection is lost half-way through the body.
    pub is_cut: bool,
}

impl Response {
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        let (headers, body) = (Vec::new(), body.into());
        Self {
            status,
            headers,
            body,
            is_cut: false,
        }
    }

    pub fn with(mut self, name: &'static str, value: impl ToString) -> Self {
        self.headers.push((name, value.to_string()));
        self
    }

    /// All of a file, or the range that the request asks for.
    pub fn of_file(request: &Request, file: &[u8]) -> Self {
        let range = request
            .header("range")
            .and_then(|it| it[6..].split_once('-'));
        let Some((first, last)) = range else {
            return Self::new(200, file);
        };
        let last = last.parse().unwrap_or(usize::MAX).min(file.len() - 1);
        let range = format!("bytes {first}-{last}/{}", file.len());
        Self::new(206, &file[first.parse().unwrap()..=last]).with("Content-Range", range)
    }
}

/// An HTTP server on loopback, for as long as the tests run. Gives its URL.
pub fn serve(answer: impl Fn(&Request) -> Response + Send + Sync + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (url, answer) = (
        format!("http://{}", listener.local_addr().unwrap()),
        Arc::new(answer),
    );
    std::thread::spawn(move || {
        for connection in listener.incoming().flatten() {
            let answer = answer.clone();
            std::thread::spawn(move || converse(&connection, &*answer));
        }
    });
    url
}

fn converse(mut connection: &TcpStream, answer: &dyn Fn(&Request) -> Response) -> Option<()> {
    let mut input = BufReader::new(connection);
    loop {
        let request = Request::read(&mut input)?;
        let Response {
            status,
            headers,
            body,
            is_cut,
        } = answer(&request);
        let mut head = format!("HTTP/1.1 {status} -\r\nContent-Length: {}\r\n", body.len());
        headers
            .iter()
            .for_each(|(name, it)| head += &format!("{name}: {it}\r\n"));
        let sent = match (request.method.as_str(), is_cut) {
            ("HEAD", _) => 0,
            (_, true) => body.len() / 2,
            _ => body.len(),
        };
        connection
            .write_all(&[head.as_bytes(), b"\r\n", &body[..sent]].concat())
            .ok()?;
        (!is_cut).then_some(())?;
    }
}
