//! NVIDIA's GPUs through CUDA's driver API, which is loaded at run time.
//!
//! All work runs in order on one stream. Every command is a launch, and a batch that runs often is one graph.
#![allow(unsafe_code)]

mod batch;
mod context;
mod memory;
mod open;
mod program;

use std::sync::Arc;
use std::time::Instant;

use batch::{Batch, Builtins};
use context::Context;
use memory::{Memory, Staging, address, host_side};
pub(super) use open::{list, open};
use parking_lot::Mutex;
use program::Module;

use super::{Backend, Engine, Handle, Mark, Op, Placement, Region, Reuse, Submission};
use crate::error::invalid;
use crate::pages::Pages;
use crate::{DeviceInfo, Kernel, Result};

/// The driver blocks a caller whose stream is full, with no deadline. This keeps submissions from piling up there.
const MAX_RUNNING: u64 = 64;

struct Cuda {
    context: Arc<Context>,
    builtins: Builtins,
    /// Also held by whoever submits.
    staging: Mutex<Staging>,
    info: DeviceInfo,
}

impl Cuda {
    fn new(context: Arc<Context>, info: DeviceInfo) -> Result<Self> {
        Ok(Self {
            builtins: Builtins::new(&context)?,
            staging: Staging::new(&context)?.into(),
            context,
            info,
        })
    }
}

impl Backend for Cuda {
    fn describe(&self) -> DeviceInfo {
        self.info.clone()
    }

    fn allocate(&self, size: u64, placement: Placement) -> Result<Handle> {
        let host = (placement == Placement::Host).then(|| Pages::zeroed(size)).transpose()?;
        Memory::new(&self.context, size, host.map(Arc::new)).map(Handle::new)
    }

    /// A range of addresses can be pinned only once, so a file gets a mapping for each import.
    fn import(&self, pages: &Arc<Pages>) -> Result<Handle> {
        let again = pages.file.as_ref().map(|file| file.try_clone().and_then(Pages::map)).transpose();
        let again = again.map_err(|cause| invalid!("cannot map the shared memory for CUDA: {cause}"))?;
        Memory::new(&self.context, pages.size() as u64, Some(again.map_or(pages.clone(), Arc::new)))
            .map(Handle::new)
    }

    fn load_code(&self, code: &[u8]) -> Result<Handle> {
        Module::load(&self.context, code).map(Handle::new)
    }

    fn load_program(&self, code: &Handle, kernel: &Kernel) -> Result<Handle> {
        code.get::<Module>().program(kernel).map(Handle::new)
    }

    fn encode(&self, _: Engine, reuse: Reuse, ops: &[Op]) -> Result<Handle> {
        Batch::new(&self.context, &self.builtins, reuse, ops).map(Handle::new)
    }

    fn update(&self, batch: &mut Handle, ops: &[Op], index: usize) -> Result<()> {
        batch.get_mut::<Batch>().update(&self.builtins, &ops[index], index)
    }

    fn submit(&self, work: Submission<'_>, deadline: Instant) -> Result<Mark> {
        let (context, _submitting) = (&self.context, self.staging.lock());
        context.finish(context.submitted().saturating_sub(MAX_RUNNING), deadline)?;
        let current = context.enter()?;
        // Between launches a kernel starts sooner than a copy engine, and fills the bus as well.
        let copy = |target, source, size| self.builtins.copy(target, source, size).start(context, &current);
        for region in work.flushes {
            copy(address(region), host_side(region).address(region.offset), region.size)?;
        }
        work.batch.iter().try_for_each(|batch| batch.get::<Batch>().start(context, &current))?;
        for region in work.invalidations {
            copy(host_side(region).address(region.offset), address(region), region.size)?;
        }
        Ok(Mark([context.signal(&current)?, 0]))
    }

    fn wait(&self, mark: Mark, deadline: Instant) -> Result<bool> {
        self.context.wait(mark.0[0], deadline)
    }

    fn reached(&self) -> Mark {
        Mark([self.context.reached(), 0])
    }

    fn upload(&self, target: &Region, bytes: &[u8], after: Mark, deadline: Instant) -> Result<Mark> {
        if target.allocation.placement == Placement::Host {
            // Running work may still read or write the host side.
            self.context.finish(after.0[0], deadline)?;
            self.store(target, bytes)?;
        }
        Ok(Mark([self.staging.lock().upload(address(target), bytes, deadline)?, 0]))
    }

    fn download(&self, source: &Region, bytes: &mut [u8], _: Mark, deadline: Instant) -> Result<()> {
        self.staging.lock().download(address(source), bytes, deadline)
    }

    fn store(&self, target: &Region, bytes: &[u8]) -> Result<()> {
        host_side(target).pages.store(target.offset as usize, bytes);
        Ok(())
    }

    fn load(&self, source: &Region, bytes: &mut [u8]) -> Result<()> {
        host_side(source).pages.load(source.offset as usize, bytes);
        Ok(())
    }
}
