//! From the kernel IR to NIR in its text form.

use hcq::ImageLayout;

use super::texture::{CHANNELS, textures};
use crate::kernel::ir::{Binary, Element, Expr, Kernel, Memory, Statement, Type, Unary, Value};

/// Each shared array starts where the widest load can.
const SHARED_ALIGNMENT: u32 = 16;

pub fn render(name: &str, kernel: &Kernel) -> String {
    let mut renderer = Renderer {
        kernel,
        textures: textures(kernel),
        text: String::new(),
        shared_offsets: Vec::new(),
        temporaries: 0,
    };
    renderer.line(format!("kernel {name} {} 1 1", kernel.workgroup));
    let mut shared_bytes = 0;
    for array in &kernel.shared {
        renderer.shared_offsets.push(shared_bytes);
        shared_bytes += (array.len * array.element.bytes() as u32).next_multiple_of(SHARED_ALIGNMENT);
    }
    renderer.line(format!("shared {shared_bytes}"));
    for index in 0..kernel.buffers.len() {
        let kind = if renderer.textures[index].is_some() { "texture" } else { "pointer" };
        renderer.line(format!("{kind} %buffer{index}"));
    }
    renderer.line("%local = local_id\n%group = group_id".to_owned());
    renderer.block(&kernel.body);
    renderer.text
}

fn name(value: Value) -> String {
    format!("%{}", value.0)
}

struct Renderer<'a> {
    kernel: &'a Kernel,
    textures: Vec<Option<ImageLayout>>,
    text: String,
    shared_offsets: Vec<u32>,
    temporaries: u32,
}

impl Renderer<'_> {
    fn line(&mut self, line: String) {
        self.text += &line;
        self.text.push('\n');
    }

    /// Names the result of an expression.
    fn temporary(&mut self, expression: String) -> String {
        self.temporaries += 1;
        let name = format!("%t{}", self.temporaries);
        self.line(format!("{name} = {expression}"));
        name
    }

    fn block(&mut self, statements: &[Statement]) {
        statements.iter().for_each(|statement| self.statement(statement));
    }

    fn statement(&mut self, statement: &Statement) {
        match *statement {
            Statement::Let(value, expression) => {
                let expression = self.expression(expression);
                self.line(format!("{} = {expression}", name(value)));
            }
            Statement::Variable(variable, first) => {
                self.line(format!("variable {} {}", name(variable), name(first)));
            }
            Statement::Assign(variable, value) => {
                self.line(format!("{} = mov {}", name(variable), name(value)))
            }
            Statement::Load { ref values, memory, index } => self.load(values, memory, index),
            Statement::Store { ref values, memory, index } => self.store(values, memory, index),
            Statement::Loop { counter, count, ref body } => {
                let counter = name(counter);
                self.line(format!("variable {counter} 0\nloop"));
                self.block(body);
                self.line(format!("{counter} = iadd {counter} 1"));
                let done = self.temporary(format!("uge {counter} {count:#x}"));
                self.line(format!("break_if {done}\nend"));
            }
            Statement::If { condition, ref body } => {
                self.line(format!("if {}", name(condition)));
                self.block(body);
                self.line("end".to_owned());
            }
            Statement::Barrier => self.line("barrier".to_owned()),
            Statement::MatrixStep { .. } | Statement::AwaitInputs => unreachable!("its machine has neither"),
        }
    }

    fn expression(&mut self, expression: Expr) -> String {
        match expression {
            Expr::Constant(Type::Bool, bits) => format!("mov {}", bits != 0),
            Expr::Constant(_, bits) => format!("mov {bits:#x}"),
            Expr::LocalId => "mov %local.x".to_owned(),
            Expr::GroupId(axis) => format!("mov %group.{}", COMPONENTS[usize::from(axis)]),
            Expr::Read(variable) => format!("mov {}", name(variable)),
            Expr::Unary(operation, value) => format!("{} {}", unary(operation), name(value)),
            Expr::Binary(operation, a, b) => {
                format!("{} {} {}", binary(operation, self.kernel.type_of(a)), name(a), name(b))
            }
            Expr::MulAdd(a, b, c) => format!("ffma {} {} {}", name(a), name(b), name(c)),
            Expr::Pair(..) | Expr::Exchange(..) => unreachable!("its machine has neither"),
            Expr::Select(a, b, c) => format!("bcsel {} {} {}", name(a), name(b), name(c)),
        }
    }

    /// The suffix of a load or store at `index`, and its operands that say where.
    fn place(&mut self, memory: Memory, index: &str) -> (&'static str, String) {
        match memory {
            Memory::Buffer(buffer) => ("", format!("%buffer{buffer} {index}")),
            Memory::Shared(array) => {
                let bytes =
                    self.temporary(format!("imul {index} {}", self.kernel.shared[array].element.bytes()));
                ("_shared", self.temporary(format!("iadd {bytes} {}", self.shared_offsets[array])))
            }
        }
    }

    /// Splits a transfer into those that the GPU makes, each with its index. It moves bytes one by one.
    fn pieces<'v>(
        &mut self,
        values: &'v [Value],
        element: Element,
        index: Value,
    ) -> Vec<(&'v [Value], String)> {
        let size = if element.bytes() == 1 { 1 } else { values.len() };
        let pieces = values.chunks(size).enumerate();
        pieces
            .map(|(offset, piece)| (piece, self.temporary(format!("iadd {} {offset}", name(index)))))
            .collect()
    }

    /// The texture unit widens halves itself.
    fn fetch(&mut self, values: &[Value], buffer: usize, image: ImageLayout, index: Value) {
        let texel = self.temporary(format!("ushr {} {}", name(index), CHANNELS.ilog2()));
        let [x, y] = match image.height {
            1 => [texel, "0".to_owned()],
            _ => {
                [format!("iand {texel} {}", image.width - 1), format!("ushr {texel} {}", image.width.ilog2())]
                    .map(|expression| self.temporary(expression))
            }
        };
        let loaded = self.temporary(format!("load_texel {CHANNELS}x32 %buffer{buffer} {x} {y}"));
        self.unpack(values, "mov", &loaded);
    }

    fn unpack(&mut self, values: &[Value], operation: &str, vector: &str) {
        for (&value, component) in values.iter().zip(COMPONENTS) {
            self.line(format!("{} = {operation} {vector}.{component}", name(value)));
        }
    }

    fn load(&mut self, values: &[Value], memory: Memory, index: Value) {
        if let Memory::Buffer(buffer) = memory
            && let Some(image) = self.textures[buffer]
        {
            return self.fetch(values, buffer, image, index);
        }
        let element = self.kernel.array(memory).element;
        let widen = match element {
            Element::F32 | Element::I32 => "mov",
            Element::F16 => "f2f32",
            Element::U8 => "u2u32",
            Element::I8 => "i2i32",
        };
        for (values, index) in self.pieces(values, element, index) {
            let (suffix, place) = self.place(memory, &index);
            let loaded =
                self.temporary(format!("load{suffix} {}x{} {place}", values.len(), element.bytes() * 8));
            self.unpack(values, widen, &loaded);
        }
    }

    fn store(&mut self, values: &[Value], memory: Memory, index: Value) {
        let element = self.kernel.array(memory).element;
        let narrow = match element {
            Element::F32 | Element::I32 => "mov",
            Element::F16 => "f2f16_rtne",
            Element::U8 | Element::I8 => "u2u8",
        };
        for (values, index) in self.pieces(values, element, index) {
            let vector = match values.iter().copied().map(name).collect::<Vec<_>>().as_slice() {
                [single] => single.clone(),
                names => self.temporary(format!("vec{} {}", names.len(), names.join(" "))),
            };
            let narrowed = self.temporary(format!("{narrow} {vector}"));
            let (suffix, place) = self.place(memory, &index);
            self.line(format!("store{suffix} {place} {narrowed}"));
        }
    }
}

