//! The wave's 16x16x16 matrix products (WMMA).
//!
//! Lane `n` holds row `n % 16` of A, and column `n % 16` of B, C and D. On RDNA3 each half of the wave has
//! all of A and B, and they take turns with the rows of C and D. On RDNA4 each has half of everything.

use super::Generation;
use super::numeric::{Half, pack, unpack_bf16};
use super::operation::Type::{Block, Modifiers};
use super::operation::{Halves, ModifierBits, Operands, Operation, Value, whole_wave};
use super::wave::{LANES, Lanes, Row, Wave};
use crate::shader::vectorized;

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
            Box::leak(Box::new(move |wave: &mut Wave, operands: &Operands| product.run(wave, operands)));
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

    /// Element `index` of a register. `flag` is its `neg_lo` bit.
    fn read(self, word: u32, index: usize, flag: bool) -> f64 {
        let float = match self {
            Self::F32 => f32::from_bits(word),
            Self::F16 => Halves(word).unpack()[index],
            Self::Bf16 => unpack_bf16(word)[index],
            Self::I32 => return (word as i32).into(),
            Self::Byte if flag => return (word.to_le_bytes()[index] as i8).into(),
            Self::Byte => return word.to_le_bytes()[index].into(),
        };
        if flag { -float } else { float }.into()
    }

    /// Replaces element `index` of a register.
    fn write(self, word: u32, index: usize, value: f64) -> u32 {
        let bits = (value as f32).to_bits();
        let narrow = match self {
            Self::F32 => return bits,
            Self::I32 | Self::Byte => return value as i64 as u32,
            Self::F16 => Half(value as f32).to_bits(),
            Self::Bf16 => (bits.saturating_add(0x7fff + (bits >> 16 & 1)) >> 16) as u16,
        };
        if index == 0 { pack(narrow, (word >> 16) as u16) } else { pack(word as u16, narrow) }
    }
}

type Matrix = [[f64; SIDE]; SIDE];

impl Product {
    /// RDNA3 gives each narrow sum a register of its own.
    fn sums_per_register(self) -> usize {
        self.generation.pick(1, self.sums.per_register())
    }

    /// A factor, indexed by `k` and then by lane. A and B order `k` alike, so that order does not matter.
    fn factor(self, wave: &Wave, first: Row, flag: bool) -> Matrix {
        let (per_lane, per_register) = (self.generation.pick(SIDE, SIDE / 2), self.factors.per_register());
        std::array::from_fn(|k| {
            let lanes = &wave[first + (k % per_lane / per_register) as Row].0[k / per_lane * SIDE..];
            std::array::from_fn(|n| self.factors.read(lanes[n], k % per_register, flag))
        })
    }

    fn run(self, wave: &mut Wave, operands: &Operands) {
        let [a, b, c, modifiers] = operands.sources;
        let ModifierBits { select, negate } = ModifierBits::decode(wave.scalar(modifiers).into());
        let products =
            multiply(&self.factor(wave, a, negate & 1 != 0), &self.factor(wave, b, negate & 2 != 0));
        let per_register = self.sums_per_register();
        let registers = (ELEMENTS / per_register) as Row;
        let addends: Vec<Lanes> = (0..registers).map(|register| wave[c + register]).collect();
        for element in 0..ELEMENTS {
            let register = element / per_register;
            let index = self.generation.pick(usize::from(select >> 2 & 1), element % per_register);
            let result = operands.result + register as Row;
            wave[result] = Lanes::from_fn(|lane| {
                let row = self.generation.pick(2 * element + lane / SIDE, lane / SIDE * ELEMENTS + element);
                let addend = self.sums.read(addends[register].0[lane], index, negate & 4 != 0);
                self.sums.write(wave[result].0[lane], index, addend + products[row][lane % SIDE])
            });
        }
    }
}

vectorized! {
    fn multiply(a: &Matrix, b: &Matrix) -> Matrix {
        let mut products = [[0.0; SIDE]; SIDE];
        for (row, sums) in products.iter_mut().enumerate() {
            for (a, b) in a.iter().zip(b) {
                sums.iter_mut().zip(b).for_each(|(sum, b)| *sum += a[row] * b);
            }
        }
        products
    }
}
