//! Access to registers and boot memory, and the one loop in which boot waits.

use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use crate::bus::{Bar, Bus};
use crate::discovery::{Discovery, DiscoveryError};
use crate::registers::*;
use crate::{Error, Generation, Result};

/// How long any step of boot may take, unless it says otherwise.
pub const PATIENCE: Duration = Duration::from_secs(10);
/// The pauses between polls double from the first of these to the second.
const PAUSES: [Duration; 2] = [Duration::from_micros(50), Duration::from_millis(2)];

/// A GPU whose registers have been found.
pub struct Hardware {
    pub bus: Box<dyn Bus>,
    pub discovery: Discovery,
    /// The memory controller's addresses of the first and the last 16 MiB of VRAM.
    pub frame_buffer: RangeInclusive<u64>,
}

impl Hardware {
    pub fn discover(mut bus: Box<dyn Bus>) -> Result<Self> {
        let discovery = Discovery::read(&mut *bus)?;
        let mut hw = Self { bus, discovery, frame_buffer: 0..=0 };
        let locations = [hw.read(MMMC_VM_FB_LOCATION_BASE)?, hw.read(MMMC_VM_FB_LOCATION_TOP)?];
        let [base, top] = locations.map(|location| u64::from(location & 0xFF_FFFF) << 24);
        hw.frame_buffer = base..=top;
        Ok(hw)
    }

    pub fn generation(&self) -> Generation {
        self.discovery.chip.generation()
    }

    /// The address by which units that use no page table reach an offset in VRAM.
    pub fn controller_address(&self, offset: u64) -> u64 {
        self.frame_buffer.start() + offset
    }

    pub fn read<R>(&mut self, register: Bits<R>) -> Result<u32> {
        let offset = self.reach(self.address(register)?)?;
        Ok(self.bus.read_word(Bar::Registers, offset)?)
    }

    /// Writes the given bits, and zero to the others.
    pub fn write<R>(&mut self, bits: Bits<R>) -> Result<()> {
        self.write_run(bits, &[bits.value])
    }

    /// Writes the given bits, and keeps the others.
    pub fn update<R>(&mut self, bits: Bits<R>) -> Result<()> {
        let kept = self.read(bits)? & !bits.mask;
        self.write(bits.word(kept | bits.value))
    }

    /// Writes a register and, with the high half, the one after it.
    pub fn write_wide<R>(&mut self, low: Bits<R>, value: u64) -> Result<()> {
        self.write_run(low, &halves(value))
    }

    /// Writes the halves of a value to registers that are not neighbours, the low one first.
    pub fn write_split<L, H>(&mut self, (low, high): (Bits<L>, Bits<H>), value: u64) -> Result<()> {
        self.write(low.word(value as u32))?;
        self.write(high.word((value >> 32) as u32))
    }

    /// Writes consecutive registers, in two transfers however many they are.
    pub fn write_run<R>(&mut self, first: Bits<R>, words: &[u32]) -> Result<()> {
        self.write_at(self.address(first)?, words)
    }

    pub fn read_vram(&mut self, offset: u64, words: &mut [u32]) -> Result<()> {
        Ok(self.bus.read(Bar::Vram, offset, words)?)
    }

    pub fn write_vram(&mut self, offset: u64, words: &[u32]) -> Result<()> {
        Ok(self.bus.write(Bar::Vram, offset, words)?)
    }

    /// Pushes what the host has written through BAR0 out to VRAM.
    pub fn flush_hdp(&mut self) -> Result<()> {
        let address = self.read(BIF_BX0_REMAP_HDP_MEM_FLUSH_CNTL)? & !3;
        self.write_at(address, &[0])
    }

    /// Holds the units named by `bits` in reset for a while.
    pub fn soft_reset(&mut self, bits: Bits<GRBM_SOFT_RESET>, duration: Duration) -> Result<()> {
        self.write(bits)?;
        self.bus.pause(duration);
        self.write(GRBM_SOFT_RESET.word(0))
    }

    /// Waits until a register has the given bits.
    pub fn wait_for<R>(&mut self, what: &'static str, bits: Bits<R>) -> Result<()> {
        self.poll(what, PATIENCE, |hw| hw.read(bits), |word| bits.matches(word)).map(drop)
    }

    /// Calls `read` until `done` accepts its word, and returns that word.
    pub fn poll(
        &mut self,
        what: &'static str,
        limit: Duration,
        mut read: impl FnMut(&mut Self) -> Result<u32>,
        done: impl Fn(u32) -> bool,
    ) -> Result<u32> {
        let (start, mut paused, mut pause) = (Instant::now(), Duration::ZERO, PAUSES[0]);
        loop {
            // A host that was held up still takes a few looks, the last of them after the limit.
            let expired = start.elapsed().max(paused) >= limit && pause > 2 * PAUSES[0];
            let last = read(self)?;
            if done(last) {
                return Ok(last);
            } else if expired {
                return Err(Error::TimedOut { what, waited: limit, last });
            }
            self.bus.pause(pause);
            paused += pause;
            pause = PAUSES[1].min(2 * pause);
            self.bus.repeat_poll();
        }
    }

    fn write_at(&mut self, address: u32, words: &[u32]) -> Result<()> {
        if u64::from(address) + size_of_val(words) as u64 <= self.bus.bar_size(Bar::Registers) {
            return Ok(self.bus.write(Bar::Registers, address.into(), words)?);
        }
        for (index, &word) in (0..).zip(words) {
            let offset = self.reach(address.wrapping_add(4 * index))?;
            self.bus.write(Bar::Registers, offset, &[word])?;
        }
        Ok(())
    }

    /// The offset in BAR5 at which to access `address`. One beyond the BAR is selected in the RSMU's window.
    fn reach(&mut self, address: u32) -> Result<u64> {
        if u64::from(address) < self.bus.bar_size(Bar::Registers) {
            return Ok(address.into());
        }
        self.bus.write(Bar::Registers, self.address(BIF_BX_PF0_RSMU_INDEX)?.into(), &[address])?;
        Ok(self.address(BIF_BX_PF0_RSMU_DATA)?.into())
    }

    fn address<R>(&self, bits: Bits<R>) -> Result<u32> {
        self.locate(&bits.register, bits.index)
    }

    /// The address in bytes of the register that lies `index` words after `register`.
    pub fn locate(&self, register: &Register, index: u32) -> Result<u32> {
        let (segment, offset) = register.place(self.generation());
        let base = self.discovery.base(register.block, segment);
        let address = base.and_then(|base| base.checked_add(offset + index)?.checked_mul(4));
        Ok(address.ok_or(DiscoveryError::MissingBase(register.name))?)
    }
}

/// The low and the high word.
pub fn halves(value: u64) -> [u32; 2] {
    [value as u32, (value >> 32) as u32]
}
