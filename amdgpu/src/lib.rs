//! A userspace driver for RDNA3 and RDNA4 Radeons over any bus.

pub mod bus;
mod chip;
mod error;
mod firmware;

pub use chip::{Chip, Generation, Shaders};
pub use error::{Error, Result};
pub use firmware::{FirmwareFolder, FirmwareSource};
