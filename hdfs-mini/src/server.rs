//! A listener on loopback, with a thread for each connection.

use std::io::{self, BufReader};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Weak};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use parking_lot::Mutex;

/// The most connections at a time, which is Hadoop's default for a DataNode. Further ones are
/// closed at once.
const MAX_CONNECTIONS: usize = 4096;

pub(crate) type Input<'a> = BufReader<&'a TcpStream>;

pub(crate) fn bind(port: u16) -> io::Result<TcpListener> {
    TcpListener::bind((Ipv4Addr::LOCALHOST, port)).map_err(|error| {
        io::Error::new(
            error.kind(),
            format!("cannot listen on port {port}: {error}"),
        )
    })
}

pub(crate) struct Server {
    address: SocketAddr,
    state: Arc<Mutex<State>>,
    acceptor: Option<JoinHandle<()>>,
}

#[derive(Default)]
struct State {
    is_paused: bool,
    is_closed: bool,
    connections: Vec<(Weak<TcpStream>, JoinHandle<()>)>,
}

impl Server {
    pub(crate) fn start(
        listener: TcpListener,
        serve: impl Fn(&mut Input, &mut &TcpStream) -> io::Result<()> + Send + Sync + 'static,
    ) -> io::Result<Self> {
        let address = listener.local_addr()?;
        let state = Arc::new(Mutex::new(State::default()));
        let shared = state.clone();
        let serve = Arc::new(serve);
        let acceptor = thread::Builder::new().spawn(move || {
            for stream in listener.incoming() {
                let mut state = shared.lock();
                if state.is_closed {
                    return;
                }
                state
                    .connections
                    .retain(|(_, thread)| !thread.is_finished());
                let Ok(stream) = stream.map(Arc::new) else {
                    // `accept` most likely failed for lack of file descriptors, so we wait for some
                    // connection to end.
                    drop(state);
                    thread::sleep(Duration::from_millis(10));
                    continue;
                };
                if state.is_paused || state.connections.len() >= MAX_CONNECTIONS {
                    continue;
                }
                let (serve, handle) = (serve.clone(), Arc::downgrade(&stream));
                let spawned = thread::Builder::new().spawn(move || {
                    // An error ends only this connection. The client notices that it was closed.
                    let _ = stream
                        .set_nodelay(true)
                        .and_then(|()| serve(&mut BufReader::new(&*stream), &mut &*stream));
                });
                state
                    .connections
                    .extend(spawned.map(|thread| (handle, thread)));
            }
        })?;
        Ok(Self {
            address,
            state,
            acceptor: Some(acceptor),
        })
    }

    pub(crate) fn address(&self) -> SocketAddr {
        self.address
    }

    /// Closes every open connection, and each new one from now on. We keep listening, so that no
    /// other program can take the port meanwhile.
    pub(crate) fn pause(&self) {
        let mut state = self.state.lock();
        state.is_paused = true;
        for (stream, thread) in state.connections.drain(..) {
            if let Some(stream) = stream.upgrade() {
                let _ = stream.shutdown(Shutdown::Both);
            }
            let _ = thread.join();
        }
    }

    pub(crate) fn resume(&self) {
        self.state.lock().is_paused = false;
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.pause();
        self.state.lock().is_closed = true;
        // We connect to ourselves, since nothing else wakes a thread that is waiting in `accept`.
        if let (Ok(_), Some(acceptor)) = (TcpStream::connect(self.address), self.acceptor.take()) {
            let _ = acceptor.join();
        }
    }
}
