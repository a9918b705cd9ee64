//! Reads NIR in its text form, one statement a line, and builds it as it goes.

use std::collections::HashMap;
use std::str::FromStr;

use hcq::adreno::{self, Shader};

use super::mesa::{Builder, Def, Index, Library};

/// Mesa's table from textures to images has this many entries.
const MAX_IMAGES: u8 = 32;
/// Within this, Mesa finds room for every argument in the constant file.
const MAX_ARGUMENT_BYTES: u32 = 2048;
const MAX_DEPTH: usize = 64;
/// The place among the arguments of a word that is always zero, which Mesa cannot know.
const ZERO_WORD: u32 = 0;

// Values of Mesa's enums.
const SCOPE_WORKGROUP: u32 = 4;
const MEMORY_ACQ_REL: u32 = 3;
const VAR_MEM_SHARED: u32 = 0x8_0000;
const ACCESS_CAN_REORDER: u32 = 64;
const SAMPLER_DIM_2D: u32 = 1;
const TYPE_FLOAT: u32 = 128;

/// What a kernel declares.
#[derive(Default)]
pub(super) struct Header {
    pub name: String,
    pub workgroup: [u16; 3],
    pub shared_bytes: u32,
    pub private_bytes: u32,
    pub images: u8,
    pub arguments: Vec<Argument>,
}

/// Where the shader finds an argument: in its one uniform block, or among its images.
#[derive(Clone, Copy)]
pub(super) enum Argument {
    Pointer { byte: u32 },
    Scalar { byte: u32 },
    Image { index: u8, written: bool },
}

#[derive(Clone, Copy)]
enum Binding<'a> {
    Value(Def<'a>),
    Variable { register: Def<'a>, shape: (u8, u8) },
    Image { index: u8, written: bool },
}

/// A line's number and its words.
type Line<'a> = (usize, Vec<&'a str>);

/// Compiles the kernels of a source to a container.
pub(super) fn compile(library: &Library, text: &str) -> Result<Vec<u8>, String> {
    let words = text.lines().map(|line| line.split_whitespace().take_while(|word| !word.starts_with('#')));
    let lines = (1..).zip(words.map(Vec::from_iter)).filter(|(_, words)| !words.is_empty());
    let lines: Vec<Line> = lines.collect();
    let kernels =
        lines.chunk_by(|_, (_, next)| next[0] != "kernel").map(|lines| compile_kernel(library, lines));
    adreno::write(&kernels.collect::<Result<Vec<_>, _>>()?).map_err(|error| error.to_string())
}

fn compile_kernel(library: &Library, lines: &[Line]) -> Result<Shader, String> {
    let (first, ["kernel", name, sizes @ ..]) = (lines[0].0, &lines[0].1[..]) else {
        return Err(format!("line {}: expected `kernel NAME X Y Z`", lines[0].0));
    };
    let workgroup = match sizes.iter().map(|size| number(size)).collect::<Result<Vec<u16>, _>>().as_deref() {
        Ok(&[x @ 1..=1024, y @ 1..=1024, z @ 1..=1024]) => [x, y, z],
        _ => return Err(format!("line {first}: a workgroup has three sizes from 1 to 1024")),
    };
    let writable = lines.iter().filter(|(_, words)| words[0] == "image").count();
    let mut kernel = Kernel {
        builder: Builder::new(library),
        header: Header { name: (*name).to_owned(), workgroup, ..Header::default() },
        bindings: HashMap::new(),
        argument_bytes: ZERO_WORD + 4,
        next_image: [writable.min(MAX_IMAGES.into()) as u8, 0],
    };
    for (line, words) in &lines[1..] {
        kernel.statement(words).map_err(|error| format!("line {line}: {error}"))?;
    }
    let compiled = match kernel.builder.depth() {
        0 => kernel.builder.compile(&kernel.header),
        _ => Err("an `end` is missing".to_owned()),
    };
    compiled.map_err(|error| format!("kernel {name:?}: {error}"))
}

fn number<T: FromStr>(word: &str) -> Result<T, String> {
    word.parse().map_err(|_| format!("`{word}` is no number that fits here"))
}

/// Components and bits, from the likes of `4x32`.
fn shape(text: &str) -> Result<(u8, u8), String> {
    match text.split_once('x').map(|(components, bits)| (number(components), number(bits))) {
        Some((Ok(components @ 1..=4), Ok(bits @ (8 | 16 | 32)))) => Ok((components, bits)),
        _ => Err(format!("`{text}` is not 1 to 4 components of 8, 16 or 32 bits, such as `4x32`")),
    }
}

struct Kernel<'a> {
    builder: Builder<'a>,
    header: Header,
    bindings: HashMap<&'a str, Binding<'a>>,
    argument_bytes: u32,
    /// The index of the next texture and of the next writable image. An image's index is its slot.
    next_image: [u8; 2],
}

