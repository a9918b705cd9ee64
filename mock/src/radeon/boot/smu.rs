//! The power controller's mailboxes. Messages are those of Linux's `smu_v13_0_0_ppsmc.h` and `smu_v14_0_2_ppsmc.h`.

use std::time::Duration;

use super::Delay;
use super::firmware::Part;
use crate::Complaint;
use crate::radeon::Chip;
use crate::radeon::machine::Machine;
use crate::radeon::memory::join;
use crate::radeon::registers::Reg::{self, *};
use crate::radeon::rules::{BAD_COMMAND, BOOT_ORDER, MISSING_POLL};

const GET_VERSION: u32 = 0x02;
const ENABLE_ALL_FEATURES: u32 = 0x06;
const SET_TABLE_ADDRESS_HIGH: u32 = 0x0E;
const SET_TABLE_ADDRESS_LOW: u32 = 0x0F;
const WRITE_TABLE: u32 = 0x12;
const SET_SOFT_MINIMUM: u32 = 0x19;
const SET_SOFT_MAXIMUM: u32 = 0x1A;
const GET_CLOCK_LEVEL: u32 = 0x1F;
const SET_POWER_LIMIT: u32 = 0x32;
const GET_POWER_LIMIT: u32 = 0x33;
/// On the debug mailbox.
const MODE_1_RESET: u32 = 0x02;

const METRICS_TABLE: u32 = 5;

const OK: u32 = 0x01;
const FAILED: u32 = 0xFF;
const LEVEL_COUNT: u32 = 0xFF;
/// Marks a clock that can take any frequency between its levels.
const FINE_GRAINED: u32 = 1 << 31;
const VERSION: u32 = 0x4E_8000;
const DEFAULT_WATTS: u32 = 220;
const RESET_TIME: Duration = Duration::from_millis(500);

/// The levels in MHz of the graphics, SoC, memory and fabric clocks.
const CARD_LEVELS: [&[u32]; 4] =
    [&[500, 2620], &[417, 1371], &[96, 456, 772, 1258], &[601, 1000, 1600, 2000, 2301]];
const TRACED_LEVELS: &[u32] = &[500, 1000, 1500];

#[derive(Default)]
pub struct Smu {
    /// The message that is being worked on, with its argument.
    message: Option<(u32, u32, Delay)>,
    /// When a reset began.
    reset: Option<(Duration, Delay)>,
    table_high: Option<u32>,
    /// Its offset in VRAM.
    table: Option<u64>,
    pub features_enabled: bool,
    watts: Option<u32>,
}

impl Smu {
    pub fn reopen(&mut self) {
        (self.message, self.reset) = (None, None);
    }
}

impl Machine {
    pub(super) fn read_smu(&mut self, register: Reg) -> Result<u32, Complaint> {
        let smu = &mut self.blocks.smu;
        if register == MP1_C2PMSG_54 && smu.reset.as_mut().is_some_and(|(_, delay)| delay.poll()) {
            self.registers.set(MP1_C2PMSG_54, OK);
        } else if register == MP1_C2PMSG_90
            && let Some((message, argument, _)) = smu.message.take_if(|(.., delay)| delay.poll())
        {
            self.registers.set(MP1_C2PMSG_90, FAILED);
            let reply = self.answer(message, argument)?;
            self.registers.set(MP1_C2PMSG_82, reply);
            self.registers.set(MP1_C2PMSG_90, OK);
        }
        Ok(self.registers.get(register))
    }

    pub(super) fn write_smu(&mut self, register: Reg, value: u32) -> Result<(), Complaint> {
        if let Some((message, ..)) = self.blocks.smu.message {
            return Err(MISSING_POLL
                .broken(format!("{register:?} is written before SMU message {message:#x} is answered")));
        }
        match register {
            // Without firmware nobody answers, which is how a driver finds out.
            MP1_C2PMSG_66 | MP1_C2PMSG_75 if !self.blocks.psp.has_loaded(Part::Smu) => {
                match (register, value) {
                    (MP1_C2PMSG_66, GET_VERSION) => Ok(()),
                    _ => {
                        Err(BOOT_ORDER
                            .broken(format!("the SMU is sent message {value:#x} before its firmware")))
                    }
                }
            }
            MP1_C2PMSG_66 => {
                self.registers
                    .require("a message to the SMU", [(MP1_C2PMSG_90, u32::MAX, 0), (MP1_C2PMSG_82, 0, 0)])?;
                self.blocks.smu.message =
                    Some((value, self.registers.get(MP1_C2PMSG_82), Delay::new(&self.config)));
                Ok(())
            }
            MP1_C2PMSG_75 if value == MODE_1_RESET => self.reset_in_mode_1(),
            MP1_C2PMSG_75 => Err(BAD_COMMAND.broken(format!("the SMU has no debug message {value:#x}"))),
            _ => Ok(()),
        }
    }

