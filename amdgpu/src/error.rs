//! Everything that can go wrong in the driver.

use std::time::Duration;

use crate::bus::BusError;
use crate::code::CodeError;
use crate::{DiscoveryError, Fault, FirmwareError, MapError, QueueMemory};

/// The result of a driver operation.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure of the driver.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The path to the GPU failed.
    #[error(transparent)]
    Bus(#[from] BusError),
    /// The GPU's description of itself is damaged, or describes a GPU that is not supported.
    #[error(transparent)]
    Discovery(#[from] DiscoveryError),
    /// A firmware file is missing or damaged.
    #[error(transparent)]
    Firmware(#[from] FirmwareError),
    /// The security processor turned a command down.
    #[error("the GPU's security processor refused {subject}, with status {status:#x}")]
    SecurityProcessor {
        /// The firmware file, or what else was asked for.
        subject: String,
        /// The status in its response.
        status: u32,
    },
    /// The firmware needs more trusted memory than is set aside.
    #[error("the firmware needs {wanted} bytes of trusted memory, and there is room for {room}")]
    TrustedMemory {
        /// The bytes needed.
        wanted: u64,
        /// The bytes set aside.
        room: u64,
    },
    /// The SMU turned a message down.
    #[error("the GPU's power controller refused {message}({argument:#x}), with response {response:#x}")]
    PowerController {
        /// AMD's name for the message.
        message: String,
        /// Its argument.
        argument: u32,
        /// The response, where 1 would mean success.
        response: u32,
    },
    /// The power limit did not take effect.
    #[error("the GPU was told to draw at most {wanted} W, but reports a limit of {reported} W")]
    PowerLimit {
        /// The limit that was set, in watts.
        wanted: u32,
        /// The limit that was read back.
        reported: u32,
    },
    /// The page tables cannot be changed as asked.
    #[error(transparent)]
    Map(#[from] MapError),
    /// A queue's memory is not as the hardware needs it.
    #[error("a queue's memory is misaligned, or its size is no power of two in range: {0:x?}")]
    QueueMemory(QueueMemory),
    /// The GPU reported a fault.
    #[error(transparent)]
    Fault(#[from] Fault),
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
    /// A code object or one of its kernels cannot be used.
    #[error(transparent)]
    Code(#[from] CodeError),
    /// No free range of VRAM is large enough.
    #[error("out of VRAM for {wanted} bytes: {free} are free, {largest} of them in one piece")]
    OutOfMemory {
        /// The bytes asked for.
        wanted: u64,
        /// All free bytes.
        free: u64,
        /// The longest free range.
        largest: u64,
    },
    /// Earlier work has not ended yet. The GPU is still usable.
    #[error("the GPU is still busy after {waited:?}")]
    Busy {
        /// The time allowed.
        waited: Duration,
    },
    /// A word that the GPU writes holds a value that no work has stored.
    #[error("{what} reads {seen:#x}, which no work has stored: the link or the GPU is down")]
    Implausible {
        /// The word.
        what: &'static str,
        /// Its value.
        seen: u32,
    },
    /// An earlier failure, given here, has left the GPU in an unknown state.
    #[error("the GPU was lost: {0}")]
    Lost(String),
}
