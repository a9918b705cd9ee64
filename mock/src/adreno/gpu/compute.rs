//! The state of the compute pipeline, and the checks that it passes on its way to the emulator.

use super::cache::{self, Cache};
use super::registers::*;
use crate::adreno::kernel::Kernel;
use crate::adreno::rules::*;
use crate::shader::{Cause, Execution};
use crate::{Complaint, ir3};

const COMPUTE_MODE: u32 = 8;
const NO_REGISTER: u32 = 252;
/// Code comes in blocks of 16 instructions, of which the instruction cache holds 64.
const BLOCK_INSTRUCTIONS: u32 = 16;
const CACHED_BLOCKS: u32 = 64;
const MAX_SHARED: u32 = 32 << 10;
/// The constant file under each `CONSTANTRAMMODE`, in groups of four words.
const CONSTANT_FILE: [u32; 4] = [128, 192, 256, 512];

/// From the A630's entry in Mesa's freedreno_devices.py.
const CORES: u64 = 2;
const THREADS_PER_CORE: u64 = 2048;
/// The four-component registers that the threads of one workgroup can share out.
const REGISTER_FILE: u32 = 96 * 128;
const TEXTURE_ECO_BITS: u32 = 0x10_8000;

/// The packet that starts a kernel.
#[derive(Clone, Copy)]
pub enum Launch {
    Mesa([u32; 3]),
    OpenCl,
}

/// What `CP_LOAD_STATE6` can fetch ahead of its use.
#[derive(Clone, Copy)]
enum Table {
    Code,
    Samplers,
    Textures,
    Uavs,
}

/// What `SP_UPDATE_CNTL` drops.
#[derive(Default)]
struct Loaded {
    constants: Vec<u32>,
    /// The address of each table, and the units that were fetched.
    tables: [Option<(u64, u32)>; 4],
    /// The address at which dispatches have used each table.
    used: [Option<u64>; 4],
}

pub struct Compute<'a> {
    kernel: &'a Kernel,
    registers: Registers,
    mode: u32,
    loaded: Loaded,
    /// `SP_PS_INSTR_SIZE` as the other register context has it.
    rolled_size: Option<u32>,
}

impl<'a> Compute<'a> {
    pub fn new(kernel: &'a Kernel) -> Self {
        // Another process has run its own kernels, from an address that ours cannot have.
        let loaded = Loaded { used: [Some(u64::MAX); _], ..Loaded::default() };
        Self { kernel, registers: Registers::default(), mode: 0, loaded, rolled_size: None }
    }

    pub fn set_mode(&mut self, mode: u32) {
        self.mode = mode;
    }

    pub fn roll_context(&mut self) {
        self.rolled_size = self.registers.word(SP_PS_INSTR_SIZE).ok();
    }

    pub fn write(&mut self, address: u32, value: u32) -> Result<(), Complaint> {
        if address == SP_UPDATE_CNTL.address {
            let (state, uavs) = (bit(value, 5), bit(value, 6));
            for (table, dropped) in [state, state, state, uavs].into_iter().enumerate() {
                if dropped {
                    (self.loaded.tables[table], self.loaded.used[table]) = (None, None);
                }
            }
            if state {
                self.loaded.constants.clear();
            }
        }
        self.registers.write(address, value)
    }

    /// `CP_LOAD_STATE6_FRAG`.
    pub fn load(&mut self, what: u32, address: u64, inline: &[u32]) -> Result<(), Complaint> {
        let (offset, units) = (bits(what, 0..=13) as usize, bits(what, 22..=31));
        let (table, unit_words) = match (bits(what, 18..=21), bits(what, 14..=15)) {
            (13, 1) => (None, 4),
            (13, 0) => (Some(Table::Code), 2 * BLOCK_INSTRUCTIONS as usize),
            (5, 0) => (Some(Table::Samplers), 4),
            (5, 1) => (Some(Table::Textures), 16),
            (13, 3) => (Some(Table::Uavs), 16),
            (block, kind) => {
                return Err(UNSUPPORTED.broken(format!("state {kind} of block {block} is loaded")));
            }
        };
        let count = units as usize * unit_words;
        let words = match (bits(what, 16..=17), table) {
            (0, None) if inline.len() == count => inline.to_vec(),
            (2, _) if inline.is_empty() && count > 0 && address.is_multiple_of(16) => {
                let count = if table.is_none() { self.constants_in_reach(address, count)? } else { count };
                cache::read(self.kernel, address, count)?
            }
            (source, _) => {
                return Err(
                    BAD_PACKET.broken(format!("source {source} cannot give {count} words from {address:#x}"))
                );
            }
        };
        match table {
            Some(table) => self.loaded.tables[table as usize] = Some((address, units)),
            None => {
                let (constants, end) = (&mut self.loaded.constants, 4 * offset + words.len());
                constants.resize(constants.len().max(end), 0);
                constants[4 * offset..end].copy_from_slice(&words);
            }
        }
        Ok(())
    }

