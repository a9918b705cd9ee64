//! Writes an instruction in LLVM's syntax, so that LLVM's disassembler can check the decoder.

use std::fmt;

use super::crosslane::Pattern;
use super::field;
use super::instruction::{
    Access, Compute, Dpp, Encoding, Flow, INLINE_FLOATS, Instruction, Kind, Modifiers, Operand, RESULT_BIT,
    has_bit,
};
use super::operation::{Form, Type};
use super::table::{Control, Motion, Space};
use super::wave::{EXEC, M0, NULL, SCC, TTMP0, VCC};

impl fmt::Display for Instruction {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&match &self.kind {
            Kind::Compute(only) => compute(only).line(self.name),
            Kind::Dual(x, name, y) => format!("{} :: {}", compute(x).line(self.name), compute(y).line(name)),
            Kind::Access(fields) => access(fields).line(self.name),
            Kind::Flow(fields) => flow(fields, self.name).line(self.name),
            Kind::Hint => self.name.to_owned(),
        })
    }
}

#[derive(Default)]
struct Text {
    operands: Vec<String>,
    options: Vec<String>,
}

impl Text {
    fn line(&self, name: &str) -> String {
        let parts = [name, &self.operands.join(", "), &self.options.join(" ")];
        parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" ")
    }

    fn operand(&mut self, operand: Operand, registers: u32) {
        self.operands.extend(operand_text(operand, registers));
    }

    fn option(&mut self, present: bool, option: impl fmt::Display) {
        self.options.extend(present.then(|| option.to_string()));
    }

    /// A list of one bit for each operand, unless all are as usual.
    fn bits(&mut self, name: &str, bits: u8, indices: &[usize], usual: bool) {
        let list = list(indices.iter().map(|&index| has_bit(bits, index).into()));
        self.option(indices.iter().any(|&index| has_bit(bits, index) != usual), format!("{name}:{list}"));
    }
}

fn list(numbers: impl Iterator<Item = u32>) -> String {
    format!("[{}]", numbers.map(|number| number.to_string()).collect::<Vec<_>>().join(","))
}

fn operand_text(operand: Operand, registers: u32) -> Option<String> {
    let range = |prefix, first| match registers {
        1 => format!("{prefix}{first}"),
        _ => format!("{prefix}[{first}:{}]", first + registers - 1),
    };
    let pair = |name: &str| if registers == 1 { format!("{name}_lo") } else { name.to_owned() };
    Some(match operand {
        Operand::None | Operand::Scalar(SCC) => return None,
        Operand::Vector(first) => range("v", first),
        Operand::Scalar(first @ ..VCC) => range("s", first),
        Operand::Scalar(VCC) => pair("vcc"),
        Operand::Scalar(..TTMP0) => "vcc_hi".to_owned(),
        Operand::Scalar(first @ ..NULL) => range("ttmp", first - TTMP0),
        Operand::Scalar(NULL) => "null".to_owned(),
        Operand::Scalar(M0) => "m0".to_owned(),
        Operand::Scalar(EXEC) => pair("exec"),
        Operand::Scalar(_) => "exec_hi".to_owned(),
        Operand::Integer(value) => value.to_string(),
        Operand::Float(index) if registers == 2 => format!("{:?}", INLINE_FLOATS[index]),
        Operand::Float(index) => format!("{:?}", INLINE_FLOATS[index] as f32),
        Operand::Short(value) => format!("{:#x}", value as u16),
        Operand::Literal(bits) => format!("{bits:#x}"),
    })
}

fn compute(compute: &Compute) -> Text {
    let Compute { operation, encoding, modifiers, .. } = *compute;
    let Modifiers { select, select_upper, negate, absolute, clamp } = modifiers;
    let is_mixed = matches!(operation.form, Form::Mixed(_));
    let is_packed = encoding == Encoding::Packed && !is_mixed;
    let mut text = Text::default();
    text.operand(compute.result, operation.signature.result.registers());
    if operation.form != Form::WritesExec {
        text.operand(compute.flag, 1);
    }
    let mut indices = Vec::new();
    for (index, (&operand, kind)) in compute.sources.iter().zip(&operation.signature.sources).enumerate() {
        let is_implied_vcc = *kind == Type::Mask && (encoding == Encoding::Dual || index == 3);
        let is_shown = !is_implied_vcc && operation.implicit_source() != Some(index);
        let Some(mut source) = operand_text(operand, kind.registers()).filter(|_| is_shown) else { continue };
        if has_bit(absolute, index) && !is_packed {
            source = format!("|{source}|");
        }
        if has_bit(negate, index) && !is_packed {
            let is_number =
                !source.starts_with('|') && !matches!(operand, Operand::Scalar(_) | Operand::Vector(_));
            source = if is_number { format!("neg({source})") } else { format!("-{source}") };
        }
        text.operands.push(source);
        indices.push(index);
    }
    if encoding == Encoding::Packed {
        text.bits("op_sel", select, &indices, false);
        // A matrix product has the field, and gives it no meaning.
        if !matches!(operation.signature.result, Type::Block(_)) {
            text.bits("op_sel_hi", select_upper, &indices, is_packed);
        }
    } else if operation.signature.sources.contains(&Type::Modifiers) {
        text.bits("op_sel", select, &[0, 1], false);
    } else {
        let indices = indices.iter().copied().chain(operation.implicit_source()).chain([RESULT_BIT]);
        text.bits("op_sel", select, &indices.collect::<Vec<_>>(), false);
    }
    if is_packed {
        text.bits("neg_lo", negate, &indices, false);
        text.bits("neg_hi", absolute, &indices, false);
    }
    text.option(clamp, "clamp");
    if let Some(dpp) = &compute.dpp {
        data_parallel(dpp, &mut text);
    }
    text
}

