//! Gives each register a row, and emits the steps that read, convert and write registers.

use std::collections::HashMap;
use std::mem;

use super::Dispatch;
use super::isa::{Conversion, PREDICATE_REGISTER, Rounding, SHARED_REGISTERS, SHARED_REGISTERS_END, Type};
use super::lanes::Function::{self, *};
use super::lanes::{Operands, Row};
use super::program::{GARBAGE, RowId, STAGING, Step};
use crate::shader::{Cause, Outcome, ensure_room};

/// A value in each lane, and the name of the row that holds it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Operand {
    Constant(u32),
    Full(u16),
    Half(u16),
    /// Lasts for one instruction, and is written to at most one register.
    Temporary(u16),
}

pub(super) struct Builder<'a> {
    dispatch: &'a Dispatch<'a>,
    pub rows: Vec<Row>,
    pub steps: Vec<Step>,
    operands: Vec<Operands>,
    ids: HashMap<Operand, RowId>,
    temporaries: u16,
}

impl<'a> Builder<'a> {
    pub fn new(dispatch: &'a Dispatch) -> Self {
        let rows = vec![Row::splat(GARBAGE); usize::from(STAGING) + 1];
        Self { dispatch, rows, steps: Vec::new(), operands: Vec::new(), ids: HashMap::new(), temporaries: 0 }
    }

    pub fn row(&mut self, operand: Operand) -> RowId {
        *self.ids.entry(operand).or_insert_with(|| {
            self.rows.push(Row::splat(match operand {
                Operand::Constant(value) => value,
                Operand::Half(_) => GARBAGE & 0xffff,
                Operand::Full(_) | Operand::Temporary(_) => GARBAGE,
            }));
            (self.rows.len() - 1) as RowId
        })
    }

    pub fn temporary(&mut self) -> Operand {
        self.temporaries += 1;
        Operand::Temporary(self.temporaries)
    }

    /// Frees the temporaries of an instruction.
    pub fn end_instruction(&mut self) -> Outcome {
        self.temporaries = 0;
        match self.rows.len() <= usize::from(RowId::MAX) {
            true => Ok(()),
            false => Err(Cause::Unsupported(format!("more than {} different constants", RowId::MAX)).into()),
        }
    }

    /// The steps so far and their operands. Neighbours that compute the same function become one step.
    pub fn end_block(&mut self) -> (Vec<Step>, Vec<Operands>) {
        self.steps.dedup_by(|next, run| match (next, run) {
            (Step::Compute { function: f, masked: m, .. }, Step::Compute { function, masked, count })
                if (*f, *m) == (*function, *masked) =>
            {
                *count += 1;
                true
            }
            _ => false,
        });
        (mem::take(&mut self.steps), mem::take(&mut self.operands))
    }

    /// Applies a function, at once if its sources are all constant. Missing sources are zero.
    pub fn compute(&mut self, function: Function, sources: &[Operand]) -> Operand {
        let sources = [0, 1, 2].map(|index| sources.get(index).copied().unwrap_or(Operand::Constant(0)));
        if let [Operand::Constant(a), Operand::Constant(b), Operand::Constant(c)] = sources {
            return Operand::Constant(function.evaluate([a, b, c]));
        }
        if let (Identity, [source, ..]) = (function, sources) {
            return source;
        }
        self.emit(function, sources)
    }

    pub fn compute_with(&mut self, function: Function, source: Operand, constant: u32) -> Operand {
        self.compute(function, &[source, Operand::Constant(constant)])
    }

    /// The value that a register has now, whatever is written to it later.
    pub fn snapshot(&mut self, source: Operand) -> Operand {
        self.emit(Identity, [source; 3])
    }

    fn emit(&mut self, function: Function, sources: [Operand; 3]) -> Operand {
        let result = self.temporary();
        let rows = [self.row(result), self.row(sources[0]), self.row(sources[1]), self.row(sources[2])];
        self.operands.push(rows);
        self.steps.push(Step::Compute { function, count: 1, masked: false });
        result
    }

