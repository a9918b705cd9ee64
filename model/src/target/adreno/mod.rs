//! Kernels for the Adreno 630, through Mesa's ir3 compiler.
//!
//! A kernel is rendered as NIR in a small text form, which `docs/adreno-compiler.md` describes. Mesa
//! aborts on what it dislikes, so a helper process loads it, builds that NIR and compiles it.

mod helper;
mod mesa;
mod render;
mod source;

pub use helper::{MESA_SUBCOMMAND, Mesa, serve_mesa};

use crate::kernel::ir::Kernel;

/// Compiles each kernel to a container that holds it under the name `entry`.
pub(crate) fn compile(mesa: &Mesa, entry: &str, kernels: &[&Kernel]) -> Result<Vec<Vec<u8>>, String> {
    mesa.compile(kernels.iter().map(|kernel| render::render(entry, kernel)))
}
