//! The kernel IR: what every renderer reads.
//!
//! A kernel is a list of structured statements over 32-bit scalars, with all sizes fixed. Narrow types exist
//! only in memory, and 64-bit integers are pairs of words by the time they get here. Only loads and stores
//! are vectors. A value is visible from its statement to the end of the enclosing block.

use serde::{Deserialize, Serialize};

/// The most elements that one load or store moves. Some machines move twice as many halves.
pub const MAX_LANES: usize = 4;

/// One GPU function. Its arguments are its buffers, in order.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Kernel {
    /// Threads in a workgroup, all along x.
    pub workgroup: u32,
    pub buffers: Vec<Buffer>,
    /// The neighbouring threads that it takes to be in one subgroup.
    pub subgroup: u32,
    /// Workgroup memory, of `F32` or `I32` elements, or of halves for a matrix.
    pub shared: Vec<Array>,
    /// The type of each value, by its number. Some numbers may be unused.
    pub types: Vec<Type>,
    pub body: Vec<Statement>,
}

impl Kernel {
    pub fn type_of(&self, value: Value) -> Type {
        self.types[value.0 as usize]
    }

    /// What a value is in the array that it is loaded from.
    pub fn loaded(&self, value: Value, array: Array) -> Element {
        if array.element == Element::F16 && self.type_of(value) == Type::I32 {
            Element::I32
        } else {
            array.element
        }
    }

    pub fn shared_words(&self) -> usize {
        self.shared.iter().map(|array| array.len as usize * array.element.bytes() / 4).sum()
    }

    pub fn array(&self, memory: Memory) -> Array {
        match memory {
            Memory::Buffer(index) => self.buffers[index].array,
            Memory::Shared(index) => self.shared[index],
        }
    }
}

/// An argument, which starts at a multiple of 16 bytes. It is either read or written, never both.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Buffer {
    pub array: Array,
    pub written: bool,
    /// Whether no kernel ever writes it.
    pub constant: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Array {
    pub element: Element,
    pub len: u32,
}

/// An index into [`Kernel::buffers`] or [`Kernel::shared`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Memory {
    Buffer(usize),
    Shared(usize),
}

/// A type in memory. Loads widen it; stores round a float to nearest even, and keep an integer's low bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Element {
    F32,
    F16,
    I32,
    U8,
    I8,
}

impl Element {
    pub fn bytes(self) -> usize {
        match self {
            Self::F32 | Self::I32 => 4,
            Self::F16 => 2,
            Self::U8 | Self::I8 => 1,
        }
    }

    /// The type that is loaded from, and stored to, such an element.
    pub fn widened(self) -> Type {
        match self {
            Self::F32 | Self::F16 => Type::F32,
            Self::I32 | Self::U8 | Self::I8 => Type::I32,
        }
    }
}

/// A type in registers. Integers wrap, and are signed unless the operation says otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Type {
    F32,
    I32,
    Bool,
    /// A square matrix with this side, which a subgroup holds together. It is loaded from halves, stored to floats,
    /// and lies in one piece there: row by row in workgroup memory, and column by column in a buffer.
    Matrix(u8),
}

/// A scalar. Only one made by [`Statement::Variable`] ever changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Value(pub u32);

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Statement {
    Let(Value, Expr),
    /// Declares a variable with its first value. It is only ever read through [`Expr::Read`].
    Variable(Value, Value),
    /// Gives a variable a new value.
    Assign(Value, Value),
    /// Reads 1, 2, 4 or 8 consecutive elements. `index` counts elements, is a multiple of that number, and is
    /// always in bounds. An integer that is loaded from halves is a pair of them.
    Load {
        values: Vec<Value>,
        memory: Memory,
        index: Value,
    },
    /// Writes 1, 2, 4 or 8 consecutive elements, under the rules of a load. Other threads may write the
    /// neighbouring bytes.
    Store {
        values: Vec<Value>,
        memory: Memory,
        index: Value,
    },
    /// Runs `body` with the integer `counter` at 0, 1, .. `count - 1`. `count` is at least 1.
    Loop {
        counter: Value,
        count: u32,
        body: Vec<Statement>,
    },
    If {
        condition: Value,
        body: Vec<Statement>,
    },
    /// Waits for the workgroup, and orders its shared memory. Never inside an `If`.
    Barrier,
    /// Adds one step of a product to the variables `totals`, on the machine's matrix unit. The factors are pairs
    /// of halves. Never inside an `If`.
    MatrixStep {
        totals: Vec<Value>,
        rows: Vec<Value>,
        column: Vec<Value>,
    },
    /// Waits for the last kernel. Before this only constants are touched. A kernel without it starts after that one.
    AwaitInputs,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Expr {
    /// The bits of a float or an integer, or 0 or 1 for a boolean.
    Constant(Type, u32),
    /// The thread's number in its workgroup.
    LocalId,
    /// The workgroup's number along x (0) or y (1).
    GroupId(u8),
    /// The present value of a variable.
    Read(Value),
    Unary(Unary, Value),
    /// Both operands have one type.
    Binary(Binary, Value, Value),
    /// `a * b + c` on floats or matrices, fused or not.
    MulAdd(Value, Value, Value),
    /// `if a { b } else { c }`, for any type.
    Select(Value, Value, Value),
    /// Two floats, rounded to half precision, in one integer.
    Pair(Value, Value),
    /// A float or an integer of the thread whose number differs in this bit. Never inside an `If`.
    Exchange(Value, u8),
}

impl Expr {
    /// The values that it is computed from. A variable is none.
    pub fn operands(self) -> impl Iterator<Item = Value> {
        let (values, count) = match self {
            Self::Unary(_, a) | Self::Exchange(a, _) => ([a; 3], 1),
            Self::Binary(_, a, b) | Self::Pair(a, b) => ([a, b, b], 2),
            Self::MulAdd(a, b, c) | Self::Select(a, b, c) => ([a, b, c], 3),
            Self::Constant(..) | Self::LocalId | Self::GroupId(_) | Self::Read(_) => ([Value(0); 3], 0),
        };
        values.into_iter().take(count)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Unary {
    // From a float to a float.
    Neg,
    Abs,
    Floor,
    /// To the nearest integer, with ties to even.
    Round,
    Sqrt,
    Reciprocal,
    Exp2,
    Log2,
    /// To the nearest half-precision value, with ties to even.
    RoundToHalf,

    /// Of a boolean.
    Not,
    /// From a signed integer to the nearest float.
    ToFloat,
    /// From a float to a signed integer, towards zero. Out of range, the result is any integer.
    ToInt,
    /// From a float to its bits.
    ToBits,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Binary {
    // On floats or integers. With a NaN, `Min` and `Max` give either operand.
    Add,
    Sub,
    Mul,
    Min,
    Max,
    /// False with a NaN.
    Less,
    /// False with a NaN.
    Equal,

    /// On floats, within 3 units in the last place.
    Div,

    // On integers or booleans.
    And,
    Or,
    Xor,

    // On integers. A shift count is below 32, and a divisor is not zero.
    ShiftLeft,
    ShiftRight,
    UnsignedShiftRight,
    UnsignedDiv,
    UnsignedMin,
    UnsignedLess,
}

/// Calls `visit` on each statement of `block`, outer ones first.
pub fn walk<'a>(block: &'a [Statement], visit: &mut impl FnMut(&'a Statement)) {
    for statement in block {
        visit(statement);
        if let Statement::Loop { body, .. } | Statement::If { body, .. } = statement {
            walk(body, visit);
        }
    }
}
