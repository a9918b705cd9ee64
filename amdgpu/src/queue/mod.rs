//! Memory, kernels and copies on a booted GPU.
//!
//! Everything asked of [`Queues`] happens in the order of the calls. So memory may be written, or freed and
//! handed out again, while earlier work still uses it. A transfer on the bus costs more than anything else
//! here, so writes and packets gather on the host until a submission or a read needs them.

mod batch;
mod download;
mod engines;
mod forecast;
mod program;
mod ring;
mod staging;
mod upload;

use std::sync::Arc;
use std::time::Duration;

pub use self::batch::{Batch, BatchBuilder, Command};
pub use self::download::Destination;
use self::download::Downloads;
use self::engines::Engines;
use self::program::Loader;
pub use self::program::{Library, Program};
use self::staging::Staging;
use self::upload::Uploads;
use crate::bus::{Health, STAGING_SIZE};
use crate::code::{CodeObject, Signature};
pub use crate::vram::Block;
use crate::vram::Heap;
use crate::{Error, Gpu, Result, Sensors};

/// Instructions are fetched ahead, so this much must follow the last one (Mesa's `ac_shader_util.c`).
const PREFETCH_MARGIN: u64 = 3 * 128;
/// How long closing waits for work that is still running.
const CLOSING_TIMEOUT: Duration = Duration::from_secs(2);

/// Bytes of VRAM to fetch once a submission's work has ended.
pub struct Fetch {
    /// Their GPU address.
    pub from: u64,
    /// Their number.
    pub len: usize,
    /// Where they go.
    pub to: Arc<dyn Destination>,
    /// The offset of the first of them there.
    pub offset: usize,
}

/// A running GPU. Dropping it shuts the GPU down, unless that has failed or is still busy.
pub struct Queues {
    engines: Engines,
    staging: Staging,
    uploads: Uploads,
    downloads: Downloads,
    heap: Heap,
    loader: Loader,
    /// Why the GPU can no longer be used.
    failure: Option<String>,
}

impl Queues {
    /// Starts both engines, and proves that the copy engine runs.
    ///
    /// The timeline, the rings' pointers and the numbers of uploads begin at or just below `first_value`, which is 0
    /// except to test their wraps.
    pub fn start(gpu: Gpu, first_value: u32) -> Result<Self> {
        let vram = gpu.usable_vram();
        let heap = Heap::new(Gpu::CACHED_VRAM + vram.start + engines::RESERVED..Gpu::CACHED_VRAM + vram.end);
        let loader = Loader::new(gpu.chip().generation(), gpu.shaders());
        let mut engines = Engines::start(gpu, first_value.into())?;
        let staging = Staging::start(&mut engines, heap.allocate(STAGING_SIZE as u64)?.address())?;
        let (uploads, downloads) = Default::default();
        Ok(Self { engines, staging, uploads, downloads, heap, loader, failure: None })
    }

    /// The GPU.
    pub fn gpu(&self) -> &Gpu {
        &self.engines.gpu
    }

    /// Sets how long any call but [`wait`](Self::wait) waits for one step of the GPU. It is 10 seconds at first.
    pub fn set_patience(&mut self, patience: Duration) {
        self.engines.patience = patience;
    }

    /// At least `size` bytes of VRAM, which are zeroed along with the next work.
    pub fn allocate(&mut self, size: u64) -> Result<Block> {
        let block = self.heap.allocate(size)?;
        self.drive(|this| {
            this.uploads.zero(&mut this.engines, &mut this.staging, block.address(), block.size())
        })?;
        Ok(block)
    }

    /// Puts a code object into VRAM.
    pub fn load(&mut self, bytes: &[u8]) -> Result<Arc<Library>> {
        let object = CodeObject::parse(bytes, self.gpu().chip())?;
        let block = self.allocate(object.image().len() as u64 + PREFETCH_MARGIN)?;
        self.write(block.address(), object.image())?;
        Ok(Arc::new(Library { object, block }))
    }

    /// Prepares one kernel of `library`.
    pub fn program(&mut self, library: &Arc<Library>, signature: Signature<'_>) -> Result<Program> {
        self.loader.program(&self.heap, library, signature)
    }

    /// Encodes a list of commands.
    pub fn encode(&self, commands: BatchBuilder) -> Result<Batch> {
        commands.finish(&self.heap, self.gpu().hdp_handshake())
    }

    /// Writes `bytes` at the GPU address `to`.
    pub fn write(&mut self, to: u64, bytes: &[u8]) -> Result<()> {
        self.drive(|this| this.uploads.write(&mut this.engines, &mut this.staging, to, bytes))
    }

