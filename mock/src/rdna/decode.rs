//! Reads the fields of each instruction format.

use super::crosslane::Pattern;
use super::instruction::{
    Access, Compute, Dpp, Encoding, Flow, Instruction, Kind, Modifiers, Operand, RESULT_BIT,
};
use super::operation::{Form, Operation, Type};
use super::table::{self, Action, Control, Motion, Opcode, Space, Table, Transfer};
use super::wave::{EXEC, NULL, SCALARS, SCC, VCC};
use super::{Generation, field};
use crate::shader::Cause;

const DPP8: u32 = 233;
const DPP8_FETCH_INACTIVE: u32 = 234;
const DPP16: u32 = 250;
const LITERAL: u32 = 255;
/// The code of the first vector register in a source field.
const VECTOR: u32 = 256;

impl Instruction {
    /// Decodes the instruction at the start of `words`, and takes no more of them than it has.
    pub fn decode(generation: Generation, mut words: impl Iterator<Item = u32>) -> Result<Self, Cause> {
        let table = Table::of(generation);
        let mut decoder = Decoder { generation, table, rest: &mut words, words: Vec::new(), literal: None };
        match decoder.instruction() {
            Some((opcode, kind)) => Ok(Self { name: &opcode.name, kind, size: 4 * decoder.words.len() }),
            None => Err(Cause::UnknownInstruction(decoder.words)),
        }
    }
}

struct Decoder<'a> {
    generation: Generation,
    table: &'static Table,
    rest: &'a mut dyn Iterator<Item = u32>,
    words: Vec<u32>,
    literal: Option<Operand>,
}

type Decoded = Option<(&'static Opcode, Kind)>;

/// What an encoding holds for an operation. The sources are codes as in a 9-bit source field.
struct Fields<'a> {
    encoding: Encoding,
    result: u32,
    flag: u32,
    sources: &'a [u32],
    modifiers: Modifiers,
}

impl<'a> Fields<'a> {
    fn new(encoding: Encoding, result: u32, sources: &'a [u32]) -> Self {
        Self { encoding, result, flag: VCC, sources, modifiers: Modifiers::default() }
    }
}

