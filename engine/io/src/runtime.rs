//! The one tokio runtime, on which every asynchronous client does its I/O: those of the object
//! stores, and those of the connectors. Their callers stay synchronous.

use std::io;
use std::sync::OnceLock;

use tokio::runtime::{Builder, Handle, Runtime};
use tributary_plan::{Error, Result};

/// This many threads keep up with TLS on a fast link.
const MAX_THREADS: usize = 8;

/// The runtime, which the first call starts.
pub(crate) fn runtime() -> io::Result<&'static Runtime> {
    static RUNTIME: OnceLock<io::Result<Runtime>> = OnceLock::new();
    let start = || {
        // The HTTP clients take the process's provider. If the program has chosen one, that stays.
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Builder::new_multi_thread()
            .worker_threads(cores.min(MAX_THREADS))
            .thread_name("tributary-io")
            .enable_all()
            .build()
    };
    let started = RUNTIME.get_or_init(start).as_ref();
    started.map_err(|error| io::Error::new(error.kind(), error.to_string()))
}

/// A handle to the runtime, for a library that spawns its own tasks. This starts the runtime.
pub fn runtime_handle() -> Result<Handle> {
    let no_threads = |error| Error::plain(format!("cannot start the threads for I/O: {error}"));
    Ok(runtime().map_err(no_threads)?.handle().clone())
}

/// Runs a future on this thread, with the runtime's timers and sockets. Unlike tokio's own
/// `block_on`, it may be called by a program that is inside another runtime.
pub fn block_on<T>(future: impl Future<Output = Result<T>>) -> Result<T> {
    let handle = runtime_handle()?;
    let _context = handle.enter();
    futures::executor::block_on(future)
}
