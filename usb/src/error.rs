//! What can go wrong between the host and the GPU's BARs.

use std::time::Duration;

use hcq_amdgpu::bus::{Bar, BusError};

use crate::TransportError;

/// A failure of the bridge, or of the way to it.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its fields are")]
pub enum Error {
    #[error("there is no USB bridge number {index}: {attached} attached with id add1:0001 or 3801:0001")]
    NoBridge { index: usize, attached: usize },
    #[error("the bridge at {place} is busy{}", .holder.map(|pid| format!(": process {pid} holds it")).unwrap_or_default())]
    Busy { place: String, holder: Option<u32> },
    #[error("no permission to open {node}: install the udev rule that `hcq devices --udev-rule` prints")]
    Permission { node: String },
    #[error("the bridge calls itself {product:?}, so it does not run tinygrad's firmware")]
    ForeignFirmware { product: String },
    #[error("cannot {action}: {cause}")]
    Host { action: &'static str, cause: String },
    #[error("the USB link runs at {speed} Mbit/s, below the {least} wanted: check the cable and the port")]
    SlowLink { speed: u32, least: u32 },
    #[error("the GPU has no power: its supply measures {millivolts} mV")]
    NoPower { millivolts: u16 },
    #[error("the PCIe link did not come up in {waited:?}: its state is {state:#04x}")]
    NoLink { state: u8, waited: Duration },
    #[error("{operation} at {address:#x} failed: {cause}")]
    Transfer { operation: &'static str, address: u64, cause: TransportError },
    #[error("the PCIe request for {address:#x} ended in {outcome}")]
    Completion { address: u64, outcome: &'static str },
    #[error("the device behind the bridge is {vendor:04x}:{device:04x}, which is not an AMD GPU")]
    ForeignDevice { vendor: u16, device: u16 },
    #[error("the GPU's {0:?} BAR is missing, or too large to place")]
    UnusableBar(Bar),
    #[error("{len} bytes at {offset:#x} do not fit {region}, which has {size:#x}")]
    OutOfRange { region: &'static str, offset: u64, len: usize, size: u64 },
}

impl From<Error> for BusError {
    fn from(error: Error) -> Self {
        Self(Box::new(error))
    }
}

pub(crate) type Result<T = ()> = std::result::Result<T, Error>;
