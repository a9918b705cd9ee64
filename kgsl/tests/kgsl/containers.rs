//! Both containers of kernels, whole and damaged.

use hcq_kgsl::shader::{self, Compiler, Parameter, Shader, WaveSize};
use hcq_test_support::{Outcome, Trial, trials};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::TestRunner;

pub fn trials() -> Vec<Trial> {
    trials![
        kernels_come_back_from_our_container,
        an_impossible_kernel_is_refused_with_its_numbers,
        a_cut_extended_or_newer_container_is_refused,
        the_largest_workgroup_follows_the_registers,
        an_opencl_binary_is_read,
        damage_never_panics,
    ]
}

fn sample() -> Shader {
    Shader {
        name: "a \"name\"\n".into(),
        code: (0..128).collect(),
        full_registers: 4,
        constants: vec![7; 16],
        parameters: vec![
            Parameter::Pointer(Some(14)),
            Parameter::Scalar(None),
            Parameter::Image { texture: Some(0), uav: Some(0) },
        ],
        ..Shader::default()
    }
}

fn kernels_come_back_from_our_container() -> Outcome {
    let shaders = [sample(), Shader { name: "other".into(), wave_size: WaveSize::Double, ..sample() }];
    assert_eq!(shader::read(&shader::write(&shaders).unwrap()).unwrap(), shaders);
    assert!(shader::write(&[sample(), sample()]).unwrap_err().to_string().contains("two kernels are named"));
    Ok(())
}

fn an_impossible_kernel_is_refused_with_its_numbers() -> Outcome {
    let image = Parameter::Image { texture: Some(1), uav: None };
    for (shader, reason) in [
        (Shader { code: vec![0; 13], ..sample() }, "13 bytes of code"),
        (Shader { entry: 16, ..sample() }, "starts at instruction 16, but has 16"),
        (Shader { full_registers: 49, ..sample() }, "49 full registers, and the limit is 48"),
        (Shader { shared_bytes: 65536, ..sample() }, "65536 bytes of shared memory, and the limit is 32768"),
        (Shader { private_bytes: u32::MAX, ..sample() }, "4294967295 bytes of private memory"),
        (Shader { constants: vec![0; 15], ..sample() }, "2 words at constant 14, but has only 15"),
        (Shader { local_id_register: Some(223), ..sample() }, "register component 223"),
        (Shader { parameters: vec![image], ..sample() }, "texture slots [1]"),
    ] {
        let message = shader::write(&[shader]).unwrap_err().to_string();
        assert!(message.contains(reason), "{message}");
    }
    Ok(())
}

fn a_cut_extended_or_newer_container_is_refused() -> Outcome {
    let mut bytes = shader::write(&[sample()]).unwrap();
    assert!((0..bytes.len()).all(|length| shader::read(&bytes[..length]).is_err()));
    bytes.push(0);
    assert!(shader::read(&bytes).unwrap_err().to_string().contains("1 bytes follow"));
    bytes[8] = 9;
    assert!(shader::read(&bytes).unwrap_err().to_string().contains("version 9"));
    Ok(())
}

/// The limits are those that tinygrad gives its recorded kernels.
fn the_largest_workgroup_follows_the_registers() -> Outcome {
    for (full_registers, half_registers, limit) in
        [(7, 1, 1024), (12, 3, 768), (13, 7, 640), (13, 19, 512), (48, 0, 256)]
    {
        assert_eq!(Shader { full_registers, half_registers, ..sample() }.max_threads(), limit);
    }
    Ok(())
}

/// A file of a kernel `sum`, laid out as tinygrad reads one.
fn opencl_binary() -> Vec<u8> {
    let (registers, kernel, constants, code) = (0x120, 0x200, 0x400, 0x450);
    let argument = |index: u32| kernel + 0x158 + 4 + 8 + 32 * index;
    let header =
        [(0x34, registers), (0xac, constants), (0xb0, 1), (0xc0, code), (0x100, 16), (0x110, kernel)];
    let sizes =
        [(0xc4, 1), (0xc8, 24), (0xd8, 2048), (0xdc, 1), (0x108, 6)].map(|(at, value)| (kernel + at, value));
    let arguments = (0..).zip([(0, 2), (0, 1), (80, 0), (82, 0)]).flat_map(|(index, (word, kind))| {
        [(argument(index), 32), (argument(index) + 12, word), (argument(index) + 28, kind)]
    });
    let full = [(constants, 0x3f80_0000), (constants + 16, 5), (constants + 24, 1)];
    let half = [(constants + 40, 0xffff_3c00), (constants + 56, 13)];
    let others = [(registers + 0x14, 9), (registers + 0x18, 2), (code, 0x0403_0201)];
    let mut bytes = vec![0; code as usize + 16];
    for (at, value) in header.into_iter().chain(sizes).chain(arguments).chain(full).chain(half).chain(others)
    {
        bytes[at as usize..][..4].copy_from_slice(&u32::to_le_bytes(value));
    }
    bytes
}

fn an_opencl_binary_is_read() -> Outcome {
    let mut constants = vec![0; 1024];
    (constants[5], constants[6]) = (0x3f80_0000, 0x3c00_0000);
    let expected = Shader {
        name: "sum".into(),
        compiler: Compiler::Qualcomm { sampler: true },
        code: [&[1, 2, 3, 4][..], &[0; 12]].concat(),
        entry: 1,
        full_registers: 9,
        half_registers: 2,
        branch_stack: 3,
        shared_bytes: 2048,
        private_bytes: 24,
        constants,
        parameters: vec![
            Parameter::Image { texture: None, uav: Some(0) },
            Parameter::Image { texture: Some(0), uav: None },
            Parameter::Pointer(Some(80)),
            Parameter::Scalar(Some(82)),
        ],
        ..Shader::default()
    };
    let bytes = opencl_binary();
    assert_eq!(shader::read_opencl(&bytes, "sum", |index| index == 3).unwrap(), expected);
    let cut = shader::read_opencl(&bytes[..bytes.len() - 1], "sum", |_| false).unwrap_err().to_string();
    assert!(cut.contains("16 bytes at 0x450 lie past its end"), "{cut}");
    Ok(())
}

fn damage_never_panics() -> Outcome {
    let originals = [shader::write(&[sample()]).unwrap(), opencl_binary()];
    let damage = prop::collection::vec(any::<(Index, u8)>(), 1..40);
    let outcome = TestRunner::deterministic().run(&damage, |damage| {
        let [ours, opencl] = originals.clone().map(|mut bytes| {
            damage.iter().for_each(|(at, value)| *at.get_mut(&mut bytes) = *value);
            bytes
        });
        let accepted =
            shader::read(&ours).into_iter().flatten().chain(shader::read_opencl(&opencl, "sum", |_| false));
        accepted.for_each(|shader| assert!(shader.check().is_ok() && shader.max_threads() >= 64));
        Ok(())
    });
    outcome.unwrap();
    Ok(())
}
