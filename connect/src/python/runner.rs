//! One thread's use of a call.
//!
//! A worker is borrowed for one run, which is one batch of a scalar function and one partition of
//! any other. So a query needs about one worker for each thread, however many functions it has.
//! The thread waits while its worker computes, which leaves its core to that worker.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use serde_json::json;
use tributary::plan::{Batch, Emit, FlatBuilder, Flow, Kernel, Mapping, Vector, current_morsel};
use tributary::{Error, Result};

use super::call::Call;
use super::eval_type::Shape;
use super::worker::{Kind, PYTHON_EXCEPTION, Worker};
use crate::types::{batches, ipc_stream};

/// How long a function whose rows are no longer needed may take to ask for input again. After that,
/// starting another worker is likely to be quicker than waiting.
const TIME_TO_ABORT: Duration = Duration::from_millis(300);

pub(super) struct Runner {
    call: Arc<Call>,
    /// Workers unpickle the function anew for each id, so no state passes from query to query. They
    /// forget it once this has been dropped.
    id: Arc<u64>,
    state: State,
}

enum State {
    Idle,
    /// The function is waiting for more input.
    Waiting(Worker),
    /// The function has returned before the end of its partition.
    Returned,
}

impl Runner {
    pub fn new(call: Arc<Call>) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Self {
            call,
            id: Arc::new(NEXT_ID.fetch_add(1, Relaxed)),
            state: State::Idle,
        }
    }

    /// Runs the function on a partition of one batch.
    pub fn run(&mut self, args: &Batch, emit: Emit) -> Result<Flow> {
        let flow = self.send(Kind::LastBatch, &self.encode(args)?, emit);
        self.state = State::Idle;
        flow
    }

    fn encode(&self, args: &Batch) -> Result<Vec<u8>> {
        let [plain, in_groups] = &self.call.sent;
        match args.columns.len() == plain.fields().len() {
            true => ipc_stream(args, plain),
            false => ipc_stream(args, in_groups),
        }
    }

    /// Sends some input, and emits results until the function wants more or has ended. A worker
    /// that is dropped on the way is killed, since it may be in the middle of anything.
    fn send(&mut self, kind: Kind, payload: &[u8], emit: Emit) -> Result<Flow> {
        let named = |error: Error| match error.class() {
            Some(PYTHON_EXCEPTION) => error.context(format!("in `{}`", self.call.function.name)),
            _ => error,
        };
        let mut worker = match std::mem::replace(&mut self.state, State::Returned) {
            State::Returned => return Ok(Flow::Continue),
            State::Idle => self.begin((kind, payload)).map_err(named)?,
            State::Waiting(mut worker) => {
                worker.send(&[(kind, payload)]).map_err(named)?;
                worker
            }
        };
        loop {
            match worker.receive().map_err(named)? {
                (Kind::Batch, stream) => match self.pass_on(&stream, emit) {
                    Ok(Flow::Continue) => {}
                    outcome => {
                        self.abort(worker);
                        return outcome;
                    }
                },
                (Kind::Need, _) => {
                    self.state = State::Waiting(worker);
                    return Ok(Flow::Continue);
                }
                (kind, report) => {
                    self.call.function.pool.give_back(worker);
                    return match kind {
                        Kind::Done => Ok(Flow::Continue),
                        _ => Err(self.raised(&String::from_utf8_lossy(&report))),
                    };
                }
            }
        }
    }

    fn begin(&self, input: (Kind, &[u8])) -> Result<Worker> {
        let id = *self.id;
        let mut worker = self.call.function.pool.take(id)?;
        let ended = worker
            .loaded
            .extract_if(.., |(_, runner)| runner.strong_count() == 0);
        let ended = Vec::from_iter(ended.map(|(id, _)| id));
        if !worker.loaded.iter().any(|(loaded, _)| *loaded == id) {
            let load = json!({"id": id, "call": self.call.description}).to_string();
            let code = &self.call.function.code;
            worker.send(&[(Kind::Load, load.as_bytes()), (Kind::Code, code)])?;
            worker.loaded.push((id, Arc::downgrade(&self.id)));
        }
        let run = json!({"id": id, "partition": current_morsel(), "forget": ended}).to_string();
        worker.send(&[(Kind::Run, run.as_bytes()), input])?;
        Ok(worker)
    }

    fn pass_on(&self, stream: &[u8], emit: Emit) -> Result<Flow> {
        for batch in batches(stream)? {
            for (field, column) in self.call.results.iter().zip(&batch.columns) {
                if !field.nullable && column.nulls().is_some_and(|it| it.null_count() > 0) {
                    let name = &field.name;
                    return Err(
                        self.failure(format!("gave a null for `{name}`, which is NOT NULL"))
                    );
                }
            }
            if emit(batch)? == Flow::Stop {
                return Ok(Flow::Stop);
            }
        }
        Ok(Flow::Continue)
    }

    /// Ends a run whose results are not needed. That keeps the worker, and lets the function clean
    /// up.
    fn abort(&self, mut worker: Worker) {
        worker.deadline = Some(Instant::now() + TIME_TO_ABORT);
        loop {
            match worker.receive() {
                Ok((Kind::Batch, _)) => {}
                Ok((Kind::Need, _)) if worker.send(&[(Kind::Abort, &[])]).is_ok() => {}
                Ok((Kind::Done | Kind::Error, _)) => break,
                _ => return,
            }
        }
        self.call.function.pool.give_back(worker);
    }

    /// The traceback may quote the user's data, so it is a detail, which lineage leaves out.
    fn raised(&self, report: &str) -> Error {
        let (exception, traceback) = report.split_once('\n').unwrap_or((report, ""));
        let error = self.failure(format!("raised {exception}"));
        error.with_detail(format!("\n{}", traceback.trim_end()))
    }

    fn failure(&self, what: String) -> Error {
        let name = &self.call.function.name;
        Error::new(
            PYTHON_EXCEPTION,
            format!("the Python function `{name}` {what}"),
        )
    }
}

