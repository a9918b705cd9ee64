//! Runs a recording, frame after frame.

mod inputs;
mod legs;
mod memory;
mod packing;
mod upload;
mod watch;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use inputs::Feed;
use legs::Legs;
use memory::Memory;
use watch::Interrupt;
pub use watch::Watch;

use crate::error::require;
use crate::ranges::overlap;
use crate::recording::{Blob, Role, Storage};
use crate::{Buffer, Device, Error, HostBuffer, Port, Recording, Result, Signal};

/// A recording that is loaded on a device and encoded in its packets.
///
/// A frame is one submission and one wait, and allocates nothing. An input keeps its value until it is set again.
pub struct Replay {
    legs: Legs,
    inputs: Ports<Feed>,
    input_order: Vec<usize>,
    outputs: Ports<HostBuffer>,
    states: Ports<(Buffer, Option<Arc<Vec<u8>>>)>,
    scratch_size: u64,
    live_size: u64,
    interrupt: Option<Interrupt>,
    /// The longest timeout of its devices.
    timeout: Duration,
}

/// The ports of one role, with what the replay keeps for each.
struct Ports<T> {
    role: Role,
    ports: Vec<Port>,
    items: Vec<T>,
    by_name: BTreeMap<String, usize>,
}

impl<T> Ports<T> {
    fn new(recording: &Recording, role: Role, item: impl Fn(usize) -> Result<T>) -> Result<Self> {
        let ports: Vec<_> =
            recording.with_role(role).filter_map(|(_, storage)| storage.port.clone()).collect();
        let items = recording.with_role(role).map(|(index, _)| item(index)).collect::<Result<_>>()?;
        let by_name = ports.iter().enumerate().map(|(index, port)| (port.name.clone(), index)).collect();
        Ok(Self { role, ports, items, by_name })
    }

    fn find(&self, name: &str) -> Result<usize> {
        self.by_name
            .get(name)
            .copied()
            .ok_or_else(|| Error::unknown(self.role.name(), name, self.ports.iter().map(|port| &port.name)))
    }

    fn find_sized(&self, name: &str, size: usize) -> Result<usize> {
        let index = self.find(name)?;
        let (role, ty) = (self.role.name(), &self.ports[index].ty);
        require!(ty.size() == size, "{role} {name:?} is {ty}, of {} bytes, not {size}", ty.size());
        Ok(index)
    }
}

impl Replay {
    /// Allocates the recording's memory, uploads its constants and encodes its commands.
    pub fn new(device: &Device, recording: &Recording) -> Result<Self> {
        Self::load(&[device], recording, &Watch::default())
    }

    /// As [`Self::new`], under a watch and on a device for each of the recording's targets.
    pub fn load(devices: &[&Device], recording: &Recording, watch: &Watch) -> Result<Self> {
        Self::with_states(devices, recording, watch, Vec::new())
    }

    /// Loads another recording on `device`. Each of its states is the memory of this replay's state of that
    /// name. Order the frames of the two with [`Self::submit_after`], or by waiting.
    pub fn sibling(&self, device: &Device, recording: &Recording) -> Result<Self> {
        let share = |(index, storage): (usize, &Storage)| {
            let name = &storage.port.as_ref().expect("a state has a port").name;
            Ok((index, self.states.items[self.states.find_sized(name, storage.size as usize)?].0.clone()))
        };
        let states = recording.with_role(Role::State).map(share).collect::<Result<_>>()?;
        let mut watch = Watch::default();
        watch.interrupt = self.interrupt.clone();
        Self::with_states(&[device], recording, &watch, states)
    }

