//! The parts of a stream that a session and its backend must know too: its output mode, its
//! trigger, and the signal that ends it. The streams themselves are in [`crate::stream`].

mod mode;
mod stop;
mod trigger;

pub use mode::OutputMode;
pub(crate) use stop::RunningStreams;
pub use stop::StopSignal;
pub use trigger::Trigger;
