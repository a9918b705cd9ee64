//! From the instructions that a dispatch can reach to a [`Program`].

use std::collections::{BTreeMap, BTreeSet};

use half::f16;

use super::Dispatch;
use super::builder::{Builder, Operand};
use super::image::Image;
use super::isa::{
    self, Address, Arithmetic, Conversion, FLOAT_TABLE, ImageTransfer, Instruction, Operation,
    PREDICATE_REGISTER, Place, Rounding, Source, Type, When,
};
use super::lanes::Function::*;
use super::opcodes::Domain;
use super::program::{Block, Exit, Location, Program, RowId, Step, Stop, Transfer};
use crate::shader::{Cause, Outcome, Port, ensure_room};

pub(super) fn lower(dispatch: &Dispatch, port: &mut Port) -> Result<Program, Stop> {
    let (instructions, starts) = reach(dispatch, port)?;
    let block_at = |start: u32| starts.partition_point(|&other| other < start);
    let mut lowering = Lowering { dispatch, port, builder: Builder::new(dispatch), number: dispatch.entry };
    let ids = [dispatch.local_id_register, dispatch.group_id_register].map(|first| {
        let rows = first.map(|first| lowering.registers(first)).transpose();
        rows.map_err(|cause| Stop { instruction: dispatch.entry, cause })
    });
    let [local_id, group_id] = ids;

    let mut blocks = Vec::new();
    for (index, &start) in starts.iter().enumerate() {
        let end = starts.get(index + 1).copied().unwrap_or(u32::MAX);
        let (mut count, mut exit) = (0, Exit::Next);
        for (&number, instruction) in instructions.range(start..end) {
            lowering.number = number;
            lowering.instruction(instruction).map_err(|cause| Stop { instruction: number, cause })?;
            count += 1;
            exit = match instruction.operation {
                Operation::Branch { when, offset } => {
                    Exit::Branch { when, block: block_at(number.wrapping_add_signed(offset)) }
                }
                Operation::Barrier(_) => Exit::Barrier,
                Operation::End => Exit::End,
                _ => Exit::Next,
            };
        }
        let (steps, operands) = lowering.builder.end_block();
        blocks.push(Block { start, instructions: count, steps, operands, exit });
    }
    let mut builder = lowering.builder;
    let predicates = [0, 1, 2, 3].map(|index| builder.row(Operand::Full(PREDICATE_REGISTER + index)));
    let entry = block_at(dispatch.entry);
    Ok(Program { blocks, entry, rows: builder.rows, predicates, local_id: local_id?, group_id: group_id? })
}

/// Decodes every instruction that can be reached, and lists those that start a block.
fn reach(dispatch: &Dispatch, port: &mut Port) -> Result<(BTreeMap<u32, Instruction>, Vec<u32>), Stop> {
    let mut instructions = BTreeMap::new();
    let mut starts = BTreeSet::from([dispatch.entry]);
    let mut pending = vec![dispatch.entry];
    while let Some(number) = pending.pop() {
        if instructions.contains_key(&number) {
            continue;
        }
        let instruction =
            fetch(dispatch, port, number).map_err(|cause| Stop { instruction: number, cause })?;
        let following = match instruction.operation {
            Operation::End => vec![],
            Operation::Branch { when: When::Always, offset } => vec![number.wrapping_add_signed(offset)],
            Operation::Branch { offset, .. } => vec![number.wrapping_add_signed(offset), number + 1],
            _ => vec![number + 1],
        };
        if matches!(instruction.operation, Operation::Branch { .. } | Operation::Barrier(_)) {
            starts.extend(&following);
        }
        pending.extend(following);
        instructions.insert(number, instruction);
    }
    Ok((instructions, starts.into_iter().collect()))
}

fn fetch(dispatch: &Dispatch, port: &mut Port, number: u32) -> Outcome<Instruction> {
    ensure_room("instructions", u64::from(number) + 1, dispatch.instructions.into())?;
    let mut bytes = [0; 8];
    let address = dispatch.code.wrapping_add(u64::from(number) * 8);
    port.read(address, &mut bytes)?;
    let word = u64::from_le_bytes(bytes);
    Instruction::decode(word)
        .ok_or_else(|| Cause::UnknownInstruction(vec![word as u32, (word >> 32) as u32]).into())
}

struct Lowering<'a, 'memory> {
    dispatch: &'a Dispatch<'a>,
    port: &'a mut Port<'memory>,
    builder: Builder<'a>,
    /// The instruction being lowered.
    number: u32,
}

/// The registers of a load or store: consecutive ones that take the components in `mask`.
#[derive(Clone, Copy)]
struct Data {
    first: u8,
    mask: u8,
    ty: Type,
}

