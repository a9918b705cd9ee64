//! Decodes requests. As in Linux, the number alone picks the handler, a short argument is padded with
//! zeros, and the argument is written back only on success.

use std::os::fd::BorrowedFd;
use std::ptr;

use nix::errno::Errno;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::Kernel;
use super::objects::flag;
use super::pages::{Maintenance, Pages};
use crate::adreno::rules;
use crate::shader::PAGE_SIZE;

const MAX_BUFFERS: u32 = 100_000;
const MAX_BUFFER_WORDS: u64 = 0xf_ffff;
const MAX_SYNC_POINTS: u32 = 32;
const MAX_SYNC_RECORDS: u32 = 128;
const GMEM: (u64, u64) = (0x10_0000, 1 << 20);

/// `KGSL_USER_MEM_TYPE_*`.
const HOST_ADDRESS: u32 = 2;
const DMA_BUF: u32 = 3;

macro_rules! arguments {
    ($($name:ident { $($field:ident: $type:ty),* })*) => {$(
        #[derive(FromBytes, IntoBytes, Immutable)]
        #[repr(C)]
        struct $name { $($field: $type),* }
    )*};
}

arguments! {
    Property { kind: u32, _gap: u32, pointer: u64, size: u64 }
    Constraint { kind: u32, context: u32, pointer: u64, size: u64 }
    UserMemory { _file: u64, address: u64, size: u64, offset: u64, pointer: u64, kind: u32, flags: u32 }
    LateFree { context: u32, _gap: u32, address: u64, _kind: u32, timestamp: u32 }
    Allocation { size: u64, flags: u64, _span: u64, map_size: u64, id: u32, _metadata: [u32; 3] }
    Free { flags: u64, event: u64, id: u32, event_kind: u32, event_size: u32, _gap: u32 }
    Information { address: u64, flags: u64, size: u64, span: u64, _mapping: u64, id: u32, _gap: u32 }
    Import { pointer: u64, size: u64, flags: u64, kind: u32, id: u32 }
    List { pointer: u64, stride: u32, count: u32 }
    SyncRecord { offset: u64, size: u64, id: u32, op: u32 }
    Command { _flags: u64, buffers: List, _objects: List, sync_points: List, context: u32, timestamp: u32 }
    Buffer { _offset: u64, address: u64, size: u64, flags: u32, _id: u32 }
}

/// The right to follow the pointers of one request, which only [`Kernel::ioctl`] makes.
struct Caller<'a>(&'a Kernel);

impl Kernel {
    /// # Safety
    ///
    /// Each pointer in the argument must be null, or valid for what the request does with it.
    pub unsafe fn ioctl(&self, request: u32, argument: &mut [u8]) -> Result<(), Errno> {
        self.lock().statistics.ioctls += 1;
        let caller = Caller(self);
        let [number, ..] = request.to_le_bytes();
        let call = Call { request, argument };
        match number {
            0x02 => call.serve(|property| caller.get_property(property)),
            0x07 => call
                .serve(|&mut [context, timestamp, time]: &mut [u32; 3]| self.wait(context, timestamp, time)),
            0x13 => call.serve(|[flags, id]: &mut [u32; 2]| {
                (*id, *flags) = self.create_context(*flags)?;
                Ok(())
            }),
            0x14 => call.serve(|&mut id| self.destroy_context(id)),
            0x15 => call.serve(|memory| caller.map_user_memory(memory)),
            0x16 => call.serve(|[context, kind, timestamp]: &mut [u32; 3]| {
                *timestamp = match kind {
                    1 | 2 => self.retired(*context)?,
                    3 => self.queued(*context)?,
                    _ => return Err(Errno::EINVAL),
                };
                Ok(())
            }),
            0x17 => call.serve(|free: &mut LateFree| {
                caller.free_address(free.address, Some((free.context, free.timestamp)))
            }),
            0x21 => call.serve(|&mut address| caller.free_address(address, None)),
            0x32 => call.serve(|property| caller.set_property(property)),
            0x45 => call.serve(|allocation| caller.allocate(allocation)),
            0x46 => call.serve(|free| caller.free(free)),
            0x47 => call.serve(|information| caller.describe(information)),
            0x48 => call.serve(|import| caller.import(import)),
            0x49 => call.serve(|list| caller.sync(list)),
            0x4a => call.serve(|command| caller.submit(command)),
            _ => Err(Errno::ENOTTY),
        }
    }
}

