//! The command processor, which parses the packets of one submission.

use std::thread;
use std::time::{Duration, Instant};

use super::Stop;
use super::cache::{self, Cache};
use super::compute::{Compute, Launch};
use super::registers::{bit, bits, join};
use crate::Complaint;
use crate::adreno::kernel::{Kernel, Submission};
use crate::adreno::rules::{BAD_PACKET, MISSING_BARRIER, UNSUPPORTED};
use crate::shader::Hazards;

/// With fault tolerance, the kernel takes a submission that runs for this long as hung.
const WATCHDOG: Duration = Duration::from_secs(2);
const POLL_INTERVAL: Duration = Duration::from_micros(200);
const ALWAYS_ON_COUNTER: u32 = 0x980;
const COUNTER_HZ: u128 = 19_200_000;

/// From Mesa's adreno_pm4.xml.
mod opcode {
    pub const NOP: u32 = 0x10;
    pub const WAIT_MEM_WRITES: u32 = 0x12;
    pub const WAIT_FOR_ME: u32 = 0x13;
    pub const WAIT_FOR_IDLE: u32 = 0x26;
    pub const RUN_OPENCL: u32 = 0x31;
    pub const EXEC_CS: u32 = 0x33;
    pub const LOAD_STATE6_FRAG: u32 = 0x34;
    pub const WAIT_REG_MEM: u32 = 0x3c;
    pub const REG_TO_MEM: u32 = 0x3e;
    pub const EVENT_WRITE: u32 = 0x46;
    pub const SET_MARKER: u32 = 0x65;
}

mod event {
    pub const CACHE_FLUSH_TS: u32 = 4;
    pub const CACHE_INVALIDATE: u32 = 49;
    pub const LABEL: u32 = 63;
}

pub struct Processor<'a, 'k> {
    kernel: &'k Kernel,
    submission: &'a Submission,
    cache: &'a mut Cache<'k>,
    powered_on: Instant,
    compute: Compute<'k>,
    hazards: Hazards,
}

impl<'a, 'k> Processor<'a, 'k> {
    pub fn new(
        kernel: &'k Kernel,
        submission: &'a Submission,
        cache: &'a mut Cache<'k>,
        powered_on: Instant,
    ) -> Self {
        Self {
            kernel,
            submission,
            cache,
            powered_on,
            compute: Compute::new(kernel),
            hazards: Hazards::default(),
        }
    }

    pub fn run(mut self) -> Result<(), Stop> {
        if self.kernel.faults.hang == Some(self.submission.number) {
            self.stall(|| Ok(false))?;
        }
        for &(address, count) in &self.submission.buffers {
            let words = cache::read(self.kernel, address, count)?;
            let mut rest = &words[..];
            while let [header, after @ ..] = rest {
                let at = address + 4 * (count - rest.len()) as u64;
                rest = self.packet(*header, after).map_err(|stop| match stop {
                    Stop::Broke(Complaint { rule, detail }) if rule == BAD_PACKET || rule == UNSUPPORTED => {
                        rule.broken(format!("{detail}, in the packet {header:#010x} at {at:#x}")).into()
                    }
                    other => other,
                })?;
            }
        }
        // The kernel follows each submission with a flush of its own.
        Ok(self.cache.flush()?)
    }

