//! A userspace driver for RDNA3 and RDNA4 Radeons over any bus.

pub mod bus;
mod chip;
pub mod code;
mod discovery;
mod error;
mod fault;
mod firmware;
mod gpu;
pub mod pm4;
pub mod queue;
pub mod registers;
pub mod sdma;
mod vram;

pub use chip::{Chip, Generation, Shaders};
pub use discovery::DiscoveryError;
pub use error::{Error, Result};
pub use fault::Fault;
pub use firmware::{FirmwareError, FirmwareFolder, FirmwareProblem, FirmwareSource};
pub use gpu::{BootOptions, Caching, Gpu, MapError, QueueMemory, Sensors, Start, halves};
