//! Lowers arithmetic: each modifier becomes a step before or after the operation itself.

use super::{Lowering, Outcome};
use crate::rdna::instruction::{Compute, Encoding, Modifiers, RESULT_BIT, has_bit};
use crate::rdna::numeric::{Half, pack, saturate};
use crate::rdna::operation::{Form, ModifierBits, Operands, Operation, Part, Type, Value, fast, op};
use crate::rdna::table::permute_bytes;
use crate::rdna::wave::{ALL_LANES, EXEC, Row};

impl Lowering<'_> {
    pub fn compute(&mut self, compute: &Compute) -> Outcome {
        let result = self.result(compute.result, compute.operation.signature.result.registers())?;
        self.compute_into(compute, result)
    }

    pub fn dual(&mut self, x: &Compute, y: &Compute) -> Outcome {
        if !y.sources.contains(&x.result) {
            self.compute(x)?;
            return self.compute(y);
        }
        let (held, result) = (self.temporary(1), self.result(x.result, 1)?);
        self.compute_into(x, held)?;
        self.compute(y)?;
        self.copy(held, result, EXEC);
        Ok(())
    }

    pub(super) fn copy(&mut self, from: Row, to: Row, mask: Row) {
        self.emit(fast(|value: u32| value), to, &[from], mask);
    }

    /// Moves the low half of `from` to one half of `to`.
    pub(super) fn insert(&mut self, from: Row, to: Row, part: Part, mask: Row) {
        match part {
            Part::Low => self.emit(fast(|value: u16| value), to, &[from], mask),
            Part::High => self.emit(fast(pack), to, &[to, from], mask),
        }
    }

    pub(super) fn high_half(&mut self, row: Row) -> Row {
        self.derive(fast(|value: u32| value >> 16), &[row])
    }

    fn compute_into(&mut self, compute: &Compute, result: Row) -> Outcome {
        let mut operation = *compute.operation;
        let Modifiers { select, negate, absolute, clamp, .. } = compute.modifiers;
        if let Some(body) = operation.saturating.filter(|_| clamp) {
            operation.body = body;
        }
        let mut operands = self.operands(compute, result)?;
        let Operands { sources, mask, .. } = operands;
        match operation.form {
            Form::SavesExec => {
                let old = self.temporary(1);
                self.copy(EXEC, old, ALL_LANES);
                self.push(operation, true, Operands { result: EXEC, ..operands });
                self.copy(old, result, ALL_LANES);
            }
            Form::Packed => {
                let halves =
                    [(select, negate), (compute.modifiers.select_upper, absolute)].map(|(select, negate)| {
                        let sources = self.modified(&operation, sources, select, negate, 0);
                        let half = self.derive(operation, &sources);
                        self.clamp(clamp, operation.signature.result, half, ALL_LANES);
                        half
                    });
                self.emit(fast(pack), result, &halves, mask);
            }
            Form::Mixed(part) => self.mixed(compute, part, operands),
            _ => {
                if compute.encoding == Encoding::Packed {
                    operands.sources = self.paired(compute, sources);
                } else if !operation.signature.sources.contains(&Type::Modifiers) {
                    operands.sources = self.modified(&operation, sources, select, negate, absolute);
                }
                let kind = operation.signature.result;
                let is_high =
                    kind.is_16_bit() && has_bit(select, RESULT_BIT) && operation.form != Form::Uniform;
                if is_high {
                    operands.result = self.temporary(1);
                }
                self.push(operation, compute.encoding == Encoding::Scalar, operands);
                let clamped_lanes = if operation.form == Form::Uniform { ALL_LANES } else { mask };
                self.clamp(clamp, kind, operands.result, clamped_lanes);
                if is_high {
                    self.insert(operands.result, result, Part::High, mask);
                }
            }
        }
        Ok(())
    }

    /// The rows of the operands before any modifier, but after a shuffle between lanes.
    fn operands(&mut self, compute: &Compute, result: Row) -> Outcome<Operands> {
        let Modifiers { select, select_upper, negate, .. } = compute.modifiers;
        let mut operands =
            Operands { result, flag: self.result(compute.flag, 1)?, mask: EXEC, sources: [0; 4] };
        for (index, kind) in compute.operation.signature.sources.into_iter().enumerate() {
            let is_widened = matches!(compute.operation.form, Form::Mixed(_)) && has_bit(select_upper, index);
            operands.sources[index] = match kind {
                Type::None => 0,
                Type::Modifiers => self.constant(ModifierBits { select, negate }.encode() as u32),
                _ => self.source(compute.sources[index], if is_widened { Type::F16 } else { kind })?,
            };
        }
        if let Some(dpp) = compute.dpp {
            let (source, shuffled, mask) = (operands.sources[0], self.temporary(1), self.temporary(1));
            self.infallible(move |wave| dpp.shuffle(wave, source, shuffled, mask));
            (operands.sources[0], operands.mask) = (shuffled, mask);
        }
        Ok(operands)
    }

    fn modified(
        &mut self,
        operation: &Operation,
        mut rows: [Row; 4],
        select: u8,
        negate: u8,
        absolute: u8,
    ) -> [Row; 4] {
        for (index, (row, kind)) in rows.iter_mut().zip(operation.signature.sources).enumerate().take(3) {
            if kind.is_16_bit() && has_bit(select, index) {
                *row = self.high_half(*row);
            }
            let sign = match kind {
                Type::F16 | Type::B16 => 1 << 15,
                Type::F32 | Type::B32 => 1 << 31,
                Type::F64 => 1 << 63,
                _ => 0,
            };
            let chosen = |bits| if has_bit(bits, index) { sign } else { 0 };
            *row = self.change_signs(*row, kind, chosen(absolute), chosen(negate));
        }
        rows
    }

    fn change_signs(&mut self, row: Row, kind: Type, clear: u64, flip: u64) -> Row {
        if clear | flip == 0 {
            return row;
        }
        let [clear, flip] = [clear, flip].map(|bits| self.constants.intern(bits, kind.registers()));
        let operation = match kind {
            Type::F64 => op(|value: u64, clear: u64, flip: u64| value & !clear ^ flip),
            _ => fast(|value: u32, clear: u32, flip: u32| value & !clear ^ flip),
        };
        self.derive(operation, &[row, clear, flip])
    }

    /// The sources of a dot product, whose pairs of halves are each selected and negated.
    fn paired(&mut self, compute: &Compute, mut rows: [Row; 4]) -> [Row; 4] {
        let Modifiers { select, select_upper, negate, absolute: negate_upper, .. } = compute.modifiers;
        for (index, (row, kind)) in rows.iter_mut().zip(compute.operation.signature.sources).enumerate() {
            let bit = |bits| u32::from(has_bit(bits, index));
            if kind == Type::Halves && (bit(select), bit(select_upper)) != (0, 1) {
                let selectors = self.constant(0x0100_0100 + 0x0202 * (bit(select) | bit(select_upper) << 16));
                *row = self.derive(op(permute_bytes), &[*row, *row, selectors]);
            }
            let flip = match kind {
                Type::Halves => bit(negate) << 15 | bit(negate_upper) << 31,
                Type::F32 => bit(negate) << 31,
                _ => 0,
            };
            *row = self.change_signs(*row, kind, 0, flip.into());
        }
        rows
    }

    fn mixed(&mut self, compute: &Compute, part: Option<Part>, operands: Operands) {
        let Modifiers { select, select_upper, negate, absolute, clamp } = compute.modifiers;
        let Operands { mut sources, result, mask, .. } = operands;
        if (select_upper, negate, absolute, clamp, part) == (0b011, 0, 0, false, None) {
            // Models in half precision spend most of their instructions on this form, so it is one step.
            sources[3] = self.constant(select.into());
            return self.emit(fast(multiply_halves_and_add), result, &sources, mask);
        }
        for (index, row) in sources.iter_mut().enumerate().filter(|&(index, _)| has_bit(select_upper, index))
        {
            let widen = match has_bit(select, index) {
                false => fast(|Half(value)| value),
                true => fast(|both: u32| Half::from_bits((both >> 16) as u16).0),
            };
            *row = self.derive(widen, &[*row]);
        }
        let sources = self.modified(compute.operation, sources, 0, negate, absolute);
        let sum = if part.is_some() { self.temporary(1) } else { result };
        self.emit(*compute.operation, sum, &sources, mask);
        self.clamp(clamp, Type::F32, sum, mask);
        if let Some(part) = part {
            let narrow = self.derive(fast(Half), &[sum]);
            self.insert(narrow, result, part, mask);
        }
    }

    fn clamp(&mut self, wanted: bool, kind: Type, row: Row, mask: Row) {
        let operation = match kind {
            Type::F16 if wanted => op(saturate::<Half>),
            Type::F32 if wanted => fast(saturate::<f32>),
            Type::F64 if wanted => op(saturate::<f64>),
            _ => return,
        };
        self.emit(operation, row, &[row], mask);
    }
}

#[inline(always)]
fn multiply_halves_and_add(a: u32, b: u32, sum: f32, select: u32) -> f32 {
    let widen = |both: u32, bit: u32| Half::from_bits((both >> (16 * (select >> bit & 1))) as u16).0;
    widen(a, 0).mul_add(widen(b, 1), sum)
}
