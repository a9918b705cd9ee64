//! Compares the mocks' instruction decoders with the disassemblers of LLVM and Mesa.
//!
//! A test that compiles a model hands its recording to [`assert_agreement`], so every kernel is compared.

pub mod ir3;
pub mod rdna;

use hcq::{Recording, Target};
use hcq_mock::rdna::Generation;
use hcq_model::Mesa;
use hcq_test_support::Outcome;

/// Checks that each instruction of each Radeon or Adreno kernel decodes as its disassembler has it.
pub fn assert_agreement(recording: &Recording, mesa: &Mesa) -> Outcome {
    let mut codes = Vec::from_iter(recording.kernels().iter().map(|kernel| &kernel.code));
    codes.sort_by_key(|code| code.bytes());
    codes.dedup_by_key(|code| code.bytes());
    let of = |targets: &[Target]| -> Vec<&[u8]> {
        codes.iter().filter(|code| targets.contains(&code.target())).map(|code| code.bytes()).collect()
    };
    let (adreno, rdna3) = (of(&[Target::A630]), of(&[Target::Gfx1100]));
    if !adreno.is_empty() {
        ir3::assert_agreement(mesa, adreno.into_iter().flat_map(ir3::instructions));
    }
    for (generation, objects) in
        [(Generation::Rdna3, rdna3), (Generation::Rdna4, of(&[Target::Gfx1200, Target::Gfx1201]))]
    {
        if !objects.is_empty() {
            rdna::assert_agreement(generation, &objects)?;
        }
    }
    Ok(())
}
