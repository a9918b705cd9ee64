//! Kernels for the Adreno 630, through Mesa's ir3 compiler.
//!
//! A kernel is rendered as NIR in a small text form, which `docs/adreno-compiler.md` describes. Mesa
//! aborts on what it dislikes, so a helper process loads it, builds that NIR and compiles it.

mod helper;
mod mesa;
mod render;
mod source;
mod texture;

pub use helper::{MESA_SUBCOMMAND, Mesa, serve_mesa};
pub(super) use render::render;

use hcq::{Access, Param};

use crate::kernel::ir::Kernel;

/// How the compiled kernel takes its buffers. Each must start at a multiple of 64 bytes.
pub(crate) fn params(kernel: &Kernel) -> Vec<Param> {
    let params =
        kernel.buffers.iter().zip(texture::textures(kernel)).map(|(buffer, texture)| match texture {
            Some(layout) => Param::Image { access: Access::Read, layout },
            None if buffer.written => Param::WRITE,
            None => Param::READ,
        });
    params.collect()
}
