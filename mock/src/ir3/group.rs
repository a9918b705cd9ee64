//! The waves of a workgroup, and the memory that they share.

use super::Dispatch;
use super::lanes::LANES;
use super::program::{Program, Stop};
use super::wave::{Wave, garbage, resume};
use crate::shader::{Cause, Outcome, Port};

/// Instructions between two questions to the caller: a few milliseconds.
const CANCEL_INTERVAL: u64 = 1 << 16;

/// Runs one workgroup after another, with the same registers and memory.
pub(super) struct Workgroup<'a> {
    program: &'a Program,
    waves: Vec<Wave>,
    pub barriers: u64,
    shared: Vec<u8>,
    watchdog: Watchdog<'a>,
}

/// Counts instructions, and stops a dispatch that does not end.
pub(super) struct Watchdog<'a> {
    cancelled: &'a dyn Fn() -> bool,
    wave_budget: u64,
    executed: u64,
}

impl Watchdog<'_> {
    /// Adds instructions of a wave that, with them, has executed `by_wave`.
    #[inline(always)]
    pub fn check(&mut self, instructions: u32, by_wave: u64) -> Outcome {
        let interval = self.executed / CANCEL_INTERVAL;
        self.executed += u64::from(instructions);
        if by_wave > self.wave_budget {
            Err(Cause::Endless { instructions: self.wave_budget }.into())
        } else if self.executed / CANCEL_INTERVAL != interval && (self.cancelled)() {
            Err(Cause::Cancelled.into())
        } else {
            Ok(())
        }
    }
}

impl<'a> Workgroup<'a> {
    pub fn new(dispatch: &Dispatch, program: &'a Program, cancelled: &'a dyn Fn() -> bool) -> Self {
        let firsts = (0..dispatch.threads() as u32).step_by(LANES);
        Self {
            program,
            waves: firsts.map(|first| Wave::new(dispatch, program, first)).collect(),
            barriers: 0,
            shared: garbage(dispatch.shared_bytes as usize),
            watchdog: Watchdog {
                cancelled,
                wave_budget: dispatch.wave_budget.unwrap_or(u64::MAX),
                executed: 0,
            },
        }
    }

    pub fn run(&mut self, id: [u32; 3], port: &mut Port) -> Result<(), Stop> {
        self.waves.iter_mut().for_each(|wave| wave.start(self.program, id));
        while !self.waves.iter().all(Wave::ended) {
            for wave in &mut self.waves {
                resume(wave, self.program, port, &mut self.shared, &mut self.watchdog)?;
            }
            self.barriers += u64::from(!self.waves.iter().all(Wave::ended));
        }
        Ok(())
    }

    /// The instructions of all waves so far.
    pub fn executed(&self) -> u64 {
        self.watchdog.executed
    }
}
