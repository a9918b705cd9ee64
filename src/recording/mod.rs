//! Lists of commands with their kernels and weights, which belong to no device.
//!
//! A recording holds no packets and no addresses, so a fix to a driver reaches files that are already saved.

mod assemble;
mod blob;
mod builder;
mod capture;
mod file;
mod recorder;
mod validate;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub(crate) use blob::Blob;
pub use builder::RecordingBuilder;
pub(crate) use capture::Capture;
pub use recorder::Recorder;

use crate::{Access, Kernel, Port, Result, Target};

/// One frame's commands, with named inputs and outputs. Clones share the weights and the code.
///
/// Make one with a [`Recorder`] or a [`RecordingBuilder`], and run it with a [`crate::Replay`].
#[derive(Clone, PartialEq)]
pub struct Recording {
    pub(crate) targets: Vec<Target>,
    pub(crate) kernels: Vec<Kernel>,
    pub(crate) buffers: Vec<Storage>,
    pub(crate) commands: Vec<Command>,
    pub(crate) sample: Option<Sample>,
    /// Text that is saved with it, such as a model's output slices.
    pub metadata: BTreeMap<String, String>,
}

/// Inputs for one frame, and the outputs that an independent implementation gives for them.
///
/// Each is keyed by its name. A state stands among the inputs with its value before the frame, and among the
/// outputs with its value after it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sample<B = Arc<Vec<u8>>> {
    /// Every input, and any states.
    pub inputs: BTreeMap<String, B>,
    /// At least one output or state.
    pub outputs: BTreeMap<String, B>,
}

/// One buffer of a recording. `B` is its contents, or in a file their number.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Storage<B = Blob> {
    pub(crate) device: usize,
    pub(crate) size: u64,
    pub(crate) role: Role,
    /// Inputs, outputs and states have one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) port: Option<Port>,
    /// Constants have them. A state or a kept buffer without them starts at zero.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) contents: Option<B>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Role {
    Input,
    Output,
    /// Keeps its value from one frame to the next.
    State,
    Constant,
    /// As a state, but with no name: only commands reach it.
    Kept,
    /// Means something only from its first use in a frame to its last.
    Scratch,
}

/// A range of one of a recording's buffers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Span {
    pub(crate) buffer: usize,
    pub(crate) offset: u64,
    pub(crate) size: u64,
}

impl Span {
    /// Its length in bytes.
    pub fn size(self) -> u64 {
        self.size
    }

    /// `size` bytes from `offset` on. [`RecordingBuilder::finish`] refuses a span that leaves its buffer.
    #[must_use]
    pub fn view(self, offset: u64, size: u64) -> Self {
        Self { offset: self.offset.saturating_add(offset), size, ..self }
    }
}

/// A kernel's argument in a recording.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Binding {
    /// A buffer or an image.
    Span(Span),
    /// The bits of a scalar.
    Scalar(u32),
}

impl From<Span> for Binding {
    fn from(span: Span) -> Self {
        Self::Span(span)
    }
}

/// One step of a recording.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[non_exhaustive]
pub enum Command {
    /// Launches a kernel.
    Exec {
        /// Its name in profiles.
        label: Arc<str>,
        /// The device that runs it, as an index into [`Recording::targets`].
        device: usize,
        /// An index into [`Recording::kernels`].
        kernel: usize,
        /// The workgroups along x, y and z.
        groups: [u32; 3],
        /// One for each of the kernel's parameters.
        arguments: Vec<Binding>,
    },
    /// Copies bytes, perhaps between devices.
    Copy {
        /// Where they go.
        target: Span,
        /// Where they come from.
        source: Span,
    },
    /// As [`crate::Queue::memory_barrier`].
    MemoryBarrier,
}

impl Recording {
    /// The target of each device that it runs on. Most recordings have one.
    pub fn targets(&self) -> &[Target] {
        &self.targets
    }

    /// Its inputs, in order.
    pub fn inputs(&self) -> impl Iterator<Item = &Port> {
        self.ports(Role::Input)
    }

    /// Its outputs, in order.
    pub fn outputs(&self) -> impl Iterator<Item = &Port> {
        self.ports(Role::Output)
    }

    /// What it keeps on the GPU from one frame to the next.
    pub fn states(&self) -> impl Iterator<Item = &Port> {
        self.ports(Role::State)
    }

    /// Its distinct kernels.
    pub fn kernels(&self) -> &[Kernel] {
        &self.kernels
    }

    /// Its steps, in order.
    pub fn commands(&self) -> &[Command] {
        &self.commands
    }

    /// The sample that it carries.
    pub fn sample(&self) -> Option<&Sample> {
        self.sample.as_ref()
    }

    /// Makes it carry a sample, by which anyone can later check it on their own device.
    pub fn set_sample(&mut self, sample: Sample) -> Result<()> {
        self.check_sample(&sample).map(|()| self.sample = Some(sample))
    }

    /// The kernel launches of one frame.
    pub fn launches(&self) -> usize {
        self.commands.iter().filter(|command| matches!(command, Command::Exec { .. })).count()
    }

    /// The bytes of its weights: its constants, and the contents of its kept buffers.
    pub fn constant_size(&self) -> u64 {
        let unnamed = self.buffers.iter().filter(|storage| storage.port.is_none());
        unnamed.filter_map(|storage| storage.contents.as_ref()).map(Blob::size).sum()
    }

    fn ports(&self, role: Role) -> impl Iterator<Item = &Port> {
        self.with_role(role).filter_map(|(_, storage)| storage.port.as_ref())
    }

    pub(crate) fn with_role(&self, role: Role) -> impl Iterator<Item = (usize, &Storage)> {
        self.buffers.iter().enumerate().filter(move |(_, storage)| storage.role == role)
    }

    /// The memory that a command touches. Its kernel must exist.
    pub(crate) fn accesses(&self, command: &Command) -> Vec<(Span, Access)> {
        match command {
            Command::Exec { kernel, arguments, .. } => {
                let pairs = arguments.iter().zip(&self.kernels[*kernel].params);
                pairs
                    .filter_map(|(argument, param)| match argument {
                        Binding::Span(span) => Some((*span, param.access()?)),
                        Binding::Scalar(_) => None,
                    })
                    .collect()
            }
            Command::Copy { target, source } => vec![(*source, Access::Read), (*target, Access::Write)],
            Command::MemoryBarrier => Vec::new(),
        }
    }
}

impl fmt::Debug for Recording {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Recording({} commands for {:?})", self.commands.len(), self.targets)
    }
}
