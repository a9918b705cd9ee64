//! Opening, closing and losing devices, and the built-in kernels.

use std::fs::File;
use std::path::Path;

use hcq::conformance::kernels;
use hcq::{Device, Error, Signal, Target};
use hcq_test_support::{Outcome, Trial, program, trials};

pub fn trials() -> Vec<Trial> {
    trials![
        bad_names_are_explained,
        closing_a_device_fails_its_held_signals,
        running_work_outlives_its_device,
        a_dead_device_fails_only_what_depends_on_it,
        clangs_kernels_can_be_rebuilt,
    ]
}

fn bad_names_are_explained() -> Outcome {
    for (name, words) in [
        ("", "there is no device \"\""),
        ("radeon", r#"the devices are ["auto", "amd", "cuda", "kgsl", "webgpu", "opencl", "mock:a630""#),
        ("wbegpu", r#"did you mean "webgpu"?"#),
        ("mock", "there is no device"),
        ("mock:gfx900", "there is no device \"mock:gfx900\""),
        ("kgsl:first", "takes a device number"),
        ("kgsl,colour=red", "has no option \"colour\""),
        ("mock:a630,colour=red", "has no option \"colour\""),
        ("mock:a630,timeout=0", "timeout=0"),
        ("mock:a630,timeout=NaN", "timeout=NaN"),
        ("mock:a630,timeout=1,timeout=2", "given twice"),
    ] {
        let message = Device::open(name).unwrap_err().to_string();
        assert!(message.contains(words), "{name:?}: {message}");
    }
    assert_eq!(Device::open(" mock:a630, timeout=2.5, ").unwrap().name(), "mock:a630");
    Ok(())
}

fn closing_a_device_fails_its_held_signals() -> Outcome {
    let (device, never, done) = (Device::open("mock:a630").unwrap(), Signal::new(0), Signal::new(3));
    device.queue().wait(&never, 1).memory_barrier().signal(&done, 4).submit().unwrap();
    drop(device);
    assert!(matches!(done.wait(4), Err(Error::Closed)));
    done.wait(3).unwrap();
    Ok(())
}

fn running_work_outlives_its_device() -> Outcome {
    for name in ["mock:a630,late=1", "mock:gfx1200,late=1"] {
        let (device, done) = (Device::open(name).unwrap(), Signal::new(0));
        let (a, b) = (device.buffer(64).unwrap(), device.buffer(64).unwrap());
        device.queue().copy(a, b).signal(&done, 1).submit().unwrap();
        drop(device);
        done.wait(1).unwrap();
    }
    Ok(())
}

fn a_dead_device_fails_only_what_depends_on_it() -> Outcome {
    let (dying, healthy) =
        (Device::open("mock:a630,late=1,lose=1").unwrap(), Device::open("mock:gfx1200").unwrap());
    let [lost, dependent, independent] = [0; 3].map(Signal::new);
    let mut waiting = healthy.queue();
    waiting.wait(&lost, 1).memory_barrier().signal(&dependent, 1).submit().unwrap();
    dying.queue().memory_barrier().signal(&lost, 1).submit().unwrap();
    assert!(matches!(dependent.wait(1), Err(Error::Fault { .. })));
    assert!(matches!(waiting.memory_barrier().submit(), Err(Error::Fault { .. })));
    assert!(matches!(dying.buffer(4), Err(Error::Fault { .. })));
    healthy.queue().memory_barrier().signal(&independent, 1).submit().unwrap();
    independent.wait(1).unwrap();
    Ok(())
}

fn clangs_kernels_can_be_rebuilt() -> Outcome {
    for target in [Target::Gfx1100, Target::Gfx1200, Target::Gfx1201, Target::Cuda] {
        let machine = match target {
            Target::Cuda => {
                "nvptx64-nvidia-cuda -march=sm_52 -Xclang -target-feature -Xclang +ptx70 -S".into()
            }
            _ => format!("amdgcn-amd-amdhsa -mcpu={target} -nogpulib -c"),
        };
        let flags = format!("-x cl -cl-std=CL2.0 -cl-no-stdinc -O2 -fno-ident --target={machine} - -o -");
        let source =
            File::open(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/kernels/kernels.cl")).unwrap();
        let built = program("clang-19")?.args(flags.split(' ')).stdin(source).output().unwrap();
        assert!(built.stdout == kernels::add(target).code.bytes(), "{target}'s code is not clang-19 {flags}");
    }
    Ok(())
}
