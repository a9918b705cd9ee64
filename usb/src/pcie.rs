//! PCIe enumeration, which no operating system does for a GPU behind the bridge.
//!
//! The topology is fixed: two switches, the bridge's and the card's, put a port at device 0 of buses 0 to 3,
//! and the GPU on bus 4. Register offsets and bits are those of Linux's `include/uapi/linux/pci_regs.h`.

use hcq_amdgpu::bus::Bar;

use crate::error::{Error, Result};
use crate::protocol::{Port, Tlp};

const GPU_BUS: u8 = 4;
const VENDOR_AMD: u16 = 0x1002;

/// Where BARs are placed, as in tinygrad's `system.py`. Both windows reach the top of their address space.
const MEMORY_WINDOW: u64 = 0x1000_0000;
const PREFETCH_WINDOW: u64 = 0x8_0000_0000;
const LEAST_BAR_SPACING: u64 = 2 << 20;

const ID: u16 = 0x00;
const COMMAND: u16 = 0x04;
const BASE_ADDRESS_0: u16 = 0x10;
const PRIMARY_BUS: u16 = 0x18;
const MEMORY_BASE: u16 = 0x20;
const PREF_MEMORY_BASE: u16 = 0x24;
const PREF_BASE_UPPER32: u16 = 0x28;
const PREF_LIMIT_UPPER32: u16 = 0x2C;
const CAPABILITY_LIST: u16 = 0x34;
const EXTENDED_CAPABILITIES: u16 = 0x100;

const COMMAND_IO_AND_MEMORY: u32 = 0b011;
const COMMAND_MASTER: u32 = 0b100;
const BASE_ADDRESS_MEM_TYPE_64: u32 = 0x4;
const BASE_ADDRESS_MEM_PREFETCH: u32 = 0x8;
const BASE_ADDRESS_FLAGS: u64 = 0xF;
const HIGHEST_LIMIT: u32 = 0xFFFF << 16;

const CAP_ID_EXP: u32 = 0x10;
const EXP_LNKCTL: u16 = 0x10;
const EXP_LNKCTL_ASPMC: u32 = 0b11;
const EXT_CAP_ID_REBAR: u32 = 0x15;
const REBAR_CAP: u16 = 4;
const REBAR_CTRL: u16 = 8;
const REBAR_CTRL_BAR_SIZE: u32 = 0x1F00;
/// Ends the walk of a capability list that loops.
const MOST_CAPABILITIES: usize = 48;

/// Where a BAR lies on the PCIe bus.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Region {
    pub address: u64,
    pub size: u64,
}

/// Routes the buses to the GPU and places its BARs. Returns them in the order of [`Bar`].
pub(crate) fn enumerate(port: &mut Port) -> Result<[Region; 3]> {
    for bus in 0..GPU_BUS {
        Function { port, bus }.forward_to_gpu()?;
    }
    let mut gpu = Function { port, bus: GPU_BUS };
    let id = gpu.read(ID)?;
    if id as u16 != VENDOR_AMD {
        return Err(Error::ForeignDevice { vendor: id as u16, device: (id >> 16) as u16 });
    }
    gpu.forbid_link_power_saving()?;
    gpu.enlarge_first_bar()?;
    let mut free = [MEMORY_WINDOW, PREFETCH_WINDOW];
    let vram = gpu.place(Bar::Vram, &mut free)?;
    let doorbells = gpu.place(Bar::Doorbells, &mut free)?;
    let registers = gpu.place(Bar::Registers, &mut free)?;
    gpu.enable(true)?;
    Ok([vram, doorbells, registers])
}

pub(crate) fn set_bus_master(port: &mut Port, enabled: bool) -> Result {
    Function { port, bus: GPU_BUS }.enable(enabled)
}

/// The configuration space of function 0 of device 0 on a bus.
struct Function<'a> {
    port: &'a mut Port,
    bus: u8,
}

