//! An Adreno 630, and the kgsl kernel driver above it.
//!
//! [`Adreno`] answers raw system calls as Linux's kgsl does, errors included. Submissions run on a thread
//! of its own, which parses the packets and runs the machine code. A breach of one of the [`rules`] is a
//! GPU fault: it ends the context, and [`Adreno::complaints`] says what happened.
//!
//! No layout, register or opcode here is taken from the driver, so that each checks the other.

#![allow(unsafe_code, reason = "system calls carry pointers")]

mod config;
#[deny(unsafe_code)]
mod gpu;
mod kernel;
pub mod rules;

use std::fmt;
use std::ptr::NonNull;
use std::sync::Arc;
use std::thread::JoinHandle;

use hcq_kgsl::{CacheOp, Errno, Source, System};

use self::config::Config;
use self::kernel::Kernel;
use crate::accounting::{self, Visit};
use crate::shader::Counts;
use crate::{Complaints, OptionError};

/// One open kgsl descriptor. Clones share it, and the GPU stops when the last is dropped.
#[derive(Clone)]
pub struct Adreno(Arc<Running>);

struct Running {
    kernel: Arc<Kernel>,
    gpu: Option<JoinHandle<()>>,
}

/// What a mock has done and holds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Statistics {
    /// The ioctls that it has been asked.
    pub ioctls: u64,
    /// The submissions that it has queued.
    pub submissions: u64,
    /// The kernels that it has run.
    pub dispatches: u64,
    /// The work of those kernels.
    pub work: Counts,
    /// The allocations and imports that are alive.
    pub objects: usize,
    /// The bytes of the allocations that are alive.
    pub allocated: u64,
}

impl Adreno {
    /// The name of the mock.
    pub const NAME: &str = "a630";

    /// Makes a mock from its name and options, such as `a630,late=7`. docs/mock-adreno.md lists them.
    pub fn new(description: &str) -> Result<Self, OptionError> {
        let _visit = Visit::begin();
        let kernel = Arc::new(Kernel::new(Config::parse(description)?));
        let shared = kernel.clone();
        let gpu = Some(accounting::spawn("mock adreno", move || gpu::run(&shared)));
        Ok(Self(Arc::new(Running { kernel, gpu })))
    }

    /// What it has objected to.
    pub fn complaints(&self) -> Complaints {
        let _visit = Visit::begin();
        self.0.kernel.lock().complaints.clone()
    }

    /// What it has done and holds.
    pub fn statistics(&self) -> Statistics {
        let state = self.0.kernel.lock();
        let (objects, allocated) = state.objects.usage();
        Statistics { objects, allocated, ..state.statistics }
    }

    /// The costs since the last call. The first call lists no kernels.
    pub fn costs(&self) -> crate::Costs {
        self.0.kernel.lock().ledger.report([0; 4])
    }

    /// Whether a mapping from [`System::mmap`] starts at an address.
    pub fn has_mapped(&self, address: usize) -> bool {
        self.0.kernel.lock().objects.has_mapped(address)
    }
}

impl fmt::Debug for Adreno {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Adreno").field(&self.statistics()).finish()
    }
}

// SAFETY: a mapping is writable pages that the kernel's state owns, and keeps until `munmap` or its own end.
unsafe impl System for Adreno {
    unsafe fn ioctl(&self, request: u32, argument: &mut [u8]) -> Result<(), Errno> {
        let _visit = Visit::begin();
        // SAFETY: the caller vouches for the pointers in the argument.
        unsafe { self.0.kernel.ioctl(request, argument) }
    }

    fn mmap(&self, source: Source<'_>, length: usize) -> Result<NonNull<u8>, Errno> {
        let _visit = Visit::begin();
        let objects = &mut self.0.kernel.lock().objects;
        match source {
            Source::Device(offset) => objects.map(offset, length as u64),
            Source::DmaBuf(file) => objects.map_dma_buf(file, length as u64),
        }
    }

    unsafe fn munmap(&self, bytes: NonNull<[u8]>) {
        let _visit = Visit::begin();
        self.0.kernel.lock().objects.unmap(bytes.addr().get());
    }

    unsafe fn maintain_cache(&self, op: CacheOp, bytes: NonNull<[u8]>) {
        let _visit = Visit::begin();
        let start = bytes.addr().get();
        self.0.kernel.lock().objects.maintain(op, start..start + bytes.len());
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.kernel.close();
        if self.gpu.take().is_some_and(|gpu| gpu.join().is_err()) {
            log::error!("the mock Adreno's thread panicked");
        }
    }
}