impl Data {
    fn new(first: u8, count: u8, ty: Type) -> Self {
        Self { first, mask: (1 << count) - 1, ty }
    }

    /// The register of each component, up to the last in the mask.
    fn registers(self) -> impl Iterator<Item = Option<u16>> {
        let count = (u8::BITS - self.mask.leading_zeros()) as u16;
        (0..count).map(move |index| (self.mask >> index & 1 == 1).then_some(u16::from(self.first) + index))
    }
}

impl Lowering<'_, '_> {
    fn instruction(&mut self, instruction: &Instruction) -> Outcome {
        (0..=instruction.repeat).try_for_each(|round| self.operation(&instruction.operation, round))?;
        self.builder.end_instruction()
    }

    fn operation(&mut self, operation: &Operation, round: u8) -> Outcome {
        match *operation {
            Operation::Nop | Operation::Fence(_) => Ok(()),
            Operation::End | Operation::Branch { .. } | Operation::Barrier(_) => Ok(()),
            Operation::Predicate(value) => {
                self.builder.steps.push(Step::Predicate(value));
                Ok(())
            }
            Operation::Move { conversion, target, source } => {
                let value = self.source(source.in_round(round), conversion.from.is_float())?;
                let value = self.builder.convert(value, conversion);
                self.builder.write(u16::from(target) + u16::from(round), conversion.to.is_half(), value)
            }
            Operation::Swap { conversion, targets, sources } => {
                let values = sources.map(|number| -> Outcome<Operand> {
                    let value = self.builder.read(number.into(), conversion.from.is_half())?;
                    let value = self.builder.snapshot(value);
                    Ok(self.builder.convert(value, conversion))
                });
                let mut moves = targets.into_iter().zip(values);
                moves.try_for_each(|(to, value)| {
                    self.builder.write(to.into(), conversion.to.is_half(), value?)
                })
            }
            Operation::Arithmetic(ref arithmetic) => self.arithmetic(arithmetic, round),
            Operation::Load(isa::Transfer { ty, count, data, address }) => {
                let location = self.address(address, ty)?;
                self.load(location, ty, Data::new(data, count, ty))
            }
            Operation::Store(isa::Transfer { ty, count, data, address }) => {
                let location = self.address(address, ty)?;
                self.store(location, ty, Data::new(data, count, ty))
            }
            Operation::Fetch { ty, target, mask, coordinates, sampler, texture } => {
                let image = Image::sampled(self.dispatch, self.port, texture, sampler)?;
                let location = Location::Texel { image, coordinates: self.registers(coordinates)? };
                self.load(location, image.component, Data { first: target, mask, ty })
            }
            Operation::LoadImage(ImageTransfer { ty, count, data, coordinates, image })
            | Operation::StoreImage(ImageTransfer { ty, count, data, coordinates, image }) => {
                let image = Image::writable(self.dispatch, image)?;
                let location = Location::Texel { image, coordinates: self.registers(coordinates)? };
                let transfer =
                    if matches!(operation, Operation::LoadImage(_)) { Self::load } else { Self::store };
                transfer(self, location, image.component, Data::new(data, count, ty))
            }
        }
    }

    /// The rows of consecutive full registers.
    fn registers<const COUNT: usize>(&mut self, first: u8) -> Outcome<[RowId; COUNT]> {
        let mut rows = [0; COUNT];
        for (row, number) in rows.iter_mut().zip(u16::from(first)..) {
            let register = self.builder.read(number, false)?;
            *row = self.builder.row(register);
        }
        Ok(rows)
    }

    /// The bits of a source, before `(abs)` and `(neg)`.
    fn source(&mut self, source: Source, float: bool) -> Outcome<Operand> {
        let Dispatch { constants, packed_half_constants, .. } = *self.dispatch;
        let constant = |index: u16| {
            ensure_room("words of constants", u64::from(index) + 1, constants.len() as u64)
                .map(|()| constants[usize::from(index)])
        };
        let demote = |bits| match source.half && float {
            true => f16::from_f32(f32::from_bits(bits)).to_bits().into(),
            false => bits,
        };
        let bits = match source.place {
            Place::Register(number) => return self.builder.read(number, source.half),
            Place::Constant(number) if source.half && packed_half_constants => {
                constant(number / 2)? >> (number % 2 * 16)
            }
            Place::Constant(number) => demote(constant(number)?),
            Place::TableFloat(index) => demote(FLOAT_TABLE[usize::from(index)].1.to_bits()),
            Place::Immediate(bits) => bits,
        };
        Ok(Operand::Constant(if source.half { bits & 0xffff } else { bits }))
    }

