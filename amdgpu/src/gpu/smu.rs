//! The system management unit, which rules clocks, power and the reset of the whole GPU.
//!
//! Message numbers are those of Linux's `smu_v13_0_0_ppsmc.h`; gfx12 keeps them.

use std::time::Duration;

use super::hardware::{Hardware, PATIENCE};
use super::layout::SMU_TABLE;
use super::sensors::{self, Sensors};
use crate::registers::{
    MP1_SMN_C2PMSG_53 as DEBUG_ARGUMENT, MP1_SMN_C2PMSG_54 as DEBUG_RESPONSE, MP1_SMN_C2PMSG_66 as MESSAGE,
    MP1_SMN_C2PMSG_75 as DEBUG_MESSAGE, MP1_SMN_C2PMSG_82 as ARGUMENT, MP1_SMN_C2PMSG_90 as RESPONSE,
};
use crate::{Error, Result};

#[derive(Debug, Clone, Copy)]
enum Message {
    GetSmuVersion = 0x02,
    EnableAllSmuFeatures = 0x06,
    SetDriverDramAddrHigh = 0x0E,
    SetDriverDramAddrLow = 0x0F,
    TransferTableSmu2Dram = 0x12,
    SetSoftMinByFreq = 0x19,
    SetSoftMaxByFreq = 0x1A,
    GetDpmFreqByIndex = 0x1F,
    SetPptLimit = 0x32,
    GetPptLimit = 0x33,
}

const SUCCESS: u32 = 1;
const METRICS_TABLE: u32 = 5;
const DEBUG_MODE1_RESET: u32 = 2;
/// The GPU is not to be touched while it resets.
const RESET_TIME: Duration = Duration::from_millis(500);

/// Memory, fabric, SoC and graphics.
const CLOCKS: [u32; 4] = [2, 3, 1, 0];
/// In place of a level's index, asks how many there are.
const LEVEL_COUNT: u32 = 0xFF;
const NO_MAXIMUM: u32 = 0xFFFF;

pub fn start(hw: &mut Hardware) -> Result<()> {
    let table = hw.controller_address(SMU_TABLE);
    send(hw, Message::SetDriverDramAddrHigh, (table >> 32) as u32, PATIENCE)?;
    send(hw, Message::SetDriverDramAddrLow, table as u32, PATIENCE)?;
    send(hw, Message::EnableAllSmuFeatures, 0, PATIENCE)
}

pub fn is_running(hw: &mut Hardware) -> Result<bool> {
    send_if_heard(hw, Message::GetSmuVersion, 0, Duration::from_millis(100))?;
    Ok(hw.read(RESPONSE)? != 0)
}

/// A mode-1 reset: everything but the PCIe link returns to its state after power-on.
pub fn reset_gpu(hw: &mut Hardware) -> Result<()> {
    hw.write(DEBUG_RESPONSE.word(0))?;
    hw.write(DEBUG_ARGUMENT.word(0))?;
    hw.write(DEBUG_MESSAGE.word(DEBUG_MODE1_RESET))?;
    hw.wait_for("the SMU to accept a reset", DEBUG_RESPONSE.word(SUCCESS))?;
    hw.bus.pause(RESET_TIME);
    Ok(())
}

/// Caps the board's power, and checks that the cap holds.
pub fn limit_power(hw: &mut Hardware, watts: u32) -> Result<()> {
    send(hw, Message::SetPptLimit, watts, PATIENCE)?;
    match ask(hw, Message::GetPptLimit, 0)? {
        reported if reported <= watts => Ok(()),
        reported => Err(Error::PowerLimit { wanted: watts, reported }),
    }
}

/// Each answer may take `limit`. After a failure, [`settle`] must come before any other message.
pub fn measure(hw: &mut Hardware, limit: Duration) -> Result<Sensors> {
    let mut table = [0; sensors::WORDS];
    send(hw, Message::TransferTableSmu2Dram, METRICS_TABLE, limit)?;
    hw.read_vram(SMU_TABLE, &mut table)?;
    send(hw, Message::GetPptLimit, 0, limit)?;
    Ok(Sensors::parse(hw.generation(), &table, hw.read(ARGUMENT)?))
}

/// Gives a message that was left unanswered the time to end. It may never have been sent.
pub fn settle(hw: &mut Hardware, limit: Duration) -> Result<()> {
    match hw.poll("the SMU to answer", limit, |hw| hw.read(RESPONSE), |response| response != 0) {
        Err(Error::TimedOut { .. }) => Ok(()),
        outcome => outcome.map(drop),
    }
}

/// How fast the clocks run.
#[derive(Debug, Clone, Copy)]
pub enum Speed {
    Lowest,
    Highest,
    /// As the SMU sees fit, so that it can keep to a power limit.
    Governed,
}

/// The id of each adjustable clock, and its levels in MHz from the lowest up.
pub struct Clocks(Vec<(u32, Vec<u32>)>);

impl Clocks {
    pub fn read(hw: &mut Hardware) -> Result<Self> {
        let mut clocks = Vec::new();
        for clock in CLOCKS {
            // Bit 31 of a reply says whether the clock also runs between its levels.
            let mut level = |index| Ok(ask(hw, Message::GetDpmFreqByIndex, clock << 16 | index)? & 0xFFFF);
            let count = level(LEVEL_COUNT)?.min(LEVEL_COUNT);
            clocks.push((clock, (0..count).map(level).collect::<Result<_>>()?));
        }
        Ok(Self(clocks))
    }

    pub fn set(&self, hw: &mut Hardware, speed: Speed) -> Result<()> {
        for (clock, levels) in &self.0 {
            let (Some(&lowest), Some(&highest)) = (levels.first(), levels.last()) else { continue };
            let (minimum, maximum) = match speed {
                Speed::Lowest => (lowest, lowest),
                Speed::Highest => (highest, highest),
                Speed::Governed => (0, NO_MAXIMUM),
            };
            // tinygrad lets this message fail after 20 ms, so some SMUs presumably turn it down.
            send_if_heard(hw, Message::SetSoftMinByFreq, clock << 16 | minimum, Duration::from_millis(20))?;
            send(hw, Message::SetSoftMaxByFreq, clock << 16 | maximum, PATIENCE)?;
        }
        Ok(())
    }
}

fn ask(hw: &mut Hardware, message: Message, argument: u32) -> Result<u32> {
    send(hw, message, argument, PATIENCE)?;
    hw.read(ARGUMENT)
}

fn send_if_heard(hw: &mut Hardware, message: Message, argument: u32, limit: Duration) -> Result<()> {
    match send(hw, message, argument, limit) {
        Err(Error::TimedOut { .. } | Error::PowerController { .. }) => Ok(()),
        other => other,
    }
}

fn send(hw: &mut Hardware, message: Message, argument: u32, limit: Duration) -> Result<()> {
    hw.write(RESPONSE.word(0))?;
    hw.write(ARGUMENT.word(argument))?;
    hw.write(MESSAGE.word(message as u32))?;
    match hw.poll("the SMU to answer", limit, |hw| hw.read(RESPONSE), |response| response != 0)? {
        SUCCESS => Ok(()),
        response => Err(Error::PowerController { message: format!("{message:?}"), argument, response }),
    }
}
