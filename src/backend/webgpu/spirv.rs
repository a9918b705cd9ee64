//! SPIR-V for kernels that use cooperative matrices.
//!
//! Those need Vulkan's memory model, in which a barrier orders only accesses that are marked as shared. naga takes
//! the model and marks none, so threads that pass values through workgroup memory would race.

use std::collections::HashSet;

use spirv::{Capability, MemoryAccess, Op, Scope, StorageClass};
use wgpu::naga::back::spv;
use wgpu::naga::proc::{BoundsCheckPolicies, BoundsCheckPolicy};
use wgpu::naga::{self, valid::ModuleInfo};

const HEADER_WORDS: usize = 5;
/// The word of the header that is above every id.
const ID_BOUND: usize = 3;

pub(super) fn write(
    module: &naga::Module,
    info: &ModuleInfo,
    force_loop_bounding: bool,
) -> Result<Vec<u32>, spv::Error> {
    let options = spv::Options {
        lang_version: (1, 5),
        flags: spv::WriterFlags::empty(),
        // Vulkan itself keeps an access inside its buffer.
        bounds_check_policies: BoundsCheckPolicies {
            index: BoundsCheckPolicy::Restrict,
            ..Default::default()
        },
        zero_initialize_workgroup_memory: spv::ZeroInitializeWorkgroupMemoryMode::Native,
        force_loop_bounding,
        ..Default::default()
    };
    spv::write_vec(module, info, &options, None).map(|words| share_workgroup_memory(&words))
}

fn instructions(mut words: &[u32]) -> impl Iterator<Item = (Op, &[u32])> {
    std::iter::from_fn(move || {
        let instruction = words.split_off(..*words.first()? as usize >> 16)?;
        Some((
            Op::from_u32(instruction[0] & 0xffff).expect("naga writes known operations"),
            &instruction[1..],
        ))
    })
}

fn share_workgroup_memory(words: &[u32]) -> Vec<u32> {
    let (mut out, scope) = (words[..HEADER_WORDS].to_vec(), words[ID_BOUND]);
    out[ID_BOUND] += 1;
    let mut push = |op: Op, operands: &[&[u32]]| {
        let operands = operands.concat();
        out.push((operands.len() as u32 + 1) << 16 | op as u32);
        out.extend(operands);
    };
    let marked = |access: MemoryAccess| [(access | MemoryAccess::NON_PRIVATE_POINTER).bits(), scope];
    let (load, store) =
        (marked(MemoryAccess::MAKE_POINTER_VISIBLE), marked(MemoryAccess::MAKE_POINTER_AVAILABLE));
    // The pointers into workgroup memory, and their types.
    let mut shared = HashSet::new();
    // Atomics on buffers have this scope.
    push(Op::Capability, &[&[Capability::VulkanMemoryModelDeviceScope as u32]]);
    for (op, operands) in instructions(&words[HEADER_WORDS..]) {
        let mark: &[u32] = match (op, operands) {
            (Op::Load, [_, _, pointer]) | (Op::CooperativeMatrixLoadKHR, [_, _, pointer, _, _])
                if shared.contains(pointer) =>
            {
                &load
            }
            (Op::Store, [pointer, _]) | (Op::CooperativeMatrixStoreKHR, [pointer, _, _, _])
                if shared.contains(pointer) =>
            {
                &store
            }
            _ => &[],
        };
        push(op, &[operands, mark]);
        match (op, operands) {
            (Op::TypeInt, &[ty, 32, 0]) => push(Op::Constant, &[&[ty, scope, Scope::Workgroup as u32]]),
            (Op::TypePointer, &[ty, class, _]) if class == StorageClass::Workgroup as u32 => {
                _ = shared.insert(ty)
            }
            (Op::Variable | Op::AccessChain, [ty, pointer, ..]) if shared.contains(ty) => {
                _ = shared.insert(*pointer)
            }
            _ => {}
        }
    }
    out
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::backend::webgpu::program::validate;

    #[test]
    fn marks_every_access_to_workgroup_memory_and_no_other() {
        let module = naga::front::wgsl::parse_str(
            "enable wgpu_cooperative_matrix;
            @group(0) @binding(0) var<storage, read_write> buffer: array<f32>;
            var<workgroup> staged: array<f32, 64>;
            @compute @workgroup_size(64) fn main(@builtin(local_invocation_index) id: u32) {
                staged[id] = buffer[id];
                workgroupBarrier();
                let sum = coopLoad<coop_mat8x8<f32, C>>(&staged[0]) + coopLoad<coop_mat8x8<f32, C>>(&buffer[0]);
                workgroupBarrier();
                coopStore(sum, &staged[0]);
                workgroupBarrier();
                buffer[id] = staged[id];
            }",
        )
        .unwrap();
        let words = write(&module, &validate(&module).unwrap(), false).unwrap();
        let accesses = [
            (Op::Load, 3),
            (Op::Store, 2),
            (Op::CooperativeMatrixLoadKHR, 5),
            (Op::CooperativeMatrixStoreKHR, 4),
        ];
        let marks = accesses.map(|(access, place)| {
            let found = instructions(&words[HEADER_WORDS..]).filter(|(op, _)| *op == access);
            Vec::from_iter(found.filter_map(|(_, operands)| operands.get(place).copied()))
        });
        assert_eq!(marks, [[0x30], [0x28], [0x30], [0x28]]);
    }
}