    /// Runs one packet, and returns the words after it.
    fn packet<'w>(&mut self, header: u32, words: &'w [u32]) -> Result<&'w [u32], Stop> {
        // Each of the two fields is taken with its parity bit. The other bits are zero.
        let (code, count, fields, spare) = match header >> 28 {
            4 => (
                bits(header, 8..=25),
                bits(header, 0..=6),
                [bits(header, 8..=27), bits(header, 0..=7)],
                1 << 26,
            ),
            7 => (
                bits(header, 16..=22),
                bits(header, 0..=13),
                [bits(header, 16..=23), bits(header, 0..=15)],
                0xf00_4000,
            ),
            other => return Err(BAD_PACKET.broken(format!("there is no packet type {other}")).into()),
        };
        if header & spare != 0 || fields.iter().any(|field| field.count_ones().is_multiple_of(2)) {
            return Err(BAD_PACKET.broken("the header has even parity or a reserved bit").into());
        }
        let Some((payload, rest)) = words.split_at_checked(count as usize) else {
            return Err(BAD_PACKET.broken(format!("only {} of {count} words follow", words.len())).into());
        };
        match header >> 28 {
            4 => (code..)
                .zip(payload)
                .try_for_each(|(register, &value)| self.compute.write(register, value))?,
            _ => self.operation(code, payload)?,
        }
        Ok(rest)
    }

    fn operation(&mut self, code: u32, payload: &[u32]) -> Result<(), Stop> {
        use opcode::*;
        match (code, payload) {
            (NOP, _) | (WAIT_MEM_WRITES | WAIT_FOR_ME, []) => {}
            (WAIT_FOR_IDLE, []) => self.hazards.barrier(),
            (SET_MARKER, &[mode]) => self.compute.set_mode(mode),
            (LOAD_STATE6_FRAG, &[what, low, high, ref inline @ ..]) => {
                self.compute.load(what, join(low, high), inline)?;
            }
            (EXEC_CS, &[0, x, y, z]) => self.dispatch(Launch::Mesa([x, y, z]))?,
            (RUN_OPENCL, [0]) => self.dispatch(Launch::OpenCl)?,
            (EVENT_WRITE, &[event::CACHE_FLUSH_TS, low, high, value]) => {
                self.cache.flush()?;
                self.store(join(low, high), &value.to_le_bytes())?;
            }
            (EVENT_WRITE, [event::CACHE_INVALIDATE]) => self.cache.invalidate()?,
            (EVENT_WRITE, [event::LABEL]) => self.compute.roll_context(),
            (REG_TO_MEM, &[what, low, high]) if what == ALWAYS_ON_COUNTER | 2 << 18 | 1 << 30 => {
                let ticks = self.powered_on.elapsed().as_nanos() * COUNTER_HZ / 1_000_000_000;
                self.store(join(low, high), &(ticks as u64).to_le_bytes())?;
            }
            (WAIT_REG_MEM, &[test, low, high, reference, mask, _delay]) if bits(test, 4..=31) == 1 => {
                let look = || Ok(cache::read(self.kernel, aligned(join(low, high), 4)?, 1)?[0] & mask);
                self.stall(|| compare(test, look()?, reference))?;
            }
            _ => return Err(UNSUPPORTED.broken(format!("opcode {code:#x} has no form {payload:x?}")).into()),
        }
        Ok(())
    }

    fn dispatch(&mut self, launch: Launch) -> Result<(), Stop> {
        let abandoned = || self.kernel.is_abandoned(self.submission);
        let (entry, execution) = match self.compute.run(launch, self.cache, &abandoned) {
            _ if abandoned() => return Err(Stop::Hung),
            outcome => outcome?,
        };
        if let Err(hazard) = self.hazards.dispatch(entry, &execution.footprint) {
            self.kernel.insist(MISSING_BARRIER, false, || hazard.to_string())?;
        }
        self.cache.evict()?;
        let state = &mut *self.kernel.lock();
        state.statistics.dispatches += 1;
        state.statistics.work += execution.counts;
        state.ledger.add(&execution);
        Ok(())
    }

    fn store(&self, address: u64, bytes: &[u8]) -> Result<(), Complaint> {
        cache::write(self.kernel, aligned(address, bytes.len() as u64)?, bytes)
    }

    /// Holds up the whole ring until a condition is met. Only this counts as time for the watchdog, since
    /// emulating a kernel takes far longer than running it.
    fn stall(&self, is_met: impl Fn() -> Result<bool, Complaint>) -> Result<(), Stop> {
        let started = Instant::now();
        while !is_met()? {
            if self.kernel.is_abandoned(self.submission)
                || self.submission.watched && started.elapsed() > WATCHDOG
            {
                return Err(Stop::Hung);
            }
            thread::sleep(POLL_INTERVAL);
        }
        Ok(())
    }
}

fn aligned(address: u64, size: u64) -> Result<u64, Complaint> {
    match address.is_multiple_of(size) {
        true => Ok(address),
        false => Err(BAD_PACKET.broken(format!("{address:#x} is not a multiple of {size}"))),
    }
}

fn compare(test: u32, value: u32, reference: u32) -> Result<bool, Complaint> {
    let order = if bit(test, 3) { (value as i32).cmp(&(reference as i32)) } else { value.cmp(&reference) };
    let results =
        [true, order.is_lt(), order.is_le(), order.is_eq(), order.is_ne(), order.is_ge(), order.is_gt()];
    let result = results.get(bits(test, 0..=2) as usize);
    result.copied().ok_or_else(|| BAD_PACKET.broken("there is no comparison 7"))
}
