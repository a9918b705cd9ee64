//! The registers, packets and descriptors of the Adreno 6xx that compute work uses.
//!
//! Names and numbers are those of Mesa's a6xx.xml and adreno_pm4.xml. Each name is both a constant (an
//! address, an opcode, or the index of a descriptor's word) and a module of that word's fields. A
//! packet's fields are those of its first word.

#![allow(missing_docs, non_snake_case, reason = "the names are Mesa's")]

/// Some bits of a word.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Field {
    pub name: &'static str,
    pub low: u32,
    pub high: u32,
    /// A value is shifted right by so much before it is stored.
    pub shr: u32,
}

impl Field {
    /// The bits that store a value.
    pub const fn of(self, value: u32) -> u32 {
        debug_assert!(self.get(value >> self.shr << self.low) == value, "the value should fit its field");
        value >> self.shr << self.low
    }

    /// The bits that store a flag.
    pub const fn when(self, set: bool) -> u32 {
        self.of(set as u32)
    }

    /// The value that a word stores.
    pub const fn get(self, word: u32) -> u32 {
        (word & u32::MAX >> (u32::BITS - 1 - self.high)) >> self.low << self.shr
    }
}

/// A name, its number and its fields.
pub type Declaration = (&'static str, u32, &'static [Field]);

macro_rules! declare {
    ($table:ident: $(
        $name:ident = $number:literal $({ $($field:ident: $low:literal..=$high:literal $(>> $shr:literal)?),* $(,)? })?;
    )*) => {
        $(
            pub const $name: u32 = $number;
            $(pub mod $name {$(
                pub const $field: super::Field =
                    super::Field { name: stringify!($field), low: $low, high: $high, shr: 0 $(+ $shr)? };
            )*})?
        )*
        pub const $table: &[Declaration] = &[$((stringify!($name), $number, &[$($($name::$field),*)?])),*];
    };
}

declare! { REGISTERS:
    CP_ALWAYS_ON_COUNTER = 0x980;
    SP_CS_CNTL_0 = 0xa9b0 {
        HALFREGFOOTPRINT: 1..=6, FULLREGFOOTPRINT: 7..=12, BRANCHSTACK: 13..=19,
        THREADSIZE: 20..=20, MERGEDREGS: 31..=31,
    };
    SP_CS_CNTL_1 = 0xa9b1 { SHARED_SIZE: 0..=4, CONSTANTRAMMODE: 5..=6 };
    SP_CS_BOOLEAN_CF_MASK = 0xa9b2;
    SP_CS_PROGRAM_COUNTER_OFFSET = 0xa9b3;
    SP_CS_BASE = 0xa9b4;
    SP_CS_PVT_MEM_PARAM = 0xa9b6 { MEMSIZEPERITEM: 0..=7 >> 9 };
    SP_CS_PVT_MEM_BASE = 0xa9b7;
    SP_CS_PVT_MEM_SIZE = 0xa9b9 { TOTALPVTMEMSIZE: 0..=17 >> 12, PERWAVEMEMLAYOUT: 31..=31 };
    SP_CS_TSIZE = 0xa9ba;
    SP_CS_CONFIG = 0xa9bb { ENABLED: 8..=8, NTEX: 9..=16, NSAMP: 17..=21, NUAV: 22..=28 };
    SP_CS_INSTR_SIZE = 0xa9bc;
    SP_CS_PVT_MEM_STACK_OFFSET = 0xa9bd { OFFSET: 0..=18 >> 11 };
    SP_CS_SAMPLER_BASE = 0xa9e2;
    SP_CS_TEXMEMOBJ_BASE = 0xa9e6;
    SP_CS_UAV_BASE = 0xa9f2;
    SP_CS_USIZE = 0xaa00;
    SP_MODE_CNTL = 0xab00 { CONSTANT_DEMOTION_ENABLE: 0..=0, ISAMMODE: 1..=2 };
    SP_PS_INSTR_SIZE = 0xab05;
    SP_PERFCTR_SHADER_MASK = 0xae0f { CS: 5..=5 };
    TPL1_CS_BORDER_COLOR_BASE = 0xb180;
    TPL1_MODE_CNTL = 0xb309 { ISAMMODE: 0..=1 };
    TPL1_DBG_ECO_CNTL = 0xb600;
    SP_REG_PROG_ID_0 = 0xb983;
    SP_REG_PROG_ID_1 = 0xb984;
    SP_REG_PROG_ID_2 = 0xb985;
    SP_REG_PROG_ID_3 = 0xb986;
    SP_CS_CONST_CONFIG = 0xb987 { CONSTLEN: 0..=7 >> 2, ENABLED: 8..=8 };
    SP_CS_NDRANGE_0 = 0xb990 { KERNELDIM: 0..=1, LOCALSIZEX: 2..=11, LOCALSIZEY: 12..=21, LOCALSIZEZ: 22..=31 };
    SP_CS_NDRANGE_1 = 0xb991;
    SP_CS_NDRANGE_2 = 0xb992;
    SP_CS_NDRANGE_3 = 0xb993;
    SP_CS_NDRANGE_4 = 0xb994;
    SP_CS_NDRANGE_5 = 0xb995;
    SP_CS_NDRANGE_6 = 0xb996;
    SP_CS_CONST_CONFIG_0 = 0xb997 {
        WGIDCONSTID: 0..=7, WGSIZECONSTID: 8..=15, WGOFFSETCONSTID: 16..=23, LOCALIDREGID: 24..=31,
    };
    SP_CS_WGE_CNTL = 0xb998 { LINEARLOCALIDREGID: 0..=7, THREADSIZE: 9..=9 };
    SP_CS_KERNEL_GROUP_X = 0xb999;
    SP_CS_KERNEL_GROUP_Y = 0xb99a;
    SP_CS_KERNEL_GROUP_Z = 0xb99b;
    SP_UPDATE_CNTL = 0xbb08 { CS_STATE: 5..=5, CS_UAV: 6..=6 };
}

