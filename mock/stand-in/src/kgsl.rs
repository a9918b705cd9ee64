//! The system calls by which a program reaches kgsl. Whatever does not concern the node goes to the kernel.

use std::ffi::{CStr, VaList, c_char, c_int, c_uint, c_ulong, c_void};
use std::ptr::NonNull;
use std::slice;
use std::sync::atomic::{AtomicBool, Ordering};

use hcq_kgsl::{Errno, Source, System};
use hcq_mock::accounting::inside_mock;
use hcq_mock::adreno::Adreno;
use libc::{off_t, size_t};

use crate::mocks::{FileId, MOCKS};
use crate::report;

const NODE: &CStr = c"/dev/kgsl-3d0";
const IOCTL_TYPE: u8 = 0x09;
const WAIT_TIMESTAMP: u8 = 0x07;
/// The place of the time-out in that request, and how many milliseconds an endless one of tinygrad's lasts.
const WAIT_TIMEOUT: std::ops::Range<usize> = 8..12;
const SHORTENED_WAIT: u32 = 10;

/// Until the node is opened, no call takes a lock or allocates: an allocator may be the caller.
static OPENED: AtomicBool = AtomicBool::new(false);

fn concerns_us() -> bool {
    OPENED.load(Ordering::Acquire) && !inside_mock()
}

fn file_id(descriptor: c_int) -> Option<FileId> {
    let mut status = std::mem::MaybeUninit::uninit();
    // SAFETY: `fstat` fills the structure when it succeeds, and fails for a number that is no descriptor.
    let status =
        unsafe { (libc::fstat(descriptor, status.as_mut_ptr()) == 0).then(|| status.assume_init()) }?;
    Some((status.st_dev, status.st_ino))
}

fn adreno_of(descriptor: c_int) -> Option<Adreno> {
    let file = concerns_us().then(|| file_id(descriptor))??;
    MOCKS.descriptors.lock().iter().find(|(known, _)| *known == file).map(|(_, adreno)| adreno.clone())
}

fn fail(errno: Errno) -> c_int {
    errno.set();
    -1
}

/// Without a mock Adreno the node is missing, so that a program under the mock never finds a real GPU there.
fn open_node(flags: c_int) -> c_int {
    let close_on_exec = if flags & libc::O_CLOEXEC != 0 { libc::MFD_CLOEXEC } else { 0 };
    // SAFETY: the name ends in a zero.
    let descriptor = unsafe { libc::memfd_create(c"kgsl-3d0".as_ptr(), close_on_exec) };
    let Some(file) = file_id(descriptor) else { return -1 };
    if MOCKS.open_adreno(file).is_none() {
        // SAFETY: the descriptor is ours, and nobody else has seen it.
        unsafe { libc::close(descriptor) };
        return fail(Errno::ENOENT);
    }
    OPENED.store(true, Ordering::Release);
    descriptor
}

