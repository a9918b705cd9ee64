//! Ops, turned into steps that need nothing more than recording.

use std::collections::HashSet;
use std::sync::Arc;
use std::thread;

use parking_lot::Mutex;
use zerocopy::IntoBytes;

use super::program::Pipeline;
use super::{Copier, Gpu, Place, Program, memory};
use crate::Result;
use crate::backend::{Argument, Exec, Op, Region};
use crate::error::require;

const QUERIES_PER_SET: usize = wgpu::QUERY_SET_MAX_QUERIES as usize;
const QUERY_SIZE: u64 = wgpu::QUERY_SIZE as u64;

pub(super) enum Step {
    Dispatch {
        pipeline: wgpu::ComputePipeline,
        bindings: wgpu::BindGroup,
        groups: [u32; 3],
    },
    Copy {
        target: (wgpu::Buffer, u64),
        source: (wgpu::Buffer, u64),
        size: u64,
    },
    Stamp {
        set: wgpu::QuerySet,
        query: u32,
    },
    /// Moves queries to the start of a buffer.
    Resolve {
        set: wgpu::QuerySet,
        queries: std::ops::Range<u32>,
        buffer: wgpu::Buffer,
    },
}

impl Step {
    pub(super) fn dispatch<'a>(
        gpu: &Gpu,
        Pipeline { pipeline, layout }: &Pipeline,
        resources: impl IntoIterator<Item = wgpu::BindingResource<'a>>,
        groups: [u32; 3],
    ) -> Self {
        let entries: Vec<_> = (0..)
            .zip(resources)
            .map(|(binding, resource)| wgpu::BindGroupEntry { binding, resource })
            .collect();
        gpu.counters.lock().objects += 1;
        let bindings = gpu.device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout,
            entries: &entries,
        });
        Self::Dispatch { pipeline: pipeline.clone(), bindings, groups }
    }
}

/// Records steps, with each run of launches in one pass.
pub(super) fn record<'a>(encoder: &mut wgpu::CommandEncoder, steps: impl IntoIterator<Item = &'a Step>) {
    let mut steps = steps.into_iter().peekable();
    while let Some(first) = steps.next() {
        match first {
            Step::Dispatch { .. } => {
                let mut pass = encoder.begin_compute_pass(&Default::default());
                let mut next = Some(first);
                while let Some(Step::Dispatch { pipeline, bindings, groups: [x, y, z] }) = next {
                    pass.set_pipeline(pipeline);
                    pass.set_bind_group(0, bindings, &[]);
                    pass.dispatch_workgroups(*x, *y, *z);
                    next = steps.next_if(|step| matches!(step, Step::Dispatch { .. }));
                }
            }
            Step::Copy { target, source, size } => {
                encoder.copy_buffer_to_buffer(&source.0, source.1, &target.0, target.1, *size);
            }
            Step::Stamp { set, query } => {
                let timestamp_writes = Some(wgpu::ComputePassTimestampWrites {
                    query_set: set,
                    beginning_of_pass_write_index: None,
                    end_of_pass_write_index: Some(*query),
                });
                encoder.begin_compute_pass(&wgpu::ComputePassDescriptor { label: None, timestamp_writes });
            }
            Step::Resolve { set, queries, buffer } => {
                encoder.resolve_query_set(set, queries.clone(), buffer, 0)
            }
        }
    }
}

pub(super) struct Batch {
    /// The steps of each op.
    steps: Vec<Vec<Step>>,
    /// Each timestamp's op, and the steps that bring it alone to its target.
    deliveries: Vec<(usize, [Step; 2])>,
    /// The steps that bring all of them there at the end, which disturbs their times less.
    final_delivery: Vec<Step>,
    /// The allocations that timestamps go to, and whether another op touches one and so cannot wait for the end.
    stamped: HashSet<u64>,
    deliver_at_once: bool,
}

impl Batch {
    pub(super) fn new(gpu: &Gpu, copier: &Copier, ops: &[Op]) -> Result<Self> {
        compile_in_parallel(gpu, ops);
        let mut batch = Self {
            steps: ops.iter().map(|_| Vec::new()).collect(),
            deliveries: Vec::new(),
            final_delivery: Vec::new(),
            stamped: HashSet::new(),
            deliver_at_once: false,
        };
        let stamps = ops.iter().enumerate().filter_map(|(index, op)| match op {
            Op::Timestamp(target) => Some((index, target)),
            _ => None,
        });
        for stamps in stamps.collect::<Vec<_>>().chunks(QUERIES_PER_SET) {
            gpu.checked(0, || batch.add_stamps(gpu, stamps))?;
        }
        for (index, op) in ops.iter().enumerate() {
            batch.update(gpu, copier, op, index)?;
        }
        Ok(batch)
    }