    /// How many of `count` words lie in the buffer at `address`. On a device another usually follows it.
    fn constants_in_reach(&self, address: u64, count: usize) -> Result<usize, Complaint> {
        let room = self.kernel.lock().objects.room_at(address).map_or(count, |bytes| bytes as usize / 4);
        self.kernel.insist(CONSTANT_OVERRUN, count <= room, || {
            format!(
                "{count} words of constants are loaded from {address:#x}, where the buffer has {room} left"
            )
        })?;
        Ok(count.min(room))
    }

    /// Runs the kernel that the state describes. Returns its address, and what it did.
    pub fn run(
        &mut self,
        launch: Launch,
        cache: &mut Cache<'_>,
        cancelled: &dyn Fn() -> bool,
    ) -> Result<(u64, Execution), Complaint> {
        self.check_modes(launch)?;
        let (groups, group_size) = self.grid(launch)?;
        let (code, blocks) = self.program()?;

        let config = self.registers.word(SP_CS_CONFIG)?;
        let (texture_count, uav_count) = (bits(config, 9..=16), bits(config, 22..=28));
        self.require(
            bits(config, 0..=8) == 1 << 8
                && texture_count <= self.registers.word(SP_CS_TSIZE)?
                && uav_count <= self.registers.word(SP_CS_USIZE)?,
            || {
                format!(
                    "SP_CS_CONFIG {config:#x} is disabled, bindless, or beyond SP_CS_TSIZE or SP_CS_USIZE"
                )
            },
        )?;
        let samplers = self.descriptors(Table::Samplers, SP_CS_SAMPLER_BASE, bits(config, 17..=21))?;
        let textures: Vec<[u32; 16]> =
            self.descriptors(Table::Textures, SP_CS_TEXMEMOBJ_BASE, texture_count)?;
        let uavs = self.descriptors(Table::Uavs, SP_CS_UAV_BASE, uav_count)?;
        for texture in &textures {
            let start = join(texture[4], bits(texture[5], 0..=16));
            let pixel = if bits(texture[0], 22..=29) == 130 { 16 } else { 8 };
            let (row, rows) = (bits(texture[1], 0..=14) * pixel, bits(texture[1], 15..=29));
            let size =
                u64::from(rows.saturating_sub(1)) * u64::from(bits(texture[2], 7..=28)) + u64::from(row);
            cache.insist_on_flush(start..start + size, "a texture is bound")?;
        }

        let (control, ids) = (self.registers.word(SP_CS_CNTL_0)?, self.registers.word(SP_CS_CONST_CONFIG_0)?);
        let register = |number| (number != NO_REGISTER).then_some(number as u8);
        let dispatch = ir3::Dispatch {
            code,
            instructions: blocks * BLOCK_INSTRUCTIONS,
            entry: self.registers.word(SP_CS_PROGRAM_COUNTER_OFFSET)?,
            full_registers: bits(control, 7..=12),
            half_registers: bits(control, 1..=6),
            merged_registers: bit(control, 31),
            shared_bytes: match bits(self.registers.word(SP_CS_CNTL_1)?, 0..=4) {
                0 => MAX_SHARED,
                kibibytes => (kibibytes + 1) << 10,
            },
            private_bytes: self.private_bytes()?,
            local_id_register: register(bits(ids, 24..=31)),
            group_id_register: register(bits(ids, 0..=7)),
            constants: self.constants()?,
            textures: &textures,
            samplers: &samplers,
            border_colors: if samplers.is_empty() {
                0
            } else {
                self.registers.address(TPL1_CS_BORDER_COLOR_BASE)?
            },
            uavs: &uavs,
            packed_half_constants: !bit(self.registers.word(SP_MODE_CNTL)?, 0),
            groups,
            group_size,
            ..Default::default()
        };
        self.check_waves(&dispatch, bit(control, 20))?;
        let execution = dispatch.run(cache, cancelled).map_err(|fault| {
            let rule = if matches!(fault.cause, Cause::Memory(_)) { PAGE_FAULT } else { SHADER_FAULT };
            rule.broken(fault.to_string())
        })?;
        Ok((code, execution))
    }

