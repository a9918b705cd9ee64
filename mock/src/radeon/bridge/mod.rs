//! The bridge's firmware: vendor requests, single transactions and streams.
//!
//! The source is `handmade/src/main.c` in `tinygrad/asm2464pd-firmware`.

mod bars;
pub mod dma;
pub mod pcie;

use std::ops::Range;
use std::time::Duration;

use hcq_usb::Transfer;

use self::dma::Dma;
use self::pcie::Bar;
use super::machine::Machine;
use super::memory::word_at;
use super::rules::{BRIDGE_PROTOCOL, F0_BEHIND_BULK, F2_BEHIND_BULK, STREAM_TIMEOUT};
use crate::Complaint;

const SUPPLY: u8 = 0xC0;
const PEEK: u8 = 0xE4;
const POKE: u8 = 0xE5;
const PCIE: u8 = 0xF0;
const ARM: u8 = 0xF2;
const POWER: u8 = 0xF3;

const LINK_STATE: u16 = 0xB450;
const LINK_TRAINING: u8 = 0x10;
const LINK_UP: u8 = 0x78;

/// The format and type bytes of transactions, with 32-bit and 64-bit addresses.
const MEMORY_READ: [u8; 2] = [0x00, 0x20];
const MEMORY_WRITE: [u8; 2] = [0x40, 0x60];
const CONFIG_READ: [u8; 2] = [0x04, 0x05];
const CONFIG_WRITE: [u8; 2] = [0x44, 0x45];
const ALL_BYTES: u8 = 0xF;

const UNSUPPORTED_REQUEST: [u8; 8] = [0xFF, 0xFF, 0xFF, 0xFF, 1 << 5, 0, 0, 0];
const NO_COMPLETION: [u8; 8] = [0, 0, 0, 0, 0, 0, 0, 0xFF];

/// The speeds of streams in bytes per second, from the firmware's README.
const STREAM_WRITE_SPEED: f64 = 3.6e6;
const STREAM_READ_SPEED: f64 = 1.8e6;

/// What a transfer may be waiting for the GPU to write, as physical addresses.
pub enum Wait {
    Poll(Range<u64>),
    Trigger(Range<u64>),
}

#[derive(Clone, Copy)]
struct Stream {
    address: u64,
    remaining: usize,
    to_host: bool,
}

/// The body of an F0 request.
struct Request {
    kind: u8,
    enables: u8,
    mode: u16,
    address: u64,
    word: u32,
}

impl Request {
    fn parse(value: u16, index: u16, data: &[u8]) -> Result<Self, Complaint> {
        if data.len() != 12 {
            return Err(BRIDGE_PROTOCOL.broken(format!("an F0 request has {} bytes, not 12", data.len())));
        }
        let [kind, enables] = value.to_le_bytes();
        let address = u64::from(word_at(data, 4)) << 32 | u64::from(word_at(data, 0));
        if address % 4 != 0 {
            return Err(BRIDGE_PROTOCOL.broken(format!("the PCIe address {address:#x} is no multiple of 4")));
        }
        Ok(Self { kind, enables, mode: index & 3, address, word: word_at(data, 8) })
    }
}

#[derive(Default)]
pub struct Bridge {
    pub unplugged: bool,
    pub stalled: bool,
    pub dma: Dma,
    /// When the slot was powered.
    powered: Option<Duration>,
    stream: Option<Stream>,
    completion: Option<[u8; 8]>,
    /// The offset and the value of a doorbell whose high half is still to come.
    half_doorbell: Option<(u64, u32)>,
}

impl Bridge {
    /// Does what setting the configuration does.
    pub fn reopen(&mut self) {
        let mut dma = std::mem::take(&mut self.dma);
        dma.reopen();
        *self = Self { powered: self.powered, dma, ..Self::default() };
    }

    pub fn power_off(&mut self) {
        self.powered = None;
    }
}

