//! Code objects: whole, damaged and foreign ones, and kernels that need LDS or scratch memory.

use std::io::Write;
use std::process::Stdio;

use hcq::conformance::kernels;
use hcq::{Code, Error, Kernel, Param, Target, args};
use hcq_amdgpu::Chip;
use hcq_amdgpu::code::CodeObject;
use hcq_test_support::{Outcome, program};

use crate::rig::{CHIPS, Rig, read_words};

const PRELUDE: &str = "#define KERNEL kernel __attribute__((reqd_work_group_size(32, 1, 1))) void\n";

/// Compiles `source`, whose kernel `entry` takes a buffer to write and a scalar.
fn compile(target: Target, linked: bool, source: &str) -> Outcome<Kernel> {
    let mut clang = program("clang-19")?;
    clang
        .args("-x cl -cl-std=CL2.0 -cl-no-stdinc --target=amdgcn-amd-amdhsa -nogpulib -O2 - -o -".split(' '));
    if linked {
        program("ld.lld-19")?;
    } else {
        clang.arg("-c");
    }
    let mut child =
        clang.arg(format!("-mcpu={target}")).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(format!("{PRELUDE}{source}").as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success());
    let (code, params) = (Code::new(target, output.stdout), vec![Param::WRITE, Param::Scalar]);
    Ok(Kernel { code, entry: "entry".into(), workgroup: [32, 1, 1], params })
}

fn run(rig: &Rig, kernel: &Kernel, scalar: u32) -> Vec<u32> {
    let (program, result) = (rig.device.program(kernel).unwrap(), rig.words(&[0; 32]));
    rig.device.queue().exec(&program, [1, 1, 1], args![&result, scalar]).submit().unwrap();
    read_words(&result)
}

pub fn one_object_holds_several_kernels_and_one_uses_lds() -> Outcome {
    CHIPS.into_iter().try_for_each(|chip| {
        let rig = Rig::new(chip);
        let (reverse, add) = (rig.program(kernels::reverse), rig.program(kernels::add));
        let words: Vec<u32> = (0..256).collect();
        let [rising, falling, sum] = [(); 3].map(|()| rig.words(&words));
        let mut queue = rig.device.queue();
        queue.exec(&reverse, [1, 1, 1], [&falling, &rising]).exec(&add, [4, 1, 1], [&sum, &rising, &falling]);
        queue.submit().unwrap();
        assert_eq!(read_words(&sum), [255; 256]);
        rig.finish()
    })
}

pub fn scratch_memory_grows_with_the_kernels() -> Outcome {
    for chip in CHIPS {
        let rig = Rig::new(chip);
        for len in [48, 1000] {
            let source = format!(
                "KERNEL entry(global int *result, int step) {{
                    int lane = __builtin_amdgcn_workitem_id_x();
                    volatile int table[{len}];
                    for (int i = 0; i < {len}; i++) table[i] = i * step + lane;
                    result[lane] = table[{len} - 1 - lane];
                }}"
            );
            let expected: Vec<u32> = (0..32).map(|lane| (len - 1 - lane) * 3 + lane).collect();
            assert_eq!(run(&rig, &compile(rig.device.target(), false, &source)?, 3), expected);
        }
        rig.finish()?;
    }
    Ok(())
}

pub fn a_constant_table_is_found_linked_or_not() -> Outcome {
    let rig = Rig::new("gfx1201");
    let source = "constant int primes[] = {2, 3, 5, 7};
        KERNEL entry(global int *result, int mask) {
            int lane = __builtin_amdgcn_workitem_id_x();
            result[lane] = primes[lane & mask];
        }";
    for linked in [false, true] {
        assert_eq!(run(&rig, &compile(Target::Gfx1201, linked, source)?, 3), [2, 3, 5, 7].repeat(8));
    }
    rig.finish()
}

fn refusal(rig: &Rig, kernel: &Kernel) -> String {
    match rig.device.program(kernel) {
        Err(Error::Invalid(message)) => message,
        other => panic!("{other:?}"),
    }
}

pub fn kernels_that_need_a_runtime_are_refused() -> Outcome {
    let rig = Rig::new("gfx1200");
    for (value, cause) in
        [("get_global_id(0)", "get_global_id"), ("__builtin_amdgcn_grid_size_x()", "properties")]
    {
        let source = format!(
            "int get_global_id(int); KERNEL entry(global int *result, int n) {{ result[n] = {value}; }}"
        );
        let message = refusal(&rig, &compile(Target::Gfx1200, false, &source)?);
        assert!(message.contains(cause), "{message}");
    }
    rig.finish()
}

pub fn bad_code_is_named_and_the_device_lives() -> Outcome {
    let rig = Rig::new("gfx1200");
    let good = kernels::coordinates(Target::Gfx1200);
    let bytes = good.code.bytes();
    let code = |bytes: &[u8]| Kernel { code: Code::new(Target::Gfx1200, bytes), ..good.clone() };
    let params = |params: &[Param]| Kernel { params: params.into(), ..good.clone() };
    let for_x86 = [&bytes[..18], &[62, 0], &bytes[20..]].concat();
    for (kernel, cause) in [
        (code(b"@compute fn main() {}"), "not an ELF file"),
        (code(&bytes[..bytes.len() - 1]), "truncated"),
        (code(&for_x86), "not for an AMD GPU"),
        (code(kernels::add(Target::Gfx1100).code.bytes()), "is for gfx1100"),
        (Kernel { entry: "missing".into(), ..good.clone() }, "no kernel \"missing\""),
        (Kernel { workgroup: [16, 1, 1], ..good.clone() }, "compiled for the workgroup [4, 2, 2]"),
        (params(&[Param::WRITE, Param::Scalar]), "takes 16 bytes of arguments"),
        (params(&[Param::Scalar, Param::Scalar, Param::WRITE]), "takes buffers at the argument offsets [0]"),
    ] {
        let message = refusal(&rig, &kernel);
        assert!(message.contains(cause), "{message}");
    }
    assert!(rig.device.program(&good).is_ok());
    assert_eq!(read_words(&rig.words(&[5])), [5]);
    rig.finish()
}

pub fn no_truncation_passes_and_no_damage_panics() -> Outcome {
    let code = kernels::add(Target::Gfx1200).code;
    let (whole, mut rng) = (code.bytes(), fastrand::Rng::with_seed(1));
    assert!((0..whole.len()).all(|len| CodeObject::parse(&whole[..len], Chip::Gfx1200).is_err()));
    let mut refuses_damage = || {
        let mut bytes = whole.to_vec();
        (0..4).for_each(|_| bytes[rng.usize(..whole.len())] = rng.u8(..));
        CodeObject::parse(&bytes, Chip::Gfx1200).is_err()
    };
    assert!((0..2000).filter(|_| refuses_damage()).count() > 0);
    Ok(())
}
