//! The graph's operations on elements, in the IR's 32-bit terms.

use hcq::DType;

use super::builder::Builder;
use super::ir::{Binary, Statement, Type, Unary, Value};
use crate::graph::{Op, Scalar, is_float};

const WORD: f32 = 4_294_967_296.0;

/// An element in registers. Only a 64-bit integer has a high word.
#[derive(Clone, Copy, Debug)]
pub struct Number {
    pub low: Value,
    pub high: Option<Value>,
}

impl From<Value> for Number {
    fn from(low: Value) -> Self {
        Self { low, high: None }
    }
}

impl Number {
    fn wide(low: Value, high: Value) -> Self {
        Self { low, high: Some(high) }
    }

    pub fn words(self) -> impl Iterator<Item = Value> {
        [self.low].into_iter().chain(self.high)
    }

    pub fn map(self, mut change: impl FnMut(Value) -> Value) -> Self {
        Self { low: change(self.low), high: self.high.map(change) }
    }

    fn zip(self, other: Self, mut join: impl FnMut(Value, Value) -> Value) -> Self {
        Self { low: join(self.low, other.low), high: self.high.zip(other.high).map(|(a, b)| join(a, b)) }
    }

    fn top(self) -> Value {
        self.high.unwrap_or(self.low)
    }
}

impl Builder {
    pub fn number(&mut self, dtype: DType, value: Scalar) -> Number {
        match dtype {
            DType::F32 | DType::F16 => self.float(value.float()).into(),
            DType::Bool => self.bool(value.int() != 0).into(),
            DType::I64 => Number::wide(self.int(value.int()), self.int(value.int() >> 32)),
            _ => self.int(value.int()).into(),
        }
    }

    pub fn choose(&mut self, condition: Value, then: Number, otherwise: Number) -> Number {
        then.zip(otherwise, |then, otherwise| self.select(condition, then, otherwise))
    }

    pub fn assign(&mut self, variable: Number, value: Number) {
        variable.words().zip(value.words()).for_each(|(to, from)| self.push(Statement::Assign(to, from)));
    }

    /// Applies an operation whose first operand has the type `from` and whose result has the type `to`.
    pub fn apply(&mut self, op: Op, from: DType, to: DType, operands: &[Number]) -> Number {
        let (a, b) = (operands[0], operands[operands.len() - 1]);
        let mut unary = |op| self.unary(op, a.low).into();
        let result = match op {
            Op::Neg => unary(Unary::Neg),
            Op::Abs => unary(Unary::Abs),
            Op::Floor => unary(Unary::Floor),
            Op::Round => unary(Unary::Round),
            Op::Sqrt => unary(Unary::Sqrt),
            Op::Reciprocal => unary(Unary::Reciprocal),
            Op::Exp2 => unary(Unary::Exp2),
            Op::Log2 => unary(Unary::Log2),
            Op::IsNan => self.is_nan(a.low).into(),
            Op::Cast => self.cast(a, from, to),
            Op::Select => self.choose(a.low, operands[1], b),
            Op::And => a.zip(b, |a, b| self.binary(Binary::And, a, b)),
            Op::Or => a.zip(b, |a, b| self.binary(Binary::Or, a, b)),
            Op::Xor => a.zip(b, |a, b| self.binary(Binary::Xor, a, b)),
            Op::Less => self.less(a, b, Binary::Less).into(),
            Op::Equal => self.equal(a, b).into(),
            Op::Add => self.add(a, b),
            Op::Sub => self.subtract(a, b),
            Op::Mul => self.multiply(a, b),
            Op::Div if is_float(from) => self.binary(Binary::Div, a.low, b.low).into(),
            Op::Div => self.signed_divide(a, b),
            Op::Min | Op::Max => {
                let mut second =
                    if op == Op::Min { self.less(b, a, Binary::Less) } else { self.less(a, b, Binary::Less) };
                if is_float(from) {
                    let nan = self.is_nan(b.low);
                    second = self.binary(Binary::Or, second, nan);
                }
                self.choose(second, b, a)
            }
        };
        match to {
            DType::U8 => self.with(Binary::And, result.low, 0xff).into(),
            DType::I8 => {
                let raised = self.with(Binary::ShiftLeft, result.low, 24);
                self.with(Binary::ShiftRight, raised, 24).into()
            }
            _ => result,
        }
    }

