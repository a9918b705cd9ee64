//! The calls into the OpenCL driver, all of version 1.2.
//!
//! The driver checks each range against its memory object. It cannot check a kernel, so [`Queue::launch`]
//! is as safe as the kernel is right. opencl3's own handles panic if a lost device refuses to release them.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_void};
use std::ops::Range;
use std::ptr::{null, null_mut};

use opencl3::context::context;
use opencl3::device::Device;
use opencl3::error_codes::{self as codes, ClError};
use opencl3::types::{cl_buffer_region, cl_image_desc, cl_image_format};
use opencl3::{command_queue as queue, event, kernel, memory, program};

use crate::pages::Pages;
use crate::{Error, FaultKind, ImageFormat, ImageLayout};

pub(super) type Result<T> = std::result::Result<T, Failure>;

/// The name of a call, and its status.
#[derive(Debug, Clone, Copy, thiserror::Error)]
#[error("{0} gave {status} ({1})", status = ClError(self.1))]
pub(super) struct Failure(&'static str, i32);

impl Failure {
    /// The error of a call that ran work, or followed some.
    pub(super) fn fault(self) -> Error {
        Error::Fault { kind: FaultKind::Protocol, detail: self.to_string() }
    }

    /// The error of a call that asked for `size` bytes.
    pub(super) fn of_allocating(self, size: u64) -> Error {
        match self.1 {
            codes::CL_MEM_OBJECT_ALLOCATION_FAILURE
            | codes::CL_OUT_OF_RESOURCES
            | codes::CL_OUT_OF_HOST_MEMORY
            | codes::CL_INVALID_BUFFER_SIZE => Error::OutOfMemory { size, detail: self.to_string() },
            _ => self.into(),
        }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self::Invalid(format!("OpenCL refused it: {failure}"))
    }
}

fn named<T>(call: &'static str, result: std::result::Result<T, i32>) -> Result<T> {
    result.map_err(|status| Failure(call, status))
}

/// Declares types that each own one reference to an object of the driver.
macro_rules! objects {
    ($($name:ident => $release:path),* $(,)?) => {$(
        pub(super) struct $name(*mut c_void);

        // SAFETY: any thread may make any call but clSetKernelArg, for which we take `&mut`.
        unsafe impl Send for $name {}
        // SAFETY: as above.
        unsafe impl Sync for $name {}

        impl Drop for $name {
            fn drop(&mut self) {
                // SAFETY: the reference is ours. Commands in flight hold their own.
                _ = unsafe { $release(self.0) };
            }
        }
    )*};
}

objects! {
    Context => context::release_context,
    Queue => queue::release_command_queue,
    Object => memory::release_mem_object,
    Module => program::release_program,
    Function => kernel::release_kernel,
    Event => event::release_event,
}

/// The kinds of image that a kernel can declare and a layout can describe.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Shape {
    Plane,
    Line,
    LineInBuffer,
}

impl Context {
    pub(super) fn new(device: Device) -> Result<Self> {
        named("clCreateContext", context::create_context(&[device.id()], null(), None, null_mut())).map(Self)
    }

    /// A queue that runs its commands in order, and times them.
    pub(super) fn queue(&self, device: Device) -> Result<Queue> {
        // SAFETY: the driver checks that the device is this context's.
        let made =
            unsafe { queue::create_command_queue(self.0, device.id(), queue::CL_QUEUE_PROFILING_ENABLE) };
        named("clCreateCommandQueue", made).map(Queue)
    }

    pub(super) fn buffer(&self, size: usize) -> Result<Object> {
        // SAFETY: it is given no pointer.
        let made = unsafe { memory::create_buffer(self.0, memory::CL_MEM_READ_WRITE, size, null_mut()) };
        named("clCreateBuffer", made).map(Object)
    }

    /// # Safety
    ///
    /// The pages must outlive the buffer, its parts and the commands that use them.
    pub(super) unsafe fn buffer_over(&self, pages: &Pages) -> Result<Object> {
        let (flags, size) = (memory::CL_MEM_READ_WRITE | memory::CL_MEM_USE_HOST_PTR, pages.size());
        // SAFETY: that many bytes are mapped there, for as long as the caller promises.
        let made = unsafe { memory::create_buffer(self.0, flags, size, pages.address(0..size).cast()) };
        named("clCreateBuffer", made).map(Object)
    }

