//! The graphics block: the RLC, the start of the command processor and of SDMA, and the set-up of their queues.

use std::time::Duration;

use super::firmware::START_ADDRESS;
use super::{Delay, HALTED_MEC, HALTED_SDMA};
use crate::Complaint;
use crate::radeon::machine::Machine;
use crate::radeon::memory::word_at;
use crate::radeon::queues::Ring;
use crate::radeon::registers::Reg::{self, *};
use crate::radeon::registers::{Hub, Name, Setting};
use crate::radeon::rules::{BAD_SETTING, BOOT_ORDER, LOST_DOORBELL, MISSING_POLL, RLC_AUTOLOAD};
use crate::radeon::traffic::Engine;

const CP_BUSY: u32 = 1 << 31;
const BOOTLOAD_COMPLETE: u32 = 1 << 31;
const MEC_PIPE0_RESET: u32 = 1 << 16;
const MEC_PIPE0_ACTIVE: u32 = 1 << 26;
const SOFT_RESET_CP: u32 = 1 << 0 | 1 << 18;
const SOFT_RESET_SDMA0: u32 = 1 << 23;
const RESET_WAVES: u32 = 2;
const DOORBELL_OFFSET: u32 = 0x0FFF_FFFC;
/// Linux waits this long after a soft reset and after releasing the MEC. tinygrad waits far longer.
const SETTLING: Duration = Duration::from_micros(50);

const MQD_HEADER: u32 = 0xC031_0800;
const MQD_SIZE: usize = 2048;
/// The descriptor's masks of the compute units that may be used, and its copy of the queue's registers.
const MQD_FIRST_UNIT_MASK: usize = 23 * 4;
const MQD_REGISTERS: usize = 0x80 * 4;

const FOR_BOTH_QUEUES: [Setting<Reg>; 2] = [(RCC_DOORBELL_APER_EN, 1, 1), (RCC_DEV0_EPF2_STRAP2, 1 << 7, 0)];
const FOR_COMPUTE: [Setting<Reg>; 13] = [
    (RLC_CNTL, 1, 1),
    (RLC_SRM_CNTL, 1, 1),
    (TCP_CNTL, 1 << 29, 1 << 29),
    (SH_MEM_CONFIG, 0xD, 0xC),
    (SH_MEM_BASES, 0, 0),
    (S2A_DOORBELL_ENTRY_0_CTRL, 0xF000_003F, 0x3000_0007),
    (S2A_DOORBELL_ENTRY_3_CTRL, 0xF000_003F, 0x3000_000D),
    (CP_MEC_RS64_CNTL, HALTED_MEC | MEC_PIPE0_ACTIVE | MEC_PIPE0_RESET, MEC_PIPE0_ACTIVE),
    (CP_HQD_VMID, 0xF, 0),
    (CP_HQD_AQL_CONTROL, 1, 0),
    (CP_HQD_PQ_CONTROL, 0, 0),
    (CP_HQD_PQ_RPTR, 0, 0),
    (CP_HQD_PQ_DOORBELL_CONTROL, 1 << 30, 1 << 30),
];
const FOR_COPY: [Setting<Reg>; 8] = [
    (SDMA0_MCU_CNTL, HALTED_SDMA, 0),
    (SDMA0_UTCL1_CNTL, 0, 0),
    (SDMA0_UTCL1_PAGE, 0, 0),
    (S2A_DOORBELL_ENTRY_2_CTRL, 0xF000_003F, 0x3000_001D),
    (SDMA0_QUEUE0_DOORBELL, 1 << 28, 1 << 28),
    (SDMA0_QUEUE0_DOORBELL_OFFSET, 0, 0),
    (SDMA0_QUEUE0_MINOR_PTR_UPDATE, 1, 0),
    (SDMA0_QUEUE0_RB_CNTL, 0xF << 24, 0),
];

#[derive(Default)]
enum Autoload {
    #[default]
    NotStarted,
    Running(Delay),
    Complete,
}

#[derive(Default)]
pub struct Gfx {
    autoload: Autoload,
    /// Where the MEC's first pipe started at its last reset.
    mec_start: Option<u64>,
    mec_released: Duration,
    soft_reset: Duration,
    /// A request to enter safe mode, which the RLC has not yet granted.
    entering_safe_mode: Option<Delay>,
    in_safe_mode: bool,
    dequeuing: Option<Delay>,
    descriptor_checked: bool,
}

