//! A model that is loaded on a device.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;

use hcq::{Device, Port, Recording, Replay};
use zerocopy::IntoBytes;

use crate::array::check_element;
use crate::compile::FIXED_INPUTS;
use crate::lower::NEXT;
use crate::{Array, Element, Error, Options, Progress, Result, output_slices};

/// A model on a device: set its inputs, run it, read its outputs.
///
/// An input keeps its value until it is set again. An ONNX output `next_X` with the type of the input `X` makes `X`
/// a state, which stays on the GPU and starts at zero. It can be set like an input, and read under either name.
pub struct Model {
    replay: Replay,
    /// The inputs that decided shapes when the model was compiled.
    fixed: BTreeMap<String, Array>,
    /// Slices that cannot be read do not keep a model from running.
    slices: Result<BTreeMap<String, Range<usize>>>,
}

/// Where a name leads.
enum Place<'m> {
    Port(&'m Port),
    State(&'m Port),
}

impl Model {
    /// Loads a saved recording, or compiles an ONNX file for the device and loads that.
    pub fn load(device: &Device, path: impl AsRef<Path>, options: &Options) -> Result<Self> {
        Self::with_options(device, &crate::recording_for(device, path, options)?, options)
    }

    /// Loads a recording.
    pub fn new(device: &Device, recording: &Recording) -> Result<Self> {
        Self::with_options(device, recording, &Options::default())
    }

    /// Loads a recording under the watch of `options`, and reports its progress.
    pub fn with_options(device: &Device, recording: &Recording, options: &Options) -> Result<Self> {
        let mut watch = options.watch.clone();
        if let Some(progress) = options.progress.clone() {
            watch = watch.reporting(move |done, total| {
                progress(Progress { stage: "loading", done: done as usize, total: total as usize });
            });
        }
        let fixed = recording.metadata.get(FIXED_INPUTS).map(|json| serde_json::from_str(json)).transpose();
        let fixed: BTreeMap<String, Array> = fixed
            .map_err(|error| Error::Invalid(format!("the metadata {FIXED_INPUTS}: {error}")))?
            .unwrap_or_default();
        let mut replay = Replay::load(&[device], recording, &watch)?;
        fixed.iter().try_for_each(|(name, array)| replay.set_input(name, &array.bytes))?;
        let length = recording.outputs().next().map_or(0, |output| output.ty.elements());
        Ok(Self { replay, fixed, slices: output_slices(&recording.metadata, length) })
    }

    /// Its inputs, in order, without the states.
    pub fn inputs(&self) -> &[Port] {
        self.replay.inputs()
    }

    /// Whether an input decided a shape, and so keeps the value that it was compiled with.
    pub fn is_fixed(&self, input: &str) -> bool {
        self.fixed.contains_key(input)
    }

    /// Its outputs, in order, without the states.
    pub fn outputs(&self) -> &[Port] {
        self.replay.outputs()
    }

    /// Its states, by the names of their inputs.
    pub fn states(&self) -> &[Port] {
        self.replay.states()
    }

    /// The named ranges of the first output's elements, from the model's `output_slices` metadata.
    pub fn slices(&self) -> Result<&BTreeMap<String, Range<usize>>> {
        self.slices.as_ref().map_err(Error::clone)
    }

    /// Gives an input or a state its elements, in row-major order. It waits for a frame that is running.
    pub fn set_input<T: Element>(&mut self, name: &str, elements: &[T]) -> Result<()> {
        self.set(name, elements.as_bytes(), check_element::<T>)
    }

    /// Gives an input or a state an array of its type and shape.
    pub fn set_array(&mut self, name: &str, array: &Array) -> Result<()> {
        self.set(name, &array.bytes, |role, port| array.check(role, port))
    }

    /// Gives an input or a state the bytes of its elements.
    pub fn set_bytes(&mut self, name: &str, bytes: &[u8]) -> Result<()> {
        self.set(name, bytes, |_, _| Ok(()))
    }

    fn set(&mut self, name: &str, bytes: &[u8], check: impl FnOnce(&str, &Port) -> Result<()>) -> Result<()> {
        match self.find("input", self.inputs(), name, name)? {
            Place::State(port) => {
                check("state", port).and_then(|()| Ok(self.replay.set_state(name, bytes)?))
            }
            Place::Port(port) => {
                check("input", port)?;
                if let Some(fixed) = self.fixed.get(name).filter(|fixed| fixed.bytes != bytes) {
                    let problem =
                        format!("decides a shape, and was fixed at {:?} when compiling", fixed.to_f32());
                    return Err(Error::Invalid(format!("input {name:?} {problem}")));
                }
                Ok(self.replay.set_input(name, bytes)?)
            }
        }
    }

    /// Runs a frame, and waits for it.
    pub fn run(&mut self) -> Result<()> {
        Ok(self.replay.run()?)
    }

    /// Starts a frame without waiting for it.
    pub fn submit(&mut self) -> Result<()> {
        Ok(self.replay.submit()?)
    }

    /// Waits for the frames that were started. Reading an output does that too.
    pub fn wait(&self) -> Result<()> {
        Ok(self.replay.wait()?)
    }

    /// Copies an output or a state into `elements`. For an output it allocates nothing.
    pub fn read_output<T: Element>(&self, name: &str, elements: &mut [T]) -> Result<()> {
        let place = self.result(name)?;
        let (Place::Port(port) | Place::State(port)) = place;
        check_element::<T>("output", port)?;
        if elements.len() != port.ty.elements() {
            return Err(Error::Invalid(format!(
                "output {name:?} is {}, not {} elements",
                port.ty,
                elements.len()
            )));
        }
        match place {
            Place::Port(_) => self.replay.read_output(name, elements.as_mut_bytes())?,
            Place::State(_) => elements.as_mut_bytes().copy_from_slice(&self.replay.state(&port.name)?),
        }
        Ok(())
    }

    /// The elements of an output or a state.
    pub fn output<T: Element>(&self, name: &str) -> Result<Vec<T>> {
        let (Place::Port(port) | Place::State(port)) = self.result(name)?;
        let mut elements = vec![T::new_zeroed(); port.ty.elements()];
        self.read_output(name, &mut elements).map(|()| elements)
    }

    /// An output or a state, whatever its type.
    pub fn array(&self, name: &str) -> Result<Array> {
        Ok(match self.result(name)? {
            Place::Port(port) => Array { ty: port.ty.clone(), bytes: self.replay.output(name)? },
            Place::State(port) => Array { ty: port.ty.clone(), bytes: self.replay.state(&port.name)? },
        })
    }

    /// Every output under its ONNX name, `next_X` for a state `X` included.
    pub fn arrays(&self) -> Result<Vec<(String, Array)>> {
        let states = self.states().iter().map(|state| format!("{NEXT}{}", state.name));
        let names = self.outputs().iter().map(|output| output.name.clone()).chain(states);
        names.map(|name| self.array(&name).map(|array| (name, array))).collect()
    }

    /// One of [`Self::slices`], as `f32`. To read many, index [`Self::output`] with their ranges.
    pub fn slice(&self, name: &str) -> Result<Vec<f32>> {
        let slices = self.slices()?;
        let (Some(range), Some(output)) = (slices.get(name), self.outputs().first()) else {
            return Err(hcq::Error::unknown("output slice", name, slices.keys()).into());
        };
        Ok(self.array(&output.name)?.to_f32()[range.clone()].to_vec())
    }

    /// Sets every state back to zero.
    pub fn reset_states(&mut self) -> Result<()> {
        Ok(self.replay.reset_states()?)
    }

    /// The replay beneath, which has the inputs and outputs as device buffers, and signals to order work by.
    pub fn replay(&mut self) -> &mut Replay {
        &mut self.replay
    }

    fn result(&self, name: &str) -> Result<Place<'_>> {
        let next =
            name.strip_prefix(NEXT).filter(|state| self.states().iter().any(|port| port.name == *state));
        self.find("output", self.outputs(), name, next.unwrap_or(name))
    }

    fn find<'m>(&'m self, role: &str, ports: &'m [Port], name: &str, state: &str) -> Result<Place<'m>> {
        let port = ports.iter().find(|port| port.name == name).map(Place::Port);
        port.or_else(|| self.states().iter().find(|port| port.name == state).map(Place::State)).ok_or_else(
            || {
                hcq::Error::unknown(role, name, ports.iter().chain(self.states()).map(|port| &port.name))
                    .into()
            },
        )
    }
}
