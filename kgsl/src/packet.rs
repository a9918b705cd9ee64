//! The command processor's packets.
//!
//! A type 4 packet writes consecutive registers, and a type 7 packet runs an opcode. Each half of a
//! header has a bit that makes its parity odd. The sequences here are those of tinygrad's ops_qcom.py.

use crate::a6xx::*;

/// The cycles between two looks of a wait at its word.
const POLL_DELAY: u32 = 32;

/// The header of a packet that writes `count` registers from `register` up.
pub const fn type4_header(register: u32, count: u32) -> u32 {
    4 << 28 | parity(register) << 27 | register << 8 | parity(count) << 7 | count
}

/// The header of a packet that runs `opcode` on `count` words.
pub const fn type7_header(opcode: u32, count: u32) -> u32 {
    7 << 28 | parity(opcode) << 23 | opcode << 16 | parity(count) << 15 | count
}

const fn parity(value: u32) -> u32 {
    !value.count_ones() & 1
}

/// An address as packets give it: the low word first.
pub(crate) const fn split(address: u64) -> [u32; 2] {
    [address as u32, (address >> 32) as u32]
}

/// The addresses that all commands of a context share.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Fixed {
    /// A cache flush always stores a word. This is where, when nobody wants it.
    pub flush_target: u64,
    /// Zeros, which a texture gives outside its edges.
    pub border_color: u64,
}

/// A stream of packets.
#[derive(Debug, Default)]
pub(crate) struct Packets(pub Vec<u32>);

impl Packets {
    pub fn write<const N: usize>(&mut self, register: u32, values: [u32; N]) {
        self.0.push(type4_header(register, N as u32));
        self.0.extend(values);
    }

    pub fn run<const N: usize>(&mut self, opcode: u32, payload: [u32; N]) {
        self.0.push(type7_header(opcode, N as u32));
        self.0.extend(payload);
    }

    /// Holds later packets back until every dispatch has finished.
    pub fn wait_for_idle(&mut self) {
        self.run(CP_WAIT_FOR_IDLE, []);
    }

    /// Writes the GPU's cache out to memory, behind the dispatches so far.
    pub fn flush(&mut self, fixed: Fixed) {
        self.flush_and_store(fixed.flush_target, 0);
    }

    /// Makes what the GPU wrote visible to others, and what others wrote visible to the GPU.
    pub fn memory_barrier(&mut self, fixed: Fixed) {
        self.flush(fixed);
        self.run(CP_EVENT_WRITE, [CACHE_INVALIDATE]);
        self.run(CP_WAIT_MEM_WRITES, []);
        self.wait_for_idle();
    }

    /// Stores a word once all earlier work has finished and is in memory.
    pub fn signal(&mut self, address: u64, value: u32, fixed: Fixed) {
        self.wait_for_idle();
        self.flush_and_store(address, value);
        self.flush(fixed);
    }

    /// Stalls the whole ring until a word is at least `value`.
    pub fn wait(&mut self, address: u64, value: u32) {
        let [low, high] = split(address);
        let test = CP_WAIT_REG_MEM::FUNCTION.of(WRITE_GE) | CP_WAIT_REG_MEM::POLL.of(POLL_MEMORY);
        self.run(CP_WAIT_REG_MEM, [test, low, high, value, u32::MAX, POLL_DELAY]);
    }

    /// Stores the 64-bit counter once all earlier work has finished.
    pub fn timestamp(&mut self, address: u64) {
        use CP_REG_TO_MEM::{_64B, CNT, REG};
        let [low, high] = split(address);
        self.wait_for_idle();
        self.run(CP_REG_TO_MEM, [REG.of(CP_ALWAYS_ON_COUNTER) | CNT.of(2) | _64B.when(true), low, high]);
    }

    /// Loads so many units of one kind of state from memory, unless there are none.
    pub fn load_state(&mut self, block: u32, kind: u32, units: u32, address: u64) {
        use CP_LOAD_STATE6_FRAG::{NUM_UNIT, STATE_BLOCK, STATE_SRC, STATE_TYPE};
        if units > 0 {
            let [low, high] = split(address);
            let what =
                STATE_TYPE.of(kind) | STATE_SRC.of(SS6_INDIRECT) | STATE_BLOCK.of(block) | NUM_UNIT.of(units);
            self.run(CP_LOAD_STATE6_FRAG, [what, low, high]);
        }
    }

    fn flush_and_store(&mut self, address: u64, value: u32) {
        let [low, high] = split(address);
        self.run(CP_EVENT_WRITE, [CACHE_FLUSH_TS, low, high, value]);
    }
}
