//! A pool of idle connections, so that a stream need not log in again for each batch.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use tributary_plan::Result;

use super::database::{Connection, Database};

/// The pool keeps no idle connection until [`Pool::keep_connections`] is called. Otherwise a batch
/// job with many tables would use up all the connections that the server allows.
pub(super) struct Pool {
    pub database: Arc<dyn Database>,
    idle: Mutex<Vec<Box<dyn Connection>>>,
    keeps_connections: AtomicBool,
}

impl Pool {
    pub fn new(database: Arc<dyn Database>) -> Self {
        Self {
            database,
            idle: Mutex::default(),
            keeps_connections: AtomicBool::new(false),
        }
    }

    pub fn keep_connections(&self) {
        self.keeps_connections.store(true, Ordering::Relaxed);
    }

    pub fn with<T>(&self, work: impl FnOnce(&mut dyn Connection) -> Result<T>) -> Result<T> {
        let mut connection = self.take()?;
        let result = work(&mut *connection)?;
        self.give_back(connection);
        Ok(result)
    }

    /// Gives an idle connection, or a new one. An idle one is tested first, since the server may
    /// have closed it.
    pub fn take(&self) -> Result<Box<dyn Connection>> {
        let idle = self.idle.lock().pop();
        let alive = idle.and_then(|mut it| it.query_value("SELECT 1").is_ok().then_some(it));
        alive.map_or_else(|| self.database.connect(), Ok)
    }

    /// Returns a connection to the pool. It must have no query and no transaction in progress.
    pub fn give_back(&self, connection: Box<dyn Connection>) {
        if self.keeps_connections.load(Ordering::Relaxed) {
            self.idle.lock().push(connection);
        }
    }
}
