//! libusb's asynchronous transfers.
//!
//! libusb keeps pointers into a transfer until its callback has run, and after an unplug that may never
//! happen. So each transfer owns its bytes, and one that does not come back is leaked, never freed.
#![allow(unsafe_code)]

use std::mem::ManuallyDrop;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rusb::constants::*;
use rusb::{Context, DeviceHandle, UsbContext, ffi};

use crate::{Transfer, TransportError};

const CONTROL: u8 = 0x00;
const BULK_OUT: u8 = 0x02;
const BULK_IN: u8 = 0x81;
const VENDOR_OUT: u8 = LIBUSB_REQUEST_TYPE_VENDOR | LIBUSB_ENDPOINT_OUT;
const VENDOR_IN: u8 = LIBUSB_REQUEST_TYPE_VENDOR | LIBUSB_ENDPOINT_IN;
const SETUP_SIZE: usize = 8;

/// How long a cancelled transfer may take to come back.
const CANCEL_TIMEOUT: Duration = Duration::from_millis(250);
/// Keeps a deadline within what clocks can hold.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(24 * 60 * 60);

/// An open device and the transfers that it reuses.
pub(super) struct Queue {
    slots: ManuallyDrop<Vec<Slot>>,
    handle: ManuallyDrop<DeviceHandle<Context>>,
}

impl Queue {
    pub fn new(handle: DeviceHandle<Context>) -> Self {
        Self { slots: ManuallyDrop::default(), handle: ManuallyDrop::new(handle) }
    }

    /// Submits all of `transfers`, and sleeps until they are done, one fails or the time is up.
    pub fn run(&mut self, transfers: &mut [Transfer<'_>], timeout: Duration) -> Result<(), TransportError> {
        if !self.is_idle() {
            return Err(TransportError::Unplugged);
        }
        while self.slots.len() < transfers.len() {
            self.slots.push(Slot::new()?);
        }
        let outcome = self.submit_and_collect(transfers, Instant::now() + timeout.min(LONGEST_TIMEOUT));
        if outcome.is_err() {
            self.cancel();
        }
        match (outcome, transfers) {
            // Bytes that came while the read was being cancelled must not be lost in silence.
            (Err(TransportError::TimedOut), [read @ Transfer::BulkIn(_)]) if self.is_idle() => {
                self.slots[0].collect(read)
            }
            (outcome, _) => outcome,
        }
    }

    fn submit_and_collect(
        &mut self,
        transfers: &mut [Transfer],
        deadline: Instant,
    ) -> Result<(), TransportError> {
        for (slot, transfer) in self.slots.iter_mut().zip(&*transfers) {
            slot.submit(&self.handle, transfer)?;
        }
        for (slot, transfer) in self.slots.iter().zip(transfers) {
            self.wait(slot, deadline)?;
            slot.collect(transfer)?;
        }
        Ok(())
    }

    fn wait(&self, slot: &Slot, deadline: Instant) -> Result<(), TransportError> {
        loop {
            // Events are handled once more after the deadline: a process that was held up may be done.
            let left = deadline.saturating_duration_since(Instant::now());
            if slot.in_flight() {
                match self.handle.context().handle_events(Some(left)) {
                    Ok(()) => {}
                    Err(rusb::Error::Interrupted) => continue,
                    Err(error) => return Err(TransportError::Other(format!("libusb: {error}"))),
                }
            }
            match slot.in_flight() {
                false => return Ok(()),
                true if left.is_zero() => return Err(TransportError::TimedOut),
                true => {}
            }
        }
    }

    fn cancel(&self) {
        let deadline = Instant::now() + CANCEL_TIMEOUT;
        self.slots.iter().rev().for_each(Slot::cancel);
        if let Err(error) = self.slots.iter().try_for_each(|slot| self.wait(slot, deadline)) {
            log::warn!("a cancelled USB transfer never came back: {error}");
        }
    }

    fn is_idle(&self) -> bool {
        !self.slots.iter().any(Slot::in_flight)
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        if self.is_idle() {
            // SAFETY: libusb holds no pointer to a slot or to the handle, and neither field is used again.
            unsafe {
                ManuallyDrop::drop(&mut self.slots);
                ManuallyDrop::drop(&mut self.handle);
            }
        }
    }
}

/// A libusb transfer with its bytes. While `in_flight` is set, both belong to libusb.
struct Slot {
    raw: NonNull<ffi::libusb_transfer>,
    bytes: Vec<u8>,
    in_flight: Arc<AtomicBool>,
}

// SAFETY: the slot is the only owner of `raw`, and libusb ties a transfer to no thread.
unsafe impl Send for Slot {}

impl Slot {
    fn new() -> Result<Self, TransportError> {
        // SAFETY: the call has no precondition, and null is handled.
        let raw = NonNull::new(unsafe { ffi::libusb_alloc_transfer(0) });
        let raw = raw.ok_or_else(|| TransportError::Other("libusb is out of memory".into()))?;
        Ok(Self { raw, bytes: Vec::new(), in_flight: Arc::default() })
    }

    fn in_flight(&self) -> bool {
        self.in_flight.load(Ordering::Acquire)
    }

