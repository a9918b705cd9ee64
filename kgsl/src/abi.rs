//! The part of Linux's `msm_kgsl.h` that this crate uses, for 64-bit processes.
//!
//! Pointers are integers here, and padding is spelled out, so that every structure is plain bytes.
//! [`LAYOUTS`] and [`constants`] list the declarations, for comparison with a real header.

#![allow(missing_docs, reason = "the names are the header's")]

use std::marker::PhantomData;

use bitflags::{Flags, bitflags};
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// The unit of allocations, of imports and of `mmap` offsets.
pub const PAGE_SIZE: usize = 4096;
/// The most words of one indirect buffer.
pub const MAX_IB_WORDS: usize = 0xf_ffff;
/// The most records of one `GPUOBJ_SYNC`.
pub const MAX_SYNC_OBJECTS: usize = 128;

/// A structure as this crate lays it out.
#[derive(Debug)]
pub struct Layout {
    pub name: &'static str,
    pub size: usize,
    pub align: usize,
    /// The name, offset and size of each field. Padding has a name that starts with `_`.
    pub fields: &'static [(&'static str, usize, usize)],
}

/// A request whose argument is a `T`.
#[derive(Debug, Clone, Copy)]
pub struct Ioctl<T> {
    pub name: &'static str,
    pub request: u32,
    argument: PhantomData<T>,
}

macro_rules! structures {
    ($($name:ident = $c_name:ident, $size:literal bytes { $($field:ident: $type:ty),* $(,)? })*) => {
        $(
            #[derive(Debug, Clone, Copy, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
            #[repr(C)]
            pub struct $name { $(pub $field: $type),* }
            const _: () = assert!(size_of::<$name>() == $size);
        )*
        pub const LAYOUTS: &[Layout] = &[$(Layout {
            name: stringify!($c_name),
            size: size_of::<$name>(),
            align: align_of::<$name>(),
            fields: &[$((stringify!($field), std::mem::offset_of!($name, $field), size_of::<$type>())),*],
        }),*];
    };
}

macro_rules! ioctls {
    ($($name:ident = $code:ident($number:literal, $type:ty);)*) => {
        $(pub const $name: Ioctl<$type> = Ioctl {
            name: stringify!($name),
            request: nix::$code!(IOC_TYPE, $number, size_of::<$type>()) as u32,
            argument: PhantomData,
        };)*
        const REQUESTS: &[(&str, u32)] = &[$(($name.name, $name.request)),*];
    };
}

macro_rules! numbers {
    ($($name:ident = $value:literal;)*) => {
        $(pub const $name: u32 = $value;)*
        const NUMBERS: &[(&str, u32)] = &[$((stringify!($name), $name)),*];
    };
}

structures! {
    DeviceInfo = kgsl_devinfo, 40 bytes {
        device_id: u32, chip_id: u32, mmu_enabled: u32, _pad0: u32,
        gmem_gpubaseaddr: u64, gpu_id: u32, _pad1: u32, gmem_sizebytes: u64,
    }
    Property = kgsl_device_getproperty, 24 bytes { type_: u32, _pad: u32, value: u64, sizebytes: u64 }
    Constraint = kgsl_device_constraint, 24 bytes { type_: u32, context_id: u32, data: u64, size: u64 }
    ContextCreate = kgsl_drawctxt_create, 8 bytes { flags: u32, drawctxt_id: u32 }
    ContextDestroy = kgsl_drawctxt_destroy, 4 bytes { drawctxt_id: u32 }
    WaitTimestamp = kgsl_device_waittimestamp_ctxtid, 12 bytes { context_id: u32, timestamp: u32, timeout: u32 }
    ReadTimestamp = kgsl_cmdstream_readtimestamp_ctxtid, 12 bytes { context_id: u32, type_: u32, timestamp: u32 }
    MapUserMemory = kgsl_map_user_mem, 48 bytes {
        fd: i32, _pad: u32, gpuaddr: u64, len: u64, offset: u64, hostptr: u64, memtype: u32, flags: u32,
    }
    AddressFree = kgsl_sharedmem_free, 8 bytes { gpuaddr: u64 }
    AddressFreeOnTimestamp = kgsl_cmdstream_freememontimestamp_ctxtid, 24 bytes {
        context_id: u32, _pad: u32, gpuaddr: u64, type_: u32, timestamp: u32,
    }
    ObjectAlloc = kgsl_gpuobj_alloc, 48 bytes {
        size: u64, flags: u64, va_len: u64, mmapsize: u64, id: u32, metadata_len: u32, metadata: u64,
    }
    ObjectFree = kgsl_gpuobj_free, 32 bytes { flags: u64, priv_: u64, id: u32, type_: u32, len: u32, _pad: u32 }
    TimestampEvent = kgsl_gpu_event_timestamp, 8 bytes { context_id: u32, timestamp: u32 }
    ObjectInfo = kgsl_gpuobj_info, 48 bytes {
        gpuaddr: u64, flags: u64, size: u64, va_len: u64, va_addr: u64, id: u32, _pad: u32,
    }
    ObjectImport = kgsl_gpuobj_import, 32 bytes { priv_: u64, priv_len: u64, flags: u64, type_: u32, id: u32 }
    ImportDmaBuf = kgsl_gpuobj_import_dma_buf, 4 bytes { fd: i32 }
    ObjectSync = kgsl_gpuobj_sync, 16 bytes { objs: u64, obj_len: u32, count: u32 }
    SyncRange = kgsl_gpuobj_sync_obj, 24 bytes { offset: u64, length: u64, id: u32, op: u32 }
    CommandObject = kgsl_command_object, 32 bytes { offset: u64, gpuaddr: u64, size: u64, flags: u32, id: u32 }
    GpuCommand = kgsl_gpu_command, 64 bytes {
        flags: u64, cmdlist: u64, cmdsize: u32, numcmds: u32, objlist: u64, objsize: u32, numobjs: u32,
        synclist: u64, syncsize: u32, numsyncs: u32, context_id: u32, timestamp: u32,
    }
}

