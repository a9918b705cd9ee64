//! Recordings on disk, and those that are refused.

use std::fs;

use hcq::{Binding, Code, DType, ImageFormat, ImageLayout, Kernel, Param, Recording, RecordingBuilder, Target, TensorType};
use hcq_test_support::{Outcome, Trial, trials};

pub fn trials() -> Vec<Trial> {
    trials![
        version_1_still_opens,
        every_truncation_and_every_changed_byte_is_refused,
        foreign_files_are_named,
        a_failed_write_leaves_the_old_file,
        mistakes_in_a_recording_are_named,
    ]
}

const VERSION_1: &[u8] = include_bytes!("version-1.hcq");

/// Uses everything that the format can hold.
fn everything() -> Recording {
    let layout = ImageLayout { format: ImageFormat::Rgba16Float, width: 2, height: 1, pitch: 16 };
    let image = Param::Image { access: hcq::Access::Read, layout };
    let params = vec![Param::WRITE, Param::READ, Param::READ_WRITE, image, Param::Scalar];
    let kernel = Kernel { code: Code::new(Target::A630, *b"code"), entry: "main".into(), workgroup: [2, 3, 4], params };
    let mut builder = RecordingBuilder::across(&[Target::A630, Target::WebGpu]);
    let input = builder.input("in \"é\"\n", TensorType::new(DType::F16, [2, 4]));
    let (constant, scratch) = (builder.constant(vec![7; 16]), builder.scratch(32));
    let state = builder.state("zero", TensorType::new(DType::I64, []));
    builder.state_with("one", TensorType::new(DType::Bool, [1]), vec![1]);
    let spans = [scratch, input, state, constant].map(Binding::from);
    builder.exec("node", &kernel, [5, 6, 7], spans.into_iter().chain([Binding::Scalar(u32::MAX)])).memory_barrier();
    let output = builder.on(1).output("out", TensorType::new(DType::F32, [3]));
    builder.copy(output, scratch.view(4, 12)).metadata("key", "value");
    builder.finish().unwrap()
}

fn version_1_still_opens() -> Outcome {
    assert!(Recording::read_from(VERSION_1).unwrap() == everything());
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("saved.hcq");
    everything().save(&path).unwrap();
    assert!(fs::read(&path).unwrap() == VERSION_1);
    Ok(())
}

fn every_truncation_and_every_changed_byte_is_refused() -> Outcome {
    for index in 0..VERSION_1.len() {
        let message = Recording::read_from(&VERSION_1[..index]).unwrap_err().to_string();
        assert!(message.contains(if index == 0 { "empty" } else { "truncated" }), "{message}");
        let mut bytes = VERSION_1.to_vec();
        bytes[index] ^= 1;
        assert!(Recording::read_from(&bytes[..]).is_err(), "byte {index} changed unnoticed");
    }
    Ok(())
}

fn foreign_files_are_named() -> Outcome {
    let newer = [&VERSION_1[..8], &[2, 0, 0, 0], &VERSION_1[12..]].concat();
    for (bytes, words) in [
        (&b"PK\x03\x04 and so on"[..], "does not start as an .hcq file"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (&newer, "format version 2"),
        (&[VERSION_1, b"\n"].concat(), "after its end"),
    ] {
        let message = Recording::read_from(bytes).unwrap_err().to_string();
        assert!(message.contains(words), "{message}");
    }
    Ok(())
}

fn a_failed_write_leaves_the_old_file() -> Outcome {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("kept");
    fs::write(&path, "old").unwrap();
    let result = hcq::write_whole(&path, |file| {
        std::io::Write::write_all(file, &[0; 100_000]).and(Err(std::io::Error::other("the disk is full")))
    });
    assert!(result.unwrap_err().to_string().ends_with("kept: the disk is full"));
    assert_eq!(fs::read(&path).unwrap(), b"old");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    Ok(())
}

fn mistakes_in_a_recording_are_named() -> Outcome {
    type Mistake = fn(&mut RecordingBuilder, hcq::Span, hcq::Span);
    let mistakes: [(Mistake, &str); 6] = [
        (|builder, input, output| _ = builder.copy(input, output), "it writes input \"x\""),
        (|builder, input, output| _ = builder.copy(output, input.view(1, 4)), "outside the 4 bytes of input"),
        (|builder, input, output| _ = builder.copy(output, input.view(0, 3)), "copies 3 bytes into 4"),
        (|builder, _, _| _ = builder.input("x", TensorType::new(DType::U8, [])), "two of its inputs"),
        (|builder, _, _| _ = builder.output("z", TensorType::new(DType::I64, [usize::MAX, 2])), "the limit"),
        (
            |builder, _, output| {
                let scratch = builder.scratch(4);
                builder.copy(output, scratch);
            },
            "before anything writes it",
        ),
    ];
    for (mistake, words) in mistakes {
        let (mut builder, ty) = (RecordingBuilder::new(Target::WebGpu), TensorType::new(DType::F32, []));
        let (input, output) = (builder.input("x", ty.clone()), builder.output("y", ty));
        mistake(&mut builder, input, output);
        let message = builder.finish().unwrap_err().to_string();
        assert!(message.contains(words), "{message}");
    }
    Ok(())
}
