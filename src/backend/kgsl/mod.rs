//! The Adreno 630, through `hcq-kgsl`.
//!
//! It has one ring, so submissions are in order without being told. Device memory is write-combined, and
//! host memory is the same memory behind the processor's cache.

mod code;
mod commands;
mod open;

use std::sync::Arc;
use std::time::{Duration, Instant};

use hcq_kgsl::a6xx::COUNTER_HZ;
use hcq_kgsl::{Batch, CacheMode, CacheOp, Memory};
#[cfg(feature = "mock")]
pub(super) use open::open_mock;
pub(super) use open::{list, open};
use parking_lot::Mutex;

use self::code::Code;
use self::commands::command;
use super::{Backend, Engine, Handle, Mark, Op, Placement, Region, Reuse, Submission};
use crate::error::invalid;
use crate::pages::Pages;
use crate::{Counters, DeviceInfo, Error, FaultKind, Kernel, Result, Target};

/// Turnip's limit on each axis.
const MAX_GROUPS: u32 = 65_535;

struct Adreno {
    device: hcq_kgsl::Device,
    description: String,
    /// Host ranges that the GPU writes, each with its mark. A line that is invalidated any earlier could be
    /// fetched again, so a mark counts as reached only once this has been done.
    unseen: Mutex<Vec<(u64, Region)>>,
    #[cfg(feature = "mock")]
    mock: Option<hcq_mock::adreno::Adreno>,
}

impl Adreno {
    fn error(&self, error: hcq_kgsl::Error) -> Error {
        use hcq_kgsl::Error::*;
        let detail = error.to_string();
        match error {
            Invalid(_) | Shader(_) => Error::Invalid(detail),
            OutOfMemory(size) => Error::OutOfMemory { size: size as u64, detail: "kgsl has no more".into() },
            Timeout { wanted, seen, timeout } => {
                let what = format!("the Adreno's submission {wanted}; the last that it finished is {seen}");
                Error::Timeout { what, after: timeout }
            }
            QueueFull(after) => Error::Timeout { what: "room in kgsl's queue".into(), after },
            Lost(_) => self.diagnose().unwrap_or(Error::Fault { kind: FaultKind::Reset, detail }),
            _ => self.diagnose().unwrap_or(Error::Fault { kind: FaultKind::Protocol, detail }),
        }
    }

    /// What the mock objects to is reported in place of the lost context that follows from it.
    fn diagnose(&self) -> Option<Error> {
        #[cfg(feature = "mock")]
        if let Some(complaint) = self.mock.as_ref()?.complaints().first() {
            let is_page_fault = complaint.rule == hcq_mock::adreno::rules::PAGE_FAULT;
            let kind = if is_page_fault { FaultKind::PageFault } else { FaultKind::Protocol };
            return Some(Error::Fault { kind, detail: complaint.to_string() });
        }
        None
    }

    fn checked<T>(&self, result: hcq_kgsl::Result<T>) -> Result<T> {
        result.map_err(|error| self.error(error))
    }

    fn sync<'a>(&self, op: CacheOp, regions: impl IntoIterator<Item = &'a Region>) -> Result<()> {
        self.checked(
            self.device.sync(op, regions.into_iter().map(|region| (region.memory(), region.range()))),
        )
    }

    /// Invalidates what finished submissions wrote, with at most one ioctl.
    fn see(&self, unseen: &mut Vec<(u64, Region)>) -> Result<()> {
        if !unseen.is_empty() {
            let finished = self.device.finished();
            let written = unseen.iter().filter(|(mark, _)| *mark <= finished).map(|(_, region)| region);
            self.sync(CacheOp::Invalidate, written)?;
            unseen.retain(|(mark, _)| *mark > finished);
        }
        Ok(())
    }

    fn finish(&self, Mark([mark, _]): Mark, deadline: Instant) -> Result<()> {
        self.checked(self.device.wait(mark, time_left(deadline)))?;
        self.see(&mut self.unseen.lock())
    }
}

impl Backend for Adreno {
    fn describe(&self) -> DeviceInfo {
        DeviceInfo {
            description: self.description.clone(),
            target: Target::A630,
            max_buffer_size: Memory::MAX_SIZE as u64,
            argument_alignment: size_of::<u32>() as u64,
            max_groups: [MAX_GROUPS; 3],
            tick_ns: Some(1e9 / COUNTER_HZ as f64),
            half_precision: true,
            extras: Default::default(),
        }
    }

