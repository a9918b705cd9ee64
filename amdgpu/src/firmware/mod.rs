//! Firmware files.

mod source;

pub use source::{FirmwareFolder, FirmwareSource};
