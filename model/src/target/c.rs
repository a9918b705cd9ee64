//! Renders kernels in the C family. Each dialect's prelude defines the same few types and functions.

use super::text::{Language, join};
use crate::kernel::ir::{Element, Kernel, Memory, Statement, Type, Value};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    OpenCl,
    /// OpenCL C with clang's built-in functions in place of a library.
    Radeon,
    Cuda,
}

impl Dialect {
    pub fn prelude(self) -> &'static str {
        match self {
            Self::OpenCl => include_str!("opencl.cl"),
            Self::Radeon => include_str!("radeon.cl"),
            Self::Cuda => include_str!("cuda.cu"),
        }
    }

    pub fn render(self, entry: &str, kernel: &Kernel) -> String {
        let parameters = join(kernel.buffers.iter().enumerate(), ", ", |(number, buffer)| {
            format!("{} {}", if buffer.written { "output" } else { "input" }, Memory::Buffer(number))
        });
        let mut text = format!("entry({}) {entry}({parameters}) {{\n", kernel.workgroup);
        for (number, array) in kernel.shared.iter().enumerate() {
            text += &format!("shared({}, {});\n", Memory::Shared(number), array.len * 4);
        }
        if self == Self::Cuda {
            if kernel.body.contains(&Statement::AwaitInputs) {
                for (number, buffer) in
                    kernel.buffers.iter().enumerate().filter(|(_, buffer)| buffer.constant)
                {
                    let bytes = buffer.array.len as usize * buffer.array.element.bytes();
                    text +=
                        &format!("prefetch({}, {bytes}u, {});\n", Memory::Buffer(number), kernel.workgroup);
                }
                text += "let_next_start();\n";
            } else {
                text += "let_next_start(); await_inputs();\n";
            }
        }
        C { kernel, dialect: self }.block(&mut text, &kernel.body).expect("a string takes any text");
        text + "}\n"
    }
}

struct C<'k> {
    kernel: &'k Kernel,
    dialect: Dialect,
}

impl C<'_> {
    fn scalar(&self, value: Value, memory: Memory) -> &'static str {
        match self.kernel.loaded(value, self.kernel.array(memory)) {
            Element::F32 => "float",
            Element::F16 => "half",
            Element::I32 => "uint",
            Element::U8 => "uchar",
            Element::I8 => "char",
        }
    }

    /// An offset in bytes that is 32 bits wide lets the GPU add it to the base for free.
    fn pointer(&self, ty: &str, memory: Memory, index: Value) -> String {
        let space = if matches!(memory, Memory::Shared(_)) { "LOCAL" } else { "GLOBAL" };
        format!("({space} {ty} *)({memory} + {index} * {}u)", self.kernel.array(memory).element.bytes())
    }

    /// OpenCL has halves in memory, but need not have them in registers.
    fn converts(&self, memory: Memory) -> bool {
        self.dialect == Dialect::OpenCl && self.kernel.array(memory).element == Element::F16
    }
}

/// The suffix of a vector's type.
fn lanes(values: &[Value]) -> String {
    if values.len() == 1 { String::new() } else { format!("x{}", values.len()) }
}

impl Language for C<'_> {
    fn kernel(&self) -> &Kernel {
        self.kernel
    }

    fn declare(&self, ty: Type, _: bool) -> &'static str {
        match ty {
            Type::F32 => "float",
            Type::I32 => "uint",
            Type::Bool => "bool",
            Type::Matrix(_) => unreachable!("only WebGPU has them"),
        }
    }

    fn select(&self, condition: Value, then: Value, otherwise: Value) -> String {
        format!("{condition} ? {then} : {otherwise}")
    }

    /// Loops are already unrolled as far as pays.
    fn loop_prefix(&self) -> &'static str {
        "#pragma unroll 1\n"
    }

    fn load(&self, values: &[Value], memory: Memory, index: Value) -> String {
        let (first, lanes) = (values[0], lanes(values));
        let (ty, loaded) = if self.converts(memory) {
            (format!("float{lanes}"), format!("load_half{lanes}(0, {})", self.pointer("half", memory, index)))
        } else {
            let ty = format!("{}{lanes}", self.scalar(first, memory));
            (ty.clone(), format!("*{}", self.pointer(&ty, memory, index)))
        };
        let widened = self.declare(self.kernel.type_of(first), false);
        if values.len() == 1 {
            return format!("{widened} {first} = {loaded};");
        }
        let each =
            join(values.iter().enumerate(), ", ", |(lane, value)| format!("{value} = {first}_all.s{lane}"));
        format!("{ty} {first}_all = {loaded}; {widened} {each};")
    }

    fn store(&self, values: &[Value], memory: Memory, index: Value) -> String {
        let (converts, lanes) = (self.converts(memory), lanes(values));
        let scalar = if converts { "float" } else { self.scalar(values[0], memory) };
        let ty = format!("{scalar}{lanes}");
        let vector = format!("make({ty}, {})", join(values, ", ", |value| format!("({scalar}){value}")));
        match converts {
            true => format!("store_half{lanes}({vector}, 0, {});", self.pointer("half", memory, index)),
            false => format!("*{} = {vector};", self.pointer(&ty, memory, index)),
        }
    }
}
