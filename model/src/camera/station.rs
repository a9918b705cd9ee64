//! A model on its GPU, with its history.

use half::f16;
use half::slice::HalfFloatSliceExt;
use hcq::{DType, Device, Port, Recording, Replay, Signal, Watch};
use zerocopy::IntoBytes;

use super::history::{End, Moves, Queue, Rings, Row, Wiring};
use super::interface::{DESIRES, Field, image_queue};
use super::kernels::Kernels;
use super::survey::{CAMERA, Slices, Survey, WARPED, renamed};
use super::{Controls, Form, Warp};
use crate::{Error, Result};

/// One frame's inputs. The desire is already a pulse.
#[derive(Clone, Copy)]
pub(super) struct Step<'a> {
    pub(super) frame: u64,
    pub(super) controls: &'a Controls,
    pub(super) warped: Warped<'a>,
}

#[derive(Clone, Copy)]
pub(super) enum Warped<'a> {
    /// On the same GPU, once the signal reaches the value.
    Here(&'a Signal, u64),
    Bytes(&'a [u8]),
}

pub(super) struct Station {
    pub(super) form: Form,
    pub(super) slices: Slices,
    rings: Rings,
    /// Pushes a frame, and runs the model.
    whole: Stage,
    /// Only pushes a frame.
    keeping: Stage,
    /// Fills the model's own queues of images from ours.
    restoring: Stage,
    /// Its outputs, and its own states.
    outputs: Vec<Port>,
    states: Vec<Port>,
    halves: Vec<f16>,
    /// The frame for which its own states are right.
    expected: Option<u64>,
}

struct Stage {
    replay: Replay,
    moves: Moves,
    controls: Vec<(Port, Field)>,
}

impl Station {
    pub(super) fn new(device: &Device, parts: &[Recording], watch: &Watch) -> Result<Self> {
        let (target, survey) = (device.target(), Survey::of(parts)?);
        if let Some(other) = parts.iter().map(|part| part.targets()[0]).find(|&own| own != target) {
            return Err(Error::Invalid(format!(
                "the model was compiled for {other}, but {} runs {target}",
                device.name()
            )));
        }
        let numbered = || parts.iter().enumerate();
        let outputs = Vec::from_iter(
            numbered().flat_map(|(number, part)| part.outputs().map(move |port| renamed(number, port))),
        );
        let states = Vec::from_iter(
            numbered().flat_map(|(number, part)| part.states().map(move |port| renamed(number, port))),
        );
        let kernels = Kernels::of(target)?;
        let [mut running, mut keeping, mut restoring] =
            [(); 3].map(|()| Wiring::new(target, &kernels, &survey.rings));

        let controls = survey.running(&mut running, parts)?;
        let replay = Replay::load(&[device], &running.builder.finish()?, watch)?;
        let sibling = |Wiring { builder, moves, .. }, controls| {
            Ok::<_, Error>(Stage { replay: replay.sibling(device, &builder.finish()?)?, moves, controls })
        };
        for (state, frames) in states.iter().filter_map(|state| Some((state, image_queue(state)?))) {
            let queue = End::Tensor(restoring.builder.state(&state.name, state.ty.clone()), state.ty.dtype);
            let row = |row| Row { to: row * CAMERA, from: row / frames * CAMERA, age: frames - row % frames };
            restoring.copy([queue, End::Ring(Queue::Images)], CAMERA, (0..2 * frames).map(row))?;
        }
        let (_, pulse) = survey.pushing(&mut keeping)?;
        let (keeping, restoring) = (sibling(keeping, pulse)?, sibling(restoring, Vec::new())?);
        let (whole, Survey { form, slices, rings, .. }) =
            (Stage { replay, moves: running.moves, controls }, survey);
        Ok(Self {
            form,
            slices,
            rings,
            whole,
            keeping,
            restoring,
            outputs,
            states,
            halves: Vec::new(),
            expected: Some(0),
        })
    }

    /// Reads the warp where it lies, on this station's GPU.
    pub(super) fn attach(&mut self, warp: &Warp) -> Result<()> {
        let buffer = warp.buffer()?;
        [&mut self.whole, &mut self.keeping]
            .into_iter()
            .try_for_each(|stage| Ok(stage.replay.lend_input(WARPED, &buffer)?))
    }

    /// Starts to add a frame to the history, without running the model.
    pub(super) fn keep(&mut self, step: Step<'_>) -> Result<()> {
        self.keeping.submit(&mut self.rings, step)
    }

    /// Waits until the last frame is kept.
    pub(super) fn settle(&self) -> Result<()> {
        Ok(self.keeping.replay.wait()?)
    }

    /// Runs the model, and gives all its outputs.
    pub(super) fn run(&mut self, step: Step<'_>, values: &mut Vec<f32>) -> Result<()> {
        self.settle()?;
        if self.expected.take() != Some(step.frame) && !self.states.is_empty() {
            self.restore(step.frame)?;
        }
        let outcome = self.whole.submit(&mut self.rings, step).and_then(|()| self.read(values));
        match outcome {
            Ok(()) => self.expected = Some(step.frame + 1),
            Err(_) => self.rings[Queue::Features as usize].forget(step.frame),
        }
        outcome
    }

    /// Runs the model on a black frame, and leaves no trace of it.
    pub(super) fn warm_up(&mut self) -> Result<()> {
        let black = vec![0; self.form.elements()];
        self.run(
            Step { frame: 0, controls: &Controls::default(), warped: Warped::Bytes(&black) },
            &mut Vec::new(),
        )?;
        self.rings.iter_mut().for_each(|ring| ring.forget(0));
        self.expected = None;
        Ok(())
    }

    /// After frames that it did not run, the model's own states are stale. Only its images can be made good.
    fn restore(&mut self, frame: u64) -> Result<()> {
        for Port { name, ty } in &self.states {
            self.whole.replay.set_state(name, &vec![0; ty.size()])?;
        }
        self.restoring.moves.prepare(&mut self.restoring.replay, &mut self.rings, frame)?;
        Ok(self.restoring.replay.run()?)
    }

    fn read(&mut self, values: &mut Vec<f32>) -> Result<()> {
        values.clear();
        for Port { name, ty } in &self.outputs {
            let start = values.len();
            values.resize(start + ty.elements(), 0.0);
            if ty.dtype == DType::F32 {
                self.whole.replay.read_output(name, values[start..].as_mut_bytes())?;
            } else {
                self.halves.resize(ty.elements(), f16::ZERO);
                self.whole.replay.read_output(name, self.halves.as_mut_bytes())?;
                self.halves.convert_to_f32_slice(&mut values[start..]);
            }
        }
        values
            .iter()
            .position(|value| !value.is_finite())
            .map_or(Ok(()), |index| Err(Error::NotFinite { index }))
    }
}

impl Stage {
    fn submit(&mut self, rings: &mut Rings, Step { frame, controls, warped }: Step<'_>) -> Result<()> {
        self.moves.prepare(&mut self.replay, rings, frame)?;
        for (Port { name, ty }, field) in &self.controls {
            let (floats, mut halves) = (field(controls), [f16::ZERO; DESIRES]);
            let halves = &mut halves[..floats.len()];
            halves.convert_from_f32_slice(floats);
            self.replay.set_input(
                name,
                if ty.dtype == DType::F16 { halves.as_bytes() } else { floats.as_bytes() },
            )?;
        }
        Ok(match warped {
            Warped::Here(signal, value) => self.replay.submit_after(signal, value),
            Warped::Bytes(bytes) => self.replay.set_input(WARPED, bytes).and_then(|()| self.replay.submit()),
        }?)
    }
}
