//! A kernel in GPU memory, and the block of arguments that each launch of it takes.
//!
//! The block holds the constant file, then the descriptors of textures, then those of writable images,
//! then the samplers. Each part starts at a multiple of 16 words.

use std::fmt;
use std::sync::{Arc, Weak};

use crate::a6xx::{DESCRIPTOR_SIZE, SAMPLER_SIZE, a630};
use crate::error::require;
use crate::image::SAMPLER;
use crate::packet::split;
use crate::pool::{Block, Pool};
use crate::shader::{CODE_BLOCK, Compiler, Parameter, Shader};
use crate::{CacheMode, Device, Image, Memory, Result};

/// The GPU counts constants in steps of 16 words, and descriptors are aligned to as many.
const PART_ALIGNMENT: usize = 16;
/// The unit of a thread's private memory.
const PRIVATE_UNIT: u32 = 512;

/// Private memory for every thread that the GPU can hold at once.
///
/// Kernels that share it may overlap, so they all use its stride, whatever they need themselves.
pub(crate) struct PrivateMemory {
    pub memory: Memory,
    pub per_thread: u32,
}

/// One part of the argument block.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Table {
    /// In words from the start of the block.
    pub start: usize,
    pub entries: u32,
}

/// A kernel that is ready to launch. Commands that use it must not be submitted after its drop.
pub struct Program {
    /// Without its code, and with the whole argument block in place of its constants.
    pub(crate) shader: Shader,
    pub(crate) workgroup: [u32; 3],
    images: Vec<Image>,
    pub(crate) code: Block,
    pub(crate) code_blocks: u32,
    pub(crate) private: Option<Arc<PrivateMemory>>,
    pub(crate) textures: Table,
    pub(crate) uavs: Table,
    pub(crate) samplers: Table,
}

impl Program {
    pub(crate) fn new(
        pool: &Arc<Pool>,
        mut shader: Shader,
        workgroup: [u32; 3],
        images: &[Image],
        private: Option<Arc<PrivateMemory>>,
    ) -> Result<Self> {
        // Zeros are `nop`s.
        let mut bytes = std::mem::take(&mut shader.code);
        bytes.resize(bytes.len().next_multiple_of(CODE_BLOCK), 0);
        let code = pool.take(bytes.len())?;
        code.write(0, &bytes)?;

        let samplers = match shader.compiler {
            Compiler::Mesa => vec![SAMPLER; shader.textures()],
            Compiler::Qualcomm { sampler: true } => vec![SAMPLER, [0; SAMPLER_SIZE]],
            Compiler::Qualcomm { sampler: false } => Vec::new(),
        };
        let (textures, uavs, block) = (shader.textures(), shader.uavs(), &mut shader.constants);
        if let Some(word) = shader.group_size_word {
            place(block, word as usize, workgroup);
        }
        let textures = append(block, &vec![[0; DESCRIPTOR_SIZE]; textures]);
        let uavs = append(block, &vec![[0; DESCRIPTOR_SIZE]; uavs]);
        let samplers = append(block, &samplers);
        align(block);

        let (images, code_blocks) = (images.to_vec(), (bytes.len() / CODE_BLOCK) as u32);
        Ok(Self { shader, workgroup, images, code, code_blocks, private, textures, uavs, samplers })
    }

    pub(crate) fn uses_images(&self) -> bool {
        !self.images.is_empty()
    }

    /// The words of one launch's argument block.
    pub(crate) fn argument_words(&self) -> usize {
        self.shader.constants.len()
    }

    /// The size of the constant file, in groups of four words.
    pub(crate) fn constant_vectors(&self) -> u32 {
        self.textures.start as u32 / 4
    }

