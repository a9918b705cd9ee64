//! From camera frames to the picture that a model takes.

use hcq::{
    BoundQueue, Buffer, DType, Device, HostBuffer, RecordingBuilder, Replay, SharedMemory, Signal, Slot,
    TensorType, Watch,
};
use zerocopy::IntoBytes;

use super::kernels::{Kernels, PLANE_WORDS, ROW_WORDS, Task, WARP_LANES, WORKGROUP};
use super::{Form, Matrix, Nv12, Picture, View, require};
use crate::array::check_element;
use crate::{Element, Result};

const FRAMES: [&str; 2] = ["narrow frame", "wide frame"];
const TABLES: [&str; 2] = ["narrow planes", "wide planes"];
const WARPED: &str = "warped";
/// An import that has gone unused for this many frames is let go, as after a restart of the camera server.
const IMPORT_LIFE: u64 = 256;

/// Warps frames on a GPU, with the nearest pixel and no blending.
pub struct Warp {
    replay: Replay,
    device: Device,
    form: Form,
    layout: Nv12,
    /// Each with the frame that last used it.
    imports: Vec<(SharedMemory, HostBuffer, u64)>,
    flush: Flush,
    frames: u64,
}

/// Shows the GPU the shared frames.
struct Flush {
    queue: BoundQueue,
    ranges: [Slot<HostBuffer>; 2],
    nothing: HostBuffer,
    done: Signal,
    value: Slot<u64>,
}

impl Warp {
    /// The result has the type `U8`, `F16` or `F32`, and runs from 0 to 255 in each.
    pub fn new(device: &Device, form: Form, layout: Nv12, dtype: DType) -> Result<Self> {
        Self::build(device, form, layout, Some(dtype), &Watch::default())
    }

    /// With no type to give the host, the result stays on the GPU as bytes.
    pub(super) fn build(
        device: &Device,
        form: Form,
        layout: Nv12,
        dtype: Option<DType>,
        watch: &Watch,
    ) -> Result<Self> {
        layout.check()?;
        let (kernels, mut builder) = (Kernels::of(device.target())?, RecordingBuilder::new(device.target()));
        let ([_, planes, rows, columns], size) = (form.shape(), form.camera_size() as u64);
        let ty = |dtype| TensorType::new(dtype, form.shape());
        let warped = match dtype {
            None => builder.state(WARPED, ty(DType::U8)),
            Some(DType::U8) => builder.output(WARPED, ty(DType::U8)),
            Some(_) => builder.scratch(form.elements() as u64),
        };
        let groups = [(rows * columns / WARP_LANES / WORKGROUP) as u32, planes as u32, 1];
        // The tables lie together, so that one transfer sends both.
        let tables = Vec::from_iter(
            TABLES[..form.cameras()]
                .iter()
                .map(|&name| builder.input(name, TensorType::new(DType::F32, [planes, PLANE_WORDS]))),
        );
        for (camera, table) in tables.into_iter().enumerate() {
            let frame = builder.input(FRAMES[camera], TensorType::new(DType::U8, [layout.size()]));
            builder.exec(
                "warp",
                kernels.get(Task::Warp(form))?,
                groups,
                [warped.view(camera as u64 * size, size), frame, table],
            );
        }
        if let Some(dtype) = dtype.filter(|&dtype| dtype != DType::U8) {
            let (task, mut row) = (Task::Move(DType::U8, dtype), [0; ROW_WORDS]);
            row[1] = form.elements() as u32;
            let arguments =
                [builder.output(WARPED, ty(dtype)), warped, builder.constant(row.as_bytes().to_vec())];
            builder.exec(
                "widen",
                kernels.get(task)?,
                [(form.elements() / task.grain().1 / WORKGROUP) as u32, 1, 1],
                arguments,
            );
        }
        let replay = Replay::load(&[device], &builder.finish()?, watch)?;
        Ok(Self {
            replay,
            device: device.clone(),
            form,
            layout,
            imports: Vec::new(),
            flush: Flush::new(device)?,
            frames: 0,
        })
    }