struct Call<'a> {
    request: u32,
    argument: &'a mut [u8],
}

impl Call<'_> {
    fn serve<T: FromBytes + IntoBytes>(
        self,
        handler: impl FnOnce(&mut T) -> Result<(), Errno>,
    ) -> Result<(), Errno> {
        let (size, copies_out) = ((self.request >> 16 & 0x3fff) as usize, self.request >> 31 == 1);
        let given = self.argument.get_mut(..size.min(size_of::<T>())).ok_or(Errno::EFAULT)?;
        let mut argument = T::new_zeroed();
        argument.as_mut_bytes()[..given.len()].copy_from_slice(given);
        handler(&mut argument)?;
        if copies_out {
            given.copy_from_slice(&argument.as_mut_bytes()[..given.len()]);
        }
        Ok(())
    }
}

impl Caller<'_> {
    fn get_property(&self, &mut Property { kind, pointer, size, .. }: &mut Property) -> Result<(), Errno> {
        match (kind, size) {
            (1, 40) => {
                let (device, chip) = (1, u64::from(self.0.traits.chip_id));
                let (has_mmu, gpu_id) = (1, 0);
                self.store(pointer, [device | chip << 32, has_mmu, GMEM.0, gpu_id, GMEM.1])
            }
            (9, 4) => self.store(pointer, self.0.reset_status(self.load(pointer, size)?)?),
            (1 | 9, _) => Err(Errno::EINVAL),
            _ => Err(self.unsupported(format!("reading property {kind:#x}"))),
        }
    }

    /// A power level is checked, and changes nothing.
    fn set_property(&self, &mut Property { kind, pointer, size, .. }: &mut Property) -> Result<(), Errno> {
        if kind != 0x12 {
            return Err(self.unsupported(format!("setting property {kind:#x}")));
        }
        let constraint: Constraint = self.load(pointer, size)?;
        self.0.queued(constraint.context)?;
        match (size, constraint.kind, constraint.size) {
            (24, 0, _) => Ok(()),
            (24, 1, 4) if self.load::<u32>(constraint.pointer, 4)? <= 1 => Ok(()),
            _ => Err(Errno::EINVAL),
        }
    }

    fn allocate(&self, allocation: &mut Allocation) -> Result<(), Errno> {
        let objects = &mut self.0.lock().objects;
        let id = objects.allocate(allocation.size, allocation.flags)?;
        let object = objects.get(id)?;
        *allocation = Allocation {
            id,
            size: object.size,
            flags: object.flags,
            map_size: object.footprint,
            ..*allocation
        };
        Ok(())
    }

    fn describe(&self, information: &mut Information) -> Result<(), Errno> {
        let objects = &self.0.lock().objects;
        let object = objects.get(information.id)?;
        (information.address, information.flags) = (object.address.unwrap_or(0), object.flags);
        (information.size, information.span) = (object.size, object.footprint);
        Ok(())
    }

    fn free(&self, free: &mut Free) -> Result<(), Errno> {
        match (free.flags & 1, free.event_kind) {
            (0, _) => self.0.free(free.id, None),
            (_, 1) => {
                let [context, timestamp] = self.load(free.event, free.event_size.into())?;
                self.0.free(free.id, Some((context, timestamp)))
            }
            (_, 2) => Err(self.unsupported("a free on a fence".into())),
            _ => Err(Errno::EINVAL),
        }
    }

    fn free_address(&self, address: u64, after: Option<(u32, u32)>) -> Result<(), Errno> {
        let id = self.0.lock().objects.find(address)?;
        self.0.free(id, after)
    }

    fn map_user_memory(&self, memory: &mut UserMemory) -> Result<(), Errno> {
        if memory.kind != HOST_ADDRESS {
            return Err(self.unsupported(format!("MAP_USER_MEM of type {}", memory.kind)));
        }
        if memory.offset != 0 {
            return Err(Errno::EINVAL);
        }
        let id = self.import_host(memory.pointer, memory.size, memory.flags.into())?;
        memory.address = self.0.lock().objects.get(id)?.address.unwrap_or(0);
        Ok(())
    }

    fn import(&self, import: &mut Import) -> Result<(), Errno> {
        import.id = match import.kind {
            HOST_ADDRESS => self.import_host(self.load(import.pointer, 8)?, import.size, import.flags)?,
            DMA_BUF => {
                let descriptor = self.load(import.pointer, import.size)?;
                // SAFETY: asking for a descriptor's flags touches no memory.
                Errno::result(unsafe { libc::fcntl(descriptor, libc::F_GETFD) })?;
                // SAFETY: the descriptor is open, and the caller lends it for the length of the call.
                let file = unsafe { BorrowedFd::borrow_raw(descriptor) };
                self.0.lock().objects.import_dma_buf(file, import.flags)?
            }
            _ => return Err(Errno::EOPNOTSUPP),
        };
        import.flags &= flag::READ_ONLY;
        Ok(())
    }

    fn import_host(&self, pointer: u64, size: u64, flags: u64) -> Result<u32, Errno> {
        let range = pointer as usize..pointer.checked_add(size).ok_or(Errno::EINVAL)? as usize;
        if pointer == 0 || size == 0 || !(range.start | range.end).is_multiple_of(PAGE_SIZE) {
            return Err(Errno::EINVAL);
        }
        let objects = &mut self.0.lock().objects;
        if objects.allocation_at(&range).is_some() {
            return Err(Errno::EFAULT);
        }
        // SAFETY: the caller of this request lends the pages until it frees them.
        let pages =
            unsafe { Pages::lent(range, flags & flag::READ_ONLY == 0, self.0.traits.caches_imports()) }?;
        Ok(objects.import(pages, flags))
    }

    fn sync(&self, list: &mut List) -> Result<(), Errno> {
        if !(1..=MAX_SYNC_RECORDS).contains(&list.count) {
            return Err(Errno::EINVAL);
        }
        self.each(list).try_for_each(|record| {
            let SyncRecord { offset, size, id, op } = record?;
            let range = (op >> 31 == 1).then_some((offset, size));
            let ops = [
                None,
                Some(Maintenance::Clean),
                Some(Maintenance::Invalidate),
                Some(Maintenance::CleanAndInvalidate),
            ];
            ops[op as usize % ops.len()].map_or(Ok(()), |op| self.0.lock().objects.sync(id, op, range))
        })
    }

    fn submit(&self, command: &mut Command) -> Result<(), Errno> {
        if command.buffers.count > MAX_BUFFERS || command.sync_points.count > MAX_SYNC_POINTS {
            return Err(Errno::EINVAL);
        }
        if command.sync_points.count > 0 {
            return Err(self.unsupported("a sync point".into()));
        }
        let buffers = self.each(&command.buffers).map(|buffer| {
            let Buffer { address, size, flags, .. } = buffer?;
            let valid = flags & 1 == 1 && (1..=MAX_BUFFER_WORDS).contains(&(size / 4));
            if valid { Ok((address, size as usize / 4)) } else { Err(Errno::EINVAL) }
        });
        let buffers = buffers.collect::<Result<_, _>>()?;
        command.timestamp = self.0.submit(command.context, buffers, command.timestamp)?;
        Ok(())
    }

    /// The real kernel would go on, so this is a complaint as well as an error.
    fn unsupported(&self, what: String) -> Errno {
        self.0.lock().complaints.record(rules::UNSUPPORTED.broken(format!("{what} is not modelled")));
        Errno::EINVAL
    }

    fn each<T: FromBytes + IntoBytes>(&self, list: &List) -> impl Iterator<Item = Result<T, Errno>> {
        let stride = u64::from(list.stride);
        (0..list.count.into()).map(move |index: u64| self.load(list.pointer + index * stride, stride))
    }

    /// Reads a structure of which the caller has `size` bytes.
    fn load<T: FromBytes + IntoBytes>(&self, pointer: u64, size: u64) -> Result<T, Errno> {
        let (source, mut value) = (checked(pointer)?, T::new_zeroed());
        // SAFETY: the caller of the ioctl vouches for `size` bytes at the pointer, and any are a valid `T`.
        unsafe { source.copy_to(value.as_mut_bytes().as_mut_ptr(), size_of::<T>().min(size as usize)) };
        Ok(value)
    }

    fn store<T: IntoBytes + Immutable>(&self, pointer: u64, value: T) -> Result<(), Errno> {
        let target = checked(pointer)?;
        // SAFETY: the caller of the ioctl vouches for the size that it gave, which is that of `T`.
        unsafe { target.copy_from(value.as_bytes().as_ptr(), size_of::<T>()) };
        Ok(())
    }
}

fn checked(pointer: u64) -> Result<*mut u8, Errno> {
    if pointer == 0 { Err(Errno::EFAULT) } else { Ok(ptr::with_exposed_provenance_mut(pointer as usize)) }
}
