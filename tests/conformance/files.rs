//! Recordings on disk, and those that are refused.

use std::fs;

use hcq::{
    Binding, Code, DType, ImageFormat, ImageLayout, Kernel, Param, Recording, RecordingBuilder, Sample,
    Target, TensorType,
};
use hcq_test_support::{Outcome, Trial, trials};

pub fn trials() -> Vec<Trial> {
    trials![
        version_1_still_opens,
        every_truncation_and_every_changed_byte_is_refused,
        foreign_files_are_named,
        huge_claims_are_refused,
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
    let kernel = Kernel {
        code: Code::new(Target::A630, *b"code"),
        entry: "main".into(),
        workgroup: [2, 3, 4],
        params,
    };
    let mut builder = RecordingBuilder::across(&[Target::A630, Target::WebGpu]);
    let input = builder.input("in \"é\"\n", TensorType::new(DType::F16, [2, 4]));
    let (constant, scratch) = (builder.constant(vec![7; 16]), builder.scratch(32));
    let state = builder.state("zero", TensorType::new(DType::I64, []));
    builder.state_with("one", TensorType::new(DType::Bool, [1]), vec![1]);
    let spans = [scratch, input, state, constant].map(Binding::from);
    builder
        .exec("node", &kernel, [5, 6, 7], spans.into_iter().chain([Binding::Scalar(u32::MAX)]))
        .memory_barrier();
    let output = builder.on(1).output("out", TensorType::new(DType::F32, [3]));
    builder.copy(output, scratch.view(4, 12)).metadata("key", "value");
    let mut recording = builder.finish().unwrap();
    let arrays =
        |arrays: [(&str, Vec<u8>); 2]| arrays.map(|(name, bytes)| (name.into(), bytes.into())).into();
    let inputs = arrays([("in \"é\"\n", vec![1; 16]), ("zero", vec![2; 8])]);
    recording
        .set_sample(Sample { inputs, outputs: arrays([("out", vec![3; 12]), ("one", vec![0])]) })
        .unwrap();
    recording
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
        refused(&VERSION_1[..index], &[if index == 0 { "empty" } else { "truncated" }]);
        let mut bytes = VERSION_1.to_vec();
        bytes[index] ^= 1 << (index % 8);
        refused(&bytes, &["damaged", "truncated"]);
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
        refused(bytes, &[words]);
    }
    Ok(())
}

fn huge_claims_are_refused() -> Outcome {
    let length = u32::from_le_bytes(VERSION_1[12..16].try_into().unwrap()) as usize;
    let (header, blobs) = VERSION_1[48..].split_at(length);
    for (place, words) in [
        ("/blobs/0/size", "truncated"),
        ("/buffers/2/size", "the limit"),
        ("/buffers/1/contents", "there is no blob"),
        ("/kernels/0/code", "there is no blob"),
        ("/sample/outputs/out", "there is no blob"),
        ("/commands/0/exec/kernel", "there is no kernel"),
        ("/commands/0/exec/arguments/0/offset", "lie outside"),
        ("/commands/2/copy/source/size", "lie outside"),
    ] {
        let mut header: serde_json::Value = serde_json::from_slice(header).unwrap();
        *header.pointer_mut(place).unwrap() = u64::MAX.into();
        let header = header.to_string().into_bytes();
        let length = (header.len() as u32).to_le_bytes();
        refused(
            &[&VERSION_1[..12], &length, blake3::hash(&header).as_bytes(), &header, blobs].concat(),
            &[words],
        );
    }
    Ok(())
}

/// Both ways to read give an error that has one of `words`.
fn refused(bytes: &[u8], words: &[&str]) {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    let from_file = Recording::load(&file).and_then(|recording| recording.check());
    for message in [from_file.unwrap_err().to_string(), Recording::read_from(bytes).unwrap_err().to_string()]
    {
        assert!(words.iter().any(|words| message.contains(words)), "{message}");
    }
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
