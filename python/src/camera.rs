//! The camera runner, its warp and its frames.

use std::collections::BTreeMap;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::Duration;

use hcq::{DType, Device};
use hcq_model::camera::{self, BigModel, Controls, Form, Matrix, Nv12, Picture, Settings, View};
use hcq_model::f16;
use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;
use zerocopy::IntoBytes;

use crate::errors::{Outcome, invalid};
use crate::model::{Options, dtype};
use crate::waiting::Closing;

/// The width, the height, the stride and the offset of the chroma.
type Layout = [usize; 4];

fn nv12([width, height, stride, uv_offset]: Layout) -> Nv12 {
    Nv12 { width, height, stride, uv_offset }
}

fn form(is_driver: bool) -> Form {
    if is_driver { Form::DriverMonitoring } else { Form::Driving }
}

fn seconds(seconds: f64) -> Outcome<Duration> {
    Duration::try_from_secs_f64(seconds.min(1e6)).map_err(invalid)
}

/// Memory behind a descriptor, which another process can map and a GPU can read in place.
#[pyclass(frozen, module = "hcq")]
pub struct SharedMemory(hcq::SharedMemory);

#[pymethods]
impl SharedMemory {
    #[new]
    fn new(size: u64) -> Outcome<Self> {
        Ok(Self(hcq::SharedMemory::new(size)?))
    }

    /// Maps all that a descriptor refers to. The descriptor may be closed afterwards.
    #[staticmethod]
    #[allow(unsafe_code)]
    fn open(py: Python<'_>, descriptor: RawFd) -> Outcome<Self> {
        let is_open = py.import("os")?.call_method1("fstat", (descriptor,));
        is_open.map_err(|_| invalid(format!("descriptor {descriptor} is closed")))?;
        // SAFETY: it is open, and it is duplicated before Python runs again.
        Ok(Self(hcq::SharedMemory::open(unsafe { BorrowedFd::borrow_raw(descriptor) })?))
    }

    fn fileno(&self) -> RawFd {
        self.0.as_fd().as_raw_fd()
    }

