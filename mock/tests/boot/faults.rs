//! The interrupt ring, and recovery.

use std::sync::{Arc, Mutex};

use hcq_amdgpu::bus::Bar;
use hcq_amdgpu::{Caching, Chip, Fault, Gpu, Start};
use hcq_mock::radeon::Radeon;
use hcq_test_support::Outcome;

use crate::memory::FREE;
use crate::rig::{Access, Engine, Queue, SPARE, addresses, boot, boot_tapped, exercise, mock, tests, wait};

tests! {
    each_chip: [a_page_fault_is_reported_and_recovered_from, a_fault_left_alone_makes_the_next_boot_reset],
    once: [
        boot_memory_and_unmapped_pages_are_out_of_reach,
        each_kind_of_interrupt_is_decoded,
        the_ring_wraps_and_overflows,
        a_hardware_error_outlasts_recovery,
        recovery_does_not_wait_for_a_hung_queue,
    ],
}

fn faulting(chip: Chip) -> Radeon {
    mock(format!("{chip},tolerate=page-fault"))
}

fn assert_store_faults(gpu: &mut Gpu, queue: &mut Queue, at: u64) {
    queue.store(gpu, at, 1).unwrap();
    wait(gpu, |gpu| Ok(gpu.may_have_fault()?.then_some(()))).unwrap();
    let fault = gpu.take_fault().unwrap().unwrap();
    assert!(matches!(fault, Fault::Page { address, write: true, .. } if address == at & !0xFFF), "{fault}");
    assert!(!gpu.may_have_fault().unwrap());
    assert_eq!(gpu.take_fault().unwrap(), None);
}

fn a_page_fault_is_reported_and_recovered_from(chip: Chip) -> Outcome {
    let radeon = faulting(chip);
    let mut gpu = boot(&radeon).unwrap();
    let [mut compute, mut copy] = exercise(&mut gpu).unwrap();
    assert_store_faults(&mut gpu, &mut compute, FREE + 0x1234);
    assert_store_faults(&mut gpu, &mut copy, FREE + 0x5678);
    gpu.recover().unwrap();
    gpu.reset_copy_engine().unwrap();
    exercise(&mut gpu).unwrap();
    gpu.shutdown().unwrap();
    drop(gpu);
    assert_eq!(boot(&radeon).unwrap().start(), Start::Warm);
    Ok(())
}

fn a_fault_left_alone_makes_the_next_boot_reset(chip: Chip) -> Outcome {
    let radeon = faulting(chip);
    let mut gpu = boot(&radeon).unwrap();
    let [mut compute, _] = exercise(&mut gpu).unwrap();
    compute.store(&mut gpu, FREE, 1).unwrap();
    wait(&mut gpu, |gpu| Ok(gpu.may_have_fault()?.then_some(()))).unwrap();
    gpu.shutdown().unwrap();
    drop(gpu);
    let mut gpu = boot(&radeon).unwrap();
    assert_eq!(gpu.start(), Start::Reset);
    exercise(&mut gpu).unwrap();
    Ok(())
}

fn boot_memory_and_unmapped_pages_are_out_of_reach() -> Outcome {
    let mut gpu = boot(&faulting(Chip::Gfx1201)).unwrap();
    let usable = gpu.usable_vram();
    gpu.map(FREE, SPARE..SPARE + 4096, Caching::Uncached).unwrap();
    Queue::start(&mut gpu, Engine::Compute).unwrap().reach(&mut gpu, FREE, SPARE).unwrap();
    gpu.unmap(FREE).unwrap();
    for address in [FREE, Gpu::CACHED_VRAM + usable.start - 4, Gpu::UNCACHED_VRAM + usable.end] {
        gpu.recover().unwrap();
        let mut queue = Queue::start(&mut gpu, Engine::Compute).unwrap();
        assert_store_faults(&mut gpu, &mut queue, address);
    }
    Ok(())
}

/// A GPU whose registers can be made to read as the test likes, for states that the mock never enters.
struct Staged {
    gpu: Gpu,
    radeon: Radeon,
    overrides: Arc<Mutex<Vec<(u64, u32)>>>,
}

impl Staged {
    const RING: u64 = 0x3000;
    const RING_SIZE: u32 = 256 << 10;

    fn new() -> Self {
        let (radeon, overrides) = (mock("gfx1200"), Arc::new(Mutex::new(Vec::new())));
        let shared = Arc::clone(&overrides);
        let gpu = boot_tapped(&radeon, move |access| {
            if let Access::Read(Bar::Registers, at, [word]) = access {
                *word = shared
                    .lock()
                    .unwrap()
                    .iter()
                    .rfind(|known: &&(_, _)| known.0 == at)
                    .map_or(*word, |known| known.1);
            }
        });
        Self { gpu: gpu.unwrap(), radeon, overrides }
    }

