//! The PCIe tree: four switch ports in a row, and the GPU. Offsets are those of Linux's `pci_regs.h`.

use crate::Complaint;
use crate::radeon::chip::pci_device_id;
use crate::radeon::config::Config;
use crate::radeon::rules::{LINK_POWER_SAVING, PCIE_ROUTING};

const PORTS: usize = 4;
const PORT_IDS: [u32; PORTS] = [0x2463_1B21, 0x2463_1B21, 0x1478_1002, 0x1479_1002];

const COMMAND: usize = 0x04;
const CLASS: usize = 0x08;
const HEADER_TYPE: usize = 0x0C;
const BUS_NUMBERS: usize = 0x18;
const MEMORY_WINDOW: usize = 0x20;
const PREFETCH_WINDOW: usize = 0x24;
const PREFETCH_BASE_HIGH: usize = 0x28;
const PREFETCH_LIMIT_HIGH: usize = 0x2C;
const FIRST_CAPABILITY: usize = 0x34;
const LINK_CONTROL: usize = 0x74;

const COMMAND_MEMORY: u32 = 1 << 1;
const COMMAND_MASTER: u32 = 1 << 2;
const BAR_64: u32 = 0x4;
const BAR_64_PREFETCHABLE: u32 = 0xC;
const LINK_ASPM: u32 = 0b11;

/// A BAR of the GPU, with the offset of its register.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Bar {
    Vram = 0x10,
    Doorbells = 0x18,
    Registers = 0x24,
}

/// A configuration space: each word's value, and the bits of it that can be written.
#[derive(Clone)]
struct Function(Vec<(u32, u32)>);

impl Function {
    fn new(words: &[(usize, u32, u32)]) -> Self {
        let mut function = Self(vec![(0, 0); 1024]);
        words.iter().for_each(|&(offset, value, writable)| function.0[offset / 4] = (value, writable));
        function
    }

    fn port(id: u32) -> Self {
        Self::new(&[
            (0, id, 0),
            (COMMAND, 0, 0x7),
            (CLASS, 0x0604_0000, 0),
            (HEADER_TYPE, 0x1_0000, 0),
            (BUS_NUMBERS, 0, 0xFF_FFFF),
            (MEMORY_WINDOW, 0xFFF0, 0xFFF0_FFF0),
            (PREFETCH_WINDOW, 0x1_FFF1, 0xFFF0_FFF0),
            (PREFETCH_BASE_HIGH, 0, u32::MAX),
            (PREFETCH_LIMIT_HIGH, 0, u32::MAX),
        ])
    }

    fn get(&self, offset: usize) -> u32 {
        self.0[offset / 4].0
    }

    fn size_bar(&mut self, bar: Bar, flags: u32, size: u64) {
        let (index, mask) = (bar as usize / 4, !(size - 1));
        self.0[index] = (self.0[index].0 & mask as u32 | flags, mask as u32);
        if flags & BAR_64 != 0 {
            self.0[index + 1].1 = (mask >> 32) as u32;
        }
    }

    /// The address and the size of a BAR.
    fn bar(&self, bar: Bar) -> (u64, u64) {
        let (low, low_mask) = self.0[bar as usize / 4];
        let (high, high_mask) = if low & BAR_64 != 0 { self.0[bar as usize / 4 + 1] } else { (0, u32::MAX) };
        let mask = u64::from(high_mask) << 32 | u64::from(low_mask);
        ((u64::from(high) << 32 | u64::from(low)) & mask, !mask + 1)
    }

    fn forwards(&self, address: u64) -> bool {
        let window = |word: u32, base_high: u32, limit_high: u32| {
            let base = u64::from(base_high) << 32 | u64::from(word & 0xFFF0) << 16;
            base..=u64::from(limit_high) << 32 | u64::from(word | 0xF_FFFF)
        };
        let [plain, prefetch, base_high, limit_high] =
            [MEMORY_WINDOW, PREFETCH_WINDOW, PREFETCH_BASE_HIGH, PREFETCH_LIMIT_HIGH].map(|at| self.get(at));
        window(plain, 0, 0).contains(&address) || window(prefetch, base_high, limit_high).contains(&address)
    }
}

pub struct Tree {
    /// The ports from the root down, then the GPU.
    functions: Vec<Function>,
    /// The offset of the Resizable BAR capability.
    resizable: usize,
}

