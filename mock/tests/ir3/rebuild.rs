//! The conformance suite's kernels, which are checked in beside their source.

use std::path::Path;
use std::{env, fs};

use hcq_kgsl::shader;
use hcq_test_support::Outcome;

use crate::disassembly::assert_agreement;
use crate::machine::words;
use crate::mesa::mesa;

pub fn the_test_kernels_are_what_their_source_compiles_to() -> Outcome {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/kernels");
    let source = fs::read_to_string(folder.join("kernels.nir")).unwrap();
    let built = mesa()?.compile([source]).unwrap().remove(0);
    if env::var_os("HCQ_TEST_UPDATE").is_some() {
        fs::write(folder.join("a630.bin"), &built).unwrap();
    }
    assert!(fs::read(folder.join("a630.bin")).unwrap() == built, "set HCQ_TEST_UPDATE to rebuild a630.bin");
    assert_agreement(shader::read(&built).unwrap().iter().flat_map(|kernel| words(&kernel.code)).collect())
}
