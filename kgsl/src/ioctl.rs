//! One method for each request that this crate makes.
//!
//! All of them go through [`Kgsl::call`], which is sound when the pointers in the argument are. Each
//! takes its pointers from locals or borrows that outlive the call, and gives their true sizes.

#![allow(unsafe_code)]

use std::os::fd::{AsRawFd, BorrowedFd};
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicU64, Ordering};

use zerocopy::{FromBytes, IntoBytes};

use crate::abi::{self, CommandObject, Ioctl, TimestampEvent};
use crate::{Error, Result, System};

/// How the kernel knows a piece of memory.
#[derive(Debug, Clone, Copy)]
pub enum Handle {
    Id(u32),
    /// `MAP_USER_MEM` returns no id.
    Address(u64),
}

/// An open device.
pub struct Kgsl {
    pub system: Box<dyn System>,
    calls: AtomicU64,
}

impl Kgsl {
    pub fn new(system: Box<dyn System>) -> Self {
        Self { system, calls: AtomicU64::new(0) }
    }

    /// The number of ioctls so far.
    pub fn calls(&self) -> u64 {
        self.calls.load(Ordering::Relaxed)
    }

    /// `DEVICE_GETPROPERTY` of `DEVICE_INFO`.
    pub fn chip_id(&self) -> Result<u32> {
        self.property(abi::PROP_DEVICE_INFO, abi::DeviceInfo::default()).map(|info| info.chip_id)
    }

    /// `DEVICE_GETPROPERTY` of `GPU_RESET_STAT`, which also clears the status.
    pub fn reset_status(&self, context_id: u32) -> Result<u32> {
        self.property(abi::PROP_GPU_RESET_STAT, context_id)
    }

    /// `SETPROPERTY` of `PWR_CONSTRAINT`.
    pub fn set_power_level(&self, context_id: u32, level: u32) -> Result<()> {
        let (data, size) = pointer_and_size(&level);
        let constraint = abi::Constraint { type_: abi::CONSTRAINT_PWRLEVEL, context_id, data, size };
        let (value, sizebytes) = pointer_and_size(&constraint);
        let property = abi::Property { type_: abi::PROP_PWR_CONSTRAINT, value, sizebytes, _pad: 0 };
        // SAFETY: the kernel reads `constraint` and `level`, and keeps neither pointer.
        unsafe { self.call(abi::SETPROPERTY, property) }.map(drop)
    }

    /// `DRAWCTXT_CREATE`.
    pub fn create_context(&self, flags: u32) -> Result<u32> {
        // SAFETY: the argument holds no pointer.
        let created =
            unsafe { self.call(abi::DRAWCTXT_CREATE, abi::ContextCreate { flags, drawctxt_id: 0 }) }?;
        Ok(created.drawctxt_id)
    }

    /// `DRAWCTXT_DESTROY`.
    pub fn destroy_context(&self, drawctxt_id: u32) -> Result<()> {
        // SAFETY: the argument holds no pointer.
        unsafe { self.call(abi::DRAWCTXT_DESTROY, abi::ContextDestroy { drawctxt_id }) }.map(drop)
    }

    /// `GPU_COMMAND`.
    pub fn submit(&self, context_id: u32, buffers: &[CommandObject]) -> Result<()> {
        let command = abi::GpuCommand {
            cmdlist: pointer_and_size(buffers).0,
            cmdsize: size_of::<CommandObject>() as u32,
            numcmds: buffers.len() as u32,
            context_id,
            ..Default::default()
        };
        // SAFETY: the kernel copies the list. The GPU reads what that names through its own page table.
        unsafe { self.call(abi::GPU_COMMAND, command) }.map(drop)
    }

    /// `DEVICE_WAITTIMESTAMP_CTXTID`. The kernel takes 0 and anything above `i32::MAX` as forever, so
    /// the milliseconds are brought between the two.
    pub fn wait(&self, context_id: u32, timestamp: u32, milliseconds: u128) -> Result<()> {
        let timeout = milliseconds.clamp(1, i32::MAX as u128) as u32;
        let wait = abi::WaitTimestamp { context_id, timestamp, timeout };
        // SAFETY: the argument holds no pointer.
        unsafe { self.call(abi::DEVICE_WAITTIMESTAMP_CTXTID, wait) }.map(drop)
    }

    /// `CMDSTREAM_READTIMESTAMP_CTXTID` of the last submission that was queued.
    pub fn queued_timestamp(&self, context_id: u32) -> Result<u32> {
        let read = abi::ReadTimestamp { context_id, type_: abi::TIMESTAMP_QUEUED, timestamp: 0 };
        // SAFETY: the argument holds no pointer.
        unsafe { self.call(abi::CMDSTREAM_READTIMESTAMP_CTXTID, read) }.map(|read| read.timestamp)
    }

    /// `GPUOBJ_ALLOC`.
    pub fn allocate(&self, size: u64, flags: u32) -> Result<abi::ObjectAlloc> {
        let request = abi::ObjectAlloc { size, flags: flags.into(), mmapsize: size, ..Default::default() };
        // SAFETY: the only pointer, to metadata, is null and of no length.
        unsafe { self.call(abi::GPUOBJ_ALLOC, request) }
    }

