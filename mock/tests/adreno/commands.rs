//! The driver's commands, run on the mock.

use std::time::Duration;

use hcq_kgsl::shader::{Compiler, Parameter, Shader};
use hcq_kgsl::{Command, Error, Format, Image, abi};
use hcq_test_support::{Outcome, Trial, trials};
use proptest::test_runner::TestRunner;
use zerocopy::FromBytes;

use crate::spy::Spy;
use crate::{Step, TIMEOUT, assert_mentions, contents, copy, encode, exec, filled, idle_kernel, run, submit};

pub fn trials() -> Vec<Trial> {
    trials![
        copies_take_any_size_and_alignment,
        a_copy_of_several_rows_arrives,
        a_wait_holds_a_signal_back,
        timestamps_rise_and_kernels_can_read_them,
        an_update_changes_one_command,
        a_batch_longer_than_an_indirect_buffer_runs,
        marks_go_on_across_the_wraps_of_the_timestamp,
        a_replay_is_one_ioctl_and_its_wait_another,
        a_program_at_the_very_end_of_its_mapping_runs,
        private_memory_is_shared_and_grows,
        qualcomms_code_starts_with_its_own_packet,
        bad_programs_are_refused_before_any_ioctl,
        bad_commands_are_refused,
    ]
}

fn pattern(size: usize) -> Vec<u8> {
    (0..size).map(|index| (index % 251) as u8 + 1).collect()
}

fn copies_take_any_size_and_alignment() -> Outcome {
    let ((_, device), bytes) = (Spy::open("late=1"), pattern(9000));
    let source = filled(&device, &bytes);
    let outcome = TestRunner::deterministic().run(
        &(0..8usize, 0..8usize, 0..=8992usize, 0..10),
        |(to, from, size, shift)| {
            let (size, target) = (size >> shift, filled(&device, &[0; 9000]));
            let step = Command::Copy {
                target: target.address() + to as u64,
                source: source.address() + from as u64,
                size: size as u64,
            };
            run(&device, &[step]).unwrap();
            let mut expected = vec![0; 9000];
            expected[to..to + size].copy_from_slice(&bytes[from..from + size]);
            assert_eq!(contents(&target), expected);
            Ok(())
        },
    );
    outcome.unwrap();
    Ok(())
}

fn a_copy_of_several_rows_arrives() -> Outcome {
    let ((_, device), bytes) = (Spy::open(""), pattern(251).repeat(67_000));
    let [source, target] = [&bytes, &vec![0; bytes.len()]].map(|bytes| filled(&device, bytes));
    run(&device, &[copy(&target, &source)]).unwrap();
    assert!(bytes.len() > 16 << 20 && contents(&target) == bytes);
    Ok(())
}

fn a_wait_holds_a_signal_back() -> Outcome {
    let (_, device) = Spy::open("");
    let words = filled(&device, &[0; 8]);
    let (gate, done) = (words.address(), words.address() + 4);
    let mark = submit(
        &device,
        &[Command::Wait { address: gate, value: 5 }, Command::Signal { address: done, value: 9 }],
    )
    .unwrap();
    words.write(0, &[4]).unwrap();
    let timeout = Duration::from_millis(30);
    assert_eq!(device.wait(mark, timeout), Err(Error::Timeout { wanted: 1, seen: 0, timeout }));
    assert_eq!(contents(&words)[4], 0);
    words.write(0, &[6]).unwrap();
    device.wait(mark, TIMEOUT).unwrap();
    assert_eq!(contents(&words)[4], 9);
    Ok(())
}

/// The first copy leaves the timestamps' page in the GPU's cache, which their stores pass by.
fn timestamps_rise_and_kernels_can_read_them() -> Outcome {
    let (_, device) = Spy::open("");
    let [times, seen] = [(); 2].map(|()| filled(&device, &[0; 16]));
    let stamp = |offset| Command::Timestamp { address: times.address() + offset };
    let steps =
        [stamp(0), Command::Barrier, copy(&seen, &times), stamp(8), Command::Barrier, copy(&seen, &times)];
    run(&device, &steps).unwrap();
    let [first, second] = <[u64; 2]>::read_from_bytes(&contents(&seen)).unwrap();
    assert!(0 < first && first < second, "{first} and {second}");
    Ok(())
}

