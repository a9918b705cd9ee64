//! Boot, shutdown and recovery: the order in which the blocks are started and stopped.
//!
//! A cold boot loads firmware into every block. A clean shutdown leaves most of them running and a marker in
//! a scratch register, so the next boot is warm and restarts only the compute and copy engines. A GPU found
//! running in any other state is reset. The sequences are those that tinygrad runs on these GPUs.

mod compute_queue;
mod copy_engine;
mod gfx;
mod hardware;
mod hub;
mod interrupts;
mod layout;
mod nbio;
mod page_table;
mod psp;
mod sensors;
mod smu;

use std::ops::Range;
use std::time::Duration;

use hardware::Hardware;
pub use hardware::halves;
use layout::{BOOT_MARKER, PAGE_SIZE};
pub use page_table::{Caching, MapError};
use page_table::{PageTables, Target};
pub use sensors::Sensors;
use smu::{Clocks, Speed};

use crate::bus::{Bus, STAGING_SIZE, Windows};
use crate::firmware::{Firmware, StartAddresses};
use crate::registers::{
    GCVM_L2_PROTECTION_FAULT_STATUS, Hub, Register, SCRATCH_REG6 as IN_USE, SCRATCH_REG7 as MARKER,
};
use crate::{Chip, Error, Fault, FirmwareSource, Result, Shaders};

/// Choices for [`Gpu::boot`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct BootOptions {
    /// Caps the board's power, in watts, and lets the clocks vary. Without it they stay at their highest.
    pub power_limit: Option<u32>,
    /// Resets a running GPU even if it was shut down cleanly.
    pub reset: bool,
}

/// The state in which boot found the GPU.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Start {
    /// Fresh from power-on.
    Cold,
    /// Shut down cleanly by this driver, with its firmware still running.
    Warm,
    /// Left running by a crash, a fault or another driver. It was reset, and then booted cold.
    Reset,
}

/// The memory of a hardware queue, by virtual address. It should be uncached.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct QueueMemory {
    /// The ring, at a multiple of 256.
    pub ring: u64,
    /// The size of the ring in bytes: a power of two from 256 bytes to 1 GiB.
    pub ring_size: u64,
    /// Eight aligned bytes that hold `start`, where the GPU reports how far it has read.
    pub read_pointer: u64,
    /// Eight aligned bytes that hold `start`, where the host says how far it has written.
    pub write_pointer: u64,
    /// The first value of both pointers, a multiple of the ring's size. Only 0 is known to work on hardware.
    pub start: u64,
}

impl QueueMemory {
    fn checked(self) -> Result<Self> {
        let sized = self.ring_size.is_power_of_two() && (256..=1 << 30).contains(&self.ring_size);
        let aligned = self.ring.is_multiple_of(256)
            && (self.read_pointer | self.write_pointer).is_multiple_of(8)
            && self.start.is_multiple_of(self.ring_size);
        if sized && aligned { Ok(self) } else { Err(Error::QueueMemory(self)) }
    }
}

/// A booted GPU, with all usable VRAM and the bus's windows mapped.
///
/// Dropping it touches nothing. Without a call to [`Gpu::shutdown`], the next boot begins with a reset.
pub struct Gpu {
    hw: Hardware,
    page_tables: PageTables,
    interrupts: interrupts::Reader,
    hdp_handshake: [u32; 2],
    clocks: Clocks,
    start_addresses: StartAddresses,
    start: Start,
    /// The worst fault that no recovery has dealt with.
    unresolved: Option<Fault>,
    /// Whether a reading of the sensors was given up halfway.
    is_measuring: bool,
}

impl Gpu {
    /// Add an offset in VRAM to get its cached virtual address.
    pub const CACHED_VRAM: u64 = layout::CACHED_VRAM;
    /// Add an offset in VRAM to get its uncached virtual address.
    pub const UNCACHED_VRAM: u64 = layout::UNCACHED_VRAM;
    /// The offset of the compute queue's 64-bit doorbell in its BAR.
    pub const COMPUTE_DOORBELL: u64 = nbio::COMPUTE_DOORBELL as u64;
    /// The offset of the copy queue's 64-bit doorbell in its BAR.
    pub const COPY_DOORBELL: u64 = nbio::COPY_DOORBELL as u64;
    /// The size of the compute queue's end-of-pipe buffer, which signals need.
    pub const EOP_SIZE: u64 = 4 << 10;