impl Decoder<'_> {
    fn word(&mut self) -> Option<u32> {
        let word = self.rest.next()?;
        self.words.push(word);
        Some(word)
    }

    fn instruction(&mut self) -> Decoded {
        let word = self.word()?;
        let bits = |low, width| field(word, low, width);
        let is_rdna4 = self.generation == Generation::Rdna4;
        match word >> 24 {
            0x00..0x7c => self.short_vector(table::VOP2 + bits(25, 6), word),
            0x7c..0x7e => self.short_vector(table::VOPC + bits(17, 8), word),
            0x7e..0x80 if bits(16, 1) == 0 => self.short_vector(table::VOP1 + bits(9, 7), word),
            0x80..0xb0 => self.scalar(table::SOP2 + bits(23, 7), word),
            0xb0..0xc0 => match bits(23, 5) {
                0x1d => self.scalar(table::SOP1 + bits(8, 8), word),
                0x1e => self.scalar(table::SOPC + bits(16, 7), word),
                0x1f => self.scalar(table::SOPP + bits(16, 7), word),
                number => self.scalar_with_immediate(table::SOPK + number, word),
            },
            0xc8..0xcc => self.dual(word),
            0xcc => self.long_vector(table::VOP3P + bits(16, 7), word),
            0xd4..0xd8 => self.long_vector(table::VOP3 + bits(16, 10), word),
            0xd8..0xdc => self.lds(word),
            0xdc..0xe0 if !is_rdna4 => self.flat_of_rdna3(word),
            0xe0..0xe4 if !is_rdna4 => {
                self.word()?;
                Some((self.table.get(table::MUBUF + bits(18, 8))?, Kind::Hint))
            }
            0xec..0xef if is_rdna4 => self.flat_of_rdna4(word),
            0xf4..0xf8 => self.scalar_memory(word),
            _ => None,
        }
    }

    fn source(&mut self, code: u32) -> Option<Operand> {
        Some(match code {
            0..SCALARS => Operand::Scalar(code),
            128..=192 => Operand::Integer(code as i32 - 128),
            193..=208 => Operand::Integer(192 - code as i32),
            240..=248 => Operand::Float(code as usize - 240),
            LITERAL => {
                self.literal = self.literal.or_else(|| self.word().map(Operand::Literal));
                self.literal?
            }
            VECTOR.. => Operand::Vector(code - VECTOR),
            _ => return None,
        })
    }

    /// Finds the operands that the operation's signature and form call for.
    fn compute(&mut self, operation: &'static Operation, fields: &Fields) -> Option<Compute> {
        let Operation { signature, form, .. } = *operation;
        let Fields { encoding, mut modifiers, .. } = *fields;
        let is_scalar = encoding == Encoding::Scalar;
        let result = match signature.result {
            Type::None => Operand::None,
            _ if is_scalar || form == Form::Uniform => scalar(fields.result)?,
            _ => Operand::Vector(fields.result),
        };
        let flag = match form {
            _ if !signature.flag => Operand::None,
            _ if is_scalar => Operand::Scalar(SCC),
            Form::WritesExec => Operand::Scalar(EXEC),
            _ => scalar(fields.flag)?,
        };
        let mut codes = fields.sources.iter().copied();
        let mut sources = [Operand::None; 4];
        let mut dpp = None;
        for (index, source) in sources.iter_mut().enumerate() {
            *source = match signature.sources[index] {
                Type::None | Type::Modifiers => Operand::None,
                Type::Mask if is_scalar => Operand::Scalar(SCC),
                Type::Mask => self.source(codes.next().unwrap_or(VCC))?,
                _ if form == Form::Literal(index) => self.source(LITERAL)?,
                _ if operation.implicit_source() == Some(index) => {
                    if form == Form::SavesExec {
                        Operand::Scalar(EXEC)
                    } else {
                        result
                    }
                }
                _ => match codes.next()? {
                    code @ (DPP8 | DPP8_FETCH_INACTIVE | DPP16)
                        if index == 0 && operation.takes_dpp(encoding) =>
                    {
                        let word = self.word()?;
                        dpp = Some(data_parallel(code, word, self.words.len() == 2, &mut modifiers)?);
                        Operand::Vector(field(word, 0, 8))
                    }
                    code => self.source(code)?,
                },
            };
        }
        let can_clamp = signature.result.is_float() || operation.saturating.is_some();
        (can_clamp || !modifiers.clamp).then_some(Compute {
            operation,
            encoding,
            result,
            flag,
            sources,
            modifiers,
            dpp,
        })
    }

    fn scalar(&mut self, key: u32, word: u32) -> Decoded {
        let opcode = self.table.get(key)?;
        let (result, sources) = (field(word, 16, 7), [field(word, 0, 8), field(word, 8, 8)]);
        let kind = match &opcode.action {
            Action::Compute(operation) => {
                Kind::Compute(self.compute(operation, &Fields::new(Encoding::Scalar, result, &sources))?)
            }
            &Action::Control(control) => {
                let links = matches!(control, Control::GetPc | Control::SwapPc);
                let jumps = matches!(control, Control::SetPc | Control::SwapPc);
                let source = if jumps { scalar(sources[0])? } else { Operand::None };
                let result = if links { scalar(result)? } else { Operand::None };
                Kind::Flow(Flow { control, result, source, immediate: word as i16 })
            }
            _ => Kind::Hint,
        };
        Some((opcode, kind))
    }

    fn scalar_with_immediate(&mut self, key: u32, word: u32) -> Decoded {
        let opcode = self.table.get(key)?;
        let Action::Compute(operation) = &opcode.action else { return Some((opcode, Kind::Hint)) };
        let is_unsigned = opcode.name.ends_with("u32");
        self.literal =
            Some(Operand::Short(if is_unsigned { (word as u16).into() } else { (word as i16).into() }));
        let register = field(word, 16, 7);
        let is_comparison = operation.signature.result == Type::None;
        let sources = if is_comparison { &[register, LITERAL][..] } else { &[LITERAL] };
        Some((
            opcode,
            Kind::Compute(self.compute(operation, &Fields::new(Encoding::Scalar, register, sources))?),
        ))
    }

    fn short_vector(&mut self, key: u32, word: u32) -> Decoded {
        let opcode = self.table.get(key)?;
        let Action::Compute(operation) = &opcode.action else { return Some((opcode, Kind::Hint)) };
        let sources = [field(word, 0, 9), VECTOR + field(word, 9, 8)];
        let mut compute =
            self.compute(operation, &Fields::new(Encoding::Vector, field(word, 17, 8), &sources))?;
        // For a 16-bit operand, the top bit of the register's number chooses the half.
        let sources = compute.sources.iter_mut().zip(operation.signature.sources).enumerate();
        for (bit, (operand, kind)) in
            sources.chain([(RESULT_BIT, (&mut compute.result, operation.signature.result))])
        {
            if let Operand::Vector(register @ 128..) = operand
                && kind.is_16_bit()
            {
                *register -= 128;
                compute.modifiers.select |= 1 << bit;
            }
        }
        Some((opcode, Kind::Compute(compute)))
    }

    fn long_vector(&mut self, key: u32, first: u32) -> Decoded {
        let second = self.word()?;
        let opcode = self.table.get(key)?;
        let Action::Compute(operation) = &opcode.action else { return Some((opcode, Kind::Hint)) };
        let sources = [0, 9, 18].map(|low| field(second, low, 9));
        let mut fields = Fields::new(Encoding::Vector, field(first, 0, 8), &sources);
        let bits = |word, low, width| field(word, low, width) as u8;
        fields.flag = fields.result;
        fields.modifiers = Modifiers {
            select: bits(first, 11, 4),
            select_upper: 0,
            negate: bits(second, 29, 3),
            absolute: bits(first, 8, 3),
            clamp: bits(first, 15, 1) != 0,
        };
        if key >= table::VOP3P {
            fields.encoding = Encoding::Packed;
            fields.modifiers.select = bits(first, 11, 3);
            fields.modifiers.select_upper = bits(second, 27, 2) | bits(first, 14, 1) << 2;
        } else if bits(second, 27, 2) != 0 || matches!(operation.form, Form::Literal(_)) {
            // An output multiplier needs subnormals flushed, which is not emulated.
            return None;
        } else if operation.signature.flag && operation.signature.result != Type::None {
            fields.flag = field(first, 8, 7);
            (fields.modifiers.select, fields.modifiers.absolute) = (0, 0);
        } else if operation.form == Form::Accumulate {
            fields.modifiers.select = bits(first, 11, 2) | (bits(first, 14, 1) * 0b1100);
        }
        Some((opcode, Kind::Compute(self.compute(operation, &fields)?)))
    }

    fn dual(&mut self, first: u32) -> Decoded {
        let second = self.word()?;
        let x = field(second, 24, 8);
        // One result is in an even register and the other in an odd one.
        let y = field(second, 17, 7) << 1 | !x & 1;
        let mut half = |number, result, word| {
            let opcode = self.table.get(table::VOPD + number)?;
            let Action::Compute(operation) = &opcode.action else { return None };
            let sources = [field(word, 0, 9), VECTOR + field(word, 9, 8)];
            Some((opcode, self.compute(operation, &Fields::new(Encoding::Dual, result, &sources))?))
        };
        let (x, y) = (half(field(first, 22, 4), x, first)?, half(field(first, 17, 5), y, second)?);
        Some((x.0, Kind::Dual(x.1, &y.0.name, y.1)))
    }

    fn transfer(&self, key: u32, access: impl FnOnce(&'static Transfer) -> Option<Access>) -> Decoded {
        let opcode = self.table.get(key)?;
        let Action::Transfer(transfer) = &opcode.action else { return Some((opcode, Kind::Hint)) };
        Some((opcode, Kind::Access(access(transfer)?)))
    }

    fn scalar_memory(&mut self, first: u32) -> Decoded {
        let second = self.word()?;
        let (number, width) = self.generation.pick((field(first, 18, 8), 21), (field(first, 13, 6), 24));
        self.transfer(table::SMEM + number, |transfer| {
            Some(Access {
                transfer,
                result: Operand::Scalar(field(first, 6, 7)),
                address: optional_scalar(field(second, 25, 7)),
                base: Operand::Scalar(2 * field(first, 0, 6)),
                offset: signed(second, width),
                data: [Operand::None; 2],
            })
        })
    }

    fn lds(&mut self, first: u32) -> Decoded {
        let [address, data, more_data, result] =
            self.word()?.to_le_bytes().map(|byte| Operand::Vector(byte.into()));
        let (offset, uses_gds) = (field(first, 0, 16), field(first, 17, 1) != 0);
        self.transfer(table::DS + field(first, 18, 8), |transfer| {
            let (returns, values) = transfer.operands();
            let is_rotation_or_fft = matches!(transfer.motion, Motion::Swizzle) && offset >= 0xc000;
            (!uses_gds && !is_rotation_or_fft).then_some(Access {
                transfer,
                result: only_if(returns, result),
                address,
                base: Operand::None,
                offset: offset as i32,
                data: [only_if(values > 0, data), only_if(values > 1, more_data)],
            })
        })
    }

    fn flat_of_rdna3(&mut self, first: u32) -> Decoded {
        let [address, data, base, result] = self.word()?.to_le_bytes().map(u32::from);
        let fields = FlatFields {
            address,
            data,
            result,
            base: field(base, 0, 7),
            scratch_has_address: field(base, 7, 1) != 0,
            returns: field(first, 14, 1) != 0,
            offset: signed(first, 13),
        };
        let format = *[table::FLAT, table::SCRATCH, table::GLOBAL].get(field(first, 16, 2) as usize)?;
        self.transfer(format + field(first, 18, 7), |transfer| Some(fields.access(transfer)))
    }

    fn flat_of_rdna4(&mut self, first: u32) -> Decoded {
        let (second, third) = (self.word()?, self.word()?);
        let fields = FlatFields {
            address: field(third, 0, 8),
            data: field(second, 23, 8),
            result: field(second, 0, 8),
            base: field(first, 0, 7),
            scratch_has_address: field(second, 17, 1) != 0,
            returns: field(second, 20, 1) != 0,
            offset: signed(third >> 8, 24),
        };
        let format = [table::FLAT, table::SCRATCH, table::GLOBAL][field(first, 24, 2) as usize];
        self.transfer(format + field(first, 14, 8), |transfer| Some(fields.access(transfer)))
    }
}