    /// Looks at the bits, since a shader compiler may assume that a float equals itself.
    fn is_nan(&mut self, value: Value) -> Value {
        let bits = self.unary(Unary::ToBits, value);
        let (size, infinity) = (self.with(Binary::And, bits, 0x7fff_ffff), self.int(0x7f80_0000));
        self.binary(Binary::Less, infinity, size)
    }

    fn bit(&mut self, condition: Value) -> Value {
        let (one, zero) = (self.int(1), self.int(0));
        self.select(condition, one, zero)
    }

    fn zero_like(&mut self, number: Number) -> Number {
        number.map(|word| if self.type_of(word) == Type::F32 { self.float(0.0) } else { self.int(0) })
    }

    pub fn cast(&mut self, number: Number, from: DType, to: DType) -> Number {
        let number = if from == DType::Bool { self.bit(number.low).into() } else { number };
        match (is_float(from), to) {
            (_, DType::Bool) => {
                let zero = self.zero_like(number);
                let is_zero = self.equal(number, zero);
                self.unary(Unary::Not, is_zero).into()
            }
            (true, DType::F32) => number,
            (true, DType::F16) => self.unary(Unary::RoundToHalf, number.low).into(),
            (true, DType::I64) => self.float_to_wide(number.low),
            (true, _) => self.unary(Unary::ToInt, number.low).into(),
            (false, DType::F16) if matches!(from, DType::I32 | DType::I64) => {
                let float = self.integer_to_float(number);
                self.unary(Unary::RoundToHalf, float).into()
            }
            (false, DType::F32 | DType::F16) => self.integer_to_float(number).into(),
            (false, DType::I64) => Number::wide(number.low, self.with(Binary::ShiftRight, number.low, 31)),
            (false, _) => number.low.into(),
        }
    }

    fn integer_to_float(&mut self, number: Number) -> Value {
        let low = self.unary(Unary::ToFloat, number.low);
        let Some(high) = number.high else { return low };
        // The low word was read as signed, which borrowed one from the high word if it is negative.
        let (borrow, word) = (self.with(Binary::UnsignedShiftRight, number.low, 31), self.float(WORD));
        let (high, borrow) = (self.unary(Unary::ToFloat, high), self.unary(Unary::ToFloat, borrow));
        let high = self.binary(Binary::Add, high, borrow);
        let high = self.binary(Binary::Mul, high, word);
        self.binary(Binary::Add, high, low)
    }

    /// Takes the size apart into the high word and the two halves of the low one, each of them exactly.
    fn float_to_wide(&mut self, value: Value) -> Number {
        let mut rest = self.unary(Unary::Abs, value);
        let [high, middle, low] = [WORD, 65536.0, 1.0].map(|unit| {
            let (scale, unit) = (self.float(unit.recip()), self.float(unit));
            let scaled = self.binary(Binary::Mul, rest, scale);
            let digit = self.unary(Unary::Floor, scaled);
            let taken = self.binary(Binary::Mul, digit, unit);
            rest = self.binary(Binary::Sub, rest, taken);
            self.unary(Unary::ToInt, digit)
        });
        let middle = self.with(Binary::ShiftLeft, middle, 16);
        let size = Number::wide(self.binary(Binary::Or, middle, low), high);
        let zero = self.float(0.0);
        let negative = self.binary(Binary::Less, value, zero);
        self.negate_if(negative, size)
    }

    fn equal(&mut self, a: Number, b: Number) -> Value {
        if self.type_of(a.low) == Type::Bool {
            let differ = self.binary(Binary::Xor, a.low, b.low);
            return self.unary(Unary::Not, differ);
        }
        let same = a.zip(b, |a, b| self.binary(Binary::Equal, a, b));
        same.high.map_or(same.low, |high| self.binary(Binary::And, same.low, high))
    }

    /// Compares with `order` in the top word.
    fn less(&mut self, a: Number, b: Number, order: Binary) -> Value {
        let top = self.binary(order, a.top(), b.top());
        if a.high.is_none() {
            return top;
        }
        let (tied, low) =
            (self.binary(Binary::Equal, a.top(), b.top()), self.binary(Binary::UnsignedLess, a.low, b.low));
        self.select(tied, low, top)
    }

