//! PCIe over the ASM2464PD USB bridge.
//!
//! The bridge runs tinygrad's firmware (`tinygrad/asm2464pd-firmware`), which turns vendor requests into
//! PCIe transactions. A [`Transport`] moves USB transfers; a [`Bridge`] brings the PCIe link up over one,
//! finds the GPU and is the [`Bus`](hcq_amdgpu::bus::Bus) that the Radeon driver runs on.

mod bridge;
mod error;
#[cfg(feature = "libusb")]
pub mod libusb;
mod link;
mod pcie;
mod protocol;
mod transport;

pub use bridge::Bridge;
pub use error::Error;
pub use link::LinkOptions;
pub use protocol::Counters;
pub use transport::{Transfer, Transport, TransportError};