    fn counters(&self) -> Counters {
        Counters { ioctls: self.device.ioctls(), ..Counters::default() }
    }

    #[cfg(feature = "mock")]
    fn costs(&self) -> Option<hcq_mock::Costs> {
        self.mock.as_ref().map(|mock| mock.costs())
    }

    fn allocate(&self, size: u64, placement: Placement) -> Result<Handle> {
        let mode = match placement {
            Placement::Device => CacheMode::WriteCombine,
            Placement::Host => CacheMode::WriteBack,
        };
        self.checked(self.device.allocate(size as usize, mode)).map(Handle::new)
    }

    #[allow(unsafe_code)]
    fn import(&self, pages: &Arc<Pages>) -> Result<Handle> {
        let memory = match pages.file.as_ref().map(|file| self.device.import_dma_buf(file)) {
            // SAFETY: the pages outlive the handle, and are never borrowed.
            None | Some(Err(hcq_kgsl::Error::Invalid(_))) => unsafe {
                self.device.import_host(pages.whole())
            },
            Some(imported) => imported,
        };
        memory.map(Handle::new).map_err(|error| invalid!("{error}"))
    }

    fn load_code(&self, code: &[u8]) -> Result<Handle> {
        Code::parse(code).map(Handle::new)
    }

    fn load_program(&self, code: &Handle, kernel: &Kernel) -> Result<Handle> {
        let shader = code.get::<Code>().shader(kernel)?;
        self.checked(self.device.load(shader, kernel.workgroup, &code::images(kernel))).map(Handle::new)
    }

    fn encode(&self, _: Engine, _: Reuse, ops: &[Op]) -> Result<Handle> {
        self.checked(self.device.encode(ops.iter().map(command))).map(Handle::new)
    }

    fn update(&self, batch: &mut Handle, ops: &[Op], index: usize) -> Result<()> {
        self.checked(self.device.update(batch.get_mut(), index, command(&ops[index]), Duration::ZERO))
    }

    fn submit(&self, work: Submission<'_>, deadline: Instant) -> Result<Mark> {
        self.sync(CacheOp::Clean, work.flushes)?;
        let mark = match work.batch {
            Some(batch) => self.checked(self.device.submit(batch.get::<Batch>(), time_left(deadline)))?,
            None => work.after.0[0],
        };
        if !work.invalidations.is_empty() {
            let unseen = &mut self.unseen.lock();
            unseen.extend(work.invalidations.iter().map(|region| (mark, region.clone())));
            // Nobody will wait for a mark that is known to be reached, and the list must not grow for ever.
            self.see(unseen)?;
        }
        Ok(Mark([mark, 0]))
    }

    fn wait(&self, mark: Mark, deadline: Instant) -> Result<bool> {
        match self.finish(mark, deadline) {
            Err(Error::Timeout { .. }) => Ok(false),
            finished => finished.map(|()| true),
        }
    }

    fn reached(&self) -> Mark {
        let unseen = self.unseen.lock();
        let before_unseen = unseen.iter().map(|(mark, _)| mark.saturating_sub(1));
        Mark([before_unseen.fold(self.device.finished(), u64::min), 0])
    }

    fn upload(&self, target: &Region, bytes: &[u8], after: Mark, deadline: Instant) -> Result<Mark> {
        self.finish(after, deadline)?;
        self.store(target, bytes)?;
        self.sync(CacheOp::Clean, [target])?;
        Ok(after)
    }

    fn download(&self, source: &Region, bytes: &mut [u8], after: Mark, deadline: Instant) -> Result<()> {
        self.finish(after, deadline)?;
        self.sync(CacheOp::Flush, [source])?;
        self.load(source, bytes)
    }

    fn store(&self, target: &Region, bytes: &[u8]) -> Result<()> {
        self.checked(target.memory::<Memory>().write(target.offset as usize, bytes))
    }

    fn load(&self, source: &Region, bytes: &mut [u8]) -> Result<()> {
        self.checked(source.memory::<Memory>().read(source.offset as usize, bytes))
    }
}

fn time_left(deadline: Instant) -> Duration {
    deadline.saturating_duration_since(Instant::now())
}
