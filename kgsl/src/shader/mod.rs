//! Compiled kernels, and the two containers that they arrive in.
//!
//! A [`Shader`] is machine code together with everything that its dispatch must agree on: how many
//! registers it takes and whether the half ones overlap the full ones, its wave size, and where it
//! expects each argument. Arguments reach it through the *constant file*, an array of 32-bit words that
//! is loaded before each dispatch, and through two tables of image descriptors.

mod container;
mod opencl;

use serde::{Deserialize, Serialize};

pub use container::{is_container, read, write};
pub use opencl::read_opencl;

/// Code is fetched, and its length stated, in blocks of 16 instructions.
pub const CODE_BLOCK: usize = 128;
/// The size of the constant file that a dispatch may use, in words.
pub const MAX_CONSTANTS: usize = 1024;
/// The most shared memory of one workgroup, in bytes.
pub const MAX_SHARED: u32 = 32 << 10;
/// The most private memory of one thread, in bytes. A device sets aside 4,096 times as much.
pub const MAX_PRIVATE: u32 = 32 << 10;
/// The most textures of one kernel. Each has a sampler, and the GPU has 16.
pub const MAX_TEXTURES: usize = 16;
/// The most writable images of one kernel.
pub const MAX_UAVS: usize = 32;

const INSTRUCTION_BYTES: usize = 8;
const MAX_CODE: usize = 16 << 20;
const MAX_BRANCH_STACK: u32 = 63;
const MAX_THREADS: u32 = 1024;
/// A thread has r0 to r47, of four components each. The registers above are shared by its wave.
const MAX_REGISTERS: u32 = 48;
/// The component r56.x, the first past the shared registers.
const REGISTER_END: u32 = 56 * 4;
/// `reg_size_vec4` and `wave_granularity` of the A630 in Mesa's freedreno_devices.py.
const REGISTER_FILE: u32 = 96;
const WAVE_GRANULARITY: u32 = 2;

/// The compiler of a kernel, which decides how it is started and how it addresses images.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Compiler {
    /// Mesa's ir3.
    #[default]
    Mesa,
    /// Qualcomm's OpenCL compiler.
    Qualcomm {
        /// Whether the kernel has a sampler.
        sampler: bool,
    },
}

/// How many threads run in lockstep.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum WaveSize {
    /// 64 threads.
    #[default]
    Single,
    /// 128 threads: Mesa's `double_threadsize`.
    Double,
}

impl WaveSize {
    /// The threads of one wave.
    pub fn threads(self) -> u32 {
        match self {
            Self::Single => 64,
            Self::Double => 128,
        }
    }
}

/// Where a kernel expects one argument. `None` means that the compiler dropped it as unused.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Parameter {
    /// A 64-bit address, in two words of the constant file from this one.
    Pointer(Option<u32>),
    /// 32 bits, in this word of the constant file.
    Scalar(Option<u32>),
    /// An image, by its slots in the two descriptor tables. Slots are numbered from 0 without gaps.
    Image {
        /// The slot through which it is sampled (`isam`), with the sampler of the same number.
        texture: Option<u32>,
        /// The slot through which it is stored to (`stib`) or loaded (`ldib`).
        uav: Option<u32>,
    },
}

/// One compiled kernel.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shader {
    /// The name by which it is found in its container.
    pub name: String,
    /// What compiled it.
    pub compiler: Compiler,
    /// The machine code.
    pub code: Vec<u8>,
    /// The instruction at which it starts.
    pub entry: u32,
    /// The four-component full registers of a thread: Mesa's `max_reg + 1`.
    pub full_registers: u32,
    /// The four-component half registers of a thread: Mesa's `max_half_reg + 1`.
    pub half_registers: u32,
    /// Whether the half registers overlap the full ones.
    pub merged_registers: bool,
    /// The wave size that it was compiled for.
    pub wave_size: WaveSize,
    /// How deeply its divergent branches nest: Mesa's `branchstack`.
    pub branch_stack: u32,
    /// Shared memory per workgroup, in bytes.
    pub shared_bytes: u32,
    /// Private memory per thread, in bytes.
    pub private_bytes: u32,
    /// Whether private memory is laid out per wave: Mesa's `pvtmem_per_wave`.
    pub private_per_wave: bool,
    /// The first of three register components (4 n + c) that receive the local id.
    pub local_id_register: Option<u8>,
    /// The first of three register components that receive the workgroup id.
    pub group_id_register: Option<u8>,
    /// The constant file as the code expects it: immediates in place, and zeros elsewhere.
    pub constants: Vec<u32>,
    /// The first of three words of the constant file that receive the number of workgroups.
    pub group_count_word: Option<u32>,
    /// The first of three words of the constant file that receive the size of a workgroup.
    pub group_size_word: Option<u32>,
    /// The arguments, in the order in which a launch gives them.
    pub parameters: Vec<Parameter>,
}

