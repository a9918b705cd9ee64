//! Writes a recording down directly, with no device.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::{Binding, Blob, Command, Recording, Role, Span, Storage};
use crate::error::require;
use crate::{Kernel, Port, Result, Target, TensorType};

/// Builds a [`Recording`] command by command. [`Self::finish`] checks all of it.
pub struct RecordingBuilder {
    recording: Recording,
    kernels: HashMap<Kernel, usize>,
    device: usize,
}

impl RecordingBuilder {
    /// An empty recording for one device.
    pub fn new(target: Target) -> Self {
        Self::across(&[target])
    }

    /// An empty recording for several devices. [`Self::on`] chooses between them.
    pub fn across(targets: &[Target]) -> Self {
        let recording = Recording {
            targets: targets.into(),
            kernels: Vec::new(),
            buffers: Vec::new(),
            commands: Vec::new(),
            sample: None,
            metadata: BTreeMap::new(),
        };
        Self { recording, kernels: HashMap::new(), device: 0 }
    }

    /// Puts later buffers and launches on the device of this index.
    pub fn on(&mut self, device: usize) -> &mut Self {
        self.device = device;
        self
    }

    /// A buffer that the host fills before a frame. Commands only read it.
    pub fn input(&mut self, name: impl Into<String>, ty: TensorType) -> Span {
        self.port(Role::Input, name.into(), ty, None)
    }

    /// A buffer that the host reads after a frame.
    pub fn output(&mut self, name: impl Into<String>, ty: TensorType) -> Span {
        self.port(Role::Output, name.into(), ty, None)
    }

    /// A buffer that starts at zero, and keeps its value from one frame to the next.
    pub fn state(&mut self, name: impl Into<String>, ty: TensorType) -> Span {
        self.port(Role::State, name.into(), ty, None)
    }

    /// A state that starts as `initial`.
    pub fn state_with(&mut self, name: impl Into<String>, ty: TensorType, initial: Vec<u8>) -> Span {
        self.port(Role::State, name.into(), ty, Some(initial.into()))
    }

    /// Bytes that are saved in the recording. Commands only read them.
    pub fn constant(&mut self, bytes: impl Into<Arc<Vec<u8>>>) -> Span {
        let bytes = bytes.into();
        self.buffer(Role::Constant, bytes.len() as u64, None, Some(bytes))
    }

    /// A buffer that starts as `initial` or at zero, and keeps its value. Unlike a state it has no name, and
    /// is never reset. It suits memory of which nobody knows how the kernels use it.
    pub fn kept(&mut self, size: u64, initial: Option<Vec<u8>>) -> Span {
        self.buffer(Role::Kept, size, None, initial.map(Arc::new))
    }

    /// A buffer for values within a frame. Outside its first and last use, its memory serves others.
    pub fn scratch(&mut self, size: u64) -> Span {
        self.buffer(Role::Scratch, size, None, None)
    }

    /// Launches a kernel.
    pub fn exec(
        &mut self,
        label: impl Into<Arc<str>>,
        kernel: &Kernel,
        groups: [u32; 3],
        arguments: impl IntoIterator<Item: Into<Binding>>,
    ) -> &mut Self {
        let kernel = *self.kernels.entry(kernel.clone()).or_insert_with(|| {
            self.recording.kernels.push(kernel.clone());
            self.recording.kernels.len() - 1
        });
        let arguments = arguments.into_iter().map(Into::into).collect();
        self.push(Command::Exec { label: label.into(), device: self.device, kernel, groups, arguments })
    }

    /// Copies `source` to `target`, which has the same size and does not overlap it.
    pub fn copy(&mut self, target: Span, source: Span) -> &mut Self {
        self.push(Command::Copy { target, source })
    }

    /// As [`crate::Queue::memory_barrier`].
    pub fn memory_barrier(&mut self) -> &mut Self {
        self.push(Command::MemoryBarrier)
    }

    /// Adds the commands of a recording for one device, and returns the spans of its outputs and states by name.
    ///
    /// `inputs` has a span for each of its inputs, in order. Its outputs and states become this recording's,
    /// with `prefix` before their names. Weights that are on disk stay there.
    pub fn include(
        &mut self,
        part: &Recording,
        inputs: &[Span],
        prefix: &str,
    ) -> Result<BTreeMap<String, Span>> {
        require!(part.targets.len() == 1, "a recording for several devices cannot be included");
        let (wanted, given) = (part.inputs().count(), inputs.len());
        require!(given == wanted, "the included recording has {wanted} inputs, but was given {given}");
        let (mut inputs, mut places, mut named) = (inputs.iter(), Vec::new(), BTreeMap::new());
        for storage in &part.buffers {
            let mut storage = Storage { device: self.device, ..storage.clone() };
            let mut place = Span { buffer: self.recording.buffers.len(), offset: 0, size: storage.size };
            match &mut storage.port {
                Some(Port { name, ty }) if storage.role == Role::Input => {
                    place = *inputs.next().expect("they were counted");
                    require!(
                        place.size == storage.size,
                        "input {name:?} is {ty}, but was given {} bytes",
                        place.size
                    );
                }
                port => {
                    if let Some(Port { name, .. }) = port {
                        named.insert(name.clone(), place);
                        name.insert_str(0, prefix);
                    }
                    self.recording.buffers.push(storage);
                }
            }
            places.push(place);
        }
        let moved = |span: &Span| places[span.buffer].view(span.offset, span.size);
        for command in &part.commands {
            match command {
                Command::Exec { label, kernel, groups, arguments, .. } => {
                    let arguments = arguments.iter().map(|argument| match argument {
                        Binding::Span(span) => moved(span).into(),
                        scalar => *scalar,
                    });
                    self.exec(label.clone(), &part.kernels[*kernel], *groups, arguments)
                }
                Command::Copy { target, source } => self.copy(moved(target), moved(source)),
                Command::MemoryBarrier => self.memory_barrier(),
            };
        }
        Ok(named)
    }

    /// Saves text under a key, in [`Recording::metadata`].
    pub fn metadata(&mut self, key: impl Into<String>, value: impl Into<String>) -> &mut Self {
        self.recording.metadata.insert(key.into(), value.into());
        self
    }

    /// Checks the recording, and gives it.
    pub fn finish(self) -> Result<Recording> {
        self.recording.validate()?;
        Ok(self.recording)
    }

    fn push(&mut self, command: Command) -> &mut Self {
        self.recording.commands.push(command);
        self
    }

    fn port(&mut self, role: Role, name: String, ty: TensorType, contents: Option<Arc<Vec<u8>>>) -> Span {
        self.buffer(role, ty.size() as u64, Some(Port { name, ty }), contents)
    }

    fn buffer(&mut self, role: Role, size: u64, port: Option<Port>, contents: Option<Arc<Vec<u8>>>) -> Span {
        let contents = contents.map(Blob::Held);
        self.recording.buffers.push(Storage { device: self.device, size, role, port, contents });
        Span { buffer: self.recording.buffers.len() - 1, offset: 0, size }
    }
}
