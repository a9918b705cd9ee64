//! Subgroups and cooperative matrices: what an adapter offers, and whether that suits a kernel.

use wgpu::CooperativeScalarType::{F16, F32};
use wgpu::Features;
use wgpu::naga::{self, AddressSpace, Expression, Literal, TypeInner};

use crate::error::require;
use crate::{Extras, Result};

/// The constant in which a module says how many threads it takes a subgroup to have.
const SUBGROUP_THREADS: &str = "hcq_subgroup_threads";

pub(super) const MATRIX_FEATURES: Features = Features::EXPERIMENTAL_COOPERATIVE_MATRIX
    .union(Features::PASSTHROUGH_SHADERS)
    .union(Features::SHADER_F16)
    .union(Features::SUBGROUP);

/// The side of the largest square matrices of an adapter, if hcq can use them.
pub(super) fn matrix_side(adapter: &wgpu::Adapter) -> Option<u32> {
    let info = adapter.get_info();
    let is_usable = info.backend == wgpu::Backend::Vulkan
        && info.subgroup_min_size == info.subgroup_max_size
        && adapter.features().contains(MATRIX_FEATURES);
    let suits = |kind: &wgpu::CooperativeMatrixProperties| {
        is_usable
            && [kind.n_size, kind.k_size] == [kind.m_size; 2]
            && (kind.ab_type, kind.cr_type) == (F16, F32)
    };
    adapter.cooperative_matrix_properties().into_iter().filter(suits).map(|kind| kind.m_size).max()
}

pub(super) fn of(device: &wgpu::Device, info: &wgpu::AdapterInfo, matrix_side: Option<u32>) -> Extras {
    let workgroup_bytes = device.limits().max_compute_workgroup_storage_size;
    Extras {
        subgroup_threads: device.features().contains(Features::SUBGROUP).then_some(info.subgroup_min_size),
        matrix_side,
        workgroup_bytes: Some(workgroup_bytes).filter(|&bytes| bytes > PROMISED_BYTES),
    }
}

const PROMISED_BYTES: u32 = wgpu::Limits::defaults().max_compute_workgroup_storage_size;

/// The sides of a module's cooperative matrices.
pub(super) fn matrix_sides(module: &naga::Module) -> impl Iterator<Item = u32> {
    let sides = |(_, ty): (_, &naga::Type)| match ty.inner {
        TypeInner::CooperativeMatrix { rows, columns, .. } => Some([rows as u32, columns as u32]),
        _ => None,
    };
    module.types.iter().filter_map(sides).flatten()
}

/// The threads that a module takes a subgroup to have, if it says.
pub(super) fn subgroup_threads(module: &naga::Module) -> Option<u32> {
    let (_, constant) =
        module.constants.iter().find(|(_, it)| it.name.as_deref() == Some(SUBGROUP_THREADS))?;
    let Expression::Literal(Literal::U32(threads)) = module.global_expressions[constant.init] else {
        return None;
    };
    Some(threads)
}

/// Refuses a kernel that was written for another adapter. `module` holds it alone.
pub(super) fn check(offered: Extras, name: &str, module: &naga::Module, threads: Option<u32>) -> Result<()> {
    let lacks = |need: String| {
        format!("kernel {name:?} was compiled for an adapter with {need}; compile it for this one")
    };
    let mut has_matrices = false;
    for side in matrix_sides(module) {
        require!(offered.matrix_side == Some(side), "{}", lacks(format!("matrices of {side}x{side}")));
        has_matrices = true;
    }
    if let Some(threads) = threads {
        let fits =
            offered.subgroup_threads.is_some_and(|own| own == threads || (own > threads && !has_matrices));
        require!(fits, "{}", lacks(format!("subgroups of {threads} threads")));
    }
    let shared =
        module.global_variables.iter().filter(|(_, variable)| variable.space == AddressSpace::WorkGroup);
    let bytes: u64 =
        shared.map(|(_, variable)| u64::from(module.types[variable.ty].inner.size(module.to_ctx()))).sum();
    let fits = bytes <= offered.workgroup_bytes.unwrap_or(PROMISED_BYTES).into();
    require!(fits, "{}", lacks(format!("{bytes} bytes of workgroup memory")));
    Ok(())
}
