//! The commands that backends encode, and the memory and programs that they name.
//!
//! These own what they name, but not its device, so a device can keep them while they run.

use std::any::Any;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use super::{Handle, Placement};
use crate::error::invalid;
use crate::link::Link;
use crate::pages::Pages;
use crate::{Access, Kernel, Result};

/// One piece of a backend's memory.
pub(crate) struct Allocation {
    pub(crate) handle: Handle,
    pub(crate) placement: Placement,
    pub(crate) link: Weak<Link>,
    /// Its place in an imaginary address space in which no two allocations ever overlap.
    pub(crate) base: u64,
    /// Imported pages. Declared after `handle`, so that they are unmapped after it is freed.
    #[expect(dead_code, reason = "kept alive for the GPU")]
    pub(crate) pages: Option<Arc<Pages>>,
}

/// A range of an allocation.
#[derive(Clone)]
pub(crate) struct Region {
    pub(crate) allocation: Arc<Allocation>,
    pub(crate) offset: u64,
    pub(crate) size: u64,
}

impl Region {
    pub(crate) fn whole(
        handle: Handle,
        size: u64,
        placement: Placement,
        link: Weak<Link>,
        pages: Option<Arc<Pages>>,
    ) -> Self {
        static NEXT_BASE: AtomicU64 = AtomicU64::new(0);
        let base = NEXT_BASE.fetch_add((size + 1).next_multiple_of(crate::ALIGNMENT), Ordering::Relaxed);
        Self { allocation: Arc::new(Allocation { handle, placement, link, base, pages }), offset: 0, size }
    }

    /// The backend's own type for the whole allocation.
    pub(crate) fn memory<T: Any>(&self) -> &T {
        self.allocation.handle.get()
    }

    pub(crate) fn view(&self, offset: u64, size: u64) -> Result<Self> {
        match offset.checked_add(size) {
            Some(end) if end <= self.size => {
                Ok(Self { allocation: self.allocation.clone(), offset: self.offset + offset, size })
            }
            _ => Err(invalid!("{size} bytes at offset {offset} lie outside a buffer of {} bytes", self.size)),
        }
    }

    /// Its place in its allocation.
    pub(crate) fn range(&self) -> Range<usize> {
        self.offset as usize..(self.offset + self.size) as usize
    }

    /// Two regions share bytes exactly when these overlap.
    pub(crate) fn addresses(&self) -> Range<u64> {
        let start = self.allocation.base + self.offset;
        start..start + self.size
    }

    pub(crate) fn belongs_to(&self, link: &Link) -> bool {
        std::ptr::eq(self.allocation.link.as_ptr(), link)
    }
}

/// A kernel that a backend has loaded.
pub(crate) struct Loaded {
    pub(crate) handle: Handle,
    pub(crate) kernel: Kernel,
    /// Declared after `handle`, so that it is freed after it.
    #[expect(dead_code, reason = "kept alive for the GPU")]
    pub(crate) code: Arc<Handle>,
}

/// The value of one of a kernel's parameters. An image is memory too.
#[derive(Clone)]
pub(crate) enum Argument {
    Memory(Region),
    Scalar(u32),
}

/// One launch, of at least one workgroup.
#[derive(Clone)]
pub(crate) struct Exec {
    pub(crate) program: Arc<Loaded>,
    pub(crate) groups: [u32; 3],
    pub(crate) arguments: Vec<Argument>,
    /// Its name in profiles and recordings, if not the kernel's.
    pub(crate) label: Option<Arc<str>>,
}

impl Exec {
    pub(crate) fn name(&self) -> &str {
        self.label.as_deref().unwrap_or(&self.program.kernel.entry)
    }
}

/// One command of a batch. Launches and copies may overlap unless a barrier stands between them.
#[derive(Clone)]
pub(crate) enum Op {
    Exec(Exec),
    /// Two regions of one size that do not overlap, at any alignment.
    Copy {
        target: Region,
        source: Region,
    },
    /// Stores the GPU's clock in 8 aligned bytes, once earlier ops have finished.
    Timestamp(Region),
    /// Later ops start after earlier ones end, and see what they wrote.
    Barrier,
    /// A barrier after which the GPU also sees what others wrote to its memory.
    MemoryBarrier,
}

impl Op {
    /// Calls `visit` with each region that the op touches.
    pub(crate) fn for_each_region(&self, mut visit: impl FnMut(&Region, Access)) {
        match self {
            Self::Exec(exec) => {
                for (argument, param) in exec.arguments.iter().zip(&exec.program.kernel.params) {
                    if let (Argument::Memory(region), Some(access)) = (argument, param.access()) {
                        visit(region, access);
                    }
                }
            }
            Self::Copy { target, source } => {
                visit(source, Access::Read);
                visit(target, Access::Write);
            }
            Self::Timestamp(target) => visit(target, Access::Write),
            Self::Barrier | Self::MemoryBarrier => {}
        }
    }
}
