//! Compiles the same C for the Radeons and for the host, and compares what it computes.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use fastrand::Rng;
use half::f16;
use hcq_amdgpu::Chip;
use hcq_amdgpu::code::CodeObject;
use hcq_mock::rdna::Dispatch;
use hcq_mock::shader::Protection;
use hcq_test_decoders::rdna::{assert_agreement, output_of};
use hcq_test_support::{Outcome, Trial, program, trial, trials};
use object::{Object, ObjectSymbol};

use crate::machine::{CHIPS, Machine, generation};

// As in kernels/prelude.h.
const THREADS: u32 = 64;
const GROUPS: u32 = 16;
const COUNT: usize = (THREADS * GROUPS) as usize;
const ARRAY_BYTES: usize = 8 * COUNT;

pub fn trials() -> Vec<Trial> {
    let make = |file| {
        trial(format!("{file}_kernels_decode_as_in_llvm_and_compute_as_the_host"), move || compare(file))
    };
    ["integer", "float", "cooperative"]
        .map(make)
        .into_iter()
        .chain(trials![the_test_kernels_decode_as_in_llvm])
        .collect()
}

fn the_test_kernels_decode_as_in_llvm() -> Outcome {
    [Chip::Gfx1100, Chip::Gfx1200, Chip::Gfx1201].into_iter().try_for_each(|chip| {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../tests/kernels/{chip}.o"));
        assert_agreement(generation(chip), &[&fs::read(path).unwrap()])
    })
}

fn clang(file: &str) -> Outcome<Command> {
    let mut command = program("clang-19")?;
    command.current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/rdna/kernels"));
    command.args(["-w", "-fwrapv", "-ffp-contract=off", "-fno-math-errno", "-fno-strict-aliasing"]);
    command.args(["-Xclang", "-ffloat16-excess-precision=none", &format!("{file}.c")]);
    Ok(command)
}

fn compare(file: &str) -> Outcome {
    let folder = tempfile::tempdir().unwrap();
    let (host, input) = (folder.path().join("host"), folder.path().join("input"));
    output_of(clang(file)?.args(["host.c", "-rdynamic", "-pthread", "-lm", "-o"]).arg(&host));
    let (mut objects, mut names) = (Vec::new(), Vec::new());
    for chip in CHIPS {
        let target =
            ["--target=amdgcn-amd-amdhsa", &format!("-mcpu={chip}"), "-nogpulib", "-O2", "-c", "-o", "-"];
        let bytes = output_of(clang(file)?.args(target));
        assert_agreement(generation(chip), &[&bytes])?;
        names = kernel_names(&bytes);
        objects.push((chip, CodeObject::parse(&bytes, chip).unwrap()));
    }
    assert!(!names.is_empty());

    let mut failures = Vec::new();
    for name in names {
        let [result, operand] = [0, 1].map(|index| Type::named(name.split('_').nth(index).unwrap()));
        let operands = operand.arrays();
        fs::write(&input, operands.concat()).unwrap();
        let expected = output_of(Command::new(&host).arg(&name).stdin(File::open(&input).unwrap()));
        for (chip, object) in &objects {
            let outcome = emulate(*chip, object, &name, &operands).and_then(|found| {
                let differs =
                    |&index: &usize| !result.agrees(&found, &expected, index, name.contains("near"));
                (0..COUNT).find(differs).map_or(Ok(()), |index| {
                    let operands = operands.each_ref().map(|array| operand.bits(array, index));
                    let [found, expected] = [&found, &expected].map(|array| result.bits(array, index));
                    Err(format!("element {index}, of {operands:x?}, is {found:x} and not {expected:x}"))
                })
            });
            failures.extend(outcome.err().map(|failure| format!("{name} on {chip}: {failure}")));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    Ok(())
}

fn kernel_names(bytes: &[u8]) -> Vec<String> {
    let elf = object::File::parse(bytes).unwrap();
    elf.symbols().filter_map(|symbol| Some(symbol.name().ok()?.strip_suffix(".kd")?.to_owned())).collect()
}

fn emulate(chip: Chip, object: &CodeObject, name: &str, operands: &[Vec<u8>; 3]) -> Result<Vec<u8>, String> {
    let mut machine = Machine::default();
    let results = machine.map(&[0; ARRAY_BYTES], Protection::ReadWrite);
    let [a, b, c] = operands.each_ref().map(|array| machine.map(array, Protection::ReadOnly));
    let dispatch = machine.launch_kernel(chip, object, name, [THREADS, 1, 1], &[results, a, b, c]);
    let dispatch = Dispatch { groups: [GROUPS, 1, 1], ..dispatch };
    dispatch.run(&mut machine, &|| false).map_err(|fault| fault.to_string())?;
    Ok(machine.buffer(results).to_vec())
}

#[derive(Clone, Copy)]
struct Type {
    is_float: bool,
    width: usize,
}

impl Type {
    fn named(name: &str) -> Self {
        Self { is_float: name.starts_with('f'), width: name[1..].parse().unwrap() }
    }

    fn bits(self, array: &[u8], index: usize) -> u64 {
        let bytes = &array[index * self.width / 8..][..self.width / 8];
        bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte))
    }

    fn float(self, bits: u64) -> f64 {
        match self.width {
            16 => f16::from_bits(bits as u16).into(),
            32 => f32::from_bits(bits as u32).into(),
            _ => f64::from_bits(bits),
        }
    }

    fn float_bits(self, value: f64) -> u64 {
        match self.width {
            16 => f16::from_f64(value).to_bits().into(),
            32 => (value as f32).to_bits().into(),
            _ => value.to_bits(),
        }
    }

    /// Bit for bit, but that all NaNs are alike, and that `near` allows 4 units in the last place.
    fn agrees(self, found: &[u8], expected: &[u8], index: usize, near: bool) -> bool {
        let (found, expected) = (self.bits(found, index), self.bits(expected, index));
        let both_nan = self.is_float && self.float(found).is_nan() && self.float(expected).is_nan();
        both_nan || found.abs_diff(expected) <= if near { 4 } else { 0 }
    }

    /// Corner cases, everyday values and any bits at all, in equal parts.
    fn sample(self, rng: &mut Rng) -> u64 {
        let top = 1 << (self.width - 1);
        let corners = [0.0, -0.0, 1.0, -1.0, 0.5, 2.5, f64::INFINITY, -f64::INFINITY, f64::NAN];
        let bits = match (rng.u32(..3), self.is_float) {
            (0, true) if rng.bool() => self.float_bits(rng.choice(corners).unwrap()),
            (0, _) => rng.choice([0, 1, 2, top - 1, top, top + 1, u64::MAX]).unwrap(),
            (1, true) => self.float_bits(rng.f64() * 20.0 - 10.0),
            (1, false) => (rng.i64(..) >> rng.u32(64 - self.width as u32..64)).cast_unsigned(),
            _ => rng.u64(..),
        };
        // Hosts differ in what they make of a signalling NaN.
        if self.is_float && self.float(bits).is_nan() { self.float_bits(f64::NAN) } else { bits }
    }

    fn arrays(self) -> [Vec<u8>; 3] {
        let mut rng = Rng::with_seed(1);
        [(); 3].map(|()| {
            let values = (0..ARRAY_BYTES * 8 / self.width).map(|_| self.sample(&mut rng));
            values.flat_map(|bits| bits.to_le_bytes().into_iter().take(self.width / 8)).collect()
        })
    }
}
