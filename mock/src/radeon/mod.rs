//! A Radeon behind an ASM2464PD bridge, in place of the USB transport.
//!
//! The host's transfers reach the bridge, cross its PCIe tree, and end in the GPU's BARs. There the boot
//! processors answer their mailboxes, and a thread of the mock's own runs the two queues through the page
//! tables that the driver wrote. Memory is always coherent; the caches are only accounted for, so that a
//! missing flush is a complaint and not a wrong number. [`rules`] lists every check.

mod boot;
mod bridge;
mod chip;
mod config;
mod connection;
mod machine;
mod memory;
mod queues;
mod registers;
pub mod rules;
mod traffic;
mod worker;

use std::sync::Arc;

pub use boot::firmware::Firmware;
pub use connection::Connection;
use hcq_amdgpu::Chip;
pub use traffic::{Counts, Engine, Step};

use self::config::Config;
use self::machine::Machine;
use self::worker::Worker;
use crate::accounting::Visit;
use crate::{Complaint, Complaints, OptionError};

/// One mock GPU with its bridge. Clones refer to the same one, which keeps its state between connections.
#[derive(Clone)]
pub struct Radeon(Arc<Worker>);

impl Radeon {
    /// Makes a GPU from a name and options, such as `gfx1200` or `gfx1100,late=7,small-bar`.
    pub fn new(description: &str) -> Result<Self, OptionError> {
        let _visit = Visit::begin();
        Ok(Self(Arc::new(Worker::start(Machine::new(Config::parse(description)?)))))
    }

    /// The chip that this is a mock of.
    pub fn chip(&self) -> Chip {
        self.0.lock().config.chip
    }

    /// The speed of the USB link, in Mbit/s.
    pub fn link_speed(&self) -> u32 {
        self.0.lock().config.link_speed()
    }

    /// Opens the bridge, as a new process would. A bridge that was unplugged is plugged in again.
    pub fn connect(&self) -> Connection {
        self.0.lock().connect();
        Connection::new(Arc::clone(&self.0))
    }

    /// Made-up firmware files from which this GPU boots.
    pub fn firmware(&self) -> Firmware {
        Firmware(self.chip())
    }

    /// The traffic and the work so far.
    pub fn counts(&self) -> Counts {
        self.0.lock().counts
    }

    /// The costs since the last call. The first call lists no kernels.
    pub fn costs(&self) -> crate::Costs {
        let machine = &mut *self.0.lock();
        let Counts { stream_bytes_out, stream_bytes_in, dma_bytes_out, dma_bytes_in, .. } = machine.counts;
        machine.ledger.report([stream_bytes_out, stream_bytes_in, dma_bytes_out, dma_bytes_in])
    }

    /// What the mock has objected to so far.
    pub fn complaints(&self) -> Complaints {
        self.0.lock().complaints.clone()
    }

    /// Starts a log of steps, or empties it.
    pub fn start_log(&self) {
        self.0.lock().observer.log = Some(Vec::new());
    }

    /// Ends the log, and returns its steps.
    pub fn take_log(&self) -> Vec<Step> {
        self.0.lock().observer.log.take().unwrap_or_default()
    }

    /// Shows every later step to `unwanted`. The writes, pauses and packets that it picks have no effect.
    pub fn drop_steps(&self, unwanted: impl FnMut(&Step) -> bool + Send + 'static) {
        self.0.lock().observer.unwanted = Some(Box::new(unwanted));
    }

    /// Copies out VRAM, with no traffic and no check.
    pub fn read_vram(&self, offset: u64, bytes: &mut [u8]) {
        self.0.lock().memory.read(offset, bytes);
    }

    /// Overwrites VRAM, with no traffic and no check.
    pub fn write_vram(&self, offset: u64, bytes: &[u8]) {
        self.0.lock().memory.write(offset, bytes);
    }

    /// Cuts the power of the slot. VRAM and registers are lost, and the link is down.
    pub fn power_cycle(&self) {
        self.0.lock().power_off();
    }

    /// Lets all submitted work run, as the gap between two frames would, and fails if a queue is left polling.
    pub fn between_frames(&self) -> Result<(), Complaint> {
        let mut machine = self.0.lock();
        self.0.drain(&mut machine);
        machine.check_no_queue_polls();
        machine.complaints.check()
    }
}