fn an_update_changes_one_command() -> Outcome {
    let (_, device) = Spy::open("late=1");
    let [ones, twos, a, b] = [1, 2, 0, 0].map(|byte| filled(&device, &[byte; 5000]));
    let mut batch = encode(&device, &[copy(&a, &ones), Command::Barrier]);
    device.submit(&batch, TIMEOUT).unwrap();
    device.update(&mut batch, 0, copy(&b, &twos), TIMEOUT).unwrap();
    assert_mentions(
        device.update(&mut batch, 1, copy(&b, &ones), TIMEOUT).unwrap_err(),
        "another kind or program",
    );
    assert_mentions(device.update(&mut batch, 2, copy(&b, &ones), TIMEOUT).unwrap_err(), "has no command 2");
    device.wait(device.submit(&batch, TIMEOUT).unwrap(), TIMEOUT).unwrap();
    assert_eq!([contents(&a), contents(&b)], [[1; 5000], [2; 5000]]);
    Ok(())
}

fn a_batch_longer_than_an_indirect_buffer_runs() -> Outcome {
    let (spy, device) = Spy::open("");
    let word = filled(&device, &[0; 4]);
    let steps: Vec<Step<'_>> =
        (1..=100_000).map(|value| Command::Signal { address: word.address(), value }).collect();
    run(&device, &steps).unwrap();
    assert_eq!(contents(&word), 100_000u32.to_le_bytes());
    assert_eq!(spy.log().buffers.len(), 3);
    Ok(())
}

/// This also laps the slots of the closing signals, and fills the queue.
fn marks_go_on_across_the_wraps_of_the_timestamp() -> Outcome {
    for wrap in [1 << 31, 1 << 32] {
        let (_, device) = Spy::open(&format!("late=2,timestamp={}", wrap - 70u64));
        let (bytes, target) = (pattern(140), filled(&device, &[0; 140]));
        let source = filled(&device, &bytes);
        for index in 0..140 {
            let step =
                Command::Copy { target: target.address() + index, source: source.address() + index, size: 1 };
            assert_eq!(submit(&device, &[step]), Ok(wrap - 69 + index));
        }
        device.wait(wrap + 70, TIMEOUT).unwrap();
        assert_eq!((device.finished(), contents(&target)), (wrap + 70, bytes));
    }
    Ok(())
}

fn a_replay_is_one_ioctl_and_its_wait_another() -> Outcome {
    let (spy, device) = Spy::open("late=1");
    let program = device.load(idle_kernel(128), [1; 3], &[]).unwrap();
    for kernels in [10, 100, 1000] {
        let batch = encode(&device, &vec![exec(&program, &[], [1; 3]); kernels]);
        let before = spy.mock.statistics();
        device.wait(device.submit(&batch, TIMEOUT).unwrap(), TIMEOUT).unwrap();
        let after = spy.mock.statistics();
        assert_eq!((after.ioctls - before.ioctls, after.dispatches - before.dispatches), (2, kernels as u64));
        assert_eq!(device.ioctls(), after.ioctls);
    }
    Ok(())
}

/// Code of this size has an allocation of its own, and this kernel is only its last instruction.
fn a_program_at_the_very_end_of_its_mapping_runs() -> Outcome {
    let (spy, device) = Spy::open("");
    let mut shader = Shader { entry: (32 << 10) - 1, ..idle_kernel(256 << 10) };
    shader.code.rotate_left(8);
    let program = device.load(shader, [1; 3], &[]).unwrap();
    run(&device, &[exec(&program, &[], [1; 3])]).unwrap();
    assert_eq!(spy.mock.statistics().work.instructions, 1);
    Ok(())
}

fn private_memory_is_shared_and_grows() -> Outcome {
    let (spy, device) = Spy::open("");
    let at_open = spy.mock.statistics().allocated;
    let programs = [(16, 2), (512, 2), (600, 6), (1000, 6)].map(|(private_bytes, mebibytes)| {
        let program = device.load(Shader { private_bytes, ..idle_kernel(128) }, [64, 1, 1], &[]).unwrap();
        assert_eq!((spy.mock.statistics().allocated - at_open) >> 20, mebibytes);
        program
    });
    run(&device, &programs.each_ref().map(|program| exec(program, &[], [2, 1, 1]))).unwrap();
    Ok(())
}

