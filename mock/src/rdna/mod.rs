//! Decodes and runs RDNA3 and RDNA4 machine code, in waves of 32 lanes.
//!
//! `table` gives each opcode its name and its meaning, as a typed function of one lane. `decode` reads
//! an instruction's fields. `lower` turns it into steps that name nothing but rows of a wave's
//! registers, so that constants and modifiers cost nothing where they are not used. `program` does that
//! once for each block of code that a dispatch reaches, and runs the steps.

mod crosslane;
mod decode;
mod dispatch;
mod instruction;
mod lower;
mod matrix;
mod numeric;
mod operation;
mod program;
mod table;
mod text;
mod transfer;
mod wave;

pub use dispatch::Dispatch;
pub use instruction::Instruction;

/// An instruction set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Generation {
    /// gfx1100.
    Rdna3,
    /// gfx1200 and gfx1201.
    Rdna4,
}

impl Generation {
    fn pick<T>(self, rdna3: T, rdna4: T) -> T {
        match self {
            Self::Rdna3 => rdna3,
            Self::Rdna4 => rdna4,
        }
    }
}

/// The `width` bits of `word` from bit `low` up.
fn field(word: u32, low: u32, width: u32) -> u32 {
    word >> low & u32::MAX >> (32 - width)
}
