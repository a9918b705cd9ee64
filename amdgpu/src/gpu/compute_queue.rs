//! The compute queue: queue 0 of the MEC's pipe 0.
//!
//! Its state has two homes, a descriptor in VRAM (Linux's `v11_compute_mqd`, whose layout gfx12 keeps) and a
//! bank of registers. Part of the descriptor mirrors that bank word for word.

use super::gfx::{self, MEC};
use super::hardware::{Hardware, halves};
use super::layout::QUEUE_DESCRIPTOR;
use super::nbio::COMPUTE_DOORBELL;
use super::{Gpu, QueueMemory};
use crate::registers::*;
use crate::{Generation, Result};

const HEADER: u32 = 0xC031_0800;
// In words.
const DESCRIPTOR_SIZE: usize = 512;
const MIRROR_START: usize = 0x80;
/// For each shader engine, the compute units that the queue may use.
const UNIT_MASKS: [usize; 8] = [23, 24, 26, 27, 44, 45, 46, 47];

pub fn start(hw: &mut Hardware, memory: QueueMemory, end_of_pipe: u64) -> Result<()> {
    let descriptor = Descriptor::new(hw.controller_address(QUEUE_DESCRIPTOR), memory, end_of_pipe);
    hw.write(GRBM_GFX_CNTL.meid(MEC))?;
    hw.write_vram(QUEUE_DESCRIPTOR, &descriptor.0)?;
    hw.write_run(CP_MQD_BASE_ADDR, &descriptor.0[MIRROR_START..=mirror(CP_HQD_PQ_WPTR_HI)])?;
    hw.write(CP_HQD_ACTIVE.active(1))?;
    hw.flush_hdp()?;
    gfx::deselect(hw)
}

struct Descriptor([u32; DESCRIPTOR_SIZE]);

impl Descriptor {
    fn new(own_address: u64, memory: QueueMemory, end_of_pipe: u64) -> Self {
        let size_field = |bytes: u64| (bytes / 4).ilog2() - 1;
        let mut this = Self([0; DESCRIPTOR_SIZE]);
        this.0[0] = HEADER;
        UNIT_MASKS.into_iter().for_each(|index| this.0[index] = u32::MAX);
        this.set_wide(CP_MQD_BASE_ADDR, own_address);
        this.set(CP_MQD_CONTROL.priv_state(1));
        this.set(CP_HQD_PERSISTENT_STATE.preload_req(1).preload_size(0x55));
        this.set(CP_HQD_PIPE_PRIORITY.word(2));
        this.set(CP_HQD_QUEUE_PRIORITY.word(0xF));
        this.set(CP_HQD_QUANTUM.word(0x111));
        this.set(CP_HQD_HQ_STATUS0.word(0x2000_4000));
        this.set_wide(CP_HQD_PQ_BASE, memory.ring >> 8);
        this.set_wide(CP_HQD_PQ_RPTR_REPORT_ADDR, memory.read_pointer);
        this.set_wide(CP_HQD_PQ_WPTR_POLL_ADDR, memory.write_pointer);
        this.set_wide(CP_HQD_PQ_WPTR_LO, memory.start);
        this.set(CP_HQD_PQ_CONTROL.queue_size(size_field(memory.ring_size)).rptr_block_size(5));
        this.set(CP_HQD_PQ_DOORBELL_CONTROL.doorbell_offset(COMPUTE_DOORBELL / 4).doorbell_en(1));
        this.set(CP_HQD_IB_CONTROL.min_ib_avail_size(3));
        this.set_wide(CP_HQD_EOP_BASE_ADDR, end_of_pipe >> 8);
        this.set(CP_HQD_EOP_CONTROL.eop_size(size_field(Gpu::EOP_SIZE)));
        this
    }

    fn set<R>(&mut self, bits: Bits<R>) {
        self.0[mirror(bits)] = bits.value;
    }

    fn set_wide<R>(&mut self, low: Bits<R>, value: u64) {
        self.0[mirror(low)..][..2].copy_from_slice(&halves(value));
    }
}

/// The word of the descriptor that mirrors a register.
fn mirror<R>(bits: Bits<R>) -> usize {
    let offset = |register: Register| register.place(Generation::Gfx11).1 as usize;
    MIRROR_START + offset(bits.register) - offset(CP_MQD_BASE_ADDR.register)
}
