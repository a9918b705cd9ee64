//! From the compute registers to the emulator, and from its footprint to the caches and the barrier check.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::Progress;
use crate::Complaint;
use crate::radeon::chip::shader_engines;
use crate::radeon::machine::Machine;
use crate::radeon::memory::caches::Gcr;
use crate::radeon::memory::hub::{Permission, Span};
use crate::radeon::memory::{PAGE, join};
use crate::radeon::rules::{BAD_DISPATCH, MISSING_BARRIER, PAGE_FAULT, UNKNOWN_INSTRUCTION};
use crate::radeon::traffic::Engine::Compute;
use crate::rdna::{Dispatch, Generation};
use crate::shader::{self, Cause, Execution, Fault, Hazards, PAGE_SIZE, Protection};

/// The compute registers, by their offsets in SET_SH_REG.
const FIRST_REGISTER: usize = 0x200;
const REGISTER_COUNT: usize = 0x80;
const START_X: usize = 0x204;
const NUM_THREAD_X: usize = 0x207;
const PGM_LO: usize = 0x20C;
const SCRATCH_BASE_LO: usize = 0x210;
const PGM_RSRC1: usize = 0x212;
const TMPRING_SIZE: usize = 0x218;
const PGM_RSRC3: usize = 0x228;
const USER_DATA_0: usize = 0x240;

/// In the initiator: COMPUTE_SHADER_EN and CS_W32_EN; FORCE_START_AT_000; and the bits that change no result.
const WAVE32_SHADER: u32 = 1 << 0 | 1 << 15;
const START_AT_ZERO: u32 = 1 << 2;
const HARMLESS: u32 = 1 << 6 | 1 << 13 | 1 << 17;
const UNSET_USER_DATA: u32 = 0xBAD0_BAD0;
const SCRATCH_ENABLED: u32 = 1 << 0;
const SCRATCH_UNIT: u64 = 256;

/// The state of the compute pipe.
pub(super) struct Pipe {
    registers: [Option<u32>; REGISTER_COUNT],
    hazards: Hazards,
    /// The address of a release since the last dispatch, and the host's last transfer before it.
    release: Option<(u64, u64)>,
    /// Shared with the kernel that runs, so that it can tell this pipe from one made after a reset.
    identity: Arc<()>,
}

impl Default for Pipe {
    fn default() -> Self {
        Self { registers: [None; _], hazards: Hazards::default(), release: None, identity: Arc::default() }
    }
}

impl Pipe {
    /// Sets consecutive registers, if they all exist.
    pub fn set(&mut self, first: u32, values: &[u32]) -> bool {
        let start = (first as usize).checked_sub(FIRST_REGISTER);
        let registers = start.and_then(|start| self.registers.get_mut(start..start + values.len()));
        registers.map(|found| found.iter_mut().zip(values).for_each(|(to, from)| *to = Some(*from))).is_some()
    }

    pub fn drain(&mut self) {
        self.hazards.barrier();
    }

    /// A release holds nothing up by itself. It is a barrier for whoever waits for its value.
    pub fn released(&mut self, address: u64, transfer: u64) {
        self.release = Some((address, transfer));
    }

    pub fn waited_for(&mut self, address: u64) {
        if self.release.take_if(|(released, _)| *released == address).is_some() {
            self.drain();
        }
    }

    /// Notes that the queue runs what `transfer` submitted. Kernels that had ended by then cannot overlap it.
    pub fn begin(&mut self, transfer: u64) {
        if self.release.take_if(|(_, before)| *before < transfer).is_some() {
            self.drain();
        }
    }

    fn get<const N: usize>(&self, first: usize, name: &str) -> Result<[u32; N], Complaint> {
        let registers = &self.registers[first - FIRST_REGISTER..][..N];
        if registers.contains(&None) {
            return Err(BAD_DISPATCH.broken(format!("a kernel is launched before COMPUTE_{name} is set")));
        }
        Ok(std::array::from_fn(|index| registers[index].unwrap_or(0)))
    }
}

/// A dispatch that has passed the command processor's checks.
pub struct Launch {
    dispatch: Dispatch,
    pipe: Arc<()>,
}