    /// `GPUOBJ_INFO`.
    pub fn object_info(&self, id: u32) -> Result<abi::ObjectInfo> {
        // SAFETY: the argument holds no pointer.
        unsafe { self.call(abi::GPUOBJ_INFO, abi::ObjectInfo { id, ..Default::default() }) }
    }

    /// `GPUOBJ_IMPORT` of a dma-buf. Returns its id.
    pub fn import_dma_buf(&self, file: BorrowedFd<'_>) -> Result<u32> {
        let buffer = abi::ImportDmaBuf { fd: file.as_raw_fd() };
        let (priv_, priv_len) = pointer_and_size(&buffer);
        let import = abi::ObjectImport { priv_, priv_len, type_: abi::USER_MEM_TYPE_DMABUF, flags: 0, id: 0 };
        // SAFETY: the kernel reads `buffer`, and takes a reference of its own to the file.
        unsafe { self.call(abi::GPUOBJ_IMPORT, import) }.map(|import| import.id)
    }

    /// `MAP_USER_MEM`. Returns the GPU address.
    ///
    /// # Safety
    ///
    /// The GPU may write `bytes` until that address is freed, so they must hold no Rust object.
    pub unsafe fn import_host(&self, bytes: NonNull<[u8]>) -> Result<u64> {
        let import = abi::MapUserMemory {
            hostptr: bytes.as_ptr().expose_provenance() as u64,
            len: bytes.len() as u64,
            memtype: abi::USER_MEM_TYPE_ADDR,
            ..Default::default()
        };
        // SAFETY: the caller lends the bytes for as long as the kernel keeps them.
        unsafe { self.call(abi::MAP_USER_MEM, import) }.map(|import| import.gpuaddr)
    }

    /// `GPUOBJ_SYNC`.
    pub fn sync(&self, ranges: &[abi::SyncRange]) -> Result<()> {
        let (objs, obj_len) = (pointer_and_size(ranges).0, size_of::<abi::SyncRange>() as u32);
        // SAFETY: the kernel copies the list, and touches only the objects that it names.
        unsafe { self.call(abi::GPUOBJ_SYNC, abi::ObjectSync { objs, obj_len, count: ranges.len() as u32 }) }
            .map(drop)
    }

    /// `GPUOBJ_FREE` or `SHAREDMEM_FREE`. Neither waits for the GPU.
    pub fn free(&self, handle: Handle) -> Result<()> {
        // SAFETY: the arguments hold no pointer.
        unsafe {
            match handle {
                Handle::Id(id) => {
                    self.call(abi::GPUOBJ_FREE, abi::ObjectFree { id, ..Default::default() }).map(drop)
                }
                Handle::Address(gpuaddr) => {
                    self.call(abi::SHAREDMEM_FREE, abi::AddressFree { gpuaddr }).map(drop)
                }
            }
        }
    }

    /// `GPUOBJ_FREE` or `CMDSTREAM_FREEMEMONTIMESTAMP_CTXTID`, to take effect when a submission retires.
    pub fn free_after(&self, handle: Handle, event: TimestampEvent) -> Result<()> {
        match handle {
            Handle::Id(id) => {
                let (priv_, len) = pointer_and_size(&event);
                let (flags, type_) = (abi::GPUOBJ_FREE_ON_EVENT.into(), abi::GPU_EVENT_TIMESTAMP);
                let free = abi::ObjectFree { flags, priv_, id, type_, len: len as u32, _pad: 0 };
                // SAFETY: the kernel copies `event` before it returns.
                unsafe { self.call(abi::GPUOBJ_FREE, free) }.map(drop)
            }
            Handle::Address(gpuaddr) => {
                let (TimestampEvent { context_id, timestamp }, type_) = (event, abi::TIMESTAMP_RETIRED);
                let free = abi::AddressFreeOnTimestamp { context_id, gpuaddr, type_, timestamp, _pad: 0 };
                // SAFETY: the argument holds no pointer.
                unsafe { self.call(abi::CMDSTREAM_FREEMEMONTIMESTAMP_CTXTID, free) }.map(drop)
            }
        }
    }

    fn property<T: FromBytes + IntoBytes>(&self, type_: u32, mut result: T) -> Result<T> {
        let value = ptr::from_mut(&mut result).expose_provenance() as u64;
        let property = abi::Property { type_, value, sizebytes: size_of::<T>() as u64, _pad: 0 };
        // SAFETY: the kernel reads and writes at most `sizebytes` of `result`, for which any bytes are valid.
        unsafe { self.call(abi::DEVICE_GETPROPERTY, property) }?;
        Ok(result)
    }

    /// # Safety
    ///
    /// Each pointer in `argument` must be valid for what the request does with it.
    unsafe fn call<T: FromBytes + IntoBytes>(&self, ioctl: Ioctl<T>, mut argument: T) -> Result<T> {
        self.calls.fetch_add(1, Ordering::Relaxed);
        // SAFETY: `Ioctl<T>` ties the request to its structure, and the caller vouches for the pointers.
        let result = unsafe { self.system.ioctl(ioctl.request, argument.as_mut_bytes()) };
        log::trace!("{} {result:?} {:02x?}", ioctl.name, argument.as_mut_bytes());
        result.map(|()| argument).map_err(|errno| Error::System { call: ioctl.name, errno })
    }
}

fn pointer_and_size<T: ?Sized>(value: &T) -> (u64, u64) {
    (ptr::from_ref(value).expose_provenance() as u64, size_of_val(value) as u64)
}
