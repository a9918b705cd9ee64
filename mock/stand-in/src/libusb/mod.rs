//! The part of libusb 1.0 by which a program finds and opens a bridge. Only the mock Radeons are on the bus.
//!
//! Each function trusts its pointers as far as libusb's own does.

mod transfers;

use std::ffi::{c_char, c_int, c_void};
use std::sync::Arc;
use std::{process, ptr};

use hcq_mock::radeon::{Connection, Radeon};
use parking_lot::Mutex;

use self::transfers::Pending;
use crate::mocks::MOCKS;

const SUCCESS: c_int = 0;
const ERROR_IO: c_int = -1;
const ERROR_INVALID_PARAM: c_int = -2;
const ERROR_NO_DEVICE: c_int = -4;
const ERROR_NOT_FOUND: c_int = -5;
const ERROR_TIMEOUT: c_int = -7;
const ERROR_PIPE: c_int = -9;
const SPEED_HIGH: c_int = 3;
const SPEED_SUPER_PLUS: c_int = 5;

/// USB 3.2, vendor 0xADD1, product 0x0001, with its name as string 2 and one configuration.
const DESCRIPTOR: [u8; 18] = [18, 1, 0x20, 3, 0, 0, 0, 9, 0xD1, 0xAD, 1, 0, 1, 0, 1, 2, 3, 1];
const STRINGS: [&str; 3] = ["tiny", "custom v0.1", "mock"];

#[derive(Clone)]
struct Device {
    index: usize,
    /// The address of the context that listed it.
    context: usize,
}

struct Handle {
    device: Arc<Device>,
    radeon: Radeon,
    connection: Mutex<Connection>,
    pending: Mutex<Vec<Pending>>,
}

static HANDLES: Mutex<Vec<Arc<Handle>>> = Mutex::new(Vec::new());

#[unsafe(no_mangle)]
unsafe extern "C" fn libusb_init(context: *mut *mut u8) -> c_int {
    // SAFETY: the pointer is null, for the default context, or can be written.
    if let Some(context) = unsafe { context.as_mut() } {
        *context = Box::into_raw(Box::new(0));
    }
    SUCCESS
}

