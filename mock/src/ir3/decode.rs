//! From a 64-bit word to an [`Instruction`].
//!
//! The top three bits give one of eight categories, each with its own fields. Bit positions are from
//! Mesa's `src/freedreno/isa/ir3-cat0.xml` to `ir3-cat7.xml`. Only what can be executed is accepted.

use super::isa::{
    ADDRESS_REGISTER, Address, Arithmetic, Conversion, FLOAT_TABLE, ImageTransfer, Instruction, Operation,
    PREDICATE_REGISTER, Place, Rounding, Schedule, Scopes, Source, Test, Transfer, Type, When,
};
use super::opcodes::{self, Domain};

#[derive(Clone, Copy)]
struct Word(u64);

impl Word {
    /// Bits `low` to `high`, both included.
    fn field(self, low: u32, high: u32) -> u32 {
        (self.0 << (63 - high) >> (63 - high + low)) as u32
    }

    fn signed(self, low: u32, high: u32) -> i32 {
        ((self.0 << (63 - high)) as i64 >> (63 - high + low)) as i32
    }

    fn small(self, low: u32, high: u32) -> u8 {
        self.field(low, high) as u8
    }

    fn bit(self, position: u32) -> bool {
        self.field(position, position) == 1
    }

    fn register(self, low: u32) -> u8 {
        self.small(low, low + 7)
    }

    fn ty(self, low: u32) -> Option<Type> {
        use Type::{F16, F32, S16, S32, U8, U16, U32};
        [F16, F32, U16, U32, S16, S32, U8].get(self.field(low, low + 2) as usize).copied()
    }

    fn above(self, low: u32) -> Self {
        Self(self.0 >> low)
    }
}

fn require(condition: bool) -> Option<()> {
    condition.then_some(())
}

impl Instruction {
    /// Decodes a word, unless it is no instruction or one that is not emulated.
    pub fn decode(word: u64) -> Option<Self> {
        let word = Word(word);
        let category = word.field(61, 63);
        let mut instruction = match category {
            0 => flow(word)?,
            1 => movement(word)?,
            2 => binary(word)?,
            3 => ternary(word)?,
            4 => special(word)?,
            5 => once(fetch(word)?),
            6 => once(memory(word)?),
            _ => once(synchronisation(word)?),
        };
        let schedule = &mut instruction.schedule;
        (schedule.joins, schedule.awaits_memory) = (word.bit(59), word.bit(60));
        schedule.awaits_special = !matches!(category, 5 | 6) && word.bit(44);
        // Bit 45 marks the last use of `a0.x`.
        require(!matches!(category, 1..=4) || !word.bit(45))?;
        Some(instruction)
    }
}

fn once(operation: Operation) -> Instruction {
    Instruction { schedule: Schedule::default(), repeat: 0, operation }
}

fn flow(word: Word) -> Option<Instruction> {
    let test = |low| Test { inverted: word.bit(low), component: word.small(low + 1, low + 2) };
    let branch = |when| Operation::Branch { when, offset: word.signed(0, 31) };
    let (extended, opcode, branch_kind) = (word.bit(49), word.field(55, 58), word.field(37, 39));
    let (branches, idles) = (!extended && opcode == 1, !extended && opcode == 0);
    require(!word.bit(48) && (idles || word.field(40, 42) == 0))?;
    require(branches || word.field(45, 47) == 0 && word.field(52, 54) == 0)?;
    let operation = match (extended, opcode, branch_kind) {
        (false, 0, 0) => return Some(Instruction { repeat: word.small(40, 42), ..once(Operation::Nop) }),
        (false, 1, 0) => branch(When::If(test(52))),
        (false, 1, 1) => branch(When::Either(test(52), test(45))),
        (false, 1, 2) => branch(When::Both(test(52), test(45))),
        (false, 2, _) => branch(When::Always),
        (false, 6, 0) => Operation::End,
        (true, 13, 0) => Operation::Predicate(Some(true)),
        (true, 14, 0) => Operation::Predicate(Some(false)),
        (true, 15, 0) => Operation::Predicate(None),
        _ => return None,
    };
    Some(once(operation))
}

