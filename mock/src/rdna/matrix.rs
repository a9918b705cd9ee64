//! The wave's 16x16x16 matrix products (WMMA).
//!
//! Lane `n` holds row `n % 16` of A, and column `n % 16` of B, C and D. On RDNA3 each half of the wave has
//! all of A and B, and they take turns with the rows of C and D. On RDNA4 each has half of everything.

use super::Generation;
use super::numeric::{Half, pack, unpack_bf16};
use super::operation::Type::{Block, Modifiers};
use super::operation::{ModifierBits, Operands, Operation, Value, whole_wave};
use super::wave::{LANES, Lanes, Row, Wave};
use crate::shader::{by_lane, vectorized};

const SIDE: usize = 16;
/// How many elements of C and D a lane holds.
const ELEMENTS: usize = SIDE * SIDE / LANES;

#[derive(Clone, Copy, PartialEq)]
enum Element {
    F32,
    F16,
    Bf16,
    I32,
    /// Signed if the operand's `neg_lo` bit is set.
    Byte,
}

#[derive(Clone, Copy)]
struct Product {
    generation: Generation,
    factors: Element,
    sums: Element,
}

/// The products in the order of their opcodes.
pub fn products(generation: Generation) -> [(&'static str, Operation); 5] {
    [
        ("f32_16x16x16_f16", Element::F32, Element::F16),
        ("f32_16x16x16_bf16", Element::F32, Element::Bf16),
        ("f16_16x16x16_f16", Element::F16, Element::F16),
        ("bf16_16x16x16_bf16", Element::Bf16, Element::Bf16),
        ("i32_16x16x16_iu8", Element::I32, Element::Byte),
    ]
    .map(|(name, sums, factors)| {
        let product = Product { generation, factors, sums };
        let factor = Block((generation.pick(SIDE, SIDE / 2) / factors.per_register()) as u8);
        let sum = Block((ELEMENTS / product.sums_per_register()) as u8);
        let body =
            Box::leak(Box::new(move |wave: &mut Wave, operands: &Operands| run(product, wave, operands)));
        (name, whole_wave(sum, &[factor, factor, sum, Modifiers], body))
    })
}

impl Element {
    fn per_register(self) -> usize {
        match self {
            Self::F32 | Self::I32 => 1,
            Self::F16 | Self::Bf16 => 2,
            Self::Byte => 4,
        }
    }

    /// Element `index` of a register, in each lane. `flag` is its `neg_lo` bit.
    #[inline(always)]
    fn read(self, Lanes(words): &Lanes, index: usize, flag: bool) -> [f64; LANES] {
        let (sign, byte) = (if flag { -1.0 } else { 1.0 }, |lane: usize| words[lane] >> (8 * index));
        let narrow = |lane: usize| words[lane] >> (16 * index);
        match self {
            Self::F32 => by_lane(|lane| sign * f64::from(f32::from_bits(words[lane]))),
            Self::F16 => by_lane(|lane| sign * f64::from(Half::from_bits(narrow(lane) as u16).0)),
            Self::Bf16 => by_lane(|lane| sign * f64::from(unpack_bf16(narrow(lane))[0])),
            Self::I32 => by_lane(|lane| (words[lane] as i32).into()),
            Self::Byte if flag => by_lane(|lane| (byte(lane) as i8).into()),
            Self::Byte => by_lane(|lane| (byte(lane) as u8).into()),
        }
    }

    /// Replaces element `index` of a register, in each lane.
    #[inline(always)]
    fn write(self, Lanes(words): &Lanes, index: usize, values: [f64; LANES]) -> Lanes {
        let bits = Lanes::from_fn(|lane| (values[lane] as f32).to_bits());
        let narrow: [u16; LANES] = match self {
            Self::F32 => return bits,
            Self::I32 | Self::Byte => return Lanes::from_fn(|lane| values[lane] as i64 as u32),
            Self::F16 => values.map(|value| Half(value as f32).to_bits()),
            Self::Bf16 => bits.0.map(|bits| (bits.saturating_add(0x7fff + (bits >> 16 & 1)) >> 16) as u16),
        };
        Lanes::from_fn(|lane| match index {
            0 => pack(narrow[lane], (words[lane] >> 16) as u16),
            _ => pack(words[lane] as u16, narrow[lane]),
        })
    }
}

type Matrix = [[f64; SIDE]; SIDE];

impl Product {
    /// RDNA3 gives each narrow sum a register of its own.
    fn sums_per_register(self) -> usize {
        self.generation.pick(1, self.sums.per_register())
    }

    /// A factor, indexed by `k` and then by lane. A and B order `k` alike, so that order does not matter.
    #[inline(always)]
    fn factor(self, wave: &Wave, first: Row, flag: bool) -> Matrix {
        let (per_lane, per_register) = (self.generation.pick(SIDE, SIDE / 2), self.factors.per_register());
        let mut factor = [[0.0; SIDE]; SIDE];
        for k in 0..per_lane {
            let lanes = self.factors.read(&wave[first + (k / per_register) as Row], k % per_register, flag);
            for (row, half) in factor[k..].iter_mut().step_by(per_lane).zip(lanes.as_chunks().0) {
                *row = *half;
            }
        }
        factor
    }
}

vectorized! {
    fn run(product: Product, wave: &mut Wave, operands: &Operands) {
        let (Product { generation, sums, .. }, [a, b, c, modifiers]) = (product, operands.sources);
        let ModifierBits { select, negate } = ModifierBits::decode(wave.scalar(modifiers).into());
        let (a, b) = (product.factor(wave, a, negate & 1 != 0), product.factor(wave, b, negate & 2 != 0));
        let per_register = product.sums_per_register();
        let addends: [Lanes; ELEMENTS] = std::array::from_fn(|element| wave[c + (element / per_register) as Row]);
        for (element, addend) in addends.iter().enumerate() {
            let index = generation.pick(usize::from(select >> 2 & 1), element % per_register);
            let rows = [0, 1].map(|half| generation.pick(2 * element + half, half * ELEMENTS + element));
            let mut products = [[0.0; SIDE]; 2];
            for (a, b) in a.iter().zip(&b) {
                for (sums, row) in products.iter_mut().zip(rows) {
                    *sums = by_lane(|column| sums[column] + a[row] * b[column]);
                }
            }
            let (addend, products) = (sums.read(addend, index, negate & 4 != 0), products.as_flattened());
            let result = operands.result + (element / per_register) as Row;
            wave[result] = sums.write(&wave[result], index, by_lane(|lane| addend[lane] + products[lane]));
        }
    }
}