    fn __len__(&self) -> usize {
        self.0.size() as usize
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> Outcome {
        Ok(self.0.write(offset, bytes)?)
    }
}

#[derive(FromPyObject)]
enum Pixels<'py> {
    Shared(Bound<'py, SharedMemory>),
    Bytes(PyReadonlyArray1<'py, u8>),
}

#[derive(FromPyObject)]
struct GivenView<'py>(Pixels<'py>, Layout, Matrix);

fn views<'a>(given: &'a [GivenView<'_>]) -> Outcome<Vec<View<'a>>> {
    let view = |GivenView(pixels, layout, matrix): &'a GivenView<'_>| {
        let picture = match pixels {
            Pixels::Shared(memory) => Picture::Shared(&memory.get().0),
            Pixels::Bytes(bytes) => Picture::Bytes(bytes.as_slice().map_err(invalid)?),
        };
        Ok(View { picture, layout: nv12(*layout), matrix: *matrix })
    };
    given.iter().map(view).collect()
}

#[pyclass]
pub struct Warp(Closing<camera::Warp>, Form, DType);

#[pymethods]
impl Warp {
    #[new]
    fn new(py: Python<'_>, device: &str, is_driver: bool, layout: Layout, ty: &str) -> Outcome<Self> {
        let (form, dtype) = (form(is_driver), dtype(ty)?);
        Ok(Self(
            py.detach(|| camera::Warp::new(&Device::open(device)?, form, nv12(layout), dtype))?.into(),
            form,
            dtype,
        ))
    }

    fn run<'py>(&mut self, py: Python<'py>, given: Vec<GivenView<'_>>) -> Outcome<Bound<'py, PyArray1<u8>>> {
        fn read<T: hcq_model::Element>(warp: &camera::Warp, form: Form) -> hcq_model::Result<Vec<u8>> {
            let mut elements = vec![T::new_zeroed(); form.elements()];
            warp.read(&mut elements).map(|()| elements.as_bytes().to_vec())
        }
        let (views, Self(warp, form, dtype)) = (views(&given)?, self);
        let read = match dtype {
            DType::F32 => read::<f32>,
            DType::F16 => read::<f16>,
            _ => read::<u8>,
        };
        Ok(PyArray1::from_vec(py, py.detach(|| warp.submit(&views).and_then(|()| read(warp, *form)))?))
    }
}

/// The device, the files, and the limits in seconds on loading, on a frame and before a retry.
type Big = (String, Vec<PathBuf>, f64, Option<f64>, Option<f64>);
/// The values, the slices unless the same model answered last, whether it was the big one, and why not.
type Answer<'py> =
    (Bound<'py, PyArray1<f32>>, Option<BTreeMap<String, (usize, usize)>>, bool, Option<String>);

#[pyclass]
pub struct Runner {
    /// The lock only makes it `Sync`.
    runner: Closing<Mutex<camera::Runner>>,
    last_from_big: Option<bool>,
}

impl Runner {
    fn runner(&mut self) -> &mut camera::Runner {
        self.runner.get_mut().expect("it is never locked")
    }
}

#[pymethods]
impl Runner {
    #[new]
    fn new(
        py: Python<'_>,
        files: Vec<PathBuf>,
        devices: [String; 2],
        layout: Layout,
        big: Option<Big>,
        options: &Options,
    ) -> Outcome<Self> {
        let (options, [name, warp_name]) = (&options.0, &devices);
        let big = big.map(|(device, files, load, frame, retry)| {
            Outcome::Ok(BigModel {
                load_limit: seconds(load)?,
                frame_limit: frame.map(seconds).transpose()?,
                retry_after: retry.map(seconds).transpose()?,
                ..BigModel::new(&device, files, options.clone())
            })
        });
        let big = big.transpose()?;
        let runner = py.detach(|| {
            let (device, warp_device) =
                (Device::open(name)?, (warp_name != name).then(|| Device::open(warp_name)).transpose()?);
            let parts: Vec<_> = files
                .iter()
                .map(|file| hcq_model::recording_for(&device, file, options))
                .collect::<Result<_, _>>()?;
            camera::Runner::new(
                &device,
                &parts,
                Settings { layout: nv12(layout), warp_device, big, watch: options.watch.clone() },
            )
        })?;
        Ok(Self { runner: Mutex::new(runner).into(), last_from_big: None })
    }

    fn run<'py>(
        &mut self,
        py: Python<'py>,
        given: Vec<GivenView<'_>>,
        controls: ([f32; 8], [f32; 2], [f32; 2], [f32; 3]),
    ) -> Outcome<Answer<'py>> {
        let ((desire, traffic_convention, action_t, calib), views) = (controls, views(&given)?);
        let runner = self.runner.get_mut().expect("it is never locked");
        let answer =
            py.detach(|| runner.run(&views, &Controls { desire, traffic_convention, action_t, calib }))?;
        let is_other = self.last_from_big.replace(answer.from_big) != Some(answer.from_big);
        let slices = is_other.then(|| {
            answer.slices.iter().map(|(name, range)| (name.clone(), (range.start, range.end))).collect()
        });
        Ok((
            PyArray1::from_slice(py, answer.values),
            slices,
            answer.from_big,
            answer.fallback.map(ToString::to_string),
        ))
    }

    /// Says whether the big model is still loading, and why it is not ready.
    fn wait_for_big(&mut self, py: Python<'_>, limit: f64) -> Outcome<(bool, Option<String>)> {
        let (runner, limit) = (self.runner(), seconds(limit)?);
        let reason = py.detach(|| runner.wait_for_big(limit));
        Ok((matches!(reason, Some(camera::Fallback::Loading)), reason.map(ToString::to_string)))
    }

    fn retry(&mut self) {
        self.runner().retry();
    }

    /// As JSON.
    fn telemetry(&mut self) -> Outcome<String> {
        serde_json::to_string(&self.runner().telemetry()).map_err(invalid)
    }
}

#[cfg(target_os = "linux")]
#[pyclass]
pub struct Cameras {
    server: camera::visionipc::Server,
    form: Form,
    cameras: Option<camera::visionipc::Cameras>,
}

/// The memory, the layout, the id and the two timestamps.
#[cfg(target_os = "linux")]
type Frame = (SharedMemory, Layout, u32, u64, u64);

#[cfg(target_os = "linux")]
#[pymethods]
impl Cameras {
    #[new]
    fn new(server: &str, is_driver: bool) -> Self {
        Self { server: camera::visionipc::Server::from_env(server), form: form(is_driver), cameras: None }
    }

    /// Says whether it is connected, after trying to.
    fn connect(&mut self, py: Python<'_>) -> Outcome<bool> {
        if self.cameras.is_none() {
            self.cameras = py.detach(|| camera::visionipc::Cameras::connect(&self.server, self.form))?;
        }
        Ok(self.cameras.is_some())
    }

    fn receive(&mut self, py: Python<'_>, limit: f64) -> Outcome<Option<Vec<Frame>>> {
        let (Some(cameras), limit) = (&mut self.cameras, seconds(limit)?) else { return Ok(None) };
        let describe = |&camera::visionipc::Frame { ref memory, layout, id, start, end }: &_| {
            (
                SharedMemory(memory.clone()),
                [layout.width, layout.height, layout.stride, layout.uv_offset],
                id,
                start,
                end,
            )
        };
        Ok(py.detach(|| cameras.receive(limit))?.map(|frames| frames.iter().map(describe).collect()))
    }
}
