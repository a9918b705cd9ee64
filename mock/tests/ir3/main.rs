//! The Adreno's decoder and emulator, against Mesa's compiler and disassembler and tinygrad's kernels.

mod arithmetic;
mod disassembly;
mod faults;
mod helper;
mod machine;
mod mesa;
mod programs;
mod rebuild;
mod recorded;

use std::env;
use std::process::ExitCode;

use hcq_test_support::{run, trials};

fn main() -> ExitCode {
    if env::args().nth(1).as_deref() == Some(hcq_model::MESA_SUBCOMMAND) {
        hcq_model::serve_mesa().unwrap();
        return ExitCode::SUCCESS;
    }
    run(trials![
        arithmetic::integers,
        arithmetic::floats,
        disassembly::recorded_kernels_read_as_mesa_reads_them,
        disassembly::accepted_cases_of_mesas_own_tests_read_the_same,
        disassembly::accepted_neighbours_of_known_words_read_the_same,
        faults::bad_code_is_named_with_its_address,
        faults::endless_kernels_are_stopped,
        faults::a_dispatch_must_give_what_its_kernel_uses,
        faults::no_program_makes_the_emulator_panic,
        helper::a_crash_in_mesa_is_an_error,
        helper::a_missing_or_foreign_library_names_the_package,
        helper::a_missing_helper_is_named,
        helper::mistakes_in_a_source_are_named_with_their_line,
        programs::ids_and_counts_reach_each_thread,
        programs::lanes_part_and_meet_again,
        programs::barriers_order_shared_memory_between_waves,
        programs::spilled_registers_come_back,
        programs::indices_count_components,
        programs::images_convert_and_have_a_zero_border,
        programs::arguments_are_found_where_mesa_moved_them,
        rebuild::the_test_kernels_are_what_their_source_compiles_to,
        rebuild::the_copy_kernel_is_what_its_source_compiles_to,
        recorded::all_twenty_give_their_expected_results,
    ])
}
