//! Compiles ONNX models to hcq recordings, and runs them.

#[expect(dead_code, reason = "the compiler that uses it comes next")]
mod kernel;
mod target {
    pub mod adreno;
    mod process;
}

pub use target::adreno::{MESA_SUBCOMMAND, Mesa, serve_mesa};
