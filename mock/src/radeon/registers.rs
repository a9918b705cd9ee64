//! The registers that the mock acts on or checks, under their names in AMD's headers, and their values.
//!
//! The offsets are those of Linux's `include/asic_reg`. Any other register only keeps what is written to it.
#![allow(non_camel_case_types, clippy::upper_case_acronyms)]

use std::collections::HashMap;
use std::fmt;

use super::chip::{GC, MMHUB, MP, NBIO, OSSSYS};
use super::rules::BAD_SETTING;
use crate::Complaint;

/// Declares an enum of registers. Each has one address, or several of which `variant` picks one.
macro_rules! registers {
    ($kind:ident { $($name:ident = $($address:expr),+;)* }) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub enum $kind { $($name),* }

        impl $kind {
            const ALL: &[Self] = &[$(Self::$name),*];

            fn address(self, variant: usize) -> u32 {
                let addresses: &[u32] = match self { $(Self::$name => &[$($address),+]),* };
                addresses[variant % addresses.len()]
            }
        }
    };
}

// Where there are two addresses, they are those of gfx11 and gfx12.
registers!(Reg {
    MM_INDEX = 0x0;
    MM_DATA = 0x1;
    MM_INDEX_HI = 0x6;
    RSMU_INDEX = NBIO[1];
    RSMU_DATA = NBIO[1] + 0x1;
    RCC_DOORBELL_APER_EN = NBIO[2] + 0xC0;
    RCC_CONFIG_MEMSIZE = NBIO[2] + 0xC3;
    REMAP_HDP_MEM_FLUSH_CNTL = NBIO[2] + 0x12D;
    S2A_DOORBELL_ENTRY_0_CTRL = NBIO[3] + 0x4F_7640, NBIO[2] + 0x1CB;
    S2A_DOORBELL_ENTRY_2_CTRL = NBIO[3] + 0x4F_7642, NBIO[2] + 0x1CD;
    S2A_DOORBELL_ENTRY_3_CTRL = NBIO[3] + 0x4F_7643, NBIO[2] + 0x1CE;
    RCC_DEV0_EPF2_STRAP2 = NBIO[5] + 0xD102;

    IH_RB_CNTL = OSSSYS[0] + 0x80;
    IH_RB_BASE = OSSSYS[0] + 0x81, OSSSYS[0] + 0x83;
    IH_RB_BASE_HI = OSSSYS[0] + 0x82, OSSSYS[0] + 0x84;
    IH_RB_RPTR = OSSSYS[0] + 0x83, OSSSYS[0] + 0x81;
    IH_RB_WPTR = OSSSYS[0] + 0x84, OSSSYS[0] + 0x82;

    MP0_C2PMSG_35 = MP[0] + 0x63;
    MP0_C2PMSG_36 = MP[0] + 0x64;
    MP0_C2PMSG_64 = MP[0] + 0x80;
    MP0_C2PMSG_67 = MP[0] + 0x83;
    MP0_C2PMSG_69 = MP[0] + 0x85;
    MP0_C2PMSG_70 = MP[0] + 0x86;
    MP0_C2PMSG_71 = MP[0] + 0x87;
    MP0_C2PMSG_81 = MP[0] + 0x91;
    MP1_C2PMSG_54 = MP[0] + 0x276;
    MP1_C2PMSG_66 = MP[0] + 0x282;
    MP1_C2PMSG_75 = MP[0] + 0x28B;
    MP1_C2PMSG_82 = MP[0] + 0x292;
    MP1_C2PMSG_90 = MP[0] + 0x29A;

    MMMC_VM_FB_LOCATION_BASE = MMHUB[0] + 0x8EC, MMHUB[0] + 0x554;
    MMMC_VM_FB_LOCATION_TOP = MMHUB[0] + 0x8ED, MMHUB[0] + 0x555;
    MMVM_INVALIDATE_ENG17_SEM = MMHUB[0] + 0x762, MMHUB[0] + 0x586;

    SDMA0_UTCL1_CNTL = GC[0] + 0x3C, GC[0] + 0x35;
    SDMA0_UTCL1_PAGE = GC[0] + 0x3F, GC[0] + 0x38;
    SDMA0_QUEUE0_RB_CNTL = GC[0] + 0x80;
    SDMA0_QUEUE0_RB_BASE = GC[0] + 0x81;
    SDMA0_QUEUE0_RB_BASE_HI = GC[0] + 0x82;
    SDMA0_QUEUE0_RB_RPTR = GC[0] + 0x83;
    SDMA0_QUEUE0_RB_RPTR_HI = GC[0] + 0x84;
    SDMA0_QUEUE0_RB_WPTR = GC[0] + 0x85;
    SDMA0_QUEUE0_RB_WPTR_HI = GC[0] + 0x86;
    SDMA0_QUEUE0_RB_RPTR_ADDR_HI = GC[0] + 0x88;
    SDMA0_QUEUE0_RB_RPTR_ADDR_LO = GC[0] + 0x89, GC[0] + 0x87;
    SDMA0_QUEUE0_IB_CNTL = GC[0] + 0x8A, GC[0] + 0x89;
    SDMA0_QUEUE0_DOORBELL = GC[0] + 0x92, GC[0] + 0x8F;
    SDMA0_QUEUE0_DOORBELL_OFFSET = GC[0] + 0xAB, GC[0] + 0x91;
    SDMA0_QUEUE0_RB_WPTR_POLL_ADDR_HI = GC[0] + 0xB2, GC[0] + 0x99;
    SDMA0_QUEUE0_RB_WPTR_POLL_ADDR_LO = GC[0] + 0xB3, GC[0] + 0x98;
    SDMA0_QUEUE0_MINOR_PTR_UPDATE = GC[0] + 0xB5, GC[0] + 0x9B;
    SDMA0_MCU_CNTL = GC[1] + 0x589A, GC[1] + 0x588E;

    GRBM_SOFT_RESET = GC[0] + 0xDA8;
    CP_STAT = GC[0] + 0xF40;
    GCVM_L2_PROTECTION_FAULT_CNTL = GC[0] + 0x15C4, GC[0] + 0x15CC;
    GCVM_L2_PROTECTION_FAULT_STATUS = GC[0] + 0x15C8, GC[0] + 0x15D0;
    GCVM_L2_PROTECTION_FAULT_ADDR_LO32 = GC[0] + 0x15C9, GC[0] + 0x15D2;
    GCVM_L2_PROTECTION_FAULT_ADDR_HI32 = GC[0] + 0x15CA, GC[0] + 0x15D3;
    CP_MEC_DOORBELL_RANGE_LOWER = GC[0] + 0x1DFC;
    CP_MEC_DOORBELL_RANGE_UPPER = GC[0] + 0x1DFD;
    CP_PFP_PRGRM_CNTR_START = GC[0] + 0x1E44;
    CP_ME_PRGRM_CNTR_START = GC[0] + 0x1E45;
    CP_PFP_PRGRM_CNTR_START_HI = GC[0] + 0x1E59;
    CP_ME_PRGRM_CNTR_START_HI = GC[0] + 0x1E79;
    CP_MQD_BASE_ADDR = GC[0] + 0x1FA9;
    CP_MQD_BASE_ADDR_HI = GC[0] + 0x1FAA;
    CP_HQD_ACTIVE = GC[0] + 0x1FAB;
    CP_HQD_VMID = GC[0] + 0x1FAC;
    CP_HQD_PQ_BASE = GC[0] + 0x1FB1;
    CP_HQD_PQ_BASE_HI = GC[0] + 0x1FB2;
    CP_HQD_PQ_RPTR = GC[0] + 0x1FB3;
    CP_HQD_PQ_RPTR_REPORT_ADDR = GC[0] + 0x1FB4;
    CP_HQD_PQ_RPTR_REPORT_ADDR_HI = GC[0] + 0x1FB5;
    CP_HQD_PQ_WPTR_POLL_ADDR = GC[0] + 0x1FB6;
    CP_HQD_PQ_WPTR_POLL_ADDR_HI = GC[0] + 0x1FB7;
    CP_HQD_PQ_DOORBELL_CONTROL = GC[0] + 0x1FB8;
    CP_HQD_PQ_CONTROL = GC[0] + 0x1FBA;
    CP_HQD_DEQUEUE_REQUEST = GC[0] + 0x1FC1;
    CP_HQD_EOP_BASE_ADDR = GC[0] + 0x1FCE;
    CP_HQD_EOP_BASE_ADDR_HI = GC[0] + 0x1FCF;
    CP_HQD_EOP_CONTROL = GC[0] + 0x1FD0;
    CP_HQD_AQL_CONTROL = GC[0] + 0x1FDE;
    CP_HQD_PQ_WPTR_LO = GC[0] + 0x1FDF;
    CP_HQD_PQ_WPTR_HI = GC[0] + 0x1FE0;
    GRBM_GFX_CNTL = GC[1] + 0x900;
    RLC_SAFE_MODE = GC[1] + 0x980;
    SH_MEM_BASES = GC[1] + 0x9E3;
    SH_MEM_CONFIG = GC[1] + 0x9E4;
    TCP_CNTL = GC[1] + 0x19A2;
    SCRATCH_REG6 = GC[1] + 0x2046;
    SCRATCH_REG7 = GC[1] + 0x2047;
    CP_MEC_RS64_PRGRM_CNTR_START = GC[1] + 0x2900;
    CP_MEC_RS64_CNTL = GC[1] + 0x2904;
    CP_MEC_RS64_PRGRM_CNTR_START_HI = GC[1] + 0x2938;
    RLC_CNTL = GC[1] + 0x4C00;
    RLC_CGTT_MGCG_OVERRIDE = GC[1] + 0x4C48;
    RLC_CGCG_CGLS_CTRL = GC[1] + 0x4C49;
    RLC_SRM_CNTL = GC[1] + 0x4C80;
    RLC_RLCS_BOOTLOAD_STATUS = GC[1] + 0x4E82, GC[1] + 0x4E7C;
});

