//! Physical memory, and the processor's cache in front of it.
//!
//! For cached memory, what the process has mapped plays a cache that never evicts, and the GPU works on a
//! second copy. Bytes pass between the two only when they are cleaned or invalidated.

use std::fs::File;
use std::ops::Range;
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicU32, Ordering, fence};

use memmap2::{MmapMut, MmapOptions, MmapRaw};
use nix::errno::Errno;
use parking_lot::Mutex;

use crate::shader::PAGE_SIZE;

/// The Snapdragon 845's cache line.
const LINE: usize = 64;

/// What a cache does to a range.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Maintenance {
    Clean,
    /// Discards the processor's stores, but for lines that stick out of the range.
    Invalidate,
    /// Writes the processor's stores out first, which is all that a process may do.
    CleanAndInvalidate,
}

/// What lies behind the processor's cache.
struct Behind {
    memory: MmapMut,
    /// Each line as it last passed between the two. A line that now differs from this is dirty.
    filled: MmapMut,
}

pub struct Pages {
    /// The address at which the process sees them.
    view: usize,
    size: usize,
    /// Absent for memory that the process lends.
    _owner: Option<MmapRaw>,
    behind: Option<Mutex<Behind>>,
}

impl Pages {
    /// Zeroed pages. One more is reserved, so that the GPU faults if it runs past their end.
    pub fn allocate(size: usize, cached: bool) -> Result<Self, Errno> {
        let mapping = MmapRaw::from(anonymous(size + PAGE_SIZE)?);
        Self::new(mapping.as_mut_ptr().expose_provenance(), size, Some(mapping), cached)
    }

    /// The pages of a file that stands in for a dma-buf.
    pub fn of_file(file: &File, size: usize, cached: bool) -> Result<Self, Errno> {
        let mapping = MmapOptions::new().len(size).map_raw(file).or(Err(Errno::EINVAL))?;
        Self::new(mapping.as_mut_ptr().expose_provenance(), size, Some(mapping), cached).map(Self::cleaned)
    }

    /// Pages of the process's own.
    ///
    /// # Safety
    ///
    /// Whatever of the range is mapped must stay so, free of references, while the GPU or a cache uses it.
    pub unsafe fn lent(range: Range<usize>, writable: bool, cached: bool) -> Result<Self, Errno> {
        if !range.clone().step_by(PAGE_SIZE).all(|page| is_accessible(page, writable)) {
            return Err(Errno::EFAULT);
        }
        Self::new(range.start, range.len(), None, cached).map(Self::cleaned)
    }

    fn new(view: usize, size: usize, owner: Option<MmapRaw>, cached: bool) -> Result<Self, Errno> {
        let behind =
            || anonymous(size).and_then(|memory| Ok(Mutex::new(Behind { memory, filled: anonymous(size)? })));
        Ok(Self { view, size, _owner: owner, behind: cached.then(behind).transpose()? })
    }

    fn cleaned(self) -> Self {
        self.maintain(Maintenance::Clean, 0..self.size);
        self
    }

    /// The addresses at which the process sees them.
    pub fn view(&self) -> Range<usize> {
        self.view..self.view + self.size
    }

    pub fn pointer(&self) -> NonNull<u8> {
        NonNull::new(self.at(0, 0)).expect("a mapping is not at address 0")
    }

    /// Reads as the GPU does.
    pub fn read(&self, offset: usize, bytes: &mut [u8]) {
        match &self.behind {
            Some(behind) => bytes.copy_from_slice(&behind.lock().memory[offset..][..bytes.len()]),
            None => self.read_view(offset, bytes),
        }
    }

    /// Writes as the GPU does.
    pub fn write(&self, offset: usize, bytes: &[u8]) {
        match &self.behind {
            Some(behind) => behind.lock().memory[offset..][..bytes.len()].copy_from_slice(bytes),
            None => self.write_view(offset, bytes),
        }
    }

    /// Works on whole lines, as a cache does, so a stale neighbour is written out with a dirty byte.
    pub fn maintain(&self, op: Maintenance, range: Range<usize>) {
        let Some(behind) = &self.behind else { return };
        let Behind { memory, filled } = &mut *behind.lock();
        for start in (range.start / LINE * LINE..range.end).step_by(LINE) {
            let (line, mut cached) = (start..start + LINE, [0; LINE]);
            let asked = start.max(range.start)..line.end.min(range.end);
            self.read_view(start, &mut cached);
            let dirty = cached != filled[line.clone()];
            if dirty && (op != Maintenance::Invalidate || asked != line) {
                memory[line.clone()].copy_from_slice(&cached);
                filled[line].copy_from_slice(&cached);
            } else if op == Maintenance::Clean {
                // A store of the same value leaves no trace, so whatever is cleaned counts as stored.
                memory[asked.clone()].copy_from_slice(&filled[asked]);
            } else {
                filled[line.clone()].copy_from_slice(&memory[line.clone()]);
                if cached != filled[line.clone()] {
                    self.write_view(start, &filled[line]);
                }
            }
        }
    }

    fn read_view(&self, offset: usize, bytes: &mut [u8]) {
        // SAFETY: `at` checks the range against the view, which is mapped and holds no Rust object.
        unsafe { self.at(offset, bytes.len()).copy_to_nonoverlapping(bytes.as_mut_ptr(), bytes.len()) };
        fence(Ordering::Acquire);
    }

    /// A word is one store, behind all earlier ones, since the host may be polling it.
    fn write_view(&self, offset: usize, bytes: &[u8]) {
        let target = self.at(offset, bytes.len());
        // SAFETY: as for reading; the word is aligned; and callers write only to writable pages.
        unsafe {
            match bytes.try_into() {
                Ok(word) if target.cast::<u32>().is_aligned() => {
                    AtomicU32::from_ptr(target.cast()).store(u32::from_ne_bytes(word), Ordering::Release);
                }
                _ => target.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()),
            }
        }
    }

    fn at(&self, offset: usize, length: usize) -> *mut u8 {
        assert!(offset + length <= self.size, "an access should lie within its pages");
        ptr::with_exposed_provenance_mut(self.view + offset)
    }
}

fn anonymous(size: usize) -> Result<MmapMut, Errno> {
    MmapOptions::new().len(size).no_reserve_swap().map_anon().or(Err(Errno::ENOMEM))
}

/// Has Linux touch a page without changing it: a futex operation compares its first word, or ORs 0 into it.
fn is_accessible(page: usize, writable: bool) -> bool {
    let (op, operand) = match writable {
        true => (libc::FUTEX_WAKE_OP, libc::FUTEX_OP(libc::FUTEX_OP_OR, 0, libc::FUTEX_OP_CMP_EQ, 0)),
        false => (libc::FUTEX_CMP_REQUEUE, 0),
    };
    let op = op | libc::FUTEX_PRIVATE_FLAG;
    // SAFETY: Linux checks the address, and no byte changes.
    let result = unsafe { libc::syscall(libc::SYS_futex, page, op, 0, 0usize, page, operand) };
    Errno::result(result) != Err(Errno::EFAULT)
}
