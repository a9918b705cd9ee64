//! Drives GPUs from userspace through hardware command queues.

mod backend;
mod buffer;
#[cfg(feature = "conformance")]
pub mod conformance;
mod device;
mod error;
mod files;
mod kernel;
mod link;
pub mod profile;
mod queue;
mod ranges;
mod recording;
mod replay;
mod signal;
mod target;
mod tensor;

pub use backend::{Listing, list as devices};
pub use buffer::{ALIGNMENT, Buffer, HostBuffer};
pub use device::{Counters, DEFAULT_TIMEOUT, Device, DeviceInfo, Program};
pub use error::{Error, FaultKind, Result};
#[cfg(feature = "kgsl")]
pub use hcq_kgsl::shader as adreno;
#[cfg(feature = "mock")]
pub use hcq_mock as mock;
pub use kernel::{Access, Code, ImageFormat, ImageLayout, Kernel, Param};
pub use files::{CHUNK_SIZE, ModelFile, write_whole};
pub use queue::{Arg, BoundQueue, Operand, Queue, Slot, SlotValue};
pub use recording::{Binding, Command, Recorder, Recording, RecordingBuilder, Sample, Span};
pub use replay::{Replay, Watch};
pub use signal::Signal;
pub use target::Target;
pub use tensor::{DType, Port, TensorType};