// Offsets in the MM hub of gfx11 and gfx12, then in the GC hub of both.
registers!(HubReg {
    MC_VM_SYSTEM_APERTURE_DEFAULT_ADDR_LSB = 0x8D8, 0x4C8, 0x15A8, 0x15A8;
    MC_VM_AGP_TOP = 0x8EE, 0x556, 0x167A, 0x1616;
    MC_VM_AGP_BOT = 0x8EF, 0x557, 0x167B, 0x1617;
    MC_VM_SYSTEM_APERTURE_LOW_ADDR = 0x8F1, 0x559, 0x167D, 0x1619;
    MC_VM_SYSTEM_APERTURE_HIGH_ADDR = 0x8F2, 0x55A, 0x167E, 0x161A;
    MC_VM_MX_L1_TLB_CNTL = 0x8F3, 0x55B, 0x167F, 0x161B;
    VM_L2_CNTL = 0x700, 0x4E4, 0x15BC, 0x15C4;
    VM_L2_CNTL2 = 0x701, 0x4E5, 0x15BD, 0x15C5;
    VM_L2_PROTECTION_FAULT_DEFAULT_ADDR_LO32 = 0x70F, 0x4F4, 0x15CB, 0x15D4;
    VM_CONTEXT0_CNTL = 0x740, 0x564, 0x1688, 0x1624;
    VM_INVALIDATE_ENG17_REQ = 0x774, 0x598, 0x16BC, 0x1658;
    VM_INVALIDATE_ENG17_ACK = 0x786, 0x5AA, 0x16CE, 0x166A;
    VM_INVALIDATE_ENG17_ADDR_RANGE_LO32 = 0x7A9, 0x5CD, 0x16F1, 0x168D;
    VM_INVALIDATE_ENG17_ADDR_RANGE_HI32 = 0x7AA, 0x5CE, 0x16F2, 0x168E;
    VM_CONTEXT0_PAGE_TABLE_BASE_ADDR_LO32 = 0x7AB, 0x5CF, 0x16F3, 0x168F;
    VM_CONTEXT0_PAGE_TABLE_BASE_ADDR_HI32 = 0x7AC, 0x5D0, 0x16F4, 0x1690;
    VM_CONTEXT0_PAGE_TABLE_START_ADDR_LO32 = 0x7CB, 0x5EF, 0x1713, 0x16AF;
    VM_CONTEXT0_PAGE_TABLE_START_ADDR_HI32 = 0x7CC, 0x5F0, 0x1714, 0x16B0;
    VM_CONTEXT0_PAGE_TABLE_END_ADDR_LO32 = 0x7EB, 0x60F, 0x1733, 0x16CF;
    VM_CONTEXT0_PAGE_TABLE_END_ADDR_HI32 = 0x7EC, 0x610, 0x1734, 0x16D0;
});

