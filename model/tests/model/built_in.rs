//! The camera's kernels are what their source compiles to, and CUDA's compiler takes whole models.

use std::{env, fs};

use hcq::{Recording, Target};
use hcq_model::camera::compile_kernels;
use hcq_test_support::{Outcome, Trial, model, trial, trials};

use crate::bench::options;
use crate::case::Case;

pub fn trials() -> Vec<Trial> {
    let rebuilds = Target::ALL.map(|target| trial(format!("built_in::{target}"), move || rebuild(target)));
    rebuilds.into_iter().chain(trials![models_compile_for_cuda, cuda_fuses_only_short_attention]).collect()
}

fn rebuild(target: Target) -> Outcome {
    let path = format!("{}/kernels/{target}.hcq", env!("CARGO_MANIFEST_DIR"));
    let rebuilt = compile_kernels(target, &options(target)?).unwrap();
    if env::var_os("HCQ_TEST_UPDATE").is_some() {
        rebuilt.save(&path).unwrap();
    }
    let saved = Recording::read_from(&fs::read(&path).unwrap()[..]).unwrap();
    assert!(saved == rebuilt, "{path} is out of date; HCQ_TEST_UPDATE=1 writes it");
    Ok(())
}

fn models_compile_for_cuda() -> Outcome {
    let options = hcq_model::Options { fp16: true, ..options(Target::Cuda)? };
    for name in ["driving-tiny-state.onnx", "resnet18.onnx"] {
        let recording = hcq_model::compile(model(name)?, Target::Cuda, &options).unwrap();
        for kernel in recording.kernels() {
            let mut parts = kernel.code.bytes().splitn(2, |&byte| byte == 0);
            assert!(
                str::from_utf8(parts.next().unwrap()).unwrap().contains(&format!(".entry {}(", kernel.entry))
            );
            assert!(parts.next().unwrap().starts_with(b"\x7fELF"));
        }
    }
    Ok(())
}

fn cuda_fuses_only_short_attention() -> Outcome {
    for (name, launches) in [("attention/fused-causal", 1), ("attention/fused-looping", 3)] {
        let recording = hcq_model::compile(Case::named(name)?.model(), Target::Cuda, &options(Target::Cuda)?);
        assert_eq!(recording.unwrap().launches(), launches, "{name}");
    }
    Ok(())
}
