//! Writes IR statements, and reuses any value that is already in scope.

use std::collections::HashMap;
use std::mem;

use super::ir::{Array, Binary, Buffer, Expr, Kernel, Memory, Statement, Type, Unary, Value};
use super::prune::prune;

#[derive(Default)]
pub struct Builder {
    pub buffers: Vec<Buffer>,
    pub shared: Vec<Array>,
    types: Vec<Type>,
    /// The least and greatest value of integers that take part in addresses.
    pub(super) bounds: HashMap<Value, (i64, i64)>,
    block: Block,
    enclosing: Vec<Block>,
}

#[derive(Default)]
struct Block {
    statements: Vec<Statement>,
    expressions: HashMap<Expr, Value>,
    loads: HashMap<(Memory, Value, usize), Vec<Value>>,
}

impl Builder {
    pub fn finish(self, workgroup: u32) -> Kernel {
        let Self { buffers, shared, types, block, .. } = self;
        prune(Kernel { workgroup, buffers, shared, types, body: block.statements })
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
        let key = (memory, index, lanes);
        if let Some(values) = self.blocks().find_map(|block| block.loads.get(&key)) {
            return values.clone();
        }
        let ty = self.array(memory).element.widened();
        let values: Vec<_> = (0..lanes).map(|_| self.fresh(ty)).collect();
        self.push(Statement::Load { values: values.clone(), memory, index });
        self.block.loads.insert(key, values.clone());
        values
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