    /// An image in the driver's own layout. Only [`Shape::LineInBuffer`] has a `buffer`.
    pub(super) fn image(
        &self,
        shape: Shape,
        layout: &ImageLayout,
        buffer: Option<&Object>,
    ) -> Result<Object> {
        let image_channel_data_type = match layout.format {
            ImageFormat::Rgba16Float => memory::CL_HALF_FLOAT,
            ImageFormat::Rgba32Float => memory::CL_FLOAT,
        };
        let format = cl_image_format { image_channel_order: memory::CL_RGBA, image_channel_data_type };
        let description = cl_image_desc {
            image_type: match shape {
                Shape::Plane => memory::CL_MEM_OBJECT_IMAGE2D,
                Shape::Line => memory::CL_MEM_OBJECT_IMAGE1D,
                Shape::LineInBuffer => memory::CL_MEM_OBJECT_IMAGE1D_BUFFER,
            },
            image_width: layout.width as usize,
            image_height: layout.height as usize,
            image_depth: 1,
            image_array_size: 1,
            image_row_pitch: 0,
            image_slice_pitch: 0,
            num_mip_levels: 0,
            num_samples: 0,
            buffer: buffer.map_or(null_mut(), |buffer| buffer.0),
        };
        // SAFETY: both structs outlive the call, and it is given no pixels.
        let made = unsafe {
            memory::create_image(self.0, memory::CL_MEM_READ_WRITE, &format, &description, null_mut())
        };
        named("clCreateImage", made).map(Object)
    }

    /// Compiles a source, which is not empty. The inner error is the compiler's log.
    pub(super) fn build(&self, device: Device, source: &str) -> Result<std::result::Result<Module, String>> {
        let made = program::create_program_with_source(self.0, &[source]);
        let module = Module(named("clCreateProgramWithSource", made)?);
        match program::build_program(module.0, &[device.id()], c"-cl-kernel-arg-info -w", None, null_mut()) {
            Err(codes::CL_BUILD_PROGRAM_FAILURE) => {
                let log =
                    program::get_program_build_info(module.0, device.id(), program::CL_PROGRAM_BUILD_LOG);
                Ok(Err(named("clGetProgramBuildInfo", log)?.into()))
            }
            built => named("clBuildProgram", built).map(|()| Ok(module)),
        }
    }
}

impl Object {
    /// A sub-buffer, which starts at a multiple of the device's alignment.
    pub(super) fn part(&self, range: Range<usize>) -> Result<Self> {
        let (region, kind) = (
            cl_buffer_region { origin: range.start, size: range.len() },
            memory::CL_BUFFER_CREATE_TYPE_REGION,
        );
        // SAFETY: the struct is the one that `kind` calls for, and outlives the call.
        let made = unsafe { memory::create_sub_buffer(self.0, 0, kind, (&raw const region).cast()) };
        named("clCreateSubBuffer", made).map(Self)
    }
}

impl Module {
    pub(super) fn function(&self, name: &CStr) -> Result<Option<Function>> {
        match kernel::create_kernel(self.0, name) {
            Err(codes::CL_INVALID_KERNEL_NAME) => Ok(None),
            made => named("clCreateKernel", made).map(|made| Some(Function(made))),
        }
    }
}

/// A parameter as a kernel's source declares it.
pub(super) struct Declaration {
    pub(super) type_name: String,
    /// A `CL_KERNEL_ARG_ADDRESS_*`.
    pub(super) space: u32,
    /// Whether it is an image that can only be read.
    pub(super) read_only: bool,
}

/// What a kernel asks of its launches.
pub(super) struct Demands {
    /// Zeros if any will do.
    pub(super) workgroup: Vec<usize>,
    pub(super) max_threads: usize,
    /// With that of the arguments that are set.
    pub(super) local_bytes: u64,
}

/// An argument of a kernel.
pub(super) enum Value<'a> {
    Object(&'a Object),
    Null,
    Word(u32),
    Short(u16),
    Local(usize),
}

