//! The Radeon driver from the queue API down to the USB transfers, on the mock.

mod code;
mod counts;
mod failures;
mod link;
mod memory;
mod packets;
mod rig;
mod strictness;
mod tally;

use std::process::ExitCode;

use hcq_mock::CountingAllocator;
use hcq_test_support::{run, trials};

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator;

fn main() -> ExitCode {
    run(trials![
        code::one_object_holds_several_kernels_and_one_uses_lds,
        code::scratch_memory_grows_with_the_kernels,
        code::a_constant_table_is_found_linked_or_not,
        code::kernels_that_need_a_runtime_are_refused,
        code::bad_code_is_named_and_the_device_lives,
        code::no_truncation_passes_and_no_damage_panics,
        counts::opening_cold_and_warm,
        counts::a_launch_and_its_wait,
        counts::a_replay_of_100_kernels,
        counts::a_frame_of_400_kb_up_100_kernels_and_26_kb_down,
        counts::a_frame_with_a_short_deadline,
        counts::building_a_replay_and_running_it_once,
        counts::a_changed_slot_rewrites_only_its_word,
        counts::steady_frames_allocate_nothing,
        counts::allocation_is_free_and_small_uploads_travel_together,
        counts::copies_of_64_mib,
        failures::a_bridge_may_leave_at_any_transfer_of_a_frame,
        failures::a_hung_kernel_times_out_and_the_gpu_reopens,
        failures::a_wait_that_runs_out_loses_nothing,
        failures::a_page_fault_is_reported_long_before_the_deadline,
        failures::a_page_fault_is_reported_while_a_download_is_armed,
        failures::the_gpu_reopens_warm_and_after_a_power_cut,
        failures::wrong_options_are_named,
        link::is_awaited_as_long_as_the_caller_says,
        link::no_power_and_a_slow_cable_have_their_own_errors,
        link::opens_after_a_flaky_start_and_reports_it,
        link::the_supply_is_read_from_either_firmware,
        link::megabytes_survive_the_slow_path,
        link::an_access_outside_a_bar_is_refused,
        link::over_512_chunks_arrive_whole_when_fences_tear,
        link::payloads_may_land_late_and_hold_markers,
        memory::frames_run_on_every_chip_and_with_a_small_bar,
        memory::reused_memory_is_zeroed,
        memory::exhausted_vram_is_an_error_that_passes,
        memory::random_copies_agree_with_a_plain_vector,
        memory::the_timeline_rolls_over_unnoticed,
        memory::the_compute_ring_holds_back_a_host_that_never_waits,
        memory::the_copy_ring_is_lapped_by_one_submission,
        memory::launches_and_copies_alternate_in_one_submission,
        packets::equal_tinygrads_word_for_word,
        strictness::a_frame_keeps_every_safeguard,
        strictness::with_nothing_dropped_the_mock_is_content,
        strictness::without_the_barrier_between_launches,
        strictness::without_the_invalidation_between_launches,
        strictness::without_the_invalidation_after_an_upload,
        strictness::without_the_poll_for_an_uploads_marker,
        strictness::without_the_hdp_flush,
    ])
}
