//! The kernels of the warp and the history. They take their sizes from a table, so each is compiled once for
//! each target, and `model/kernels` holds the results.

use hcq::{Command, DType, Param, Recording, RecordingBuilder, Target};

use super::Form;
use crate::kernel::Builder;
use crate::kernel::ir::{self, Array, Binary, Buffer, Element, Expr, Memory, Statement, Type, Unary, Value};
use crate::target::Compiler;
use crate::{Error, Options, Result};

pub(super) const WORKGROUP: usize = 64;
/// The floats that describe a plane to the warp: each row of the matrix with one of the last column, the last
/// row and the start of the plane, and then the bytes from row to row and from pixel to pixel.
pub(super) const PLANE_WORDS: usize = 16;
/// The words that describe a row to move: where it goes, its length, two unused, and where four sources start.
pub(super) const ROW_WORDS: usize = 8;
/// The bytes that one thread of the warp writes.
pub(super) const WARP_LANES: usize = 4;
const OUTSIDE_LUMA: i64 = 16;

const TARGET: Memory = Memory::Buffer(0);
const SOURCE: Memory = Memory::Buffer(1);
const TABLE: Memory = Memory::Buffer(2);

/// Each takes a target, a source and a table. A launch has a workgroup along y for each entry of the table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Task {
    Warp(Form),
    /// Copies rows, from one type to another.
    Move(DType, DType),
    /// Takes the maximum of four rows of `f32`.
    Pool(DType),
}

impl Task {
    fn all() -> impl Iterator<Item = Self> {
        let floats = |to| {
            [
                Self::Pool(to),
                Self::Move(DType::U8, to),
                Self::Move(DType::F16, to),
                Self::Move(DType::F32, to),
            ]
        };
        let bytes =
            [Self::Warp(Form::Driving), Self::Warp(Form::DriverMonitoring), Self::Move(DType::U8, DType::U8)];
        bytes.into_iter().chain([DType::F16, DType::F32].into_iter().flat_map(floats))
    }

    /// The elements in one unit of the table, and the units that a thread moves.
    pub(super) fn grain(self) -> (usize, usize) {
        match self {
            Self::Move(DType::U8, DType::U8) => (4, 4),
            Self::Move(DType::U8, _) => (1, 4),
            _ => (1, 1),
        }
    }

    fn write(self) -> ir::Kernel {
        let element = |dtype| if dtype == DType::F16 { Element::F16 } else { Element::F32 };
        let elements = match self {
            Self::Warp(_) => [Element::U8, Element::U8, Element::F32],
            Self::Move(DType::U8, DType::U8) => [Element::I32; 3],
            Self::Move(DType::U8, to) => [element(to), Element::U8, Element::I32],
            Self::Move(from, to) => [element(to), element(from), Element::I32],
            Self::Pool(to) => [element(to), Element::F32, Element::I32],
        };
        let mut code = Builder::default();
        let buffer =
            |(element, written)| Buffer { array: Array { element, len: 0 }, written, constant: false };
        code.buffers = elements.into_iter().zip([true, false, false]).map(buffer).collect();
        let [local, group, entry] =
            [Expr::LocalId, Expr::GroupId(0), Expr::GroupId(1)].map(|id| code.expression(Type::I32, id));
        let thread = scaled(&mut code, group, WORKGROUP, local);
        match self {
            Self::Warp(form) => warp(&mut code, form, thread, entry),
            _ => move_row(&mut code, self, thread, entry),
        }
        code.finish(WORKGROUP as u32)
    }
}

fn scaled(code: &mut Builder, value: Value, factor: usize, offset: Value) -> Value {
    let product = code.with(Binary::Mul, value, factor as i64);
    code.binary(Binary::Add, product, offset)
}

fn table_entry<const WORDS: usize>(code: &mut Builder, entry: Value) -> [Value; WORDS] {
    let words = (0..WORDS).step_by(4).flat_map(|word| {
        let word = code.int(word as i64);
        let index = scaled(code, entry, WORDS, word);
        code.load_lanes(TABLE, index, 4)
    });
    Vec::from_iter(words).try_into().expect("an entry is whole vectors")
}

