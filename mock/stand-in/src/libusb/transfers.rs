//! libusb's transfers. Those that are in flight together reach the mock as one batch, when events are handled.

use std::ffi::{c_int, c_uint, c_void};
use std::ptr::NonNull;
use std::slice;
use std::time::{Duration, Instant};

use hcq_usb::{Transfer, Transport, TransportError};

use super::{ERROR_INVALID_PARAM, ERROR_IO, ERROR_NO_DEVICE, ERROR_NOT_FOUND, ERROR_PIPE, ERROR_TIMEOUT};
use super::{HANDLES, Handle, SUCCESS};
use crate::report;

const CONTROL: u8 = 0x00;
const BULK_OUT: u8 = 0x02;
const BULK_IN: u8 = 0x81;
const VENDOR_OUT: u8 = 0x40;
const VENDOR_IN: u8 = 0xC0;
const SETUP_SIZE: usize = 8;

const COMPLETED: c_int = 0;
const FAILED: c_int = 1;
const TIMED_OUT: c_int = 2;
const CANCELLED: c_int = 3;
const STALLED: c_int = 4;
const GONE: c_int = 5;

/// How long `libusb_handle_events` blocks, and so how long a call without a time-out is given.
const DEFAULT_PATIENCE: Duration = Duration::from_secs(60);

/// `struct libusb_transfer`.
#[repr(C)]
struct RawTransfer {
    handle: *const Handle,
    flags: u8,
    endpoint: u8,
    kind: u8,
    timeout: c_uint,
    status: c_int,
    length: c_int,
    actual_length: c_int,
    callback: Option<unsafe extern "C" fn(*mut RawTransfer)>,
    user_data: *mut c_void,
    buffer: *mut u8,
    iso_packets: c_int,
}

/// A submitted transfer, which with its buffer is ours until its callback runs.
pub(super) struct Pending {
    raw: NonNull<RawTransfer>,
    since: Instant,
    cancelled: bool,
}

// SAFETY: libusb lets any thread handle the events of a transfer.
unsafe impl Send for Pending {}

impl Pending {
    /// What is to be sent, if the bridge has such an endpoint and such a request.
    fn transfer(&mut self) -> Option<Transfer<'_>> {
        // SAFETY: the transfer and its buffer are ours while it is pending.
        let (endpoint, bytes) = unsafe {
            let raw = self.raw.as_ref();
            (raw.endpoint, bytes_at(raw.buffer, raw.length.try_into().ok()?))
        };
        if endpoint != CONTROL {
            return bulk(endpoint, bytes);
        }
        let ([kind, request, value_0, value_1, index_0, index_1, ..], data) =
            bytes.split_first_chunk_mut::<SETUP_SIZE>()?;
        control(
            *kind,
            *request,
            u16::from_le_bytes([*value_0, *value_1]),
            u16::from_le_bytes([*index_0, *index_1]),
            data,
        )
    }

    fn timeout(&self) -> Option<Duration> {
        // SAFETY: the transfer is ours while it is pending.
        milliseconds(unsafe { self.raw.as_ref() }.timeout)
    }

    fn finish(mut self, status: c_int) {
        // SAFETY: the transfer is ours until the callback, which may free it and so comes last.
        unsafe {
            let raw = self.raw.as_mut();
            let setup = if raw.endpoint == CONTROL { SETUP_SIZE as c_int } else { 0 };
            (raw.status, raw.actual_length) =
                (status, if status == COMPLETED { raw.length - setup } else { 0 });
            if let Some(callback) = raw.callback {
                callback(self.raw.as_ptr());
            }
        }
    }
}

/// # Safety
///
/// Unless `length` is 0, `start` must be valid for that many bytes, which nothing else uses meanwhile.
unsafe fn bytes_at<'a>(start: *mut u8, length: usize) -> &'a mut [u8] {
    // SAFETY: the caller vouches for them.
    if length == 0 { &mut [] } else { unsafe { slice::from_raw_parts_mut(start, length) } }
}

fn milliseconds(timeout: c_uint) -> Option<Duration> {
    (timeout > 0).then(|| Duration::from_millis(timeout.into()))
}

fn control(kind: u8, request: u8, value: u16, index: u16, data: &mut [u8]) -> Option<Transfer<'_>> {
    match kind {
        VENDOR_OUT => Some(Transfer::ControlOut { request, value, index, data }),
        VENDOR_IN => Some(Transfer::ControlIn { request, value, index, data }),
        _ => None,
    }
}

fn bulk(endpoint: u8, bytes: &mut [u8]) -> Option<Transfer<'_>> {
    match endpoint {
        BULK_OUT => Some(Transfer::BulkOut(bytes)),
        BULK_IN => Some(Transfer::BulkIn(bytes)),
        _ => None,
    }
}

