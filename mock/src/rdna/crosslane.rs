//! Operations that reach into other lanes, or into registers chosen at run time.

use super::field;
use super::instruction::Dpp;
use super::operation::Type::{B32, Modifiers};
use super::operation::{Form, ModifierBits, Operands, Operation, Value, whole_wave};
use super::wave::{ALL_LANES, EXEC, LANES, Lanes, M0, Row, VECTORS, Wave, has_lane, lanes_of};

/// The lanes in a row of the data-parallel primitives.
const ROW: usize = 16;

pub fn read_first_lane() -> Operation {
    let body = &|wave: &mut Wave, operands: &Operands| {
        let lane = lanes_of(wave.scalar(EXEC)).next().unwrap_or(0);
        wave.set_scalar(operands.result, wave[operands.sources[0]].0[lane]);
    };
    whole_wave(B32, &[B32], body).form(Form::Uniform)
}

pub fn read_lane() -> Operation {
    let body = &|wave: &mut Wave, operands: &Operands| {
        let [source, lane, ..] = operands.sources;
        wave.set_scalar(operands.result, wave[source].0[wave.scalar(lane) as usize % LANES]);
    };
    whole_wave(B32, &[B32, B32], body).form(Form::Uniform)
}

pub fn write_lane() -> Operation {
    whole_wave(B32, &[B32, B32], &|wave, operands| {
        let (value, lane) = (wave.scalar(operands.sources[0]), wave.scalar(operands.sources[1]));
        wave[operands.result].0[lane as usize % LANES] = value;
    })
}

pub fn swap() -> Operation {
    whole_wave(B32, &[B32], &|wave, operands| {
        let (source, mask) = (operands.sources[0], wave.scalar(operands.mask));
        let (from_source, from_result) = (wave[source], wave[operands.result]);
        wave.write(operands.result, mask, &from_source);
        wave.write(source, mask, &from_result);
    })
}

pub fn count_lanes_below() -> Operation {
    whole_wave(B32, &[B32, B32], &|wave, operands| {
        let [lanes, sum, ..] = operands.sources;
        let below = |lane: usize| (wave[lanes].0[lane] & ((1 << lane) - 1)).count_ones();
        let counts = Lanes::from_fn(|lane| below(lane).wrapping_add(wave[sum].0[lane]));
        wave.write(operands.result, wave.scalar(operands.mask), &counts);
    })
}

/// The register that is M0 beyond `row`, if it is one of those from `FIRST` to `END`.
fn indexed<const FIRST: Row, const END: Row>(wave: &Wave, row: Row) -> Option<Row> {
    row.checked_add(wave.scalar(M0)).filter(|row| (FIRST..END).contains(row))
}

fn copy<const FIRST: Row>(wave: &mut Wave, from: Row, to: Row) {
    let (value, mask) = (wave[from], if FIRST == VECTORS { EXEC } else { ALL_LANES });
    wave.write(to, wave.scalar(mask), &value);
}

/// A source out of range reads the first register.
pub fn read_indexed<const FIRST: Row, const END: Row>() -> Operation {
    whole_wave(B32, &[B32], &|wave, operands| {
        let source = indexed::<FIRST, END>(wave, operands.sources[0]).unwrap_or(FIRST);
        copy::<FIRST>(wave, source, operands.result);
    })
}

/// A result out of range is dropped.
pub fn write_indexed<const FIRST: Row, const END: Row>() -> Operation {
    whole_wave(B32, &[B32], &|wave, operands| {
        if let Some(result) = indexed::<FIRST, END>(wave, operands.result) {
            copy::<FIRST>(wave, operands.sources[0], result);
        }
    })
}

/// Gives each lane the value of the lane that `source` names, and the mask of those that found one among
/// the `readable` lanes. The others get 0.
fn pull(values: &Lanes, readable: u32, source: impl Fn(usize) -> Option<usize>) -> (Lanes, u32) {
    let mut found = 0;
    let pulled = Lanes::from_fn(|lane| {
        let source = source(lane).filter(|&source| has_lane(readable, source));
        found |= u32::from(source.is_some()) << lane;
        source.map_or(0, |source| values.0[source])
    });
    (pulled, found)
}

