//! Strict mock GPUs that execute real packets and machine code.

pub mod rdna;
pub mod shader;
