//! Copies. WebGPU's own move only whole words between two different buffers.

use std::sync::OnceLock;

use zerocopy::IntoBytes;

use super::program::Pipeline;
use super::{Gpu, Memory, Step, memory};
use crate::ALIGNMENT;
use crate::backend::Region;

/// One launch copies this much, which is within every adapter's limits on bindings and workgroups.
const CHUNK: u64 = 32 << 20;
const BYTES_PER_GROUP: u64 = 256 * 4;

#[derive(Clone, Copy)]
pub(super) struct Place<'a> {
    pub(super) buffer: &'a wgpu::Buffer,
    pub(super) offset: u64,
}

impl<'a> Place<'a> {
    pub(super) fn of(region: &'a Region) -> Self {
        Self { buffer: &region.memory::<Memory>().buffer, offset: region.offset }
    }
}

/// Holds the kernel that copies odd bytes, once one is needed.
#[derive(Default)]
pub(super) struct Copier(OnceLock<Pipeline>);

impl Copier {
    /// Appends the steps of a copy.
    pub(super) fn plan(
        &self,
        gpu: &Gpu,
        target: Place<'_>,
        source: Place<'_>,
        size: u64,
        steps: &mut Vec<Step>,
    ) {
        if target.buffer == source.buffer {
            let words = memory::words(source.offset, size);
            let between = Place { buffer: &gpu.buffer(words.end - words.start, memory::USAGE), offset: 0 };
            self.plan(gpu, between, Place { offset: words.start, ..source }, words.end - words.start, steps);
            self.plan(gpu, target, Place { offset: source.offset - words.start, ..between }, size, steps);
        } else if (target.offset | source.offset | size).is_multiple_of(wgpu::COPY_BUFFER_ALIGNMENT) {
            let own = |place: Place<'_>| (place.buffer.clone(), place.offset);
            steps.push(Step::Copy { target: own(target), source: own(source), size });
        } else {
            steps.extend((0..size).step_by(CHUNK as usize).map(|done| {
                let ends = [target, source].map(|place| Place { offset: place.offset + done, ..place });
                self.launch(gpu, ends, CHUNK.min(size - done))
            }));
        }
    }

    fn launch(&self, gpu: &Gpu, ends: [Place<'_>; 2], size: u64) -> Step {
        let pipeline = self.0.get_or_init(|| {
            gpu.counters.lock().objects += 1;
            let pipeline = gpu.device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
                label: None,
                layout: None,
                module: &gpu.device.create_shader_module(wgpu::include_wgsl!("copy.wgsl")),
                entry_point: None,
                compilation_options: Default::default(),
                cache: None,
            });
            Pipeline { layout: pipeline.get_bind_group_layout(0), pipeline }
        });
        let starts = ends.map(|place| place.offset % ALIGNMENT);
        let span = [starts[0] as u32, starts[1] as u32, size as u32, 0];
        let span = gpu.buffer_with(span.as_bytes(), wgpu::BufferUsages::UNIFORM);
        let bind = |end: usize| {
            memory::binding(ends[end].buffer, ends[end].offset - starts[end], starts[end] + size)
        };
        let groups = (size + 3).div_ceil(BYTES_PER_GROUP) as u32;
        Step::dispatch(gpu, pipeline, [bind(0), bind(1), span.as_entire_binding()], [groups, 1, 1])
    }
}
