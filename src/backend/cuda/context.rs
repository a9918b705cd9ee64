//! A CUDA context with one stream, and the timeline of that stream.

use std::ffi::CStr;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use cudarc::driver::sys::{self, CUresult};
use parking_lot::Mutex;

use crate::error::invalid;
use crate::pages::Pages;
use crate::{Error, FaultKind, Result};

/// Waking from a sleep takes about a tenth of a short frame, so a wait spins for this long first.
const SPIN: Duration = Duration::from_millis(3);
const SLEEP: Duration = Duration::from_micros(100);

/// One of the driver's handles.
#[derive(Clone, Copy)]
pub(super) struct Raw<T>(pub(super) T);

// SAFETY: a handle is only passed back to the driver, whose calls are thread-safe.
unsafe impl<T> Send for Raw<*mut T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Raw<*mut T> {}

/// Something that the driver frees only once the GPU is idle, however long that takes.
pub(super) enum Resource {
    Device(sys::CUdeviceptr),
    Pinned(Arc<Pages>),
    Module(Raw<sys::CUmodule>),
}

/// The context is our own, so a fault in it leaves other users of the GPU alone, and reopening recovers.
pub(super) struct Context {
    raw: Raw<sys::CUcontext>,
    pub(super) stream: Raw<sys::CUstream>,
    /// A pinned word, to which the stream writes the number of each submission as it ends.
    finished: Arc<Pages>,
    finished_address: sys::CUdeviceptr,
    submitted: AtomicU64,
    garbage: Mutex<Vec<Resource>>,
}

/// Keeps a context current on this thread, and then gives the caller's own back.
pub(super) struct Current(());

impl Drop for Current {
    fn drop(&mut self) {
        // SAFETY: this thread pushed a context when it made the guard.
        unsafe { sys::cuCtxPopCurrent_v2(&mut ptr::null_mut()) };
    }
}

impl Context {
    /// The driver must be loaded and initialised.
    pub(super) fn new(device: sys::CUdevice) -> Result<Arc<Self>> {
        let (stream, finished) = (Raw(ptr::null_mut()), Arc::new(Pages::zeroed(8)?));
        // SAFETY: it writes one handle, and pushes the new context, which the guard pops.
        let (raw, _current) = (made(|raw| unsafe { sys::cuCtxCreate_v2(raw, 0, device) })?, Current(()));
        let mut context = Self {
            raw: Raw(raw),
            stream,
            finished,
            finished_address: 0,
            submitted: 0.into(),
            garbage: Mutex::default(),
        };
        // SAFETY: it writes one handle.
        context.stream.0 = made(|stream| unsafe { sys::cuStreamCreate(stream, 1) })?;
        context.finished_address = pin(&context.finished)?;
        Ok(Arc::new(context))
    }

    pub(super) fn enter(&self) -> Result<Current> {
        // SAFETY: the context lives as long as `self`.
        check(unsafe { sys::cuCtxPushCurrent_v2(self.raw.0) }).map(|()| Current(()))
    }

    /// Starts a copy on a copy engine. Both ends must live until the submission ends.
    pub(super) fn copy(&self, target: u64, source: u64, size: usize, _: &Current) -> Result<()> {
        // SAFETY: the driver checks that both ranges are memory of this context.
        check(unsafe { sys::cuMemcpyAsync(target, source, size, self.stream.0) })
    }

    /// Ends a submission, and gives its number. Only one thread at a time submits.
    pub(super) fn signal(&self, _: &Current) -> Result<u64> {
        let number = self.submitted() + 1;
        // SAFETY: the word is pinned until the context ends. The write comes after a fence over the whole system.
        check(unsafe { sys::cuStreamWriteValue64_v2(self.stream.0, self.finished_address, number, 0) })?;
        self.submitted.store(number, Ordering::Release);
        Ok(number)
    }

    pub(super) fn submitted(&self) -> u64 {
        self.submitted.load(Ordering::Acquire)
    }

    pub(super) fn reached(&self) -> u64 {
        // SAFETY: the word is aligned and pinned until the context ends, and the GPU writes it whole.
        unsafe { AtomicU64::from_ptr(self.finished.address(0..8).cast()) }.load(Ordering::Acquire)
    }

