//! An opened GPU.

use std::fmt;
use std::ptr::NonNull;
use std::sync::Arc;
use std::time::Duration;

use crate::backend::{self, Backend, Engine, Loaded, Placement, Spec};
use crate::error::invalid;
use crate::link::Link;
use crate::pages::Pages;
use crate::{Buffer, HostBuffer, Kernel, Queue, Result, SharedMemory, Target, Telemetry};

/// How long a wait may take, unless the device's `timeout` option says otherwise.
pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
/// A mock emulates each instruction, so a large model takes it minutes.
const MOCK_TIMEOUT: Duration = Duration::from_secs(900);
const MAX_TIMEOUT_SECONDS: f64 = 1e6;

/// What a device is, and its limits.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// The GPU and the way to it, in words.
    pub description: String,
    /// The code that it runs.
    pub target: Target,
    /// The size of the largest buffer, in bytes, if memory allows.
    pub max_buffer_size: u64,
    /// A kernel's buffer argument starts at a multiple of this many bytes. It divides [`crate::ALIGNMENT`].
    pub argument_alignment: u64,
    /// The most workgroups of a launch, along x, y and z.
    pub max_groups: [u32; 3],
    /// The length of a timestamp's tick in nanoseconds, if the device has timestamps.
    pub tick_ns: Option<f64>,
    /// Whether kernels may use half precision.
    pub half_precision: bool,
    /// What it offers beyond the other devices of its target.
    pub extras: Extras,
}

/// What a WebGPU adapter offers that not all do. The default is nothing.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Extras {
    /// The fewest threads of a subgroup, if kernels may use subgroups.
    pub subgroup_threads: Option<u32>,
    /// The side of its cooperative matrices, which sum products of halves in float32. All its subgroups then have
    /// one size.
    pub matrix_side: Option<u32>,
    /// The bytes of workgroup memory, if there are more than 16 KiB.
    pub workgroup_bytes: Option<u32>,
}

/// The traffic between the host and a device since it was opened.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counters {
    /// USB transfers, with one poll for each wait.
    pub usb_transfers: u64,
    /// The transfers of polls that repeated a failed one.
    pub usb_polls: u64,
    /// System calls to kgsl.
    pub ioctls: u64,
    /// Submissions to WebGPU.
    pub submits: u64,
    /// The pipelines and bind groups that were made on WebGPU.
    pub objects: u64,
}

impl std::ops::Sub for Counters {
    type Output = Self;

    fn sub(self, earlier: Self) -> Self {
        Self {
            usb_transfers: self.usb_transfers - earlier.usb_transfers,
            usb_polls: self.usb_polls - earlier.usb_polls,
            ioctls: self.ioctls - earlier.ioctls,
            submits: self.submits - earlier.submits,
            objects: self.objects - earlier.objects,
        }
    }
}

/// An opened GPU. Clones share it, and any thread may use it.
///
/// It closes once it and all that was made from it are dropped and its running work has finished.
#[derive(Clone)]
pub struct Device(Arc<Owner>);

/// The users' share in a link. Once that is gone nobody can want the link's held work.
struct Owner(Arc<Link>);

impl Drop for Owner {
    fn drop(&mut self) {
        self.0.cancel_held();
    }
}

impl Device {
    /// Opens `kgsl`, `amd`, `cuda`, `webgpu` or `opencl` (each with an optional `:N`), `auto` for the best of those, or
    /// `mock:a630`, `mock:gfx1100`, `mock:gfx1200` or `mock:gfx1201`.
    ///
    /// Options follow after commas. Every device has `timeout=SECONDS`.
    pub fn open(name: &str) -> Result<Self> {
        Self::open_with(name, backend::open)
    }

