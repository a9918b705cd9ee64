//! The driver's errors as the crate's.

use hcq_amdgpu::Error as Driver;
use hcq_usb::TransportError;

use crate::{Error, FaultKind};

pub(super) fn translate(error: Driver) -> Error {
    let detail = error.to_string();
    let kind = match error {
        Driver::Code(_) => return Error::Invalid(detail),
        Driver::Busy { waited } => return Error::Timeout { what: "the Radeon's work".into(), after: waited },
        Driver::OutOfMemory { wanted, free, largest } => {
            let detail = format!("{free} bytes of VRAM are free, {largest} of them in one piece");
            return Error::OutOfMemory { size: wanted, detail };
        }
        Driver::Fault(_) => FaultKind::PageFault,
        Driver::TimedOut { .. } | Driver::Lost(_) => FaultKind::Reset,
        Driver::Bus(cause) => match cause.0.downcast_ref() {
            Some(hcq_usb::Error::Transfer { cause: TransportError::Other(_), .. }) => FaultKind::Protocol,
            _ => FaultKind::Disconnected,
        },
        _ => FaultKind::Protocol,
    };
    Error::Fault { kind, detail }
}
