//! The parts of a stream that a session, its frames and its backend must know too: its output mode,
//! its trigger, the signal that ends it, and how a plan holds its inputs and its own kinds of step.
//! The streams themselves are in [`crate::stream`].

mod declared;
mod mode;
mod step;
mod stop;
mod trigger;

pub(crate) use declared::DeclaredStream;
pub use mode::OutputMode;
pub(crate) use step::StreamStep;
pub(crate) use stop::RunningStreams;
pub use stop::StopSignal;
pub use trigger::Trigger;
