//! Any device that has a driver for OpenCL 1.2 or later, which is loaded at run time.
//!
//! None of OpenCL's waits has a deadline, and an enqueue may block too. So one [`Worker`] runs all the work of a
//! device, in order, and a mark is the number of one of its jobs.

mod batch;
mod driver;
mod memory;
mod mirror;
mod open;
mod program;

use std::sync::Arc;
use std::time::Instant;

use batch::Batch;
use driver::{Failure, Queue};
use memory::{Memory, host_side, place};
use open::Gpu;
pub(super) use open::{list, open};
use program::Program;

use super::worker::Worker;
use super::{Backend, Engine, Handle, Mark, Op, Placement, Region, Reuse, Submission};
use crate::pages::Pages;
use crate::{DeviceInfo, Kernel, Result};

struct OpenCl {
    worker: Worker<Job>,
    gpu: Arc<Gpu>,
}

/// A transfer is between a region and pages of its size, or else its own host side.
enum Job {
    Write(Region, Option<Arc<Pages>>),
    Read(Region, Option<Arc<Pages>>),
    Run(Batch),
}

impl Job {
    /// Where a buffer lies in its host side, a transfer between the two is OpenCL's way to bring them in step,
    /// and copies nothing.
    fn run(&self, queue: &Queue) -> driver::Result<()> {
        match self {
            Self::Run(batch) => batch.run(queue),
            Self::Write(target, pages) => {
                mirror::changed(target);
                let (pages, range) = host_end(target, pages);
                pages.sync();
                queue.write(place(target), pages, range)
            }
            Self::Read(source, pages) => {
                let (pages, range) = host_end(source, pages);
                queue.read(pages, range, place(source)).map(|()| pages.sync())
            }
        }
    }
}

fn host_end<'a>(region: &'a Region, pages: &'a Option<Arc<Pages>>) -> (&'a Pages, std::ops::Range<usize>) {
    pages.as_deref().map_or_else(|| (host_side(region), region.range()), |pages| (pages, 0..pages.size()))
}

impl OpenCl {
    fn run(&self, job: Job, deadline: Instant) -> Result<Mark> {
        let number = self.worker.give([job], deadline)?;
        self.worker.finish(number, deadline).map(|()| Mark([number, 0]))
    }
}

impl Backend for OpenCl {
    fn describe(&self) -> DeviceInfo {
        self.gpu.traits.info.clone()
    }

    fn preferred_alignment(&self) -> u64 {
        self.gpu.traits.alignment
    }

    fn allocate(&self, size: u64, placement: Placement) -> Result<Handle> {
        Memory::new(&self.gpu, size, placement).map(Handle::new)
    }

    fn import(&self, pages: &Arc<Pages>) -> Result<Handle> {
        Memory::with(&self.gpu, pages.size() as u64, Some(pages.clone())).map(Handle::new)
    }

    fn load_code(&self, code: &[u8]) -> Result<Handle> {
        program::build(&self.gpu, code).map(Handle::new)
    }

    fn load_program(&self, code: &Handle, kernel: &Kernel) -> Result<Handle> {
        Program::new(&self.gpu, code.get(), kernel).map(Handle::new)
    }

    fn encode(&self, _: Engine, _: Reuse, ops: &[Op]) -> Result<Handle> {
        Batch::new(&self.gpu, ops).map(Handle::new)
    }

    fn update(&self, batch: &mut Handle, ops: &[Op], index: usize) -> Result<()> {
        batch.get::<Batch>().update(&self.gpu, &ops[index], index)
    }

    fn submit(&self, work: Submission<'_>, deadline: Instant) -> Result<Mark> {
        let flushes = work.flushes.iter().map(|region| Job::Write(region.clone(), None));
        let batch = work.batch.map(|batch| Job::Run(batch.get::<Batch>().clone()));
        let invalidations = work.invalidations.iter().map(|region| Job::Read(region.clone(), None));
        Ok(Mark([self.worker.give(flushes.chain(batch).chain(invalidations), deadline)?, 0]))
    }

    fn wait(&self, mark: Mark, deadline: Instant) -> Result<bool> {
        self.worker.wait(mark.0[0], deadline)
    }

    fn reached(&self) -> Mark {
        Mark([self.worker.done(), 0])
    }

    fn upload(&self, target: &Region, bytes: &[u8], after: Mark, deadline: Instant) -> Result<Mark> {
        if target.allocation.placement == Placement::Host {
            self.worker.finish(after.0[0], deadline)?;
            self.store(target, bytes)?;
            return self.run(Job::Write(target.clone(), None), deadline);
        }
        // The worker may outlast the deadline, so it cannot borrow the bytes.
        let pages = Pages::zeroed(target.size)?;
        pages.store(0, bytes);
        self.run(Job::Write(target.clone(), Some(pages.into())), deadline)
    }

    fn download(&self, source: &Region, bytes: &mut [u8], _: Mark, deadline: Instant) -> Result<()> {
        let pages = Arc::new(Pages::zeroed(source.size)?);
        self.run(Job::Read(source.clone(), Some(pages.clone())), deadline).map(|_| pages.load(0, bytes))
    }

    fn store(&self, target: &Region, bytes: &[u8]) -> Result<()> {
        host_side(target).store(target.offset as usize, bytes);
        Ok(())
    }

    fn load(&self, source: &Region, bytes: &mut [u8]) -> Result<()> {
        host_side(source).load(source.offset as usize, bytes);
        Ok(())
    }
}