#[unsafe(no_mangle)]
unsafe extern "C" fn libusb_exit(context: *mut u8) {
    if !context.is_null() {
        // SAFETY: `libusb_init` made it, and the caller gives it up.
        drop(unsafe { Box::from_raw(context) });
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn libusb_get_device_list(context: *mut u8, list: *mut *mut *const Device) -> isize {
    let count = MOCKS.radeons.len();
    let devices = (0..count).map(|index| Arc::into_raw(Arc::new(Device { index, context: context.addr() })));
    let devices: Box<[_]> = devices.chain([ptr::null()]).collect();
    // SAFETY: the caller gives a place for the list.
    unsafe { list.write(Box::into_raw(devices).cast()) };
    count as isize
}

#[unsafe(no_mangle)]
unsafe extern "C" fn libusb_free_device_list(list: *mut *const Device, unreference: c_int) {
    if list.is_null() {
        return;
    }
    // SAFETY: `libusb_get_device_list` made it with this length, and the caller gives it up.
    let devices = unsafe { Box::from_raw(ptr::slice_from_raw_parts_mut(list, MOCKS.radeons.len() + 1)) };
    for &device in devices.iter().filter(|_| unreference != 0) {
        // SAFETY: the list held one reference to each.
        unsafe { libusb_unref_device(device) };
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn libusb_ref_device(device: *const Device) -> *const Device {
    // SAFETY: every device is in an `Arc`, to which the caller holds a reference.
    unsafe { Arc::increment_strong_count(device) };
    device
}

#[unsafe(no_mangle)]
unsafe extern "C" fn libusb_unref_device(device: *const Device) {
    if !device.is_null() {
        // SAFETY: the caller gives up its reference.
        unsafe { Arc::decrement_strong_count(device) };
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn libusb_get_device_descriptor(_: &Device, descriptor: *mut [u8; 18]) -> c_int {
    // SAFETY: the caller gives a place for the descriptor, whose layout is that on the wire.
    unsafe { descriptor.write(DESCRIPTOR) };
    SUCCESS
}

/// Drivers lock a file that is named after the bus and the address, so these differ between processes.
#[unsafe(no_mangle)]
extern "C" fn libusb_get_bus_number(_: &Device) -> u8 {
    0x80 | (process::id() / 16) as u8
}

#[unsafe(no_mangle)]
extern "C" fn libusb_get_device_address(device: &Device) -> u8 {
    (process::id() as usize % 16 * 16 + device.index) as u8
}

#[unsafe(no_mangle)]
extern "C" fn libusb_get_device_speed(device: &Device) -> c_int {
    let slow = MOCKS.radeon(device.index).is_some_and(|radeon| radeon.link_speed() < 5000);
    if slow { SPEED_HIGH } else { SPEED_SUPER_PLUS }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn libusb_open(device: &Device, opened: *mut *const Handle) -> c_int {
    let Some(radeon) = MOCKS.radeon(device.index) else { return ERROR_NO_DEVICE };
    let handle = Arc::new(Handle {
        device: Arc::new(device.clone()),
        radeon: radeon.clone(),
        connection: Mutex::new(radeon.connect()),
        pending: Mutex::default(),
    });
    // SAFETY: the caller gives a place for the handle, which `HANDLES` keeps alive until it is closed.
    unsafe { opened.write(Arc::as_ptr(&handle)) };
    HANDLES.lock().push(handle);
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn libusb_close(handle: *const Handle) {
    HANDLES.lock().retain(|open| Arc::as_ptr(open) != handle);
}

#[unsafe(no_mangle)]
extern "C" fn libusb_get_device(handle: &Handle) -> *const Device {
    Arc::as_ptr(&handle.device)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn libusb_get_string_descriptor_ascii(
    _: &Handle,
    index: u8,
    text: *mut u8,
    room: c_int,
) -> c_int {
    let (Some(string), 1..) = (STRINGS.get(usize::from(index).wrapping_sub(1)), room) else {
        return ERROR_INVALID_PARAM;
    };
    let len = string.len().min(room as usize - 1);
    // SAFETY: the caller gives `room` bytes, and these and the final zero are no more.
    unsafe {
        text.copy_from_nonoverlapping(string.as_ptr(), len);
        text.add(len).write(0);
    }
    len as c_int
}

#[unsafe(no_mangle)]
extern "C" fn libusb_strerror(code: c_int) -> *const c_char {
    let text = match code {
        SUCCESS => c"Success",
        ERROR_IO => c"Input/Output Error (the mock objects)",
        ERROR_INVALID_PARAM => c"Invalid parameter",
        ERROR_NO_DEVICE => c"No such device (it may have been disconnected)",
        ERROR_NOT_FOUND => c"Entity not found",
        ERROR_TIMEOUT => c"Operation timed out",
        ERROR_PIPE => c"Pipe error",
        _ => c"Other error",
    };
    text.as_ptr()
}

/// Exports functions that accept only the given numbers: the bridge has one configuration, with one interface.
macro_rules! only {
    ($($function:ident($($argument:ident = $value:pat),*);)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $function(_: *mut c_void, $($argument: c_int),*) -> c_int {
            if [$(matches!($argument, $value)),*].contains(&false) { ERROR_NOT_FOUND } else { SUCCESS }
        }
    )*};
}

only! {
    libusb_set_option(option = 0..);
    libusb_kernel_driver_active(interface = 0);
    libusb_set_configuration(configuration = 1);
    libusb_claim_interface(interface = 0);
    libusb_release_interface(interface = 0);
    libusb_set_interface_alt_setting(interface = 0, alternate = 0);
}