/// Control requests overtake bulk transfers, so none that changes their course may be queued behind one.
pub fn check_batch(transfers: &[Transfer<'_>]) -> Result<(), Complaint> {
    let is_bulk = |transfer: &&Transfer<'_>| matches!(transfer, Transfer::BulkOut(_) | Transfer::BulkIn(_));
    let mut behind = transfers.iter().enumerate().skip_while(|(_, transfer)| !is_bulk(transfer));
    behind.try_for_each(|(position, transfer)| {
        let (rule, name) = match transfer {
            Transfer::ControlOut { request: PCIE, .. } => (F0_BEHIND_BULK, "F0"),
            Transfer::ControlOut { request: ARM, .. } => (F2_BEHIND_BULK, "F2"),
            _ => return Ok(()),
        };
        Err(rule.broken(format!(
            "transfer {position} of a batch is an {name} behind an unfinished bulk transfer"
        )))
    })
}

impl Machine {
    pub(super) fn wait_of(&self, transfer: &Transfer<'_>) -> Option<Wait> {
        let vram = |address, len: usize| match self.pcie.route(address, len).ok()? {
            (Bar::Vram, offset) => Some(Wait::Poll(offset..offset + len as u64)),
            _ => None,
        };
        match (transfer, self.bridge.stream) {
            (Transfer::ControlOut { request: PCIE, value, index, data }, _) => {
                let request = Request::parse(*value, *index, data).ok()?;
                (request.mode == 0 && MEMORY_READ.contains(&request.kind))
                    .then(|| vram(request.address, 4))?
            }
            (Transfer::ControlIn { request: PEEK, value, data, .. }, _) => {
                dma::window_of(*value, data.len()).map(Wait::Poll)
            }
            (Transfer::BulkIn(data), Some(Stream { address, to_host: true, .. })) => {
                vram(address, data.len())
            }
            (Transfer::BulkIn(_), _) => self.bridge.dma.awaited_trigger().map(Wait::Trigger),
            _ => None,
        }
    }

    pub(super) fn transfer(
        &mut self,
        transfer: &mut Transfer<'_>,
        timeout: Duration,
    ) -> Result<(), Complaint> {
        match transfer {
            Transfer::ControlOut { request, value, index, data } => match *request {
                PCIE => self.pcie_request(Request::parse(*value, *index, data)?),
                ARM => self.arm_dma(*value, *index),
                POKE => self.poke(*value, *index as u8),
                POWER => {
                    self.switch_power(*value & 1 != 0);
                    Ok(())
                }
                // The firmware acknowledges what it does not know.
                _ if data.is_empty() => Ok(()),
                _ => Err(unknown_request(*request)),
            },
            Transfer::ControlIn { request, value, data, .. } => self.control_in(*request, *value, data),
            Transfer::BulkOut(data) => match self.continue_stream(false, data.len(), timeout)? {
                Some(address) => self.write_pcie(address, data),
                None => self.upload(data),
            },
            Transfer::BulkIn(data) => match self.continue_stream(true, data.len(), timeout)? {
                Some(address) => self.read_pcie(address, data),
                None => self.download(data),
            },
        }
    }

    fn control_in(&mut self, request: u8, value: u16, data: &mut [u8]) -> Result<(), Complaint> {
        let longest = if self.config.slow_link { 64 } else { 512 };
        match (request, data.len()) {
            (PEEK, 1) if value == LINK_STATE => data[0] = self.link_state(),
            (PEEK, len) if len <= longest => return self.peek(value, data),
            (PCIE, 8) => {
                let missing = || BRIDGE_PROTOCOL.broken("a completion is read, but no request awaits one");
                data.copy_from_slice(&self.bridge.completion.take().ok_or_else(missing)?);
            }
            // The firmware sends all five bytes, whatever is asked for. The last is a fault flag.
            (SUPPLY, 5) => {
                let (millivolts, milliamps) =
                    if self.config.unpowered { (120u16, 0u16) } else { (12_000, 1500) };
                data.fill(0);
                data[..4].copy_from_slice([millivolts, milliamps].map(u16::to_le_bytes).as_flattened());
            }
            (PEEK | PCIE | SUPPLY, len) => {
                return Err(BRIDGE_PROTOCOL.broken(format!("request {request:#X} cannot return {len} bytes")));
            }
            _ => return Err(unknown_request(request)),
        }
        Ok(())
    }

    fn switch_power(&mut self, on: bool) {
        if !on {
            self.power_off();
        } else if self.bridge.powered.is_none() && !self.config.unpowered {
            self.bridge.powered = Some(self.now());
        }
    }

    fn link_state(&self) -> u8 {
        match self.bridge.powered {
            Some(since) if self.now() - since >= self.config.link_training => LINK_UP,
            Some(_) => LINK_TRAINING,
            None => 0,
        }
    }

    fn pcie_request(&mut self, request: Request) -> Result<(), Complaint> {
        let Request { kind, enables, mode, address, word } = request;
        self.bridge.stream = None;
        self.bridge.completion = None;
        let completed = |word: u32| Some(u64::from(word).to_le_bytes());
        let (reads, writes) = (MEMORY_READ.contains(&kind), MEMORY_WRITE.contains(&kind));
        let whole = enables == ALL_BYTES && (kind & 0x20 != 0 || address >> 32 == 0);
        match mode {
            0 if self.link_state() != LINK_UP => self.bridge.completion = Some(NO_COMPLETION),
            0 if CONFIG_READ.contains(&kind) || CONFIG_WRITE.contains(&kind) => {
                let enables = if CONFIG_WRITE.contains(&kind) { enables } else { 0 };
                let found = self.pcie.configure(kind & 1 != 0, address, enables, word);
                self.bridge.completion = found.map_or(Some(UNSUPPORTED_REQUEST), completed);
            }
            0 if writes && whole => self.write_pcie(address, &word.to_le_bytes())?,
            0 if reads && whole => {
                let mut bytes = [0; 4];
                self.bridge.completion = Some(UNSUPPORTED_REQUEST);
                self.read_pcie(address, &mut bytes)?;
                self.bridge.completion = completed(u32::from_le_bytes(bytes));
            }
            1 | 2 if whole && word > 0 && (if mode == 1 { writes } else { reads }) => {
                self.bridge.dma.check_endpoint_is_free(reads)?;
                self.bridge.stream = Some(Stream { address, remaining: word as usize * 4, to_host: reads });
            }
            _ => {
                return Err(BRIDGE_PROTOCOL.broken(format!(
                    "F0 in mode {mode} cannot send type {kind:#x} with byte enables {enables:#x} to {address:#x}"
                )));
            }
        }
        Ok(())
    }

    /// If a stream runs in this direction, takes `len` bytes off it and returns their address.
    fn continue_stream(
        &mut self,
        to_host: bool,
        len: usize,
        timeout: Duration,
    ) -> Result<Option<u64>, Complaint> {
        let Some(Stream { address, remaining, .. }) = self.bridge.stream.take_if(|it| it.to_host == to_host)
        else {
            return Ok(None);
        };
        if len > remaining || !len.is_multiple_of(4) {
            let detail = format!("a bulk transfer has {len} bytes, where the stream has {remaining} left");
            return Err(BRIDGE_PROTOCOL.broken(detail));
        }
        let rest = Stream { address: address.wrapping_add(len as u64), remaining: remaining - len, to_host };
        self.bridge.stream = (rest.remaining > 0).then_some(rest);
        let (count, speed) = match to_host {
            true => (&mut self.counts.stream_bytes_in, STREAM_READ_SPEED),
            false => (&mut self.counts.stream_bytes_out, STREAM_WRITE_SPEED),
        };
        *count += len as u64;
        let duration = Duration::from_secs_f64(len as f64 / speed);
        if duration > timeout {
            let detail = format!("a stream of {len} bytes takes {duration:.0?}, but is allowed {timeout:?}");
            self.complaints.record(STREAM_TIMEOUT.broken(detail));
        }
        Ok(Some(address))
    }
}

fn unknown_request(request: u8) -> Complaint {
    BRIDGE_PROTOCOL.broken(format!("the firmware knows no request {request:#X} with data"))
}
