//! Builds one NIR shader. Mesa's one-line helpers are not exported, so instructions are filled in here.

use std::marker::PhantomData;

use super::layout::{self, builder, def, intrinsic, intrinsic_info, load_const, op_info, shader, src};
use super::object::Object;
use super::{Library, RawBuilder, Scalar};

/// The constant operands of intrinsics: Mesa's `NIR_INTRINSIC_*`.
#[derive(Clone, Copy)]
pub enum Index {
    WriteMask = 1,
    Range = 5,
    ImageDim = 14,
    Access = 17,
    AlignMul = 20,
    SrcType = 23,
    DestType = 24,
    MemorySemantics = 37,
    MemoryModes = 38,
    MemoryScope = 39,
    ExecutionScope = 40,
    NumComponents = 55,
    BitSize = 57,
    Divergent = 58,
}

/// A value of the shader that is being built.
#[derive(Clone, Copy)]
pub struct Def<'a> {
    object: Object,
    pub components: u8,
    pub bits: u8,
    shader: PhantomData<&'a ()>,
}

/// Control flow that is still open.
enum Open {
    If(Object),
    Else(Object),
    Loop(Object),
}

/// A shader under construction. Every object that it hands to Mesa came from Mesa for that shader, and
/// is of the struct whose fields are used: that is the argument for each `unsafe` block in this file.
pub struct Builder<'a> {
    pub(super) library: &'a Library,
    pub(super) raw: RawBuilder,
    open: Vec<Open>,
}

impl<'a> Builder<'a> {
    pub fn new(library: &'a Library) -> Self {
        let symbols = &library.symbols;
        // SAFETY: the name is a format string that takes no arguments.
        let raw = unsafe {
            let options = (symbols.ir3_get_compiler_options)(library.compiler);
            (symbols.nir_builder_init_simple_shader)(layout::MESA_SHADER_COMPUTE, options, c"kernel".as_ptr())
        };
        // SAFETY: see the type.
        unsafe {
            raw.shader.set(shader::NUM_UBOS, 1);
            raw.shader.set(shader::FLOAT_CONTROLS, layout::ROUND_TO_EVEN);
        }
        Self { library, raw, open: Vec::new() }
    }

    fn this(&mut self) -> Object {
        Object::of(&mut self.raw)
    }

