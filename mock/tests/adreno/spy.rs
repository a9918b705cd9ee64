//! Stands between the driver and the mock, to record the traffic and to spoil it.

use std::ptr::{self, NonNull};
use std::sync::Arc;

use hcq_kgsl::{CacheOp, Device, Errno, Options, Source, System, a6xx, abi, type7_header};
use hcq_mock::Rule;
use hcq_mock::adreno::Adreno;
use parking_lot::{Mutex, MutexGuard};
use zerocopy::{FromBytes, IntoBytes};

/// A call, with the bytes of its argument as they went in.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Call {
    Ioctl { request: u32, argument: Vec<u8>, pointed_to: Vec<u8> },
    Map { offset: u64, length: usize },
    Unmap { length: usize },
    Cache(CacheOp, usize),
}

/// One register write, or one type 7 packet.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Item {
    Write(u32, u32),
    Run(u32, Vec<u32>),
}

/// Changes a packet in place, given its register or opcode and its payload. False removes it.
pub type Edit = Box<dyn FnMut(u32, &mut [u32]) -> bool + Send>;

#[derive(Default)]
pub struct Log {
    pub calls: Vec<Call>,
    /// The words of each indirect buffer.
    pub buffers: Vec<Vec<u32>>,
    /// The errors with which the next calls of a request fail, before they reach the mock.
    pub errors: Vec<(u32, Errno)>,
    pub edit: Option<Edit>,
    /// Whether submissions are only recorded.
    pub swallow: bool,
}

#[derive(Clone)]
pub struct Spy {
    pub mock: Adreno,
    log: Arc<Mutex<Log>>,
}

impl Spy {
    pub fn new(options: &str) -> Self {
        Self { mock: Adreno::new(&format!("a630,{options}")).unwrap(), log: Arc::default() }
    }

    /// A device on a new mock.
    pub fn open(options: &str) -> (Self, Device) {
        let spy = Self::new(options);
        let device = spy.device();
        (spy, device)
    }

    pub fn device(&self) -> Device {
        Device::open(self.clone(), Options::default()).unwrap()
    }

    pub fn log(&self) -> MutexGuard<'_, Log> {
        self.log.lock()
    }

    pub fn take_calls(&self) -> Vec<Call> {
        std::mem::take(&mut self.log().calls)
    }

    pub fn broken_rule(&self) -> Option<Rule> {
        self.mock.complaints().first().map(|complaint| complaint.rule)
    }

    /// # Safety
    ///
    /// `argument` must be that of `request`, and GPU addresses in it must be mapped at the same place.
    unsafe fn record(log: &mut Log, request: u32, argument: &[u8]) {
        let mut pointed_to = Vec::new();
        // SAFETY: these are the pointers and sizes that the kernel itself would follow.
        unsafe {
            if request == abi::SETPROPERTY.request {
                let property = abi::Property::read_from_bytes(argument).unwrap();
                let constraint: abi::Constraint = peek(property.value, 1)[0];
                pointed_to =
                    [constraint.as_bytes(), &peek(constraint.data, constraint.size as usize)].concat();
            } else if request == abi::GPU_COMMAND.request {
                let command = abi::GpuCommand::read_from_bytes(argument).unwrap();
                let buffers: Vec<abi::CommandObject> = peek(command.cmdlist, command.numcmds as usize);
                pointed_to = buffers.as_bytes().to_vec();
                for buffer in buffers {
                    let mut words = peek(buffer.gpuaddr, buffer.size as usize / 4);
                    if let Some(edit) = &mut log.edit {
                        rewrite(&mut words, edit);
                        ptr::with_exposed_provenance_mut::<u32>(buffer.gpuaddr as usize)
                            .copy_from(words.as_ptr(), words.len());
                    }
                    log.buffers.push(words);
                }
            }
        }
        log.calls.push(Call::Ioctl { request, argument: argument.to_vec(), pointed_to });
    }
}

// SAFETY: the mappings are the mock's.
unsafe impl System for Spy {
    unsafe fn ioctl(&self, request: u32, argument: &mut [u8]) -> Result<(), Errno> {
        let mut log = self.log();
        // SAFETY: the caller vouches for the argument, and the driver maps its commands where the GPU sees them.
        unsafe { Self::record(&mut log, request, argument) };
        if let Some(index) = log.errors.iter().position(|&(failing, _)| failing == request) {
            return Err(log.errors.remove(index).1);
        }
        if log.swallow && request == abi::GPU_COMMAND.request {
            return Ok(());
        }
        drop(log);
        // SAFETY: the caller's promise is passed on.
        unsafe { self.mock.ioctl(request, argument) }
    }

    fn mmap(&self, source: Source<'_>, length: usize) -> Result<NonNull<u8>, Errno> {
        if let Source::Device(offset) = source {
            self.log().calls.push(Call::Map { offset, length });
        }
        self.mock.mmap(source, length)
    }

    unsafe fn munmap(&self, bytes: NonNull<[u8]>) {
        self.log().calls.push(Call::Unmap { length: bytes.len() });
        // SAFETY: the caller's promise is passed on.
        unsafe { self.mock.munmap(bytes) }
    }

    unsafe fn maintain_cache(&self, op: CacheOp, bytes: NonNull<[u8]>) {
        self.log().calls.push(Call::Cache(op, bytes.len()));
        // SAFETY: the caller's promise is passed on.
        unsafe { self.mock.maintain_cache(op, bytes) }
    }
}

/// # Safety
///
/// So many values must lie at the address.
pub unsafe fn peek<T: FromBytes + Clone>(address: u64, count: usize) -> Vec<T> {
    // SAFETY: the caller vouches for them, and they are copied at once.
    unsafe { std::slice::from_raw_parts(ptr::with_exposed_provenance(address as usize), count) }.to_vec()
}

/// Whether a header is that of register writes, its register or opcode, and its count.
fn decode(header: u32) -> (bool, u32, usize) {
    match header >> 28 {
        4 => (true, header >> 8 & 0x3_ffff, header as usize & 0x7f),
        _ => (false, header >> 16 & 0x7f, header as usize & 0x3fff),
    }
}

fn rewrite(mut words: &mut [u32], edit: &mut Edit) {
    while let [header, rest @ ..] = words {
        let (_, code, count) = decode(*header);
        let (payload, later) = rest.split_at_mut(count);
        if !edit(code, payload) {
            *header = type7_header(a6xx::CP_NOP, count as u32);
        }
        words = later;
    }
}

pub fn items(mut words: &[u32]) -> Vec<Item> {
    let mut items = Vec::new();
    while let [header, rest @ ..] = words {
        let (writes, code, count) = decode(*header);
        match writes {
            true => items
                .extend((code..).zip(&rest[..count]).map(|(register, &value)| Item::Write(register, value))),
            false => items.push(Item::Run(code, rest[..count].to_vec())),
        }
        words = &rest[count..];
    }
    items
}