    /// `states` are the buffers that already have memory.
    fn with_states(
        devices: &[&Device],
        recording: &Recording,
        watch: &Watch,
        states: Vec<(usize, Buffer)>,
    ) -> Result<Self> {
        let (wanted, given) = (recording.targets.len(), devices.len());
        require!(given == wanted, "the recording is for {wanted} device(s), but was given {given}");
        for (device, &target) in devices.iter().zip(&recording.targets) {
            let (name, runs) = (device.name(), device.target());
            require!(runs == target, "the recording was compiled for {target}, but {name} runs {runs}");
        }
        let memory = Memory::new(devices, recording, watch, states)?;
        let buffer = |index| memory.buffer(index).clone();
        let mut inputs = Ports::new(recording, Role::Input, |index| Feed::new(memory.buffer(index)))?;
        Ok(Self {
            legs: Legs::new(devices, recording, &memory, &mut inputs.items)?,
            input_order: inputs::order(&inputs.items),
            inputs,
            outputs: Ports::new(recording, Role::Output, |index| Ok(HostBuffer(buffer(index))))?,
            states: Ports::new(recording, Role::State, |index| {
                Ok((buffer(index), recording.buffers[index].contents.as_ref().map(Blob::bytes).transpose()?))
            })?,
            scratch_size: memory.scratch_size,
            live_size: memory.live_size,
            interrupt: watch.interrupt.clone(),
            timeout: devices.iter().map(|device| device.timeout()).max().unwrap_or_default(),
        })
    }

    /// Its inputs, in order.
    pub fn inputs(&self) -> &[Port] {
        &self.inputs.ports
    }

    /// Its outputs, in order.
    pub fn outputs(&self) -> &[Port] {
        &self.outputs.ports
    }

    /// What it keeps on the GPU from one frame to the next.
    pub fn states(&self) -> &[Port] {
        &self.states.ports
    }

    /// The GPU memory that its scratch buffers share, in bytes.
    pub fn scratch_size(&self) -> u64 {
        self.scratch_size
    }

    /// The most bytes of scratch that are live at once, which [`Self::scratch_size`] cannot go below.
    pub fn live_size(&self) -> u64 {
        self.live_size
    }

    /// The barriers of one frame.
    pub fn barriers(&self) -> usize {
        self.legs.barriers
    }

    /// Gives an input its bytes for later frames, once the running frame has finished.
    pub fn set_input(&mut self, name: &str, bytes: &[u8]) -> Result<()> {
        self.inputs.find_sized(name, bytes.len())?;
        self.input_in_place(name)?.store(0, bytes)
    }

    /// The host buffer of an input, once the running frame has finished. The next frame uploads all of it, so
    /// storing only the parts that have changed saves a copy of the rest.
    pub fn input_in_place(&mut self, name: &str) -> Result<&HostBuffer> {
        let index = self.inputs.find(name)?;
        self.wait()?;
        let feed = &mut self.inputs.items[index];
        feed.point(&mut self.legs.queues, None)?;
        (feed.provided, feed.changed) = (true, true);
        Ok(&feed.buffer)
    }

    /// Has later frames read an input from the start of `buffer`, until it is set or lent again.
    ///
    /// Only the words that hold its address are rewritten. Flush a host buffer before the frame starts.
    pub fn lend_input(&mut self, name: &str, buffer: &Buffer) -> Result<()> {
        let index = self.inputs.find(name)?;
        let feed = &mut self.inputs.items[index];
        let (device, needed, size) = (feed.buffer.device(), feed.buffer.size(), buffer.size());
        require!(buffer.device() == device, "input {name:?} was lent a buffer of another device");
        require!(size >= needed, "input {name:?} has {needed} bytes, but was lent {size}");
        require!(!feed.crosses, "input {name:?} is copied to another device, so it cannot be lent a buffer");
        let (offset, alignment) = (buffer.region.offset, device.info().argument_alignment);
        require!(
            offset.is_multiple_of(alignment),
            "input {name:?} was lent a view at offset {offset}, which is no multiple of {alignment}"
        );
        let outputs = self.outputs.items.iter().map(|output| &output.0);
        let mut written = outputs.chain(self.states.items.iter().map(|(state, _)| state));
        require!(
            !written.any(|own| overlap(&own.region.addresses(), &buffer.region.addresses())),
            "input {name:?} was lent memory that the replay writes"
        );
        feed.point(&mut self.legs.queues, Some(buffer))?;
        (feed.provided, feed.changed) = (true, false);
        Ok(())
    }

    /// Starts a frame without waiting for it.
    pub fn submit(&mut self) -> Result<()> {
        self.start(None)
    }

    /// Starts a frame once `signal` has reached `value`, as when other work fills an [`Self::input_buffer`].
    pub fn submit_after(&mut self, signal: &Signal, value: u64) -> Result<()> {
        self.start(Some((signal, value)))
    }

