//! What a kind of GPU must do for the shared layer.
//!
//! A backend is thin and trusting. Whatever reaches it has been validated, stays alive until its [`Mark`] is
//! reached, and has its barriers in place. It never sees a user's signal: the shared layer holds work on the
//! host until every wait in it is either satisfied or an earlier mark of the same device.
//!
//! Dropping a [`Handle`] frees it, from any thread, and may happen after the backend itself was dropped.

#[cfg(feature = "radeon")]
mod amd;
#[cfg(feature = "cuda")]
mod cuda;
#[cfg(any(feature = "radeon", feature = "webgpu"))]
mod host_side;
#[cfg(feature = "kgsl")]
mod kgsl;
mod op;
mod open;
#[cfg(feature = "opencl")]
mod opencl;
mod spec;
mod unforked;
#[cfg(feature = "webgpu")]
mod webgpu;
#[cfg(feature = "opencl")]
mod worker;

use std::any::Any;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub(crate) use op::{Argument, Exec, Loaded, Op, Region};
pub(crate) use open::open;
pub use open::{Listing, list};
pub(crate) use spec::Spec;
pub(crate) use unforked::Unforked;

use crate::pages::Pages;
use crate::{Counters, DeviceInfo, Kernel, Result, Telemetry};

/// Something that a backend made: memory, code, a program or a batch.
pub(crate) struct Handle(Unforked<dyn Any + Send + Sync>);

impl Handle {
    pub(crate) fn new(value: impl Any + Send + Sync) -> Self {
        Self(Unforked::new(Box::new(value)))
    }

    pub(crate) fn get<T: Any>(&self) -> &T {
        self.0.downcast_ref().expect("a backend is given only its own handles")
    }

    pub(crate) fn get_mut<T: Any>(&mut self) -> &mut T {
        self.0.downcast_mut().expect("a backend is given only its own handles")
    }
}

/// Where memory lives.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Placement {
    /// Wherever the GPU is fastest.
    Device,
    /// It also has a side that the host reaches at once. Flushes and invalidations bring the two in step.
    Host,
}

/// The hardware queue that a batch asks for. A backend with only one ignores this.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Engine {
    /// Takes every op, copies included.
    Compute,
    /// Takes every op but launches.
    Copy,
}

/// How often a batch will run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reuse {
    /// Once, with no update, so it may go straight into a ring.
    Once,
    /// Many times, so it belongs in GPU memory.
    Often,
}

/// A point on a device's two timelines, which rise from 0 and never wrap. One of them may go unused.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Mark(pub(crate) [u64; 2]);

impl Mark {
    /// The earliest mark that covers both.
    pub(crate) fn join(self, other: Self) -> Self {
        Self([self.0[0].max(other.0[0]), self.0[1].max(other.0[1])])
    }

    /// Whether reaching this mark means that `other` was reached.
    pub(crate) fn covers(self, other: Self) -> bool {
        self.join(other) == self
    }
}

/// Work for the GPU. Its parts take effect in the order of the fields, and any may be absent.
pub(crate) struct Submission<'a> {
    /// Nothing starts before this mark.
    pub(crate) after: Mark,
    /// Host ranges whose host side the GPU is to see. It is read before `submit` returns, or by the GPU itself.
    pub(crate) flushes: &'a [Region],
    /// Begins with a memory barrier, and ends with its writes visible to all later work.
    pub(crate) batch: Option<&'a mut Handle>,
    /// Host ranges whose GPU side the host is to see, as it is before any work that comes after this.
    pub(crate) invalidations: &'a [Region],
}

/// One opened GPU. Calls that return a [`Mark`] are made one at a time; the others come from any thread.
///
/// No region is empty but a launch's argument. An [`crate::Error::Fault`] ends the device's life.
pub(crate) trait Backend: Send + Sync {
    /// What the device is, and its limits.
    fn describe(&self) -> DeviceInfo;

    /// The traffic since it was opened.
    fn counters(&self) -> Counters {
        Counters::default()
    }

    /// Reads the sensors, if it has any, with `limit` for each step.
    fn telemetry(&self, _limit: Duration) -> Result<Option<Telemetry>> {
        Ok(None)
    }

    /// The costs since the last call, if it is a mock.
    #[cfg(feature = "mock")]
    fn costs(&self) -> Option<hcq_mock::Costs> {
        None
    }

    /// Arguments that start at a multiple of this cost nothing extra. [`crate::ALIGNMENT`] divides it.
    fn preferred_alignment(&self) -> u64 {
        crate::ALIGNMENT
    }

    /// Memory that reads as zeros, on both sides, and starts at a multiple of 256. `size` is not zero.
    fn allocate(&self, size: u64, placement: Placement) -> Result<Handle>;

    /// [`Placement::Host`] memory whose host side is these pages. They stay mapped until the handle is dropped.
    fn import(&self, pages: &Arc<Pages>) -> Result<Handle>;

    /// Parses and loads code of the device's target.
    fn load_code(&self, code: &[u8]) -> Result<Handle>;

    /// Finds a kernel in loaded code, and checks its workgroup and parameters against it.
    fn load_program(&self, code: &Handle, kernel: &Kernel) -> Result<Handle>;

    /// Encodes at least one op.
    fn encode(&self, engine: Engine, reuse: Reuse, ops: &[Op]) -> Result<Handle>;

    /// Rewrites an idle batch where `ops[index]` has changed its buffers, scalars or launch size.
    /// A copy keeps its size.
    fn update(&self, batch: &mut Handle, ops: &[Op], index: usize) -> Result<()>;

    /// Starts work, and returns a mark that is reached when all of it is done. It may wait until `deadline`
    /// for room. A batch may be submitted again while it runs. In a steady state this allocates nothing.
    fn submit(&self, work: Submission<'_>, deadline: Instant) -> Result<Mark>;

    /// Waits for a mark, looking at least once, and says whether it was reached by `deadline`.
    fn wait(&self, mark: Mark, deadline: Instant) -> Result<bool>;

    /// A mark known to be reached, without any transfer or system call.
    fn reached(&self) -> Mark;

    /// Writes a region of any placement, on both sides, once `after` is reached. All later work sees the
    /// bytes, on either engine. Returns a mark until which the region must stay alive.
    fn upload(&self, target: &Region, bytes: &[u8], after: Mark, deadline: Instant) -> Result<Mark>;

    /// Reads what the GPU sees in a region of any placement, once `after` is reached.
    fn download(&self, source: &Region, bytes: &mut [u8], after: Mark, deadline: Instant) -> Result<()>;

    /// Writes the host side of a [`Placement::Host`] region.
    fn store(&self, target: &Region, bytes: &[u8]) -> Result<()>;

    /// Reads the host side of a [`Placement::Host`] region.
    fn load(&self, source: &Region, bytes: &mut [u8]) -> Result<()>;
}