fn warp(code: &mut Builder, form: Form, thread: Value, plane: Value) {
    let [.., rows, columns] = form.shape();
    let [a, b, c, right, d, e, f, bottom, g, h, i, start, stride, step, ..] =
        table_entry::<PLANE_WORDS>(code, plane);
    let [start, stride, step] = [start, stride, step].map(|size| code.unary(Unary::ToInt, size));
    let first = code.with(Binary::Mul, thread, WARP_LANES as i64);
    let row = code.with(Binary::UnsignedDiv, first, columns as i64);
    let left = code.with(Binary::Mul, row, -(columns as i64));
    let left = code.binary(Binary::Add, left, first);
    let (y, zero) = (code.unary(Unary::ToFloat, row), code.float(0.0));
    let pixel = |lane: usize| {
        let x = code.with(Binary::Add, left, lane as i64);
        let x = code.unary(Unary::ToFloat, x);
        let [across, down, depth] = [[a, b, c], [d, e, f], [g, h, i]].map(|[by_x, by_y, offset]| {
            let rest = code.expression(Type::F32, Expr::MulAdd(by_y, y, offset));
            code.expression(Type::F32, Expr::MulAdd(by_x, x, rest))
        });
        let (is_flat, mut index, mut inside) = (code.binary(Binary::Equal, depth, zero), start, None);
        for (numerator, last, distance) in [(across, right, step), (down, bottom, stride)] {
            let exact = code.binary(Binary::Div, numerator, depth);
            let exact = code.select(is_flat, zero, exact);
            let rounded = code.unary(Unary::Round, exact);
            let clamped = code.binary(Binary::Max, rounded, zero);
            let clamped = code.binary(Binary::Min, clamped, last);
            let is_kept = code.binary(Binary::Equal, clamped, rounded);
            inside = code.both(inside, Some(is_kept));
            // A NaN may pass the first clamp, and converts to any integer.
            let [place, last] = [clamped, last].map(|float| code.unary(Unary::ToInt, float));
            let place = code.binary(Binary::UnsignedMin, place, last);
            let offset = code.binary(Binary::Mul, place, distance);
            index = code.binary(Binary::Add, index, offset);
        }
        let (byte, outside) = (code.load_lanes(SOURCE, index, 1)[0], code.int(OUTSIDE_LUMA));
        inside
            .filter(|_| form == Form::DriverMonitoring)
            .map_or(byte, |inside| code.select(inside, byte, outside))
    };
    let values = (0..WARP_LANES).map(pixel).collect();
    let index = scaled(code, plane, rows * columns, first);
    code.push(Statement::Store { values, memory: TARGET, index });
}

fn move_row(code: &mut Builder, task: Task, thread: Value, row: Value) {
    let ([to, length, _, _, sources @ ..], (_, lanes)) = (table_entry::<ROW_WORDS>(code, row), task.grain());
    let offset = code.with(Binary::Mul, thread, lanes as i64);
    let condition = code.binary(Binary::UnsignedLess, offset, length);
    code.open();
    let load = |code: &mut Builder, start| {
        let index = code.binary(Binary::Add, start, offset);
        code.load_lanes(SOURCE, index, lanes)
    };
    let mut values = load(code, sources[0]);
    match task {
        Task::Pool(_) => {
            for &start in &sources[1..] {
                let other = load(code, start)[0];
                values[0] = code.binary(Binary::Max, values[0], other);
            }
        }
        Task::Move(DType::U8, DType::F16 | DType::F32) => {
            values.iter_mut().for_each(|value| *value = code.unary(Unary::ToFloat, *value));
        }
        _ => {}
    }
    let index = code.binary(Binary::Add, to, offset);
    code.push(Statement::Store { values, memory: TARGET, index });
    let body = code.close();
    code.push(Statement::If { condition, body });
}

/// What `model/kernels` holds for a target: a recording with one launch of each kernel, named after its task.
pub fn compile_kernels(target: Target, options: &Options) -> Result<Recording> {
    let sources: Vec<_> = Task::all().map(Task::write).collect();
    let mut builder = RecordingBuilder::new(target);
    let nothing = builder.scratch(0);
    for (task, mut kernel) in Task::all().zip(Compiler::find(target, options)?.compile(&sources, options)?) {
        // A launch may write only some rows.
        kernel.params[0] = Param::READ_WRITE;
        builder.exec(format!("{task:?}"), &kernel, [1; 3], [nothing; 3]);
    }
    Ok(builder.finish()?)
}

/// The built-in kernels of one target.
pub(super) struct Kernels(Recording);

impl Kernels {
    pub(super) fn of(target: Target) -> Result<Self> {
        let bytes: &[u8] = match target {
            Target::A630 => include_bytes!("../../kernels/a630.hcq"),
            Target::Gfx1100 => include_bytes!("../../kernels/gfx1100.hcq"),
            Target::Gfx1200 => include_bytes!("../../kernels/gfx1200.hcq"),
            Target::Gfx1201 => include_bytes!("../../kernels/gfx1201.hcq"),
            Target::WebGpu => include_bytes!("../../kernels/webgpu.hcq"),
            Target::OpenCl => include_bytes!("../../kernels/opencl.hcq"),
            Target::Cuda => include_bytes!("../../kernels/cuda.hcq"),
            _ => return Err(Error::Invalid(format!("there are no camera kernels for {target}"))),
        };
        Ok(Self(Recording::read_from(bytes)?))
    }

    pub(super) fn get(&self, task: Task) -> Result<&hcq::Kernel> {
        let name = format!("{task:?}");
        let found = self.0.commands().iter().find_map(|command| match command {
            Command::Exec { label, kernel, .. } if **label == name => Some(&self.0.kernels()[*kernel]),
            _ => None,
        });
        found.ok_or_else(|| Error::Invalid(format!("the camera kernels have no {name}")))
    }
}
