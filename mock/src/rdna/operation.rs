//! Turns a typed function of one lane into an operation on a wave's rows.
//!
//! The function's parameter and result types are the instruction's signature, from which the decoder
//! learns how many operands there are and how wide. A `bool` is a lane's bit of a mask, or SCC.

use super::instruction::Encoding;
use super::numeric::Half;
use super::wave::{LANES, Lanes, Row, Wave, has_lane, lanes_of};
use crate::shader::vectorized;

/// How an operand's bits are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    None,
    Mask,
    B16,
    F16,
    /// Two `F16` in one register.
    Halves,
    B32,
    F32,
    U64,
    I64,
    F64,
    /// So many registers of a matrix.
    Block(u8),
    /// No operand, but the instruction's own `op_sel` and `neg` bits, where they have a special meaning.
    Modifiers,
}

impl Type {
    #[inline(always)]
    pub fn registers(self) -> u32 {
        match self {
            Self::None | Self::Modifiers => 0,
            Self::U64 | Self::I64 | Self::F64 => 2,
            Self::Block(registers) => registers.into(),
            _ => 1,
        }
    }

    #[inline(always)]
    pub fn is_16_bit(self) -> bool {
        matches!(self, Self::B16 | Self::F16)
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::F32 | Self::F64)
    }
}

/// A Rust type that stands for an operand.
pub trait Value: Copy + 'static {
    const TYPE: Type;
    fn decode(bits: u64) -> Self;
    fn encode(self) -> u64;
}

/// See [`Type::Halves`].
#[derive(Clone, Copy)]
pub struct Halves(pub u32);

/// See [`Type::Modifiers`].
#[derive(Clone, Copy)]
pub struct ModifierBits {
    pub select: u8,
    pub negate: u8,
}

macro_rules! values {
    ($($rust:ty: $type:ident, $decode:expr, $encode:expr;)*) => {$(
        impl Value for $rust {
            const TYPE: Type = Type::$type;

            #[inline(always)]
            fn decode(bits: u64) -> Self {
                ($decode)(bits)
            }

            #[inline(always)]
            fn encode(self) -> u64 {
                ($encode)(self)
            }
        }
    )*};
}

values! {
    (): None, |_| (), |()| 0;
    bool: Mask, |bits| bits != 0, u64::from;
    u16: B16, |bits| bits as u16, u64::from;
    i16: B16, |bits| bits as i16, |value| u64::from(value as u16);
    Half: F16, |bits| Half::from_bits(bits as u16), |value| Half::to_bits(value).into();
    Halves: Halves, |bits| Halves(bits as u32), |Halves(bits)| u64::from(bits);
    u32: B32, |bits| bits as u32, u64::from;
    i32: B32, |bits| bits as i32, |value| u64::from(value as u32);
    f32: F32, |bits| f32::from_bits(bits as u32), |value| f32::to_bits(value).into();
    u64: U64, u64::from, u64::from;
    i64: I64, u64::cast_signed, i64::cast_unsigned;
    f64: F64, f64::from_bits, f64::to_bits;
    ModifierBits: Modifiers,
        |bits| ModifierBits { select: bits as u8, negate: (bits >> 8) as u8 },
        |ModifierBits { select, negate }| u16::from_le_bytes([select, negate]).into();
}

/// What a function returns: a value, a flag for a mask or SCC, or both.
pub trait Output {
    const RESULT: Type;
    const FLAG: bool;
    fn split(self) -> (u64, bool);
}

impl<T: Value> Output for T {
    const RESULT: Type = if Self::FLAG { Type::None } else { T::TYPE };
    const FLAG: bool = matches!(T::TYPE, Type::Mask);

    #[inline(always)]
    fn split(self) -> (u64, bool) {
        (self.encode(), Self::FLAG && self.encode() != 0)
    }
}

impl<T: Value> Output for (T, bool) {
    const RESULT: Type = T::TYPE;
    const FLAG: bool = true;

    #[inline(always)]
    fn split(self) -> (u64, bool) {
        (self.0.encode(), self.1)
    }
}

#[derive(Clone, Copy)]
pub struct Signature {
    pub sources: [Type; 4],
    pub result: Type,
    pub flag: bool,
}

/// The rows that one step works on.
#[derive(Clone, Copy, Default)]
pub struct Operands {
    pub sources: [Row; 4],
    pub result: Row,
    pub flag: Row,
    /// Holds the lanes to write.
    pub mask: Row,
}

/// A function of one to four [`Value`]s. `Parameters` only keeps the implementations apart.
pub trait Function<Parameters>: Sync + 'static {
    const SIGNATURE: Signature;
    fn call(&self, wave: &Wave, sources: &[Row; 4], lane: usize) -> (u64, bool);
}

macro_rules! function {
    ($($parameter:ident $index:literal),*) => {
        impl<F, R: Output, $($parameter: Value),*> Function<($($parameter,)*)> for F
        where
            F: Fn($($parameter),*) -> R + Sync + 'static,
        {
            const SIGNATURE: Signature = {
                let mut sources = [Type::None; 4];
                $(sources[$index] = $parameter::TYPE;)*
                Signature { sources, result: R::RESULT, flag: R::FLAG }
            };

            #[inline(always)]
            fn call(&self, wave: &Wave, sources: &[Row; 4], lane: usize) -> (u64, bool) {
                self($(read::<$parameter>(wave, sources[$index], lane)),*).split()
            }
        }
    };
}

function!(A 0);
function!(A 0, B 1);
function!(A 0, B 1, C 2);
function!(A 0, B 1, C 2, D 3);

#[inline(always)]
fn read<T: Value>(wave: &Wave, row: Row, lane: usize) -> T {
    T::decode(match T::TYPE {
        Type::Mask => has_lane(wave.scalar(row), lane).into(),
        Type::U64 | Type::I64 | Type::F64 => wave.pair(row, lane),
        _ => wave[row].0[lane].into(),
    })
}