/// A memory hub. The PSP translates through MM; the queues and kernels through GC.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Hub {
    MM,
    GC,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Name {
    Plain(Reg),
    OfHub(Hub, HubReg),
}

impl From<Reg> for Name {
    fn from(register: Reg) -> Self {
        Self::Plain(register)
    }
}

impl From<(Hub, HubReg)> for Name {
    fn from((hub, register): (Hub, HubReg)) -> Self {
        Self::OfHub(hub, register)
    }
}

impl fmt::Display for Name {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Plain(register) => write!(formatter, "{register:?}"),
            Self::OfHub(hub, register) => write!(formatter, "{hub:?}{register:?}"),
        }
    }
}

/// What a block needs of a register: that it was written, and that the bits of a mask have a value.
pub type Setting<R> = (R, u32, u32);

/// `GRBM_GFX_CNTL` for the one compute queue that is modelled: ME 1, pipe 0, queue 0, VMID 0.
pub const COMPUTE_QUEUE: u32 = 1 << 2;
const PIPE_BITS: u32 = 0x00F;
const VMID_BITS: u32 = 0x0F0;
const QUEUE_BITS: u32 = 0x70F;

/// The values written since the last reset. Some registers exist once for each pipe, queue or VMID.
pub struct Registers {
    generation: usize,
    names: HashMap<u32, Name>,
    values: HashMap<(u32, u32), u32>,
}