impl Tree {
    pub fn new(config: &Config) -> Self {
        let largest = if config.small_bar { 256 << 20 } else { config.vram_size() };
        let resizable = if config.traces { 0x100 } else { 0x200 };
        let mut words = vec![
            (0, pci_device_id(config.chip) << 16 | 0x1002, 0),
            (COMMAND, 0x10_0000, 0x7),
            (CLASS, 0x0300_0000, 0),
            (resizable, 0x1_0015, 0),
            (resizable + 4, ((largest >> 20) as u32 * 2 - (1 << 8)) << 4, 0),
            (resizable + 8, 0x820, 0x1F00),
        ];
        if !config.traces {
            // Vendor, power management and PCI Express capabilities; an extended vendor one; an I/O BAR.
            words.extend([(FIRST_CAPABILITY, 0x48, 0), (0x48, 0x8_5009, 0), (0x50, 0x3_6401, 0)]);
            words.extend([(0x64, 0x12_0010, 0), (LINK_CONTROL, 0x1024_0042, 0xFFFF)]);
            words.extend([(0x100, 0x2001_000B, 0), (0x20, 0x1, 0xFFFF_FF00)]);
        }
        let mut gpu = Function::new(&words);
        gpu.size_bar(Bar::Vram, BAR_64_PREFETCHABLE, 256 << 20);
        if config.traces {
            gpu.size_bar(Bar::Doorbells, 0, 8 << 10);
            gpu.size_bar(Bar::Registers, 0, 2 << 20);
        } else {
            gpu.size_bar(Bar::Doorbells, BAR_64_PREFETCHABLE, 2 << 20);
            gpu.size_bar(Bar::Registers, 0, 1 << 20);
        }
        Self { functions: PORT_IDS.map(Function::port).into_iter().chain([gpu]).collect(), resizable }
    }

    /// Writes the enabled bytes of a configuration word, and reads it. Nothing answers where there is no route.
    pub fn configure(&mut self, forwarded: bool, address: u64, enables: u8, word: u32) -> Option<u32> {
        let (bus, offset) = ((address >> 24) as u8, address as usize & 0xFFC);
        if forwarded != (bus > 0) || address >> 16 & 0xFF != 0 {
            return None;
        }
        let depth = if forwarded { self.depth_of(bus)? } else { 0 };
        let lanes = u32::from_le_bytes([0, 1, 2, 3].map(|lane| (enables >> lane & 1) * 0xFF));
        let function = &mut self.functions[depth];
        let (value, writable) = &mut function.0[offset / 4];
        *value = *value & !(lanes & *writable) | word & lanes & *writable;
        let (value, megabytes_log2) = (*value, *value >> 8 & 0x1F);
        if depth == PORTS && offset == self.resizable + 8 {
            let offered = function.get(self.resizable + 4) >> 4;
            if offered >> megabytes_log2 & 1 != 0 {
                function.size_bar(Bar::Vram, BAR_64_PREFETCHABLE, 1 << 20 << megabytes_log2);
            }
        }
        Some(value)
    }

    fn depth_of(&self, bus: u8) -> Option<usize> {
        for (depth, port) in self.functions[..PORTS].iter().enumerate() {
            let [_, secondary, subordinate, _] = port.get(BUS_NUMBERS).to_le_bytes();
            if !(secondary..=subordinate).contains(&bus) {
                break;
            } else if bus == secondary {
                return Some(depth + 1);
            }
        }
        None
    }

    /// Finds the BAR that holds `len` bytes from `address`, and their offset in it.
    pub fn route(&self, address: u64, len: usize) -> Result<(Bar, u64), Complaint> {
        let lost =
            |why: String| PCIE_ROUTING.broken(format!("{len} bytes at {address:#x} reach nothing: {why}"));
        if let Some(bus) = self.first_without(COMMAND_MEMORY) {
            return Err(lost(format!("the device on bus {bus} does not decode memory")));
        }
        if let Some(bus) = self.functions[..PORTS].iter().position(|port| !port.forwards(address)) {
            return Err(lost(format!("they are outside the windows of the port on bus {bus}")));
        }
        let mut claims = [Bar::Vram, Bar::Doorbells, Bar::Registers].into_iter().filter_map(|bar| {
            let (start, size) = self.functions[PORTS].bar(bar);
            let offset =
                address.checked_sub(start).filter(|offset| offset.saturating_add(len as u64) <= size)?;
            Some((bar, offset))
        });
        match (claims.next(), claims.next()) {
            (Some(place), None) => Ok(place),
            (Some(_), Some(_)) => Err(lost("two BARs overlap there".into())),
            (None, _) => Err(lost("no BAR holds them".into())),
        }
    }

    pub fn gpu_is_master(&self) -> bool {
        self.functions[PORTS].get(COMMAND) & COMMAND_MASTER != 0
    }

    /// Fails unless the GPU's own transactions reach the bridge.
    pub fn check_way_up(&self) -> Result<(), Complaint> {
        self.first_without(COMMAND_MASTER).map_or(Ok(()), |bus| {
            Err(PCIE_ROUTING
                .broken(format!("the GPU reaches for the bridge, but bus {bus} has no bus master")))
        })
    }

    pub fn check_link_stays_awake(&self) -> Result<(), Complaint> {
        match self.functions[PORTS].get(LINK_CONTROL) & LINK_ASPM {
            0 => Ok(()),
            _ => Err(LINK_POWER_SAVING.broken("a BAR is used while ASPM is on in the GPU's Link Control")),
        }
    }

    fn first_without(&self, command_bit: u32) -> Option<usize> {
        self.functions.iter().position(|function| function.get(COMMAND) & command_bit == 0)
    }
}
