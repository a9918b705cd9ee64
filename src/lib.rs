//! Drives GPUs from userspace through hardware command queues.
//!
//! A [`Device`] has [`Buffer`]s and [`Program`]s. A [`Queue`] lists commands for it, and [`Signal`]s order queues,
//! devices and the host. A [`Recording`] is one frame's commands as data, and a [`Replay`] is a recording encoded
//! in a GPU's own packets. The `hcq-model` crate makes recordings from ONNX files.
//!
//! Backends are thin and trusting. Validation, barriers, lifetimes and timelines are written once, above them, so
//! every device behaves alike and safe code cannot free memory that a GPU still uses.
//!
//! ```
//! use hcq::{Device, Signal};
//!
//! let (device, done) = (Device::open("mock:gfx1200")?, Signal::new(0));
//! let (source, target) = (device.buffer_with(b"frame")?, device.buffer(5)?);
//! device.copy_queue().copy(&target, &source).signal(&done, 1).submit()?;
//! done.wait(1)?;
//! assert_eq!(target.to_vec()?, b"frame");
//! # Ok::<(), hcq::Error>(())
//! ```

#![cfg_attr(
    not(all(feature = "cuda", feature = "mock", feature = "opencl", feature = "webgpu")),
    allow(dead_code, unreachable_code, reason = "each backend needs only some of the shared layer")
)]

/// Runs the manual's examples as tests.
#[cfg(doctest)]
#[doc = include_str!("../docs/queues.md")]
#[doc = include_str!("../docs/recordings.md")]
#[doc = include_str!("../docs/profiler.md")]
struct Manual;

mod backend;
mod buffer;
#[cfg(feature = "conformance")]
pub mod conformance;
mod device;
mod error;
mod files;
mod kernel;
mod link;
mod pages;
pub mod profile;
mod queue;
mod ranges;
mod recording;
mod replay;
mod shared;
mod signal;
mod sync;
mod target;
mod telemetry;
mod tensor;

pub use backend::{Listing, list as devices};
pub use buffer::{ALIGNMENT, Buffer, HostBuffer};
pub use device::{Counters, DEFAULT_TIMEOUT, Device, DeviceInfo, Extras, Program};
pub use error::{Error, FaultKind, Result};
pub use files::{CHUNK_SIZE, ModelFile, write_whole};
#[cfg(feature = "adreno")]
pub use hcq_kgsl::shader as adreno;
#[cfg(feature = "mock")]
pub use hcq_mock as mock;
pub use kernel::{Access, Code, ImageFormat, ImageLayout, Kernel, Param};
pub use queue::{Arg, BoundQueue, Operand, Queue, Slot, SlotValue};
pub use recording::{Binding, Command, Recorder, Recording, RecordingBuilder, Sample, Span};
pub use replay::{Replay, Watch};
pub use shared::SharedMemory;
pub use signal::Signal;
pub use target::Target;
pub use telemetry::Telemetry;
pub use tensor::{DType, Port, TensorType};