    /// Starts to warp a frame of each camera. Leave shared frames alone until it has finished.
    pub fn submit(&mut self, views: &[View<'_>]) -> Result<()> {
        let (wanted, given) = (self.form.cameras(), views.len());
        require!(given == wanted, "the model takes {wanted} frame(s), but was given {given}");
        views.iter().enumerate().try_for_each(|(camera, view)| view.check(camera, self.layout))?;
        self.frames += 1;
        self.imports.retain(|(.., used)| used + IMPORT_LIFE > self.frames);
        for (camera, view) in views.iter().enumerate() {
            let planes = planes(self.form, view.layout, view.matrix);
            self.replay.set_input(TABLES[camera], planes[..self.form.shape()[1]].as_bytes())?;
            let range = match view.picture {
                Picture::Bytes(bytes) => {
                    self.replay.set_input(FRAMES[camera], &bytes[..self.layout.size()])?;
                    self.flush.nothing.clone()
                }
                Picture::Shared(memory) => {
                    let buffer = self.import(memory)?;
                    self.replay.lend_input(FRAMES[camera], &buffer)?;
                    buffer
                }
            };
            self.flush.queue.set(&self.flush.ranges[camera], range)?;
        }
        self.flush.queue.set(&self.flush.value, self.frames)?.submit()?;
        Ok(self.replay.submit_after(&self.flush.done, self.frames)?)
    }

    /// Waits for the warp, and copies its result.
    pub fn read<T: Element>(&self, elements: &mut [T]) -> Result<()> {
        self.replay.outputs().iter().try_for_each(|port| check_element::<T>("output", port))?;
        Ok(self.replay.read_output(WARPED, elements.as_mut_bytes())?)
    }

    /// The GPU memory of the result, for other work to read once [`Self::finished`] is reached.
    pub fn buffer(&self) -> Result<Buffer> {
        Ok(self.replay.output_buffer(WARPED).or_else(|_| self.replay.state_buffer(WARPED))?)
    }

    /// A signal, and the value that it has once the warp has finished.
    pub fn finished(&self) -> (&Signal, u64) {
        self.replay.finished()
    }

    fn import(&mut self, memory: &SharedMemory) -> Result<HostBuffer> {
        if let Some((_, buffer, used)) = self.imports.iter_mut().find(|(known, ..)| known == memory) {
            *used = self.frames;
            return Ok(buffer.clone());
        }
        let buffer = self.device.import(memory)?.view(0, self.layout.size() as u64)?;
        self.imports.push((memory.clone(), buffer.clone(), self.frames));
        Ok(buffer)
    }
}

impl Flush {
    fn new(device: &Device) -> Result<Self> {
        let (nothing, done, value) = (device.host_buffer(0)?, Signal::new(0), Slot::new(0));
        let ranges = [(); 2].map(|()| Slot::new(nothing.clone()));
        let queue = device.queue().flush(&ranges[0]).flush(&ranges[1]).signal(&done, &value).bind()?;
        Ok(Self { queue, ranges, nothing, done, value })
    }
}

/// The table of the warp kernel.
fn planes(
    form: Form,
    Nv12 { width, height, stride, uv_offset }: Nv12,
    matrix: Matrix,
) -> [[f32; PLANE_WORDS]; 6] {
    let plane = |[across, down, depth]: Matrix, start: usize, step: usize| {
        let [right, bottom, start, stride, step] =
            [width / step - 1, height / step - 1, start, stride, step].map(|size| size as f32);
        let with = |[a, b, c]: [f32; 3], last| [a, b, c, last];
        zerocopy::transmute!([
            with(across, right),
            with(down, bottom),
            with(depth, start),
            [stride, step, 0.0, 0.0]
        ])
    };
    if form == Form::DriverMonitoring {
        return [plane(matrix, 0, 1); 6];
    }
    // A plane of luma has every second pixel of every second row, from one of four corners.
    let luma = |x: f64, y: f64| {
        let shifted = |[a, b, c]: [f32; 3]| {
            [2.0 * a, 2.0 * b, (f64::from(a) * x + f64::from(b) * y + f64::from(c)) as f32]
        };
        plane(matrix.map(shifted), 0, 1)
    };
    let [[a, b, c], [d, e, f], [g, h, i]] = matrix;
    let chroma = |start| plane([[a, b, c / 2.0], [d, e, f / 2.0], [2.0 * g, 2.0 * h, i]], start, 2);
    [luma(0.0, 0.0), luma(0.0, 1.0), luma(1.0, 0.0), luma(1.0, 1.0), chroma(uv_offset), chroma(uv_offset + 1)]
}
