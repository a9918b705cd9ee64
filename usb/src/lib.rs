//! PCIe over the ASM2464PD USB bridge.

mod transport;

pub use transport::{Transfer, Transport, TransportError};
