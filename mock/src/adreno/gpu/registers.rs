//! The registers that compute work may write, under the names of Mesa's a6xx.xml.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use crate::Complaint;
use crate::adreno::rules;

#[derive(Clone, Copy)]
pub struct Register {
    pub name: &'static str,
    pub address: u32,
    words: u32,
}

macro_rules! registers {
    ($($name:ident $address:literal $(+ $more:literal)?,)*) => {
        $(pub const $name: Register =
            Register { name: stringify!($name), address: $address, words: 1 $(+ $more)? };)*
        const ALL: &[Register] = &[$($name),*];
    };
}

registers! {
    SP_CS_CNTL_0 0xa9b0, SP_CS_CNTL_1 0xa9b1, SP_CS_BOOLEAN_CF_MASK 0xa9b2, SP_CS_PROGRAM_COUNTER_OFFSET 0xa9b3,
    SP_CS_BASE 0xa9b4 + 1, SP_CS_PVT_MEM_PARAM 0xa9b6, SP_CS_PVT_MEM_BASE 0xa9b7 + 1, SP_CS_PVT_MEM_SIZE 0xa9b9,
    SP_CS_TSIZE 0xa9ba, SP_CS_CONFIG 0xa9bb, SP_CS_INSTR_SIZE 0xa9bc, SP_CS_PVT_MEM_STACK_OFFSET 0xa9bd,
    SP_CS_SAMPLER_BASE 0xa9e2 + 1, SP_CS_TEXMEMOBJ_BASE 0xa9e6 + 1, SP_CS_UAV_BASE 0xa9f2 + 1, SP_CS_USIZE 0xaa00,
    SP_MODE_CNTL 0xab00, SP_PS_INSTR_SIZE 0xab05, SP_PERFCTR_SHADER_MASK 0xae0f,
    TPL1_CS_BORDER_COLOR_BASE 0xb180 + 1, TPL1_MODE_CNTL 0xb309, TPL1_DBG_ECO_CNTL 0xb600,
    SP_REG_PROG_ID 0xb983 + 3, SP_CS_CONST_CONFIG 0xb987, SP_CS_NDRANGE 0xb990 + 6, SP_CS_CONST_CONFIG_0 0xb997,
    SP_CS_WGE_CNTL 0xb998, SP_CS_KERNEL_GROUP 0xb999 + 2, SP_UPDATE_CNTL 0xbb08,
}

/// What one submission has written. Another process may have left anything in the rest.
#[derive(Default)]
pub struct Registers(HashMap<u32, u32>);

impl Registers {
    pub fn write(&mut self, address: u32, value: u32) -> Result<(), Complaint> {
        if !ALL.iter().any(|register| address.wrapping_sub(register.address) < register.words) {
            return Err(
                rules::UNSUPPORTED.broken(format!("register {address:#x} is not one for compute work"))
            );
        }
        self.0.insert(address, value);
        Ok(())
    }

    pub fn words<const N: usize>(&self, register: Register) -> Result<[u32; N], Complaint> {
        let mut words = [0; N];
        for (word, address) in words.iter_mut().zip(register.address..) {
            *word = *self.0.get(&address).ok_or_else(|| {
                let name = register.name;
                rules::UNSET_REGISTER.broken(format!("this submission has not written {name} ({address:#x})"))
            })?;
        }
        Ok(words)
    }

    pub fn word(&self, register: Register) -> Result<u32, Complaint> {
        self.words(register).map(|[word]| word)
    }

    pub fn address(&self, register: Register) -> Result<u64, Complaint> {
        self.words(register).map(|[low, high]| join(low, high))
    }
}

/// Some bits of a word.
pub fn bits(word: u32, range: RangeInclusive<u32>) -> u32 {
    word << (31 - range.end()) >> (31 - range.end() + range.start())
}

pub fn bit(word: u32, index: u32) -> bool {
    bits(word, index..=index) == 1
}

/// The address that two words give.
pub fn join(low: u32, high: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}