impl Handle {
    /// Runs what is pending, and then a synchronous transfer with its time-out. Returns the status of the last.
    fn run(&self, last: Option<(Transfer<'_>, c_uint)>, patience: Duration) -> c_int {
        let all = std::mem::take(&mut *self.pending.lock());
        let (cancelled, mut pending): (Vec<_>, Vec<_>) = all.into_iter().partition(|it| it.cancelled);
        cancelled.into_iter().for_each(|transfer| transfer.finish(CANCELLED));
        if pending.is_empty() && last.is_none() {
            return COMPLETED;
        }
        let last_timeout = last.as_ref().map(|(_, timeout)| milliseconds(*timeout).unwrap_or(patience));
        let own_timeout = pending.iter().filter_map(Pending::timeout).chain(last_timeout).max();
        // Transfers without a time-out of their own are given as long as the program is seen to wait for them.
        let waited = pending.first().map_or(Duration::ZERO, |first| first.since.elapsed());
        let batch =
            pending.iter_mut().filter_map(Pending::transfer).chain(last.map(|(transfer, _)| transfer));
        let mut batch: Vec<_> = batch.collect();
        let before = self.radeon.counts().transfers;
        let outcome = self.connection.lock().transfer(&mut batch, own_timeout.unwrap_or(waited + patience));
        if outcome.is_err() {
            // Those before the one that failed are done, and must neither fail nor run again.
            let done = (self.radeon.counts().transfers - before).saturating_sub(1) as usize;
            pending.drain(..done.min(pending.len())).for_each(|transfer| transfer.finish(COMPLETED));
        }
        let status = match outcome {
            Ok(()) => COMPLETED,
            Err(TransportError::TimedOut) if own_timeout.is_none() => {
                pending.iter_mut().for_each(|transfer| transfer.since = Instant::now());
                self.pending.lock().splice(..0, pending);
                return TIMED_OUT;
            }
            Err(TransportError::TimedOut) => TIMED_OUT,
            Err(TransportError::Unplugged) => GONE,
            Err(TransportError::Stalled) => STALLED,
            Err(_) => {
                report::save_if_objecting(&self.radeon.complaints());
                FAILED
            }
        };
        pending.into_iter().for_each(|transfer| transfer.finish(status));
        status
    }

    fn run_now(&self, transfer: Option<Transfer<'_>>, timeout: c_uint) -> c_int {
        match transfer.map(|transfer| self.run(Some((transfer, timeout)), DEFAULT_PATIENCE)) {
            Some(COMPLETED) => SUCCESS,
            Some(TIMED_OUT) => ERROR_TIMEOUT,
            Some(GONE) => ERROR_NO_DEVICE,
            Some(STALLED) | None => ERROR_PIPE,
            Some(_) => ERROR_IO,
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn libusb_control_transfer(
    handle: &Handle,
    kind: u8,
    request: u8,
    value: u16,
    index: u16,
    data: *mut u8,
    length: u16,
    timeout: c_uint,
) -> c_int {
    // SAFETY: the caller lends this many bytes.
    let data = unsafe { bytes_at(data, length.into()) };
    match handle.run_now(control(kind, request, value, index, data), timeout) {
        SUCCESS => length.into(),
        error => error,
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn libusb_bulk_transfer(
    handle: &Handle,
    endpoint: u8,
    data: *mut u8,
    length: c_int,
    moved: Option<&mut c_int>,
    timeout: c_uint,
) -> c_int {
    let Ok(len) = length.try_into() else { return ERROR_INVALID_PARAM };
    // SAFETY: the caller lends this many bytes.
    let code = handle.run_now(bulk(endpoint, unsafe { bytes_at(data, len) }), timeout);
    if let Some(moved) = moved {
        *moved = if code == SUCCESS { length } else { 0 };
    }
    code
}

#[unsafe(no_mangle)]
extern "C" fn libusb_alloc_transfer(_iso_packets: c_int) -> *mut RawTransfer {
    // SAFETY: the call has no precondition, and zeros are a valid transfer.
    unsafe { libc::calloc(1, size_of::<RawTransfer>()) }.cast()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn libusb_free_transfer(transfer: *mut RawTransfer) {
    // SAFETY: it is null or came from `libusb_alloc_transfer`, and is not in flight.
    unsafe { libc::free(transfer.cast()) };
}

#[unsafe(no_mangle)]
unsafe extern "C" fn libusb_submit_transfer(raw: NonNull<RawTransfer>) -> c_int {
    let mut transfer = Pending { raw, since: Instant::now(), cancelled: false };
    if transfer.transfer().is_none() {
        return ERROR_INVALID_PARAM;
    }
    // SAFETY: the caller has filled the transfer in, with a handle that is open.
    unsafe { &*raw.as_ref().handle }.pending.lock().push(transfer);
    SUCCESS
}

#[unsafe(no_mangle)]
unsafe extern "C" fn libusb_cancel_transfer(raw: NonNull<RawTransfer>) -> c_int {
    // SAFETY: the transfer has been submitted, with a handle that is open.
    let mut pending = unsafe { &*raw.as_ref().handle }.pending.lock();
    let Some(transfer) = pending.iter_mut().find(|transfer| transfer.raw == raw) else {
        return ERROR_NOT_FOUND;
    };
    transfer.cancelled = true;
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn libusb_handle_events_timeout_completed(
    context: *mut u8,
    timeout: Option<&libc::timeval>,
    _completed: *mut c_int,
) -> c_int {
    let patience = timeout.map_or(DEFAULT_PATIENCE, |it| {
        Duration::from_secs(it.tv_sec.max(0) as u64) + Duration::from_micros(it.tv_usec.max(0) as u64)
    });
    let handles = HANDLES.lock().clone();
    // As in libusb, the default context is whichever was made first, so here it stands for all.
    for handle in handles.iter().filter(|handle| context.is_null() || handle.device.context == context.addr())
    {
        handle.run(None, patience);
    }
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn libusb_handle_events_timeout(context: *mut u8, timeout: Option<&libc::timeval>) -> c_int {
    libusb_handle_events_timeout_completed(context, timeout, std::ptr::null_mut())
}

#[unsafe(no_mangle)]
extern "C" fn libusb_handle_events_completed(context: *mut u8, completed: *mut c_int) -> c_int {
    libusb_handle_events_timeout_completed(context, None, completed)
}

#[unsafe(no_mangle)]
extern "C" fn libusb_handle_events(context: *mut u8) -> c_int {
    libusb_handle_events_timeout(context, None)
}