    /// Boots the GPU on `bus`. All firmware is read and checked before the GPU is changed in any way.
    pub fn boot(bus: Box<dyn Bus>, firmware: &dyn FirmwareSource, options: BootOptions) -> Result<Self> {
        let mut hw = Hardware::discover(bus)?;
        let firmware = Firmware::read(firmware, &hw.discovery)?;
        let mut page_tables = initial_page_tables(&hw)?;
        let start = take_over(&mut hw, options)?;
        log::info!("booting {}: {start:?}", hw.discovery.chip);

        publish(&mut hw, &mut page_tables, &[Hub::Mm])?;
        if start != Start::Warm {
            nbio::start(&mut hw)?;
            hub::start(&mut hw, Hub::Mm)?;
            interrupts::start(&mut hw)?;
            psp::load(&mut hw, &firmware)?;
            smu::start(&mut hw)?;
        }
        gfx::wait_for_firmware(&mut hw)?;
        hub::start(&mut hw, Hub::Gc)?;
        match start {
            Start::Warm => gfx::restart(&mut hw, firmware.starts)?,
            Start::Cold | Start::Reset => gfx::start(&mut hw, firmware.starts)?,
        }
        copy_engine::start(&mut hw)?;

        let clocks = Clocks::read(&mut hw)?;
        if let Some(watts) = options.power_limit {
            smu::limit_power(&mut hw, watts)?;
        }
        clocks.set(&mut hw, if options.power_limit.is_some() { Speed::Governed } else { Speed::Highest })?;
        gfx::enable_clock_gating(&mut hw)?;
        hw.write(MARKER.word(BOOT_MARKER))?;
        hw.write(IN_USE.word(1))?;
        publish(&mut hw, &mut page_tables, &[Hub::Gc, Hub::Mm])?;
        Ok(Self {
            hdp_handshake: nbio::hdp_handshake(&hw)?,
            hw,
            page_tables,
            interrupts: interrupts::Reader::default(),
            clocks,
            start_addresses: firmware.starts,
            start,
            unresolved: None,
            is_measuring: false,
        })
    }

    /// Which GPU this is.
    pub fn chip(&self) -> Chip {
        self.hw.discovery.chip
    }

    /// The size of its shader array.
    pub fn shaders(&self) -> Shaders {
        self.hw.discovery.shaders
    }

    /// The state in which boot found it.
    pub fn start(&self) -> Start {
        self.start
    }

    /// The bus, for rings, doorbells and copies.
    pub fn bus(&mut self) -> &mut dyn Bus {
        &mut *self.hw.bus
    }

    /// The address of a register on this GPU, in words.
    pub fn register_address(&self, register: &Register) -> Result<u32> {
        Ok(self.hw.locate(register, 0)? / 4)
    }

    /// The offsets in VRAM that are free for any use. The host reaches those that lie within BAR0.
    pub fn usable_vram(&self) -> Range<u64> {
        usable_vram(&self.hw)
    }

    /// The bus's windows, by virtual address.
    pub fn windows(&self) -> Windows {
        let Windows { fence, download_trigger, .. } = self.hw.bus.windows();
        Windows {
            staging: layout::STAGING,
            fence: layout::FENCE_PAGE + fence % PAGE_SIZE,
            download_trigger: layout::TRIGGER_PAGE + download_trigger % PAGE_SIZE,
        }
    }

    /// Gives whole pages of usable VRAM a further virtual address, such as one with nothing mapped around it.
    pub fn map(&mut self, address: u64, vram: Range<u64>, caching: Caching) -> Result<()> {
        let usable = self.usable_vram();
        if vram.start < usable.start || vram.end > usable.end {
            return Err(MapError::BadRange { address, memory: vram }.into());
        }
        self.page_tables.map(address, vram, Target::Vram(caching))?;
        publish(&mut self.hw, &mut self.page_tables, &[Hub::Gc, Hub::Mm])
    }

    /// Removes the mapping that [`Gpu::map`] made at `address`. Work that uses it must have finished.
    pub fn unmap(&mut self, address: u64) -> Result<()> {
        if standing_mappings(&self.hw).iter().any(|mapping| mapping.0 == address) {
            return Err(MapError::NotMapped(address).into());
        }
        self.page_tables.unmap(address)?;
        publish(&mut self.hw, &mut self.page_tables, &[Hub::Gc, Hub::Mm])
    }

    /// Pushes what the host has written through BAR0 out to VRAM.
    pub fn flush_hdp(&mut self) -> Result<()> {
        self.hw.flush_hdp()
    }

    /// The addresses, in words, of the registers by which a packet asks for the same flush and sees it done.
    pub fn hdp_handshake(&self) -> [u32; 2] {
        self.hdp_handshake
    }

    /// Starts the compute queue, whose pointers count words. `end_of_pipe` is the virtual address of
    /// [`Gpu::EOP_SIZE`] bytes, and a multiple of 256.
    pub fn start_compute_queue(&mut self, memory: QueueMemory, end_of_pipe: u64) -> Result<()> {
        QueueMemory { ring: end_of_pipe, ring_size: Self::EOP_SIZE, ..memory }.checked()?;
        compute_queue::start(&mut self.hw, memory.checked()?, end_of_pipe)
    }

    /// Starts the copy queue, whose pointers count bytes.
    pub fn start_copy_queue(&mut self, memory: QueueMemory) -> Result<()> {
        copy_engine::start_queue(&mut self.hw, memory.checked()?)
    }

    /// Whether [`Gpu::take_fault`] is worth its transfers. This reads one register, and also says yes to
    /// harmless interrupts.
    pub fn may_have_fault(&mut self) -> Result<bool> {
        self.interrupts.has_entries(&mut self.hw)
    }