impl<'a> Kernel<'a> {
    fn statement(&mut self, words: &[&'a str]) -> Result<(), String> {
        match *words {
            [name, "=", operation, ref operands @ ..] => {
                let value = self.expression(operation, operands)?;
                match self.bindings.get(name) {
                    Some(&Binding::Variable { register, .. }) => {
                        self.store("store_reg", value, &[register])?
                    }
                    _ => self.bind(name, Binding::Value(value))?,
                }
            }
            ["shared", bytes] => self.header.shared_bytes = number(bytes)?,
            ["private", bytes] => self.header.private_bytes = number(bytes)?,
            ["pointer", name] => self.uniform(name, 64, |byte| Argument::Pointer { byte })?,
            ["scalar", name] => self.uniform(name, 32, |byte| Argument::Scalar { byte })?,
            [kind @ ("texture" | "image"), name] => self.declare_image(name, kind == "image")?,
            ["variable", name, first] => self.variable(name, first)?,
            ["if" | "loop", ..] if self.builder.depth() == MAX_DEPTH => {
                return Err(format!("control flow nests more than {MAX_DEPTH} deep"));
            }
            ["if", condition] => {
                let condition = self.operand(condition)?;
                self.builder.open_if(condition);
            }
            ["else"] => self.builder.open_else()?,
            ["loop"] => self.builder.open_loop(),
            ["break_if", condition] => {
                let condition = self.operand(condition)?;
                self.builder.break_if(condition)?;
            }
            ["end"] => self.builder.close()?,
            ["barrier"] => {
                let scopes =
                    [(Index::ExecutionScope, SCOPE_WORKGROUP), (Index::MemoryScope, SCOPE_WORKGROUP)];
                let memory = [(Index::MemorySemantics, MEMORY_ACQ_REL), (Index::MemoryModes, VAR_MEM_SHARED)];
                self.builder.intrinsic("barrier", (0, 0), &[], &[scopes, memory].concat())?;
            }
            ["store_texel", image, x, y, value] => {
                let ([image, position, zero], value) = (self.texel(image, x, y, true)?, self.operand(value)?);
                let indices =
                    [(Index::ImageDim, SAMPLER_DIM_2D), (Index::SrcType, TYPE_FLOAT | u32::from(value.bits))];
                let sources = [image, position, zero, value, zero];
                self.builder.intrinsic("image_store", (value.components, value.bits), &sources, &indices)?;
            }
            [operation @ ("store" | "store_shared" | "store_private"), ref place @ .., value] => {
                let value = self.operand(value)?;
                let (intrinsic, place) = self.place(operation, place, value.bits)?;
                self.store(&intrinsic, value, &place)?;
            }
            _ => return Err(format!("`{}` is no statement", words.join(" "))),
        }
        Ok(())
    }

    fn expression(&mut self, operation: &str, operands: &[&str]) -> Result<Def<'a>, String> {
        match (operation, operands) {
            ("local_id", []) => self.load("load_local_invocation_id", (3, 32), &[], &[]),
            ("group_id", []) => self.load("load_workgroup_id", (3, 32), &[], &[]),
            ("group_count", []) => self.load("load_num_workgroups", (3, 32), &[], &[]),
            ("load" | "load_shared" | "load_private", [size, place @ ..]) => {
                let shape = shape(size)?;
                let (intrinsic, place) = self.place(operation, place, shape.1)?;
                self.load(&intrinsic, shape, &place, &[(Index::AlignMul, u32::from(shape.1) / 8)])
            }
            ("load_texel", &[size, image, x, y]) => {
                let written = matches!(self.bindings.get(image), Some(Binding::Image { written: true, .. }));
                let ([image, position, zero], shape) = (self.texel(image, x, y, written)?, shape(size)?);
                let indices = [
                    (Index::ImageDim, SAMPLER_DIM_2D),
                    (Index::DestType, TYPE_FLOAT | u32::from(shape.1)),
                    // This is what sends the load through the texture unit.
                    (Index::Access, if written { 0 } else { ACCESS_CAN_REORDER }),
                ];
                self.load("image_load", shape, &[image, position, zero, zero], &indices)
            }
            _ => {
                let sources = self.operands(operands)?;
                // Mesa splits an exact `ffma` in two, since the GPU's is not fused.
                self.builder.alu(operation, &sources, operation != "ffma")
            }
        }
    }

