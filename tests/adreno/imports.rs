//! Memory that the processor caches: host buffers, dma-bufs and the caller's own pages.

use std::os::unix::fs::FileExt;
use std::ptr::NonNull;

use hcq::conformance::kernels;
use hcq::mock::CountingAllocator;
use hcq::{Buffer, Error, SharedMemory, Signal, Slot, args};
use hcq_test_support::{Outcome, Trial, trials};
use memmap2::MmapMut;

use crate::{open, words};

pub fn trials() -> Vec<Trial> {
    trials![
        rotating_camera_buffers_are_never_stale_and_take_nothing_more,
        host_pages_are_current_once_a_signal_is_reached,
        an_invalidation_by_itself_follows_running_work,
        a_read_keeps_stores_that_were_not_flushed,
        a_refused_import_leaves_the_device_usable,
    ]
}

/// Files stand in for the camera's dma-bufs, and writes to them for another process's stores.
fn rotating_camera_buffers_are_never_stale_and_take_nothing_more() -> Outcome {
    let device = open("late=1");
    let camera = [(); 18].map(|()| {
        let file = tempfile::tempfile().unwrap();
        file.set_len(4096).unwrap();
        let buffer = device.import(&SharedMemory::open(&file).unwrap()).unwrap();
        (file, buffer)
    });
    let (program, result) =
        (device.program(&kernels::add_scalar(device.target())).unwrap(), device.host_buffer(256).unwrap());
    let (flushed, source) = (Slot::new(camera[0].1.clone()), Slot::new(Buffer::clone(&camera[0].1)));
    let (done, value, mut queue) = (Signal::new(0), Slot::new(0), device.queue());
    queue.flush(&flushed).exec(&program, [1; 3], args![&result, &source, 1u32]).invalidate(&result);
    let (mut bound, mut seen) = (queue.signal(&done, &value).bind().unwrap(), words(0));
    for (frame, (file, buffer)) in (1..=10_000).zip(camera.iter().cycle()) {
        file.write_all_at(&words(frame), 0).unwrap();
        let (counters, allocated) = (device.counters(), CountingAllocator::count());
        bound.set(&flushed, buffer.clone()).unwrap().set(&source, Buffer::clone(buffer)).unwrap();
        bound.set(&value, frame.into()).unwrap().submit().unwrap();
        done.wait(frame.into()).unwrap();
        result.load(0, &mut seen).unwrap();
        assert!(
            frame == 1
                || (device.counters() - counters).ioctls <= 3 && CountingAllocator::count() == allocated
        );
        assert_eq!(seen, words(frame + 1));
    }
    Ok(())
}

fn host_pages_are_current_once_a_signal_is_reached() -> Outcome {
    let mut pages = MmapMut::map_anon(4096).unwrap();
    let (device, done, bytes) = (open("late=1"), Signal::new(0), NonNull::from(&mut *pages));
    // SAFETY: the pages outlive the device, and are reached only through the pointer.
    let imported = unsafe { device.import_host(bytes) }.unwrap();
    let source = device.buffer_with(&[5; 4096]).unwrap();
    device.queue().copy(&imported, &source).invalidate(&imported).signal(&done, 1).submit().unwrap();
    while done.value().unwrap() == 0 {
        std::thread::yield_now();
    }
    // SAFETY: the pages are mapped, and the GPU has finished with them.
    assert_eq!(unsafe { bytes.cast::<[u8; 4096]>().read() }, [5; 4096]);
    Ok(())
}

fn an_invalidation_by_itself_follows_running_work() -> Outcome {
    for finished in [false, true] {
        let (device, done, mut seen) = (open("late=1"), Signal::new(0), words(0));
        let (host, source, mut queue) =
            (device.host_buffer(256).unwrap(), device.buffer_with(&words(8)).unwrap(), device.queue());
        queue.copy(&host, &source).submit().unwrap();
        if finished {
            device.synchronize().unwrap();
            host.load(0, &mut seen).unwrap();
            assert_eq!(seen, words(0));
        }
        queue.invalidate(&host).signal(&done, 1).submit().unwrap();
        done.wait(1).and_then(|()| host.load(0, &mut seen)).unwrap();
        assert_eq!(seen, words(8));
    }
    Ok(())
}

fn a_read_keeps_stores_that_were_not_flushed() -> Outcome {
    let (host, mut seen) = (open("").host_buffer(256).unwrap(), words(0));
    host.store(0, &words(3)).unwrap();
    host.to_vec().and_then(|_| host.load(0, &mut seen)).unwrap();
    assert_eq!(seen, words(3));
    Ok(())
}

fn a_refused_import_leaves_the_device_usable() -> Outcome {
    let (device, pages) = (open(""), MmapMut::map_anon(4096).unwrap().make_read_only().unwrap());
    // SAFETY: read-only pages are not accepted.
    let read_only = unsafe { device.import_host(NonNull::from(&*pages)) };
    for refused in [read_only.map(drop), SharedMemory::open(tempfile::tempfile().unwrap()).map(drop)] {
        assert!(matches!(refused, Err(Error::Invalid(_))), "{refused:?}");
    }
    assert_eq!(device.buffer_with(&[1]).unwrap().to_vec().unwrap(), [1]);
    Ok(())
}