    fn show(&self, name: &str, value: u32) {
        self.overrides.lock().unwrap().push((4 * u64::from(addresses(Chip::Gfx1200)[name]), value));
    }

    /// Puts entries into the ring from byte `start` on, and returns where they end.
    fn raise(&mut self, start: u32, entries: &[[u32; 8]]) -> u32 {
        let end = entries.iter().fold(start, |at, entry| {
            self.gpu.bus().write(Bar::Vram, Self::RING + u64::from(at), entry).unwrap();
            (at + 32) % Self::RING_SIZE
        });
        self.show("IH_RB_RPTR", start);
        self.show("IH_RB_WPTR", end);
        end
    }
}

fn entry(client: u32, source: u32, [first, second]: [u32; 2]) -> [u32; 8] {
    [source << 8 | client, 0, 0, 0, first, second, 0, 0]
}

const END_OF_PIPE: [u32; 8] = [181 << 8 | 0x14, 0, 0, 0, 0, 0, 0, 0];

fn each_kind_of_interrupt_is_decoded() -> Outcome {
    let shader_error = |kind: u32| entry(0x0A, 239, [kind << 21, 2 << 6]);
    let cases = [
        (END_OF_PIPE, None),
        (entry(0x0A, 49, [0; 2]), None),
        (entry(0x0A, 239, [1 << 21, 1 << 6]), None),
        (shader_error(1), Some(Fault::IllegalInstruction)),
        (shader_error(2), Some(Fault::MemoryViolation)),
        (shader_error(3), Some(Fault::Hardware)),
        (entry(0x14, 183, [0; 2]), Some(Fault::BadPacket)),
        (entry(0x0A, 55, [0; 2]), Some(Fault::CopyEngineHung)),
        (entry(0x12, 0, [5, 6]), Some(Fault::Unexpected { client: 0x12, source_id: 0, data: [5, 6, 0, 0] })),
    ];
    let mut staged = Staged::new();
    for (entry, expected) in cases {
        staged.raise(0, &[END_OF_PIPE, entry]);
        assert_eq!(staged.gpu.take_fault().unwrap(), expected, "{entry:x?}");
    }
    Ok(())
}

fn the_ring_wraps_and_overflows() -> Outcome {
    let mut staged = Staged::new();
    let mut entries = vec![END_OF_PIPE; 200];
    entries.push(entry(0x14, 183, [0; 2]));
    staged.raise(Staged::RING_SIZE - 100 * 32, &entries);
    assert_eq!(staged.gpu.take_fault().unwrap(), Some(Fault::BadPacket));

    staged.raise(64, &vec![END_OF_PIPE; Staged::RING_SIZE as usize / 32]);
    staged.show("IH_RB_WPTR", 64 | 1);
    assert_eq!(staged.gpu.take_fault().unwrap(), Some(Fault::Overflow));
    Ok(())
}

fn a_hardware_error_outlasts_recovery() -> Outcome {
    let mut staged = Staged::new();
    staged.show("BIF_BX0_BIF_DOORBELL_INT_CNTL", 1 << 2);
    assert_eq!(staged.gpu.take_fault().unwrap(), Some(Fault::Hardware));
    staged.show("BIF_BX0_BIF_DOORBELL_INT_CNTL", 0);
    staged.gpu.recover().unwrap();
    staged.gpu.shutdown().unwrap();
    drop(staged.gpu);
    assert_eq!(boot(&staged.radeon).unwrap().start(), Start::Reset);
    Ok(())
}

fn recovery_does_not_wait_for_a_hung_queue() -> Outcome {
    let mut staged = Staged::new();
    exercise(&mut staged.gpu).unwrap();
    staged.show("CP_HQD_ACTIVE", 1);
    staged.gpu.recover().unwrap();
    Queue::start(&mut staged.gpu, Engine::Compute)
        .unwrap()
        .reach(&mut staged.gpu, Gpu::UNCACHED_VRAM + SPARE, SPARE)
        .unwrap();

    // A shutdown cannot vouch for such a queue.
    assert!(staged.gpu.shutdown().unwrap_err().to_string().contains("the compute queue to stop"));
    drop(staged.gpu);
    assert_eq!(boot(&staged.radeon).unwrap().start(), Start::Reset);
    Ok(())
}
