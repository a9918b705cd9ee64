//! Writes IR statements, and reuses any value that is already in scope.

use std::collections::HashMap;
use std::mem;

use super::ir::{Array, Binary, Buffer, Element, Expr, Kernel, Memory, Statement, Type, Unary, Value};
use super::prune::prune;

#[derive(Default)]
pub struct Builder {
    pub buffers: Vec<Buffer>,
    shared: Vec<Array>,
    /// The halves that one load or store may move, if more than other elements.
    pub half_lanes: usize,
    /// See [`Kernel::subgroup`].
    pub subgroup: usize,
    types: Vec<Type>,
    definitions: HashMap<Value, Expr>,
    /// For each half that was loaded: where from, with how many others, and its place among them.
    halves: HashMap<Value, (Memory, Value, usize, usize)>,
    /// The least and greatest value of integers that take part in addresses.
    pub(super) bounds: HashMap<Value, (i64, i64)>,
    block: Block,
    enclosing: Vec<Block>,
}

#[derive(Default)]
struct Block {
    statements: Vec<Statement>,
    expressions: HashMap<Expr, Value>,
    loads: HashMap<(Memory, Value, usize, Type), Vec<Value>>,
}

impl Builder {
    pub fn finish(self, workgroup: u32) -> Kernel {
        let Self { buffers, shared, subgroup, types, block, .. } = self;
        prune(Kernel { workgroup, subgroup: subgroup as u32, buffers, shared, types, body: block.statements })
    }

    pub fn type_of(&self, value: Value) -> Type {
        self.types[value.0 as usize]
    }

    pub fn array(&self, memory: Memory) -> Array {
        match memory {
            Memory::Buffer(index) => self.buffers[index].array,
            Memory::Shared(index) => self.shared[index],
        }
    }

    pub fn workgroup_array(&mut self, array: Array) -> Memory {
        self.shared.push(array);
        Memory::Shared(self.shared.len() - 1)
    }

    pub fn fresh(&mut self, ty: Type) -> Value {
        self.types.push(ty);
        Value(self.types.len() as u32 - 1)
    }

    pub fn push(&mut self, statement: Statement) {
        self.block.statements.push(statement);
    }

    fn blocks(&self) -> impl Iterator<Item = &Block> {
        self.enclosing.iter().chain([&self.block])
    }

    pub fn expression(&mut self, ty: Type, expression: Expr) -> Value {
        if let Some(&value) = self.blocks().find_map(|block| block.expressions.get(&expression)) {
            return value;
        }
        let value = self.fresh(ty);
        self.push(Statement::Let(value, expression));
        self.definitions.insert(value, expression);
        if !matches!(expression, Expr::Read(_)) {
            self.block.expressions.insert(expression, value);
        }
        value
    }

    /// The low 32 bits of an integer.
    pub fn int(&mut self, value: i64) -> Value {
        self.expression(Type::I32, Expr::Constant(Type::I32, value as u32))
    }

    pub fn float(&mut self, value: f32) -> Value {
        self.expression(Type::F32, Expr::Constant(Type::F32, value.to_bits()))
    }

    pub fn bool(&mut self, value: bool) -> Value {
        self.expression(Type::Bool, Expr::Constant(Type::Bool, value.into()))
    }

    pub fn unary(&mut self, op: Unary, operand: Value) -> Value {
        let ty = match op {
            Unary::Not => Type::Bool,
            Unary::ToInt | Unary::ToBits => Type::I32,
            _ => Type::F32,
        };
        self.expression(ty, Expr::Unary(op, operand))
    }

    pub fn binary(&mut self, op: Binary, left: Value, right: Value) -> Value {
        let compares = matches!(op, Binary::Less | Binary::Equal | Binary::UnsignedLess);
        self.expression(if compares { Type::Bool } else { self.type_of(left) }, Expr::Binary(op, left, right))
    }

    /// An operation whose right operand is an integer constant.
    pub fn with(&mut self, op: Binary, left: Value, right: i64) -> Value {
        let right = self.int(right);
        self.binary(op, left, right)
    }

    pub fn select(&mut self, condition: Value, then: Value, otherwise: Value) -> Value {
        self.expression(self.type_of(then), Expr::Select(condition, then, otherwise))
    }

    /// The conjunction of conditions, of which `None` always holds.
    pub fn both(&mut self, first: Option<Value>, second: Option<Value>) -> Option<Value> {
        match (first, second) {
            (Some(first), Some(second)) => Some(self.binary(Binary::And, first, second)),
            _ => first.or(second),
        }
    }

    pub fn variable(&mut self, first: Value) -> Value {
        let variable = self.fresh(self.type_of(first));
        self.push(Statement::Variable(variable, first));
        variable
    }

    pub fn read(&mut self, variable: Value) -> Value {
        self.expression(self.type_of(variable), Expr::Read(variable))
    }

    /// Loads memory that no longer changes.
    pub fn load_lanes(&mut self, memory: Memory, index: Value, lanes: usize) -> Vec<Value> {
        let element = self.array(memory).element;
        let values = self.load_as(memory, index, lanes, element.widened());
        if element == Element::F16 {
            self.halves.extend(
                values.iter().enumerate().map(|(lane, &value)| (value, (memory, index, lanes, lane))),
            );
        }
        values
    }

    pub fn load_as(&mut self, memory: Memory, index: Value, count: usize, ty: Type) -> Vec<Value> {
        let key = (memory, index, count, ty);
        if let Some(values) = self.blocks().find_map(|block| block.loads.get(&key)) {
            return values.clone();
        }
        let values: Vec<_> = (0..count).map(|_| self.fresh(ty)).collect();
        self.push(Statement::Load { values: values.clone(), memory, index });
        self.block.loads.insert(key, values.clone());
        values
    }

    /// Two floats as halves in one word. Neighbours in memory are never widened on the way.
    pub fn pair(&mut self, low: Value, high: Value) -> Value {
        if let (Some(&(memory, index, lanes, lane)), Some(&next)) =
            (self.halves.get(&low), self.halves.get(&high))
            && lane.is_multiple_of(2)
            && next == (memory, index, lanes, lane + 1)
        {
            return self.load_as(memory, index, lanes / 2, Type::I32)[lane / 2];
        }
        match [low, high].map(|value| self.definitions.get(&value).copied()) {
            [Some(Expr::Constant(_, 0)), Some(Expr::Constant(_, 0))] => self.int(0),
            [Some(Expr::Select(condition, a, b)), Some(Expr::Select(same, c, d))] if condition == same => {
                let (then, otherwise) = (self.pair(a, c), self.pair(b, d));
                self.select(condition, then, otherwise)
            }
            _ => self.expression(Type::I32, Expr::Pair(low, high)),
        }
    }

    /// Starts the body of a loop or a branch.
    pub fn open(&mut self) {
        self.enclosing.push(mem::take(&mut self.block));
    }

    /// Ends the body that [`Builder::open`] started.
    pub fn close(&mut self) -> Vec<Statement> {
        mem::replace(&mut self.block, self.enclosing.pop().expect("a block is open")).statements
    }
}
