//! Ops, turned into steps that need nothing more than enqueuing.

use std::sync::Arc;

use parking_lot::Mutex;

use super::driver::{self, Event, Function, Object, Queue, Value};
use super::memory::place;
use super::mirror::{self, Image, Mirror};
use super::{Gpu, Program};
use crate::backend::{Argument, Exec, Op, Region};
use crate::error::{invalid, require};
use crate::ranges::overlap;
use crate::{Error, Param, Result};

/// A step for each op. The worker shares it while it runs.
#[derive(Clone)]
pub(super) struct Batch(Arc<Mutex<Vec<Step>>>);

enum Step {
    Launch(Launch),
    Copy {
        target: Region,
        source: Region,
    },
    Stamp(Region),
    /// The queue runs in order.
    Barrier,
}

struct Launch {
    /// Its own, with the arguments set.
    function: Function,
    threads: [usize; 3],
    workgroup: [usize; 3],
    views: Vec<View>,
}

/// A range as one launch sees it.
struct View {
    /// Declared first, so that a part is released before its buffer.
    access: Access,
    region: Region,
    image: Image,
    written: bool,
}

enum Access {
    Part(Object),
    Mirror(Arc<Mirror>),
}

impl Batch {
    pub(super) fn new(gpu: &Gpu, ops: &[Op]) -> Result<Self> {
        let steps = ops.iter().map(|op| Step::new(gpu, op)).collect::<Result<_>>()?;
        Ok(Self(Arc::new(Mutex::new(steps))))
    }

    pub(super) fn update(&self, gpu: &Gpu, op: &Op, index: usize) -> Result<()> {
        self.0.lock()[index] = Step::new(gpu, op)?;
        Ok(())
    }

    /// Runs it, and blocks until it has ended.
    pub(super) fn run(&self, queue: &Queue) -> driver::Result<()> {
        let (steps, mut stamps) = (self.0.lock(), Stamps::default());
        for step in &*steps {
            match step {
                Step::Launch(launch) => {
                    stamps.deliver_before(queue, launch.views.iter().map(|view| &view.region))?;
                    launch.enqueue(queue)?;
                }
                Step::Copy { target, source } => {
                    stamps.deliver_before(queue, [target, source])?;
                    queue.copy(place(target), place(source), source.size as usize)?;
                    mirror::changed(target);
                }
                Step::Stamp(target) => stamps.take(queue, target)?,
                Step::Barrier => {}
            }
        }
        stamps.deliver(queue)?;
        queue.finish()
    }
}

impl Step {
    fn new(gpu: &Gpu, op: &Op) -> Result<Self> {
        Ok(match op {
            Op::Exec(exec) => Self::Launch(Launch::new(gpu, exec)?),
            Op::Copy { target, source } => Self::Copy { target: target.clone(), source: source.clone() },
            Op::Timestamp(target) => Self::Stamp(target.clone()),
            Op::Barrier | Op::MemoryBarrier => Self::Barrier,
        })
    }
}

impl Launch {
    /// Whatever the driver would refuse at the launch is refused here, since there it would end the device.
    fn new(gpu: &Gpu, exec: &Exec) -> Result<Self> {
        let (kernel, program) = (&exec.program.kernel, exec.program.handle.get::<Program>());
        let (name, mut function, mut views) = (&kernel.entry, program.function(&kernel.entry)?, Vec::new());
        let mut local_bytes = function.demands(gpu.traits.device)?.local_bytes;
        for (index, (argument, declaration)) in exec.arguments.iter().zip(&program.declarations).enumerate() {
            let value = match (kernel.params[index], argument) {
                (Param::Image { access, layout }, Argument::Memory(region)) => {
                    let image = declaration.shape().map(|shape| (shape, layout));
                    let (region, written) =
                        (region.view(0, layout.size())?, access.writes() && !declaration.read_only);
                    Value::Object(View::find(gpu, &mut views, region, image, written)?)
                }
                // There are no empty sub-buffers.
                (_, Argument::Memory(region)) if region.size == 0 => Value::Object(place(region).0),
                (param, Argument::Memory(region)) => {
                    Value::Object(View::find(gpu, &mut views, region.clone(), None, param != Param::READ)?)
                }
                (Param::Null, _) => Value::Null,
                (Param::Short, &Argument::Scalar(bits)) => Value::Short(bits as u16),
                (Param::Local, &Argument::Scalar(size)) => {
                    local_bytes += u64::from(size);
                    Value::Local(size as usize)
                }
                (_, &Argument::Scalar(bits)) => Value::Word(bits),
            };
            let ty = &declaration.type_name;
            let refused =
                |failure| invalid!("argument {index} of kernel {name:?} does not suit its {ty}: {failure}");
            function.set(index, value).map_err(refused)?;
        }
        let limit = gpu.traits.local_bytes;
        require!(
            local_bytes <= limit,
            "kernel {name:?} has {local_bytes} bytes of local memory; the limit is {limit}"
        );
        if views
            .iter()
            .enumerate()
            .any(|(index, view)| views[..index].iter().any(|other| view.clobbers(other)))
        {
            let problem =
                "writes two arguments that overlap, and one is an image or not aligned for the device";
            return Err(Error::Unsupported(format!("kernel {name:?} {problem}")));
        }
        let workgroup = kernel.workgroup.map(|side| side as usize);
        let threads = [0, 1, 2].map(|axis| exec.groups[axis] as usize * workgroup[axis]);
        Ok(Self { function, threads, workgroup, views })
    }