fn movement(word: Word) -> Option<Instruction> {
    let rounding = *[Rounding::TowardZero, Rounding::Even].get(word.field(55, 56) as usize)?;
    let conversion = Conversion { from: word.ty(50)?, to: word.ty(46)?, rounding };
    let (target, repeat) = (word.register(32), word.small(40, 41));
    // Bit 49 makes the target relative to `a0.x`.
    require(!word.bit(42) && !word.bit(49) && u16::from(target) & !3 != ADDRESS_REGISTER)?;
    match word.field(57, 58) {
        0 => {
            let place = match (word.field(53, 54), word.field(0, 31)) {
                (0, number @ ..=0xff) => Place::Register(number as u16),
                (1, number @ ..=0x7ff) => Place::Constant(number as u16),
                (2, value) if !word.bit(43) => Place::Immediate(value),
                _ => return None,
            };
            let source = Source { steps: word.bit(43), ..Source::plain(place, conversion.from.is_half()) };
            require(repeat > 0 || !source.steps)?;
            Some(Instruction { repeat, ..once(Operation::Move { conversion, target, source }) })
        }
        2 if repeat == 0 && word.field(24, 31) == 0 && !word.bit(43) && word.field(53, 54) == 0 => {
            let (targets, sources) = ([target, word.register(16)], [word.register(0), word.register(8)]);
            Some(once(Operation::Swap { conversion, targets, sources }))
        }
        _ => None,
    }
}

/// A source of category 2 or 4, from the low 16 bits of `field`.
fn wide_source(field: Word, half: bool, domain: Domain) -> Option<Source> {
    let place = match field.field(11, 13) {
        0 if field.field(8, 10) == 0 => Place::Register(field.register(0).into()),
        2 | 6 => Place::Constant(field.field(0, 10) as u16),
        4 if domain != Domain::Float => Place::Immediate(field.signed(0, 10) as u32),
        5 if field.bit(10) == half && (field.field(0, 9) as usize) < FLOAT_TABLE.len() => {
            Place::TableFloat(field.small(0, 9))
        }
        _ => return None,
    };
    Some(Source { negate: field.bit(14), absolute: field.bit(15), ..Source::plain(place, half) })
}

/// The first or third source of category 3, from the low 13 bits of `field`.
fn narrow_place(field: Word, takes_immediates: bool) -> Option<Place> {
    Some(match field.field(11, 12) {
        0 if field.field(8, 10) == 0 => Place::Register(field.register(0).into()),
        2 | 3 if takes_immediates => Place::Immediate(field.field(0, 11)),
        2 => Place::Constant(field.field(0, 10) as u16),
        _ => return None,
    })
}

fn binary(word: Word) -> Option<Instruction> {
    let code = word.small(53, 58);
    let opcode = match opcodes::COMPARISONS.iter().find(|(comparison, _)| *comparison == code) {
        Some((_, conditions)) => conditions.find(word.small(48, 50))?,
        None => opcodes::BINARY.find(code)?,
    };
    // Bit 47 halves an integer sum.
    require(!word.bit(47))?;
    let sources = [word, word.above(16)].map(|field| wide_source(field, !word.bit(52), opcode.domain));
    let sources = sources.into_iter().take(opcode.arity).collect::<Option<_>>()?;
    arithmetic(word, opcode, sources, [word.bit(43), word.bit(51), false], word.bit(42))
}

fn ternary(word: Word) -> Option<Instruction> {
    let (code, second_form) = (word.small(55, 58), word.bit(13));
    let (opcode, half) = match (second_form, opcodes::TERNARY_HALF.find(code)) {
        (true, _) => (opcodes::SHIFT_AND_MASK.find(code)?, !word.bit(42)),
        (false, Some(opcode)) => (opcode, true),
        (false, None) => (opcodes::TERNARY.find(code)?, false),
    };
    let source = |place, negate| Source { negate: word.bit(negate), ..Source::plain(place, half) };
    let sources = vec![
        source(narrow_place(word, second_form)?, 14),
        source(Place::Register(word.register(47).into()), 30),
        source(narrow_place(word.above(16), second_form)?, 31),
    ];
    arithmetic(word, opcode, sources, [43, 15, 29].map(|bit| word.bit(bit)), !second_form && word.bit(42))
}

fn special(word: Word) -> Option<Instruction> {
    let opcode = opcodes::SPECIAL.find(word.small(53, 58))?;
    let source = wide_source(word, !word.bit(52), opcode.domain)?;
    require(word.field(40, 41) > 0 || !word.bit(43))?;
    arithmetic(word, opcode, vec![source], [word.bit(43), false, false], word.bit(42))
}

