//! Functions as formulas in the basic operations, so that every target computes them alike.

use std::f32::consts::{FRAC_1_PI, FRAC_2_SQRT_PI, FRAC_PI_2, LN_2, LOG2_E};

use hcq::DType;

use super::{Op, Tensor};

impl Tensor<'_> {
    pub fn abs(self) -> Self {
        if self.is_float() { self.unary(Op::Abs) } else { self.max(-self).unless(self.greater(0), self) }
    }

    pub fn sign(self) -> Self {
        self.unless(self.greater(0), 1).unless(self.less(0), -1)
    }

    pub fn floor(self) -> Self {
        self.unary(Op::Floor)
    }

    pub fn sqrt(self) -> Self {
        self.unary(Op::Sqrt)
    }

    pub fn square(self) -> Self {
        self * self
    }

    pub fn exp(self) -> Self {
        (self * LOG2_E).unary(Op::Exp2)
    }

    pub fn ln(self) -> Self {
        self.unary(Op::Log2) * LN_2
    }

    pub fn relu(self) -> Self {
        self.unless(self.less(0), 0)
    }

    pub fn clamp(self, low: f32, high: f32) -> Self {
        self.unless(self.less(low), low).unless(self.greater(high), high)
    }

    pub fn sigmoid(self) -> Self {
        ((self * -LOG2_E).unary(Op::Exp2) + 1).reciprocal()
    }

    /// The polynomial with these coefficients, the constant first.
    fn polynomial(self, coefficients: &[f32]) -> Self {
        let (&highest, rest) = coefficients.split_last().expect("a polynomial has a coefficient");
        rest.iter().rfold(self.filled(highest), |sum, &coefficient| sum * self + coefficient)
    }

    /// The series in odd powers with these coefficients.
    fn odd_series(self, coefficients: &[f32]) -> Self {
        self * self.square().polynomial(coefficients)
    }

    /// `formula`, but a series in odd powers near zero, where the formula cancels its own digits.
    fn odd_function(self, formula: Self, series: &[f32]) -> Self {
        self.abs().less(0.125).select(self.odd_series(series), formula)
    }

    fn with_sign_of(self, other: Self) -> Self {
        other.less(0).select(-self, self)
    }

    pub fn exp_minus_1(self) -> Self {
        let series = self * self.polynomial(&[1.0, 0.5, 1.0 / 6.0, 1.0 / 24.0]);
        self.abs().less(0.0625).select(series, self.exp() - 1)
    }

    pub fn ln_1_plus(self) -> Self {
        let series = self * self.polynomial(&[1.0, -0.5, 1.0 / 3.0, -0.25, 0.2]);
        self.abs().less(0.0625).select(series, (self + 1).ln())
    }

    pub fn softplus(self) -> Self {
        self.relu() + (-self.abs()).exp().ln_1_plus()
    }

    pub fn tanh(self) -> Self {
        self.odd_function((self * 2).sigmoid() * 2 - 1, &[1.0, -1.0 / 3.0, 2.0 / 15.0])
    }

    pub fn sinh(self) -> Self {
        self.odd_function((self - LN_2).exp() - (-self - LN_2).exp(), &[1.0, 1.0 / 6.0, 1.0 / 120.0])
    }

    pub fn cosh(self) -> Self {
        (self - LN_2).exp() + (-self - LN_2).exp()
    }

    /// `ln(x + sqrt(x * x + shift))`, without overflow.
    fn area(self, shift: f32) -> Self {
        self.greater(1e9).select(self.ln() + LN_2, (self + (self.square() + shift).sqrt()).ln())
    }

    pub fn asinh(self) -> Self {
        self.odd_function(self.abs().area(1.0).with_sign_of(self), &[1.0, -1.0 / 6.0, 3.0 / 40.0])
    }

    pub fn acosh(self) -> Self {
        self.area(-1.0).unless(self.less(1), f32::NAN)
    }

    pub fn atanh(self) -> Self {
        (self.ln_1_plus() - (-self).ln_1_plus()) * 0.5
    }

    /// Formula 7.1.26 of Abramowitz and Stegun.
    pub fn erf(self) -> Self {
        let t = (self.abs() * 0.327_591_1 + 1).reciprocal();
        let tail = t * t.polynomial(&[0.254_829_6, -0.284_496_72, 1.421_413_8, -1.453_152_1, 1.061_405_4]);
        let formula = (-(tail * (-self.square()).exp()) + 1).with_sign_of(self);
        self.odd_function(formula, &[1.0, -1.0 / 3.0, 0.1].map(|term| term * FRAC_2_SQRT_PI))
    }

    fn is_odd(self) -> Self {
        !((self * 0.5).floor() * 2).equal(self)
    }

    /// The sine of this angle plus `phase` half turns.
    fn shifted_sin(self, phase: f32) -> Self {
        let turns = (self * FRAC_1_PI + phase).unary(Op::Round);
        // Pi in three parts, of which the first two have few bits, so that their products are exact.
        let parts: [f32; 3] = [3.140_625, 9.675_026e-4, 1.509_958e-7];
        let multiple = turns - phase;
        let angle = parts.into_iter().fold(self, |angle, part| angle - multiple * part);
        let factorials = [1.0, -6.0, 120.0, -5040.0, 362_880.0, -39_916_800.0];
        let sine = angle.clamp(-2.0, 2.0).odd_series(&factorials.map(f32::recip));
        turns.is_odd().select(-sine, sine)
    }

    pub fn sin(self) -> Self {
        self.shifted_sin(0.0)
    }

    pub fn cos(self) -> Self {
        self.shifted_sin(0.5)
    }

    pub fn atan(self) -> Self {
        let steep = self.abs().greater(1);
        let slope = steep.select(self.abs().reciprocal(), self.abs());
        let halved = slope / ((slope.square() + 1).sqrt() + 1);
        let angle = halved.odd_series(&[1.0, -3.0, 5.0, -7.0, 9.0, -11.0, 13.0, -15.0].map(|n| 2.0 / n));
        steep.select(-angle + FRAC_PI_2, angle).with_sign_of(self)
    }

    pub fn asin(self) -> Self {
        (self / (((-self + 1) * (self + 1)).sqrt() + 1)).atan() * 2
    }

    pub fn acos(self) -> Self {
        ((-self + 1) / (self + 1)).sqrt().atan() * 2
    }

    /// The remainder with the sign of the dividend.
    pub fn remainder(self, divisor: Self) -> Self {
        if !self.is_float() {
            return self - self / divisor * divisor;
        }
        let (size, unit) = (self.abs(), divisor.abs());
        let rest = size - (size / unit).floor() * unit;
        // The quotient is rounded, so it can be off by one.
        let rest = rest.less(0).select(rest + unit, rest);
        size.less(unit).select(size, rest.less(unit).select(rest, rest - unit)).with_sign_of(self)
    }

    pub fn pow(self, exponent: Self) -> Self {
        let zeros = self.graph.splat(self.dtype(), &exponent.shape(), 0);
        let shape = super::broadcast_shape(&[self.shape(), zeros.shape()]);
        match exponent.as_splat().map(|value| value.float()) {
            Some(1.0) => self.broadcast(&shape),
            Some(2.0) => self.square().broadcast(&shape),
            Some(3.0) => (self.square() * self).broadcast(&shape),
            Some(0.5) if self.is_float() => self.sqrt().broadcast(&shape),
            _ if self.is_float() => self.float_pow(exponent.cast(DType::F32)),
            _ if !exponent.is_float() => self.integer_pow(exponent.cast(DType::I32)),
            _ => {
                let whole = exponent.floor().equal(exponent);
                let inexact = self.cast(DType::F32).float_pow(exponent).cast(self.dtype());
                whole.select(self.integer_pow(exponent.cast(DType::I32)), inexact)
            }
        }
    }

    fn float_pow(self, exponent: Self) -> Self {
        let size = (self.abs().unary(Op::Log2) * exponent).unary(Op::Exp2).unless(self.abs().equal(1), 1);
        let whole = exponent.floor().equal(exponent);
        let signed = (self.less(0) & whole & exponent.is_odd()).select(-size, size);
        signed
            .unless(self.less(0) & self.greater(f32::NEG_INFINITY) & !whole, f32::NAN)
            .unless(exponent.equal(0), 1)
    }

    /// Squares and multiplies over six bits: a larger power overflows unless only its parity matters.
    fn integer_pow(self, exponent: Self) -> Self {
        let bits = exponent.abs().min((exponent & 1) + 62);
        let step = |(power, base): (Self, Self), bit: i32| {
            ((bits & (1 << bit)).equal(0).select(power, power * base), base.square())
        };
        let power = (0..6).fold((self.filled(1), self), step).0;
        power.unless(exponent.less(0) & !self.abs().equal(1), 0)
    }
}
