//! Encodes a recording's commands. A *leg* is a run of them on one device, so most recordings have one.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use super::inputs::Feed;
use super::memory::Memory;
use crate::recording::{Binding, Command, Role, Span};
use crate::{Arg, BoundQueue, Device, HostBuffer, Operand, Queue, Recording, Result, Signal, Slot};

/// The encoded commands of a frame.
pub(super) struct Legs {
    pub(super) queues: Vec<BoundQueue>,
    /// Rises by one with each leg of each frame.
    pub(super) progress: Signal,
    /// The value of `progress` once all submitted legs have finished.
    pub(super) submitted: u64,
    pub(super) barriers: usize,
    steps: Steps,
}

/// The slots that each leg has.
struct Steps {
    gate: Slot<Signal>,
    opens_at: Slot<u64>,
    before: Slot<u64>,
    after: Slot<u64>,
}

struct Encoder {
    legs: Legs,
    open: (Device, Queue),
}

impl Legs {
    pub(super) fn new(
        devices: &[&Device],
        recording: &Recording,
        memory: &Memory,
        feeds: &mut [Feed],
    ) -> Result<Self> {
        let progress = Signal::new(0);
        let steps = Steps {
            gate: Slot::new(progress.clone()),
            opens_at: Slot::new(0),
            before: Slot::new(0),
            after: Slot::new(0),
        };
        let legs = Self { queues: Vec::new(), progress, submitted: 0, barriers: 0, steps };
        let mut first = legs.start(devices[0]);
        first.wait(&legs.steps.gate, &legs.steps.opens_at);
        let mut encoder = Encoder { legs, open: (devices[0].clone(), first) };

        for feed in &mut *feeds {
            encoder.on(feed.buffer.device())?.flush(&feed.slot);
            feed.leg = encoder.legs.queues.len();
        }
        let view = |span: &Span| memory.buffer(span.buffer).view(span.offset, span.size);
        let inputs = recording.with_role(Role::Input).map(|(buffer, _)| buffer);
        let mut feeds: HashMap<_, _> = inputs.zip(feeds).collect();
        let mut programs = HashMap::new();
        for command in &recording.commands {
            match command {
                Command::Exec { label, device, kernel, groups, arguments } => {
                    let program = match programs.entry((*device, *kernel)) {
                        Entry::Occupied(known) => known.into_mut(),
                        Entry::Vacant(new) => {
                            new.insert(devices[*device].program(&recording.kernels[*kernel])?)
                        }
                    };
                    encoder.on(devices[*device])?;
                    let arguments = arguments.iter().map(|argument| match argument {
                        Binding::Span(span) => Ok(match feeds.get_mut(&span.buffer) {
                            Some(feed) => Arg::from(&feed.reader(encoder.legs.queues.len(), *span)?),
                            None => Arg::from(&view(span)?),
                        }),
                        Binding::Scalar(bits) => Ok(Arg::from(*bits)),
                    });
                    let arguments = arguments.collect::<Result<Vec<_>>>()?;
                    encoder.open.1.label(label.clone()).exec(program, groups, arguments)
                }
                Command::Copy { target, source } => {
                    let target = view(target)?;
                    encoder.on(target.device())?;
                    let source: Operand<_> = match feeds.get_mut(&source.buffer).filter(|_| source.size > 0) {
                        Some(feed) if feed.buffer.device() == target.device() => {
                            (&feed.reader(encoder.legs.queues.len(), *source)?).into()
                        }
                        feed => {
                            feed.into_iter().for_each(|feed| feed.crosses = true);
                            view(source)?.into()
                        }
                    };
                    encoder.open.1.copy(target, source)
                }
                Command::MemoryBarrier => encoder.open.1.memory_barrier(),
            };
        }
        for arena in &memory.outputs {
            encoder.on(arena.device())?.invalidate(HostBuffer(arena.clone()));
        }
        encoder.close()?;
        Ok(encoder.legs)
    }

    fn start(&self, device: &Device) -> Queue {
        let mut queue = device.queue();
        queue.wait(&self.progress, &self.steps.before);
        queue
    }

    /// Submits a frame, which starts once `gate` has reached its value.
    pub(super) fn submit(&mut self, gate: Option<(&Signal, u64)>) -> Result<()> {
        let Steps { gate: gate_slot, opens_at, before, after } = &self.steps;
        let (gate, value) = gate.unwrap_or((&self.progress, 0));
        self.queues[0].set(gate_slot, gate.clone())?.set(opens_at, value)?;
        for queue in &mut self.queues {
            queue.set(before, self.submitted)?.set(after, self.submitted + 1)?.submit()?;
            self.submitted += 1;
        }
        Ok(())
    }
}

impl Encoder {
    /// The queue for the next command on `device`.
    fn on(&mut self, device: &Device) -> Result<&mut Queue> {
        if *device != self.open.0 {
            self.close()?;
            self.open = (device.clone(), self.legs.start(device));
        }
        Ok(&mut self.open.1)
    }

    fn close(&mut self) -> Result<()> {
        let queue = self.open.1.signal(&self.legs.progress, &self.legs.steps.after);
        self.legs.barriers += queue.barriers();
        self.legs.queues.push(queue.bind()?);
        Ok(())
    }
}