struct FlatFields {
    address: u32,
    data: u32,
    result: u32,
    base: u32,
    scratch_has_address: bool,
    /// Whether an atomic gives the old value.
    returns: bool,
    offset: i32,
}

impl FlatFields {
    fn access(&self, transfer: &'static Transfer) -> Access {
        let (loads, values) = transfer.operands();
        let returns = loads || self.returns && matches!(transfer.motion, Motion::Atomic { .. });
        let has_address = transfer.space != Space::Scratch || self.scratch_has_address;
        let data = |index| only_if(index < values, Operand::Vector(self.data + index * transfer.registers()));
        Access {
            transfer,
            result: only_if(returns, Operand::Vector(self.result)),
            address: only_if(has_address, Operand::Vector(self.address)),
            base: only_if(transfer.space != Space::Flat, optional_scalar(self.base)),
            offset: self.offset,
            data: [data(0), data(1)],
        }
    }
}

/// Reads the extra word of a data-parallel primitive. In a short encoding it has the modifiers too.
fn data_parallel(code: u32, word: u32, is_short: bool, modifiers: &mut Modifiers) -> Option<Dpp> {
    let bit = |low| field(word, low, 1) as u8;
    if code != DPP16 {
        let (pattern, fetch_inactive) = (Pattern::Octet(word >> 8), code == DPP8_FETCH_INACTIVE);
        return Some(Dpp { pattern, rows: 15, banks: 15, fetch_inactive, zero_missing: true });
    }
    if is_short {
        (modifiers.negate, modifiers.absolute) = (bit(20) | bit(22) << 1, bit(21) | bit(23) << 1);
    }
    let amount = field(word, 8, 4) as usize;
    let pattern = match field(word, 8, 9) {
        choices @ 0..=0xff => Pattern::Quad(choices),
        0x101..=0x10f => Pattern::ShiftLeft(amount),
        0x111..=0x11f => Pattern::ShiftRight(amount),
        0x121..=0x12f => Pattern::RotateRight(amount),
        0x140 => Pattern::Mirror,
        0x141 => Pattern::HalfMirror,
        0x150..=0x15f => Pattern::Share(amount),
        0x160..=0x16f => Pattern::Xor(amount),
        _ => return None,
    };
    let (rows, banks) = (field(word, 28, 4), field(word, 24, 4));
    Some(Dpp { pattern, rows, banks, fetch_inactive: bit(18) != 0, zero_missing: bit(19) != 0 })
}

fn scalar(code: u32) -> Option<Operand> {
    (code < SCALARS).then_some(Operand::Scalar(code))
}

fn optional_scalar(code: u32) -> Operand {
    only_if(code != NULL, Operand::Scalar(code))
}

fn only_if(present: bool, operand: Operand) -> Operand {
    if present { operand } else { Operand::None }
}

/// The low `width` bits, as a signed number.
fn signed(word: u32, width: u32) -> i32 {
    (word as i32) << (32 - width) >> (32 - width)
}
