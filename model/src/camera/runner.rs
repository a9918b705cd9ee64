//! One call for each frame.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use hcq::{DType, Device, Recording, Telemetry, Watch};

use super::interface::{DESIRES, FIELDS};
use super::standby::Standby;
use super::station::{Station, Step, Warped};
use super::{BigModel, Controls, Fallback, Form, Nv12, View, Warp, require};
use crate::Result;

/// A desire is a pulse if it rises by more than this.
const RISE: f32 = 0.99;

/// How a [`Runner`] is set up.
#[derive(Clone)]
pub struct Settings {
    /// The layout of every frame.
    pub layout: Nv12,
    /// The GPU that warps, if not the model's. Only the warped bytes cross to another GPU.
    pub warp_device: Option<Device>,
    /// A model that answers in place of the runner's own for as long as it can.
    pub big: Option<BigModel>,
    /// For loading the runner's own model, and for interrupting its waits.
    pub watch: Watch,
}

impl Settings {
    /// One model on one GPU.
    pub fn new(layout: Nv12) -> Self {
        Self { layout, warp_device: None, big: None, watch: Watch::default() }
    }
}

/// A model's outputs for one frame.
#[derive(Clone, Copy, Debug)]
pub struct Answer<'a> {
    /// All of them, end to end. Each is finite.
    pub values: &'a [f32],
    /// The model's named ranges of those. An output that has none is one range, under its own name.
    pub slices: &'a BTreeMap<String, Range<usize>>,
    /// Whether the big model gave them.
    pub from_big: bool,
    /// Why the big model did not, if there is one.
    pub fallback: Option<&'a Fallback>,
}

impl<'a> Answer<'a> {
    /// The slice of this name.
    pub fn slice(&self, name: &str) -> Option<&'a [f32]> {
        self.slices.get(name).map(|range| &self.values[range.clone()])
    }
}

/// Takes camera frames, and gives a model's outputs. In a steady state it allocates nothing.
pub struct Runner {
    warp: Warp,
    station: Station,
    standby: Option<Standby>,
    /// Whether the warp is on the station's GPU.
    is_local: bool,
    warped: Vec<u8>,
    values: Vec<f32>,
    desire: [f32; DESIRES],
    frame: u64,
}

impl Runner {
    /// Loads a model, or a vision model and its policy, and starts to load any big model in the background.
    pub fn new(device: &Device, parts: &[Recording], settings: Settings) -> Result<Self> {
        let Settings { layout, warp_device, big, watch } = settings;
        let (mut station, warp_device) =
            (Station::new(device, parts, &watch)?, warp_device.as_ref().unwrap_or(device));
        let (form, is_local) = (station.form, warp_device == device);
        let warp = Warp::build(
            warp_device,
            form,
            layout,
            (big.is_some() || !is_local).then_some(DType::U8),
            &watch,
        )?;
        if is_local {
            station.attach(&warp)?;
        }
        let (standby, warped) = (big.map(|big| Standby::new(big, form)), vec![0; form.elements()]);
        Ok(Self {
            warp,
            station,
            standby,
            is_local,
            warped,
            values: Vec::new(),
            desire: [0.0; DESIRES],
            frame: 0,
        })
    }

    /// The picture that its model takes.
    pub fn form(&self) -> Form {
        self.station.form
    }

    /// Runs one frame: the narrow and the wide road camera, or the driver's.
    ///
    /// Bad input leaves the history as it was. If the big model fails, the small one answers the same frame.
    pub fn run(&mut self, views: &[View<'_>], controls: &Controls) -> Result<Answer<'_>> {
        for (name, field) in FIELDS {
            require!(
                field(controls).iter().all(|value| value.is_finite()),
                "{name} is not finite: {:?}",
                field(controls)
            );
        }
        // The last frame may still be being kept. If that failed, the small model says so when it is needed.
        _ = self.station.settle();
        self.warp.submit(views)?;
        let (frame, controls) = (self.frame, &Controls { desire: self.pulse(controls.desire), ..*controls });
        self.frame += 1;

        let big = self.standby.as_mut().and_then(|standby| standby.poll(Duration::ZERO).then_some(standby));
        if big.is_some() || !self.is_local {
            self.warp.read(&mut self.warped)?;
        }
        let (signal, value) = self.warp.finished();
        let step = Step {
            frame,
            controls,
            warped: if self.is_local { Warped::Here(signal, value) } else { Warped::Bytes(&self.warped) },
        };
        let from_big = big.is_some_and(|big| {
            _ = self.station.keep(step);
            big.run(frame, controls, &self.warped)
        });
        if let Some(job) = self.standby.as_ref().and_then(|standby| standby.job.as_ref()).filter(|_| from_big)
        {
            return Ok(Answer { values: &job.values, slices: &job.slices, from_big, fallback: None });
        }
        self.station.run(step, &mut self.values)?;
        let fallback = self.standby.as_ref().map(|standby| &standby.fallback);
        Ok(Answer { values: &self.values, slices: &self.station.slices, from_big, fallback })
    }

    fn pulse(&mut self, mut desire: [f32; DESIRES]) -> [f32; DESIRES] {
        desire[0] = 0.0;
        let before = std::mem::replace(&mut self.desire, desire);
        std::array::from_fn(|index| if desire[index] - before[index] > RISE { desire[index] } else { 0.0 })
    }

    /// Waits up to `limit` for the big model to load, and says why it is not ready if it is not.
    pub fn wait_for_big(&mut self, limit: Duration) -> Option<&Fallback> {
        let standby = self.standby.as_mut()?;
        (!standby.poll(limit)).then_some(&standby.fallback)
    }

    /// After the big model has failed, opens its GPU and loads it again in the background.
    pub fn retry(&mut self) {
        self.standby.iter_mut().for_each(Standby::retry);
    }

    /// The last reading of the big model's GPU, which is taken after every 100th of its frames. It never waits.
    pub fn telemetry(&self) -> Option<Telemetry> {
        self.standby.as_ref()?.telemetry()
    }
}