fn qualcomms_code_starts_with_its_own_packet() -> Outcome {
    let (spy, device) = Spy::open("");
    let mesa = device.load(idle_kernel(128), [1; 3], &[]).unwrap();
    let parameters = vec![Parameter::Image { texture: Some(0), uav: None }];
    let shader = Shader {
        compiler: Compiler::Qualcomm { sampler: true },
        constants: vec![0; 1024],
        parameters,
        ..idle_kernel(8)
    };
    let image = Image { format: Format::Rgba16Float, width: 8, height: 1, pitch: 64 };
    let (opencl, pixels) = (device.load(shader, [64, 1, 1], &[image]).unwrap(), filled(&device, &[0; 64]));
    run(
        &device,
        &[exec(&mesa, &[], [1; 3]), exec(&opencl, &[pixels.address()], [3, 2, 1]), exec(&mesa, &[], [1; 3])],
    )
    .unwrap();
    assert_eq!(spy.mock.statistics().work.instructions, 1 + 6 + 1);
    assert!(spy.log().buffers[0].contains(&hcq_kgsl::type7_header(hcq_kgsl::a6xx::CP_RUN_OPENCL, 1)));
    Ok(())
}

fn bad_programs_are_refused_before_any_ioctl() -> Outcome {
    let (spy, device) = Spy::open("");
    let parameters = vec![Parameter::Image { texture: None, uav: Some(0) }];
    let shader = Shader { full_registers: 48, private_bytes: 8, parameters, ..idle_kernel(1 << 20) };
    let image = |width, height, pitch| Image { format: Format::Rgba32Float, width, height, pitch };
    spy.take_calls();
    for (workgroup, images, reason) in [
        (
            [16, 17, 1],
            &[image(4, 4, 64)][..],
            "272 threads: with 48 full and 0 half registers each, from 1 to 256 fit",
        ),
        ([0, 1, 1], &[image(4, 4, 64)], "which is 0 threads"),
        ([u32::MAX; 3], &[image(4, 4, 64)], "from 1 to 256 fit"),
        ([1; 3], &[], "takes 1 images, not 0"),
        ([1; 3], &[image(16385, 1, 1 << 20)], "cannot be 16385 x 1 pixels"),
        ([1; 3], &[image(4, 0, 64)], "cannot be 4 x 0 pixels"),
        ([1; 3], &[image(5, 1, 64)], "5 pixels wide cannot have a pitch of 64 bytes"),
        ([1; 3], &[image(4, 1, 96)], "pitch of 96 bytes: it is a multiple of 64"),
        ([1; 3], &[image(4, 1, 1 << 22)], "pitch of 4194304 bytes"),
    ] {
        assert_mentions(device.load(shader.clone(), workgroup, images).unwrap_err(), reason);
    }
    assert_mentions(device.load(idle_kernel(13), [1; 3], &[]).unwrap_err(), "13 bytes of code");
    assert_eq!(spy.take_calls(), []);
    Ok(())
}

fn bad_commands_are_refused() -> Outcome {
    let (_, device) = Spy::open("");
    let shader =
        Shader { parameters: vec![Parameter::Image { texture: None, uav: Some(0) }], ..idle_kernel(128) };
    let image = Image { format: Format::Rgba16Float, width: 8, height: 1, pitch: 64 };
    let program = device.load(shader, [64, 1, 1], &[image]).unwrap();
    let page = abi::PAGE_SIZE as u64;
    for (step, reason) in [
        (exec(&program, &[], [1; 3]), "takes 1 arguments, not 0"),
        (exec(&program, &[page + 16], [1; 3]), "cannot start at 0x1010"),
        (exec(&program, &[page], [1 << 26, 1, 1]), "threads on an axis"),
        (Command::Timestamp { address: page + 4 }, "8-byte word cannot lie at 0x1004"),
        (Command::Copy { target: 0, source: 0, size: 1 << 32 }, "cannot copy 4294967296 bytes"),
    ] {
        assert_mentions(device.encode([step]).err().unwrap(), reason);
    }
    assert_mentions(device.wait(1, TIMEOUT).unwrap_err(), "submission 1 has not been made");
    run(&device, &[exec(&program, &[page], [0, 1, 1])]).unwrap();
    Ok(())
}
