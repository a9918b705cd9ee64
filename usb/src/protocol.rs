//! The firmware's vendor requests (`handmade/src/main.c` in `tinygrad/asm2464pd-firmware`).
//!
//! PCIe is reached in three ways. A single transaction reports its errors. A stream moves a run of words
//! through the bridge's 8051, at a few MB/s. DMA moves sectors between USB and the bridge's SRAM at the
//! speed of the link. A new request cancels a stream, so none is ever queued behind a bulk transfer.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use hcq_amdgpu::bus::{SECTOR_SIZE, SLOT_SIZE};

use crate::error::{Error, Result};
use crate::{Transfer, Transport, TransportError};

const READ_SUPPLY: u8 = 0xC0;
const READ_MEMORY: u8 = 0xE4;
const WRITE_MEMORY: u8 = 0xE5;
const PCIE: u8 = 0xF0;
const ARM_DMA: u8 = 0xF2;
const SLOT_POWER: u8 = 0xF3;

const DMA_TO_HOST: u16 = 1 << 15;

/// What any transfer is allowed, before the time that its bytes take.
const BASE_TIMEOUT: Duration = Duration::from_secs(1);
/// The firmware answers a power request only after watching the link for up to two seconds.
const POWER_TIMEOUT: Duration = Duration::from_secs(10);
/// Firmware that cannot measure the supply never answers.
const SUPPLY_TIMEOUT: Duration = Duration::from_millis(100);
/// The firmware sends all of its reply, and a shorter read would overflow. Before July 2026 it had four bytes.
const SUPPLY_SIZE: usize = 5;
/// A transfer may take this many times as long as the speed of its path suggests.
const SLACK: u64 = 4;
/// The speed of a stream read in bytes per second, from the firmware's README. Writes are twice as fast.
const STREAM_SPEED: u64 = 1_800_000;
/// Longer streams are cut up, so that none keeps the bridge busy for more than some 40 ms.
const STREAM_PIECE: usize = 64 << 10;

/// As in tinygrad's `usb.py`: a transaction that the bridge gives up on is sent ten times more.
const RETRIES: usize = 10;
const RETRY_PAUSE: Duration = Duration::from_millis(1);

/// The format and type byte of a PCIe transaction, with the byte enables above it.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Tlp(u16);

impl Tlp {
    pub const MEMORY_READ: Self = Self(0x0F20);
    pub const MEMORY_WRITE: Self = Self(0x0F60);

    /// A configuration request for the lowest `bytes` of a word. Beyond bus 0 it is of type 1.
    pub fn config(bus: u8, write: bool, bytes: u8) -> Self {
        let kind = if write { 0x44 } else { 0x04 } | u16::from(bus > 0);
        Self(((1 << bytes) - 1) << 8 | kind)
    }
}

#[derive(Clone, Copy)]
enum Mode {
    Single = 0,
    StreamWrite = 1,
    StreamRead = 2,
}

/// Running totals of a bridge's traffic, readable from any thread.
#[derive(Debug, Default)]
pub struct Counters {
    transfers: AtomicU64,
    repeated_polls: AtomicU64,
    stream_bytes: AtomicU64,
    errors: AtomicU64,
}

impl Counters {
    /// USB transfers, with one poll for each wait.
    pub fn transfers(&self) -> u64 {
        self.transfers.load(Relaxed)
    }

    /// USB transfers that repeated a poll.
    pub fn repeated_polls(&self) -> u64 {
        self.repeated_polls.load(Relaxed)
    }

    /// Bytes that took the slow path, in either direction.
    pub fn stream_bytes(&self) -> u64 {
        self.stream_bytes.load(Relaxed)
    }

    /// Requests that failed, those that a retry made good included.
    pub fn errors(&self) -> u64 {
        self.errors.load(Relaxed)
    }
}

/// A transport that speaks the firmware's requests, and counts them.
pub(crate) struct Port {
    pub transport: Box<dyn Transport>,
    pub counters: Arc<Counters>,
    /// Whether the next read repeats a poll.
    pub repeating: bool,
    /// No transfer is allowed longer.
    pub limit: Duration,
    supply_size: usize,
}

