//! What the GPU reports when work goes wrong.

/// A fault, from the interrupt ring. The work that caused it may never finish.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Fault {
    /// An engine used an address that is not mapped.
    #[error("GPU page fault {} {address:#x} (status {status:#x})", if *.write { "writing" } else { "reading" })]
    Page {
        /// The virtual address of the page.
        address: u64,
        /// Whether the access was a write.
        write: bool,
        /// `GCVM_L2_PROTECTION_FAULT_STATUS`, which also tells the unit and the cause.
        status: u32,
    },
    /// A kernel met bytes that are no instruction.
    #[error("a kernel ran an illegal instruction")]
    IllegalInstruction,
    /// A kernel made an access that is out of range or misaligned.
    #[error("a kernel made an illegal memory access")]
    MemoryViolation,
    /// The command processor met a packet that it does not know or allow.
    #[error("the command processor refused a packet")]
    BadPacket,
    /// The copy engine's watchdog fired.
    #[error("the copy engine hung")]
    CopyEngineHung,
    /// The GPU found an error in its own memory or logic.
    #[error("the GPU reports a hardware error")]
    Hardware,
    /// Interrupts came faster than they were read, and some were lost.
    #[error("the GPU's interrupt ring overflowed")]
    Overflow,
    /// An interrupt that no healthy run raises.
    #[error("unexpected GPU interrupt from client {client:#x}, source {source_id}, with data {data:x?}")]
    Unexpected {
        /// The unit that raised it.
        client: u8,
        /// Its number within that unit.
        source_id: u8,
        /// The words that came with it.
        data: [u32; 4],
    },
}