impl Function<'_> {
    fn forward_to_gpu(&mut self) -> Result {
        // The bridge takes the three bus numbers only in one write.
        self.write(PRIMARY_BUS, u32::from_le_bytes([0, self.bus + 1, GPU_BUS, 0]))?;
        self.write(MEMORY_BASE, HIGHEST_LIMIT | MEMORY_WINDOW as u32 >> 16)?;
        self.write(PREF_MEMORY_BASE, HIGHEST_LIMIT | PREFETCH_WINDOW as u32 >> 16)?;
        self.write(PREF_BASE_UPPER32, (PREFETCH_WINDOW >> 32) as u32)?;
        self.write(PREF_LIMIT_UPPER32, u32::MAX)?;
        self.enable(true)
    }

    fn enable(&mut self, master: bool) -> Result {
        self.write_low(COMMAND, 1, COMMAND_IO_AND_MEMORY | if master { COMMAND_MASTER } else { 0 })
    }

    /// Across retimers, reads fail while the link wakes from L1.
    fn forbid_link_power_saving(&mut self) -> Result {
        let first = self.read(CAPABILITY_LIST)? as u16 & 0xFC;
        let parse = |header| (header & 0xFF, (header >> 8) as u16 & 0xFC);
        let Some(express) = self.find_capability(first, CAP_ID_EXP, parse)? else { return Ok(()) };
        let control = self.read(express + EXP_LNKCTL)?;
        self.write_low(express + EXP_LNKCTL, 2, control & 0xFFFF & !EXP_LNKCTL_ASPMC)
    }

    fn enlarge_first_bar(&mut self) -> Result {
        let parse = |header| (header & 0xFFFF, (header >> 20) as u16 & 0xFFC);
        let Some(rebar) = self.find_capability(EXTENDED_CAPABILITIES, EXT_CAP_ID_REBAR, parse)? else {
            return Ok(());
        };
        let Some(largest) = (self.read(rebar + REBAR_CAP)? >> 4).checked_ilog2() else { return Ok(()) };
        let control = self.read(rebar + REBAR_CTRL)? & !REBAR_CTRL_BAR_SIZE;
        self.write(rebar + REBAR_CTRL, control | largest << REBAR_CTRL_BAR_SIZE.trailing_zeros())
    }

    /// Follows a list whose headers `parse` splits into an id and the next offset.
    fn find_capability(
        &mut self,
        mut offset: u16,
        id: u32,
        parse: fn(u32) -> (u32, u16),
    ) -> Result<Option<u16>> {
        for _ in 0..MOST_CAPABILITIES {
            if offset == 0 {
                break;
            }
            match parse(self.read(offset)?) {
                (found, _) if found == id => return Ok(Some(offset)),
                (_, next) => offset = next,
            }
        }
        Ok(None)
    }

    /// Sizes `bar` and gives it the next addresses of the plain or the prefetchable window.
    fn place(&mut self, bar: Bar, free: &mut [u64; 2]) -> Result<Region> {
        let number = match bar {
            Bar::Vram => 0,
            Bar::Doorbells => 2,
            Bar::Registers => 5,
        };
        let (low, high) = (BASE_ADDRESS_0 + 4 * number, BASE_ADDRESS_0 + 4 * number + 4);
        let low_mask = self.writable_bits(low)?;
        let wide = low_mask & BASE_ADDRESS_MEM_TYPE_64 != 0;
        let high_mask = if wide { self.writable_bits(high)? } else { 0 };
        let mask = (u64::from(high_mask) << 32 | u64::from(low_mask)) & !BASE_ADDRESS_FLAGS;
        let size = 1u64.checked_shl(mask.trailing_zeros()).ok_or(Error::UnusableBar(bar))?;

        let next = &mut free[usize::from(wide && low_mask & BASE_ADDRESS_MEM_PREFETCH != 0)];
        let address = next.checked_next_multiple_of(size).filter(|address| address & !mask == 0);
        let address = address.ok_or(Error::UnusableBar(bar))?;
        *next = address.saturating_add(size.max(LEAST_BAR_SPACING));
        self.write(low, address as u32)?;
        if wide {
            self.write(high, (address >> 32) as u32)?;
        }
        Ok(Region { address, size })
    }

    fn writable_bits(&mut self, offset: u16) -> Result<u32> {
        self.write(offset, u32::MAX)?;
        self.read(offset)
    }

    fn read(&mut self, offset: u16) -> Result<u32> {
        self.port.transact(Tlp::config(self.bus, false, 4), self.address(offset), 0)
    }

    fn write(&mut self, offset: u16, word: u32) -> Result {
        self.write_low(offset, 4, word)
    }

    /// Writes only the lowest `bytes` of a word, sparing status bits above them that a write would clear.
    fn write_low(&mut self, offset: u16, bytes: u8, value: u32) -> Result {
        self.port.transact(Tlp::config(self.bus, true, bytes), self.address(offset), value).map(drop)
    }

    fn address(&self, offset: u16) -> u64 {
        u64::from(self.bus) << 24 | u64::from(offset)
    }
}
