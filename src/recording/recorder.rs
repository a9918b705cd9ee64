//! Records whatever a program submits.

use std::mem;
use std::sync::Arc;

use super::Capture;
use super::assemble::assemble;
use crate::backend::Region;
use crate::error::require;
use crate::sync::Mutex;
use crate::{Buffer, Device, Port, Recording, Result, TensorType};

/// Listens to one frame of a program, and turns it into a [`Recording`].
///
/// Launches, copies and the host's writes are kept in the order in which they started; signals and timestamps
/// are not. Memory that was read before anything wrote it is saved as it was: as a constant, or as a state if
/// the frame also writes it. What the host decides from a result is replayed as it fell this time.
pub struct Recorder {
    devices: Vec<Device>,
    capture: Arc<Mutex<Capture>>,
    inputs: Vec<(Port, Region)>,
    outputs: Vec<(Port, Region)>,
}

impl Recorder {
    /// Starts to record all of a device's queues.
    pub fn start(device: &Device) -> Result<Self> {
        Self::across(&[device])
    }

    /// Starts to record several devices, and the copies between them.
    pub fn across(devices: &[&Device]) -> Result<Self> {
        let mut recorder =
            Self { devices: Vec::new(), capture: Arc::default(), inputs: Vec::new(), outputs: Vec::new() };
        recorder.capture.lock().links = devices.iter().map(|device| Arc::downgrade(device.link())).collect();
        for &device in devices {
            device.link().await_relays()?;
            let listener = &mut device.link().state.lock().recorder;
            require!(listener.is_none(), "{} is already being recorded", device.name());
            *listener = Some(recorder.capture.clone());
            recorder.devices.push(device.clone());
        }
        Ok(recorder)
    }

    /// Names a buffer that the host will fill before each frame.
    pub fn input(&mut self, name: &str, ty: TensorType, buffer: &Buffer) -> Result<&mut Self> {
        self.inputs.push(self.port(name, ty, buffer)?);
        Ok(self)
    }

    /// Names a buffer that the host will read after each frame.
    pub fn output(&mut self, name: &str, ty: TensorType, buffer: &Buffer) -> Result<&mut Self> {
        self.outputs.push(self.port(name, ty, buffer)?);
        Ok(self)
    }

    /// Stops listening, and gives the recording.
    pub fn finish(self) -> Result<Recording> {
        for device in &self.devices {
            device.synchronize()?;
            require!(!device.link().holds_work(), "work on {} still waits for a signal", device.name());
        }
        let mut capture = mem::take(&mut *self.capture.lock());
        for (_, region) in &self.outputs {
            let device = capture.device_of(region).map(|index| &self.devices[index]);
            let link = device.expect("a port is on a recorded device").link();
            capture.snapshot(region, |source, bytes| link.read(source, bytes))?;
        }
        let targets: Vec<_> = self.devices.iter().map(Device::target).collect();
        assemble(&targets, &capture, &self.inputs, &self.outputs)
    }

    fn port(&self, name: &str, ty: TensorType, buffer: &Buffer) -> Result<(Port, Region)> {
        require!(
            self.devices.contains(buffer.device()),
            "{name:?} is on a device that is not being recorded"
        );
        let (wanted, size) = (ty.size() as u64, buffer.size());
        require!(size == wanted, "{name:?} is {ty}, of {wanted} bytes, but its buffer has {size}");
        Ok((Port { name: name.into(), ty }, buffer.region.clone()))
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        for device in &self.devices {
            device.link().state.lock().recorder = None;
        }
    }
}