    fn start(&mut self, gate: Option<(&Signal, u64)>) -> Result<()> {
        let Ports { ports, items: feeds, .. } = &mut self.inputs;
        let missing =
            ports.iter().zip(&*feeds).filter(|(_, feed)| !feed.provided).map(|(port, _)| &port.name);
        let missing: Vec<_> = missing.collect();
        require!(missing.is_empty(), "these inputs were never set: {missing:?}");
        let queues = &mut self.legs.queues;
        inputs::plan_flushes(feeds, &self.input_order, |feed, range| {
            queues[feed.leg].set(&feed.slot, range).map(drop)
        })?;
        self.legs.submit(gate)?;
        feeds.iter_mut().for_each(|feed| feed.changed = false);
        Ok(())
    }

    /// Waits for the submitted frames.
    pub fn wait(&self) -> Result<()> {
        const SLICE: Duration = Duration::from_millis(100);
        let (signal, value) = self.finished();
        let Some(interrupted) = &self.interrupt else { return signal.wait(value) };
        let start = Instant::now();
        loop {
            match signal.wait_for(value, SLICE.min(self.timeout)) {
                Err(Error::Timeout { what, .. }) if start.elapsed() >= self.timeout => {
                    return Err(Error::Timeout { what, after: self.timeout });
                }
                Err(Error::Timeout { .. }) if interrupted() => return Err(Error::Cancelled),
                Err(Error::Timeout { .. }) => {}
                outcome => return outcome,
            }
        }
    }

    /// Runs a frame, and waits for it.
    pub fn run(&mut self) -> Result<()> {
        self.submit()?;
        self.wait()
    }

    /// A signal, and the value that it has once the submitted frames have finished. Do not set it.
    pub fn finished(&self) -> (&Signal, u64) {
        (&self.legs.progress, self.legs.submitted)
    }

    /// Waits for the submitted frames, and copies an output of the last into `bytes`.
    pub fn read_output(&self, name: &str, bytes: &mut [u8]) -> Result<()> {
        let index = self.outputs.find_sized(name, bytes.len())?;
        require!(self.legs.submitted > 0, "output {name:?} has no value until a frame has run");
        self.wait()?;
        self.outputs.items[index].load(0, bytes)
    }

    /// Waits for the submitted frames, and gives an output of the last.
    pub fn output(&self, name: &str) -> Result<Vec<u8>> {
        let mut bytes = vec![0; self.outputs.ports[self.outputs.find(name)?].ty.size()];
        self.read_output(name, &mut bytes)?;
        Ok(bytes)
    }

    /// The GPU memory of an input, for other work to fill in place of [`Self::set_input`].
    pub fn input_buffer(&mut self, name: &str) -> Result<Buffer> {
        let index = self.inputs.find(name)?;
        let feed = &mut self.inputs.items[index];
        feed.point(&mut self.legs.queues, None)?;
        (feed.provided, feed.changed) = (true, false);
        Ok(feed.buffer.0.clone())
    }

    /// The GPU memory of an output, for other work to read once [`Self::finished`] is reached.
    pub fn output_buffer(&self, name: &str) -> Result<Buffer> {
        Ok(self.outputs.items[self.outputs.find(name)?].0.clone())
    }

    /// The GPU memory of a state, for other work to read once [`Self::finished`] is reached.
    pub fn state_buffer(&self, name: &str) -> Result<Buffer> {
        Ok(self.states.items[self.states.find(name)?].0.clone())
    }

    /// Waits for the submitted frames, and gives a state.
    pub fn state(&self, name: &str) -> Result<Vec<u8>> {
        let index = self.states.find(name)?;
        self.wait()?;
        self.states.items[index].0.to_vec()
    }

    /// Gives a state its bytes for the next frame.
    pub fn set_state(&mut self, name: &str, bytes: &[u8]) -> Result<()> {
        let index = self.states.find_sized(name, bytes.len())?;
        self.wait()?;
        self.states.items[index].0.write(0, bytes)
    }

    /// Puts every state back as it was before the first frame.
    pub fn reset_states(&mut self) -> Result<()> {
        self.wait()?;
        self.states.items.iter().try_for_each(|(buffer, initial)| match initial {
            Some(bytes) => buffer.write(0, bytes),
            None => buffer.write(0, &vec![0; buffer.size() as usize]),
        })
    }
}