    /// Adds or subtracts word by word, and then the carry that `carried` finds from the low result.
    fn carrying(
        &mut self,
        op: Binary,
        a: Number,
        b: Number,
        carried: impl Fn(Value) -> [Value; 2],
    ) -> Number {
        let result = a.zip(b, |a, b| self.binary(op, a, b));
        let Some(high) = result.high else { return result };
        let [small, large] = carried(result.low);
        let carry = self.binary(Binary::UnsignedLess, small, large);
        let carry = self.bit(carry);
        Number::wide(result.low, self.binary(op, high, carry))
    }

    fn add(&mut self, a: Number, b: Number) -> Number {
        self.carrying(Binary::Add, a, b, |sum| [sum, a.low])
    }

    fn subtract(&mut self, a: Number, b: Number) -> Number {
        self.carrying(Binary::Sub, a, b, |_| [a.low, b.low])
    }

    fn negate_if(&mut self, condition: Value, number: Number) -> Number {
        let zero = self.zero_like(number);
        let negated = self.subtract(zero, number);
        self.choose(condition, negated, number)
    }

    fn multiply(&mut self, a: Number, b: Number) -> Number {
        let low = self.binary(Binary::Mul, a.low, b.low);
        let (Some(a_high), Some(b_high)) = (a.high, b.high) else { return low.into() };
        let [(a0, a1), (b0, b1)] = [a.low, b.low].map(|word| self.halves(word));
        let lowest = self.binary(Binary::Mul, a0, b0);
        let carry = self.halves(lowest).1;
        let first = self.add_product(carry, a1, b0);
        let (first_low, first_high) = self.halves(first);
        let second = self.add_product(first_low, a0, b1);
        let second_high = self.halves(second).1;
        let carries = self.binary(Binary::Add, first_high, second_high);
        let products = [(a1, b1), (a.low, b_high), (a_high, b.low)];
        Number::wide(low, products.into_iter().fold(carries, |sum, (a, b)| self.add_product(sum, a, b)))
    }

    fn halves(&mut self, word: Value) -> (Value, Value) {
        (self.with(Binary::And, word, 0xffff), self.with(Binary::UnsignedShiftRight, word, 16))
    }

    fn add_product(&mut self, sum: Value, a: Value, b: Value) -> Value {
        let product = self.binary(Binary::Mul, a, b);
        self.binary(Binary::Add, sum, product)
    }

    fn signed_divide(&mut self, a: Number, b: Number) -> Number {
        let [a_negative, b_negative] = [a, b].map(|number| self.with(Binary::Less, number.top(), 0));
        let (dividend, divisor) = (self.negate_if(a_negative, a), self.negate_if(b_negative, b));
        let zero = self.zero_like(b);
        let by_zero = self.equal(b, zero);
        let quotient = if a.high.is_some() {
            self.long_divide(dividend, divisor)
        } else {
            let one = self.int(1);
            let divisor = self.select(by_zero, one, divisor.low);
            self.binary(Binary::UnsignedDiv, dividend.low, divisor).into()
        };
        let negative = self.binary(Binary::Xor, a_negative, b_negative);
        let quotient = self.negate_if(negative, quotient);
        self.choose(by_zero, zero, quotient)
    }

    /// Unsigned division, bit by bit: the dividend is shifted out at the top as the quotient comes in below.
    fn long_divide(&mut self, dividend: Number, divisor: Number) -> Number {
        let zero = self.zero_like(dividend);
        let [shifting, remainder] = [dividend, zero].map(|first| first.map(|word| self.variable(word)));
        let counter = self.fresh(Type::I32);
        self.open();
        let [bits, rest] = [shifting, remainder].map(|variable| variable.map(|word| self.read(word)));
        let next = self.with(Binary::UnsignedShiftRight, bits.top(), 31);
        let rest = self.shift_in(rest, next);
        let (short, reduced) = (self.less(rest, divisor, Binary::UnsignedLess), self.subtract(rest, divisor));
        let fits = self.unary(Unary::Not, short);
        let digit = self.bit(fits);
        let (bits, rest) = (self.shift_in(bits, digit), self.choose(fits, reduced, rest));
        self.assign(shifting, bits);
        self.assign(remainder, rest);
        let body = self.close();
        self.push(Statement::Loop { counter, count: 64, body });
        shifting.map(|word| self.read(word))
    }

    fn shift_in(&mut self, number: Number, bit: Value) -> Number {
        let doubled = self.add(number, number);
        Number { low: self.binary(Binary::Or, doubled.low, bit), ..doubled }
    }
}