ioctls! {
    DEVICE_GETPROPERTY = request_code_readwrite(0x02, Property);
    DEVICE_WAITTIMESTAMP_CTXTID = request_code_write(0x07, WaitTimestamp);
    DRAWCTXT_CREATE = request_code_readwrite(0x13, ContextCreate);
    DRAWCTXT_DESTROY = request_code_write(0x14, ContextDestroy);
    MAP_USER_MEM = request_code_readwrite(0x15, MapUserMemory);
    CMDSTREAM_READTIMESTAMP_CTXTID = request_code_readwrite(0x16, ReadTimestamp);
    CMDSTREAM_FREEMEMONTIMESTAMP_CTXTID = request_code_write(0x17, AddressFreeOnTimestamp);
    SHAREDMEM_FREE = request_code_write(0x21, AddressFree);
    SETPROPERTY = request_code_write(0x32, Property);
    GPUOBJ_ALLOC = request_code_readwrite(0x45, ObjectAlloc);
    GPUOBJ_FREE = request_code_write(0x46, ObjectFree);
    GPUOBJ_INFO = request_code_readwrite(0x47, ObjectInfo);
    GPUOBJ_IMPORT = request_code_readwrite(0x48, ObjectImport);
    GPUOBJ_SYNC = request_code_write(0x49, ObjectSync);
    GPU_COMMAND = request_code_readwrite(0x4a, GpuCommand);
}

numbers! {
    IOC_TYPE = 0x09;
    PROP_DEVICE_INFO = 0x01;
    PROP_GPU_RESET_STAT = 0x09;
    PROP_PWR_CONSTRAINT = 0x12;
    CONSTRAINT_PWRLEVEL = 1;
    CONSTRAINT_PWR_MIN = 0;
    CONSTRAINT_PWR_MAX = 1;
    CONTEXT_PRIORITY_SHIFT = 12;
    CONTEXT_PREEMPT_STYLE_SHIFT = 25;
    CONTEXT_PREEMPT_STYLE_FINEGRAIN = 2;
    CTX_STAT_NO_ERROR = 0;
    CTX_STAT_GUILTY_CONTEXT_RESET_EXT = 1;
    CTX_STAT_INNOCENT_CONTEXT_RESET_EXT = 2;
    TIMESTAMP_CONSUMED = 1;
    TIMESTAMP_RETIRED = 2;
    TIMESTAMP_QUEUED = 3;
    MEMALIGN_SHIFT = 16;
    CACHEMODE_SHIFT = 26;
    CACHEMODE_MASK = 0x0c00_0000;
    CACHEMODE_WRITECOMBINE = 0;
    CACHEMODE_UNCACHED = 1;
    CACHEMODE_WRITETHROUGH = 2;
    CACHEMODE_WRITEBACK = 3;
    GPUMEM_CACHE_CLEAN = 1;
    GPUMEM_CACHE_INV = 2;
    GPUMEM_CACHE_FLUSH = 3;
    GPUMEM_CACHE_RANGE = 0x8000_0000;
    USER_MEM_TYPE_ADDR = 2;
    USER_MEM_TYPE_DMABUF = 3;
    GPUOBJ_FREE_ON_EVENT = 1;
    GPU_EVENT_TIMESTAMP = 1;
    CMDLIST_IB = 1;
}

bitflags! {
    /// `KGSL_CONTEXT_*`. The priority and the style of preemption are fields of the same word.
    #[derive(Debug, Clone, Copy, PartialEq, Eq)]
    pub struct ContextFlags: u32 {
        const NO_GMEM_ALLOC = 0x2;
        const PREAMBLE = 0x10;
        const USER_GENERATED_TS = 0x80;
        const NO_FAULT_TOLERANCE = 0x200;
        const PWR_CONSTRAINT = 0x800;
    }

    /// `KGSL_MEMFLAGS_*`. The alignment and the cache mode are fields of the same word.
    #[derive(Debug, Clone, Copy, PartialEq, Eq)]
    pub struct MemoryFlags: u32 {
        const GPUREADONLY = 1 << 24;
        const USE_CPU_MAP = 1 << 28;
    }
}

/// Every request, number and flag above, under its name in the header.
pub fn constants() -> impl Iterator<Item = (String, u32)> {
    fn flags<F: Flags<Bits = u32>>(prefix: &str) -> impl Iterator<Item = (String, u32)> {
        F::FLAGS.iter().map(move |flag| (format!("{prefix}{}", flag.name()), flag.value().bits()))
    }
    let requests = REQUESTS.iter().map(|(name, value)| (format!("IOCTL_KGSL_{name}"), *value));
    let numbers = NUMBERS.iter().map(|(name, value)| (format!("KGSL_{name}"), *value));
    requests
        .chain(numbers)
        .chain(flags::<ContextFlags>("KGSL_CONTEXT_"))
        .chain(flags::<MemoryFlags>("KGSL_MEMFLAGS_"))
}
