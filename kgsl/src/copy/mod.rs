//! The kernel that copies memory.
//!
//! The command processor's own copy moves only whole words, and the 2D engine has caches and state of its
//! own. A kernel takes any size and alignment, and is ordered by the same barriers as any other.

mod code;

use std::sync::Arc;

use zerocopy::IntoBytes;

use crate::error::require;
use crate::pool::Pool;
use crate::shader::{Parameter, Shader};
use crate::{Program, Result};

/// Uploads the kernel, whose arguments are the target, the source and the size.
pub fn load(pool: &Arc<Pool>) -> Result<Program> {
    let shader = Shader {
        name: "copy".to_owned(),
        code: code::CODE.as_bytes().to_vec(),
        full_registers: code::FULL_REGISTERS,
        half_registers: code::HALF_REGISTERS,
        branch_stack: code::BRANCH_STACK,
        local_id_register: Some(code::LOCAL_ID_REGISTER),
        group_id_register: Some(code::GROUP_ID_REGISTER),
        constants: code::CONSTANTS.to_vec(),
        parameters: vec![
            Parameter::Pointer(Some(0)),
            Parameter::Pointer(Some(2)),
            Parameter::Scalar(Some(4)),
        ],
        ..Shader::default()
    };
    Program::new(pool, shader, [code::THREADS, 1, 1], &[], None)
}

/// The grid that covers so many bytes. It has rows, to stay within turnip's 65,535 groups on an axis.
pub fn groups(size: u64) -> Result<[u32; 3]> {
    require!(size <= u32::MAX.into(), "cannot copy {size} bytes at once: the limit is {}", u32::MAX);
    let groups = (size as u32).div_ceil(code::CHUNK * code::THREADS);
    Ok([groups.min(code::ROW_GROUPS), groups.div_ceil(code::ROW_GROUPS), 1])
}
