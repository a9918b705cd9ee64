//! Instructions as Mesa's disassembler prints them, so that it can check the decoder.

use std::fmt::{self, Display, Formatter, from_fn};

use half::f16;

use super::isa::{
    ADDRESS_REGISTER, Address, Arithmetic, Conversion, FLOAT_TABLE, ImageTransfer, Instruction, Operation,
    PREDICATE_REGISTER, Place, Rounding, Scopes, Source, Test, Transfer, Type, When,
};

const COMPONENTS: [char; 4] = ['x', 'y', 'z', 'w'];

fn flag(set: bool, text: &str) -> &str {
    if set { text } else { "" }
}

fn register(number: u8, half: bool) -> Source {
    Source::plain(Place::Register(number.into()), half)
}

/// A displacement with its sign, or nothing for zero.
fn displacement(value: i32) -> impl Display {
    from_fn(move |f| if value == 0 { Ok(()) } else { write!(f, "{value:+}") })
}

impl Display for Instruction {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let schedule = self.schedule;
        let saturates = matches!(&self.operation, Operation::Arithmetic(arithmetic) if arithmetic.saturate);
        f.write_str(flag(schedule.awaits_memory, "(sy)"))?;
        f.write_str(flag(schedule.awaits_special, "(ss)"))?;
        f.write_str(flag(schedule.joins, "(jp)"))?;
        f.write_str(flag(saturates, "(sat)"))?;
        match (self.repeat, schedule.nops) {
            (0, 0) => {}
            (0, nops) => write!(f, "(nop{nops}) ")?,
            (repeat, _) => write!(f, "(rpt{repeat})")?,
        }
        self.operation.fmt(f)
    }
}

impl Display for Operation {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Nop => f.write_str("nop"),
            Self::End => f.write_str("end"),
            Self::Branch { when: When::Always, offset } => write!(f, "jump #{offset}"),
            Self::Branch { when: When::If(test), offset } => write!(f, "br {test}, #{offset}"),
            Self::Branch { when: When::Either(a, b), offset } => write!(f, "brao {a}, {b}, #{offset}"),
            Self::Branch { when: When::Both(a, b), offset } => write!(f, "braa {a}, {b}, #{offset}"),
            Self::Predicate(Some(true)) => f.write_str("predt"),
            Self::Predicate(Some(false)) => f.write_str("predf"),
            Self::Predicate(None) => f.write_str("prede"),
            Self::Move { conversion, target, source } => write_move(f, conversion, target, source),
            Self::Swap { conversion, targets, sources } => {
                let [a, b] = targets.map(|number| register(number, conversion.to.is_half()));
                let [c, d] = sources.map(|number| register(number, conversion.from.is_half()));
                write!(f, "swz.{conversion}{a}, {b}, {c}, {d}")
            }
            Self::Arithmetic(Arithmetic { opcode, ref sources, target, half_target, .. }) => {
                write!(f, "{} {}", opcode.name, register(target, half_target))?;
                sources.iter().try_for_each(|source| match source.place {
                    // Only the two-source form marks a half immediate.
                    Place::Immediate(_) if opcode.arity == 3 => {
                        write!(f, ", {}", Source { half: false, ..*source })
                    }
                    _ => write!(f, ", {source}"),
                })
            }
            Self::Load(Transfer { ty, count, data, address }) => {
                let (suffix, operand) = (address.suffix(), address.operand(ty));
                write!(f, "ld{suffix}.{ty} {}, {operand}, {count}", register(data, ty.is_half()))
            }
            Self::Store(Transfer { ty, count, data, address }) => {
                let (suffix, operand) = (address.suffix(), address.operand(ty));
                write!(f, "st{suffix}.{ty} {operand}, {}, {count}", register(data, ty.is_half()))
            }
            Self::Fetch { ty, target, mask, coordinates, sampler, texture } => {
                let mask: String =
                    (0..4).filter(|bit| mask >> bit & 1 == 1).map(|bit| COMPONENTS[bit]).collect();
                let (target, coordinates) = (register(target, ty.is_half()), register(coordinates, false));
                write!(f, "isam.1d ({ty})({mask}){target}, {coordinates}, s#{sampler}, t#{texture}")
            }
            Self::LoadImage(transfer) => write!(f, "ldib{transfer}"),
            Self::StoreImage(transfer) => write!(f, "stib{transfer}"),
            Self::Barrier(scopes) => write!(f, "bar{scopes}"),
            Self::Fence(scopes) => write!(f, "fence{scopes}"),
        }
    }
}

