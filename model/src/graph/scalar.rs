//! Single values, and what each operation does to them.

use half::f16;
use hcq::DType;

pub fn is_float(dtype: DType) -> bool {
    matches!(dtype, DType::F32 | DType::F16)
}

/// An element. Floats of either precision are worked on as `f32`, and a boolean is 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Scalar {
    Float(f32),
    Int(i64),
}

impl Scalar {
    pub fn float(self) -> f32 {
        match self {
            Self::Float(value) => value,
            Self::Int(value) => value as f32,
        }
    }

    pub fn int(self) -> i64 {
        match self {
            Self::Float(value) => value as i64,
            Self::Int(value) => value,
        }
    }

    /// The value in another type. Integers wrap, and floats keep their full precision.
    pub fn convert(self, dtype: DType) -> Self {
        match dtype {
            DType::F32 | DType::F16 => Self::Float(self.float()),
            DType::Bool => (self.float() != 0.0).into(),
            DType::U8 => Self::Int((self.int() as u8).into()),
            DType::I8 => Self::Int((self.int() as i8).into()),
            DType::I32 => Self::Int((self.int() as i32).into()),
            DType::I64 => Self::Int(self.int()),
        }
    }
}

impl From<f32> for Scalar {
    fn from(value: f32) -> Self {
        Self::Float(value)
    }
}

impl From<i64> for Scalar {
    fn from(value: i64) -> Self {
        Self::Int(value)
    }
}

impl From<i32> for Scalar {
    fn from(value: i32) -> Self {
        Self::Int(value.into())
    }
}

impl From<bool> for Scalar {
    fn from(value: bool) -> Self {
        Self::Int(value.into())
    }
}

/// The operations on elements. All other functions are formulas in these.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Op {
    /// To the type of the node.
    Cast,

    // On a float.
    Neg,
    Abs,
    Floor,
    Round,
    Sqrt,
    Reciprocal,
    Exp2,
    Log2,
    IsNan,

    // On two numbers. Integer division rounds towards zero, and gives zero for a divisor of zero. `Min` and
    // `Max` pass a NaN on.
    Add,
    Sub,
    Mul,
    Div,
    Min,
    Max,
    Less,
    Equal,

    // On two integers or booleans.
    And,
    Or,
    Xor,

    Select,
}

impl Op {
    pub fn apply(self, dtype: DType, [a, b, c]: [Scalar; 3]) -> Scalar {
        let result = match (self, a) {
            (Self::Cast, _) if dtype == DType::F16 => f16::from_f32(a.float()).to_f32().into(),
            (Self::Cast, _) => a,
            (Self::Select, _) => [c, b][usize::from(a.int() != 0)],
            (Self::Less, _) => (a < b).into(),
            (Self::Equal, _) => (a == b).into(),
            (Self::IsNan, _) => a.float().is_nan().into(),
            (_, Scalar::Float(a)) => self.on_floats(a, b.float()).into(),
            (_, Scalar::Int(a)) => self.on_ints(a, b.int()).into(),
        };
        result.convert(dtype)
    }

    fn on_floats(self, a: f32, b: f32) -> f32 {
        match self {
            Self::Neg => -a,
            Self::Abs => a.abs(),
            Self::Floor => a.floor(),
            Self::Round => a.round_ties_even(),
            Self::Sqrt => a.sqrt(),
            Self::Reciprocal => a.recip(),
            Self::Exp2 => a.exp2(),
            Self::Log2 => a.log2(),
            Self::Add => a + b,
            Self::Sub => a - b,
            Self::Mul => a * b,
            Self::Div => a / b,
            Self::Min | Self::Max if a.is_nan() || b.is_nan() => f32::NAN,
            Self::Min => a.min(b),
            Self::Max => a.max(b),
            _ => unreachable!("{self:?} does not take floats"),
        }
    }

    fn on_ints(self, a: i64, b: i64) -> i64 {
        match self {
            Self::Add => a.wrapping_add(b),
            Self::Sub => a.wrapping_sub(b),
            Self::Mul => a.wrapping_mul(b),
            Self::Div if b == 0 => 0,
            Self::Div => a.wrapping_div(b),
            Self::Min => a.min(b),
            Self::Max => a.max(b),
            Self::And => a & b,
            Self::Or => a | b,
            Self::Xor => a ^ b,
            _ => unreachable!("{self:?} does not take integers"),
        }
    }

    /// Whether its operands may have this type.
    pub fn accepts(self, dtype: DType) -> bool {
        match self {
            Self::Cast | Self::Select | Self::Equal => true,
            Self::Add | Self::Sub | Self::Mul | Self::Div | Self::Min | Self::Max | Self::Less => {
                dtype != DType::Bool
            }
            Self::And | Self::Or | Self::Xor => !is_float(dtype),
            _ => is_float(dtype),
        }
    }

    /// The value that a reduction starts from.
    pub fn identity(self, dtype: DType) -> Scalar {
        let (lowest, highest): (Scalar, Scalar) = match dtype {
            DType::F32 | DType::F16 => (f32::NEG_INFINITY.into(), f32::INFINITY.into()),
            DType::Bool => (0.into(), 1.into()),
            DType::U8 => (0.into(), 255.into()),
            DType::I8 => ((-128).into(), 127.into()),
            DType::I32 => (i32::MIN.into(), i32::MAX.into()),
            DType::I64 => (i64::MIN.into(), i64::MAX.into()),
        };
        match self {
            Self::Max => lowest,
            Self::Min => highest,
            _ => Scalar::from(self == Self::Mul).convert(dtype),
        }
    }
}
