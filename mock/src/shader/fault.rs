//! Why a dispatch did not finish.

use super::MemoryFault;

/// A dispatch that stopped early. None of its stores reach memory.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{cause} (at {pc:#x}, in workgroup {group:?})")]
pub struct Fault {
    /// The address of the instruction.
    pub pc: u64,
    /// The workgroup that was running.
    pub group: [u32; 3],
    /// What went wrong.
    pub cause: Cause,
}

/// What stopped a dispatch.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Cause {
    /// An address is not mapped, or not writable.
    #[error(transparent)]
    Memory(MemoryFault),
    /// These words are no instruction, or one that is not emulated.
    #[error("unknown instruction {0:08x?}")]
    UnknownInstruction(Vec<u32>),
    /// The kernel went past something that the dispatch's registers gave it.
    #[error("the kernel needs {needed} {resource}, but the dispatch gives it {given}")]
    Overrun {
        /// What it ran out of: registers, shared memory, constants and so on.
        resource: &'static str,
        /// How many the instruction needs.
        needed: u64,
        /// How many there are.
        given: u64,
    },
    /// The dispatch's registers ask for something impossible, or not emulated.
    #[error("invalid dispatch: {0}")]
    InvalidDispatch(String),
    /// The kernel does something that the GPU may allow, but that is not emulated.
    #[error("not emulated: {0}")]
    Unsupported(String),
    /// A wave used up its budget of instructions.
    #[error("a wave ran {instructions} instructions without ending")]
    Endless {
        /// The budget.
        instructions: u64,
    },
    /// The kernel executed `s_trap`, or ran into the padding after its end.
    #[error("the kernel trapped")]
    Trap,
    /// The caller asked for the dispatch to stop, as it does when a kernel never ends.
    #[error("the kernel was still running when it was cancelled")]
    Cancelled,
}

impl From<Box<MemoryFault>> for Box<Cause> {
    #[cold]
    fn from(fault: Box<MemoryFault>) -> Self {
        Box::new(Cause::Memory(*fault))
    }
}

/// The cause is boxed, so that success is cheap to return.
pub(crate) type Outcome<T = ()> = Result<T, Box<Cause>>;

/// Checks that a dispatch gives as much of something as an instruction needs.
#[inline(always)]
pub(crate) fn ensure_room(resource: &'static str, needed: u64, given: u64) -> Outcome {
    if needed <= given { Ok(()) } else { Err(Box::new(Cause::Overrun { resource, needed, given })) }
}
