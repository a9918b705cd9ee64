//! Chooses the buffers that a kernel reads as images.
//!
//! Only the texture unit has a first-level cache; a plain load goes to the second level each time.
//! A linear image is just a way to address a buffer, so no tensor changes its layout for this.

use hcq::{ImageFormat, ImageLayout};

use crate::kernel::ir::{Array, Element, Kernel, Memory, Statement, walk};

/// The elements of a texel.
pub(super) const CHANNELS: u32 = 4;
const MAX_SIDE: u32 = 16384;
const PITCH_ALIGNMENT: u32 = 64;
/// The rows of an image that has several are a multiple of this many texels.
const MIN_WIDTH: u32 = 64;

/// The image that each of a kernel's buffers is read through, if any.
pub(super) fn textures(kernel: &Kernel) -> Vec<Option<ImageLayout>> {
    let buffers = kernel.buffers.iter();
    let mut layouts: Vec<_> =
        buffers.map(|buffer| layout(buffer.array).filter(|_| !buffer.written)).collect();
    walk(&kernel.body, &mut |statement| {
        if let Statement::Load { values, memory: Memory::Buffer(buffer), .. } = statement
            && values.len() != CHANNELS as usize
        {
            layouts[*buffer] = None;
        }
    });
    layouts
        .iter_mut()
        .filter(|layout| layout.is_some())
        .skip(hcq::adreno::MAX_TEXTURES)
        .for_each(|rest| *rest = None);
    layouts
}

/// An image that is exactly the array: one row, or rows of a power of two, so that finding a texel is cheap.
fn layout(array: Array) -> Option<ImageLayout> {
    let format = match array.element {
        Element::F32 => ImageFormat::Rgba32Float,
        Element::F16 => ImageFormat::Rgba16Float,
        Element::I32 | Element::U8 | Element::I8 => return None,
    };
    let texels =
        Some(array.len / CHANNELS).filter(|&texels| texels > 0 && array.len.is_multiple_of(CHANNELS))?;
    let width = match texels {
        ..=MAX_SIDE => texels,
        _ => Some(MAX_SIDE.min(1 << texels.trailing_zeros())).filter(|&width| width >= MIN_WIDTH)?,
    };
    let (height, pitch) = (texels / width, width * CHANNELS * array.element.bytes() as u32);
    (height <= MAX_SIDE && pitch.is_multiple_of(PITCH_ALIGNMENT)).then_some(ImageLayout {
        format,
        width,
        height,
        pitch,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_image_is_exactly_its_array_or_there_is_none() {
        let size = |element, len| layout(Array { element, len }).map(|image| (image.width, image.height));
        assert_eq!(size(Element::F32, 7 * 7 * 512), Some((6272, 1)));
        assert_eq!(size(Element::F16, 56 * 56 * 64), Some((1024, 49)));
        assert_eq!(size(Element::F32, 1 << 30), Some((16384, 16384)));
        assert_eq!(size(Element::F32, 16), Some((4, 1)));
        for len in [0, 16, 18, 4 * 32 * 1001, 4 * 64 * 16385] {
            assert_eq!(size(Element::F16, len), None, "{len}");
        }
        assert_eq!(size(Element::I32, 64), None);
    }
}
