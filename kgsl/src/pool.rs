//! Small blocks of GPU memory for commands, arguments and code, with no system call for each.
//!
//! Sizes are rounded up to a power of two, and each size has a queue of free blocks. A block joins the
//! back with the mark of the last submission so far, and is not handed out again before that is reached.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::context::Context;
use crate::{CacheMode, Memory, Result};

/// The least size and alignment of a block.
const SMALLEST: usize = 256;
/// The unit in which the pool grows. A larger block is an allocation of its own.
const CHUNK: usize = 128 << 10;
const CLASSES: usize = (CHUNK / SMALLEST).ilog2() as usize + 1;

struct Free {
    memory: Arc<Memory>,
    offset: usize,
    busy_until: u64,
}

pub struct Pool {
    context: Arc<Context>,
    free: Mutex<[VecDeque<Free>; CLASSES]>,
}

impl Pool {
    pub fn new(context: Arc<Context>) -> Arc<Self> {
        Arc::new(Self { context, free: Mutex::default() })
    }

    /// A block that the GPU is not using, with whatever it last held.
    pub fn take(self: &Arc<Self>, size: usize) -> Result<Block> {
        let allocate = |size| Memory::allocate(&self.context, size, CacheMode::WriteCombine).map(Arc::new);
        if size > CHUNK {
            return Ok(Block { memory: allocate(size)?, offset: 0, home: None });
        }
        let size = size.max(SMALLEST).next_power_of_two();
        let class = (size / SMALLEST).ilog2() as usize;
        let queue = &mut self.free.lock()[class];
        loop {
            if let Some(Free { memory, offset, .. }) =
                queue.pop_front_if(|free| self.context.has_finished(free.busy_until))
            {
                return Ok(Block { memory, offset, home: Some((self.clone(), class)) });
            }
            let memory = allocate(CHUNK)?;
            for offset in (0..CHUNK).step_by(size) {
                queue.push_front(Free { memory: memory.clone(), offset, busy_until: 0 });
            }
        }
    }
}

pub struct Block {
    memory: Arc<Memory>,
    offset: usize,
    home: Option<(Arc<Pool>, usize)>,
}

impl Block {
    pub fn address(&self) -> u64 {
        self.memory.address() + self.offset as u64
    }

    pub fn write(&self, offset: usize, bytes: &[u8]) -> Result<()> {
        self.memory.write(self.offset + offset, bytes)
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        if let Some((pool, class)) = &self.home {
            let busy_until = pool.context.submitted();
            pool.free.lock()[*class].push_back(Free {
                memory: self.memory.clone(),
                offset: self.offset,
                busy_until,
            });
        }
    }
}