impl Mapping for Runner {
    fn push(&mut self, args: Batch, emit: Emit) -> Result<Flow> {
        match self.state {
            State::Returned => Ok(Flow::Continue),
            _ => self.send(Kind::Batch, &self.encode(&args)?, emit),
        }
    }

    fn finish(&mut self, emit: Emit) -> Result<Flow> {
        let flow = match self.state {
            State::Waiting(_) => self.send(Kind::End, &[], emit),
            _ => Ok(Flow::Continue),
        };
        self.state = State::Idle;
        flow
    }
}

impl Kernel for Runner {
    /// A function of an iterator keeps running from batch to batch, so that it sets itself up once.
    /// If it reads ahead before it gives a batch's results, its iterator has to end there.
    fn call(&mut self, args: &[Vector], rows: usize) -> Result<Vector> {
        let (call, args) = (self.call.clone(), Batch::new(args.to_vec(), rows));
        let mut parts: Vec<Vector> = Vec::new();
        let mut gather = |mut batch: Batch| {
            parts.append(&mut batch.columns);
            let bytes = parts.iter().map(Vector::expanded_bytes_at_most).sum();
            call.memory
                .check_value("what a Python function returns", bytes)?;
            Ok(Flow::Continue)
        };
        let outcome = match call.function.shape {
            _ if rows == 0 => Ok(Flow::Continue),
            Shape::ScalarIterator => {
                let mut given = 0;
                let outcome = self.push(args, &mut |batch| {
                    given += batch.rows;
                    gather(batch)
                });
                match given == rows && matches!(self.state, State::Waiting(_)) {
                    true => outcome,
                    false => outcome.and(self.finish(&mut gather)),
                }
            }
            _ => self.run(&args, &mut gather),
        };
        let _: Flow = outcome?;
        let given: usize = parts.iter().map(Vector::len).sum();
        if given != rows {
            return Err(self.failure(format!("was given {rows} rows, but returned {given}")));
        }
        if parts.len() == 1 {
            return Ok(parts.remove(0));
        }
        let mut all = FlatBuilder::new(&call.results[0].data_type);
        parts.iter().for_each(|part| all.extend(part));
        Ok(all.finish().into())
    }
}

impl Drop for Runner {
    fn drop(&mut self) {
        if self.call.function.shape == Shape::ScalarIterator {
            // Every row has its result by now, so this failure cannot have changed any.
            if let Err(error) = self.finish(&mut |_| Ok(Flow::Stop)) {
                log::warn!("after its last batch, {}", error.summary());
            }
        } else if let State::Waiting(mut worker) = std::mem::replace(&mut self.state, State::Idle)
            && worker.send(&[(Kind::Abort, &[])]).is_ok()
        {
            self.abort(worker);
        }
    }
}
