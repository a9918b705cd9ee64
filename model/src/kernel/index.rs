//! Coordinates and addresses as linear sums with known bounds.
//!
//! Keeping them linear lets most divisions and range checks vanish, and shows which accesses are neighbours.

use std::ops::{Add, Mul};

use super::builder::Builder;
use super::ir::{Binary, Element, MAX_LANES, Memory, Statement, Value};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Index {
    /// Values in rising order, each with a factor other than zero.
    terms: Vec<(Value, i64)>,
    offset: i64,
}

impl From<usize> for Index {
    fn from(offset: usize) -> Self {
        Self::default() + offset as i64
    }
}

impl Add<i64> for Index {
    type Output = Self;

    fn add(self, offset: i64) -> Self {
        Self { offset: self.offset + offset, ..self }
    }
}

impl Add for Index {
    type Output = Self;

    fn add(mut self, other: Self) -> Self {
        for (value, factor) in other.terms {
            match self.terms.binary_search_by_key(&value, |term| term.0) {
                Ok(at) => self.terms[at].1 += factor,
                Err(at) => self.terms.insert(at, (value, factor)),
            }
        }
        self.terms.retain(|term| term.1 != 0);
        self + other.offset
    }
}

impl Mul<i64> for Index {
    type Output = Self;

    fn mul(mut self, factor: i64) -> Self {
        self.terms.iter_mut().for_each(|term| term.1 *= factor);
        self.terms.retain(|term| term.1 != 0);
        Self { offset: self.offset * factor, ..self }
    }
}

impl Index {
    /// The sum of coordinates times strides.
    pub fn dot(coordinates: &[Index], strides: &[usize]) -> Self {
        coordinates
            .iter()
            .zip(strides)
            .fold(Self::default(), |sum, (at, &stride)| sum + at.clone() * stride as i64)
    }

    /// `(high, low)` such that this is `high * unit + low`, with in `high` all that divides evenly.
    fn split(&self, unit: i64) -> (Self, Self) {
        let (mut high, low): (Vec<_>, _) = self.terms.iter().partition(|term| term.1 % unit == 0);
        high.iter_mut().for_each(|term: &mut (Value, i64)| term.1 /= unit);
        let high = Self { terms: high, offset: self.offset.div_euclid(unit) };
        (high, Self { terms: low, offset: self.offset.rem_euclid(unit) })
    }

    /// The number of the run of `lanes` elements that holds this index and the place in it, if that is fixed.
    fn lane(&self, lanes: usize) -> Option<(Self, usize)> {
        let (run, lane) = self.split(lanes as i64);
        lane.terms.is_empty().then_some((run, lane.offset as usize))
    }

    /// Whether both have a value in common.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.terms.iter().any(|term| other.terms.iter().any(|theirs| theirs.0 == term.0))
    }
}

/// The widths of an access, widest first.
const WIDTHS: [usize; 4] = [2 * MAX_LANES, MAX_LANES, 2, 1];

impl Builder {
    /// Declares that an integer is at least 0 and below `limit`.
    pub fn bounded(&mut self, value: Value, limit: usize) -> Index {
        if limit == 1 {
            return Index::default();
        }
        self.bounds.insert(value, (0, limit as i64 - 1));
        Index { terms: vec![(value, 1)], offset: 0 }
    }

    fn range(&self, index: &Index) -> (i64, i64) {
        index.terms.iter().fold((index.offset, index.offset), |(least, greatest), (value, factor)| {
            let (low, high) = self.bounds[value];
            (least + (low * factor).min(high * factor), greatest + (low * factor).max(high * factor))
        })
    }

    pub fn value(&mut self, index: &Index) -> Value {
        let mut sum = None;
        for &(value, factor) in &index.terms {
            let term = match factor {
                1 => value,
                _ if factor > 0 && factor.count_ones() == 1 && factor < 1 << 31 => {
                    self.with(Binary::ShiftLeft, value, factor.trailing_zeros().into())
                }
                _ => self.with(Binary::Mul, value, factor),
            };
            sum = Some(sum.map_or(term, |sum| self.binary(Binary::Add, sum, term)));
        }
        match (sum, index.offset) {
            (Some(sum), 0) => sum,
            (Some(sum), offset) => self.with(Binary::Add, sum, offset),
            (None, offset) => self.int(offset),
        }
    }

