//! Renders kernels as WGSL. Only exchanges and matrices need an optional feature.
//!
//! Memory is declared as words, or vectors of words, and narrower elements are unpacked from those.

use std::collections::{HashMap, HashSet};

use super::text::{Language, join};
use crate::kernel::ir::{Element, Kernel, MAX_LANES, Memory, Statement, Type, Value, walk};

const PRELUDE: &str = include_str!("prelude.wgsl");
const EXCHANGE: &str = "fn exchange(x: u32, bit: u32) -> u32 { return subgroupShuffleXor(x, bit); }\n";

pub fn render(entry: &str, kernel: &Kernel) -> String {
    let wgsl = Wgsl::new(kernel);
    let mut text = String::new();
    if !wgsl.for_matrices.is_empty() {
        text += "enable f16;\nenable wgpu_cooperative_matrix;\n";
    }
    text += PRELUDE;
    if kernel.subgroup > 1 {
        text += &format!("const hcq_subgroup_threads = {}u;\n{EXCHANGE}", kernel.subgroup);
    }
    for (number, buffer) in kernel.buffers.iter().enumerate() {
        let (memory, access) = (Memory::Buffer(number), if buffer.written { "read_write" } else { "read" });
        text += &format!(
            "@group(0) @binding({number}) var<storage, {access}> {memory}: array<{}>;\n",
            wgsl.unit(memory)
        );
    }
    for (number, array) in kernel.shared.iter().enumerate() {
        let memory = Memory::Shared(number);
        text += &format!(
            "var<workgroup> {memory}: array<{}, {}>;\n",
            wgsl.unit(memory),
            array.len as usize / wgsl.packing(memory).1 / wgsl.words(memory)
        );
    }
    text += &format!(
        "@compute @workgroup_size({})\nfn {entry}(@builtin(local_invocation_index) local_id: u32, \
         @builtin(workgroup_id) group_id: vec3<u32>) {{\n",
        kernel.workgroup
    );
    wgsl.block(&mut text, &kernel.body).expect("a string takes any text");
    text + "}\n"
}

struct Wgsl<'k> {
    kernel: &'k Kernel,
    /// The bytes of an entry of each array: the narrowest store to it, or else the widest load.
    unit_bytes: HashMap<Memory, usize>,
    /// The arrays that matrices move through, which must be vectors of their own type.
    for_matrices: HashSet<Memory>,
}

impl<'k> Wgsl<'k> {
    fn new(kernel: &'k Kernel) -> Self {
        let (mut unit_bytes, mut stored, mut for_matrices) = (HashMap::new(), HashMap::new(), HashSet::new());
        let bytes = |values: &[Value], memory| values.len() * kernel.array(memory).element.bytes();
        walk(&kernel.body, &mut |statement| match statement {
            Statement::Load { values, memory, .. } | Statement::Store { values, memory, .. }
                if matches!(kernel.type_of(values[0]), Type::Matrix(_)) =>
            {
                _ = for_matrices.insert(*memory)
            }
            Statement::Load { values, memory, .. } => {
                let widest = unit_bytes.entry(*memory).or_insert(4);
                *widest = bytes(values, *memory).max(*widest);
            }
            Statement::Store { values, memory, .. } => {
                let narrowest = stored.entry(*memory).or_insert(usize::MAX);
                *narrowest = bytes(values, *memory).min(*narrowest);
            }
            _ => {}
        });
        unit_bytes.extend(stored);
        unit_bytes.extend(
            for_matrices.iter().map(|&memory| (memory, MAX_LANES * kernel.array(memory).element.bytes())),
        );
        Self { kernel, unit_bytes, for_matrices }
    }

    /// The words in an entry, or 0 if threads share words and so must change them atomically.
    fn words(&self, memory: Memory) -> usize {
        self.unit_bytes.get(&memory).map_or(1, |bytes| bytes / 4)
    }

    fn unit(&self, memory: Memory) -> &'static str {
        match self.kernel.array(memory).element {
            Element::F16 if self.for_matrices.contains(&memory) => "vec4<f16>",
            _ if self.for_matrices.contains(&memory) => "vec4<f32>",
            _ => ["atomic<u32>", "u32", "vec2<u32>", "", "vec4<u32>"][self.words(memory)],
        }
    }

    /// An element's type, and how many fit in a word.
    fn packing(&self, memory: Memory) -> (Element, usize) {
        let element = self.kernel.array(memory).element;
        (element, 4 / element.bytes())
    }
}

