//! Page tables, as the mock's hubs walk them.

use hcq_amdgpu::{Caching, Chip, Error, Gpu, MapError, QueueMemory};
use hcq_test_support::Outcome;

use crate::rig::{Engine, Queue, SPARE, boot, exercise, failure, mock, tests};

tests! {
    each_chip: [all_usable_vram_is_mapped_twice, random_mappings_lead_where_they_should],
    once: [bad_mappings_are_refused_and_change_nothing, bad_queue_memory_is_refused],
}

/// Virtual addresses that boot leaves free.
pub const FREE: u64 = 0x4000_0000_0000;
const PAGE: u64 = 4096;

fn all_usable_vram_is_mapped_twice(chip: Chip) -> Outcome {
    let mut gpu = boot(&mock(chip)).unwrap();
    let mut queue = Queue::start(&mut gpu, Engine::Copy).unwrap();
    let end = gpu.usable_vram().end;
    for offset in [SPARE, (1 << 30) - 4, 1 << 30, (5 << 30) + 12_345_676, end - (2 << 20), end - 4] {
        for view in [Gpu::CACHED_VRAM, Gpu::UNCACHED_VRAM] {
            queue.reach(&mut gpu, view + offset, offset).unwrap();
        }
    }
    Ok(())
}

/// Each round replaces one of four neighbouring mappings, so that tables are shared, freed and used again.
fn random_mappings_lead_where_they_should(chip: Chip) -> Outcome {
    let mut gpu = boot(&mock(chip)).unwrap();
    let mut queue = Queue::start(&mut gpu, Engine::Copy).unwrap();
    let mut random = fastrand::Rng::with_seed(7);
    let mut mapped = [None; 4];
    for _ in 0..60 {
        let slot = random.usize(..mapped.len());
        if let Some((address, _, _)) = mapped[slot].take() {
            gpu.unmap(address).unwrap();
        }
        // Addresses that agree up to a large page let the driver use such pages.
        let (unit, most) = random.choice([(PAGE, 5 << 20), (2 << 20, 1 << 30), (1 << 30, 3 << 30)]).unwrap();
        let shift = PAGE * random.u64(..1000);
        let address = FREE + slot as u64 * (8 << 30) + unit * random.u64(..3) + shift;
        let (offset, size) = ((1 << 30) + unit * random.u64(..3) + shift, PAGE * random.u64(1..most / PAGE));
        gpu.map(address, offset..offset + size, Caching::Uncached).unwrap();
        mapped[slot] = Some((address, offset, size));

        let (address, offset, size) = random.choice(mapped.iter().flatten().collect::<Vec<_>>()).unwrap();
        for within in [0, 4 * random.u64(..size / 4), size - 4] {
            queue.reach(&mut gpu, address + within, offset + within).unwrap();
        }
    }
    Ok(())
}

fn bad_mappings_are_refused_and_change_nothing() -> Outcome {
    let mut gpu = boot(&mock("gfx1200")).unwrap();
    let (usable, page) = (gpu.usable_vram(), SPARE..SPARE + PAGE);
    gpu.map(FREE, SPARE..SPARE + 2 * PAGE, Caching::Uncached).unwrap();
    let mut refusal = |address, vram| match failure(gpu.map(address, vram, Caching::Cached)) {
        Error::Map(error) => error,
        other => panic!("{other}"),
    };
    let elsewhere = FREE + (1 << 40);
    let bad_ranges = [
        (elsewhere + 1, page.clone()),
        (elsewhere, SPARE..SPARE + 1),
        (elsewhere, SPARE..SPARE),
        (elsewhere, page.end..page.start),
        (elsewhere, 0..PAGE),
        (elsewhere, usable.end..usable.end + PAGE),
        (0, page.clone()),
        (!(PAGE - 1), page.clone()),
    ];
    for (address, memory) in bad_ranges {
        assert_eq!(refusal(address, memory.clone()), MapError::BadRange { address, memory });
    }
    for (address, memory) in [(FREE + PAGE, page), (FREE - PAGE, SPARE..SPARE + 9 * PAGE)] {
        assert_eq!(refusal(address, memory), MapError::Overlap { address, existing: FREE });
    }
    // Out of step by a page, all of VRAM needs more tables than there is room for.
    assert_eq!(refusal(elsewhere + PAGE, usable.clone()), MapError::TablesExhausted(elsewhere + PAGE));
    for address in [FREE + PAGE, elsewhere + PAGE, Gpu::CACHED_VRAM + usable.start, gpu.windows().staging] {
        assert!(matches!(gpu.unmap(address), Err(Error::Map(MapError::NotMapped(_)))));
    }

    gpu.map(elsewhere + PAGE, SPARE..SPARE + PAGE, Caching::Uncached).unwrap();
    let [_, mut queue] = exercise(&mut gpu).unwrap();
    queue.reach(&mut gpu, FREE + PAGE, SPARE + PAGE).unwrap();
    queue.reach(&mut gpu, elsewhere + PAGE, SPARE).unwrap();
    Ok(())
}

fn bad_queue_memory_is_refused() -> Outcome {
    let mut gpu = boot(&mock("gfx1200")).unwrap();
    let ring = Gpu::UNCACHED_VRAM + SPARE;
    let good = QueueMemory {
        ring,
        ring_size: PAGE,
        read_pointer: ring + PAGE,
        write_pointer: ring + PAGE + 8,
        start: 0,
    };
    let bad = [
        QueueMemory { ring: ring + 4, ..good },
        QueueMemory { start: 4, ..good },
        QueueMemory { ring_size: 0, ..good },
        QueueMemory { ring_size: 3 * PAGE, ..good },
        QueueMemory { ring_size: 1 << 40, ..good },
        QueueMemory { write_pointer: ring + PAGE + 4, ..good },
    ];
    for memory in bad {
        assert!(matches!(gpu.start_copy_queue(memory), Err(Error::QueueMemory(_))));
        assert!(matches!(gpu.start_compute_queue(memory, ring + 2 * PAGE), Err(Error::QueueMemory(_))));
    }
    assert!(matches!(gpu.start_compute_queue(good, ring + 2 * PAGE + 8), Err(Error::QueueMemory(_))));
    exercise(&mut gpu).unwrap();
    Ok(())
}