impl Port {
    pub fn new(transport: Box<dyn Transport>) -> Self {
        Self {
            transport,
            counters: Arc::default(),
            repeating: false,
            limit: Duration::MAX,
            supply_size: SUPPLY_SIZE,
        }
    }

    /// Reads a byte of the bridge's own memory.
    pub fn read_byte(&mut self, address: u16) -> Result<u8> {
        let mut byte = [0];
        let read = Transfer::ControlIn { request: READ_MEMORY, value: address, index: 0, data: &mut byte };
        self.send("reading bridge memory", address.into(), &mut [read], BASE_TIMEOUT)?;
        Ok(byte[0])
    }

    /// Writes a byte of the bridge's own memory.
    pub fn write_byte(&mut self, address: u16, byte: u8) -> Result {
        let write = command(WRITE_MEMORY, address, byte.into());
        self.send("writing bridge memory", address.into(), &mut [write], BASE_TIMEOUT)
    }

    pub fn power_slot(&mut self) -> Result {
        self.send("powering the slot", 0, &mut [command(SLOT_POWER, 1, 0)], POWER_TIMEOUT)
    }

    /// Millivolts and milliamperes.
    pub fn supply(&mut self) -> Result<(u16, i16)> {
        let mut reply = [0; SUPPLY_SIZE];
        let data = &mut reply[..self.supply_size];
        let read = Transfer::ControlIn { request: READ_SUPPLY, value: 0, index: 0, data };
        match self.send("measuring the supply", 0, &mut [read], SUPPLY_TIMEOUT) {
            Err(Error::Transfer {
                cause: TransportError::Short { wanted: SUPPLY_SIZE, moved: 4 }, ..
            }) => {
                self.supply_size = 4;
                return self.supply();
            }
            outcome => outcome?,
        }
        Ok((u16::from_le_bytes([reply[0], reply[1]]), i16::from_le_bytes([reply[2], reply[3]])))
    }

    /// Writes one word of PCIe memory, which has no completion.
    pub fn post(&mut self, address: u64, word: u32) -> Result {
        let body = pcie_body(address, word);
        self.send(
            "writing a word",
            address,
            &mut [pcie(Tlp::MEMORY_WRITE, Mode::Single, &body)],
            BASE_TIMEOUT,
        )
    }

    /// Sends one transaction and returns the word in its completion, in one round trip.
    pub fn transact(&mut self, tlp: Tlp, address: u64, word: u32) -> Result<u32> {
        let body = pcie_body(address, word);
        for _ in 0..=RETRIES {
            let mut reply = [0; 8];
            let completion = Transfer::ControlIn { request: PCIE, value: 0, index: 0, data: &mut reply };
            self.send(
                "a PCIe request",
                address,
                &mut [pcie(tlp, Mode::Single, &body), completion],
                BASE_TIMEOUT,
            )?;
            let [word @ .., header, _, _, bridge_result] = reply;
            if bridge_result == 0 {
                return completion_status(header, address).map(|()| u32::from_le_bytes(word));
            }
            self.counters.errors.fetch_add(1, Relaxed);
            self.transport.pause(RETRY_PAUSE);
        }
        Err(Error::Completion { address, outcome: "no completion, after every retry" })
    }

    pub fn write_stream(&mut self, address: u64, bytes: &[u8]) -> Result {
        for (address, piece) in (address..).step_by(STREAM_PIECE).zip(bytes.chunks(STREAM_PIECE)) {
            let timeout = self.start_stream(Tlp::MEMORY_WRITE, Mode::StreamWrite, address, piece.len())?;
            self.send("a stream write", address, &mut [Transfer::BulkOut(piece)], timeout)?;
        }
        Ok(())
    }

    pub fn read_stream(&mut self, address: u64, bytes: &mut [u8]) -> Result {
        for (address, piece) in (address..).step_by(STREAM_PIECE).zip(bytes.chunks_mut(STREAM_PIECE)) {
            let timeout = self.start_stream(Tlp::MEMORY_READ, Mode::StreamRead, address, piece.len())?;
            self.send("a stream read", address, &mut [Transfer::BulkIn(piece)], timeout)?;
        }
        Ok(())
    }

