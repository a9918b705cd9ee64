//! Finds out what a model takes and gives, and wires it to the history.

use std::collections::BTreeMap;
use std::ops::Range;

use hcq::{DType, Port, Recording, Span, TensorType};

use super::history::{End, FRAME_SKIP, Queue, Ring, Rings, Row, Wiring};
use super::interface::{DESIRES, FIELDS, Feed, Field, image_queue};
use super::{Form, require};
use crate::{Error, Result, output_slices};

pub(super) const WARPED: &str = "warped";
const HIDDEN_STATE: &str = "hidden_state";
pub(super) const CAMERA: usize = Form::Driving.camera_size();

/// Named ranges of a model's outputs, when those are laid end to end.
pub(super) type Slices = BTreeMap<String, Range<usize>>;

/// What the parts of a model take and give.
pub(super) struct Survey {
    pub(super) form: Form,
    feeds: Vec<Vec<Feed>>,
    pub(super) slices: Slices,
    pub(super) rings: Rings,
    /// The part that gives the features, and their start in its first output.
    hidden: Option<(usize, usize)>,
}

impl Survey {
    pub(super) fn of(parts: &[Recording]) -> Result<Self> {
        let feeds = parts.iter().map(|part| part.inputs().map(Feed::of).collect());
        let feeds: Vec<Vec<_>> = feeds.collect::<Result<_>>()?;
        let mut forms = feeds.iter().flatten().filter_map(|feed| feed.form());
        let form = forms.next().ok_or_else(|| Error::Invalid("the model takes no camera frame".into()))?;
        require!(forms.all(|other| other == form), "the model takes frames in two forms");

        let (mut slices, mut start, mut hidden) = (Slices::new(), 0, None);
        for (number, part) in parts.iter().enumerate() {
            for (place, Port { name, ty }) in part.outputs().enumerate() {
                require!(
                    matches!(ty.dtype, DType::F16 | DType::F32),
                    "the output {name:?} is {ty}, and not floats"
                );
                let mut own =
                    if place == 0 { output_slices(&part.metadata, ty.elements())? } else { Slices::new() };
                hidden = hidden.or(own.get(HIDDEN_STATE).map(|range| (number, range.clone(), ty.dtype)));
                if own.is_empty() {
                    own.insert(name.clone(), 0..ty.elements());
                }
                slices.extend(
                    own.into_iter().map(|(name, range)| (name, start + range.start..start + range.end)),
                );
                start += ty.elements();
            }
        }
        let (mut desires, mut features) = (0, 0);
        for feed in feeds.iter().flatten() {
            match *feed {
                Feed::Desires { rows } => desires = desires.max(rows * FRAME_SKIP),
                Feed::Features { rows, width } => {
                    let given = hidden.as_ref().map_or(0, |(_, range, _)| range.len());
                    require!(
                        given == width,
                        "the model takes features of {width}, but its slice {HIDDEN_STATE:?} has {given}"
                    );
                    features = features.max(rows * FRAME_SKIP);
                }
                _ => {}
            }
        }
        let hidden = hidden.filter(|_| features > 0);
        let (dtype, width) =
            hidden.as_ref().map_or((DType::F32, 0), |(_, range, dtype)| (*dtype, range.len()));
        let images =
            parts.iter().flat_map(Recording::states).filter_map(image_queue).fold(FRAME_SKIP, usize::max);
        let rings = [
            Ring::new(DType::U8, 2 * CAMERA, images),
            Ring::new(DType::F32, DESIRES, desires),
            Ring::new(dtype, width, features),
        ];
        Ok(Self { form, feeds, slices, rings, hidden: hidden.map(|(part, range, _)| (part, range.start)) })
    }

    /// Starts a recording with the pushes of a frame. It gives the warp's span, and the controls so far.
    pub(super) fn pushing(&self, wiring: &mut Wiring<'_>) -> Result<(Span, Vec<(Port, Field)>)> {
        let warped = wiring.builder.input(WARPED, TensorType::new(DType::U8, self.form.shape()));
        let pulse = Port { name: "pulse".into(), ty: TensorType::new(DType::F32, [DESIRES]) };
        let desire = wiring.builder.input(&pulse.name, pulse.ty.clone());
        if self.form == Form::Driving {
            wiring.push(Queue::Images, warped, 0)?;
            wiring.push(Queue::Desires, desire, 0)?;
        }
        Ok((warped, vec![(pulse, FIELDS[0].1)]))
    }

    /// Adds the parts, each fed from the history. It gives the controls.
    pub(super) fn running(&self, wiring: &mut Wiring<'_>, parts: &[Recording]) -> Result<Vec<(Port, Field)>> {
        let (warped, mut controls) = self.pushing(wiring)?;
        for (number, (part, feeds)) in parts.iter().zip(&self.feeds).enumerate() {
            let mut inputs = Vec::new();
            for (port, &feed) in part.inputs().zip(feeds) {
                inputs.push(match feed {
                    Feed::Warped(_) if port.ty.dtype == DType::U8 => warped,
                    Feed::Control(field) => {
                        let port = renamed(number, port);
                        controls.push((port.clone(), field));
                        wiring.builder.input(port.name, port.ty)
                    }
                    _ => self.sample(wiring, number, &port.ty, feed, warped)?,
                });
            }
            let spans = wiring.builder.include(part, &inputs, &prefix(number))?;
            if let (Some((_, start)), Some(output)) =
                (self.hidden.filter(|hidden| hidden.0 == number), part.outputs().next())
            {
                wiring.push(Queue::Features, spans[&output.name], start)?;
            }
        }
        Ok(controls)
    }

    fn sample(
        &self,
        wiring: &mut Wiring<'_>,
        part: usize,
        ty: &TensorType,
        feed: Feed,
        warped: Span,
    ) -> Result<Span> {
        let (source, rows, length, from, newest) = match feed {
            Feed::Images { camera } => (End::Ring(Queue::Images), 2, CAMERA, camera * CAMERA, 0),
            Feed::Desires { rows } => (End::Ring(Queue::Desires), rows, DESIRES, 0, 0),
            // A policy that runs after the vision sees this frame's features too.
            Feed::Features { rows, width } => {
                let is_later = self.hidden.is_some_and(|hidden| hidden.0 < part);
                (End::Ring(Queue::Features), rows, width, 0, if is_later { 0 } else { FRAME_SKIP })
            }
            _ => (End::Tensor(warped, DType::U8), 1, ty.elements(), 0, 0),
        };
        let target = wiring.builder.scratch(ty.size() as u64);
        let row = |row| Row { to: row * length, from, age: newest + (rows - 1 - row) * FRAME_SKIP };
        wiring.copy([End::Tensor(target, ty.dtype), source], length, (0..rows).map(row)).map(|()| target)
    }
}

impl Form {
    /// The picture that a model, or a vision model and its policy, takes.
    pub fn of(parts: &[Recording]) -> Result<Self> {
        Survey::of(parts).map(|survey| survey.form)
    }
}

fn prefix(part: usize) -> String {
    format!("{part}/")
}

pub(super) fn renamed(part: usize, Port { name, ty }: &Port) -> Port {
    Port { name: prefix(part) + name, ty: ty.clone() }
}
