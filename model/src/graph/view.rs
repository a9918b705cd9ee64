//! Views, which move elements without changing them, and the other ways to rearrange a tensor.

use std::ops::Range;

use hcq::DType;

use super::{Form, Scalar, Tensor, count};

#[derive(Clone, Debug, PartialEq)]
pub enum View {
    /// The same elements in row-major order.
    Reshape,
    Affine(Affine),
}

/// Each coordinate in the source as a linear function of those in the view. This covers transposing,
/// broadcasting, slicing, padding, diagonals and sliding windows.
#[derive(Clone, Debug, PartialEq)]
pub struct Affine {
    pub axes: Vec<Coordinate>,
    /// The value outside the source, if the view reaches there.
    pub fill: Option<Scalar>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Coordinate {
    pub offset: i64,
    /// Axes of the view, each with the distance that one step along it moves.
    pub terms: Vec<(usize, i64)>,
}

impl Coordinate {
    pub fn of(axis: usize) -> Self {
        Self { offset: 0, terms: vec![(axis, 1)] }
    }

    pub fn step(&self, along: usize) -> i64 {
        self.terms.iter().filter(|term| term.0 == along).map(|term| term.1).sum()
    }

    fn stays_below(&self, length: usize, shape: &[usize]) -> bool {
        let reaches = || self.terms.iter().map(|&(axis, step)| i128::from(step) * (shape[axis] as i128 - 1));
        let lowest = i128::from(self.offset) + reaches().map(|reach| reach.min(0)).sum::<i128>();
        let highest = i128::from(self.offset) + reaches().map(|reach| reach.max(0)).sum::<i128>();
        lowest >= 0 && highest < length as i128
    }
}

impl Affine {
    /// The view whose axis `i` is the source's axis `order[i]`.
    pub fn permutation(order: &[usize]) -> Self {
        let mut axes = vec![Coordinate::default(); order.len()];
        order.iter().enumerate().for_each(|(axis, &source)| axes[source] = Coordinate::of(axis));
        Self { axes, fill: None }
    }
}

impl View {
    /// The view that undoes this one, if it shows each element once.
    pub fn inverse(&self, source: &[usize], shape: &[usize]) -> Option<View> {
        let Self::Affine(view) = self else { return Some(Self::Reshape) };
        let mut axes = vec![Coordinate::default(); shape.len()];
        for (number, coordinate) in view.axes.iter().enumerate().filter(|&(number, _)| source[number] > 1) {
            let (0, &[(axis, 1)]) = (coordinate.offset, &coordinate.terms[..]) else { return None };
            (shape[axis] == source[number] && axes[axis].terms.is_empty()).then_some(())?;
            axes[axis] = Coordinate::of(number);
        }
        (count(source) == count(shape) && view.fill.is_none())
            .then_some(Self::Affine(Affine { axes, fill: None }))
    }

    /// The axis of the view that steps through neighbours along an axis of the source.
    pub fn follow(&self, axis: usize, source: &[usize], shape: &[usize]) -> Option<usize> {
        match self {
            Self::Affine(view) => view.axes[axis].terms.iter().find(|term| term.1 == 1).map(|term| term.0),
            Self::Reshape => {
                let stride = count(&source[axis + 1..]);
                (0..shape.len()).find(|&own| shape[own] > 1 && count(&shape[own + 1..]) == stride)
            }
        }
    }
}

impl<'g> Tensor<'g> {
    fn view(self, view: View, shape: &[usize]) -> Self {
        let uniform = !matches!(view, View::Affine(Affine { fill: Some(_), .. }));
        match self.as_splat() {
            Some(value) if uniform => self.graph.splat(self.dtype(), shape, value),
            _ => self.graph.add(Form::View(view), &[self], self.dtype(), shape),
        }
    }