fn write_move(f: &mut Formatter<'_>, conversion: Conversion, target: u8, source: Source) -> fmt::Result {
    let Conversion { from, to, .. } = conversion;
    let name = if from == to { "mov" } else { "cov" };
    write!(f, "{name}.{conversion}{}, ", register(target, to.is_half()))?;
    let Place::Immediate(bits) = source.place else { return write!(f, "{source}") };
    let float =
        |value: f32| format!("({}{:.6})", flag(value.is_sign_negative(), "-"), value.abs()).to_lowercase();
    match from {
        Type::F16 => write!(f, "h{}", float(f16::from_bits(bits as u16).to_f32())),
        Type::F32 => f.write_str(&float(f32::from_bits(bits))),
        Type::S16 => write!(f, "{}", bits as i16),
        Type::S32 => write!(f, "{}", bits as i32),
        Type::U32 if bits > 0x1000 => write!(f, "{bits:#x}"),
        Type::U8 | Type::U16 | Type::U32 => write!(f, "{bits}"),
    }
}

impl Display for Source {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if self.absolute || self.negate {
            write!(f, "({}{})", flag(self.absolute, "abs"), flag(self.negate, "neg"))?;
        }
        write!(f, "{}{}", flag(self.steps, "(r)"), flag(self.half, "h"))?;
        let component = |number: u16| COMPONENTS[usize::from(number % 4)];
        match self.place {
            Place::Register(number) => match number & !3 {
                ADDRESS_REGISTER => write!(f, "a0.{}", component(number)),
                PREDICATE_REGISTER => write!(f, "p0.{}", component(number)),
                _ => write!(f, "r{}.{}", number / 4, component(number)),
            },
            Place::Constant(number) => write!(f, "c{}.{}", number / 4, component(number)),
            Place::Immediate(value) if self.half => write!(f, "({})", value as i32),
            Place::Immediate(value) => write!(f, "{}", value as i32),
            Place::TableFloat(index) => write!(f, "({})", FLOAT_TABLE[usize::from(index)].0),
        }
    }
}

impl Address {
    fn suffix(self) -> &'static str {
        match self {
            Self::Global { .. } => "g",
            Self::Indexed { .. } => "g.a",
            Self::Shared { .. } => "l",
            Self::Private { .. } => "p",
        }
    }

    fn operand(self, ty: Type) -> impl Display {
        from_fn(move |f| match self {
            Self::Global { base, offset }
            | Self::Shared { base, offset }
            | Self::Private { base, offset } => {
                write!(f, "{}[{}{}]", self.suffix(), register(base, false), displacement(offset))
            }
            Self::Indexed { base, index, shift, offset } => {
                let (base, index, scale) =
                    (register(base, false), register(index, false), ty.bytes().ilog2());
                match (scale, shift, offset) {
                    (0, ..) => write!(f, "g[{base}+{index}{}]", displacement(offset.into())),
                    (_, _, 0) => write!(f, "g[{base}+({index}<<{})]", scale + u32::from(shift)),
                    (_, 0, _) => write!(f, "g[{base}+(({index}+{offset})<<{scale})]"),
                    _ => write!(f, "g[{base}+((({index}<<{shift})+{offset})<<{scale})]"),
                }
            }
        })
    }
}

impl Display for ImageTransfer {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self { ty, count, data, coordinates, image } = *self;
        let (data, coordinates) = (register(data, ty.is_half()), register(coordinates, false));
        write!(f, ".b.typed.2d.{ty}.{count}.imm {data}, {coordinates}, {image}")
    }
}

impl Display for Conversion {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}{} {}", self.from, self.to, flag(self.rounding == Rounding::Even, "(even)"))
    }
}

impl Display for Type {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

impl Display for Test {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}p0.{}", flag(self.inverted, "!"), COMPONENTS[usize::from(self.component)])
    }
}

impl Display for Scopes {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let names = [(8, ".g"), (4, ".l"), (2, ".r"), (1, ".w")];
        names.iter().try_for_each(|&(bit, name)| f.write_str(flag(self.0 & bit != 0, name)))
    }
}