impl Machine {
    pub(super) fn start_autoload(&mut self) {
        let running = Autoload::Running(Delay::new(&self.config));
        self.blocks.gfx.autoload = if self.config.traces { Autoload::Complete } else { running };
    }

    pub(super) fn read_gfx(&mut self, register: Reg) -> Option<u32> {
        let gfx = &mut self.blocks.gfx;
        if matches!(register, CP_STAT | RLC_RLCS_BOOTLOAD_STATUS)
            && let Autoload::Running(delay) = &mut gfx.autoload
            && delay.poll()
        {
            gfx.autoload = Autoload::Complete;
        }
        match (register, &gfx.autoload) {
            (CP_STAT, Autoload::Running(_)) => Some(CP_BUSY),
            (RLC_RLCS_BOOTLOAD_STATUS, Autoload::Complete) => Some(BOOTLOAD_COMPLETE),
            (RLC_SAFE_MODE, _) => {
                gfx.in_safe_mode |= gfx.entering_safe_mode.take_if(Delay::poll).is_some();
                gfx.entering_safe_mode.is_none().then_some(0)
            }
            (CP_HQD_ACTIVE, _) if self.registers.compute_queue_selected() => {
                gfx.dequeuing.take_if(Delay::poll);
                Some((gfx.dequeuing.is_some() || self.queues.exists(Engine::Compute)).into())
            }
            _ => None,
        }
    }

    pub(super) fn before_gfx_write(&mut self, address: u32, name: Option<Name>) -> Result<(), Complaint> {
        let what = || name.map_or_else(|| "a register of the graphics block".into(), |name| name.to_string());
        let gfx = &mut self.blocks.gfx;
        match gfx.autoload {
            _ if matches!(name, Some(Name::Plain(SCRATCH_REG6 | SCRATCH_REG7))) => return Ok(()),
            Autoload::NotStarted => {
                return Err(BOOT_ORDER.broken(format!("{} is written before the PSP starts the RLC", what())));
            }
            Autoload::Running(_) => {
                gfx.autoload = Autoload::Complete;
                let detail = format!("{} is written before the RLC reports the end of its autoload", what());
                self.complaints.record(RLC_AUTOLOAD.broken(detail));
            }
            Autoload::Complete => {}
        }
        if !self.blocks.smu.features_enabled {
            return Err(
                BOOT_ORDER.broken(format!("{} is written before the SMU's features are enabled", what()))
            );
        }
        let describes_queue =
            self.registers.is_of_queue(address) && name != Some(CP_HQD_DEQUEUE_REQUEST.into());
        if describes_queue && self.registers.compute_queue_selected() {
            if self.queues.exists(Engine::Compute) {
                return Err(
                    BOOT_ORDER.broken(format!("{} is written while the compute queue is active", what()))
                );
            } else if self.blocks.gfx.dequeuing.is_some() {
                return Err(MISSING_POLL.broken(format!("{} is written while the queue is dequeued", what())));
            }
        }
        Ok(())
    }

    pub(super) fn write_gfx(&mut self, register: Reg, old: u32, value: u32) -> Result<(), Complaint> {
        let now = self.now();
        let gfx = &mut self.blocks.gfx;
        match register {
            RLC_SAFE_MODE => {
                gfx.entering_safe_mode = (value & 3 == 3).then(|| Delay::new(&self.config));
                gfx.in_safe_mode = false;
            }
            RLC_CGCG_CGLS_CTRL | RLC_CGTT_MGCG_OVERRIDE if !gfx.in_safe_mode => {
                return Err(BOOT_ORDER.broken(format!("{register:?} is written outside the RLC's safe mode")));
            }
            GCVM_L2_PROTECTION_FAULT_CNTL if value & 1 != 0 => {
                self.registers.set(GCVM_L2_PROTECTION_FAULT_STATUS, 0)
            }
            GRBM_SOFT_RESET => self.soft_reset(old, value),
            CP_MEC_RS64_CNTL if value & MEC_PIPE0_RESET != 0 => self.stop_mec(),
            CP_MEC_RS64_CNTL => {
                gfx.mec_released = now;
                if old & MEC_PIPE0_RESET != 0 {
                    let (low, high) = (CP_MEC_RS64_PRGRM_CNTR_START, CP_MEC_RS64_PRGRM_CNTR_START_HI);
                    gfx.mec_start = Some(self.registers.pair("pipe 0 of the MEC", low, high)? << 2);
                }
            }
            CP_HQD_ACTIVE if value & 1 != 0 => return self.activate_compute_queue(),
            // A request to drain never ends while a kernel hangs.
            CP_HQD_DEQUEUE_REQUEST if self.registers.compute_queue_selected() && value != 0 => {
                let ends = value == RESET_WAVES || !self.queues.are_stuck();
                if ends && self.queues.remove(Engine::Compute) {
                    gfx.dequeuing = Some(Delay::new(&self.config));
                }
            }
            SDMA0_QUEUE0_RB_CNTL if value & 1 == 0 => drop(self.queues.remove(Engine::Copy)),
            SDMA0_QUEUE0_RB_CNTL if !self.queues.exists(Engine::Copy) => {
                return self.activate_copy_queue(value);
            }
            SDMA0_QUEUE0_RB_BASE | SDMA0_QUEUE0_RB_RPTR if self.queues.exists(Engine::Copy) => {
                return Err(
                    BOOT_ORDER.broken(format!("{register:?} is written while the SDMA ring is enabled"))
                );
            }
            _ => {}
        }
        Ok(())
    }