/// The pages that a kernel has touched, by virtual address.
type Pages = HashMap<u64, Span>;

pub struct Outcome {
    result: Result<Execution, Fault>,
    pages: Pages,
    /// Why a page could not be loaded.
    refusal: Option<Complaint>,
}

struct KernelMemory<'a> {
    machine: &'a Mutex<Machine>,
    launch: &'a Launch,
    pages: Pages,
    refusal: Option<Complaint>,
}

impl shader::Memory for KernelMemory<'_> {
    fn load_page(&mut self, address: u64, bytes: &mut [u8; PAGE_SIZE]) -> Result<Protection, String> {
        let mut machine = self.machine.lock();
        if !machine.is_running(self.launch) {
            return Err("the queue has been reset".into());
        }
        let spans = machine.spans(Compute, address, PAGE, Permission::Read);
        let span = spans.map_err(|complaint| self.refusal.insert(complaint).detail.clone())?.remove(0);
        machine.memory.read(span.range.start, bytes);
        let writable = self.pages.entry(address).or_insert(span).writable;
        Ok(if writable { Protection::ReadWrite } else { Protection::ReadOnly })
    }

    fn store(&mut self, address: u64, bytes: &[u8]) {
        let start = self.pages[&(address - address % PAGE)].range.start + address % PAGE;
        let mut machine = self.machine.lock();
        if machine.is_running(self.launch) {
            machine.memory.write(start, bytes);
            machine.schedule.gpu_wrote(&(start..start + bytes.len() as u64));
        }
    }
}

impl Launch {
    /// Runs the kernel, holding the lock only to reach memory.
    pub fn run(&self, machine: &Mutex<Machine>, cancelled: &dyn Fn() -> bool) -> Outcome {
        let mut memory = KernelMemory { machine, launch: self, pages: Pages::new(), refusal: None };
        let result = self.dispatch.run(&mut memory, cancelled);
        Outcome { result, pages: memory.pages, refusal: memory.refusal }
    }
}

impl Machine {
    pub(super) fn launch(&mut self, groups: [u32; 3], initiator: u32) -> Result<Progress, Complaint> {
        self.counts.dispatches += 1;
        let queue = self.queues.get(Compute);
        if self.config.hang_at == Some(self.counts.dispatches) {
            queue.stuck = true;
            return Ok(Progress::Done);
        }
        let pipe = &queue.pipe;
        let from_zero = initiator & START_AT_ZERO != 0 || pipe.get(START_X, "START_X")? == [0; 3];
        if initiator & !(START_AT_ZERO | HARMLESS) != WAVE32_SHADER || !from_zero {
            let detail = format!(
                "the initiator {initiator:#x} asks for something else than whole wave32 groups from 0"
            );
            return Err(BAD_DISPATCH.broken(detail));
        }
        let [low, high] = pipe.get(PGM_LO, "PGM_LO")?;
        let [rsrc1, rsrc2] = pipe.get(PGM_RSRC1, "PGM_RSRC1")?;
        pipe.get::<1>(PGM_RSRC3, "PGM_RSRC3")?;
        let mut user_data = [0; 16];
        for (index, word) in user_data.iter_mut().enumerate().take((rsrc2 >> 1 & 0x1F) as usize) {
            [*word] = match pipe.get(USER_DATA_0 + index, "USER_DATA") {
                // For an erratum of gfx1100 (UserSGPRInit16Bug), LLVM adds user registers that nothing reads.
                Err(_) if index >= 2 && !self.config.is_gfx12() => [UNSET_USER_DATA],
                set => set?,
            };
        }
        let scratch = match rsrc2 & SCRATCH_ENABLED {
            0 => None,
            _ => Some((
                pipe.get(SCRATCH_BASE_LO, "DISPATCH_SCRATCH_BASE")?,
                pipe.get(TMPRING_SIZE, "TMPRING_SIZE")?,
            )),
        };
        let dispatch = Dispatch {
            generation: if self.config.is_gfx12() { Generation::Rdna4 } else { Generation::Rdna3 },
            entry: join(low, high & 0xFF) << 8,
            rsrc1,
            rsrc2,
            tmpring_size: scratch.map_or(0, |(_, [size])| size),
            user_data,
            groups,
            group_size: pipe.get::<3>(NUM_THREAD_X, "NUM_THREAD_X")?.map(|threads| threads & 0xFFFF),
        };
        let launch = Launch { dispatch, pipe: Arc::clone(&pipe.identity) };
        self.spans(Compute, launch.dispatch.entry, 4, Permission::Execute)?;
        if let Some(([low, high], [size])) = scratch {
            self.check_scratch(join(low, high) << 8, size)?;
        }
        self.queues.get(Compute).busy = true;
        Ok(Progress::Launch(Box::new(launch)))
    }

