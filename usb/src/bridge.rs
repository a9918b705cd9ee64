//! The bridge as the Radeon driver's bus: each access is checked, then sent by the cheapest path.

use std::sync::Arc;
use std::time::Duration;

use hcq_amdgpu::bus::{Bar, Bus, BusError, Health, SECTOR_SIZE, STAGING_SIZE, Windows};
use zerocopy::IntoBytes;

use crate::error::Error;
use crate::link::{self, LinkOptions};
use crate::pcie::{self, Region};
use crate::protocol::{Counters, Port, Tlp};
use crate::transport::Transport;

/// The bridge's memory as the GPU sees it, and the fence as the 8051 does (tinygrad's `ops_amd.py`).
const WINDOWS: Windows = Windows { staging: 0x20_0000, fence: 0x82_0800, download_trigger: 0x82_200C };
const FENCE: u16 = 0xA800;

/// A bridge whose PCIe link is up, with the BARs of the GPU behind it placed.
pub struct Bridge {
    port: Port,
    bars: [Region; 3],
    /// Holds a transfer whose length is no multiple of a sector.
    padded: Vec<u8>,
    /// An armed download owns the IN endpoint, so no stream can be read meanwhile.
    download_armed: bool,
    /// Whether the firmware answered when first asked. Some revisions never do.
    measures_supply: Option<bool>,
}

impl Bridge {
    /// Powers the slot if need be, waits for the link and enumerates the bus.
    pub fn open(transport: Box<dyn Transport>, options: LinkOptions) -> Result<Self, Error> {
        let mut port = Port::new(transport);
        let bars = link::bring_up(&mut port, options)?;
        Ok(Self { port, bars, padded: Vec::new(), download_armed: false, measures_supply: None })
    }

    /// The totals of this bridge's traffic, which go on rising as it is used.
    pub fn counters(&self) -> Arc<Counters> {
        Arc::clone(&self.port.counters)
    }

    /// The speed of the USB link, in Mbit/s.
    pub fn link_speed(&self) -> u32 {
        self.port.transport.link_speed()
    }

    fn address(&self, bar: Bar, offset: u64, words: &[u32]) -> Result<u64, Error> {
        let Region { address, size } = self.bars[bar as usize];
        check_range("the BAR", offset, size_of_val(words), size).map(|()| address + offset)
    }
}

impl Bus for Bridge {
    fn bar_size(&self, bar: Bar) -> u64 {
        self.bars[bar as usize].size
    }

    fn read(&mut self, bar: Bar, offset: u64, words: &mut [u32]) -> Result<(), BusError> {
        let address = self.address(bar, offset, words)?;
        if words.len() > 1 && !self.download_armed {
            return Ok(self.port.read_stream(address, words.as_mut_bytes())?);
        }
        for (address, word) in (address..).step_by(size_of::<u32>()).zip(words) {
            *word = self.port.transact(Tlp::MEMORY_READ, address, 0)?;
        }
        Ok(())
    }

    fn write(&mut self, bar: Bar, offset: u64, words: &[u32]) -> Result<(), BusError> {
        let address = self.address(bar, offset, words)?;
        match words {
            [word] => self.port.post(address, *word)?,
            _ => self.port.write_stream(address, words.as_bytes())?,
        }
        Ok(())
    }

    fn set_bus_master(&mut self, enabled: bool) -> Result<(), BusError> {
        Ok(pcie::set_bus_master(&mut self.port, enabled)?)
    }

    fn pause(&mut self, duration: Duration) {
        self.port.transport.pause(duration);
    }

    fn repeat_poll(&mut self) {
        self.port.repeating = true;
    }

    fn windows(&self) -> Windows {
        WINDOWS
    }

    fn upload(&mut self, offset: usize, bytes: &[u8]) -> Result<(), BusError> {
        check_staging(offset, bytes.len())?;
        if bytes.len().is_multiple_of(SECTOR_SIZE) {
            return Ok(self.port.write_sram(offset, bytes)?);
        }
        bytes.clone_into(&mut self.padded);
        self.padded.resize(bytes.len().next_multiple_of(SECTOR_SIZE), 0);
        Ok(self.port.write_sram(offset, &self.padded)?)
    }

    fn arm_download(&mut self, len: usize) -> Result<(), BusError> {
        check_staging(0, len)?;
        self.download_armed = true;
        Ok(self.port.arm_sram_read(len)?)
    }

    fn download(&mut self, bytes: &mut [u8], timeout: Duration) -> Result<bool, BusError> {
        let arrived = if bytes.len().is_multiple_of(SECTOR_SIZE) {
            self.port.read_sram(bytes, timeout)?
        } else {
            self.padded.resize(bytes.len().next_multiple_of(SECTOR_SIZE), 0);
            let arrived = self.port.read_sram(&mut self.padded, timeout)?;
            bytes.copy_from_slice(&self.padded[..bytes.len()]);
            arrived
        };
        self.download_armed = !arrived;
        Ok(arrived)
    }

    fn hurry(&mut self, limit: Option<Duration>) {
        self.port.limit = limit.unwrap_or(Duration::MAX);
    }

    fn health(&mut self) -> Result<Health, BusError> {
        let link_up = link::is_up(&mut self.port)?;
        let supply = self.measures_supply.unwrap_or(true).then(|| self.port.supply().ok()).flatten();
        self.measures_supply.get_or_insert(supply.is_some());
        Ok(Health { supply, link_up })
    }

    fn read_fence(&mut self) -> Result<u8, BusError> {
        Ok(self.port.read_byte(FENCE)?)
    }

    fn write_fence(&mut self, value: u8) -> Result<(), BusError> {
        Ok(self.port.write_byte(FENCE, value)?)
    }
}

fn check_staging(offset: usize, len: usize) -> Result<(), Error> {
    check_range("the bridge's SRAM", offset as u64, len, STAGING_SIZE as u64)
}

fn check_range(region: &'static str, offset: u64, len: usize, size: u64) -> Result<(), Error> {
    let fits = offset.checked_add(len as u64).is_some_and(|end| end <= size);
    if fits { Ok(()) } else { Err(Error::OutOfRange { region, offset, len, size }) }
}
