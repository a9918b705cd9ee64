//! Every opcode that is emulated, with its name in LLVM and its meaning.
//!
//! The numbers are those of AMD's RDNA3 and RDNA4 instruction set manuals. All formats share one range of
//! keys, each from its own base. The vector formats lie as they do in the long (VOP3) encoding.

mod compare;
mod float;
mod integer;
mod memory;
mod scalar;

use std::sync::LazyLock;

use super::Generation;
use super::operation::{Operation, Part};
use super::wave::Row;

pub use integer::permute_bytes;

pub const VOPC: u32 = 0;
pub const VOP2: u32 = 0x100;
pub const VOP1: u32 = 0x180;
pub const VOP3: u32 = 0;
pub const VOP3P: u32 = 0x400;
pub const VOPD: u32 = 0x480;
pub const SOP1: u32 = 0x500;
pub const SOP2: u32 = 0x600;
pub const SOPC: u32 = 0x680;
pub const SOPK: u32 = 0x700;
pub const SOPP: u32 = 0x780;
pub const SMEM: u32 = 0x800;
pub const DS: u32 = 0x900;
pub const FLAT: u32 = 0xa00;
pub const SCRATCH: u32 = 0xb00;
pub const GLOBAL: u32 = 0xc00;
pub const MUBUF: u32 = 0xd00;
const KEYS: usize = 0xe00;

pub struct Opcode {
    pub name: String,
    pub action: Action,
}

#[derive(Clone, Copy)]
pub enum Action {
    Compute(Operation),
    Transfer(Transfer),
    Control(Control),
    /// Waits, scheduling hints and cache maintenance: nothing, where each instruction ends before the next.
    Hint,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Control {
    Jump,
    IfZero(Row),
    IfNotZero(Row),
    GetPc,
    SetPc,
    SwapPc,
    Barrier,
    Trap,
    End,
}

#[derive(Clone, Copy)]
pub struct Transfer {
    pub space: Space,
    pub motion: Motion,
    /// The size of one lane's value.
    pub bytes: u32,
    /// Whether a narrow load extends its sign.
    pub signed: bool,
    /// The half of a register that a narrow value is in, if the other half stays.
    pub part: Option<Part>,
    /// For an access to two addresses, the unit of their offsets in bytes.
    pub pair_stride: Option<u32>,
}

impl Transfer {
    /// How many registers one value takes.
    pub fn registers(&self) -> u32 {
        self.bytes.div_ceil(4)
    }

    /// How many addresses each lane has.
    pub fn addresses(&self) -> u32 {
        if self.pair_stride.is_some() { 2 } else { 1 }
    }

    /// Whether there is always a result, and how many values of data there are.
    pub fn operands(&self) -> (bool, u32) {
        match self.motion {
            Motion::Load | Motion::Swizzle => (true, 0),
            Motion::Store => (false, self.addresses()),
            Motion::Atomic { data, returns, .. } => (returns, data),
            Motion::Push | Motion::Pull => (true, 1),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Space {
    /// Global memory, through the scalar unit.
    Constant,
    Global,
    /// Global memory only: the apertures of LDS and scratch are not emulated.
    Flat,
    Scratch,
    Lds,
}

#[derive(Clone, Copy)]
pub enum Motion {
    Load,
    Store,
    /// Replaces the old value by a function of it and of so many values of data.
    Atomic {
        update: fn(u64, [u64; 2]) -> u64,
        data: u32,
        returns: bool,
    },
    /// These three use the LDS crossbar but no memory.
    Swizzle,
    Push,
    Pull,
}

pub struct Table {
    generation: Generation,
    opcodes: Vec<Option<Opcode>>,
}

impl Table {
    pub fn of(generation: Generation) -> &'static Self {
        static RDNA3: LazyLock<Table> = LazyLock::new(|| Table::new(Generation::Rdna3));
        static RDNA4: LazyLock<Table> = LazyLock::new(|| Table::new(Generation::Rdna4));
        generation.pick::<&LazyLock<Table>>(&RDNA3, &RDNA4)
    }

    pub fn get(&self, key: u32) -> Option<&Opcode> {
        self.opcodes.get(key as usize)?.as_ref()
    }

    fn new(generation: Generation) -> Self {
        let mut table = Self { generation, opcodes: (0..KEYS).map(|_| None).collect() };
        for fill in [scalar::fill, integer::fill, float::fill, compare::fill, memory::fill] {
            fill(&mut table);
        }
        table
    }

    fn is_rdna4(&self) -> bool {
        self.generation == Generation::Rdna4
    }

    fn add(&mut self, key: u32, name: &str, operation: Operation) {
        self.insert(key, name, Action::Compute(operation));
    }

    /// Adds an opcode whose number differs between the generations.
    fn moved(&mut self, rdna3: u32, rdna4: u32, name: &str, operation: Operation) {
        self.add(self.generation.pick(rdna3, rdna4), name, operation);
    }

    /// Lets an opcode that is already there be one half of a dual instruction.
    fn dual(&mut self, number: u32, key: u32) {
        let Opcode { name, action } = self.get(key).expect("the single opcode comes first");
        self.insert(VOPD + number, &name.replacen("v_", "v_dual_", 1), *action);
    }

    /// The part of `name` in brackets is there on RDNA4 only.
    #[inline(never)]
    fn insert(&mut self, key: u32, name: &str, action: Action) {
        let parts = name.split(['[', ']']).step_by(self.generation.pick(2, 1));
        let old = self.opcodes[key as usize].replace(Opcode { name: parts.collect(), action });
        assert!(old.is_none(), "{name} has the number of another opcode");
    }
}
