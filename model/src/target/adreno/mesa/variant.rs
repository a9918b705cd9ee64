//! Compiles a finished shader, and reads from Mesa's result all that a dispatch must agree on.

use hcq::adreno::{Parameter, Shader, WaveSize};

use super::Builder;
use super::layout::{NO_REGISTER, const_state, shader, ubo_range, variant};
use super::object::{Object, Zeroed};
use crate::target::adreno::source::{Argument, Header};

impl Builder<'_> {
    pub fn compile(self, header: &Header) -> Result<Shader, String> {
        let (symbols, compiler, nir) = (&self.library.symbols, self.library.compiler, self.raw.shader);
        let mut defaults = Zeroed::new();
        let defaults = defaults.object();
        // SAFETY: `nir` is the builder's shader. The variant is read before it is freed with that shader.
        unsafe {
            nir.set(shader::WORKGROUP_SIZE, header.workgroup);
            nir.set(shader::SHARED_SIZE, header.shared_bytes);
            nir.set(shader::SCRATCH_SIZE, header.private_bytes);
            nir.set(shader::NUM_IMAGES, header.images);
            (symbols.nir_lower_reg_intrinsics_to_ssa)(nir);
            (symbols.nir_validate_shader)(nir, c"as built".as_ptr());
            (symbols.ir3_finalize_nir)(compiler, defaults, nir);
            let owner = (symbols.ir3_shader_from_nir)(compiler, nir, defaults, Object::NULL);
            let shader = match (symbols.ir3_shader_get_variant)(owner, defaults, false, false, &mut false) {
                Object::NULL => Err("Mesa could not compile it".to_owned()),
                variant => read(variant, header),
            };
            (symbols.ir3_shader_destroy)(owner);
            shader
        }
    }
}

/// # Safety
/// `compiled` must be an `ir3_shader_variant` that has been assembled.
unsafe fn read(compiled: Object, header: &Header) -> Result<Shader, String> {
    // SAFETY: each field is of its object's struct, and each array has the length that Mesa states.
    unsafe {
        let state = compiled.get(variant::CONST_STATE);
        if compiled.get(variant::CONSTANT_DATA_SIZE) != 0 {
            return Err("it needs a table of constants in memory".to_owned());
        }
        let length = compiled.get(variant::CONSTLEN) * 4;
        let mut constants = vec![0; length as usize];
        let immediates =
            compiled.get(variant::IMMEDIATES).to_vec(compiled.get(variant::IMMEDIATE_COUNT) as usize);
        let places = constants.iter_mut().skip(state.get(const_state::IMMEDIATES_VEC4) as usize * 4);
        places.zip(immediates).for_each(|(place, value)| *place = value);

        // Mesa keeps only the ranges of arguments that are used, and moves each where there is room.
        let ranges = (0..state.get(const_state::UBO_RANGE_COUNT) as usize).map(|index| {
            let range = state.at(const_state::UBO_RANGES + index * ubo_range::SIZE);
            (range.get(ubo_range::START)..range.get(ubo_range::END), range.get(ubo_range::OFFSET))
        });
        let ranges: Vec<_> = ranges.collect();
        let word_of = |byte| {
            let (range, offset) = ranges.iter().find(|(range, _)| range.contains(&byte))?;
            Some((offset + byte - range.start) / 4).filter(|&word| word < length)
        };
        let sampled = compiled.get(variant::TEX_TO_IMAGE);
        let sampled = &sampled[..compiled.get(variant::NUM_TEX).into()];
        let parameters = header.arguments.iter().map(|&argument| match argument {
            Argument::Pointer { byte } => Parameter::Pointer(word_of(byte)),
            Argument::Scalar { byte } => Parameter::Scalar(word_of(byte)),
            Argument::Image { index, written } => Parameter::Image {
                texture: sampled.iter().position(|&image| image == index).map(|slot| slot as u32),
                uav: written.then_some(index.into()),
            },
        });
        let [driver_offset, driver_size] = state.get(const_state::DRIVER_PARAMS);
        let register = |field| Some(compiled.get(field)).filter(|&id| id != NO_REGISTER).map(|id| id as u8);
        let code_bytes = compiled.get(variant::CODE_BYTES) as usize;
        Ok(Shader {
            name: header.name.clone(),
            code: compiled.get(variant::BIN).to_vec(code_bytes),
            full_registers: (compiled.get(variant::MAX_REG) + 1) as u32,
            half_registers: (compiled.get(variant::MAX_HALF_REG) + 1) as u32,
            merged_registers: compiled.get(variant::MERGEDREGS),
            wave_size: if compiled.get(variant::DOUBLE_THREADSIZE) {
                WaveSize::Double
            } else {
                WaveSize::Single
            },
            branch_stack: compiled.get(variant::BRANCHSTACK),
            shared_bytes: compiled.get(variant::SHARED_SIZE),
            private_bytes: compiled.get(variant::PVTMEM_SIZE),
            private_per_wave: compiled.get(variant::PVTMEM_PER_WAVE),
            local_id_register: register(variant::LOCAL_INVOCATION_ID),
            group_id_register: register(variant::WORK_GROUP_ID),
            constants,
            group_count_word: (driver_size > 0 && driver_offset * 4 < length).then_some(driver_offset * 4),
            parameters: parameters.collect(),
            ..Shader::default()
        })
    }
}