impl Registers {
    pub fn new(gfx12: bool) -> Self {
        let mut registers = Self { generation: gfx12.into(), names: HashMap::new(), values: HashMap::new() };
        let of_hubs = HubReg::ALL.iter().flat_map(|&of| [Hub::MM, Hub::GC].map(|hub| Name::OfHub(hub, of)));
        let names = Reg::ALL.iter().map(|&register| register.into()).chain(of_hubs);
        registers.names = names.map(|name| (registers.address(name), name)).collect();
        registers
    }

    pub fn name(&self, address: u32) -> Option<Name> {
        self.names.get(&address).copied()
    }

    pub fn address(&self, name: impl Into<Name>) -> u32 {
        match name.into() {
            Name::Plain(register) => register.address(self.generation),
            Name::OfHub(Hub::MM, register) => MMHUB[0] + register.address(self.generation),
            Name::OfHub(Hub::GC, register) => GC[0] + register.address(2 + self.generation),
        }
    }

    /// Reads as the host does, in the bank that it has selected.
    pub fn load(&self, address: u32) -> Option<u32> {
        self.values.get(&self.key(address, self.get(Reg::GRBM_GFX_CNTL))).copied()
    }

    /// Writes as the host does, in the bank that it has selected.
    pub fn store(&mut self, address: u32, value: u32) {
        self.values.insert(self.key(address, self.get(Reg::GRBM_GFX_CNTL)), value);
    }

    /// Whether `address` is one of the registers that describe a compute queue.
    pub fn is_of_queue(&self, address: u32) -> bool {
        (self.address(Reg::CP_MQD_BASE_ADDR)..=self.address(Reg::CP_HQD_PQ_WPTR_HI)).contains(&address)
    }

    pub fn compute_queue_selected(&self) -> bool {
        self.get(Reg::GRBM_GFX_CNTL) & QUEUE_BITS == COMPUTE_QUEUE
    }

    /// The value as the compute queue sees it, if there is one.
    pub fn written(&self, name: impl Into<Name>) -> Option<u32> {
        self.values.get(&self.key(self.address(name), COMPUTE_QUEUE)).copied()
    }

    pub fn get(&self, name: impl Into<Name>) -> u32 {
        self.written(name).unwrap_or(0)
    }

    pub fn set(&mut self, name: impl Into<Name>, value: u32) {
        self.values.insert(self.key(self.address(name), COMPUTE_QUEUE), value);
    }

    /// A 64-bit value that `user` needs, from two registers.
    pub fn pair<R: Into<Name>>(&self, user: &str, low: R, high: R) -> Result<u64, Complaint> {
        Ok(u64::from(self.needed(user, low.into())?) | u64::from(self.needed(user, high.into())?) << 32)
    }

    pub fn require<R: Into<Name>>(
        &self,
        user: &str,
        settings: impl IntoIterator<Item = Setting<R>>,
    ) -> Result<(), Complaint> {
        for (register, mask, wanted) in settings {
            let name = register.into();
            let value = self.needed(user, name)?;
            if value & mask != wanted {
                return Err(BAD_SETTING.broken(format!(
                    "{name} is {value:#x}, but {user} needs bits {mask:#x} to be {wanted:#x}"
                )));
            }
        }
        Ok(())
    }

    fn needed(&self, user: &str, name: Name) -> Result<u32, Complaint> {
        self.written(name).ok_or_else(|| BAD_SETTING.broken(format!("{user} needs {name}, which is not set")))
    }

    fn key(&self, address: u32, selection: u32) -> (u32, u32) {
        let is = |registers: [Reg; 2]| registers.iter().any(|&register| self.address(register) == address);
        let bank_bits = match () {
            () if self.is_of_queue(address) => QUEUE_BITS,
            () if is([Reg::SH_MEM_BASES, Reg::SH_MEM_CONFIG]) => VMID_BITS,
            () if is([Reg::CP_MEC_RS64_PRGRM_CNTR_START, Reg::CP_MEC_RS64_PRGRM_CNTR_START_HI]) => PIPE_BITS,
            () => 0,
        };
        (address, selection & bank_bits)
    }
}
