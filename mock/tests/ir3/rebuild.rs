//! The kernels that are checked in beside their source.

use std::path::Path;
use std::{env, fs};

use hcq_test_decoders::ir3::{assert_agreement, instructions};
use hcq_test_support::Outcome;

use crate::mesa::mesa;

pub fn the_test_kernels_are_what_their_source_compiles_to() -> Outcome {
    rebuild("tests/kernels/kernels.nir", "tests/kernels/a630.bin")
}

pub fn the_copy_kernel_is_what_its_source_compiles_to() -> Outcome {
    rebuild("kgsl/src/copy/copy.nir", "kgsl/src/copy/copy.bin")
}

fn rebuild(source: &str, binary: &str) -> Outcome {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let built = mesa()?.compile([fs::read_to_string(root.join(source)).unwrap()]).unwrap().remove(0);
    if env::var_os("HCQ_TEST_UPDATE").is_some() {
        fs::write(root.join(binary), &built).unwrap();
    }
    assert!(fs::read(root.join(binary)).unwrap() == built, "set HCQ_TEST_UPDATE to rebuild {binary}");
    assert_agreement(&mesa()?, instructions(&built));
    Ok(())
}
