//! What WGSL and C have in common: statements and operators.
//!
//! Integers are unsigned in both, since those wrap. Each language defines the few functions that are used here.

use std::fmt::{self, Write};

use crate::kernel::ir::{Binary, Expr, Kernel, Memory, Statement, Type, Unary, Value};

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "v{}", self.0)
    }
}

impl fmt::Display for Memory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Buffer(number) => write!(f, "buffer{number}"),
            Self::Shared(number) => write!(f, "shared{number}"),
        }
    }
}

pub trait Language {
    fn kernel(&self) -> &Kernel;
    /// What comes before the name of a new value.
    fn declare(&self, ty: Type, changes: bool) -> &'static str;
    fn select(&self, condition: Value, then: Value, otherwise: Value) -> String;
    fn load(&self, values: &[Value], memory: Memory, index: Value) -> String;
    fn store(&self, values: &[Value], memory: Memory, index: Value) -> String;
    fn loop_prefix(&self) -> &'static str;

    fn block(&self, out: &mut String, block: &[Statement]) -> fmt::Result {
        let declare = |value: Value, changes| self.declare(self.kernel().type_of(value), changes);
        for statement in block {
            match statement {
                Statement::Let(value, expression) => {
                    writeln!(out, "{} {value} = {};", declare(*value, false), self.expression(*expression))?;
                }
                Statement::Variable(variable, value) => {
                    writeln!(out, "{} {variable} = {value};", declare(*variable, true))?
                }
                Statement::Assign(variable, value) => writeln!(out, "{variable} = {value};")?,
                Statement::Load { values, memory, index } => {
                    writeln!(out, "{}", self.load(values, *memory, *index))?
                }
                Statement::Store { values, memory, index } => {
                    writeln!(out, "{}", self.store(values, *memory, *index))?
                }
                Statement::Loop { counter: i, count, body } => {
                    writeln!(
                        out,
                        "{}for ({} {i} = 0u; {i} < {count}u; {i}++) {{",
                        self.loop_prefix(),
                        declare(*i, true)
                    )?;
                    self.block(out, body)?;
                    writeln!(out, "}}")?;
                }
                Statement::If { condition, body } => {
                    writeln!(out, "if ({condition}) {{")?;
                    self.block(out, body)?;
                    writeln!(out, "}}")?;
                }
                Statement::Barrier => writeln!(out, "workgroupBarrier();")?,
                Statement::MatrixStep { totals, rows, column } => {
                    let values = [totals, rows, column].into_iter().flatten();
                    writeln!(out, "matrix_step({});", join(values, ", ", Value::to_string))?;
                }
                Statement::AwaitInputs => writeln!(out, "await_inputs();")?,
            }
        }
        Ok(())
    }

    fn expression(&self, expression: Expr) -> String {
        match expression {
            Expr::Constant(Type::F32, bits) => format!("from_bits({bits:#x}u)"),
            Expr::Constant(Type::I32, bits) => format!("{bits}u"),
            Expr::Constant(Type::Bool, bits) => (bits != 0).to_string(),
            Expr::Constant(Type::Matrix(side), _) => format!("coop_mat{side}x{side}<f32, C>()"),
            Expr::LocalId => "local_id".into(),
            Expr::GroupId(axis) => ["group_id.x", "group_id.y"][usize::from(axis)].into(),
            Expr::Read(variable) => variable.to_string(),
            Expr::Unary(op, a) => unary(op, a),
            Expr::Binary(op, a, b) => binary(op, self.kernel().type_of(a), a, b),
            Expr::MulAdd(a, b, c) if self.kernel().type_of(a) != Type::F32 => {
                format!("coopMultiplyAdd({a}, {b}, {c})")
            }
            Expr::MulAdd(a, b, c) => format!("fma({a}, {b}, {c})"),
            Expr::Pair(low, high) => format!("pair({low}, {high})"),
            Expr::Exchange(a, bit) if self.kernel().type_of(a) == Type::F32 => {
                format!("from_bits(exchange(to_bits({a}), {bit}u))")
            }
            Expr::Exchange(a, bit) => format!("exchange({a}, {bit}u)"),
            Expr::Select(condition, then, otherwise) => self.select(condition, then, otherwise),
        }
    }
}

fn unary(op: Unary, a: Value) -> String {
    match op {
        Unary::Neg => format!("-{a}"),
        Unary::Not => format!("!{a}"),
        Unary::Abs => format!("abs({a})"),
        Unary::Floor => format!("floor({a})"),
        Unary::Round => format!("round({a})"),
        Unary::Sqrt => format!("sqrt({a})"),
        Unary::Reciprocal => format!("reciprocal({a})"),
        Unary::Exp2 => format!("exp2({a})"),
        Unary::Log2 => format!("log2({a})"),
        Unary::RoundToHalf => format!("round_to_half({a})"),
        Unary::ToFloat => format!("f32(i32({a}))"),
        Unary::ToInt => format!("u32(i32({a}))"),
        Unary::ToBits => format!("to_bits({a})"),
    }
}

fn binary(op: Binary, ty: Type, a: Value, b: Value) -> String {
    let symbol = match (op, ty) {
        (Binary::Min, Type::I32) => return format!("u32(min(i32({a}), i32({b})))"),
        (Binary::Max, Type::I32) => return format!("u32(max(i32({a}), i32({b})))"),
        (Binary::Min | Binary::UnsignedMin, _) => return format!("min({a}, {b})"),
        (Binary::Max, _) => return format!("max({a}, {b})"),
        (Binary::Less, Type::I32) => return format!("(i32({a}) < i32({b}))"),
        (Binary::ShiftRight, _) => return format!("u32(i32({a}) >> {b})"),
        (Binary::Add, _) => "+",
        (Binary::Sub, _) => "-",
        (Binary::Mul, _) => "*",
        (Binary::Div | Binary::UnsignedDiv, _) => "/",
        (Binary::Less | Binary::UnsignedLess, _) => "<",
        (Binary::Equal, _) => "==",
        (Binary::And, _) => "&",
        (Binary::Or, _) => "|",
        (Binary::Xor, Type::Bool) => "!=",
        (Binary::Xor, _) => "^",
        (Binary::ShiftLeft, _) => "<<",
        (Binary::UnsignedShiftRight, _) => ">>",
    };
    format!("{a} {symbol} {b}")
}

/// Joins one piece of text for each item.
pub fn join<T>(
    items: impl IntoIterator<Item = T>,
    separator: &str,
    piece: impl FnMut(T) -> String,
) -> String {
    items.into_iter().map(piece).collect::<Vec<_>>().join(separator)
}
