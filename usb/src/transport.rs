//! The lowest layer: USB transfers to one bridge whose interface is already claimed.

use std::time::Duration;

/// One transfer. Control transfers are vendor requests; bulk data goes out on endpoint 0x02 and comes in on 0x81.
#[derive(Debug)]
#[allow(missing_docs, reason = "the fields are those of a USB setup packet")]
pub enum Transfer<'a> {
    /// A vendor request of type 0x40.
    ControlOut { request: u8, value: u16, index: u16, data: &'a [u8] },
    /// A vendor request of type 0xC0, which must fill `data`.
    ControlIn { request: u8, value: u16, index: u16, data: &'a mut [u8] },
    /// Bytes to the bridge.
    BulkOut(&'a [u8]),
    /// Bytes from the bridge, which must fill the slice.
    BulkIn(&'a mut [u8]),
}

/// Why a transfer failed.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum TransportError {
    /// The time allowed ran out. Of a lone [`Transfer::BulkIn`] no byte has moved, so it may be tried again.
    #[error("the USB transfer timed out")]
    TimedOut,
    /// The bridge has left the bus.
    #[error("the bridge was unplugged")]
    Unplugged,
    /// The bridge refused the request.
    #[error("the bridge stalled the endpoint")]
    Stalled,
    /// The transfer was damaged on the cable.
    #[error("the USB transfer was damaged on the way")]
    Damaged,
    /// Fewer bytes moved than were asked for.
    #[error("the USB transfer moved {moved} of {wanted} bytes")]
    Short {
        /// The length of the transfer.
        wanted: usize,
        /// The bytes that moved.
        moved: usize,
    },
    /// Anything else, in the transport's own words.
    #[error("{0}")]
    Other(String),
}

/// Moves bytes to and from a bridge.
pub trait Transport: Send {
    /// Queues all of `transfers` at once, and returns when none is in flight any more.
    ///
    /// Transfers on one endpoint happen in order. Transfers on different endpoints (control, bulk out
    /// and bulk in) have no order among them.
    fn transfer(&mut self, transfers: &mut [Transfer<'_>], timeout: Duration) -> Result<(), TransportError>;

    /// Lets time pass on the hardware.
    fn pause(&mut self, duration: Duration);

    /// The speed of the USB link, in Mbit/s.
    fn link_speed(&self) -> u32;
}