    /// Takes the options that every device has, and leaves the others to `open`.
    pub(crate) fn open_with(
        name: &str,
        open: impl FnOnce(Spec<'_>) -> Result<(String, Box<dyn Backend>)>,
    ) -> Result<Self> {
        let mut spec = Spec::parse(name);
        let timeout = match spec.take::<f64>("timeout")? {
            Some(seconds) if seconds > 0.0 && seconds <= MAX_TIMEOUT_SECONDS => {
                Duration::from_secs_f64(seconds)
            }
            Some(seconds) => {
                return Err(invalid!("timeout={seconds} is not above 0 and at most {MAX_TIMEOUT_SECONDS} s"));
            }
            None if spec.kind == "mock" => MOCK_TIMEOUT,
            None => DEFAULT_TIMEOUT,
        };
        spec.timeout = timeout;
        let (name, backend) = open(spec)?;
        Ok(Self(Arc::new(Owner(Link::new(name, backend, timeout)))))
    }

    /// The name that opens it, without options.
    pub fn name(&self) -> &str {
        &self.link().name
    }

    /// What it is, and its limits.
    pub fn info(&self) -> &DeviceInfo {
        &self.link().info
    }

    /// The code that it runs.
    pub fn target(&self) -> Target {
        self.info().target
    }

    /// How long a wait for its work may take.
    pub fn timeout(&self) -> Duration {
        self.link().timeout
    }

    /// The traffic since it was opened.
    pub fn counters(&self) -> Counters {
        self.link().backend.counters()
    }

    /// Reads a Radeon's sensors, which takes about 15 USB transfers. Other devices give `None`.
    ///
    /// It never waits for running work, and gives up on any step after `limit`. An error leaves the device usable.
    pub fn telemetry(&self, limit: Duration) -> Result<Option<Telemetry>> {
        self.link().call(|backend| Ok(backend.telemetry(limit)))?
    }

    /// Runs `work`, and on a mock gives what that cost.
    #[cfg(feature = "mock")]
    pub fn costs_of(&self, work: impl FnOnce() -> Result<()>) -> Result<Option<crate::mock::Costs>> {
        self.synchronize()?;
        self.link().backend.costs();
        work().and_then(|()| self.synchronize()).map(|()| self.link().backend.costs())
    }

    /// Allocates zeroed GPU memory.
    pub fn buffer(&self, size: u64) -> Result<Buffer> {
        Ok(Buffer::new(self, self.link().allocate(size, Placement::Device)?))
    }

    /// Allocates GPU memory that holds `bytes`.
    pub fn buffer_with(&self, bytes: &[u8]) -> Result<Buffer> {
        let buffer = self.buffer(bytes.len() as u64)?;
        buffer.write(0, bytes)?;
        Ok(buffer)
    }

    /// Allocates zeroed memory that the host reaches without waiting for the GPU.
    pub fn host_buffer(&self, size: u64) -> Result<HostBuffer> {
        Ok(HostBuffer(Buffer::new(self, self.link().allocate(size, Placement::Host)?)))
    }

    /// A host buffer whose host side is `memory`, which it keeps mapped.
    ///
    /// The Adreno and OpenCL use the pages themselves. Elsewhere a flush or an invalidation copies its range.
    pub fn import(&self, memory: &SharedMemory) -> Result<HostBuffer> {
        Ok(HostBuffer(Buffer::new(self, self.link().import(&memory.0)?)))
    }

    /// As [`Self::import`], for whole pages of this process's own writable memory.
    ///
    /// # Safety
    ///
    /// The bytes must stay mapped, and no Rust reference may point into them, until the buffer, its views and
    /// the queues that name it are dropped, and [`Self::synchronize`] has then succeeded with no work held.
    #[allow(unsafe_code)]
    pub unsafe fn import_host(&self, bytes: NonNull<[u8]>) -> Result<HostBuffer> {
        // SAFETY: the caller's promise lasts as long as the buffer's memory, which owns the pages.
        let pages = Arc::new(unsafe { Pages::borrow(bytes) }?);
        Ok(HostBuffer(Buffer::new(self, self.link().import(&pages)?)))
    }

    /// Loads a kernel. Kernels of the same code share one copy of it.
    pub fn program(&self, kernel: &Kernel) -> Result<Program> {
        Ok(Program { loaded: self.link().load(kernel)?, device: self.clone() })
    }

    /// An empty queue for the compute engine, which takes every command.
    pub fn queue(&self) -> Queue {
        Queue::new(self, Engine::Compute)
    }

    /// An empty queue for the copy engine, which takes every command but `exec`.
    pub fn copy_queue(&self) -> Queue {
        Queue::new(self, Engine::Copy)
    }

    /// Waits for all submitted work, but for any that is held for a signal which no running work will set.
    pub fn synchronize(&self) -> Result<()> {
        self.link().synchronize()
    }

    pub(crate) fn link(&self) -> &Arc<Link> {
        &self.0.0
    }
}

impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Device({})", self.name())
    }
}

/// A kernel that is loaded on a device. Clones share it.
#[derive(Clone)]
pub struct Program {
    pub(crate) loaded: Arc<Loaded>,
    pub(crate) device: Device,
}

impl Program {
    /// The kernel that was loaded.
    pub fn kernel(&self) -> &Kernel {
        &self.loaded.kernel
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Program({:?} on {})", self.kernel().entry, self.device.name())
    }
}