impl Function {
    pub(super) fn declarations(&self) -> Result<Vec<Declaration>> {
        let count = named("clGetKernelInfo", kernel::get_kernel_info(self.0, kernel::CL_KERNEL_NUM_ARGS))?;
        let declaration = |index| {
            let info = |what| named("clGetKernelArgInfo", kernel::get_kernel_arg_info(self.0, index, what));
            let access = info(kernel::CL_KERNEL_ARG_ACCESS_QUALIFIER)?.to_uint();
            Ok(Declaration {
                type_name: info(kernel::CL_KERNEL_ARG_TYPE_NAME)?.into(),
                space: info(kernel::CL_KERNEL_ARG_ADDRESS_QUALIFIER)?.into(),
                read_only: access == kernel::CL_KERNEL_ARG_ACCESS_READ_ONLY,
            })
        };
        (0..count.to_uint()).map(declaration).collect()
    }

    pub(super) fn demands(&self, device: Device) -> Result<Demands> {
        let info = |what| {
            named("clGetKernelWorkGroupInfo", kernel::get_kernel_work_group_info(self.0, device.id(), what))
        };
        Ok(Demands {
            workgroup: info(kernel::CL_KERNEL_COMPILE_WORK_GROUP_SIZE)?.into(),
            max_threads: info(kernel::CL_KERNEL_WORK_GROUP_SIZE)?.into(),
            local_bytes: info(kernel::CL_KERNEL_LOCAL_MEM_SIZE)?.into(),
        })
    }

    /// Sets an argument, whose kind has been checked against its declaration.
    pub(super) fn set(&mut self, index: usize, value: Value<'_>) -> Result<()> {
        fn place<T>(value: &T) -> (usize, *const c_void) {
            (size_of::<T>(), (&raw const *value).cast())
        }
        let (size, pointer) = match &value {
            Value::Object(object) => place(&object.0),
            Value::Null => (size_of::<*mut c_void>(), null()),
            Value::Word(word) => place(word),
            Value::Short(short) => place(short),
            Value::Local(size) => (*size, null()),
        };
        // SAFETY: the pointer is null or has that many bytes, which the driver copies.
        named("clSetKernelArg", unsafe { kernel::set_kernel_arg(self.0, index as u32, size, pointer) })
    }
}

/// A place in a buffer.
pub(super) type Place<'a> = (&'a Object, usize);

/// Enqueues a command that waits for no events, and gives its own.
macro_rules! enqueue {
    ($call:literal, $function:ident($($argument:expr),*)) => {
        named($call, queue::$function($($argument),*, 0, null())).map(Event)
    };
}

impl Queue {
    /// Repeats `pattern` over `size` bytes. Its own size divides that, and the offset.
    pub(super) fn fill(&self, (target, offset): Place<'_>, size: usize, pattern: &[u8]) -> Result<Event> {
        let (start, length) = (pattern.as_ptr().cast(), pattern.len());
        // SAFETY: the driver copies the pattern before it returns.
        unsafe {
            enqueue!(
                "clEnqueueFillBuffer",
                enqueue_fill_buffer(self.0, target.0, start, length, offset, size)
            )
        }
    }

    /// Copies a range of pages to a buffer, and blocks until it has.
    pub(super) fn write(
        &self,
        (target, offset): Place<'_>,
        source: &Pages,
        range: Range<usize>,
    ) -> Result<()> {
        let (size, start, blocking) = (range.len(), source.address(range).cast(), queue::CL_BLOCKING);
        // SAFETY: the range is mapped until the call returns, and is not used after that.
        unsafe {
            enqueue!(
                "clEnqueueWriteBuffer",
                enqueue_write_buffer(self.0, target.0, blocking, offset, size, start)
            )
        }?;
        // A blocking write may return once the driver has taken the bytes.
        self.finish()
    }

    /// Copies from a buffer to a range of pages, and blocks until it has.
    pub(super) fn read(
        &self,
        target: &Pages,
        range: Range<usize>,
        (source, offset): Place<'_>,
    ) -> Result<()> {
        let (size, start, blocking) = (range.len(), target.address(range).cast(), queue::CL_BLOCKING);
        // SAFETY: as for `write`, and no Rust reference points into pages.
        unsafe {
            enqueue!(
                "clEnqueueReadBuffer",
                enqueue_read_buffer(self.0, source.0, blocking, offset, size, start)
            )
        }
        .map(drop)
    }