/// The fields that categories 2 to 4 have in common.
fn arithmetic(
    word: Word,
    opcode: &'static opcodes::Opcode,
    mut sources: Vec<Source>,
    mut steps: [bool; 3],
    saturate: bool,
) -> Option<Instruction> {
    let (target, repeat, half) = (word.register(32), word.small(40, 41), sources[0].half);
    let mut schedule = Schedule::default();
    if repeat == 0 {
        // With nothing to repeat, the first two step bits count idle cycles.
        schedule.nops = u8::from(steps[0]) | u8::from(steps[1]) << 1;
        steps = [false, false, steps[2] && schedule.nops == 0];
    }
    sources.iter_mut().zip(steps).for_each(|(source, steps)| source.steps = steps);
    require(!saturate || opcode.saturating().is_some())?;
    require(!half || opcode.widens(saturate))?;
    let half_target = half != word.bit(46) && u16::from(target) < PREDICATE_REGISTER;
    let operation =
        Operation::Arithmetic(Arithmetic { opcode, sources, target, half, half_target, saturate });
    Some(Instruction { schedule, repeat, operation })
}

fn fetch(word: Word) -> Option<Operation> {
    // `isam` with full coordinates, and no offset, array, projection or bindless descriptor.
    require(word.bit(0) && word.field(9, 20) == 0 && word.field(47, 58) == 0 && word.field(40, 43) != 0)?;
    Some(Operation::Fetch {
        ty: word.ty(44).filter(|ty| ty.is_float())?,
        target: word.register(32),
        mask: word.small(40, 43),
        coordinates: word.register(1),
        sampler: word.small(21, 24),
        texture: word.small(25, 31),
    })
}

fn memory(word: Word) -> Option<Operation> {
    let (ty, count) = (word.ty(49)?, word.small(24, 31));
    let transfer = |data, address| (1..=4).contains(&count).then_some(Transfer { ty, count, data, address });
    let load = |address| transfer(word.register(32), address).filter(|_| word.bit(0)).map(Operation::Load);
    let store = |address| transfer(word.register(1), address).map(Operation::Store);
    let indexed =
        |base, index| Address::Indexed { base, index, shift: word.small(12, 13), offset: word.small(9, 10) };
    let (load_base, load_offset) = (word.register(14), word.signed(1, 13));
    let (store_base, store_offset) = (word.register(41), word.signed(9, 13) << 8 | word.field(32, 39) as i32);
    match (word.field(54, 58), word.field(52, 53), word.field(22, 23)) {
        (0, 0, 2) => load(Address::Global { base: load_base, offset: load_offset }),
        (0, 0, 3) if !word.bit(11) => load(indexed(load_base, word.register(1))),
        (0, 2, 1) => image(word, ty),
        (1, _, 2 | 3) => load(Address::Shared { base: load_base, offset: load_offset }),
        (2, _, 2 | 3) => load(Address::Private { base: load_base, offset: load_offset }),
        (3, 0, 2 | 3) => store(Address::Global { base: store_base, offset: store_offset }),
        (3, 1, 2 | 3) if !word.bit(11) => store(indexed(store_base, word.register(32))),
        (4, _, 2 | 3) if word.bit(40) => store(Address::Shared { base: store_base, offset: store_offset }),
        (5, _, 2 | 3) if word.bit(40) && !word.bit(0) => {
            store(Address::Private { base: store_base, offset: store_offset })
        }
        _ => None,
    }
}

fn image(word: Word, ty: Type) -> Option<Operation> {
    // Typed and two-dimensional, with the image named by an immediate.
    require(ty.is_float() && word.field(1, 8) == 0 && word.field(9, 11) == 0b101 && !word.bit(40))?;
    let transfer = ImageTransfer {
        ty,
        count: word.small(12, 13) + 1,
        data: word.register(32),
        coordinates: word.register(24),
        image: word.register(41),
    };
    match word.field(14, 21) {
        0b10_000110 => Some(Operation::LoadImage(transfer)),
        0b10_011101 if transfer.count == 4 => Some(Operation::StoreImage(transfer)),
        _ => None,
    }
}

fn synchronisation(word: Word) -> Option<Operation> {
    let scopes = Scopes(word.small(51, 54));
    match (word.field(55, 58), word.bit(49)) {
        (0, true) => Some(Operation::Barrier(scopes)),
        (1, true) => Some(Operation::Fence(scopes)),
        _ => None,
    }
}
