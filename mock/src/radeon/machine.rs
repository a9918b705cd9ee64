//! The whole state of one mock, which the host's thread and the GPU's take turns to change.

use std::time::{Duration, Instant};

use super::boot::Blocks;
use super::bridge::Bridge;
use super::bridge::pcie::Tree;
use super::config::Config;
use super::memory::Memory;
use super::queues::Queues;
use super::registers::Registers;
use super::rules::MISSING_PAUSE;
use super::traffic::{Counts, Observer};
use super::worker::Schedule;
use crate::{Complaint, Complaints};

/// The GPU's clock counts at 100 MHz, and not from zero.
const NANOSECONDS_PER_TICK: u128 = 10;
const FIRST_TICK: u64 = 0x12_3456_7890;

pub struct Machine {
    pub config: Config,
    pub complaints: Complaints,
    pub counts: Counts,
    pub observer: Observer,
    pub ledger: crate::costs::Ledger,
    pub schedule: Schedule,
    pub bridge: Bridge,
    pub pcie: Tree,
    pub registers: Registers,
    pub blocks: Blocks,
    pub memory: Memory,
    pub queues: Queues,
    /// The sum of the driver's pauses.
    pub paused: Duration,
    born: Instant,
}

impl Machine {
    pub fn new(config: Config) -> Self {
        Self {
            complaints: Complaints::tolerating(config.tolerated.clone()),
            counts: Counts::default(),
            observer: Observer::default(),
            ledger: Default::default(),
            schedule: Schedule::default(),
            bridge: Bridge::default(),
            pcie: Tree::new(&config),
            registers: Registers::new(config.is_gfx12()),
            blocks: Blocks::default(),
            memory: Memory::new(&config),
            queues: Queues::default(),
            paused: Duration::ZERO,
            born: Instant::now(),
            config,
        }
    }

    /// Forgets what the last process left half done.
    pub fn connect(&mut self) {
        if self.bridge.unplugged {
            self.power_off();
        }
        self.bridge.reopen();
        self.blocks.reopen();
        self.queues.abandon();
    }

    pub fn power_off(&mut self) {
        self.reset_gpu();
        self.bridge.power_off();
        self.pcie = Tree::new(&self.config);
        self.memory = Memory::new(&self.config);
    }

    /// Resets every block of the GPU. VRAM and the configuration space are kept.
    pub fn reset_gpu(&mut self) {
        self.registers = Registers::new(self.config.is_gfx12());
        self.blocks = Blocks::default();
        self.queues = Queues::default();
        self.memory.caches = Default::default();
    }

    /// Keeps the complaint of a check after which the mock can carry on, should its rule be tolerated.
    pub fn note(&mut self, outcome: Result<(), Complaint>) {
        if let Err(complaint) = outcome {
            self.complaints.record(complaint);
        }
    }

    /// The time as far as the driver can vouch for it: a slow host does not make up for a missing pause.
    pub fn now(&self) -> Duration {
        self.paused + if self.config.wall_clock { self.born.elapsed() } else { Duration::ZERO }
    }

    pub fn require_pause(&mut self, since: Duration, needed: Duration, after: &str) {
        let waited = self.now() - since;
        if waited < needed {
            let detail = format!("the driver paused {waited:?} after {after}, which takes {needed:?}");
            self.complaints.record(MISSING_PAUSE.broken(detail));
        }
    }

    pub fn timestamp(&self) -> u64 {
        FIRST_TICK + (self.born.elapsed().as_nanos() / NANOSECONDS_PER_TICK) as u64
    }
}
