//! The packets that launch a kernel.
//!
//! They are tinygrad's, in its order. Like turnip, we set the modes once and a program's state only when
//! the program changes, and we neither idle nor flush between launches. The lengths of constants and
//! code, and private memory, follow Mesa. docs/kgsl.md lists each difference.

use crate::a6xx::*;
use crate::packet::{Fixed, Packets, split};
use crate::program::Table;
use crate::shader::{Compiler, WaveSize};
use crate::{Error, Program, Result};

/// What tinygrad writes to `SP_CS_TSIZE` and `SP_CS_USIZE`: room for the most descriptors.
const TEXTURE_TABLE_SIZE: u32 = 0x80;
const UAV_TABLE_SIZE: u32 = 0x40;
const SHARED_UNIT: u32 = 1024;

/// Where Qualcomm's code expects its ids. For Mesa's code the register is written a second time.
const OPENCL_IDS: u32 = SP_CS_CONST_CONFIG_0::WGIDCONSTID.of(0xcf)
    | SP_CS_CONST_CONFIG_0::WGSIZECONSTID.of(0xc0)
    | SP_CS_CONST_CONFIG_0::WGOFFSETCONSTID.of(0xcc)
    | SP_CS_CONST_CONFIG_0::LOCALIDREGID.of(0);

/// What the packets so far have left in the registers. The kernel keeps nothing between submissions.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct State {
    image_mode: Option<u32>,
    /// The address of the program's code.
    program: Option<u64>,
}

/// One launch.
pub struct Dispatch<'a> {
    pub program: &'a Program,
    pub groups: [u32; 3],
    /// The address of its argument block.
    pub arguments: u64,
    pub fixed: Fixed,
}

