//! One Python process, and the protocol that it speaks.
//!
//! The two sides take turns on a socket, which is the worker's standard output until it has made a
//! copy of that. A frame is its [`Kind`] in one byte, its length in eight, and its payload.
//!
//! ```text
//! server: [Load Code] Run input       input: Batch | LastBatch | End | Abort
//! worker: Batch* Need
//! server: input
//!         ...
//! worker: Batch* (Done | Error)
//! ```
//!
//! The worker's standard input is a pipe that is never written to. It closes however the server
//! ends, and the system then ends the worker.

use std::io::{self, BufReader, ErrorKind, IoSlice, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};
use std::sync::Weak;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};
use tributary::{Error, QueryHandle, Result};

use super::sources;

/// The class of the errors that PySpark raises as a `PythonException`.
pub(super) const PYTHON_EXCEPTION: &str = "PYTHON_EXCEPTION";

/// How often a thread that waits for a worker checks whether its query has been cancelled.
const POLL_INTERVAL: Duration = Duration::from_millis(50);

const HEADER_BYTES: usize = 9;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// Describes a call in JSON.
    Load = 0,
    /// The pickled function of that call.
    Code = 1,
    /// Starts a partition.
    Run = 2,
    /// An Arrow IPC stream.
    Batch = 3,
    LastBatch = 4,
    End = 5,
    Abort = 6,
    Need = 7,
    Done = 8,
    /// The name of an exception's type on one line, and then its traceback.
    Error = 9,
}

pub(super) struct Worker {
    process: Child,
    socket: BufReader<UnixStream>,
    /// The calls that it has been sent, each with a handle that lives while the call may still run.
    pub loaded: Vec<(u64, Weak<u64>)>,
    /// When to stop waiting for it, if ever.
    pub deadline: Option<Instant>,
}

impl Worker {
    pub fn start() -> Result<Self> {
        Self::running(sources::WORKER)
    }

    pub fn running(modules: sources::Modules) -> Result<Self> {
        let start = || {
            let (ours, theirs) = UnixStream::pair()?;
            ours.set_read_timeout(Some(POLL_INTERVAL))?;
            ours.set_write_timeout(Some(POLL_INTERVAL))?;
            let mut command = sources::command(modules);
            // As in Spark, strings hash alike in all workers, and each worker has one core.
            for (name, value) in [("PYTHONHASHSEED", "0"), ("OMP_NUM_THREADS", "1")] {
                if std::env::var_os(name).is_none() {
                    command.env(name, value);
                }
            }
            // In a group of its own, it gets no Ctrl-C, and can be killed with its children.
            command.process_group(0);
            command.stdin(Stdio::piped()).stdout(OwnedFd::from(theirs));
            Ok(Self {
                process: command.spawn()?,
                socket: BufReader::new(ours),
                loaded: Vec::new(),
                deadline: None,
            })
        };
        start().map_err(|error| sources::cannot_start(&error))
    }

    pub fn send(&mut self, frames: &[(Kind, &[u8])]) -> Result<()> {
        let header = |(kind, payload): &(Kind, &[u8])| {
            let mut header = [*kind as u8; HEADER_BYTES];
            header[1..].copy_from_slice(&(payload.len() as u64).to_le_bytes());
            header
        };
        let headers = Vec::from_iter(frames.iter().map(header));
        let parts = headers.iter().zip(frames);
        let parts = parts.flat_map(|(header, (_, payload))| [&header[..], payload]);
        let mut parts = Vec::from_iter(parts.map(IoSlice::new));
        let mut unsent = &mut parts[..];
        while !unsent.is_empty() {
            let sent = self.patiently(|socket| socket.get_mut().write_vectored(unsent))?;
            IoSlice::advance_slices(&mut unsent, sent);
        }
        Ok(())
    }

    pub fn receive(&mut self) -> Result<(Kind, Vec<u8>)> {
        /// The payload grows as it arrives, so that a damaged length cannot exhaust memory.
        const MOST_BYTES_AHEAD: usize = 8 << 20;
        let mut header = [0; HEADER_BYTES];
        self.fill(&mut header)?;
        let [kind, length @ ..] = header;
        let kinds = [Kind::Batch, Kind::Need, Kind::Done, Kind::Error];
        let Some(kind) = kinds.into_iter().find(|it| *it as u8 == kind) else {
            let error = Error::new(PYTHON_EXCEPTION, "the Python worker sent something unknown");
            return Err(error.with_help("check that PYSPARK_PYTHON prints nothing as it starts"));
        };
        let (length, mut payload) = (u64::from_le_bytes(length) as usize, Vec::new());
        while payload.len() < length {
            let start = payload.len();
            payload.resize(length.min(start + MOST_BYTES_AHEAD), 0);
            self.fill(&mut payload[start..])?;
        }
        Ok((kind, payload))
    }

    fn fill(&mut self, mut buffer: &mut [u8]) -> Result<()> {
        while !buffer.is_empty() {
            let read = self.patiently(|socket| socket.read(buffer))?;
            buffer = &mut buffer[read..];
        }
        Ok(())
    }

    /// Repeats a read or a write until it moves some bytes.
    fn patiently(
        &mut self,
        mut transfer: impl FnMut(&mut BufReader<UnixStream>) -> io::Result<usize>,
    ) -> Result<usize> {
        loop {
            if self.deadline.is_some_and(|it| it < Instant::now()) {
                return Err(Error::plain("the Python worker did not answer in time"));
            }
            match transfer(&mut self.socket).map_err(|error| error.kind()) {
                Ok(bytes @ 1..) => return Ok(bytes),
                Err(ErrorKind::WouldBlock | ErrorKind::TimedOut | ErrorKind::Interrupted) => {
                    QueryHandle::check_current()?;
                    // A process that it has forked may be holding the socket open.
                    if self.has_exited() {
                        return Err(self.death());
                    }
                }
                _ => return Err(self.death()),
            }
        }
    }

    /// This does not reap the process, so that its id cannot pass to another before it is killed.
    pub fn has_exited(&self) -> bool {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        let id = WaitId::Pid(Pid::from_child(&self.process));
        !matches!(waitid(id, options), Ok(None))
    }

    fn death(&mut self) -> Error {
        // The socket closes a moment before the status is known.
        let began = Instant::now();
        while !self.has_exited() && began.elapsed() < Duration::from_secs(1) {
            std::thread::sleep(Duration::from_millis(2));
        }
        let status = self.kill().map_or(String::new(), |it| format!(" ({it})"));
        let message = format!("the Python worker exited unexpectedly{status}");
        Error::new(PYTHON_EXCEPTION, message)
    }

    fn kill(&mut self) -> Option<std::process::ExitStatus> {
        // Once the process has been waited for, it has no standard input.
        if self.process.stdin.is_some() {
            let _ = kill_process_group(Pid::from_child(&self.process), Signal::KILL);
        }
        self.process.wait().ok()
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.kill();
    }
}
