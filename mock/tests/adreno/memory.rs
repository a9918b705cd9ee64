//! Allocations, imports, the processor's cache, and lifetimes.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::ptr::NonNull;

use hcq_kgsl::{CacheMode, CacheOp, Command, Device, Error, Memory};
use hcq_test_support::{Outcome, Trial, trials};
use memmap2::MmapMut;
use tempfile::NamedTempFile;

use crate::spy::Spy;
use crate::{TIMEOUT, assert_mentions, contents, copy, filled, run, submit};

const SIZE: usize = 8192;

pub fn trials() -> Vec<Trial> {
    trials![
        only_cached_modes_need_a_sync,
        imports_need_a_sync_but_no_ioctl,
        a_store_keeps_what_the_gpu_wrote_beside_it,
        many_ranges_share_an_ioctl,
        other_kernels_work_too,
        memory_that_is_dropped_outlasts_its_work,
        command_memory_is_reused_but_never_early,
        exhausted_memory_is_an_error,
        ranges_outside_are_refused,
        bad_imports_are_refused_before_any_ioctl,
        a_file_that_is_no_dma_buf_is_refused,
    ]
}

fn sync(device: &Device, op: CacheOp, memory: &Memory) {
    device.sync(op, [(memory, 0..memory.size())]).unwrap();
}

/// Sends bytes each way. Says, for each, whether they arrived even before the sync.
fn arrives_unsynced(device: &Device, memory: &Memory) -> [bool; 2] {
    let other = filled(device, &[9; SIZE]);
    memory.write(0, &[1; SIZE]).unwrap();
    run(device, &[copy(&other, memory)]).unwrap();
    let up = contents(&other) == [1; SIZE];
    sync(device, CacheOp::Clean, memory);
    run(device, &[copy(&other, memory)]).unwrap();
    assert_eq!(contents(&other), [1; SIZE]);

    other.write(0, &[2; SIZE]).unwrap();
    run(device, &[copy(memory, &other)]).unwrap();
    let down = contents(memory) != [1; SIZE];
    sync(device, CacheOp::Invalidate, memory);
    assert_eq!(contents(memory), [2; SIZE]);
    [up, down]
}

fn only_cached_modes_need_a_sync() -> Outcome {
    use CacheMode::*;
    let (_, device) = Spy::open("late=1");
    for (mode, cached) in [(WriteCombine, false), (Uncached, false), (WriteThrough, true), (WriteBack, true)]
    {
        let memory = device.allocate(SIZE, mode).unwrap();
        assert_eq!(contents(&memory), [0; SIZE]);
        assert_eq!(arrives_unsynced(&device, &memory), [!cached; 2], "{mode:?}");
        let before = device.ioctls();
        sync(&device, CacheOp::Clean, &memory);
        assert_eq!(device.ioctls() - before, u64::from(cached));
    }
    Ok(())
}

fn imports_need_a_sync_but_no_ioctl() -> Outcome {
    let (mut pages, file) = (MmapMut::map_anon(SIZE).unwrap(), tempfile::tempfile().unwrap());
    file.set_len(SIZE as u64).unwrap();
    let (spy, device) = Spy::open("late=1");
    // SAFETY: the pages outlive the import, and are not touched meanwhile.
    let host = unsafe { device.import_host(NonNull::from(&mut *pages)) }.unwrap();
    for memory in [host, device.import_dma_buf(file.try_clone().unwrap()).unwrap()] {
        assert_eq!(arrives_unsynced(&device, &memory), [false; 2]);
        let before = device.ioctls();
        sync(&device, CacheOp::Flush, &memory);
        assert_eq!(device.ioctls(), before);
    }
    let mut stored = [0; SIZE];
    file.read_exact_at(&mut stored, 0).unwrap();
    assert!(stored == [2; SIZE] && *pages == stored);
    drop(device);
    assert_eq!(spy.mock.statistics().objects, 0);
    Ok(())
}

fn a_store_keeps_what_the_gpu_wrote_beside_it() -> Outcome {
    let (_, device) = Spy::open("");
    let (cached, other) = (device.allocate(200, CacheMode::WriteBack).unwrap(), filled(&device, &[1; 200]));
    run(&device, &[copy(&cached, &other)]).unwrap();
    cached.write(10, &[2; 130]).unwrap();
    device.sync(CacheOp::Clean, [(&cached, 10..140)]).unwrap();
    run(&device, &[copy(&other, &cached)]).unwrap();
    assert_eq!(contents(&other), [&[1; 10][..], &[2; 130], &[1; 60]].concat());
    Ok(())
}

fn many_ranges_share_an_ioctl() -> Outcome {
    let (_, device) = Spy::open("");
    let (cached, other) =
        (device.allocate(130 * 64, CacheMode::WriteBack).unwrap(), filled(&device, &[0; 130 * 64]));
    cached.write(0, &[1; 130 * 64]).unwrap();
    let before = device.ioctls();
    device.sync(CacheOp::Clean, (0..129).map(|line| (&cached, 64 * line..64 * (line + 1)))).unwrap();
    assert_eq!(device.ioctls() - before, 2);
    run(&device, &[copy(&other, &cached)]).unwrap();
    assert_eq!(contents(&other), [&[1; 129 * 64][..], &[0; 64]].concat());
    Ok(())
}