declare! { PACKETS:
    CP_NOP = 0x10;
    CP_WAIT_MEM_WRITES = 0x12;
    CP_WAIT_FOR_IDLE = 0x26;
    CP_RUN_OPENCL = 0x31;
    CP_EXEC_CS = 0x33;
    CP_LOAD_STATE6_FRAG = 0x34 {
        DST_OFF: 0..=13, STATE_TYPE: 14..=15, STATE_SRC: 16..=17, STATE_BLOCK: 18..=21, NUM_UNIT: 22..=31,
    };
    CP_WAIT_REG_MEM = 0x3c { FUNCTION: 0..=2, POLL: 4..=5 };
    CP_REG_TO_MEM = 0x3e { REG: 0..=17, CNT: 18..=29, _64B: 30..=30 };
    CP_EVENT_WRITE = 0x46 { EVENT: 0..=7 };
    CP_SET_MARKER = 0x65 { MODE: 0..=3 };
}

declare! { DESCRIPTOR_WORDS:
    TEX_SAMP_0 = 0 { WRAP_S: 5..=7, WRAP_T: 8..=10, WRAP_R: 11..=13 };
    TEX_SAMP_1 = 1 { CUBEMAPSEAMLESSFILTOFF: 4..=4, UNNORM_COORDS: 5..=5 };
    TEX_MEMOBJ_0 = 0 {
        TILE_MODE: 0..=1, SWIZ_X: 4..=6, SWIZ_Y: 7..=9, SWIZ_Z: 10..=12, SWIZ_W: 13..=15, FMT: 22..=29,
    };
    TEX_MEMOBJ_1 = 1 { WIDTH: 0..=14, HEIGHT: 15..=29 };
    TEX_MEMOBJ_2 = 2 { PITCHALIGN: 0..=3, PITCH: 7..=28, TYPE: 29..=31 };
    TEX_MEMOBJ_4 = 4;
    TEX_MEMOBJ_6 = 6 { PLANE_PITCH: 8..=31 };
}

declare! { VALUES:
    CACHE_FLUSH_TS = 0x04;
    CACHE_INVALIDATE = 0x31;
    DEBUG_LABEL = 0x3f;
    RM6_COMPUTE = 8;
    WRITE_GE = 5;
    POLL_MEMORY = 1;
    ISAMMODE_CL = 1;
    ISAMMODE_GL = 2;
    CONSTLEN_256 = 2;
    ST6_SHADER = 0;
    ST6_CONSTANTS = 1;
    ST6_UAV = 3;
    SS6_DIRECT = 0;
    SS6_INDIRECT = 2;
    SB6_CS_TEX = 5;
    SB6_CS_SHADER = 13;
    FMT6_16_16_16_16_FLOAT = 98;
    FMT6_32_32_32_32_FLOAT = 130;
    A6XX_TEX_2D = 1;
    A6XX_TEX_CLAMP_TO_BORDER = 3;
}

/// The register r63.x, which stands for none.
pub const NO_REGISTER: u32 = 0xfc;
/// The words of an image's descriptor.
pub const DESCRIPTOR_SIZE: usize = 16;
/// The words of a sampler.
pub const SAMPLER_SIZE: usize = 4;
/// The ticks of `CP_ALWAYS_ON_COUNTER` in a second.
pub const COUNTER_HZ: u64 = 19_200_000;

/// Figures of the A630, from Mesa's freedreno_devices.py.
pub mod a630 {
    /// The top three bytes of the chip id. The last counts revisions.
    pub const MODEL: u32 = 0x06_03_00;
    pub const SHADER_CORES: u32 = 2;
    pub const THREADS_PER_CORE: u32 = 128 * 16;
    /// The instruction cache, in blocks of code.
    pub const INSTRUCTION_CACHE: u32 = 64;
    /// The deepest branch stack with which all 16 waves of a core still fit.
    pub const FREE_BRANCH_STACK: u32 = 8;
    /// What Mesa writes to `TPL1_DBG_ECO_CNTL`. Its bits are not documented.
    pub const TPL1_DBG_ECO: u32 = 0x0010_8000;
}
