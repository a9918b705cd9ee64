//! The processor's side of memory that it shares with the GPU.
//!
//! The Adreno does not snoop the processor's caches, and lies outside the inner shareable domain to
//! which Rust's fences are limited. Only aarch64 has an Adreno; elsewhere a plain fence stands in.

#![allow(unsafe_code)]

pub(crate) use arch::{device_barrier, maintain};

/// What to do to the processor's cached copy of some memory.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CacheOp {
    /// Writes it out, before the GPU reads.
    Clean,
    /// Drops it, after the GPU has written.
    Invalidate,
    /// Writes it out and drops it, so that no store is lost.
    Flush,
}

/// The Snapdragon 845's cache line. The processor and the GPU must not write to the same one at once.
pub const CACHE_LINE: usize = 64;

#[cfg(target_arch = "aarch64")]
mod arch {
    use std::arch::asm;
    use std::ptr::NonNull;

    use super::CacheOp;

    /// Completes all earlier accesses and cache maintenance, as the whole system sees them.
    pub fn device_barrier() {
        // SAFETY: a barrier changes no register and no memory.
        unsafe { asm!("dsb sy", options(nostack, preserves_flags)) }
    }

    /// # Safety
    ///
    /// `bytes` must be mapped.
    pub unsafe fn maintain(op: CacheOp, bytes: NonNull<[u8]>) {
        let (start, size) = (bytes.addr().get(), line_size());
        device_barrier();
        for line in (start / size * size..start + bytes.len()).step_by(size) {
            // SAFETY: the line is in a mapped page. A process may not invalidate without cleaning, so
            // neither instruction can discard a store to a neighbour in the same line.
            unsafe {
                match op {
                    CacheOp::Clean => asm!("dc cvac, {}", in(reg) line, options(nostack, preserves_flags)),
                    CacheOp::Invalidate | CacheOp::Flush => {
                        asm!("dc civac, {}", in(reg) line, options(nostack, preserves_flags))
                    }
                }
            }
        }
        device_barrier();
    }

    /// The shortest data cache line of any core: `CTR_EL0.DminLine`, the logarithm of its words.
    fn line_size() -> usize {
        let cache_type: usize;
        // SAFETY: Linux lets a process read this register, or emulates the read.
        unsafe { asm!("mrs {}, ctr_el0", out(reg) cache_type, options(nomem, nostack, preserves_flags)) };
        size_of::<u32>() << (cache_type >> 16 & 0xf)
    }
}

#[cfg(not(target_arch = "aarch64"))]
mod arch {
    use std::ptr::NonNull;
    use std::sync::atomic::{Ordering, fence};

    use super::CacheOp;

    pub fn device_barrier() {
        fence(Ordering::SeqCst);
    }

    pub unsafe fn maintain(_: CacheOp, _: NonNull<[u8]>) {
        device_barrier();
    }
}
