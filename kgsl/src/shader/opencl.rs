//! The program binary of Qualcomm's OpenCL driver.
//!
//! The format is not documented and no real file was at hand. The offsets are those that tinygrad's
//! ops_qcom.py reads, and every field is a little-endian `u32`.

use zerocopy::IntoBytes;

use super::{Compiler, MAX_CONSTANTS, Parameter, Shader, ShaderError};

mod header {
    pub const REGISTERS: usize = 0x34;
    pub const CONSTANTS: usize = 0xac;
    pub const HAS_CONSTANTS: usize = 0xb0;
    pub const CODE: usize = 0xc0;
    pub const CODE_SIZE: usize = 0x100;
    pub const KERNEL: usize = 0x110;
}

mod registers {
    pub const FULL: usize = 0x14;
    pub const HALF: usize = 0x18;
}

mod kernel {
    pub const ENTRY: usize = 0xc4;
    pub const PRIVATE_BYTES: usize = 0xc8;
    pub const SHARED_BYTES: usize = 0xd8;
    pub const SAMPLERS: usize = 0xdc;
    pub const TWICE_BRANCH_STACK: usize = 0x108;
    /// The name, then the samplers, then the arguments.
    pub const NAME: usize = 0x158;
    pub const SAMPLER_SIZE: usize = 8;
}

mod argument {
    pub const WORD: usize = 12;
    pub const KIND: usize = 28;
    pub const MIN_SIZE: usize = 32;
    pub const READ_ONLY_IMAGE: u32 = 1;
    pub const WRITABLE_IMAGE: u32 = 2;
}

mod constant {
    pub const INDEX: usize = 16;
    pub const IS_FULL: usize = 24;
    pub const SIZE: usize = 40;
}

/// Reads and checks the one kernel of an OpenCL binary.
///
/// The file does not tell pointers from scalars, so `is_scalar` is asked about each argument by its index.
pub fn read_opencl(
    bytes: &[u8],
    name: &str,
    is_scalar: impl Fn(usize) -> bool,
) -> Result<Shader, ShaderError> {
    let shader = Binary(bytes).shader(name, is_scalar).map_err(|reason| {
        ShaderError(format!("these {} bytes are not an OpenCL binary of {name:?}: {reason}", bytes.len()))
    })?;
    shader.check()?;
    Ok(shader)
}

struct Binary<'a>(&'a [u8]);

impl Binary<'_> {
    fn shader(&self, name: &str, is_scalar: impl Fn(usize) -> bool) -> Result<Shader, String> {
        let (kernel, registers) = (self.offset(header::KERNEL)?, self.offset(header::REGISTERS)?);
        let samplers = self.offset(kernel + kernel::SAMPLERS)?;
        if samplers > 1 {
            return Err(format!("it has {samplers} samplers, and only one is supported"));
        }
        let arguments =
            (kernel + kernel::NAME + name.len()).next_multiple_of(4) + samplers * kernel::SAMPLER_SIZE;
        Ok(Shader {
            name: name.to_owned(),
            compiler: Compiler::Qualcomm { sampler: samplers == 1 },
            code: self.slice(self.offset(header::CODE)?, self.offset(header::CODE_SIZE)?)?.to_vec(),
            entry: self.word(kernel + kernel::ENTRY)?,
            full_registers: self.word(registers + registers::FULL)?,
            half_registers: self.word(registers + registers::HALF)?,
            branch_stack: self.word(kernel + kernel::TWICE_BRANCH_STACK)? / 2,
            shared_bytes: self.word(kernel + kernel::SHARED_BYTES)?,
            private_bytes: self.word(kernel + kernel::PRIVATE_BYTES)?,
            constants: self.constants()?,
            parameters: self.parameters(arguments, is_scalar)?,
            ..Shader::default()
        })
    }

    fn parameters(
        &self,
        mut record: usize,
        is_scalar: impl Fn(usize) -> bool,
    ) -> Result<Vec<Parameter>, String> {
        let (mut parameters, mut textures, mut uavs) = (Vec::new(), 0.., 0..);
        while record + argument::MIN_SIZE <= self.0.len() {
            let size = match self.offset(record)? {
                0 => break,
                size @ argument::MIN_SIZE.. => size,
                size => return Err(format!("the argument record at {record:#x} has only {size} bytes")),
            };
            let word = Some(self.word(record + argument::WORD)?);
            parameters.push(match self.word(record + argument::KIND)? {
                argument::READ_ONLY_IMAGE => Parameter::Image { texture: textures.next(), uav: None },
                argument::WRITABLE_IMAGE => Parameter::Image { texture: None, uav: uavs.next() },
                _ if is_scalar(parameters.len()) => Parameter::Scalar(word),
                _ => Parameter::Pointer(word),
            });
            record += size;
        }
        Ok(parameters)
    }

    /// The file does not say how much of the constant file the code reads, so this is all of it.
    fn constants(&self) -> Result<Vec<u32>, String> {
        let mut constants = vec![0; MAX_CONSTANTS];
        if self.word(header::HAS_CONSTANTS)? == 0 {
            return Ok(constants);
        }
        let table = self.offset(header::CONSTANTS)?;
        let count = self.offset(header::CODE)?.saturating_sub(table) / constant::SIZE;
        for record in (table..).step_by(constant::SIZE).take(count) {
            let width = if self.word(record + constant::IS_FULL)? == 0 { 2 } else { 4 };
            let start = self.offset(record + constant::INDEX)? * width;
            let target = constants.as_mut_bytes().get_mut(start..start + width);
            let target =
                target.ok_or_else(|| format!("a constant lies at byte {start}, past the constant file"))?;
            target.copy_from_slice(self.slice(record, width)?);
        }
        Ok(constants)
    }

    fn slice(&self, start: usize, size: usize) -> Result<&[u8], String> {
        self.0.get(start..start + size).ok_or_else(|| format!("{size} bytes at {start:#x} lie past its end"))
    }

    fn word(&self, at: usize) -> Result<u32, String> {
        let bytes = self.slice(at, size_of::<u32>())?;
        Ok(u32::from_le_bytes([bytes[0], bytes[1], bytes[2], bytes[3]]))
    }

    fn offset(&self, at: usize) -> Result<usize, String> {
        self.word(at).map(|word| word as usize)
    }
}