    fn add_stamps(&mut self, gpu: &Gpu, stamps: &[(usize, &Region)]) {
        let count = stamps.len() as u32;
        let set = gpu.device.create_query_set(&wgpu::QuerySetDescriptor {
            label: None,
            ty: wgpu::QueryType::Timestamp,
            count,
        });
        let usage = wgpu::BufferUsages::QUERY_RESOLVE | wgpu::BufferUsages::COPY_SRC;
        let buffer = gpu.buffer(u64::from(count) * QUERY_SIZE, usage);
        let resolve = |queries| Step::Resolve { set: set.clone(), queries, buffer: buffer.clone() };
        self.final_delivery.push(resolve(0..count));
        for (query, &(index, target)) in (0..).zip(stamps) {
            let Place { buffer: to, offset } = Place::of(target);
            let copy = |from| Step::Copy {
                target: (to.clone(), offset),
                source: (buffer.clone(), from),
                size: QUERY_SIZE,
            };
            self.steps[index].push(Step::Stamp { set: set.clone(), query });
            self.deliveries.push((index, [resolve(query..query + 1), copy(0)]));
            self.final_delivery.push(copy(u64::from(query) * QUERY_SIZE));
            self.stamped.insert(target.allocation.base);
        }
    }

    pub(super) fn update(&mut self, gpu: &Gpu, copier: &Copier, op: &Op, index: usize) -> Result<()> {
        let mut steps = Vec::new();
        match op {
            Op::Exec(exec) => steps.push(launch(gpu, exec)?),
            Op::Copy { target, source } => gpu.checked(source.size, || {
                copier.plan(gpu, Place::of(target), Place::of(source), source.size, &mut steps);
            })?,
            // wgpu puts in barriers of its own.
            Op::Timestamp(_) | Op::Barrier | Op::MemoryBarrier => return Ok(()),
        }
        self.steps[index] = steps;
        op.for_each_region(|region, _| {
            self.deliver_at_once |= self.stamped.contains(&region.allocation.base)
        });
        Ok(())
    }

    pub(super) fn record(&self, encoder: &mut wgpu::CommandEncoder) {
        if !self.deliver_at_once {
            return record(encoder, self.steps.iter().flatten().chain(&self.final_delivery));
        }
        let mut done = 0;
        for (index, delivery) in &self.deliveries {
            record(encoder, self.steps[done..=*index].iter().flatten().chain(delivery));
            done = index + 1;
        }
        record(encoder, self.steps[done..].iter().flatten());
    }
}

fn regions(exec: &Exec) -> impl Iterator<Item = &Region> {
    exec.arguments.iter().filter_map(|argument| match argument {
        Argument::Memory(region) => Some(region),
        Argument::Scalar(_) => None,
    })
}

/// For each buffer argument, whether the launch writes anything in its allocation.
fn writable(exec: &Exec) -> Vec<bool> {
    let accesses = exec.program.kernel.params.iter().filter_map(|param| param.access());
    let written: Vec<_> = regions(exec).zip(accesses).filter(|(_, access)| access.writes()).collect();
    let is_written =
        |region: &Region| written.iter().any(|(other, _)| Arc::ptr_eq(&other.allocation, &region.allocation));
    regions(exec).map(is_written).collect()
}

fn launch(gpu: &Gpu, exec: &Exec) -> Result<Step> {
    let (name, limit) = (exec.name(), gpu.limits.max_storage_buffer_binding_size);
    for Region { size, .. } in regions(exec) {
        require!(
            *size <= limit,
            "kernel {name:?} is given {size} bytes in one argument; the limit is {limit}"
        );
    }
    let pipeline = exec.program.handle.get::<Program>().pipeline(gpu, &writable(exec))?;
    let scalars = exec.arguments.iter().filter_map(|argument| match argument {
        Argument::Scalar(bits) => Some(*bits),
        Argument::Memory(_) => None,
    });
    let mut scalars: Vec<_> = scalars.collect();
    scalars.resize(scalars.len().next_multiple_of(4), 0);
    gpu.checked(0, || {
        let uniform =
            (!scalars.is_empty()).then(|| gpu.buffer_with(scalars.as_bytes(), wgpu::BufferUsages::UNIFORM));
        let buffers =
            regions(exec).map(|region| memory::binding(Place::of(region).buffer, region.offset, region.size));
        Step::dispatch(
            gpu,
            &pipeline,
            buffers.chain(uniform.iter().map(wgpu::Buffer::as_entire_binding)),
            exec.groups,
        )
    })
}

/// Drivers take tens of milliseconds over a pipeline. An error stays with its program until a launch asks.
fn compile_in_parallel(gpu: &Gpu, ops: &[Op]) {
    let launches = ops.iter().filter_map(|op| match op {
        Op::Exec(exec) => Some((exec.program.handle.get::<Program>(), writable(exec))),
        _ => None,
    });
    let missing: Vec<_> = launches.filter(|(program, writable)| !program.is_compiled(writable)).collect();
    if missing.len() < 2 {
        return;
    }
    let threads = thread::available_parallelism().map_or(1, usize::from).min(missing.len());
    let missing = Mutex::new(missing);
    let next = || missing.lock().pop();
    thread::scope(|scope| {
        for _ in 0..threads {
            scope.spawn(|| {
                std::iter::from_fn(next).for_each(|(program, writable)| _ = program.pipeline(gpu, &writable))
            });
        }
    });
}