    /// The quotient, rounded down, and the remainder.
    pub fn divide(&mut self, index: &Index, divisor: usize) -> (Index, Index) {
        let divisor = divisor as i64;
        let (whole, rest) = index.split(divisor);
        let (least, greatest) = self.range(&rest);
        let shift = least.div_euclid(divisor);
        let (whole, rest) = (whole + shift, rest + -shift * divisor);
        if greatest.div_euclid(divisor) == shift {
            return (whole, rest);
        }
        // A low part that stays below a factor of the divisor goes straight to the remainder.
        let units = rest.terms.iter().map(|term| gcd(term.1.abs(), divisor)).filter(|&unit| unit > 1);
        let unit = units.filter(|&unit| self.is_below(&rest.split(unit).1, unit as usize)).max();
        if let Some(unit) = unit {
            let (high, low) = rest.split(unit);
            let (quotient, remainder) = self.divide(&high, (divisor / unit) as usize);
            return (whole + quotient, remainder * unit + low);
        }
        let value = self.value(&rest);
        let (quotient, remainder) = if divisor.count_ones() == 1 {
            let quotient = self.with(Binary::UnsignedShiftRight, value, divisor.trailing_zeros().into());
            (quotient, self.with(Binary::And, value, divisor - 1))
        } else {
            let quotient = self.with(Binary::UnsignedDiv, value, divisor);
            let covered = self.with(Binary::Mul, quotient, divisor);
            (quotient, self.binary(Binary::Sub, value, covered))
        };
        let quotients = (greatest.div_euclid(divisor) - shift + 1) as usize;
        (whole + self.bounded(quotient, quotients), self.bounded(remainder, divisor as usize))
    }

    /// The coordinates in a row-major `shape`. An index beyond it shows in the first one.
    pub fn unravel(&mut self, mut index: Index, shape: &[usize]) -> Vec<Index> {
        let mut coordinates = vec![Index::default(); shape.len()];
        let first = shape.iter().position(|&length| length > 1).unwrap_or(0);
        for axis in (first..shape.len()).rev() {
            (index, coordinates[axis]) =
                if axis == first { (Index::default(), index) } else { self.divide(&index, shape[axis]) };
        }
        coordinates
    }

    pub fn is_below(&self, index: &Index, limit: usize) -> bool {
        let (least, greatest) = self.range(index);
        least >= 0 && greatest < limit as i64
    }

    pub fn is_outside(&self, index: &Index, limit: usize) -> bool {
        let (least, greatest) = self.range(index);
        greatest < 0 || least >= limit as i64
    }

    /// The condition that an index is at least 0 and below `limit`, unless it always is.
    pub fn check(&mut self, index: &Index, limit: usize) -> Option<Value> {
        if self.is_below(index, limit) {
            return None;
        }
        // Neighbours that are inside or outside together share one condition.
        let (run, _, lanes) = widest(index, limit, self.half_lanes.max(MAX_LANES));
        let run = self.value(&run);
        Some(self.with(Binary::UnsignedLess, run, (limit / lanes) as i64))
    }

    /// The index if it is at least 0 and below `limit`, and else the last that is.
    pub fn confine(&mut self, index: &Index, limit: usize) -> Index {
        if self.is_below(index, limit) {
            return index.clone();
        }
        let value = self.value(index);
        let value = self.with(Binary::UnsignedMin, value, limit as i64 - 1);
        self.bounded(value, limit)
    }

    fn most_lanes(&self, memory: Memory) -> usize {
        if self.array(memory).element == Element::F16 { self.half_lanes.max(MAX_LANES) } else { MAX_LANES }
    }

    /// Loads an element along with its aligned neighbours. An index out of range gives some other element.
    pub fn load(&mut self, memory: Memory, index: &Index) -> Value {
        let len = self.array(memory).len as usize;
        let (run, lane, lanes) = widest(index, len, self.most_lanes(memory));
        let start = self.confine(&run, len / lanes) * lanes as i64;
        let start = self.value(&start);
        self.load_lanes(memory, start, lanes)[lane]
    }

    /// Stores elements, each under its condition, in runs as wide as they allow.
    pub fn store(&mut self, memory: Memory, mut elements: &[(Index, Option<Value>, Value)]) {
        let len = self.array(memory).len as usize;
        while let Some((start, condition, _)) = elements.first() {
            let follows = |lane: usize| {
                elements
                    .get(lane)
                    .is_some_and(|next| next.0 == start.clone() + lane as i64 && next.1 == *condition)
            };
            let fits = |&lanes: &usize| {
                lanes <= self.most_lanes(memory)
                    && len.is_multiple_of(lanes)
                    && matches!(start.lane(lanes), Some((_, 0)))
                    && (1..lanes).all(follows)
            };
            let (run, rest) = elements.split_at(WIDTHS.into_iter().find(fits).unwrap_or(1));
            let values = run.iter().map(|element| element.2).collect();
            let store = Statement::Store { values, memory, index: self.value(start) };
            self.push(match *condition {
                Some(condition) => Statement::If { condition, body: vec![store] },
                None => store,
            });
            elements = rest;
        }
    }
}

/// The run that holds an index, its place there, and the most lanes for which that place is fixed.
fn widest(index: &Index, len: usize, most: usize) -> (Index, usize, usize) {
    let dividing = WIDTHS.into_iter().filter(|&lanes| lanes <= most && len.is_multiple_of(lanes));
    let mut runs = dividing.filter_map(|lanes| index.lane(lanes).map(|(run, lane)| (run, lane, lanes)));
    runs.next().expect("one lane always fits")
}

fn gcd(a: i64, b: i64) -> i64 {
    if b == 0 { a } else { gcd(b, a % b) }
}