    /// The row of a register, and its bit offset there if it is half of a full one.
    fn locate(&self, number: u16, half: bool) -> Outcome<(Operand, Option<u32>)> {
        let Dispatch { full_registers, half_registers, merged_registers, .. } = *self.dispatch;
        let first = match number {
            ..SHARED_REGISTERS => 0,
            SHARED_REGISTERS..SHARED_REGISTERS_END => SHARED_REGISTERS,
            _ if number & !3 == PREDICATE_REGISTER => return Ok((Operand::Full(number), None)),
            _ => return Err(Cause::Unsupported(format!("register r{}", number / 4)).into()),
        };
        if first == 0 {
            let (resource, given) = match (half, merged_registers) {
                (false, _) => ("full registers", full_registers),
                (true, false) => ("half registers", half_registers),
                (true, true) => ("half registers", half_registers.max(full_registers.saturating_mul(2))),
            };
            ensure_room(resource, u64::from(number / 4 + 1), given.into())?;
        }
        Ok(match (half, merged_registers) {
            (false, _) => (Operand::Full(number), None),
            (true, false) => (Operand::Half(number), None),
            (true, true) => (Operand::Full(first + (number - first) / 2), Some(u32::from(number % 2) * 16)),
        })
    }

    pub fn read(&mut self, number: u16, half: bool) -> Outcome<Operand> {
        Ok(match self.locate(number, half)? {
            (row, None) => row,
            (row, Some(shift)) => {
                self.compute(ShiftRightAnd, &[Operand::Constant(shift), row, Operand::Constant(0xffff)])
            }
        })
    }

    /// The register's own row, if a load can go straight to it.
    pub fn direct(&self, number: u16, half: bool) -> Outcome<Option<Operand>> {
        let (row, shift) = self.locate(number, half)?;
        Ok((shift.is_none() && number < SHARED_REGISTERS).then_some(row))
    }

    pub fn write(&mut self, number: u16, half: bool, mut value: Operand) -> Outcome {
        let (register, shift) = self.locate(number, half)?;
        if let Some(shift) = shift {
            let kept = self.compute_with(And, register, !(0xffff << shift));
            value = self.compute(ShiftLeftOr, &[Operand::Constant(shift), value, kept]);
        }
        let (row, source) = (self.row(register), self.row(value));
        if (SHARED_REGISTERS..SHARED_REGISTERS_END).contains(&number) {
            self.steps.push(Step::Broadcast { target: row, source });
        } else if let Some(Step::Compute { masked: masked @ false, .. }) = self.steps.last_mut()
            && let Some([target, ..]) = self.operands.last_mut()
            && *target == source
        {
            (*target, *masked) = (row, true);
        } else {
            self.operands.push([row, source, source, source]);
            self.steps.push(Step::Compute { function: Identity, count: 1, masked: true });
        }
        Ok(())
    }

    pub fn convert(&mut self, value: Operand, conversion: Conversion) -> Operand {
        let Conversion { from, to, rounding } = conversion;
        if from == to {
            return value;
        }
        let even = rounding == Rounding::Even;
        // Mesa sign-extends a byte with `cov.u8s32`, and zero-extends one with a mask instead.
        let (widen, signed) = match from {
            Type::F16 => (WidenHalf, true),
            Type::U8 => (ExtendByte, true),
            Type::S16 => (ExtendShort, true),
            Type::F32 | Type::S32 => (Identity, true),
            Type::U16 | Type::U32 => (Identity, false),
        };
        let mut value = self.compute(widen, &[value]);
        if from.is_float() && !to.is_float() && even {
            value = self.compute(RoundEven, &[value]);
        }
        let change = match (from.is_float(), to, signed, even) {
            (false, Type::F16 | Type::F32, true, true) => SignedToFloatEven,
            (false, Type::F16 | Type::F32, true, false) => SignedToFloatTowardZero,
            (false, Type::F16 | Type::F32, false, true) => UnsignedToFloatEven,
            (false, Type::F16 | Type::F32, false, false) => UnsignedToFloatTowardZero,
            (true, Type::S16 | Type::S32, ..) => FloatToSigned,
            (true, Type::U8 | Type::U16 | Type::U32, ..) => FloatToUnsigned,
            _ => Identity,
        };
        let value = self.compute(change, &[value]);
        match to {
            Type::F16 => self.compute(if even { NarrowEven } else { NarrowTowardZero }, &[value]),
            Type::U16 | Type::S16 => self.compute_with(And, value, 0xffff),
            Type::U8 => self.compute_with(And, value, 0xff),
            Type::F32 | Type::U32 | Type::S32 => value,
        }
    }
}
