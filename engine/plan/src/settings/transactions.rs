//! The open transactions of databases, which the sinks of one run share.

use std::any::Any;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use crate::Result;

/// The databases' transactions that the outputs of one run have begun, so that those which write to
/// one database can share one. A transaction lives for as long as an output holds it.
#[derive(Clone, Debug, Default)]
pub struct Transactions(Arc<Mutex<Vec<Weak<dyn Any + Send + Sync>>>>);

impl Transactions {
    /// The open transaction that `is_wanted`, or else the one that `begin` gives.
    pub fn join<T: Any + Send + Sync>(
        &self,
        is_wanted: impl Fn(&T) -> bool,
        begin: impl FnOnce() -> Result<T>,
    ) -> Result<Arc<T>> {
        let mut open = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        open.retain(|transaction| transaction.strong_count() > 0);
        let mut of_this_kind = open.iter().filter_map(|it| it.upgrade()?.downcast().ok());
        if let Some(wanted) = of_this_kind.find(|it: &Arc<T>| is_wanted(it)) {
            return Ok(wanted);
        }
        let begun = Arc::new(begin()?);
        open.push(Arc::downgrade(&begun) as _);
        Ok(begun)
    }
}