/// Why a container or a kernel in it was refused.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("bad Adreno program: {0}")]
pub struct ShaderError(String);

impl Shader {
    /// The largest workgroup whose registers fit the register file, as in Mesa's
    /// `ir3_get_reg_dependent_max_waves`.
    pub fn max_threads(&self) -> u32 {
        let halves = self.half_registers.div_ceil(2);
        let registers = match self.merged_registers {
            true => self.full_registers.max(halves),
            false => self.full_registers.saturating_add(halves),
        };
        let (single, wave) = (WaveSize::Single.threads(), self.wave_size.threads());
        let waves = REGISTER_FILE / registers.max(1) / (wave / single) * WAVE_GRANULARITY;
        (waves * wave).min(MAX_THREADS)
    }

    /// The number of texture slots.
    pub fn textures(&self) -> usize {
        self.image_slots().filter_map(|(texture, _)| texture).count()
    }

    /// The number of slots for writable images.
    pub fn uavs(&self) -> usize {
        self.image_slots().filter_map(|(_, uav)| uav).count()
    }

    /// Checks that every field is within what the GPU and its packets can express.
    pub fn check(&self) -> Result<(), ShaderError> {
        self.check_limits()
            .and_then(|()| self.check_placement())
            .map_err(|reason| ShaderError(format!("kernel {:?} {reason}", self.name)))
    }

    fn check_limits(&self) -> Result<(), String> {
        let bytes = self.code.len();
        if !bytes.is_multiple_of(INSTRUCTION_BYTES) {
            return Err(format!("has {bytes} bytes of code, which is not a whole number of instructions"));
        }
        let instructions = bytes / INSTRUCTION_BYTES;
        if self.entry as usize >= instructions {
            return Err(format!("starts at instruction {}, but has {instructions}", self.entry));
        }
        let limits = [
            ("bytes of code", bytes, MAX_CODE),
            ("full registers", self.full_registers as usize, MAX_REGISTERS as usize),
            ("half registers", self.half_registers as usize, MAX_REGISTERS as usize),
            ("levels of branches", self.branch_stack as usize, MAX_BRANCH_STACK as usize),
            ("bytes of shared memory", self.shared_bytes as usize, MAX_SHARED as usize),
            ("bytes of private memory", self.private_bytes as usize, MAX_PRIVATE as usize),
            ("words of constants", self.constants.len(), MAX_CONSTANTS),
            ("textures", self.textures(), MAX_TEXTURES),
            ("writable images", self.uavs(), MAX_UAVS),
        ];
        match limits.into_iter().find(|(_, used, limit)| used > limit) {
            Some((what, used, limit)) => Err(format!("needs {used} {what}, and the limit is {limit}")),
            None => Ok(()),
        }
    }

    fn check_placement(&self) -> Result<(), String> {
        let mut ids = [self.local_id_register, self.group_id_register].into_iter().flatten();
        if let Some(first) = ids.find(|&first| u32::from(first) + 3 > REGISTER_END) {
            return Err(format!("expects an id in register component {first}, which does not exist"));
        }
        let arguments = self.parameters.iter().map(|parameter| match *parameter {
            Parameter::Pointer(word) => (word, 2),
            Parameter::Scalar(word) => (word, 1),
            Parameter::Image { .. } => (None, 0),
        });
        let available = self.constants.len();
        for (word, count) in arguments.chain([(self.group_count_word, 3), (self.group_size_word, 3)]) {
            if let Some(word) = word.filter(|&word| word as usize + count > available) {
                return Err(format!("expects {count} words at constant {word}, but has only {available}"));
            }
        }
        check_numbering("texture", self.image_slots().filter_map(|(texture, _)| texture).collect())?;
        check_numbering("writable image", self.image_slots().filter_map(|(_, uav)| uav).collect())
    }

    fn image_slots(&self) -> impl Iterator<Item = (Option<u32>, Option<u32>)> {
        self.parameters.iter().filter_map(|parameter| match *parameter {
            Parameter::Image { texture, uav } => Some((texture, uav)),
            _ => None,
        })
    }
}

fn check_numbering(what: &str, mut slots: Vec<u32>) -> Result<(), String> {
    slots.sort_unstable();
    match slots.iter().zip(0..).all(|(&slot, index)| slot == index) {
        true => Ok(()),
        false => Err(format!("has {what} slots {slots:?}, which do not count up from 0")),
    }
}