    fn answer(&mut self, message: u32, argument: u32) -> Result<u32, Complaint> {
        let smu = &mut self.blocks.smu;
        let early = |needs: &str| BOOT_ORDER.broken(format!("SMU message {message:#x} comes before {needs}"));
        let refused =
            || BAD_COMMAND.broken(format!("the SMU refuses message {message:#x} with {argument:#x}"));
        let (clock, index) = (argument as usize >> 16, argument & 0xFFFF);
        let levels =
            CARD_LEVELS.get(clock).map(|&levels| if self.config.traces { TRACED_LEVELS } else { levels });
        match message {
            GET_VERSION => return Ok(VERSION),
            SET_TABLE_ADDRESS_HIGH => smu.table_high = Some(argument),
            SET_TABLE_ADDRESS_LOW => {
                let high = smu.table_high.ok_or_else(|| early("the high half of the table's address"))?;
                self.blocks.smu.table =
                    Some(self.in_frame_buffer("the SMU's table", join(argument, high), 0x1000)?);
            }
            ENABLE_ALL_FEATURES if smu.table.is_none() => return Err(early("the table's address")),
            ENABLE_ALL_FEATURES => smu.features_enabled = true,
            _ if !smu.features_enabled => return Err(early("its features are enabled")),
            WRITE_TABLE if argument == METRICS_TABLE => {
                let table = smu.table.ok_or_else(|| early("the table's address"))?;
                self.memory.write(table, &metrics(self.config.chip));
            }
            GET_CLOCK_LEVEL => {
                let levels = levels.ok_or_else(refused)?;
                let flag = if levels.len() == 2 { FINE_GRAINED } else { 0 };
                let reply = if index == LEVEL_COUNT {
                    Some(levels.len() as u32)
                } else {
                    levels.get(index as usize).copied()
                };
                return Ok(reply.ok_or_else(refused)? | flag);
            }
            SET_SOFT_MINIMUM | SET_SOFT_MAXIMUM if levels.is_some() => {}
            SET_POWER_LIMIT if argument > 0 => smu.watts = Some(argument),
            GET_POWER_LIMIT => return Ok(smu.watts.unwrap_or(DEFAULT_WATTS)),
            _ => return Err(refused()),
        }
        Ok(0)
    }

    fn reset_in_mode_1(&mut self) -> Result<(), Complaint> {
        if self.pcie.gpu_is_master() {
            return Err(BOOT_ORDER.broken("the GPU is reset while it is a bus master"));
        }
        self.registers.require("a reset", [(MP1_C2PMSG_54, u32::MAX, 0)])?;
        if self.config.traces {
            // The mock that the traces were taken on keeps its registers and its secure OS.
            self.queues = Default::default();
            self.blocks.psp.unload();
        } else {
            self.reset_gpu();
        }
        self.blocks.smu.reset = Some((self.now(), Delay::new(&self.config)));
        Ok(())
    }

    pub(super) fn check_reset_is_over(&mut self) {
        if let Some((since, _)) = self.blocks.smu.reset.take() {
            self.require_pause(since, RESET_TIME, "a mode-1 reset");
        }
    }
}

/// Made-up readings, where `SmuMetrics_t` has them.
fn metrics(chip: Chip) -> [u8; 260] {
    let shift = if chip == Chip::Gfx1100 { 0 } else { 20 };
    let (load, watts, hotspot, memory) =
        ((104 + shift, 37), (116 + shift, 95), (122 + shift, 61), (128 + shift, 54));
    let fan = (if chip == Chip::Gfx1100 { 152 } else { 170 }, 1200);
    let mut table = [0; 260];
    for (offset, value) in [(0, 2620), (8, 1258), load, watts, hotspot, memory, fan] {
        table[offset..][..2].copy_from_slice(&u16::to_le_bytes(value));
    }
    table
}
