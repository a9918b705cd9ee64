//! Strict mock GPUs that execute real packets and machine code.

pub mod accounting;
pub mod adreno;
mod allocations;
mod complaint;
mod costs;
pub mod ir3;
mod options;
pub mod radeon;
pub mod rdna;
mod schedule;
pub mod shader;

pub use allocations::CountingAllocator;
pub use complaint::{Complaint, Complaints, Rule, Tolerated};
pub use costs::Costs;
pub use options::OptionError;
