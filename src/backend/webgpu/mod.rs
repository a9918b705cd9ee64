//! Any GPU that wgpu reaches through Vulkan, Metal or Direct3D.
//!
//! WebGPU has one queue, orders all work on it, and cannot resubmit a command buffer. So a batch is a list
//! of ready pipelines and bind groups, from which each submission records one command buffer.

mod adapter;
mod batch;
mod copy;
mod extras;
mod memory;
mod program;
mod spirv;
mod timeline;

use std::sync::Arc;
use std::time::Instant;

use adapter::Gpu;
pub(super) use adapter::{list, open};
use batch::{Batch, Step};
use copy::{Copier, Place};
use memory::Memory;
use program::{Module, Program};
use timeline::{Readback, Timeline};

use super::host_side::HostSide;
use super::{Backend, Engine, Handle, Mark, Op, Placement, Region, Reuse, Submission};
use crate::pages::Pages;
use crate::{DeviceInfo, Error, Kernel, Result};

/// A download goes in pieces that share one staging buffer, since fresh pages cost more than the copy.
const PIECE: usize = 8 << 20;

struct WebGpu {
    gpu: Gpu,
    copier: Copier,
    timeline: Timeline,
}

impl WebGpu {
    /// Writes `bytes` before the next command buffer, or through steps that are to start it.
    fn write(&self, target: &Region, bytes: &[u8], steps: &mut Vec<Step>) {
        let target = Place::of(target);
        if (target.offset | bytes.len() as u64).is_multiple_of(wgpu::COPY_BUFFER_ALIGNMENT) {
            return self.gpu.queue.write_buffer(target.buffer, target.offset, bytes);
        }
        let source = self.gpu.buffer_with(bytes, memory::USAGE);
        self.copier.plan(&self.gpu, target, Place { buffer: &source, offset: 0 }, bytes.len() as u64, steps);
    }

    /// Submits the command buffer that `record` fills.
    fn run(
        &self,
        deadline: Instant,
        record: impl FnOnce(&mut wgpu::CommandEncoder) -> Vec<Readback>,
    ) -> Result<Mark> {
        self.timeline.make_room(&self.gpu, deadline)?;
        let (index, readbacks) = self.gpu.checked(0, || {
            let mut encoder = self.gpu.device.create_command_encoder(&Default::default());
            let readbacks = record(&mut encoder);
            self.gpu.counters.lock().submits += 1;
            (self.gpu.queue.submit([encoder.finish()]), readbacks)
        })?;
        let index = index.ok_or_else(|| lost("WebGPU dropped a submission".into()))?;
        Ok(Mark([self.timeline.push(index, readbacks), 0]))
    }
}

impl Backend for WebGpu {
    fn describe(&self) -> DeviceInfo {
        self.gpu.describe()
    }

    fn counters(&self) -> crate::Counters {
        *self.gpu.counters.lock()
    }

    fn allocate(&self, size: u64, placement: Placement) -> Result<Handle> {
        let host = HostSide::zeroed(if placement == Placement::Host { size } else { 0 })?;
        Memory::new(&self.gpu, size, host).map(Handle::new)
    }

    fn import(&self, pages: &Arc<Pages>) -> Result<Handle> {
        Memory::new(&self.gpu, pages.size() as u64, HostSide::Shared(pages.clone())).map(Handle::new)
    }

    fn load_code(&self, code: &[u8]) -> Result<Handle> {
        Module::parse(code).map(Handle::new)
    }

    fn load_program(&self, code: &Handle, kernel: &Kernel) -> Result<Handle> {
        Program::new(&self.gpu, code.get(), kernel).map(Handle::new)
    }

    fn encode(&self, _: Engine, _: Reuse, ops: &[Op]) -> Result<Handle> {
        Batch::new(&self.gpu, &self.copier, ops).map(Handle::new)
    }

    fn update(&self, batch: &mut Handle, ops: &[Op], index: usize) -> Result<()> {
        batch.get_mut::<Batch>().update(&self.gpu, &self.copier, &ops[index], index)
    }

    fn submit(&self, work: Submission<'_>, deadline: Instant) -> Result<Mark> {
        self.run(deadline, |encoder| {
            let mut steps = Vec::new();
            for region in work.flushes {
                memory::host_side(region).send(region, |bytes| self.write(region, bytes, &mut steps));
            }
            batch::record(encoder, &steps);
            if let Some(batch) = work.batch {
                batch.get::<Batch>().record(encoder);
            }
            let readback = |region: &Region| {
                let target = (memory::host_side(region).clone(), region.offset as usize);
                self.timeline.read_back(&self.gpu, encoder, region, target)
            };
            work.invalidations.iter().map(readback).collect()
        })
    }

    fn wait(&self, mark: Mark, deadline: Instant) -> Result<bool> {
        self.timeline.wait(&self.gpu, mark.0[0], deadline)
    }

    fn reached(&self) -> Mark {
        Mark([self.timeline.reached(), 0])
    }

    fn upload(&self, target: &Region, bytes: &[u8], after: Mark, deadline: Instant) -> Result<Mark> {
        if target.allocation.placement == Placement::Host {
            // An earlier invalidation must not land on top of these bytes.
            self.timeline.finish(&self.gpu, after.0[0], deadline)?;
            self.store(target, bytes)?;
        }
        self.run(deadline, |encoder| {
            let mut steps = Vec::new();
            self.write(target, bytes, &mut steps);
            batch::record(encoder, &steps);
            Vec::new()
        })
    }

    fn download(&self, source: &Region, bytes: &mut [u8], _: Mark, deadline: Instant) -> Result<()> {
        let target = Arc::new(HostSide::zeroed(source.size.min(PIECE as u64))?);
        for (offset, piece) in (0..).step_by(PIECE).zip(bytes.chunks_mut(PIECE)) {
            let source = source.view(offset, piece.len() as u64)?;
            let read = |encoder: &mut _| {
                vec![self.timeline.read_back(&self.gpu, encoder, &source, (target.clone(), 0))]
            };
            self.timeline.finish(&self.gpu, self.run(deadline, read)?.0[0], deadline)?;
            target.load(0, piece);
        }
        Ok(())
    }

    fn store(&self, target: &Region, bytes: &[u8]) -> Result<()> {
        memory::host_side(target).store(target.offset as usize, bytes);
        Ok(())
    }

    fn load(&self, source: &Region, bytes: &mut [u8]) -> Result<()> {
        memory::host_side(source).load(source.offset as usize, bytes);
        Ok(())
    }
}

/// The error and all its causes, on one line.
fn explain(error: &dyn std::error::Error) -> String {
    let causes: Vec<_> =
        std::iter::successors(Some(error), |error| error.source()).map(|e| e.to_string()).collect();
    causes.join(": ").split_whitespace().collect::<Vec<_>>().join(" ")
}

fn lost(detail: String) -> Error {
    Error::Fault { kind: crate::FaultKind::Reset, detail }
}
