//! Strict mock GPUs that execute real packets and machine code.