    /// # Safety
    /// `object` must be a `nir_def` of this shader.
    unsafe fn def(object: Object) -> Def<'a> {
        // SAFETY: the caller vouches for it.
        let (components, bits) = unsafe { (object.get(def::NUM_COMPONENTS), object.get(def::BIT_SIZE)) };
        Def { object, components, bits, shader: PhantomData }
    }

    pub fn constant(&mut self, value: u64, bits: u8) -> Def<'a> {
        let symbols = &self.library.symbols;
        // SAFETY: see the type. The instruction is made with room for one value.
        unsafe {
            let instruction = (symbols.nir_load_const_instr_create)(self.raw.shader, 1, bits.into());
            instruction.set(load_const::VALUE, value & u64::MAX >> (64 - bits));
            (symbols.nir_builder_instr_insert)(self.this(), instruction);
            Self::def(instruction.at(load_const::DEF))
        }
    }

    pub fn component(&mut self, vector: Def, index: u8) -> Result<Def<'a>, String> {
        if index >= vector.components {
            return Err(format!("a value of {} components has no component {index}", vector.components));
        }
        let scalar = Scalar(vector.object, index.into());
        // SAFETY: see the type. One scalar is passed.
        Ok(unsafe { Self::def((self.library.symbols.nir_vec_scalars)(self.this(), &scalar, 1)) })
    }

    /// Applies an ALU operation. Unless it is `exact`, Mesa may treat floats as real numbers.
    pub fn alu(&mut self, name: &str, sources: &[Def], exact: bool) -> Result<Def<'a>, String> {
        let &(number, info) =
            self.library.operations.get(name).ok_or(format!("unknown operation `{name}`"))?;
        let objects: Vec<_> = sources.iter().map(|source| source.object).collect();
        // SAFETY: see the type. There are as many sources as the operation reads.
        unsafe {
            expect_sources(name, info.get(op_info::NUM_INPUTS), sources)?;
            self.this().set(builder::EXACT, exact);
            Ok(Self::def((self.library.symbols.nir_build_alu_src_arr)(self.this(), number, objects.as_ptr())))
        }
    }

    /// Adds an intrinsic that moves values of this `shape`, in components and bits, and gives its result.
    pub fn intrinsic(
        &mut self,
        name: &str,
        shape: (u8, u8),
        sources: &[Def],
        indices: &[(Index, u32)],
    ) -> Result<Option<Def<'a>>, String> {
        let symbols = &self.library.symbols;
        let &(number, info) =
            self.library.intrinsics.get(name).ok_or(format!("unknown intrinsic `{name}`"))?;
        // SAFETY: see the type. The instruction is made with room for as many sources as are written.
        unsafe {
            expect_sources(name, info.get(intrinsic_info::NUM_SRCS), sources)?;
            let instruction = (symbols.nir_intrinsic_instr_create)(self.raw.shader, number);
            // Those without sources have results of a fixed size, and must leave this zero.
            instruction.set(intrinsic::NUM_COMPONENTS, if sources.is_empty() { 0 } else { shape.0 });
            for (position, source) in sources.iter().enumerate() {
                instruction.at(intrinsic::SOURCES + position * src::SIZE).set(src::SSA, source.object);
            }
            let (slots, mut constants) = (info.get(intrinsic_info::INDEX_MAP), [0; 8]);
            for &(index, value) in indices {
                if let Some(slot) = slots[index as usize].checked_sub(1) {
                    constants[usize::from(slot)] = value;
                }
            }
            instruction.set(intrinsic::CONST_INDEX, constants);
            let result = info.get(intrinsic_info::HAS_DEST).then(|| {
                (symbols.nir_def_init)(
                    instruction,
                    instruction.at(intrinsic::DEF),
                    shape.0.into(),
                    shape.1.into(),
                );
                Self::def(instruction.at(intrinsic::DEF))
            });
            match name {
                "decl_reg" => (symbols.nir_builder_instr_insert_at_top)(self.this(), instruction),
                _ => (symbols.nir_builder_instr_insert)(self.this(), instruction),
            }
            Ok(result)
        }
    }

    pub fn open_if(&mut self, condition: Def) {
        // SAFETY: see the type.
        let node = unsafe { (self.library.symbols.nir_push_if)(self.this(), condition.object) };
        self.open.push(Open::If(node));
    }

    pub fn open_else(&mut self) -> Result<(), String> {
        let Some(Open::If(node)) = self.open.pop() else { return Err("`else` follows no `if`".to_owned()) };
        // SAFETY: see the type.
        unsafe { (self.library.symbols.nir_push_else)(self.this(), node) };
        self.open.push(Open::Else(node));
        Ok(())
    }

    pub fn open_loop(&mut self) {
        // SAFETY: see the type.
        let node = unsafe { (self.library.symbols.nir_push_loop)(self.this()) };
        self.open.push(Open::Loop(node));
    }

    pub fn break_if(&mut self, condition: Def) -> Result<(), String> {
        if !self.open.iter().any(|open| matches!(open, Open::Loop(_))) {
            return Err("`break_if` is in no loop".to_owned());
        }
        let symbols = &self.library.symbols;
        self.open_if(condition);
        // SAFETY: see the type.
        unsafe {
            let jump = (symbols.nir_jump_instr_create)(self.raw.shader, layout::NIR_JUMP_BREAK);
            (symbols.nir_builder_instr_insert)(self.this(), jump);
        }
        self.close()
    }

    pub fn close(&mut self) -> Result<(), String> {
        let symbols = &self.library.symbols;
        let (pop, node) = match self.open.pop().ok_or("`end` closes nothing")? {
            Open::If(node) | Open::Else(node) => (symbols.nir_pop_if, node),
            Open::Loop(node) => (symbols.nir_pop_loop, node),
        };
        // SAFETY: see the type.
        unsafe { pop(self.this(), node) };
        Ok(())
    }

    /// How many `if`s and loops are open.
    pub fn depth(&self) -> usize {
        self.open.len()
    }
}

fn expect_sources(name: &str, count: u8, sources: &[Def]) -> Result<(), String> {
    match usize::from(count) == sources.len() {
        true => Ok(()),
        false => Err(format!("`{name}` takes {count} operands, not {}", sources.len())),
    }
}