    fn check_modes(&self, launch: Launch) -> Result<(), Complaint> {
        self.require(self.mode == COMPUTE_MODE, || {
            format!("the marker says mode {}, not compute", self.mode)
        })?;
        let wanted = if matches!(launch, Launch::OpenCl) { 1 } else { 2 };
        let modes = [
            bits(self.registers.word(SP_MODE_CNTL)?, 1..=2),
            bits(self.registers.word(TPL1_MODE_CNTL)?, 0..=1),
        ];
        self.require(modes == [wanted; 2], || {
            format!("ISAMMODE is {modes:?}, and this launch needs {wanted}")
        })?;
        let eco = self.registers.word(TPL1_DBG_ECO_CNTL)?;
        self.kernel.insist(TEXTURE_ECO, eco == TEXTURE_ECO_BITS, || {
            format!("TPL1_DBG_ECO_CNTL is {eco:#x}, not {TEXTURE_ECO_BITS:#x}")
        })
    }

    /// The number of workgroups, and the size of one.
    fn grid(&self, launch: Launch) -> Result<([u32; 3], [u32; 3]), Complaint> {
        let [shape, x, x_offset, y, y_offset, z, z_offset] = self.registers.words(SP_CS_NDRANGE)?;
        if [x_offset, y_offset, z_offset] != [0; 3] {
            return Err(UNSUPPORTED.broken("the grid has an offset"));
        }
        let size = [2, 12, 22].map(|low| bits(shape, low..=low + 9) + 1);
        let groups = match launch {
            Launch::Mesa(groups) => groups,
            Launch::OpenCl => self.registers.words(SP_CS_KERNEL_GROUP)?,
        };
        let agree = (0..3)
            .all(|axis| groups[axis] > 0 && groups[axis].checked_mul(size[axis]) == Some([x, y, z][axis]));
        self.require(agree, || {
            format!("{groups:?} workgroups of {size:?} are not a grid of {:?} threads", [x, y, z])
        })?;
        Ok((groups, size))
    }

    /// The address of the code, and its length in blocks.
    fn program(&mut self) -> Result<(u64, u32), Complaint> {
        let blocks = bits(self.registers.word(SP_CS_INSTR_SIZE)?, 0..=27);
        let (code, preloaded) = self.bind(Table::Code, SP_CS_BASE, blocks, 128)?;
        self.require_mapped("the program", code, u64::from(blocks * BLOCK_INSTRUCTIONS) * 8)?;
        self.kernel.insist(PRELOAD, preloaded <= CACHED_BLOCKS, || {
            format!("{preloaded} blocks of code are preloaded into a cache of {CACHED_BLOCKS}")
        })?;
        let bounded = blocks <= CACHED_BLOCKS || self.rolled_size == Some(blocks);
        self.kernel.insist(LONG_PROGRAM, bounded, || {
            format!(
                "a program of {blocks} blocks needs that size in SP_PS_INSTR_SIZE, and then a label event"
            )
        })?;
        Ok((code, blocks))
    }

    fn descriptors<const N: usize>(
        &mut self,
        table: Table,
        base: Register,
        count: u32,
    ) -> Result<Vec<[u32; N]>, Complaint> {
        if count == 0 {
            return Ok(Vec::new());
        }
        let (address, _) = self.bind(table, base, count, 4 * N as u64)?;
        Ok(cache::read(self.kernel, address, count as usize * N)?.as_chunks().0.to_vec())
    }