    fn submit(
        &mut self,
        handle: &DeviceHandle<Context>,
        transfer: &Transfer<'_>,
    ) -> Result<(), TransportError> {
        assert!(!self.in_flight());
        let endpoint = lay_out(transfer, &mut self.bytes);
        // SAFETY: the transfer is not in flight, so nothing else refers to it.
        let raw = unsafe { self.raw.as_mut() };
        raw.dev_handle = handle.as_raw();
        raw.endpoint = endpoint;
        raw.transfer_type =
            if endpoint == CONTROL { LIBUSB_TRANSFER_TYPE_CONTROL } else { LIBUSB_TRANSFER_TYPE_BULK };
        raw.buffer = self.bytes.as_mut_ptr();
        raw.length =
            self.bytes.len().try_into().map_err(|_| TransportError::Other("transfer too long".into()))?;
        raw.callback = on_completion;
        raw.user_data = Arc::as_ptr(&self.in_flight).cast_mut().cast();

        self.in_flight.store(true, Ordering::Release);
        // SAFETY: `Queue` neither changes nor frees the bytes, the flag or the handle while the flag is set.
        let code = unsafe { ffi::libusb_submit_transfer(self.raw.as_ptr()) };
        if code == LIBUSB_SUCCESS {
            return Ok(());
        }
        self.in_flight.store(false, Ordering::Release);
        Err(match code {
            LIBUSB_ERROR_NO_DEVICE => TransportError::Unplugged,
            LIBUSB_ERROR_IO => TransportError::Damaged,
            _ => TransportError::Other(format!("libusb refused a transfer with error {code}")),
        })
    }

    /// Checks how the transfer ended, and hands over what it read.
    fn collect(&self, transfer: &mut Transfer<'_>) -> Result<(), TransportError> {
        assert!(!self.in_flight());
        // SAFETY: the transfer is not in flight, so libusb no longer writes to it.
        let raw = unsafe { self.raw.as_ref() };
        match raw.status {
            LIBUSB_TRANSFER_CANCELLED if raw.actual_length == 0 => return Err(TransportError::TimedOut),
            LIBUSB_TRANSFER_COMPLETED | LIBUSB_TRANSFER_CANCELLED => {}
            LIBUSB_TRANSFER_STALL => return Err(TransportError::Stalled),
            LIBUSB_TRANSFER_NO_DEVICE => return Err(TransportError::Unplugged),
            _ => return Err(TransportError::Damaged),
        }
        let payload = &self.bytes[if raw.endpoint == CONTROL { SETUP_SIZE } else { 0 }..];
        let moved = raw.actual_length as usize;
        if moved != payload.len() {
            return Err(TransportError::Short { wanted: payload.len(), moved });
        }
        if let Transfer::ControlIn { data, .. } | Transfer::BulkIn(data) = transfer {
            data.copy_from_slice(payload);
        }
        Ok(())
    }

    fn cancel(&self) {
        if self.in_flight() {
            // SAFETY: the transfer was submitted and is still allocated. Should it just have ended, this fails.
            unsafe { ffi::libusb_cancel_transfer(self.raw.as_ptr()) };
        }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        // SAFETY: `Queue` drops only slots that are not in flight. No flag asks libusb to free the bytes.
        unsafe { ffi::libusb_free_transfer(self.raw.as_ptr()) };
    }
}

extern "system" fn on_completion(transfer: *mut ffi::libusb_transfer) {
    // SAFETY: libusb passes a transfer that `Slot::submit` filled, whose flag lives at least until it is cleared.
    let in_flight = unsafe { &*(*transfer).user_data.cast::<AtomicBool>() };
    in_flight.store(false, Ordering::Release);
}

/// Fills `bytes` as libusb wants them, a control transfer's setup packet first, and returns the endpoint.
fn lay_out(transfer: &Transfer<'_>, bytes: &mut Vec<u8>) -> u8 {
    bytes.clear();
    let mut control = |kind: u8, request: u8, value: u16, index: u16, data: &[u8]| {
        bytes.extend([kind, request]);
        bytes.extend([value, index, data.len() as u16].map(u16::to_le_bytes).as_flattened());
        bytes.extend(data);
        CONTROL
    };
    match transfer {
        Transfer::ControlOut { request, value, index, data } => {
            control(VENDOR_OUT, *request, *value, *index, data)
        }
        Transfer::ControlIn { request, value, index, data } => {
            control(VENDOR_IN, *request, *value, *index, data)
        }
        Transfer::BulkOut(data) => {
            bytes.extend(*data);
            BULK_OUT
        }
        Transfer::BulkIn(data) => {
            bytes.resize(data.len(), 0);
            BULK_IN
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_control_transfer_begins_with_its_setup_packet() {
        let mut bytes = vec![0xEE; 3];
        let write = Transfer::ControlOut { request: 0xF0, value: 0x0F60, index: 1, data: &[7, 8] };
        assert_eq!(lay_out(&write, &mut bytes), 0);
        assert_eq!(bytes, [0x40, 0xF0, 0x60, 0x0F, 1, 0, 2, 0, 7, 8]);
        let read = Transfer::ControlIn { request: 0xE4, value: 0xB450, index: 0, data: &mut [0] };
        assert_eq!(lay_out(&read, &mut bytes), 0);
        assert_eq!(bytes, [0xC0, 0xE4, 0x50, 0xB4, 0, 0, 1, 0, 0]);
    }

    #[test]
    fn bulk_transfers_take_the_firmwares_endpoints() {
        let mut bytes = Vec::new();
        assert_eq!((lay_out(&Transfer::BulkOut(&[1, 2]), &mut bytes), &bytes[..]), (0x02, &[1, 2][..]));
        assert_eq!((lay_out(&Transfer::BulkIn(&mut [9; 5]), &mut bytes), bytes.len()), (0x81, 5));
    }
}