pub type LaneFunction = &'static (dyn Fn(&Wave, &[Row; 4], usize) -> (u64, bool) + Sync);
pub type WaveFunction = &'static (dyn Fn(&mut Wave, &Operands) + Sync);

#[derive(Clone, Copy)]
pub enum Body {
    Lane(LaneFunction),
    Wave(WaveFunction),
    /// Models spend most of their instructions on this, so the interpreter has it inline.
    MultiplyAdd,
}

/// Where an instruction's operands are, if not simply in its fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Plain,
    /// The last source that is no mask is the result's register.
    Accumulate,
    /// The source of this index is a literal that has no field.
    Literal(usize),
    /// The flag goes to EXEC.
    WritesExec,
    /// The second source and the result are EXEC, whose old value goes to the result's register.
    SavesExec,
    /// A vector instruction with its result in a scalar register.
    Uniform,
    /// A 16-bit operation, done on both halves.
    Packed,
    /// Each `f32` source may be widened from either half. The result may be narrowed into this half.
    Mixed(Option<Part>),
}

/// One half of a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Low,
    High,
}

#[derive(Clone, Copy)]
pub struct Operation {
    pub signature: Signature,
    pub form: Form,
    pub body: Body,
    /// What an integer operation does with `clamp`.
    pub saturating: Option<Body>,
}

impl Operation {
    pub fn new(signature: Signature, body: Body) -> Self {
        Self { signature, form: Form::Plain, body, saturating: None }
    }

    pub fn form(self, form: Form) -> Self {
        Self { form, ..self }
    }

    /// The index of the source that the form supplies, and that assembly leaves out.
    pub fn implicit_source(&self) -> Option<usize> {
        let last = self.signature.sources.iter().rposition(|kind| !matches!(kind, Type::None | Type::Mask));
        last.filter(|_| matches!(self.form, Form::Accumulate | Form::SavesExec))
    }

    pub fn takes_dpp(&self, encoding: Encoding) -> bool {
        matches!(encoding, Encoding::Vector | Encoding::Packed)
            && self.signature.sources[0].registers() == 1
            && !matches!(self.form, Form::Uniform | Form::Literal(_))
    }

    pub fn saturating<P>(self, function: impl Function<P>) -> Self {
        Self { saturating: Some(op(function).body), ..self }
    }
}

/// An operation that calls `function` once for each lane, or once in all if it is a scalar one.
///
/// What `function` captures is leaked, so only the tables, which are built once, capture anything.
pub fn op<P, F: Function<P>>(function: F) -> Operation {
    let body = move |wave: &Wave, sources: &[Row; 4], lane| function.call(wave, sources, lane % LANES);
    Operation::new(F::SIGNATURE, Body::Lane(Box::leak(Box::new(body))))
}

/// Like [`op`], but compiled to the host's vector instructions. That takes a while to build, so it is for
/// what kernels do often.
pub fn fast<P, F: Function<P>>(function: F) -> Operation {
    let body = move |wave: &mut Wave, operands: &Operands| apply_vectorized(&function, wave, operands);
    Operation::new(F::SIGNATURE, Body::Wave(Box::leak(Box::new(body))))
}

/// An operation in which lanes see each other.
pub fn whole_wave(result: Type, sources: &[Type], body: WaveFunction) -> Operation {
    let sources = std::array::from_fn(|index| sources.get(index).copied().unwrap_or(Type::None));
    Operation::new(Signature { sources, result, flag: false }, Body::Wave(body))
}

pub fn multiply_add() -> Operation {
    Operation { body: Body::MultiplyAdd, ..op(f32::mul_add) }
}

vectorized! {
    fn apply_vectorized<P, F: Function<P>>(function: &F, wave: &mut Wave, operands: &Operands) {
        apply(function, wave, operands);
    }
}

/// Computes every lane, active or not, which leaves the loop without a branch.
#[inline(always)]
fn apply<P, F: Function<P>>(function: &F, wave: &mut Wave, operands: &Operands) {
    let mut results = Results::default();
    for lane in 0..LANES {
        results.set(lane, function.call(wave, &operands.sources, lane));
    }
    results.commit(F::SIGNATURE, wave, operands);
}

pub fn apply_by_lane(function: LaneFunction, signature: Signature, wave: &mut Wave, operands: &Operands) {
    let mut results = Results::default();
    for lane in lanes_of(wave.scalar(operands.mask)) {
        results.set(lane, function(wave, &operands.sources, lane));
    }
    results.commit(signature, wave, operands);
}

#[derive(Default)]
struct Results {
    low: [u32; LANES],
    high: [u32; LANES],
    flags: u32,
}

impl Results {
    #[inline(always)]
    fn set(&mut self, lane: usize, (value, flag): (u64, bool)) {
        (self.low[lane], self.high[lane]) = (value as u32, (value >> 32) as u32);
        self.flags |= u32::from(flag) << lane;
    }

    #[inline(always)]
    fn commit(self, signature: Signature, wave: &mut Wave, operands: &Operands) {
        let (mask, row) = (wave.scalar(operands.mask), operands.result);
        if signature.result.is_16_bit() {
            let merged = Lanes::from_fn(|lane| wave[row].0[lane] & 0xffff_0000 | self.low[lane]);
            wave.write(row, mask, &merged);
        } else if signature.result != Type::None {
            wave.write(row, mask, &Lanes(self.low));
        }
        if signature.result.registers() == 2 {
            wave.write(row + 1, mask, &Lanes(self.high));
        }
        if signature.flag {
            wave.set_scalar(operands.flag, self.flags & mask);
        }
    }
}
