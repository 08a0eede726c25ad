//! Runs the kernel's requests on the threads of the stores' clients.
//!
//! The kernel's own executors either stall when it writes a checkpoint, or panic when the caller is
//! inside a runtime with one thread.

use std::pin::Pin;

use delta_kernel::{KernelError, KernelResult};
use delta_kernel_default_engine::executor::TaskExecutor;
use tokio::runtime::{EnterGuard, Handle};

pub(super) struct Executor(pub Handle);

impl TaskExecutor for Executor {
    type Guard<'a> = EnterGuard<'a>;

    fn block_on<T>(&self, task: T) -> T::Output
    where
        T: Future + Send + 'static,
        T::Output: Send + 'static,
    {
        let (sender, receiver) = crossbeam_channel::bounded(1);
        self.0.spawn(async move { drop(sender.send(task.await)) });
        let wait = || receiver.recv().expect("the request broke off");
        match Handle::try_current().is_ok_and(|current| current.id() == self.0.id()) {
            true => tokio::task::block_in_place(wait),
            false => wait(),
        }
    }

    fn spawn<F: Future<Output = ()> + Send + 'static>(&self, task: F) {
        self.0.spawn(task);
    }

    fn spawn_blocking<T, R>(
        &self,
        task: T,
    ) -> Pin<Box<dyn Future<Output = KernelResult<R>> + Send + '_>>
    where
        T: FnOnce() -> R + Send + 'static,
        R: Send + 'static,
    {
        let running = self.0.spawn_blocking(task);
        Box::pin(async move { running.await.map_err(KernelError::join_failure) })
    }

    fn enter(&self) -> EnterGuard<'_> {
        self.0.enter()
    }
}