    /// A view that holds `fill` wherever the coordinates leave this tensor.
    pub fn affine(self, shape: &[usize], mut axes: Vec<Coordinate>, fill: impl Into<Scalar>) -> Self {
        let (source, fill) = (self.shape(), fill.into().convert(self.dtype()));
        if self.count() == 0 {
            return self.graph.splat(self.dtype(), shape, fill);
        }
        axes.iter_mut().for_each(|axis| axis.terms.retain(|&(axis, step)| shape[axis] > 1 && step != 0));
        let inside = axes.iter().zip(&source).all(|(axis, &length)| axis.stays_below(length, shape));
        let unmoved =
            |(number, axis): (usize, &Coordinate)| source[number] == 1 || *axis == Coordinate::of(number);
        if inside && source == shape && axes.iter().enumerate().all(unmoved) {
            return self;
        }
        self.view(View::Affine(Affine { axes, fill: (!inside).then_some(fill) }), shape)
    }

    pub fn reshape(self, shape: &[usize]) -> Self {
        if count(shape) != self.count() {
            return self.refuse(shape, format!("cannot reshape {:?} to {shape:?}", self.shape()));
        }
        let node = self.graph.node(self.id);
        let source = if matches!(node.form, Form::View(View::Reshape)) { node.operands[0] } else { self.id };
        drop(node);
        match [self, self.graph.tensor(source)] {
            [same, _] | [_, same] if same.shape() == shape => same,
            [_, source] => source.view(View::Reshape, shape),
        }
    }

    /// Replaces some axes by others with as many elements.
    pub fn reshape_axes(self, axes: Range<usize>, lengths: &[usize]) -> Self {
        let mut shape = self.shape();
        shape.splice(axes, lengths.iter().copied());
        self.reshape(&shape)
    }

    /// Lays the elements along one axis of a tensor of some rank, ready to broadcast.
    pub fn along(self, axis: usize, rank: usize) -> Self {
        let mut shape = vec![1; rank];
        shape[axis] = self.count();
        self.reshape(&shape)
    }

    /// A view of `shape` in which this tensor's axis `i` is the axis `axes[i]`. Axes of length 1 repeat.
    pub fn place(self, shape: &[usize], axes: &[usize]) -> Self {
        let source = self.shape();
        let fits = |(&length, &axis): (&usize, &usize)| length == 1 || length == shape[axis];
        if source.len() != axes.len() || !source.iter().zip(axes).all(fits) {
            return self.refuse(shape, format!("cannot broadcast {source:?} to {shape:?}"));
        }
        let coordinate =
            |(&length, &axis)| if length == 1 { Coordinate::default() } else { Coordinate::of(axis) };
        self.affine(shape, source.iter().zip(axes).map(coordinate).collect(), 0)
    }

    pub fn broadcast(self, shape: &[usize]) -> Self {
        self.place(shape, &Vec::from_iter(shape.len().saturating_sub(self.rank())..shape.len()))
    }

    /// The view whose axis `i` is this tensor's axis `order[i]`.
    pub fn permute(self, order: &[usize]) -> Self {
        let source = self.shape();
        if order.len() != source.len() || !(0..order.len()).all(|axis| order.contains(&axis)) {
            return self.refuse(&source, format!("{order:?} is no order of the axes of {source:?}"));
        }
        self.affine(
            &Vec::from_iter(order.iter().map(|&axis| source[axis])),
            Affine::permutation(order).axes,
            0,
        )
    }

    /// Takes `length` elements along an axis, `step` apart, with `fill` for those outside.
    pub fn stride(self, axis: usize, start: i64, length: usize, step: i64, fill: impl Into<Scalar>) -> Self {
        let mut shape = self.shape();
        let mut axes: Vec<_> = (0..shape.len()).map(Coordinate::of).collect();
        shape[axis] = length;
        axes[axis] = Coordinate { offset: start, terms: vec![(axis, step)] };
        self.affine(&shape, axes, fill)
    }

    pub fn slice(self, axis: usize, start: usize, length: usize) -> Self {
        self.stride(axis, start as i64, length, 1, 0)
    }

    /// The slice at one position, without that axis.
    pub fn at(self, axis: usize, position: usize) -> Self {
        self.slice(axis, position, 1).reshape_axes(axis..axis + 1, &[])
    }

    /// Repeats each run of the axes from `axis` on.
    pub fn repeat(self, axis: usize, times: usize) -> Self {
        let opened = self.reshape_axes(axis..axis, &[1]);
        let mut shape = opened.shape();
        shape[axis] = times;
        opened.broadcast(&shape)
    }

