//! Runs a recording, frame after frame.

mod inputs;
mod legs;
mod memory;
mod packing;
mod upload;
mod watch;

use std::collections::BTreeMap;
use std::sync::Arc;

use inputs::Feed;
use legs::Legs;
use memory::Memory;
pub use watch::Watch;

use crate::error::{invalid, require};
use crate::recording::{Blob, Role};
use crate::{Buffer, Device, HostBuffer, Port, Recording, Result, Signal};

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
        self.by_name.get(name).copied().ok_or_else(|| {
            let (role, names): (_, Vec<_>) =
                (self.role.name(), self.ports.iter().map(|port| &port.name).collect());
            invalid!("there is no {role} {name:?}; the {role}s are {names:?}")
        })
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
        let (wanted, given) = (recording.targets.len(), devices.len());
        require!(given == wanted, "the recording is for {wanted} device(s), but was given {given}");
        for (device, &target) in devices.iter().zip(&recording.targets) {
            let (name, runs) = (device.name(), device.target());
            require!(runs == target, "the recording was compiled for {target}, but {name} runs {runs}");
        }
        let memory = Memory::new(devices, recording, watch)?;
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

    /// The barriers of one frame.
    pub fn barriers(&self) -> usize {
        self.legs.barriers
    }

    /// Gives an input its bytes for later frames, once the running frame has finished.
    pub fn set_input(&mut self, name: &str, bytes: &[u8]) -> Result<()> {
        let index = self.inputs.find_sized(name, bytes.len())?;
        self.wait()?;
        let feed = &mut self.inputs.items[index];
        feed.buffer.store(0, bytes)?;
        (feed.provided, feed.changed) = (true, true);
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
        self.legs.progress.wait(self.legs.submitted)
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
        (feed.provided, feed.changed) = (true, false);
        Ok(feed.buffer.0.clone())
    }

    /// The GPU memory of an output, for other work to read once [`Self::finished`] is reached.
    pub fn output_buffer(&self, name: &str) -> Result<Buffer> {
        Ok(self.outputs.items[self.outputs.find(name)?].0.clone())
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
