//! Everything that can go wrong in the driver.

use std::time::Duration;

use crate::bus::BusError;

/// The result of a driver operation.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure of the driver.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The path to the GPU failed.
    #[error(transparent)]
    Bus(#[from] BusError),
    /// The GPU did not reach a state in time.
    #[error("gave up waiting for {what} after {waited:?}; the last value read was {last:#x}")]
    TimedOut {
        /// What was awaited.
        what: &'static str,
        /// The time allowed.
        waited: Duration,
        /// The last value of the polled word.
        last: u32,
    },
}
