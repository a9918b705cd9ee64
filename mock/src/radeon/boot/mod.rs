//! The blocks that a driver boots, and the register traffic that reaches them.

pub mod discovery;
pub mod firmware;
mod gfx;
mod interrupts;
mod psp;
mod smu;

use super::chip::{Block, locate};
use super::config::Config;
use super::machine::Machine;
use super::memory::hub::Hubs;
use super::registers::HubReg;
use super::registers::Name::{OfHub, Plain};
use super::registers::Reg::*;
use super::rules::{BAD_SETTING, UNKNOWN_REGISTER};
use super::traffic::Step;
use crate::Complaint;

/// In `MM_INDEX`: the address is in VRAM.
const MM_APERTURE: u32 = 1 << 31;
const HALTED_MEC: u32 = 1 << 30;
const HALTED_SDMA: u32 = 1 << 0;

/// Work that takes a few polls. It ends with the poll that succeeds, so a driver cannot get ahead of it.
#[derive(Debug, Clone, Copy)]
pub struct Delay(u32);

impl Delay {
    pub fn new(config: &Config) -> Self {
        Self(config.failing_polls())
    }

    /// Counts one poll, and says whether it succeeds.
    pub fn poll(&mut self) -> bool {
        let done = self.0 == 0;
        self.0 = self.0.saturating_sub(1);
        done
    }
}

#[derive(Default)]
pub struct Blocks {
    pub hubs: Hubs,
    psp: psp::Psp,
    smu: smu::Smu,
    gfx: gfx::Gfx,
}

impl Blocks {
    /// Ends the handshakes of a process that has gone.
    pub fn reopen(&mut self) {
        self.hubs.semaphore_held = false;
        self.psp.reopen();
        self.smu.reopen();
    }
}

impl Machine {
    pub fn write_register(&mut self, address: u32, value: u32) -> Result<(), Complaint> {
        if !self.observer.admit(|| Step::Write { address, value }) {
            return Ok(());
        }
        self.check_reset_is_over();
        // In the traces the flush shares its address with MM_INDEX.
        if address * 4 == self.config.hdp_flush_offset() && value == 0 {
            self.memory.caches.flush_hdp();
            self.bridge.dma.unflushed = false;
            return Ok(());
        }
        let (block, address) = self.resolve(address)?;
        let name = self.registers.name(address);
        if block == Block::Gc {
            self.before_gfx_write(address, name)?;
        }
        let old = self.registers.load(address).unwrap_or(0);
        self.registers.store(address, value);
        match (block, name) {
            (_, Some(OfHub(hub, register))) => self.write_hub(hub, register, value),
            (Block::Psp, Some(Plain(register))) => self.write_psp(register, value),
            (Block::Smu, Some(Plain(register))) => self.write_smu(register, value),
            (Block::Gc, Some(Plain(register))) => self.write_gfx(register, old, value),
            (_, Some(Plain(MM_DATA))) => {
                self.indexed_vram().map(|at| self.host_writes(at, &value.to_le_bytes()))
            }
            (_, Some(Plain(MMVM_INVALIDATE_ENG17_SEM))) => {
                self.blocks.hubs.semaphore_held = false;
                Ok(())
            }
            _ => Ok(()),
        }
    }

    pub fn read_register(&mut self, address: u32) -> Result<u32, Complaint> {
        let (block, traced) = self.resolve(address)?;
        let name = self.registers.name(traced);
        if name != Some(Plain(MP1_C2PMSG_54)) {
            self.check_reset_is_over();
        }
        let stored = self.registers.load(traced);
        let (base, size) = (self.config.frame_buffer_base(), self.config.vram_size());
        let value = match (block, name) {
            (_, Some(OfHub(hub, HubReg::VM_INVALIDATE_ENG17_ACK))) => self.read_acknowledgement(hub),
            (_, Some(Plain(MMVM_INVALIDATE_ENG17_SEM))) => self.take_semaphore()?,
            (_, Some(Plain(RCC_CONFIG_MEMSIZE))) => (size >> 20) as u32,
            (_, Some(Plain(REMAP_HDP_MEM_FLUSH_CNTL))) => self.config.hdp_flush_offset(),
            (_, Some(Plain(MMMC_VM_FB_LOCATION_BASE))) => (base >> 24) as u32,
            // A card gives the last unit of the frame buffer, and the traces the one after it.
            (_, Some(Plain(MMMC_VM_FB_LOCATION_TOP))) => {
                ((base + size) >> 24) as u32 - u32::from(!self.config.traces)
            }
            (_, Some(Plain(MM_DATA))) => u32::from_le_bytes(self.memory.load(self.indexed_vram()?)),
            (_, Some(Plain(CP_MEC_RS64_CNTL))) if !self.config.traces => stored.unwrap_or(HALTED_MEC),
            (_, Some(Plain(SDMA0_MCU_CNTL))) if !self.config.traces => stored.unwrap_or(HALTED_SDMA),
            (Block::Psp, Some(Plain(register))) => self.read_psp(register)?,
            (Block::Smu, Some(Plain(register))) => self.read_smu(register)?,
            (Block::Gc, Some(Plain(register))) => self.read_gfx(register).or(stored).unwrap_or(0),
            _ => stored.unwrap_or(0),
        };
        self.observer.admit(|| Step::Read { address, value });
        Ok(value)
    }

    /// Follows the RSMU pair, and finds the register's block and its address in the traces.
    fn resolve(&self, address: u32) -> Result<(Block, u32), Complaint> {
        let indirect = address == self.registers.address(RSMU_DATA);
        let address = if indirect { self.registers.get(RSMU_INDEX) / 4 } else { address };
        locate(address, self.config.traces).ok_or_else(|| {
            UNKNOWN_REGISTER
                .broken(format!("no block of the discovery table has a register at dword {address:#x}"))
        })
    }

    fn indexed_vram(&self) -> Result<u64, Complaint> {
        let (low, high) = (self.registers.get(MM_INDEX), self.registers.get(MM_INDEX_HI));
        let offset = u64::from(high) << 31 | u64::from(low & !MM_APERTURE);
        if low & MM_APERTURE == 0 || offset % 4 != 0 || offset >= self.config.vram_size() {
            return Err(BAD_SETTING
                .broken(format!("MM_INDEX {low:#x} and MM_INDEX_HI {high:#x} name no word of VRAM")));
        }
        Ok(offset)
    }
}