    /// A source in 32 bits, after `(abs)` and `(neg)`.
    fn modified(&mut self, source: Source, domain: Domain) -> Outcome<Operand> {
        const SIGN: u32 = 1 << 31;
        let mut value = self.source(source, domain == Domain::Float)?;
        let builder = &mut self.builder;
        if source.half {
            value = builder.convert(value, Conversion::even(domain.ty(true), domain.ty(false)));
        }
        if source.absolute {
            value = match domain {
                Domain::Float => builder.compute_with(And, value, !SIGN),
                _ => builder.compute(Absolute, &[value]),
            };
        }
        if source.negate {
            value = match domain {
                Domain::Float => builder.compute_with(Xor, value, SIGN),
                Domain::Signed | Domain::Unsigned => builder.compute(Sub, &[Operand::Constant(0), value]),
                Domain::Bits | Domain::SignedBits => {
                    builder.compute_with(Xor, value, if source.half { 0xffff } else { u32::MAX })
                }
            };
        }
        Ok(value)
    }

    fn arithmetic(&mut self, arithmetic: &Arithmetic, round: u8) -> Outcome {
        let &Arithmetic { opcode, target, half, half_target, saturate, .. } = arithmetic;
        let sources =
            arithmetic.sources.iter().map(|source| self.modified(source.in_round(round), opcode.domain));
        let sources = sources.collect::<Result<Vec<_>, _>>()?;
        let function = opcode.saturating().filter(|_| saturate).unwrap_or(opcode.function);
        let mut value = self.builder.compute(function, &sources);
        if saturate && opcode.domain == Domain::Float {
            value = self.builder.compute(Saturate, &[value]);
        }
        if !matches!(function, CompareFloat(_) | CompareSigned(_) | CompareUnsigned(_)) {
            // A product of halves is exact in a full target. Any other result takes its sources' size first.
            let narrow = half && !matches!(function, MadSigned24 | MadUnsigned24);
            let (result, to) = (opcode.domain.ty(narrow), opcode.domain.ty(half_target));
            value = self.builder.convert(value, Conversion::even(opcode.domain.ty(false), result));
            // Mesa folds into an instruction only those conversions that round toward zero.
            value =
                self.builder.convert(value, Conversion { from: result, to, rounding: Rounding::TowardZero });
        }
        self.builder.write(u16::from(target) + u16::from(round), half_target, value)
    }

    fn address(&mut self, address: Address, ty: Type) -> Outcome<Location> {
        Ok(match address {
            Address::Global { base, offset } => {
                let index = self.builder.row(Operand::Constant(0));
                Location::Global { base: self.registers(base)?, index, shift: 0, offset: offset.into() }
            }
            Address::Indexed { base, index, shift, offset } => {
                let ([index], scale) = (self.registers(index)?, ty.bytes().ilog2());
                let (shift, offset) = (u32::from(shift) + scale, i64::from(offset) << scale);
                Location::Global { base: self.registers(base)?, index, shift, offset }
            }
            Address::Shared { base, offset } => {
                Location::Shared { base: self.registers::<1>(base)?[0], offset }
            }
            Address::Private { base, offset } => {
                Location::Private { base: self.registers::<1>(base)?[0], offset }
            }
        })
    }

    fn transfer(&mut self, location: Location, stored: Type, values: &[Operand]) -> Box<Transfer> {
        let rows = values.iter().map(|&value| self.builder.row(value)).collect();
        Box::new(Transfer { instruction: self.number, location, component_bytes: stored.bytes(), rows })
    }

    fn load(&mut self, location: Location, stored: Type, data: Data) -> Outcome {
        let mut values = Vec::new();
        for register in data.registers() {
            let direct = match register {
                Some(number) if stored == data.ty => self.builder.direct(number, data.ty.is_half())?,
                _ => None,
            };
            values.push(direct.unwrap_or_else(|| self.builder.temporary()));
        }
        let transfer = self.transfer(location, stored, &values);
        self.builder.steps.push(Step::Load(transfer));
        for (register, value) in data.registers().zip(values) {
            if let (Some(number), Operand::Temporary(_)) = (register, value) {
                let value = self.builder.convert(value, Conversion::even(stored, data.ty));
                self.builder.write(number, data.ty.is_half(), value)?;
            }
        }
        Ok(())
    }

    fn store(&mut self, location: Location, stored: Type, data: Data) -> Outcome {
        let mut values = Vec::new();
        for number in data.registers().flatten() {
            let value = self.builder.read(number, data.ty.is_half())?;
            values.push(self.builder.convert(value, Conversion::even(data.ty, stored)));
        }
        let transfer = self.transfer(location, stored, &values);
        self.builder.steps.push(Step::Store(transfer));
        Ok(())
    }
}