    fn enqueue(&self, queue: &Queue) -> driver::Result<()> {
        for view in &self.views {
            if let Access::Mirror(mirror) = &view.access {
                mirror.refresh(queue)?;
            }
        }
        queue.launch(&self.function, &self.threads, &self.workgroup)?;
        self.views.iter().filter(|view| view.written).try_for_each(|view| match &view.access {
            Access::Mirror(mirror) => mirror.save(queue),
            Access::Part(_) => {
                mirror::changed(&view.region);
                Ok(())
            }
        })
    }
}

impl View {
    /// The object for an argument. Equal arguments share one, since OpenCL keeps no two objects in step.
    fn find<'v>(
        gpu: &Gpu,
        views: &'v mut Vec<Self>,
        region: Region,
        image: Image,
        written: bool,
    ) -> Result<&'v Object> {
        let known = views
            .iter()
            .position(|view| view.region.addresses() == region.addresses() && view.image == image);
        let index = known.unwrap_or(views.len());
        if known.is_none() {
            let access = match image.is_none() && region.offset.is_multiple_of(gpu.traits.alignment) {
                true => place(&region).0.part(region.range()).map(Access::Part),
                false => Mirror::of(gpu, &region, image).map(Access::Mirror),
            };
            let access = access.map_err(|failure| failure.of_allocating(region.size))?;
            views.push(Self { access, region, image, written });
        }
        views[index].written |= written;
        Ok(match &views[index].access {
            Access::Part(part) => part,
            Access::Mirror(mirror) => &mirror.object,
        })
    }

    /// Whether saving a mirror could undo what the kernel wrote through the other view.
    fn clobbers(&self, other: &Self) -> bool {
        let mirrored = [self, other].iter().any(|view| matches!(view.access, Access::Mirror(_)));
        mirrored
            && self.written
            && other.written
            && overlap(&self.region.addresses(), &other.region.addresses())
    }
}

/// Timestamps that are not in their targets yet.
///
/// Only the host can read OpenCL's clock, from a command that has ended. Waiting for that disturbs the times,
/// so it is put off until something needs a target.
#[derive(Default)]
struct Stamps<'b> {
    taken: Vec<(Event, &'b Region)>,
    /// The allocations of their targets.
    bases: std::collections::BTreeSet<u64>,
}

impl<'b> Stamps<'b> {
    /// Times a small command. Some drivers give no time for a marker.
    fn take(&mut self, queue: &Queue, target: &'b Region) -> driver::Result<()> {
        self.taken.push((store(queue, target, 0)?, target));
        self.bases.insert(target.allocation.base);
        Ok(())
    }

    fn deliver_before<'r>(
        &mut self,
        queue: &Queue,
        used: impl IntoIterator<Item = &'r Region>,
    ) -> driver::Result<()> {
        let needed = used.into_iter().any(|region| self.bases.contains(&region.allocation.base));
        if needed { self.deliver(queue) } else { Ok(()) }
    }

    fn deliver(&mut self, queue: &Queue) -> driver::Result<()> {
        if !self.taken.is_empty() {
            queue.finish()?;
        }
        self.bases.clear();
        self.taken.drain(..).try_for_each(|(event, target)| store(queue, target, event.end()?).map(drop))
    }
}

fn store(queue: &Queue, target: &Region, ticks: u64) -> driver::Result<Event> {
    mirror::changed(target);
    queue.fill(place(target), size_of::<u64>(), &ticks.to_le_bytes())
}