impl Dispatch<'_> {
    /// Appends the packets. Their length depends on the program and on `state`, and on nothing else.
    pub fn encode(&self, packets: &mut Packets, state: &mut State) -> Result<()> {
        let program = self.program;
        let image_mode = if self.is_mesa() { ISAMMODE_GL } else { ISAMMODE_CL };
        let next = State { image_mode: Some(image_mode), program: Some(program.code.address()) };
        let new_mode = state.image_mode != next.image_mode;
        // New descriptors take the same invalidation as new code, and that drops the program's state too.
        let new_program = state.program != next.program || program.uses_images();
        *state = next;

        packets.run(CP_SET_MARKER, [CP_SET_MARKER::MODE.of(RM6_COMPUTE)]);
        if new_program {
            packets.write(
                SP_UPDATE_CNTL,
                [SP_UPDATE_CNTL::CS_STATE.when(true) | SP_UPDATE_CNTL::CS_UAV.when(true)],
            );
            packets.write(SP_UPDATE_CNTL, [0]);
        }
        if new_mode {
            self.modes(packets, image_mode);
        } else if new_program {
            self.shader_mode(packets, image_mode);
        }
        self.range(packets)?;
        if new_program {
            self.resources(packets);
        }
        packets.load_state(SB6_CS_SHADER, ST6_CONSTANTS, program.constant_vectors(), self.arguments);
        if new_program {
            self.code(packets);
        }
        self.images(packets);
        self.start(packets);
        Ok(())
    }

    fn modes(&self, packets: &mut Packets, image_mode: u32) {
        packets.write(SP_CS_TSIZE, [TEXTURE_TABLE_SIZE]);
        packets.write(SP_CS_USIZE, [UAV_TABLE_SIZE]);
        self.shader_mode(packets, image_mode);
        packets.write(SP_PERFCTR_SHADER_MASK, [SP_PERFCTR_SHADER_MASK::CS.when(true)]);
        packets.write(TPL1_MODE_CNTL, [TPL1_MODE_CNTL::ISAMMODE.of(image_mode)]);
        packets.write(TPL1_DBG_ECO_CNTL, [a630::TPL1_DBG_ECO]);
        packets.wait_for_idle();
    }

    fn shader_mode(&self, packets: &mut Packets, image_mode: u32) {
        use SP_MODE_CNTL::{CONSTANT_DEMOTION_ENABLE, ISAMMODE};
        packets
            .write(SP_MODE_CNTL, [ISAMMODE.of(image_mode) | CONSTANT_DEMOTION_ENABLE.when(self.is_mesa())]);
    }

    fn range(&self, packets: &mut Packets) -> Result<()> {
        use SP_CS_NDRANGE_0::{KERNELDIM, LOCALSIZEX, LOCALSIZEY, LOCALSIZEZ};
        let (groups @ [x, y, z], size) = (self.groups, self.program.workgroup);
        let threads = |axis: usize| {
            groups[axis].checked_mul(size[axis]).ok_or_else(|| {
                Error::Invalid(format!(
                    "{groups:?} workgroups of {size:?} make over {} threads on an axis",
                    u32::MAX
                ))
            })
        };
        let shape = KERNELDIM.of(3)
            | LOCALSIZEX.of(size[0] - 1)
            | LOCALSIZEY.of(size[1] - 1)
            | LOCALSIZEZ.of(size[2] - 1);
        let (width, height, depth) = (threads(0)?, threads(1)?, threads(2)?);
        packets.write(
            SP_CS_NDRANGE_0,
            [shape, width, 0, height, 0, depth, 0, OPENCL_IDS, self.waves(), x, y, z],
        );
        Ok(())
    }

    /// The registers, shared memory, code and private memory of the program.
    fn resources(&self, packets: &mut Packets) {
        use SP_CS_CNTL_0::{BRANCHSTACK, FULLREGFOOTPRINT, HALFREGFOOTPRINT, MERGEDREGS, THREADSIZE};
        use SP_CS_PVT_MEM_SIZE::{PERWAVEMEMLAYOUT, TOTALPVTMEMSIZE};
        let shader = &self.program.shader;
        let registers = HALFREGFOOTPRINT.of(shader.half_registers)
            | FULLREGFOOTPRINT.of(shader.full_registers)
            | BRANCHSTACK.of(self.branch_stack())
            | THREADSIZE.when(shader.wave_size == WaveSize::Double)
            | MERGEDREGS.when(shader.merged_registers);
        // The field is one less than the size, except that 0 stands for the whole 32 KiB.
        let shared = SP_CS_CNTL_1::SHARED_SIZE
            .of((shader.shared_bytes.saturating_sub(1) / SHARED_UNIT).max(1))
            | SP_CS_CNTL_1::CONSTANTRAMMODE.of(CONSTLEN_256);
        let [code_low, code_high] = split(self.program.code.address());
        let (private, per_thread) = self.private_memory();
        let [private_low, private_high] = split(private);
        let per_core = TOTALPVTMEMSIZE.of(per_thread * a630::THREADS_PER_CORE)
            | PERWAVEMEMLAYOUT.when(shader.private_per_wave);
        let per_thread = SP_CS_PVT_MEM_PARAM::MEMSIZEPERITEM.of(per_thread);
        packets.write(
            SP_CS_CNTL_0,
            [
                registers,
                shared,
                0,
                shader.entry,
                code_low,
                code_high,
                per_thread,
                private_low,
                private_high,
                per_core,
            ],
        );
    }

    /// Preloads the code, and states its length and that of the constants.
    fn code(&self, packets: &mut Packets) {
        use SP_CS_CONST_CONFIG::{CONSTLEN, ENABLED};
        const NO_REGISTERS: u32 = u32::from_ne_bytes([NO_REGISTER as u8; 4]);
        let program = self.program;
        let preload = program.code_blocks.min(a630::INSTRUCTION_CACHE);
        packets.load_state(SB6_CS_SHADER, ST6_SHADER, preload, program.code.address());
        let constants = CONSTLEN.of(program.constant_vectors()) | ENABLED.when(true);
        packets.write(SP_REG_PROG_ID_0, [NO_REGISTERS, NO_REGISTERS, NO_REGISTERS, NO_REGISTER, constants]);
        let stack = self.private_memory().1 * a630::THREADS_PER_CORE;
        packets.write(SP_CS_PVT_MEM_STACK_OFFSET, [SP_CS_PVT_MEM_STACK_OFFSET::OFFSET.of(stack)]);
        packets.write(SP_CS_INSTR_SIZE, [program.code_blocks]);
    }

    fn images(&self, packets: &mut Packets) {
        use SP_CS_CONFIG::{ENABLED, NSAMP, NTEX, NUAV};
        let Program { samplers, textures, uavs, .. } = *self.program;
        let bind = |packets: &mut Packets, table: Table, block, kind, base| {
            if table.entries > 0 {
                let address = self.arguments + (table.start * size_of::<u32>()) as u64;
                packets.load_state(block, kind, table.entries, address);
                packets.write(base, split(address));
            }
        };
        bind(packets, samplers, SB6_CS_TEX, ST6_SHADER, SP_CS_SAMPLER_BASE);
        if samplers.entries > 0 {
            packets.write(TPL1_CS_BORDER_COLOR_BASE, split(self.fixed.border_color));
        }
        bind(packets, textures, SB6_CS_TEX, ST6_CONSTANTS, SP_CS_TEXMEMOBJ_BASE);
        bind(packets, uavs, SB6_CS_SHADER, ST6_UAV, SP_CS_UAV_BASE);
        let counts = NSAMP.of(samplers.entries) | NTEX.of(textures.entries) | NUAV.of(uavs.entries);
        packets.write(SP_CS_CONFIG, [ENABLED.when(true) | counts]);
    }

    fn start(&self, packets: &mut Packets) {
        use SP_CS_CONST_CONFIG_0::{LOCALIDREGID, WGIDCONSTID, WGOFFSETCONSTID, WGSIZECONSTID};
        // On a cache miss the GPU may bound a fetch by the fragment shader's length in its other register
        // context. Mesa sets that too, and rolls the context with an event (fd6_compute.cc).
        if self.program.code_blocks > a630::INSTRUCTION_CACHE {
            packets.write(SP_PS_INSTR_SIZE, [self.program.code_blocks]);
            packets.run(CP_EVENT_WRITE, [DEBUG_LABEL]);
        }
        // Like turnip, we never start an empty grid. A no-op keeps the room, for an update to fill.
        let [x, y, z] = self.groups;
        let unless_empty = |opcode| if self.groups.contains(&0) { CP_NOP } else { opcode };
        if self.is_mesa() {
            let (shader, or_none) =
                (&self.program.shader, |id: Option<u8>| id.map_or(NO_REGISTER, u32::from));
            let ids = WGIDCONSTID.of(or_none(shader.group_id_register))
                | WGSIZECONSTID.of(NO_REGISTER)
                | WGOFFSETCONSTID.of(NO_REGISTER)
                | LOCALIDREGID.of(or_none(shader.local_id_register));
            packets.write(SP_CS_CONST_CONFIG_0, [ids, self.waves()]);
            packets.run(unless_empty(CP_EXEC_CS), [0, x, y, z]);
        } else {
            packets.run(unless_empty(CP_RUN_OPENCL), [0]);
        }
    }

    /// tinygrad gives a kernel twice its depth. Mesa gives it the next even number, which we follow where
    /// more would leave room for fewer waves than a workgroup may have.
    fn branch_stack(&self) -> u32 {
        let depth = self.program.shader.branch_stack;
        match self.is_mesa() {
            true => (2 * depth).min(a630::FREE_BRANCH_STACK).max(depth.next_multiple_of(2)),
            false => 2 * depth,
        }
    }

    fn waves(&self) -> u32 {
        use SP_CS_WGE_CNTL::{LINEARLOCALIDREGID, THREADSIZE};
        LINEARLOCALIDREGID.of(NO_REGISTER)
            | THREADSIZE.when(self.program.shader.wave_size == WaveSize::Double)
    }

    /// Its address and the bytes of each thread, or zeros.
    fn private_memory(&self) -> (u64, u32) {
        self.program.private.as_ref().map_or((0, 0), |private| (private.memory.address(), private.per_thread))
    }

    fn is_mesa(&self) -> bool {
        self.program.shader.compiler == Compiler::Mesa
    }
}