    /// Appends the argument block of one launch.
    pub(crate) fn append_arguments(
        &self,
        words: &mut Vec<u32>,
        arguments: impl ExactSizeIterator<Item = u64>,
        groups: [u32; 3],
    ) -> Result<()> {
        let Shader { name, parameters, constants, group_count_word, .. } = &self.shader;
        let (given, wanted) = (arguments.len(), parameters.len());
        require!(given == wanted, "kernel {name:?} takes {wanted} arguments, not {given}");
        let start = words.len();
        words.extend_from_slice(constants);
        let block = &mut words[start..];
        if let Some(word) = *group_count_word {
            place(block, word as usize, groups);
        }
        let mut images = self.images.iter();
        for (parameter, value) in parameters.iter().zip(arguments) {
            match *parameter {
                Parameter::Pointer(Some(word)) => place(block, word as usize, split(value)),
                Parameter::Scalar(Some(word)) => place(block, word as usize, [value as u32]),
                Parameter::Pointer(None) | Parameter::Scalar(None) => {}
                Parameter::Image { texture, uav } => {
                    let image = images.next().expect("loading checks that each image has a layout");
                    let at = |table: Table, slot| table.start + slot as usize * DESCRIPTOR_SIZE;
                    if let Some(slot) = texture {
                        place(block, at(self.textures, slot), image.texture(value)?);
                    }
                    if let Some(slot) = uav {
                        place(block, at(self.uavs, slot), image.uav(value)?);
                    }
                }
            }
        }
        Ok(())
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Program({:?} at {:#x})", self.shader.name, self.code.address())
    }
}

impl Device {
    /// Checks a kernel and uploads it. `images` has the layout of each of its image arguments, in order.
    pub fn load(&self, shader: Shader, workgroup: [u32; 3], images: &[Image]) -> Result<Program> {
        check(&shader, workgroup, images)?;
        let private = (shader.private_bytes > 0).then(|| self.private_memory(&shader)).transpose()?;
        Program::new(&self.pool, shader, workgroup, images, private)
    }

    /// Sized as Mesa does it. Programs that were loaded before it grew keep the smaller one.
    fn private_memory(&self, shader: &Shader) -> Result<Arc<PrivateMemory>> {
        let latest: &mut Weak<_> = &mut self.private.lock()[usize::from(shader.private_per_wave)];
        if let Some(private) = latest.upgrade().filter(|private| private.per_thread >= shader.private_bytes) {
            return Ok(private);
        }
        let per_thread = shader.private_bytes.max(PRIVATE_UNIT).next_power_of_two();
        let size = per_thread * a630::THREADS_PER_CORE * a630::SHADER_CORES;
        let memory = self.allocate(size as usize, CacheMode::WriteCombine)?;
        let private = Arc::new(PrivateMemory { memory, per_thread });
        *latest = Arc::downgrade(&private);
        Ok(private)
    }
}

fn check(shader: &Shader, workgroup: [u32; 3], images: &[Image]) -> Result<()> {
    shader.check()?;
    let Shader { name, full_registers, half_registers, .. } = shader;
    let threads: u128 = workgroup.into_iter().map(u128::from).product();
    let limit = shader.max_threads();
    require!(
        (1..=limit.into()).contains(&threads),
        "kernel {name:?} cannot have a workgroup of {workgroup:?}, which is {threads} threads: with {full_registers} \
         full and {half_registers} half registers each, from 1 to {limit} fit"
    );
    let wanted =
        shader.parameters.iter().filter(|parameter| matches!(parameter, Parameter::Image { .. })).count();
    require!(images.len() == wanted, "kernel {name:?} takes {wanted} images, not {}", images.len());
    images.iter().try_for_each(Image::check)
}

fn place<const N: usize>(block: &mut [u32], at: usize, words: [u32; N]) {
    block[at..at + N].copy_from_slice(&words);
}

fn align(block: &mut Vec<u32>) {
    block.resize(block.len().next_multiple_of(PART_ALIGNMENT), 0);
}

fn append<const N: usize>(block: &mut Vec<u32>, entries: &[[u32; N]]) -> Table {
    align(block);
    let table = Table { start: block.len(), entries: entries.len() as u32 };
    block.extend(entries.as_flattened());
    table
}
