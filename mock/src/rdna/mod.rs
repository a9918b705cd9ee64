//! Decodes and runs RDNA3 and RDNA4 machine code, in waves of 32 lanes.

mod dispatch;
mod fault;

pub use dispatch::Dispatch;
pub use fault::{Cause, Fault};

/// An instruction set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Generation {
    /// gfx1100.
    Rdna3,
    /// gfx1200 and gfx1201.
    Rdna4,
}