    /// Fills `bytes` from the GPU address `from`.
    pub fn read(&mut self, from: u64, bytes: &mut [u8]) -> Result<()> {
        for (from, part) in (from..).step_by(STAGING_SIZE).zip(bytes.chunks_mut(STAGING_SIZE)) {
            self.drive(|this| {
                this.uploads.send(&mut this.engines, &mut this.staging)?;
                this.downloads.add(from, part.len(), None);
                this.downloads.start(&mut this.engines, &mut this.staging)
            })?;
            self.collect()?;
            part.copy_from_slice(&self.downloads.received()[..part.len()]);
        }
        Ok(())
    }

    /// Waits for the bytes that the last submission fetches. Every call that sends to the GPU does this first,
    /// since it cannot while the bus is turned towards the host.
    pub fn collect(&mut self) -> Result<()> {
        let waited = self.engines.patience;
        let arrived =
            self.guard(|this| this.downloads.receive(&mut this.engines, &mut this.staging, waited))?;
        if arrived { Ok(()) } else { Err(Error::Busy { waited }) }
    }

    /// Starts `batch`, to be followed by `fetches`, and returns the timeline value that says when both are done.
    ///
    /// Fetched bytes arrive during a later call. If they exceed the staging memory, this waits for the batch.
    pub fn submit(
        &mut self,
        mut batch: Option<&mut Batch>,
        fetches: impl IntoIterator<Item = Fetch>,
    ) -> Result<u64> {
        self.drive(|this| {
            if let Some(batch) = &mut batch {
                batch.refresh(|to, bytes| {
                    this.uploads.write(&mut this.engines, &mut this.staging, to, bytes)
                })?;
            }
            this.uploads.send(&mut this.engines, &mut this.staging)?;
            if let Some(batch) = batch {
                batch.append_to(&mut this.engines)?;
            }
            fetches.into_iter().try_for_each(|fetch| this.fetch(&fetch))?;
            this.downloads.start(&mut this.engines, &mut this.staging)?;
            Ok(this.engines.issued)
        })
    }

    /// Waits for a `value` that [`submit`](Self::submit) gave. Returns whether it was reached in time.
    pub fn wait(&mut self, value: u64, timeout: Duration) -> Result<bool> {
        self.guard(|this| match this.downloads.awaited() {
            Some(awaited) if awaited <= value => {
                this.downloads.receive(&mut this.engines, &mut this.staging, timeout)
            }
            _ => this.engines.wait(value, timeout),
        })
    }

    /// Reads the sensors while no work runs, with `limit` for each step. A failure leaves the GPU usable.
    pub fn measure(&mut self, limit: Duration) -> Result<(Health, Option<Sensors>)> {
        if !self.wait(self.engines.issued, Duration::ZERO)? {
            return Err(Error::Busy { waited: Duration::ZERO });
        }
        let gpu = &mut self.engines.gpu;
        gpu.bus().hurry(Some(limit));
        let health = gpu.bus().health().map_err(Error::from);
        let readings =
            health.and_then(|health| Ok((health, health.link_up.then(|| gpu.sensors(limit)).transpose()?)));
        gpu.bus().hurry(None);
        readings
    }

    /// The last value that is known to be reached, without asking the GPU.
    pub fn completed(&self) -> u64 {
        self.engines.completed.min(self.downloads.awaited().map_or(u64::MAX, |value| value - 1))
    }

    fn fetch(&mut self, fetch: &Fetch) -> Result<()> {
        let mut done = 0;
        loop {
            let to = (Arc::clone(&fetch.to), fetch.offset + done);
            done += self.downloads.add(fetch.from + done as u64, fetch.len - done, Some(to));
            if done == fetch.len {
                return Ok(());
            }
            self.downloads.start(&mut self.engines, &mut self.staging)?;
            let patience = self.engines.patience;
            if !self.downloads.receive(&mut self.engines, &mut self.staging, patience)? {
                return Err(self.engines.hang("a download", self.engines.completed as u32));
            }
        }
    }

    /// Runs a step that may send to the GPU.
    fn drive<T>(&mut self, step: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.collect()?;
        self.guard(step)
    }

    /// After a step has failed halfway, nothing is known about the GPU: every later step fails at once.
    fn guard<T>(&mut self, step: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if let Some(cause) = &self.failure {
            return Err(Error::Lost(cause.clone()));
        }
        step(self).inspect_err(|error| self.failure = Some(error.to_string()))
    }

    fn close(&mut self) -> Result<()> {
        let timeout = CLOSING_TIMEOUT.min(self.engines.patience);
        self.guard(|this| this.engines.publish())?;
        if !self.wait(self.engines.issued, timeout)? {
            return Err(Error::Busy { waited: timeout });
        }
        self.engines.gpu.shutdown()
    }
}

impl Drop for Queues {
    fn drop(&mut self) {
        if let Err(error) = self.close() {
            log::warn!("the GPU was not shut down, so its next start will reset it: {error}");
        }
    }
}