    /// Checks the use of a table of so many units. Returns its address, and how many were preloaded.
    fn bind(
        &mut self,
        table: Table,
        base: Register,
        units: u32,
        alignment: u64,
    ) -> Result<(u64, u32), Complaint> {
        let (address, name) = (self.registers.address(base)?, base.name);
        let (from, preloaded) = self.loaded.tables[table as usize].unwrap_or((address, 0));
        self.require(address.is_multiple_of(alignment) && from == address && preloaded <= units, || {
            format!(
                "{name} is {address:#x}, with {units} units aligned to {alignment}, and {preloaded} were loaded from {from:#x}"
            )
        })?;
        let fresh =
            self.loaded.used[table as usize].replace(address).is_none_or(|earlier| earlier == address);
        self.kernel
            .insist(STALE_STATE, fresh, || format!("{name} became {address:#x} with no SP_UPDATE_CNTL"))?;
        Ok((address, preloaded))
    }

    fn constants(&self) -> Result<&[u32], Complaint> {
        let (config, constants) = (self.registers.word(SP_CS_CONST_CONFIG)?, &self.loaded.constants);
        let (length, loaded) = (bits(config, 0..=7) * 4, constants.len() as u32 / 4);
        let room = CONSTANT_FILE[bits(self.registers.word(SP_CS_CNTL_1)?, 5..=6) as usize];
        self.require(bit(config, 8) && length.max(loaded) <= room, || {
            format!(
                "SP_CS_CONST_CONFIG {config:#x} is disabled, or the constants do not fit a file of {room}"
            )
        })?;
        let detail = || format!("{loaded} vectors of constants are loaded, and CONSTLEN is {length}");
        self.kernel.insist(CONSTANT_LENGTH, length > 0 || loaded == 0, detail)?;
        self.kernel.insist(CONSTANT_OVERRUN, loaded <= length, detail)?;
        Ok(constants)
    }

    /// The private memory of a thread. The emulator keeps its contents, so only the backing is checked.
    fn private_bytes(&self) -> Result<u32, Complaint> {
        let per_thread = bits(self.registers.word(SP_CS_PVT_MEM_PARAM)?, 0..=7) << 9;
        let per_core = u64::from(bits(self.registers.word(SP_CS_PVT_MEM_SIZE)?, 0..=17)) << 12;
        let stack = u64::from(bits(self.registers.word(SP_CS_PVT_MEM_STACK_OFFSET)?, 0..=18)) << 11;
        let agree = per_core >= u64::from(per_thread) * THREADS_PER_CORE && stack == per_core;
        self.kernel.insist(PRIVATE_UNITS, agree, || {
            format!("private memory has {per_thread} bytes a thread and {per_core} a core, with the stack at {stack}")
        })?;
        if per_thread > 0 {
            let size = if agree { per_core } else { u64::from(per_thread) * THREADS_PER_CORE } * CORES;
            self.require_mapped("private memory", self.registers.address(SP_CS_PVT_MEM_BASE)?, size)?;
        }
        Ok(per_thread)
    }

    /// Both units must agree on the wave size, and the workgroup's registers must fit.
    fn check_waves(&self, dispatch: &ir3::Dispatch<'_>, double: bool) -> Result<(), Complaint> {
        let agreed = bit(self.registers.word(SP_CS_WGE_CNTL)?, 9) == double;
        self.require(agreed, || "SP_CS_CNTL_0 and SP_CS_WGE_CNTL give different wave sizes".into())?;
        let (full, half) = (dispatch.full_registers, dispatch.half_registers.div_ceil(2));
        let each = if dispatch.merged_registers { full.max(half) } else { full + half };
        // Waves are allotted in pairs.
        let threads =
            dispatch.group_size.iter().product::<u32>().next_multiple_of(if double { 256 } else { 128 });
        self.require(u64::from(threads) * u64::from(each) <= REGISTER_FILE.into(), || {
            format!(
                "a workgroup of {:?} with {each} registers each overflows the register file",
                dispatch.group_size
            )
        })
    }

    fn require_mapped(&self, what: &str, address: u64, size: u64) -> Result<(), Complaint> {
        let mapped = self.kernel.lock().objects.holds(address, size);
        self.kernel
            .insist(PAGE_FAULT, mapped, || format!("{what}, {size} bytes at {address:#x}, is not all mapped"))
    }

    fn require(&self, holds: bool, detail: impl FnOnce() -> String) -> Result<(), Complaint> {
        self.kernel.insist(BAD_STATE, holds, detail)
    }
}
