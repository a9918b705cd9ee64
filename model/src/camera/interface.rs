//! Recognises the inputs of openpilot's models.

use hcq::{DType, Port};

use super::Form;
use super::history::FRAME_SKIP;
use crate::{Error, Result};

pub(super) const DESIRES: usize = 8;
/// The models with more rows of history than this skip no frames.
const MAX_ROWS: usize = 64;

/// A model's small inputs for one frame. A model takes those that it has.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Controls {
    /// One-hot. The model sees only a pulse when an element rises, and never the first.
    pub desire: [f32; DESIRES],
    /// One-hot: the second is for right-hand drive.
    pub traffic_convention: [f32; 2],
    /// The lateral and the longitudinal delay, in seconds.
    pub action_t: [f32; 2],
    /// Roll, pitch and yaw, for driver monitoring.
    pub calib: [f32; 3],
}

pub(super) type Field = fn(&Controls) -> &[f32];

pub(super) const FIELDS: [(&str, Field); 4] = [
    ("desire", |controls| &controls.desire),
    ("traffic_convention", |controls| &controls.traffic_convention),
    ("action_t", |controls| &controls.action_t),
    ("calib", |controls| &controls.calib),
];

/// What an input is fed.
#[derive(Clone, Copy)]
pub(super) enum Feed {
    /// This frame's warp.
    Warped(Form),
    /// One camera's warp of an earlier frame, and then of this one.
    Images {
        camera: usize,
    },
    Desires {
        rows: usize,
    },
    Features {
        rows: usize,
        width: usize,
    },
    Control(Field),
}

impl Feed {
    pub(super) fn of(Port { name, ty }: &Port) -> Result<Self> {
        let (is_float, elements) = (matches!(ty.dtype, DType::F16 | DType::F32), ty.elements());
        let (is_picture, is_desire) = (is_float || ty.dtype == DType::U8, name.starts_with("desire"));
        let is_field = |(own, field): &(&str, Field)| {
            (name == own || (is_desire && *own == "desire")) && field(&Controls::default()).len() == elements
        };
        Ok(match (&ty.shape[..], FIELDS.into_iter().find(is_field)) {
            (_, Some((_, field))) if is_float => Self::Control(field),
            ([1, 12, 128, 256], _) if is_picture => Self::Images { camera: name.starts_with("big").into() },
            ([2, 6, 128, 256], _) if is_picture => Self::Warped(Form::Driving),
            _ if is_picture && elements == Form::DriverMonitoring.elements() => {
                Self::Warped(Form::DriverMonitoring)
            }
            (&[1, rows @ 1..=MAX_ROWS, DESIRES], _) if is_float && is_desire => Self::Desires { rows },
            (&[1, rows @ 1..=MAX_ROWS, ..], _) if is_float && elements > 0 && name == "features_buffer" => {
                Self::Features { rows, width: elements / rows }
            }
            _ => {
                let known = "camera images, desire, features_buffer, traffic_convention, action_t and calib";
                let problem =
                    format!("is none of those that modeld feeds with a frame skip of {FRAME_SKIP}: {known}");
                return Err(Error::Invalid(format!("the input {name:?}, {ty}, {problem}")));
            }
        })
    }

    pub(super) fn form(self) -> Option<Form> {
        match self {
            Self::Warped(form) => Some(form),
            Self::Images { .. } => Some(Form::Driving),
            _ => None,
        }
    }
}

/// The number of frames in a state that is a model's own queue of images.
pub(super) fn image_queue(state: &Port) -> Option<usize> {
    let is_picture = matches!(state.ty.dtype, DType::U8 | DType::F16 | DType::F32);
    if let [2, frames @ 1..=MAX_ROWS, 6, 128, 256] = state.ty.shape[..] {
        is_picture.then_some(frames)
    } else {
        None
    }
}
