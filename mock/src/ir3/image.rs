//! Image and sampler descriptors: `A6XX_TEX_MEMOBJ` and `A6XX_TEX_SAMP` in Mesa's register XML.

use super::Dispatch;
use super::isa::Type;
use crate::shader::{Cause, Outcome, Port, ensure_room};

const FMT6_16_16_16_16_FLOAT: u32 = 98;
const FMT6_32_32_32_32_FLOAT: u32 = 130;
const TEX_2D: u32 = 1;
const CLAMP_TO_BORDER: u32 = 3;
const IDENTITY_SWIZZLE: u32 = 0o3210;
const BASE_ALIGNMENT: u64 = 64;
const BORDER_COLOR_BYTES: usize = 128;

/// A linear, two-dimensional image of four floats a texel.
#[derive(Clone, Copy, Debug)]
pub(super) struct Image {
    pub base: u64,
    pub size: [u32; 2],
    pub pitch: u32,
    pub component: Type,
}

fn field(word: u32, low: u32, high: u32) -> u32 {
    word << (31 - high) >> (31 - high + low)
}

fn slot<'a, T>(resource: &'static str, table: &'a [T], index: u8) -> Outcome<&'a T> {
    ensure_room(resource, u64::from(index) + 1, table.len() as u64).map(|()| &table[usize::from(index)])
}

impl Image {
    /// An image that is read through the texture unit.
    pub fn sampled(dispatch: &Dispatch, port: &mut Port, texture: u8, sampler: u8) -> Outcome<Self> {
        let descriptor = slot("textures", dispatch.textures, texture)?;
        let &[modes, _, border, _] = slot("samplers", dispatch.samplers, sampler)?;
        let refuse = |what: &str| Err(Cause::Unsupported(format!("texture {texture} with {what}")).into());
        if field(descriptor[0], 4, 15) != IDENTITY_SWIZZLE {
            return refuse("a swizzle");
        }
        if [field(modes, 5, 7), field(modes, 8, 10)] != [CLAMP_TO_BORDER; 2] {
            return refuse("a sampler that does not clamp to its border");
        }
        let mut color = [0; BORDER_COLOR_BYTES];
        let address = dispatch.border_colors.wrapping_add(u64::from(border) & !0x7f);
        port.read(address, &mut color)?;
        if color != [0; _] {
            return refuse("a border that is not zero");
        }
        Self::decode(descriptor, &format!("texture {texture}"))
    }

    /// An image that is stored to, or loaded past the texture unit.
    pub fn writable(dispatch: &Dispatch, index: u8) -> Outcome<Self> {
        Self::decode(slot("writable images", dispatch.uavs, index)?, &format!("writable image {index}"))
    }

    fn decode(words: &[u32; 16], name: &str) -> Outcome<Self> {
        let component = match field(words[0], 22, 29) {
            FMT6_16_16_16_16_FLOAT => Type::F16,
            FMT6_32_32_32_32_FLOAT => Type::F32,
            format => return Err(Cause::Unsupported(format!("{name} with format {format}")).into()),
        };
        let plain = [
            ("tiling", field(words[0], 0, 1) == 0),
            ("swapped components", field(words[0], 30, 31) == 0),
            ("other than two dimensions", field(words[2], 29, 31) == TEX_2D),
            ("compression", field(words[3], 28, 28) == 0),
        ];
        if let Some((what, _)) = plain.into_iter().find(|(_, holds)| !holds) {
            return Err(Cause::Unsupported(format!("{name} with {what}")).into());
        }
        let base = u64::from(field(words[5], 0, 16)) << 32 | u64::from(words[4]);
        let size = [field(words[1], 0, 14), field(words[1], 15, 29)];
        let (pitch, alignment) = (field(words[2], 7, 28), 64 << field(words[2], 0, 3));
        let row = size[0] * 4 * component.bytes() as u32;
        let problem = if !base.is_multiple_of(BASE_ALIGNMENT) {
            format!("starts at {base:#x}, which is no multiple of {BASE_ALIGNMENT}")
        } else if pitch < row || !pitch.is_multiple_of(alignment) {
            format!("has a pitch of {pitch} bytes, for rows of {row} that are aligned to {alignment}")
        } else {
            return Ok(Self { base, size, pitch, component });
        };
        Err(Cause::InvalidDispatch(format!("{name} {problem}")).into())
    }
}
