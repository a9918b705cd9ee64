//! The sliding window of a convolution or a pooling.

use super::call::{Call, Lowered, refuse, require};
use crate::graph::{Coordinate, MAX_ELEMENTS};

/// The window along one spatial axis.
#[derive(Clone, Copy)]
pub struct Window {
    pub input: usize,
    pub size: usize,
    pub stride: usize,
    pub dilation: usize,
    pub before: i64,
    pub after: i64,
    pub output: usize,
}

impl Window {
    /// The windows as the attributes give them, with `pads` as they are and no output length yet.
    pub fn read(call: &Call, input: &[usize], sizes: &[usize]) -> Lowered<Vec<Self>> {
        let rank = input.len();
        require!(sizes.len() == rank && !sizes.contains(&0), "a window of {sizes:?} does not suit {input:?}");
        let strides = list(call, "strides", rank, 1)?;
        let dilations = list(call, "dilations", rank, 1)?;
        let pads = list(call, "pads", 2 * rank, 0)?;
        let window = |axis: usize| Self {
            input: input[axis],
            size: sizes[axis],
            stride: strides[axis],
            dilation: dilations[axis],
            before: pads[axis] as i64,
            after: pads[rank + axis] as i64,
            output: 0,
        };
        let windows: Vec<_> = (0..rank).map(window).collect();
        require!(windows.iter().all(|window| window.span() <= MAX_ELEMENTS as i64), "its window is too wide");
        Ok(windows)
    }

    /// The windows that slide over `input`.
    pub fn sliding(call: &Call, input: &[usize], sizes: &[usize]) -> Lowered<Vec<Self>> {
        let mut windows = Self::read(call, input, sizes)?;
        for window in &mut windows {
            let (input, stride) = (window.input as i64, window.stride as i64);
            let same = (window.input.div_ceil(window.stride) as i64 - 1) * stride + window.span() - input;
            let automatic = window.pad_automatically(call, same.max(0))?;
            let room = input + window.before + window.after - window.span();
            let mut steps = room.div_euclid(stride);
            // A last window that is cut short still has to start before the padding at the end.
            if call.flag("ceil_mode")
                && !automatic
                && room % stride != 0
                && (steps + 1) * stride < input + window.before
            {
                steps += 1;
            }
            require!(
                steps >= 0 || input == 0,
                "a window of {} does not fit in {input} elements",
                window.span()
            );
            window.output = (steps + 1).max(0) as usize;
        }
        Ok(windows)
    }

    /// Applies `auto_pad`, where keeping the size takes `total` padding, and tells whether it is set.
    pub fn pad_automatically(&mut self, call: &Call, total: i64) -> Lowered<bool> {
        let half = total.div_euclid(2);
        (self.before, self.after) = match call.text("auto_pad", "NOTSET") {
            "NOTSET" | "" => return Ok(false),
            "VALID" => (0, 0),
            "SAME_UPPER" => (half, total - half),
            "SAME_LOWER" => (total - half, half),
            other => refuse!("there is no auto_pad {other:?}"),
        };
        Ok(true)
    }

    /// The distance from its first element to past its last.
    pub fn span(&self) -> i64 {
        ((self.size - 1) * self.dilation + 1) as i64
    }

    /// The input's coordinates, in a view whose axes from `first` on are the outputs and then the windows.
    pub fn coordinates(windows: &[Self], first: usize) -> impl Iterator<Item = Coordinate> {
        windows.iter().zip(first..).map(|(window, axis)| Coordinate {
            offset: -window.before,
            terms: vec![(axis, window.stride as i64), (axis + windows.len(), window.dilation as i64)],
        })
    }

    /// The lengths of those axes.
    pub fn lengths(windows: &[Self]) -> Vec<usize> {
        windows.iter().map(|window| window.output).chain(windows.iter().map(|window| window.size)).collect()
    }
}

/// An attribute with `length` values, none below its default.
pub fn list(call: &Call, name: &str, length: usize, default: i64) -> Lowered<Vec<usize>> {
    let values = call.ints(name).filter(|values| !values.is_empty()).unwrap_or(vec![default; length]);
    let valid = values.iter().all(|value| (default..=MAX_ELEMENTS as i64).contains(value));
    require!(
        valid && values.len() == length,
        "its {name} are {values:?}, where it needs {length} from {default} up"
    );
    Ok(values.into_iter().map(|value| value as usize).collect())
}
