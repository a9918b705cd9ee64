//! The kernel that copies memory.
//!
//! The command processor's own copy moves only whole words, and the 2D engine has caches and state of its
//! own. A kernel takes any size and alignment, and is ordered by the same barriers as any other.

use std::sync::Arc;

use crate::error::require;
use crate::pool::Pool;
use crate::{Program, Result, shader};

// As in copy.nir.
const THREADS: u32 = 256;
const BYTES_PER_THREAD: u32 = 16;
const ROW_GROUPS: u32 = 4096;

/// Uploads the kernel, whose arguments are the target, the source and the size.
pub fn load(pool: &Arc<Pool>) -> Result<Program> {
    let shader = shader::read(include_bytes!("copy.bin"))?.remove(0);
    Program::new(pool, shader, [THREADS, 1, 1], &[], None)
}

/// The grid that covers so many bytes. It has rows, to stay within turnip's 65,535 groups on an axis.
pub fn groups(size: u64) -> Result<[u32; 3]> {
    require!(size <= u32::MAX.into(), "cannot copy {size} bytes at once: the limit is {}", u32::MAX);
    let groups = (size as u32).div_ceil(BYTES_PER_THREAD * THREADS);
    Ok([groups.min(ROW_GROUPS), groups.div_ceil(ROW_GROUPS), 1])
}
