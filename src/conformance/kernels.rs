//! Small kernels over `u32` words, built in for every target. `tests/kernels` holds their source.

use crate::{Code, Kernel, Param, Target};

/// The words that one workgroup of [`add_scalar`], [`add`] or [`accumulate`] writes.
pub const WORDS_PER_GROUP: usize = 64;

/// `result[i] = a[i] + amount`, called with `(result, a, amount)`.
pub fn add_scalar(target: Target) -> Kernel {
    kernel(target, "add_scalar", [64, 1, 1], &[Param::WRITE, Param::READ, Param::Scalar])
}

/// `result[i] = a[i] + b[i]`, called with `(result, a, b)`.
pub fn add(target: Target) -> Kernel {
    kernel(target, "add", [64, 1, 1], &[Param::WRITE, Param::READ, Param::READ])
}

/// `result[i] += a[i]`, called with `(result, a)`.
pub fn accumulate(target: Target) -> Kernel {
    kernel(target, "accumulate", [64, 1, 1], &[Param::READ_WRITE, Param::READ])
}

/// `result[z][y][x] = x | y << 10 | z << 20` in workgroups of 4x2x2, called with `(result, width, height)`.
pub fn coordinates(target: Target) -> Kernel {
    kernel(target, "coordinates", [4, 2, 2], &[Param::WRITE, Param::Scalar, Param::Scalar])
}

/// Reverses each workgroup's 256 words through shared memory, called with `(result, a)`.
pub fn reverse(target: Target) -> Kernel {
    kernel(target, "reverse", [256, 1, 1], &[Param::WRITE, Param::READ])
}

fn kernel(target: Target, entry: &str, workgroup: [u32; 3], params: &[Param]) -> Kernel {
    let bytes: &[u8] = match target {
        Target::A630 => include_bytes!("../../tests/kernels/a630.bin"),
        Target::Gfx1100 => include_bytes!("../../tests/kernels/gfx1100.o"),
        Target::Gfx1200 => include_bytes!("../../tests/kernels/gfx1200.o"),
        Target::Gfx1201 => include_bytes!("../../tests/kernels/gfx1201.o"),
        Target::WebGpu => include_bytes!("../../tests/kernels/kernels.wgsl"),
        Target::OpenCl => include_bytes!("../../tests/kernels/kernels.cl"),
        Target::Cuda => include_bytes!("../../tests/kernels/kernels.ptx"),
    };
    Kernel { code: Code::new(target, bytes), entry: entry.into(), workgroup, params: params.into() }
}