    /// Sends whole sectors to the SRAM at `offset`.
    pub fn write_sram(&mut self, offset: usize, sectors: &[u8]) -> Result {
        self.arm_dma(0, offset, sectors.len())?;
        let timeout = self.dma_timeout(sectors.len());
        self.send("a DMA upload", offset as u64, &mut [Transfer::BulkOut(sectors)], timeout)
    }

    pub fn arm_sram_read(&mut self, len: usize) -> Result {
        self.arm_dma(DMA_TO_HOST, 0, len)
    }

    /// Takes the sectors of an armed read, giving the GPU `patience` to release them. Returns whether it did.
    pub fn read_sram(&mut self, sectors: &mut [u8], patience: Duration) -> Result<bool> {
        let timeout = self.dma_timeout(sectors.len()).max(patience);
        match self.send("a DMA download", 0, &mut [Transfer::BulkIn(sectors)], timeout) {
            Err(Error::Transfer { cause: TransportError::TimedOut, .. }) => Ok(false),
            outcome => outcome.map(|()| true),
        }
    }

    fn arm_dma(&mut self, direction: u16, offset: usize, len: usize) -> Result {
        let sectors = len.div_ceil(SECTOR_SIZE) as u16;
        let slots = u16::from_le_bytes([(offset / SLOT_SIZE) as u8, len.div_ceil(SLOT_SIZE) as u8]);
        self.send(
            "arming DMA",
            offset as u64,
            &mut [command(ARM_DMA, direction | sectors, slots)],
            BASE_TIMEOUT,
        )
    }

    fn dma_timeout(&self, len: usize) -> Duration {
        timeout(len, u64::from(self.transport.link_speed().max(1)) * 1_000_000 / 8)
    }

    /// Announces a stream, and returns the time that its bulk transfer is allowed.
    fn start_stream(&mut self, tlp: Tlp, mode: Mode, address: u64, len: usize) -> Result<Duration> {
        let body = pcie_body(address, (len / size_of::<u32>()) as u32);
        self.send("starting a stream", address, &mut [pcie(tlp, mode, &body)], BASE_TIMEOUT)?;
        self.counters.stream_bytes.fetch_add(len as u64, Relaxed);
        Ok(timeout(len, STREAM_SPEED))
    }

    fn send(
        &mut self,
        operation: &'static str,
        address: u64,
        transfers: &mut [Transfer],
        timeout: Duration,
    ) -> Result {
        let counter = if self.repeating { &self.counters.repeated_polls } else { &self.counters.transfers };
        counter.fetch_add(transfers.len() as u64, Relaxed);
        if let Some(Transfer::ControlIn { .. } | Transfer::BulkIn(_)) = transfers.last() {
            self.repeating = false;
        }
        let outcome = self.transport.transfer(transfers, timeout.min(self.limit));
        log::trace!("{operation} at {address:#x}, {} transfer(s): {outcome:?}", transfers.len());
        outcome.map_err(|cause| {
            self.counters.errors.fetch_add(1, Relaxed);
            Error::Transfer { operation, address, cause }
        })
    }
}

fn command(request: u8, value: u16, index: u16) -> Transfer<'static> {
    Transfer::ControlOut { request, value, index, data: &[] }
}

fn pcie(tlp: Tlp, mode: Mode, body: &[u8]) -> Transfer<'_> {
    Transfer::ControlOut { request: PCIE, value: tlp.0, index: mode as u16, data: body }
}

fn pcie_body(address: u64, word: u32) -> [u8; 12] {
    let mut body = [0; 12];
    body[..8].copy_from_slice(&address.to_le_bytes());
    body[8..].copy_from_slice(&word.to_le_bytes());
    body
}

/// Reads the status from the top three bits of a completion's `header` byte.
fn completion_status(header: u8, address: u64) -> Result {
    let outcome = match header >> 5 {
        0 => return Ok(()),
        1 => "an unsupported request",
        2 => "a request to retry",
        4 => "a completer abort",
        _ => "a reserved status",
    };
    Err(Error::Completion { address, outcome })
}

fn timeout(len: usize, bytes_per_second: u64) -> Duration {
    BASE_TIMEOUT + Duration::from_micros(SLACK * len as u64 * 1_000_000 / bytes_per_second)
}