/// One adds a guard page to `mmapsize`, and one does not give the GPU the process's addresses.
fn other_kernels_work_too() -> Outcome {
    for description in ["a630,guard_page", "a630,no_cpu_map"] {
        let device =
            Device::open(hcq_mock::adreno::Adreno::new(description).unwrap(), Default::default()).unwrap();
        assert_eq!(
            arrives_unsynced(&device, &device.allocate(SIZE, CacheMode::WriteBack).unwrap()),
            [false; 2]
        );
    }
    Ok(())
}

fn memory_that_is_dropped_outlasts_its_work() -> Outcome {
    let mut pages = MmapMut::map_anon(SIZE).unwrap();
    let (spy, device) = Spy::open("late=1");
    let [source, target] = [1, 0].map(|byte| filled(&device, &[byte; SIZE]));
    // SAFETY: the pages outlive the device, and are not touched again.
    let between = unsafe { device.import_host(NonNull::from(&mut *pages)) }.unwrap();
    let mark =
        submit(&device, &[copy(&between, &source), Command::Barrier, copy(&target, &between)]).unwrap();
    let alive = spy.mock.statistics().objects;
    drop((source, between));
    assert_eq!(spy.mock.statistics().objects, alive);
    device.wait(mark, TIMEOUT).unwrap();
    assert_eq!((contents(&target), spy.mock.statistics().objects), (vec![1; SIZE], alive - 2));
    Ok(())
}

fn command_memory_is_reused_but_never_early() -> Outcome {
    let (spy, device) = Spy::open("late=1");
    let words = filled(&device, &[0; 4000]);
    let at_start = spy.mock.statistics().allocated;
    for index in 0..1000 {
        submit(&device, &[Command::Signal { address: words.address() + 4 * u64::from(index), value: index }])
            .unwrap();
    }
    device.wait(device.submitted(), TIMEOUT).unwrap();
    assert_eq!(contents(&words), Vec::from_iter((0..1000u32).flat_map(u32::to_le_bytes)));
    assert!(spy.mock.statistics().allocated - at_start <= 128 << 10);
    Ok(())
}

fn exhausted_memory_is_an_error() -> Outcome {
    let (_, device) = Spy::open("memory=2");
    for size in [2 << 20, Memory::MAX_SIZE + 1, usize::MAX] {
        assert_eq!(device.allocate(size, CacheMode::default()).unwrap_err(), Error::OutOfMemory(size));
    }
    assert_eq!(device.allocate(1 << 20, CacheMode::default()).unwrap().size(), 1 << 20);
    Ok(())
}

fn ranges_outside_are_refused() -> Outcome {
    let (_, device) = Spy::open("");
    let memory = device.allocate(10, CacheMode::WriteBack).unwrap();
    assert_mentions(memory.write(8, &[0; 3]).unwrap_err(), "3 bytes at offset 8 do not fit in memory of 10");
    assert_mentions(memory.read(usize::MAX, &mut [0]).unwrap_err(), "do not fit");
    assert_mentions(device.sync(CacheOp::Clean, [(&memory, 0..11)]).unwrap_err(), "11 bytes at offset 0");
    Ok(())
}

fn bad_imports_are_refused_before_any_ioctl() -> Outcome {
    let (writable, readable) =
        (MmapMut::map_anon(SIZE).unwrap(), MmapMut::map_anon(SIZE).unwrap().make_read_only().unwrap());
    let (spy, device) = Spy::open("");
    spy.take_calls();
    let [writable, readable] = [&*writable, &*readable].map(|bytes| bytes.as_ptr().addr());
    for (start, length, reason) in [
        (writable + 64, 4096, "multiples of 4096"),
        (writable, 100, "multiples of 4096"),
        (writable, 0, "not zero"),
        (readable, SIZE, "read-only"),
        (4096, 4096, "nothing is mapped at 0x1000"),
    ] {
        let bytes =
            NonNull::slice_from_raw_parts(NonNull::without_provenance(start.try_into().unwrap()), length);
        // SAFETY: none of these is accepted.
        let message = unsafe { device.import_host(bytes) }.unwrap_err().to_string();
        assert!(
            message.contains(&format!("{length} bytes at {start:#x}")) && message.contains(reason),
            "{message}"
        );
    }
    let file = NamedTempFile::new().unwrap();
    assert_mentions(
        device.import_dma_buf(File::open(file.path()).unwrap()).unwrap_err(),
        "not open for reading and writing",
    );
    assert_eq!(spy.take_calls(), []);
    Ok(())
}

fn a_file_that_is_no_dma_buf_is_refused() -> Outcome {
    let (_, device) = Spy::open("");
    assert_mentions(device.import_dma_buf(tempfile::tempfile().unwrap()).unwrap_err(), "is not a dma-buf");
    assert_eq!(run(&device, &[]), Ok(()));
    Ok(())
}