    fn stop_mec(&mut self) {
        self.queues.remove(Engine::Compute);
        (self.blocks.gfx.mec_start, self.blocks.gfx.dequeuing) = (None, None);
    }

    fn soft_reset(&mut self, old: u32, value: u32) {
        if value & SOFT_RESET_CP != 0 {
            self.stop_mec();
        }
        if value & SOFT_RESET_SDMA0 != 0 {
            self.queues.remove(Engine::Copy);
        }
        if old & !value != 0 {
            self.require_pause(self.blocks.gfx.soft_reset, SETTLING, "asserting a soft reset");
        }
        self.blocks.gfx.soft_reset = self.now();
    }

    /// Checks what both queues need of the blocks around them.
    fn check_surroundings(&mut self, user: &str) -> Result<(), Complaint> {
        self.registers.require(user, FOR_BOTH_QUEUES)?;
        self.interrupt_ring()?;
        self.check_hub(Hub::GC)?;
        if self.blocks.gfx.in_safe_mode || self.registers.get(GRBM_SOFT_RESET) != 0 {
            return Err(
                BOOT_ORDER.broken(format!("{user} starts in the RLC's safe mode or during a soft reset"))
            );
        }
        Ok(())
    }

    fn activate_compute_queue(&mut self) -> Result<(), Complaint> {
        let user = "the compute queue";
        if !self.registers.compute_queue_selected() {
            return Err(BAD_SETTING
                .broken("a queue is activated, but GRBM_GFX_CNTL selects not ME 1, pipe 0, queue 0"));
        }
        self.check_surroundings(user)?;
        self.registers.require(user, FOR_COMPUTE)?;
        let unstarted =
            || BOOT_ORDER.broken("the compute queue is activated before the MEC's pipe has been reset");
        let mut starts = vec![self.blocks.gfx.mec_start.ok_or_else(unstarted)?];
        if self.config.is_gfx12() {
            starts.push(self.registers.pair(user, CP_PFP_PRGRM_CNTR_START, CP_PFP_PRGRM_CNTR_START_HI)? << 2);
            starts.push(self.registers.pair(user, CP_ME_PRGRM_CNTR_START, CP_ME_PRGRM_CNTR_START_HI)? << 2);
        }
        if self.blocks.psp.runs_made_up_firmware() && starts.iter().any(|&start| start != START_ADDRESS) {
            let detail = format!(
                "the command processors start at {starts:#x?}, and their firmware at {START_ADDRESS:#x}"
            );
            return Err(BAD_SETTING.broken(detail));
        }
        self.require_pause(self.blocks.gfx.mec_released, SETTLING, "releasing the MEC");

        let registers = &self.registers;
        let doorbell = registers.get(CP_HQD_PQ_DOORBELL_CONTROL) & DOORBELL_OFFSET;
        let range = registers.pair(user, CP_MEC_DOORBELL_RANGE_LOWER, CP_MEC_DOORBELL_RANGE_UPPER)?;
        if !(range as u32..=(range >> 32) as u32).contains(&doorbell) {
            return Err(LOST_DOORBELL.broken(format!("doorbell {doorbell:#x} is outside the MEC's range")));
        }
        let ring = Ring {
            base: registers.pair(user, CP_HQD_PQ_BASE, CP_HQD_PQ_BASE_HI)? << 8,
            words: 2 << (registers.get(CP_HQD_PQ_CONTROL) & 0x1F),
            start: registers.pair(user, CP_HQD_PQ_WPTR_LO, CP_HQD_PQ_WPTR_HI)?,
            doorbell: doorbell.into(),
            write_pointer: registers.pair(user, CP_HQD_PQ_WPTR_POLL_ADDR, CP_HQD_PQ_WPTR_POLL_ADDR_HI)?,
            read_pointer: Some(registers.pair(
                user,
                CP_HQD_PQ_RPTR_REPORT_ADDR,
                CP_HQD_PQ_RPTR_REPORT_ADDR_HI,
            )?),
        };
        self.blocks.gfx.descriptor_checked = false;
        self.queues.create(Engine::Compute, ring);
        Ok(())
    }