/// # Safety
/// The arguments are those of a call of C's `openat`.
unsafe fn open_in(folder: c_int, path: *const c_char, flags: c_int, mut rest: VaList) -> c_int {
    // SAFETY: the caller passes a string that ends in a zero.
    if !path.is_null() && unsafe { CStr::from_ptr(path) } == NODE {
        return open_node(flags);
    }
    let creates = flags & libc::O_CREAT != 0 || flags & libc::O_TMPFILE == libc::O_TMPFILE;
    // SAFETY: with those flags the caller passes a mode.
    let mode: c_uint = if creates { unsafe { rest.next_arg() } } else { 0 };
    // SAFETY: these are the caller's own arguments for this call.
    unsafe { libc::syscall(libc::SYS_openat, folder, path, flags, mode) as c_int }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn openat(folder: c_int, path: *const c_char, flags: c_int, rest: ...) -> c_int {
    // SAFETY: the contract is the same.
    unsafe { open_in(folder, path, flags, rest) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn openat64(folder: c_int, path: *const c_char, flags: c_int, rest: ...) -> c_int {
    // SAFETY: the contract is the same.
    unsafe { open_in(folder, path, flags, rest) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn open(path: *const c_char, flags: c_int, rest: ...) -> c_int {
    // SAFETY: the contract is the same.
    unsafe { open_in(libc::AT_FDCWD, path, flags, rest) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn open64(path: *const c_char, flags: c_int, rest: ...) -> c_int {
    // SAFETY: the contract is the same.
    unsafe { open_in(libc::AT_FDCWD, path, flags, rest) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ioctl(descriptor: c_int, request: c_ulong, mut rest: ...) -> c_int {
    // SAFETY: one word follows. A request that takes none ignores it, as it does with the C library's `ioctl`.
    let argument: *mut u8 = unsafe { rest.next_arg() };
    let [number, kind, ..] = request.to_le_bytes();
    let Some(adreno) = (kind == IOCTL_TYPE).then(|| adreno_of(descriptor)).flatten() else {
        // SAFETY: these are the caller's own arguments for this call.
        return unsafe { libc::syscall(libc::SYS_ioctl, descriptor, request, argument) as c_int };
    };
    if argument.is_null() {
        return fail(Errno::EFAULT);
    }
    // SAFETY: the caller passes a structure of the size that the request's number holds.
    let argument = unsafe { slice::from_raw_parts_mut(argument, request as usize >> 16 & 0x3FFF) };
    let endless = number == WAIT_TIMESTAMP && argument.get(WAIT_TIMEOUT) == Some(&[0xFF; 4]);
    let outcome = if endless && MOCKS.adreno.as_ref().is_some_and(|options| options.contains("tinygrad")) {
        // tinygrad waits for its last submission, whatever value it wants, and then reads its signal again.
        let mut short = argument.to_vec();
        short[WAIT_TIMEOUT].copy_from_slice(&SHORTENED_WAIT.to_le_bytes());
        // SAFETY: this request holds no pointer.
        unsafe { adreno.ioctl(request as u32, &mut short) }.or_else(|errno| match errno {
            Errno::ETIMEDOUT => Ok(()),
            _ => Err(errno),
        })
    } else {
        // SAFETY: the caller vouches for the pointers in the argument, as it would to the kernel.
        unsafe { adreno.ioctl(request as u32, argument) }
    };
    outcome.inspect_err(|_| report::save_if_objecting(&adreno.complaints())).map_or_else(fail, |()| 0)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mmap(
    address: *mut c_void,
    length: size_t,
    protection: c_int,
    flags: c_int,
    descriptor: c_int,
    offset: off_t,
) -> *mut c_void {
    let Some(adreno) = (flags & libc::MAP_ANONYMOUS == 0).then(|| adreno_of(descriptor)).flatten() else {
        let [protection, flags, descriptor] = [protection, flags, descriptor].map(libc::c_long::from);
        // SAFETY: these are the caller's own arguments for this call.
        return unsafe {
            libc::syscall(libc::SYS_mmap, address, length, protection, flags, descriptor, offset) as _
        };
    };
    let mapped = match flags & libc::MAP_FIXED {
        0 => adreno.mmap(Source::Device(offset as u64), length),
        _ => Err(Errno::EINVAL),
    };
    mapped.inspect_err(|errno| errno.set()).map_or(libc::MAP_FAILED, |start| start.as_ptr().cast())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mmap64(
    address: *mut c_void,
    length: size_t,
    protection: c_int,
    flags: c_int,
    descriptor: c_int,
    offset: off_t,
) -> *mut c_void {
    // SAFETY: the contract is the same.
    unsafe { mmap(address, length, protection, flags, descriptor, offset) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn munmap(address: *mut u8, length: size_t) -> c_int {
    let owner = || {
        let descriptors = MOCKS.descriptors.lock();
        descriptors.iter().map(|(_, adreno)| adreno).find(|adreno| adreno.has_mapped(address.addr())).cloned()
    };
    match (NonNull::new(address), concerns_us().then(owner).flatten()) {
        (Some(start), Some(adreno)) => {
            // SAFETY: the mock made this mapping, and the caller gives it up.
            unsafe { adreno.munmap(NonNull::slice_from_raw_parts(start, length)) };
            0
        }
        // SAFETY: these are the caller's own arguments for this call.
        _ => unsafe { libc::syscall(libc::SYS_munmap, address, length) as c_int },
    }
}