/// Each lane picks one from its own row, or with `OTHER` at 16 from the other row.
pub fn permute_rows<const OTHER: usize>() -> Operation {
    whole_wave(B32, &[B32, B32, B32, Modifiers], &|wave, operands| {
        let [source, low, high, modifiers] = operands.sources;
        let (mask, select) =
            (wave.scalar(operands.mask), ModifierBits::decode(wave.scalar(modifiers).into()).select);
        let (fetch_inactive, zero_missing) = (select & 1 != 0, select & 2 != 0);
        let choices = u64::from(wave.scalar(high)) << 32 | u64::from(wave.scalar(low));
        let choice = |lane| Some((lane & ROW ^ OTHER) + (choices >> (lane % ROW * 4)) as usize % ROW);
        let (pulled, found) = pull(&wave[source], if fetch_inactive { u32::MAX } else { mask }, choice);
        wave.write(operands.result, if zero_missing { mask } else { mask & found }, &pulled);
    })
}

impl Dpp {
    /// Writes the shuffled `source` to `result`, and the lanes that the instruction may write to `mask`.
    pub fn shuffle(&self, wave: &mut Wave, source: Row, result: Row, mask: Row) {
        let exec = wave.scalar(EXEC);
        let readable = if self.fetch_inactive { u32::MAX } else { exec };
        let (pulled, found) = pull(&wave[source], readable, |lane| self.pattern.source(lane));
        let is_enabled = |lane: usize| self.rows >> (lane / ROW) & self.banks >> (lane / 4 % 4) & 1 != 0;
        let enabled = lanes_of(exec).filter(|&lane| is_enabled(lane)).fold(0, |mask, lane| mask | 1 << lane);
        wave[result] = pulled;
        wave.set_scalar(mask, if self.zero_missing { enabled } else { enabled & found });
    }
}

/// Which lane each lane reads in a data-parallel primitive.
#[derive(Clone, Copy)]
pub enum Pattern {
    /// Two bits for each lane of four.
    Quad(u32),
    /// Three bits for each lane of eight.
    Octet(u32),
    ShiftLeft(usize),
    ShiftRight(usize),
    RotateRight(usize),
    Mirror,
    HalfMirror,
    Share(usize),
    Xor(usize),
}

impl Pattern {
    fn source(self, lane: usize) -> Option<usize> {
        let column = lane % ROW;
        let source = match self {
            Self::Quad(choices) => column & !3 | field(choices, column as u32 % 4 * 2, 2) as usize,
            Self::Octet(choices) => column & !7 | field(choices, column as u32 % 8 * 3, 3) as usize,
            Self::ShiftLeft(by) => column + by,
            Self::ShiftRight(by) => column.wrapping_sub(by),
            Self::RotateRight(by) => (column + ROW - by) % ROW,
            Self::Mirror => column ^ 15,
            Self::HalfMirror => column ^ 7,
            Self::Share(source) => source,
            Self::Xor(mask) => column ^ mask,
        };
        (source < ROW).then(|| lane - column + source)
    }
}

/// Pulls from the lane that `source` names, among the active ones.
pub fn pull_active(wave: &mut Wave, data: Row, result: Row, source: impl Fn(&Wave, usize) -> usize) {
    let exec = wave.scalar(EXEC);
    let (pulled, _) = pull(&wave[data], exec, |lane| Some(source(wave, lane) % LANES));
    wave.write(result, exec, &pulled);
}

/// Sends each active lane's value to the lane that `target` names. The highest sender wins.
pub fn push_active(wave: &mut Wave, data: Row, result: Row, target: impl Fn(&Wave, usize) -> usize) {
    let (exec, mut pushed) = (wave.scalar(EXEC), Lanes::splat(0));
    for lane in lanes_of(exec) {
        pushed.0[target(wave, lane) % LANES] = wave[data].0[lane];
    }
    wave.write(result, exec, &pushed);
}

/// The lane that `lane` reads in `ds_swizzle_b32`, in its quad mode or its bit-mask mode.
pub fn swizzle(pattern: u32, lane: usize) -> usize {
    let bits = |low| field(pattern, low, 5) as usize;
    match pattern >> 15 {
        0 => (lane & bits(0) | bits(5)) ^ bits(10),
        _ => Pattern::Quad(pattern).source(lane).unwrap_or(lane),
    }
}