    fn activate_copy_queue(&mut self, control: u32) -> Result<(), Complaint> {
        let user = "the SDMA queue";
        self.check_surroundings(user)?;
        let registers = &self.registers;
        registers.require(user, FOR_COPY)?;
        let doorbell = registers.get(SDMA0_QUEUE0_DOORBELL_OFFSET) & DOORBELL_OFFSET;
        let port = registers.get(S2A_DOORBELL_ENTRY_2_CTRL);
        let (first, count) = (port >> 7 & 0x3FF, port >> 17 & 0xFF);
        if !(first..first + count).contains(&(doorbell / 4)) {
            return Err(
                LOST_DOORBELL.broken(format!("doorbell {doorbell:#x} is outside the range of port 2"))
            );
        }
        let start = registers.pair(user, SDMA0_QUEUE0_RB_WPTR, SDMA0_QUEUE0_RB_WPTR_HI)?;
        if registers.pair(user, SDMA0_QUEUE0_RB_RPTR, SDMA0_QUEUE0_RB_RPTR_HI)? != start {
            return Err(BAD_SETTING.broken("the SDMA ring is enabled with pointers that differ"));
        }
        let read_pointer =
            registers.pair(user, SDMA0_QUEUE0_RB_RPTR_ADDR_LO, SDMA0_QUEUE0_RB_RPTR_ADDR_HI)?;
        let ring = Ring {
            base: registers.pair(user, SDMA0_QUEUE0_RB_BASE, SDMA0_QUEUE0_RB_BASE_HI)? << 8,
            words: 1 << (control >> 1 & 0x1F),
            start: start / 4,
            doorbell: doorbell.into(),
            write_pointer: registers.pair(
                user,
                SDMA0_QUEUE0_RB_WPTR_POLL_ADDR_LO,
                SDMA0_QUEUE0_RB_WPTR_POLL_ADDR_HI,
            )?,
            read_pointer: (control & 1 << 12 != 0).then_some(read_pointer),
        };
        self.queues.create(Engine::Copy, ring);
        Ok(())
    }

    /// The MEC reads a queue's descriptor when it first has work for it, and again after saving the queue.
    pub fn check_queue_descriptor(&mut self) -> Result<(), Complaint> {
        if std::mem::replace(&mut self.blocks.gfx.descriptor_checked, true) {
            return Ok(());
        }
        let user = "the queue descriptor";
        let address = self.registers.pair(user, CP_MQD_BASE_ADDR, CP_MQD_BASE_ADDR_HI)?;
        let offset = self.in_frame_buffer(user, address, MQD_SIZE as u64)?;
        self.memory.caches.check_hdp_flushed("the MEC", &(offset..offset + MQD_SIZE as u64))?;
        let descriptor: [u8; MQD_SIZE] = self.memory.load(offset);
        if word_at(&descriptor, 0) != MQD_HEADER || word_at(&descriptor, MQD_FIRST_UNIT_MASK) == 0 {
            return Err(BAD_SETTING.broken(format!("{user} lacks its header, or enables no compute unit")));
        }
        let mirrored = [
            CP_HQD_PQ_BASE,
            CP_HQD_PQ_BASE_HI,
            CP_HQD_PQ_CONTROL,
            CP_HQD_PQ_DOORBELL_CONTROL,
            CP_HQD_EOP_BASE_ADDR,
            CP_HQD_EOP_CONTROL,
        ];
        let settings = mirrored.map(|register| {
            let index = self.registers.address(register) - self.registers.address(CP_MQD_BASE_ADDR);
            (register, u32::MAX, word_at(&descriptor, MQD_REGISTERS + 4 * index as usize))
        });
        self.registers.require(user, settings)
    }
}