    /// Empties the interrupt ring and returns the first fault in it. A fault that no [`Gpu::recover`] follows
    /// makes the next boot begin with a reset, and so does any [`Fault::Hardware`].
    pub fn take_fault(&mut self) -> Result<Option<Fault>> {
        let fault = self.interrupts.drain(&mut self.hw)?;
        if self.unresolved != Some(Fault::Hardware) {
            self.unresolved = fault.or(self.unresolved);
        }
        Ok(fault)
    }

    /// Drops all compute work and restarts its engine. VRAM is kept; the compute queue must be started again.
    pub fn recover(&mut self) -> Result<()> {
        self.log_fault()?;
        gfx::restart(&mut self.hw, self.start_addresses)?;
        self.unresolved.take_if(|fault| *fault != Fault::Hardware);
        Ok(())
    }

    /// Drops all copies and restarts their engine, as a shutdown and a warm boot do. The copy queue must be
    /// started again.
    pub fn reset_copy_engine(&mut self) -> Result<()> {
        copy_engine::stop(&mut self.hw)?;
        copy_engine::start(&mut self.hw)
    }

    /// Reads the power controller's sensors, with `limit` for each of its answers.
    pub fn sensors(&mut self, limit: Duration) -> Result<Sensors> {
        if std::mem::replace(&mut self.is_measuring, true) {
            smu::settle(&mut self.hw, limit)?;
        }
        smu::measure(&mut self.hw, limit).inspect(|_| self.is_measuring = false)
    }

    /// Stops both queues and lowers the clocks. Nothing more can run until the next boot, which will be warm.
    pub fn shutdown(&mut self) -> Result<()> {
        copy_engine::stop(&mut self.hw)?;
        gfx::stop(&mut self.hw)?;
        if self.is_measuring {
            smu::settle(&mut self.hw, Duration::from_millis(100))?;
        }
        self.clocks.set(&mut self.hw, Speed::Lowest)?;
        self.log_fault()?;
        self.hw.write(IN_USE.word(self.unresolved.is_some().into()))
    }

    fn log_fault(&mut self) -> Result<()> {
        self.take_fault()?.inspect(|fault| log::warn!("{fault}"));
        Ok(())
    }
}

/// Finds out what state the GPU is in, and resets it if that is unknown.
fn take_over(hw: &mut Hardware, options: BootOptions) -> Result<Start> {
    if !options.reset
        && hw.read(MARKER)? == BOOT_MARKER
        && hw.read(IN_USE)? == 0
        && hw.read(GCVM_L2_PROTECTION_FAULT_STATUS)? == 0
    {
        // Should this boot fail halfway, the next must not trust what it left.
        hw.write(IN_USE.word(1))?;
        return Ok(Start::Warm);
    }
    let running = psp::is_running(hw)? && smu::is_running(hw)?;
    if running {
        hw.bus.set_bus_master(false)?;
        // tinygrad found that a reset over live engines can wedge an RDNA4 card until its power is cut.
        if gfx::has_firmware(hw)? {
            gfx::halt(hw)?;
            copy_engine::halt(hw)?;
            hw.bus.pause(Duration::from_millis(100));
        }
        smu::reset_gpu(hw)?;
    }
    hw.bus.set_bus_master(true)?;
    Ok(if running { Start::Reset } else { Start::Cold })
}

fn usable_vram(hw: &Hardware) -> Range<u64> {
    layout::PAGE_TABLES.end..hw.discovery.vram_size - layout::RESERVED_AT_TOP
}

/// What is mapped for as long as the GPU runs.
fn standing_mappings(hw: &Hardware) -> [(u64, Range<u64>, Target); 5] {
    let (vram, windows) = (usable_vram(hw), hw.bus.windows());
    let page_of = |address: u64| address & !(PAGE_SIZE - 1)..(address | (PAGE_SIZE - 1)) + 1;
    [
        (layout::STAGING, windows.staging..windows.staging + STAGING_SIZE as u64, Target::Bus),
        (layout::FENCE_PAGE, page_of(windows.fence), Target::Bus),
        (layout::TRIGGER_PAGE, page_of(windows.download_trigger), Target::Bus),
        (layout::CACHED_VRAM + vram.start, vram.clone(), Target::Vram(Caching::Cached)),
        (layout::UNCACHED_VRAM + vram.start, vram, Target::Vram(Caching::Uncached)),
    ]
}

fn initial_page_tables(hw: &Hardware) -> Result<PageTables> {
    let mut tables = PageTables::new(hw.generation());
    for (address, memory, target) in standing_mappings(hw) {
        tables.map(address, memory, target)?;
    }
    Ok(tables)
}

/// Writes what has changed in the page tables, and makes `hubs` see it.
fn publish(hw: &mut Hardware, tables: &mut PageTables, hubs: &[Hub]) -> Result<()> {
    for (offset, words) in tables.take_writes() {
        hw.write_vram(offset, &words)?;
    }
    hubs.iter().try_for_each(|&hub| hub::invalidate(hw, hub))
}
