//! What the emulator refuses, and how it says so.

use hcq_mock::ir3::{Dispatch, Instruction};
use hcq_mock::shader::{Cause, Fault};
use hcq_test_support::Outcome;
use zerocopy::IntoBytes;

use crate::machine::Machine;
use crate::mesa::{Argument, buffer, compile, launch};

const NOP: u64 = 0;
const END: u64 = 0x0300_0000_0000_0000;
const JUMP_BACK_ONE: u64 = 0x0100_0000_ffff_ffff;
const CODE: u64 = 0x10_0000;

fn run(code: &[u64], dispatch: Dispatch, cancelled: &dyn Fn() -> bool) -> Result<(), Fault> {
    let mut machine = Machine::default();
    machine.place(CODE, code.as_bytes());
    let instructions = code.len() as u32;
    let dispatch = Dispatch { code: CODE, instructions, groups: [1; 3], group_size: [3, 1, 1], ..dispatch };
    dispatch.run(&mut machine, cancelled).map(drop)
}

fn fault(code: &[u64], dispatch: Dispatch) -> String {
    run(code, dispatch, &|| false).unwrap_err().to_string()
}

pub fn bad_code_is_named_with_its_address() -> Outcome {
    let plain = Dispatch::default;
    let unknown = fault(&[NOP, 0x0480_0000_0000_0001, END], plain());
    assert_eq!(unknown, "unknown instruction [00000001, 04800000] (at 0x100008, in workgroup [0, 0, 0])");
    assert!(fault(&[NOP, NOP], plain()).contains("needs 3 instructions, but the dispatch gives it 2"));
    assert!(fault(&[JUMP_BACK_ONE], plain()).contains("needs 4294967296 instructions"));
    assert_eq!(run(&[END, u64::MAX], plain(), &|| false), Ok(()), "what follows the end is not fetched");
    Ok(())
}

pub fn endless_kernels_are_stopped() -> Outcome {
    let budget = Dispatch { wave_budget: Some(1000), ..Dispatch::default() };
    assert_eq!(
        run(&[NOP, JUMP_BACK_ONE], budget, &|| false).unwrap_err().cause,
        Cause::Endless { instructions: 1000 }
    );
    assert_eq!(
        run(&[NOP, JUMP_BACK_ONE], Dispatch::default(), &|| true).unwrap_err().cause,
        Cause::Cancelled
    );
    Ok(())
}

pub fn a_dispatch_must_give_what_its_kernel_uses() -> Outcome {
    let shader = compile(
        "kernel needy 1 1 1
         shared 64
         private 64
         pointer %out
         scalar %i
         store_shared %i 1
         store_private %i 2
         barrier
         %a = load_shared 1x32 60
         %b = load_private 1x32 60
         %sum = iadd %a %b
         store %out %i %sum",
    )?;
    let attempt = |change: &dyn Fn(&mut _), offset| {
        let mut shader = shader.clone();
        change(&mut shader);
        launch::<u32>(&shader, [1; 3], [1; 3], &[buffer(&[0u32; 64]), Argument::Scalar(offset)])
    };
    assert_eq!(attempt(&|_| (), 60).unwrap()[60], 3);
    let refusals = [
        (
            attempt(&|shader| shader.full_registers = 1, 60),
            "needs 2 full registers, but the dispatch gives it 1",
        ),
        (attempt(&|shader| shader.shared_bytes = 60, 60), "needs 64 bytes of shared memory"),
        (attempt(&|shader| shader.private_bytes = 60, 60), "needs 64 bytes of private memory"),
        (attempt(&|shader| shader.shared_bytes = 1 << 20, 60), "1048576 bytes of shared memory exceed"),
        (attempt(&|_| (), 58), "a misaligned access of 4 bytes at 0x3a"),
        (
            attempt(&|shader| (shader.shared_bytes, shader.private_bytes) = (8192, 8192), 4000),
            "page fault on a write of 0x100003e40",
        ),
    ];
    for (result, wanted) in refusals {
        let found = result.unwrap_err().to_string();
        assert!(found.contains(wanted), "{found}");
    }
    Ok(())
}

pub fn no_program_makes_the_emulator_panic() -> Outcome {
    let mut rng = fastrand::Rng::with_seed(7);
    let mut finished = 0;
    for _ in 0..3000 {
        // Most bits are zero in real instructions, and few random words with many ones decode.
        let words = std::iter::repeat_with(|| rng.u64(..) & (rng.u64(..) | 0xe7c0 << 48));
        let code =
            Vec::from_iter(words.filter(|&word| Instruction::decode(word).is_some()).take(3).chain([END]));
        let dispatch = Dispatch {
            full_registers: 48,
            half_registers: 48,
            merged_registers: rng.bool(),
            constants: &[1; 2048],
            shared_bytes: 1024,
            wave_budget: Some(100),
            ..Dispatch::default()
        };
        finished += u32::from(run(&code, dispatch, &|| false).is_ok());
    }
    assert!(finished > 300, "only {finished} ran to their end");
    Ok(())
}