    /// Says whether submission `number` had finished by `deadline`.
    pub(super) fn wait(&self, number: u64, deadline: Instant) -> Result<bool> {
        let start = Instant::now();
        while self.reached() < number {
            let now = Instant::now();
            if now - start < SPIN && now < deadline {
                std::hint::spin_loop();
                continue;
            }
            let _current = self.enter()?;
            // SAFETY: the stream lives as long as the context. This is where a kernel's fault shows.
            match unsafe { sys::cuStreamQuery(self.stream.0) } {
                CUresult::CUDA_ERROR_NOT_READY => {}
                status => check(status)?,
            }
            if now >= deadline {
                return Ok(self.reached() >= number);
            }
            thread::sleep(SLEEP);
        }
        self.sweep();
        Ok(true)
    }

    /// As [`Self::wait`], where running out of time is an error.
    pub(super) fn finish(&self, number: u64, deadline: Instant) -> Result<()> {
        let after = deadline.saturating_duration_since(Instant::now());
        let late = || Error::Timeout { what: "the work on a CUDA device".into(), after };
        self.wait(number, deadline)?.then_some(()).ok_or_else(late)
    }

    /// Frees something that no running work uses, now or when the GPU is next idle.
    pub(super) fn release(&self, resource: Resource) {
        self.garbage.lock().push(resource);
        self.sweep();
    }

    pub(super) fn sweep(&self) {
        let mut garbage = self.garbage.lock();
        if garbage.is_empty() || self.reached() < self.submitted() {
            return;
        }
        let Ok(_current) = self.enter() else { return };
        for resource in garbage.drain(..) {
            // SAFETY: its owner gave it up. If this fails the context is broken, and its end frees everything.
            unsafe {
                match resource {
                    Resource::Device(address) => sys::cuMemFree_v2(address),
                    Resource::Pinned(pages) => sys::cuMemHostUnregister(pages.whole().as_ptr().cast()),
                    Resource::Module(module) => sys::cuModuleUnload(module.0),
                }
            };
        }
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        let is_idle = self.reached() == self.submitted();
        let (raw, pinned) = (self.raw, (self.finished.clone(), std::mem::take(self.garbage.get_mut())));
        let destroy = move || {
            // SAFETY: everything that was made in the context holds it, so nothing is left to use it.
            unsafe { sys::cuCtxDestroy_v2({ raw }.0) };
            drop(pinned);
        };
        // The driver may wait for a hung kernel, with no deadline.
        if is_idle { destroy() } else { _ = thread::spawn(destroy) }
    }
}

/// Lets the GPU reach pages, and gives their address there. They must stay mapped until they are unregistered or
/// the context, which must be current, has ended.
pub(super) fn pin(pages: &Pages) -> Result<sys::CUdeviceptr> {
    let (start, size) = (pages.whole().as_ptr().cast(), pages.whole().len());
    // SAFETY: those bytes are mapped, and the second call writes one address.
    unsafe {
        check(sys::cuMemHostRegister_v2(start, size, sys::CU_MEMHOSTREGISTER_DEVICEMAP))?;
        made(|address| sys::cuMemHostGetDevicePointer_v2(address, start, 0))
    }
}

/// The value that a call writes through its pointer.
pub(super) fn made<T: Default>(call: impl FnOnce(*mut T) -> CUresult) -> Result<T> {
    let mut value = T::default();
    check(call(&mut value)).map(|()| value)
}

pub(super) fn check(status: CUresult) -> Result<()> {
    if status == CUresult::CUDA_SUCCESS {
        return Ok(());
    }
    // SAFETY: it writes one pointer, to a static string.
    let text = unsafe {
        let mut text = ptr::null();
        sys::cuGetErrorString(status, &mut text);
        if text.is_null() { c"an unknown error" } else { CStr::from_ptr(text) }
    };
    let detail = format!("{} (CUDA error {})", text.to_string_lossy(), status as u32);
    let kind = match status {
        CUresult::CUDA_ERROR_OUT_OF_MEMORY => return Err(Error::OutOfMemory { size: 0, detail }),
        CUresult::CUDA_ERROR_ILLEGAL_ADDRESS | CUresult::CUDA_ERROR_MISALIGNED_ADDRESS => {
            FaultKind::PageFault
        }
        CUresult::CUDA_ERROR_LAUNCH_TIMEOUT | CUresult::CUDA_ERROR_CONTEXT_IS_DESTROYED => FaultKind::Reset,
        // From 700 on, the errors but this one leave the context unusable.
        _ if status == CUresult::CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES || (status as u32) < 700 => {
            return Err(invalid!("CUDA refused it: {detail}"));
        }
        _ => FaultKind::Protocol,
    };
    Err(Error::Fault { kind, detail })
}