    /// Joins one or more tensors along an axis.
    pub fn concat(parts: &[Self], axis: usize) -> Self {
        if let [only] = parts {
            return *only;
        }
        let (front, back) = parts.split_at(parts.len() / 2);
        let (front, back) = (Self::concat(front, axis), Self::concat(back, axis));
        let (mut shape, other) = (front.shape(), back.shape());
        let fits = shape.len() == other.len() && (0..shape.len()).all(|a| a == axis || shape[a] == other[a]);
        if !fits || front.dtype() != back.dtype() {
            return front.refuse(&shape, format!("cannot join {front} and {back} along axis {axis}"));
        }
        match (shape[axis], other[axis]) {
            (_, 0) => front,
            (0, _) => back,
            _ => {
                shape[axis] += other[axis];
                front.graph.add(Form::Concat(axis), &[front, back], front.dtype(), &shape)
            }
        }
    }

    /// A tensor of `shape`. Each axis here follows the axis of the result that `axes` names, or else the next of
    /// `lookups`. A negative lookup counts from the end, and one out of range is clamped.
    pub fn gather(self, shape: &[usize], axes: Vec<Option<usize>>, lookups: &[Self]) -> Self {
        if self.count() == 0 && count(shape) > 0 {
            return self.refuse(shape, "cannot take elements from an empty tensor".into());
        }
        let lengths = self.shape().into_iter().zip(&axes).filter(|(_, axis)| axis.is_none());
        let wrapped =
            lookups.iter().zip(lengths).map(|(lookup, (length, _))| lookup.position(length).broadcast(shape));
        let operands: Vec<_> = [self].into_iter().chain(wrapped).collect();
        self.graph.add(Form::Gather(axes), &operands, self.dtype(), shape)
    }

    /// These numbers as 32-bit integers. One that is too large for that stays out of any tensor's range.
    pub fn saturated(self) -> Self {
        if self.dtype() == DType::I64 { self.max(i32::MIN).min(i32::MAX) } else { self }.cast(DType::I32)
    }

    /// These indices into an axis of some length, with the negative ones counted from its end.
    pub fn position(self, length: usize) -> Self {
        let index = self.saturated();
        index.less(0).select(index + length as i64, index)
    }

    /// For each of `indices`, the element at the same place but for that index along `axis`.
    pub fn take_along(self, axis: usize, indices: Self) -> Self {
        self.gather(
            &indices.shape(),
            (0..self.rank()).map(|own| (own != axis).then_some(own)).collect(),
            &[indices],
        )
    }

    /// Along each axis that has a list, takes the positions on it.
    pub fn pick(self, lists: &[Option<Vec<i64>>]) -> Self {
        let (mut shape, mut lookups) = (self.shape(), Vec::new());
        for (axis, list) in lists.iter().enumerate().filter_map(|(axis, list)| Some((axis, list.as_ref()?))) {
            shape[axis] = list.len();
            lookups.push(self.graph.vector(DType::I32, list.iter().copied()).along(axis, lists.len()));
        }
        let axes = lists.iter().enumerate().map(|(axis, list)| list.is_none().then_some(axis)).collect();
        if lookups.is_empty() { self } else { self.gather(&shape, axes, &lookups) }
    }

    /// Replaces an axis by the axes of `indices`, which say what to take along it.
    pub fn take(self, axis: usize, indices: Self) -> Self {
        let (mut shape, added) = (self.shape(), indices.rank());
        let length = shape[axis] as i64;
        let single = indices.as_splat().map(Scalar::int).filter(|at| (-length..length).contains(at));
        if let (Some(at), 1) = (single, indices.count()) {
            return self
                .slice(axis, at.rem_euclid(length) as usize, 1)
                .reshape_axes(axis..axis + 1, &indices.shape());
        }
        let axes =
            (0..shape.len()).map(|a| (a != axis).then(|| if a < axis { a } else { a + added - 1 })).collect();
        let trailing = vec![1; shape.len() - axis - 1];
        shape.splice(axis..=axis, indices.shape());
        self.gather(&shape, axes, &[indices.reshape_axes(added..added, &trailing)])
    }
}
