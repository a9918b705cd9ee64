//! Renders kernels as OpenCL C, and compiles that for Radeons with clang.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use hcq::Target;

use super::process;
use super::text::{Language, join};
use crate::kernel::ir::{Element, Kernel, Memory, Type, Value};

pub const PRELUDE: &str = include_str!("prelude.cl");
<<<<<<< HEAD
pub const FLAGS: &str = "-x cl -cl-std=CL2.0 -cl-no-stdinc -cl-fp32-correctly-rounded-divide-sqrt --target=amdgcn-amd-amdhsa -nogpulib -O2 -c - -o -";
=======
pub const FLAGS: &str =
    "-x cl -cl-std=CL2.0 -cl-no-stdinc --target=amdgcn-amd-amdhsa -nogpulib -O2 -c - -o -";
>>>>>>> b702221 (WIP)
const DEADLINE: Duration = Duration::from_secs(600);
const INSTALL: &str = "sudo apt install clang-19";

/// The given compiler, or `clang-19` on the path, or else a newer one.
pub fn find_clang(given: Option<&Path>) -> Result<PathBuf, String> {
    let usual = (19..=30).map(|version| format!("clang-{version}").into());
    let names: Vec<PathBuf> = given.map_or_else(|| usual.collect(), |given| vec![given.to_owned()]);
    let search = env::var_os("PATH").unwrap_or_default();
    let folders: Vec<_> = env::split_paths(&search).filter(|folder| folder.is_absolute()).collect();
    let places = |name: &PathBuf| match name.components().count() {
        1 => folders.iter().map(|folder| folder.join(name)).collect(),
        _ => vec![name.clone()],
    };
    let missing =
        || format!("the compiler for Radeons, {}, is missing; to install it: {INSTALL}", names[0].display());
    names.iter().flat_map(places).find(|file| file.is_file()).ok_or_else(missing)
}

pub fn compile(clang: &Path, target: Target, source: &str) -> Result<Vec<u8>, String> {
    let mut command = Command::new(clang);
    // Clang would take further flags from this variable.
    command.args(FLAGS.split(' ')).arg(format!("-mcpu={target}")).env_remove("CCC_OVERRIDE_OPTIONS");
    let code = process::run(&mut command, source.as_bytes(), DEADLINE);
    let code = code.map_err(|error| format!("compiling for {target} failed: {error}"))?;
    match code.starts_with(b"\x7fELF") {
        true => Ok(code),
        false => Err(format!("{} gave no code object; to install clang: {INSTALL}", clang.display())),
    }
}

pub fn render(entry: &str, kernel: &Kernel) -> String {
    let parameters = join(kernel.buffers.iter().enumerate(), ", ", |(number, buffer)| {
        format!(
            "global {}char *restrict {}",
            if buffer.written { "" } else { "const " },
            Memory::Buffer(number)
        )
    });
    let size = kernel.workgroup;
    let mut text =
        format!("kernel __attribute__((reqd_work_group_size({size}, 1, 1))) void {entry}({parameters}) {{\n");
    for (number, array) in kernel.shared.iter().enumerate() {
        text += &format!(
            "local char {}[{}] __attribute__((aligned(16)));\n",
            Memory::Shared(number),
            array.len * 4
        );
    }
    C(kernel).block(&mut text, &kernel.body).expect("a string takes any text");
    text + "}\n"
}

struct C<'k>(&'k Kernel);

impl C<'_> {
    /// The type of an element, the type of `lanes` of them, and the place of those. An offset in bytes that is
    /// 32 bits wide lets the GPU add it to the base for free.
    fn place(&self, memory: Memory, index: Value, lanes: usize) -> (&'static str, String, String) {
        let element = self.0.array(memory).element;
        let scalar = match element {
            Element::F32 => "float",
            Element::F16 => "half",
            Element::I32 => "uint",
            Element::U8 => "uchar",
            Element::I8 => "char",
        };
        let space = if matches!(memory, Memory::Shared(_)) { "local" } else { "global" };
        let ty = if lanes == 1 { scalar.into() } else { format!("{scalar}{lanes}") };
        let place = format!("*({space} {ty} *)({memory} + {index} * {}u)", element.bytes());
        (scalar, ty, place)
    }
}

impl Language for C<'_> {
    fn kernel(&self) -> &Kernel {
        self.0
    }

    fn declare(&self, ty: Type, _: bool) -> &'static str {
        match ty {
            Type::F32 => "float",
            Type::I32 => "uint",
            Type::Bool => "bool",
        }
    }

    fn select(&self, condition: Value, then: Value, otherwise: Value) -> String {
        format!("{condition} ? {then} : {otherwise}")
    }

    /// Loops are already unrolled as far as pays.
    fn loop_prefix(&self) -> &'static str {
        "#pragma nounroll\n"
    }

    fn load(&self, values: &[Value], memory: Memory, index: Value) -> String {
        let ((_, ty, place), first) = (self.place(memory, index, values.len()), values[0]);
        let widened = self.declare(self.0.type_of(first), false);
        if values.len() == 1 {
            return format!("{widened} {first} = {place};");
        }
        let lanes =
            join(values.iter().enumerate(), ", ", |(lane, value)| format!("{value} = {first}_all[{lane}]"));
        format!("{ty} {first}_all = {place}; {widened} {lanes};")
    }

    fn store(&self, values: &[Value], memory: Memory, index: Value) -> String {
        let (scalar, ty, place) = self.place(memory, index, values.len());
        format!("{place} = ({ty}){{{}}};", join(values, ", ", |value| format!("({scalar}){value}")))
    }
}