    fn operands(&mut self, words: &[&str]) -> Result<Vec<Def<'a>>, String> {
        words.iter().map(|word| self.operand(word)).collect()
    }

    fn operand(&mut self, word: &str) -> Result<Def<'a>, String> {
        if !word.starts_with('%') {
            return self.literal(word);
        }
        let (name, component) = word.split_once('.').map_or((word, None), |(name, rest)| (name, Some(rest)));
        let value = match self.bindings.get(name) {
            Some(&Binding::Value(value)) => value,
            Some(&Binding::Variable { register, shape }) => self.load("load_reg", shape, &[register], &[])?,
            _ => return Err(format!("`{name}` is no value")),
        };
        match component.map(|component| ["x", "y", "z", "w"].iter().position(|&known| known == component)) {
            None => Ok(value),
            Some(Some(index)) => self.builder.component(value, index as u8),
            Some(None) => Err(format!("`{word}` names no component")),
        }
    }

    fn literal(&mut self, word: &str) -> Result<Def<'a>, String> {
        let (value, bits) =
            match (word, word.strip_prefix("0x").map(|digits| u32::from_str_radix(digits, 16))) {
                ("true" | "false", _) => ((word == "true").into(), 1),
                (_, Some(Ok(value))) => (value, 32),
                _ if word.contains('.') => (number::<f32>(word)?.to_bits(), 32),
                _ => (number::<i32>(word)?.cast_unsigned(), 32),
            };
        Ok(self.builder.constant(value.into(), bits))
    }

    fn bind(&mut self, name: &'a str, binding: Binding<'a>) -> Result<(), String> {
        match name.starts_with('%') && self.bindings.insert(name, binding).is_none() {
            true => Ok(()),
            false => Err(format!("`{name}` is not a new name that starts with `%`")),
        }
    }

    fn uniform(&mut self, name: &'a str, bits: u8, argument: fn(u32) -> Argument) -> Result<(), String> {
        let size = u32::from(bits) / 8;
        let byte = self.argument_bytes.next_multiple_of(size);
        self.argument_bytes = byte + size;
        if self.argument_bytes > MAX_ARGUMENT_BYTES {
            return Err(format!("the arguments take more than {MAX_ARGUMENT_BYTES} bytes"));
        }
        self.header.arguments.push(argument(byte));
        let value = self.load_uniform(byte, bits)?;
        self.bind(name, Binding::Value(value))
    }

    fn load_uniform(&mut self, byte: u32, bits: u8) -> Result<Def<'a>, String> {
        let (place, size) =
            ([0, byte].map(|value| self.builder.constant(value.into(), 32)), u32::from(bits) / 8);
        self.load("load_ubo", (1, bits), &place, &[(Index::AlignMul, size), (Index::Range, byte + size)])
    }

    fn declare_image(&mut self, name: &'a str, written: bool) -> Result<(), String> {
        let index = self.next_image[usize::from(written)];
        if index >= MAX_IMAGES {
            return Err(format!("there are more than {MAX_IMAGES} images"));
        }
        self.next_image[usize::from(written)] += 1;
        self.header.images += 1;
        self.header.arguments.push(Argument::Image { index, written });
        self.bind(name, Binding::Image { index, written })
    }

    fn variable(&mut self, name: &'a str, first: &str) -> Result<(), String> {
        let first = self.operand(first)?;
        let indices = [
            (Index::NumComponents, first.components.into()),
            (Index::BitSize, first.bits.into()),
            (Index::Divergent, 1),
        ];
        let register = self.load("decl_reg", (1, 32), &[], &indices)?;
        self.store("store_reg", first, &[register])?;
        self.bind(name, Binding::Variable { register, shape: (first.components, first.bits) })
    }

    /// The intrinsic for a load or store, and the operands that say where.
    fn place(
        &mut self,
        operation: &str,
        operands: &[&str],
        bits: u8,
    ) -> Result<(String, Vec<Def<'a>>), String> {
        let intrinsic = match operation.split_once('_') {
            // Mesa's own form takes a 32-bit index, which saves a 64-bit addition.
            None => format!("{operation}_global_ir3"),
            Some((direction, "private")) => format!("{direction}_scratch"),
            Some(_) => operation.to_owned(),
        };
        let mut place = self.operands(operands)?;
        if let ([_, index], 8 | 16) = (&mut place[..], bits) {
            // Mesa takes an index that it can fold to a constant as counting 32-bit words, whatever the width.
            let zero = self.load_uniform(ZERO_WORD, 32)?;
            *index = self.builder.alu("iadd", &[*index, zero], true)?;
        }
        Ok((intrinsic, place))
    }

    /// An image's index, a position in it, and a zero for the sample and the level.
    fn texel(&mut self, name: &str, x: &str, y: &str, written: bool) -> Result<[Def<'a>; 3], String> {
        let index = match self.bindings.get(name) {
            Some(&Binding::Image { index, written: writable }) if writable || !written => index,
            _ => return Err(format!("`{name}` is no image that allows this")),
        };
        let coordinates = self.operands(&[x, y, "0", "0"])?;
        let position = self.builder.alu("vec4", &coordinates, true)?;
        Ok([self.builder.constant(index.into(), 32), position, coordinates[3]])
    }

    fn load(
        &mut self,
        intrinsic: &str,
        shape: (u8, u8),
        sources: &[Def],
        indices: &[(Index, u32)],
    ) -> Result<Def<'a>, String> {
        let value = self.builder.intrinsic(intrinsic, shape, sources, indices)?;
        value.ok_or_else(|| format!("`{intrinsic}` has no result"))
    }

    fn store(&mut self, intrinsic: &str, value: Def, place: &[Def]) -> Result<(), String> {
        let mask = (1 << value.components) - 1;
        let indices = [(Index::WriteMask, mask), (Index::AlignMul, u32::from(value.bits) / 8)];
        let sources = [&[value], place].concat();
        self.builder.intrinsic(intrinsic, (value.components, value.bits), &sources, &indices).map(drop)
    }
}