fn data_parallel(dpp: &Dpp, text: &mut Text) {
    let choices = |bits, width| list((0..1u32 << width).map(|lane| field(bits, lane * width, width)));
    text.options.push(match dpp.pattern {
        Pattern::Quad(bits) => format!("quad_perm:{}", choices(bits, 2)),
        Pattern::Octet(bits) => format!("dpp8:{}", choices(bits, 3)),
        Pattern::ShiftLeft(by) => format!("row_shl:{by}"),
        Pattern::ShiftRight(by) => format!("row_shr:{by}"),
        Pattern::RotateRight(by) => format!("row_ror:{by}"),
        Pattern::Mirror => "row_mirror".to_owned(),
        Pattern::HalfMirror => "row_half_mirror".to_owned(),
        Pattern::Share(lane) => format!("row_share:{lane}"),
        Pattern::Xor(mask) => format!("row_xmask:{mask}"),
    });
    let has_rows = !matches!(dpp.pattern, Pattern::Octet(_));
    text.option(has_rows, format!("row_mask:{:#x} bank_mask:{:#x}", dpp.rows, dpp.banks));
    text.option(has_rows && dpp.zero_missing, "bound_ctrl:1");
    text.option(dpp.fetch_inactive, "fi:1");
}

fn access(access: &Access) -> Text {
    let Access { transfer, offset, .. } = *access;
    let (registers, (address_type, base_type)) = (transfer.registers(), access.address_types());
    let address = operand_text(access.address, address_type.registers());
    let base = operand_text(access.base, base_type.registers());
    let or_off = |text: Option<String>| text.unwrap_or_else(|| "off".to_owned());
    let mut text = Text::default();
    text.operand(access.result, registers * transfer.addresses());
    match transfer.space {
        Space::Constant => {
            let signed = format!("{}{:#x}", if offset < 0 { "-" } else { "" }, offset.unsigned_abs());
            text.option(offset != 0 && address.is_some(), format!("offset:{signed}"));
            let immediate = if offset == 0 { "null".to_owned() } else { signed };
            text.operands.extend([or_off(base), address.unwrap_or(immediate)]);
            return text;
        }
        Space::Lds => {
            text.operands.push(or_off(address));
            access.data.iter().for_each(|&data| text.operand(data, registers));
        }
        Space::Global | Space::Flat | Space::Scratch => {
            text.operands.push(or_off(address));
            text.operand(access.data[0], registers * transfer.operands().1);
            text.operands.extend((transfer.space != Space::Flat).then(|| or_off(base)));
        }
    }
    if transfer.pair_stride.is_some() {
        for (index, byte) in (offset as u16).to_le_bytes().into_iter().enumerate() {
            text.option(byte != 0, format!("offset{index}:{byte}"));
        }
    } else if matches!(transfer.motion, Motion::Swizzle) {
        text.option(offset != 0, format!("offset:{}", swizzle(offset as u32)));
    } else {
        text.option(offset != 0, format!("offset:{offset}"));
    }
    text
}

/// LLVM has names for some patterns. Those that kernels use are spelt out here.
fn swizzle(pattern: u32) -> String {
    match (pattern & !0x7c00, field(pattern, 10, 5)) {
        (0x1f, distance) if distance.is_power_of_two() => format!("swizzle(SWAP,{distance})"),
        _ => pattern.to_string(),
    }
}

fn flow(flow: &Flow, name: &str) -> Text {
    let mut text = Text::default();
    text.operand(flow.result, 2);
    text.operand(flow.source, 2);
    let is_branch = matches!(flow.control, Control::Jump | Control::IfZero(_) | Control::IfNotZero(_));
    let is_listed =
        matches!(name, "s_trap" | "s_barrier_wait") || flow.control == Control::End && flow.immediate != 0;
    text.option(is_branch || is_listed, flow.immediate as u16);
    text
}