const COMPONENTS: [char; 4] = ['x', 'y', 'z', 'w'];

fn unary(operation: Unary) -> &'static str {
    match operation {
        Unary::Neg => "fneg",
        Unary::Abs => "fabs",
        Unary::Floor => "ffloor",
        Unary::Round => "fround_even",
        Unary::Sqrt => "fsqrt",
        Unary::Reciprocal => "frcp",
        Unary::Exp2 => "fexp2",
        Unary::Log2 => "flog2",
        Unary::RoundToHalf => "fquantize2f16",
        Unary::Not => "inot",
        Unary::ToFloat => "i2f32",
        Unary::ToInt => "f2i32",
        Unary::ToBits => "mov",
    }
}

fn binary(operation: Binary, operands: Type) -> &'static str {
    let either = |float, integer| if operands == Type::F32 { float } else { integer };
    match operation {
        Binary::Add => either("fadd", "iadd"),
        Binary::Sub => either("fsub", "isub"),
        Binary::Mul => either("fmul", "imul"),
        Binary::Min => either("fmin", "imin"),
        Binary::Max => either("fmax", "imax"),
        Binary::Less => either("flt", "ilt"),
        Binary::Equal => either("feq", "ieq"),
        Binary::Div => "fdiv",
        Binary::And => "iand",
        Binary::Or => "ior",
        Binary::Xor => "ixor",
        Binary::ShiftLeft => "ishl",
        Binary::ShiftRight => "ishr",
        Binary::UnsignedShiftRight => "ushr",
        Binary::UnsignedDiv => "udiv",
        Binary::UnsignedMin => "umin",
        Binary::UnsignedLess => "ult",
    }
}
