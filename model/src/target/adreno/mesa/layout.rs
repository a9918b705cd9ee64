//! Offsets, sizes and constants of the two known builds, from their DWARF. Each module is one struct.

use std::ffi::c_char;

use super::object::{Field, Object, field};

pub const MESA_SHADER_COMPUTE: u32 = 5;
pub const NIR_JUMP_BREAK: u32 = 2;
/// `FLOAT_CONTROLS_ROUNDING_MODE_RTE_FP16` and `_FP32`.
pub const ROUND_TO_EVEN: u32 = 0x8000 | 0x1_0000;
/// A register number that stands for none.
pub const NO_REGISTER: u32 = 252;
/// The first field of both `nir_op_info` and `nir_intrinsic_info`.
pub const NAME: Field<*const c_char> = field(0);

macro_rules! structs {
    ($($name:ident { $($plain:ident = $value:expr;)* $(.$field:ident: $ty:ty = $offset:expr;)* })*) => {$(
        pub mod $name {
            use super::*;
            $(pub const $plain: usize = $value;)*
            $(pub const $field: Field<$ty> = field($offset);)*
        }
    )*};
}

structs! {
    op_info { COUNT = 489; SIZE = 56; .NUM_INPUTS: u8 = 8; }
    intrinsic_info {
        COUNT = 732; SIZE = 112;
        .NUM_SRCS: u8 = 8; .HAS_DEST: bool = 20; .INDEX_MAP: [u8; 75] = 33;
    }
    builder { .EXACT: bool = 16; }
    def { .NUM_COMPONENTS: u8 = 28; .BIT_SIZE: u8 = 29; }
    src { SIZE = 32; .SSA: Object = 24; }
    load_const { DEF = 32; .VALUE: u64 = 64; }
    intrinsic { DEF = 40; SOURCES = 120; .NUM_COMPONENTS: u8 = 72; .CONST_INDEX: [u32; 8] = 76; }
    shader {
        .NUM_UBOS: u8 = 102; .NUM_IMAGES: u8 = 105; .FLOAT_CONTROLS: u32 = 312; .SHARED_SIZE: u32 = 316;
        .WORKGROUP_SIZE: [u16; 3] = 328; .SCRATCH_SIZE: u32 = 464;
    }
    compiler_options { .DISABLE_CACHE: bool = 1; }
    compiler { .HAS_PREAMBLE: bool = 409; }
    decode_options { .GPU_ID: u32 = 0; .SHOW_ERRORS: bool = 4; }
    variant {
        .BIN: Object = 192; .CONST_STATE: Object = 200;
        .IMMEDIATE_COUNT: u32 = 212; .IMMEDIATES: Object = 216;
        .CODE_BYTES: u32 = 224; .MAX_REG: i8 = 248; .MAX_HALF_REG: i8 = 249; .DOUBLE_THREADSIZE: bool = 254;
        .CONSTANT_DATA_SIZE: u32 = 560; .BRANCHSTACK: u32 = 564; .CONSTLEN: u32 = 576;
        .PVTMEM_SIZE: u32 = 580; .PVTMEM_PER_WAVE: bool = 584; .SHARED_SIZE: u32 = 588;
        .TEX_TO_IMAGE: [u8; 32] = 1188; .NUM_TEX: u8 = 1220; .MERGEDREGS: bool = 1243;
        .LOCAL_INVOCATION_ID: u32 = 1492; .WORK_GROUP_ID: u32 = 1496;
    }
    // Allocations are 16 bytes each from offset 44: an offset and a size, in units of four words.
    const_state {
        UBO_RANGES = 384;
        .DRIVER_PARAMS: [u32; 2] = 44 + 3 * 16;
        .IMMEDIATES_VEC4: u32 = 236; .UBO_RANGE_COUNT: u32 = 1408;
    }
    ubo_range { SIZE = 32; .OFFSET: u32 = 16; .START: u32 = 20; .END: u32 = 24; }
}