    /// The emulator keeps scratch to itself, so this checks that the memory which hardware would use is mapped.
    fn check_scratch(&mut self, base: u64, tmpring_size: u32) -> Result<(), Complaint> {
        let waves =
            u64::from(tmpring_size & 0xFFF) * u64::from(shader_engines(self.config.chip, self.config.traces));
        match waves * u64::from(tmpring_size >> 12 & 0x3_FFFF) * SCRATCH_UNIT {
            0 => Err(BAD_DISPATCH.broken("a kernel uses scratch, but COMPUTE_TMPRING_SIZE gives it none")),
            size => self.spans(Compute, base, size, Permission::Write).map(drop),
        }
    }

    pub fn is_running(&self, launch: &Launch) -> bool {
        let queue = self.queues.0[Compute as usize].as_ref();
        queue.is_some_and(|queue| !queue.stuck && Arc::ptr_eq(&queue.pipe.identity, &launch.pipe))
    }

    pub fn finish_dispatch(&mut self, launch: &Launch, outcome: Outcome) {
        if !self.is_running(launch) {
            return;
        }
        let entry = launch.dispatch.entry;
        let queue = self.queues.get(Compute);
        (queue.busy, queue.stuck, queue.pipe.release) = (false, outcome.result.is_err(), None);
        match outcome.result {
            Ok(execution) => {
                self.counts.shader += execution.counts;
                self.ledger.add(&execution);
                let overlap = queue.pipe.hazards.dispatch(entry, &execution.footprint);
                self.note(overlap.map_err(|hazard| MISSING_BARRIER.broken(hazard.to_string())));
                let coherent = self.account_for(entry, &execution, &outcome.pages);
                self.note(coherent);
            }
            Err(fault) => {
                let rule = match (&fault.cause, outcome.refusal) {
                    (Cause::Cancelled, _) => return,
                    (_, Some(refusal)) => refusal.rule,
                    (Cause::Memory(access), None) => {
                        self.raise_page_fault(access.address, true);
                        PAGE_FAULT
                    }
                    (Cause::UnknownInstruction(_), None) => {
                        self.raise_illegal_instruction();
                        UNKNOWN_INSTRUCTION
                    }
                    _ => BAD_DISPATCH,
                };
                self.complaints.record(rule.broken(format!("in the kernel at {entry:#x}: {fault}")));
            }
        }
    }

    fn account_for(&mut self, entry: u64, execution: &Execution, pages: &Pages) -> Result<(), Complaint> {
        let caches = &mut self.memory.caches;
        if self.config.is_gfx12() {
            // RDNA4 has no L1 cache between the compute units and L2.
            caches.maintain(Gcr::GL1_INV);
        }
        let mut outcome = Ok(());
        for (address, used) in &execution.footprint.pages {
            let Span { range, cached, .. } = &pages[address];
            outcome = outcome.and(caches.kernel_read(range.start / PAGE, &used.read, *cached));
            // The footprint does not tell code from data, but the run of bytes from the entry on is code.
            if *address == entry - entry % PAGE
                && let Some(code) = used.read.runs().find(|run| run.contains(&((entry % PAGE) as usize)))
            {
                outcome = outcome
                    .and(caches.kernel_fetched(&(range.start + entry % PAGE..range.start + code.end as u64)));
            }
            if used.written.runs().next().is_some() {
                caches.kernel_wrote(range.start / PAGE, &used.written, *cached);
            }
        }
        outcome
    }
}