    pub(super) fn copy(&self, (target, to): Place<'_>, (source, from): Place<'_>, size: usize) -> Result<()> {
        // SAFETY: it is given only live objects.
        unsafe {
            enqueue!("clEnqueueCopyBuffer", enqueue_copy_buffer(self.0, source.0, target.0, from, to, size))
        }
        .map(drop)
    }

    /// Copies the rows of an image between two buffers, each given with its pitch.
    pub(super) fn copy_rows(
        &self,
        ((target, to), target_pitch): (Place<'_>, usize),
        ((source, from), source_pitch): (Place<'_>, usize),
        layout: &ImageLayout,
    ) -> Result<()> {
        let origin = |offset, pitch| [offset % pitch, offset / pitch, 0];
        let (to, from) = (origin(to, target_pitch), origin(from, source_pitch));
        let size = [layout.row_size() as usize, layout.height as usize, 1];
        let [to, from, size] = [&to, &from, &size].map(|triple| triple.as_ptr());
        // SAFETY: each pointer has three numbers, which outlive the call.
        unsafe {
            enqueue!(
                "clEnqueueCopyBufferRect",
                enqueue_copy_buffer_rect(
                    self.0,
                    source.0,
                    target.0,
                    from,
                    to,
                    size,
                    source_pitch,
                    0,
                    target_pitch,
                    0
                )
            )
        }
        .map(drop)
    }

    /// Fills an image from rows that have no gaps.
    pub(super) fn load_image(
        &self,
        image: &Object,
        (source, from): Place<'_>,
        layout: &ImageLayout,
    ) -> Result<()> {
        let [origin, size] = &extent(layout);
        // SAFETY: as for `copy_rows`.
        unsafe {
            enqueue!(
                "clEnqueueCopyBufferToImage",
                enqueue_copy_buffer_to_image(self.0, source.0, image.0, from, origin.as_ptr(), size.as_ptr())
            )
        }
        .map(drop)
    }

    /// Saves an image as rows that have no gaps.
    pub(super) fn save_image(
        &self,
        (target, to): Place<'_>,
        image: &Object,
        layout: &ImageLayout,
    ) -> Result<()> {
        let [origin, size] = &extent(layout);
        // SAFETY: as for `copy_rows`.
        unsafe {
            enqueue!(
                "clEnqueueCopyImageToBuffer",
                enqueue_copy_image_to_buffer(self.0, image.0, target.0, origin.as_ptr(), size.as_ptr(), to)
            )
        }
        .map(drop)
    }

    /// Launches a kernel whose arguments are all set and alive.
    pub(super) fn launch(
        &self,
        function: &Function,
        threads: &[usize; 3],
        workgroup: &[usize; 3],
    ) -> Result<()> {
        // SAFETY: as for `copy_rows`.
        unsafe {
            enqueue!(
                "clEnqueueNDRangeKernel",
                enqueue_nd_range_kernel(self.0, function.0, 3, null(), threads.as_ptr(), workgroup.as_ptr())
            )
        }
        .map(drop)
    }

    pub(super) fn flush(&self) -> Result<()> {
        named("clFlush", queue::flush(self.0))
    }

    /// Blocks until all its commands have ended.
    pub(super) fn finish(&self) -> Result<()> {
        named("clFinish", queue::finish(self.0))
    }
}

/// The origin and the size of a whole image.
fn extent(layout: &ImageLayout) -> [[usize; 3]; 2] {
    [[0; 3], [layout.width as usize, layout.height as usize, 1]]
}

impl Event {
    pub(super) fn is_complete(&self) -> Result<bool> {
        let status = event::get_event_info(self.0, event::CL_EVENT_COMMAND_EXECUTION_STATUS);
        match named("clGetEventInfo", status)?.to_int() {
            status @ ..0 => Err(Failure("a command", status)),
            status => Ok(status == event::CL_COMPLETE),
        }
    }

    /// The device's clock, in nanoseconds, when its command ended.
    pub(super) fn end(&self) -> Result<u64> {
        let end = event::get_event_profiling_info(self.0, event::CL_PROFILING_COMMAND_END);
        named("clGetEventProfilingInfo", end).map(u64::from)
    }
}