/// A pointer and a stride, which counts vectors.
fn matrix_place(memory: Memory, index: Value, side: u8) -> String {
    format!("&{memory}[{index} / 4u], {}u", side / 4)
}

impl Language for Wgsl<'_> {
    fn kernel(&self) -> &Kernel {
        self.kernel
    }

    fn declare(&self, _: Type, changes: bool) -> &'static str {
        if changes { "var" } else { "let" }
    }

    fn select(&self, condition: Value, then: Value, otherwise: Value) -> String {
        format!("select({otherwise}, {then}, {condition})")
    }

    fn loop_prefix(&self) -> &'static str {
        ""
    }

    fn load(&self, values: &[Value], memory: Memory, index: Value) -> String {
        if let Type::Matrix(side) = self.kernel.type_of(values[0]) {
            let (order, role) = if matches!(memory, Memory::Shared(_)) { ("T", "A") } else { ("", "B") };
            let place = matrix_place(memory, index, side);
            return format!(
                "let {} = coopLoad{order}<coop_mat{side}x{side}<f16, {role}>>({place});",
                values[0]
            );
        }
        let ((element, per_word), words) = (self.packing(memory), self.words(memory));
        let (per_unit, entry) = (per_word * words, format!("{}_entry", values[0]));
        let whole = values.len() == per_unit;
        let unpack = |(lane, value): (usize, &Value)| {
            let at = if whole { format!("{lane}u") } else { format!("({index} + {lane}u)") };
            let unit = if whole { entry.clone() } else { format!("{memory}[{at} / {per_unit}u]") };
            let word = if words == 1 { unit } else { format!("{unit}[{at} / {per_word}u % {words}u]") };
            let unpacked = match element {
                Element::F32 => format!("bitcast<f32>({word})"),
                Element::I32 => word,
                Element::F16 => format!("unpack2x16float({word})[{at} % 2u]"),
                Element::U8 => format!("({word} >> ({at} % 4u * 8u)) & 255u"),
                Element::I8 => format!("u32(i32({word} << (24u - {at} % 4u * 8u)) >> 24u)"),
            };
            format!("let {value} = {unpacked};")
        };
        let fetch =
            if whole { format!("let {entry} = {memory}[{index} / {per_unit}u]; ") } else { String::new() };
        fetch + &join(values.iter().enumerate(), " ", unpack)
    }

    fn store(&self, values: &[Value], memory: Memory, index: Value) -> String {
        if let Type::Matrix(side) = self.kernel.type_of(values[0]) {
            return format!("coopStoreT({}, {});", values[0], matrix_place(memory, index, side));
        }
        if self.for_matrices.contains(&memory) {
            return join(values.chunks(MAX_LANES).enumerate(), " ", |(at, lanes)| {
                format!(
                    "{memory}[{index} / 4u + {at}u] = vec4<f16>(vec4({}));",
                    join(lanes, ", ", Value::to_string)
                )
            });
        }
        let ((element, per_word), words) = (self.packing(memory), self.words(memory));
        let width = 32 / per_word;
        let bits = |value: &Value| match element {
            Element::F32 => format!("bitcast<u32>({value})"),
            Element::I32 => value.to_string(),
            Element::F16 => format!("to_half({value})"),
            Element::U8 | Element::I8 => format!("({value} & 255u)"),
        };
        if words == 0 {
            return join(values.iter().enumerate(), " ", |(lane, value)| {
                let word = format!("&{memory}[({index} + {lane}u) / {per_word}u]");
                let (shift, mask) =
                    (format!("(({index} + {lane}u) % {per_word}u * {width}u)"), (1 << width) - 1);
                format!(
                    "atomicAnd({word}, ~({mask}u << {shift})); atomicOr({word}, {} << {shift});",
                    bits(value)
                )
            });
        }
        let word = |values: &[Value]| {
            join(values.iter().enumerate(), " | ", |(at, value)| {
                format!("({} << {}u)", bits(value), at * width)
            })
        };
        join(values.chunks(per_word * words).enumerate(), " ", |(at, unit)| {
            let packed = join(unit.chunks(per_word), ", ", word);
            format!("{memory}[{index} / {}u + {at}u] = {}({packed});", unit.len(), self.unit(memory))
        })
    }
}
