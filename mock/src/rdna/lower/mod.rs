//! Turns instructions into steps on rows.

mod access;
mod compute;

use std::collections::HashMap;

use super::instruction::{INLINE_FLOATS, Operand};
use super::numeric::Half;
use super::operation::{Body, Form, LaneFunction, Operands, Operation, Signature, Type, Value, WaveFunction};
use super::transfer::Memories;
use super::wave::{ALL_LANES, CONSTANTS, Lanes, NULL, Row, SCALARS, SCC, TEMPORARIES, VECTORS, Wave};
use crate::shader::{Outcome, ensure_room};

type Effect = Box<dyn Fn(&mut Wave, &mut Memories) -> Outcome>;

pub enum Step {
    /// The result and the sources of several in a row, and the row of the mask that they share.
    MultiplyAdds(Vec<[Row; 4]>, Row),
    Wave(WaveFunction, Operands),
    ByLane(LaneFunction, Box<Signature>, Operands),
    Scalar {
        function: LaneFunction,
        operands: Operands,
        registers: u8,
        sets_scc: bool,
    },
    /// Anything else, with the address of its instruction in case it fails.
    Effect(Effect, u64),
}

/// The rows after a wave's registers, which hold each constant that the code so far uses.
#[derive(Default)]
pub struct Constants {
    pub rows: Vec<Lanes>,
    firsts: HashMap<(u64, u32), Row>,
}

impl Constants {
    /// Two rows hold a 64-bit value, and any other number repeat a 32-bit one.
    fn intern(&mut self, value: u64, rows: u32) -> Row {
        *self.firsts.entry((value, rows)).or_insert_with(|| {
            let first = CONSTANTS + self.rows.len() as Row;
            let word = |row| (value >> if rows == 2 { 32 * row } else { 0 }) as u32;
            self.rows.extend((0..rows).map(|row| Lanes::splat(word(row))));
            first
        })
    }
}

/// Collects the steps of one block.
pub struct Lowering<'a> {
    pub steps: Vec<Step>,
    constants: &'a mut Constants,
    vector_registers: u32,
    pc: u64,
    next_temporary: Row,
}

impl<'a> Lowering<'a> {
    pub fn new(constants: &'a mut Constants, vector_registers: u32) -> Self {
        Self { steps: Vec::new(), constants, vector_registers, pc: 0, next_temporary: TEMPORARIES }
    }

    /// Starts on the instruction at `pc`.
    pub fn begin(&mut self, pc: u64) {
        (self.pc, self.next_temporary) = (pc, TEMPORARIES);
    }

    /// Copies the 64 bits of a scalar operand aside.
    pub fn save(&mut self, operand: Operand) -> Outcome<Row> {
        let (source, copy) = (self.source(operand, Type::U64)?, self.temporary(2));
        self.copy_pair(source, copy);
        Ok(copy)
    }

    /// Writes a constant to a pair of scalar registers.
    pub fn assign(&mut self, operand: Operand, value: u64) -> Outcome {
        let (source, result) = (self.constants.intern(value, 2), self.result(operand, 2)?);
        self.copy_pair(source, result);
        Ok(())
    }

    fn copy_pair(&mut self, from: Row, to: Row) {
        self.emit(super::operation::op(|value: u64| value), to, &[from], ALL_LANES);
    }

    fn temporary(&mut self, rows: u32) -> Row {
        self.next_temporary += rows;
        self.next_temporary - rows
    }

    fn constant(&mut self, value: u32) -> Row {
        self.constants.intern(value.into(), 1)
    }

    fn result(&mut self, operand: Operand, registers: u32) -> Outcome<Row> {
        match operand {
            Operand::Scalar(SCC) => Ok(SCC),
            Operand::Scalar(first) if first != NULL => {
                ensure_room("scalar registers", (first + registers).into(), SCALARS.into())?;
                Ok(first)
            }
            Operand::Vector(first) => {
                ensure_room("vector registers", (first + registers).into(), self.vector_registers.into())?;
                Ok(VECTORS + first)
            }
            _ => Ok(self.temporary(registers)),
        }
    }

    fn source(&mut self, operand: Operand, kind: Type) -> Outcome<Row> {
        let value = match (operand, kind) {
            (Operand::None | Operand::Scalar(NULL), _) => 0,
            (Operand::Scalar(_) | Operand::Vector(_), _) => return self.result(operand, kind.registers()),
            (Operand::Integer(value) | Operand::Short(value), _) => i64::from(value).encode(),
            (Operand::Float(index), Type::F16 | Type::Halves) => Half(INLINE_FLOATS[index] as f32).encode(),
            (Operand::Float(index), Type::U64 | Type::I64 | Type::F64) => INLINE_FLOATS[index].encode(),
            (Operand::Float(index), _) => (INLINE_FLOATS[index] as f32).encode(),
            (Operand::Literal(bits), Type::I64) => i64::from(bits as i32).encode(),
            (Operand::Literal(bits), Type::F64) => u64::from(bits) << 32,
            (Operand::Literal(bits), _) => bits.into(),
        };
        Ok(self.constants.intern(value, kind.registers().max(1)))
    }

    fn push(&mut self, operation: Operation, is_scalar: bool, operands: Operands) {
        let signature = operation.signature;
        let Operands { result, sources: [a, b, c, _], mask, .. } = operands;
        let step = match operation.body {
            Body::MultiplyAdd => match self.steps.last_mut() {
                Some(Step::MultiplyAdds(run, shared)) if *shared == mask => {
                    return run.push([result, a, b, c]);
                }
                _ => Step::MultiplyAdds(vec![[result, a, b, c]], mask),
            },
            Body::Wave(function) => Step::Wave(function, operands),
            Body::Lane(function) if is_scalar || operation.form == Form::Uniform => {
                let registers = signature.result.registers() as u8;
                Step::Scalar { function, operands, registers, sets_scc: signature.flag }
            }
            Body::Lane(function) => Step::ByLane(function, Box::new(signature), operands),
        };
        self.steps.push(step);
    }

    /// Adds a vector step that has no flag.
    fn emit(&mut self, operation: Operation, result: Row, sources: &[Row], mask: Row) {
        let mut operands = Operands { result, mask, ..Operands::default() };
        operands.sources[..sources.len()].copy_from_slice(sources);
        self.push(operation, false, operands);
    }

    /// Adds a step that works out an intermediate value, in every lane.
    fn derive(&mut self, operation: Operation, sources: &[Row]) -> Row {
        let result = self.temporary(operation.signature.result.registers());
        self.emit(operation, result, sources, ALL_LANES);
        result
    }

    fn infallible(&mut self, effect: impl Fn(&mut Wave) + 'static) {
        self.effect(move |wave, _| {
            effect(wave);
            Ok(())
        });
    }

    fn effect(&mut self, effect: impl Fn(&mut Wave, &mut Memories) -> Outcome + 'static) {
        self.steps.push(Step::Effect(Box::new(effect), self.pc));
    }
}
