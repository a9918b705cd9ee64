//! System calls on the mock, with no driver.

use std::ptr::NonNull;

use hcq_kgsl::abi::{self, Ioctl};
use hcq_kgsl::{Errno, Source, System};
use hcq_mock::adreno::Adreno;
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// `PREAMBLE` and `NO_GMEM_ALLOC`.
pub const TOLERANT: u32 = 0x12;
/// Those and `NO_FAULT_TOLERANCE`.
pub const INTOLERANT: u32 = 0x212;
pub const CPU_MAP: u64 = 1 << 28;

pub struct Raw(pub Adreno);

/// A mapped allocation.
pub struct Area {
    pub id: u32,
    pub address: u64,
    pub bytes: NonNull<[u8]>,
}

pub fn pointer<T: ?Sized>(value: &T) -> u64 {
    std::ptr::from_ref(value).expose_provenance() as u64
}

impl Raw {
    pub fn new(options: &str) -> Self {
        Self(Adreno::new(&format!("a630,{options}")).unwrap())
    }

    /// Tests give it only pointers to their own live values, or ones that the kernel checks.
    pub fn call<T: FromBytes + IntoBytes>(&self, ioctl: Ioctl<T>, mut argument: T) -> Result<T, Errno> {
        // SAFETY: the type is the request's, and its pointers are as said above.
        unsafe { self.0.ioctl(ioctl.request, argument.as_mut_bytes()) }.map(|()| argument)
    }

    pub fn context(&self, flags: u32) -> Result<u32, Errno> {
        self.call(abi::DRAWCTXT_CREATE, abi::ContextCreate { flags, drawctxt_id: 0 })
            .map(|made| made.drawctxt_id)
    }

    pub fn allocate(&self, size: u64, flags: u64) -> Result<abi::ObjectAlloc, Errno> {
        self.call(abi::GPUOBJ_ALLOC, abi::ObjectAlloc { size, flags, ..Default::default() })
    }

    pub fn info(&self, id: u32) -> Result<abi::ObjectInfo, Errno> {
        self.call(abi::GPUOBJ_INFO, abi::ObjectInfo { id, ..Default::default() })
    }

    pub fn free(&self, id: u32) -> Result<(), Errno> {
        self.call(abi::GPUOBJ_FREE, abi::ObjectFree { id, ..Default::default() }).map(drop)
    }

    pub fn map(&self, id: u32, length: usize) -> Result<NonNull<[u8]>, Errno> {
        let start = self.0.mmap(Source::Device(u64::from(id) << 12), length)?;
        Ok(NonNull::slice_from_raw_parts(start, length))
    }

    pub fn area(&self, size: usize, flags: u64) -> Area {
        let id = self.allocate(size as u64, flags).unwrap().id;
        Area { id, bytes: self.map(id, size).unwrap(), address: self.info(id).unwrap().gpuaddr }
    }

    pub fn unmap(&self, area: Area) {
        // SAFETY: the area is the whole mapping, and is consumed.
        unsafe { self.0.munmap(area.bytes) }
    }

    pub fn command(&self, context_id: u32, gpuaddr: u64, size: u64, timestamp: u32) -> Result<u32, Errno> {
        let buffer = abi::CommandObject { gpuaddr, size, flags: abi::CMDLIST_IB, ..Default::default() };
        let (cmdlist, cmdsize) = (pointer(&buffer), size_of_val(&buffer) as u32);
        let command =
            abi::GpuCommand { cmdlist, cmdsize, numcmds: 1, context_id, timestamp, ..Default::default() };
        self.call(abi::GPU_COMMAND, command).map(|command| command.timestamp)
    }

    /// Submits words from an allocation of their own.
    pub fn submit(&self, context: u32, words: &[u32]) -> Result<u32, Errno> {
        let area = self.area(size_of_val(words), 0);
        area.write(area.address, words);
        self.command(context, area.address, size_of_val(words) as u64, 0)
    }

    pub fn wait(&self, context_id: u32, timestamp: u32, timeout: u32) -> Result<(), Errno> {
        self.call(abi::DEVICE_WAITTIMESTAMP_CTXTID, abi::WaitTimestamp { context_id, timestamp, timeout })
            .map(drop)
    }

    pub fn run(&self, context: u32, words: &[u32]) -> Result<(), Errno> {
        self.wait(context, self.submit(context, words)?, crate::TIMEOUT.as_millis() as u32)
    }
}

impl Area {
    pub fn write<T: IntoBytes + Immutable + ?Sized>(&self, address: u64, value: &T) {
        let bytes = value.as_bytes();
        // SAFETY: `at` checks the range.
        unsafe { self.at(address, bytes.len()).copy_from(bytes.as_ptr(), bytes.len()) }
    }

    pub fn read(&self, address: u64, length: usize) -> Vec<u8> {
        // SAFETY: `at` checks the range, and the bytes are copied at once.
        unsafe { std::slice::from_raw_parts(self.at(address, length), length) }.to_vec()
    }

    fn at(&self, address: u64, length: usize) -> *mut u8 {
        let offset = (address - self.address) as usize;
        assert!(offset + length <= self.bytes.len());
        self.bytes.cast::<u8>().as_ptr().wrapping_add(offset)
    }
}
