//! The mock kernel's checks, limits and errors, at the level of system calls.

use std::thread;
use std::time::Duration;

use hcq_kgsl::a6xx::{CP_NOP, CP_WAIT_REG_MEM};
use hcq_kgsl::{Errno, System, abi, type7_header};
use hcq_mock::adreno::{Adreno, rules};
use hcq_test_support::{Outcome, Trial, trials};
use memmap2::MmapMut;
use zerocopy::IntoBytes;

use crate::assert_mentions;
use crate::raw::{Area, CPU_MAP, INTOLERANT, Raw, TOLERANT, pointer};

const NOP: &[u32] = &[type7_header(CP_NOP, 0)];
const BAD: &[u32] = &[0];

pub fn trials() -> Vec<Trial> {
    trials![
        options_are_checked,
        the_number_alone_picks_the_handler,
        contexts_need_their_flags_and_are_limited,
        allocations_are_checked_and_their_flags_filtered,
        a_mapping_needs_the_right_length_and_holds_the_object,
        host_imports_are_checked,
        syncs_are_limited,
        submissions_are_checked,
        a_timeout_of_zero_means_forever,
        a_full_queue_blocks_the_next_submission,
        a_context_destroyed_in_mid_wait_is_reported,
        fault_tolerance_skips_work_until_the_fourth_fault,
        the_watchdog_ends_a_long_wait_on_a_tolerant_context,
        the_late_schedule_runs_only_what_is_awaited,
    ]
}

/// Submits a wait for the first word of a new area.
fn blocked(raw: &Raw, context: u32) -> (Area, u32) {
    let gate = raw.area(4096, 0);
    let [low, high] = [gate.address as u32, (gate.address >> 32) as u32];
    let timestamp =
        raw.submit(context, &[type7_header(CP_WAIT_REG_MEM, 6), 0x15, low, high, 1, !0, 32]).unwrap();
    (gate, timestamp)
}

fn open(options: &str, flags: u32) -> (Raw, u32) {
    let raw = Raw::new(options);
    let context = raw.context(flags).unwrap();
    (raw, context)
}

/// Checks that a call is still blocked after a while, frees it, and gives its result.
fn blocks_until<T: Send>(call: impl FnOnce() -> T + Send, free: impl FnOnce()) -> T {
    thread::scope(|scope| {
        let caller = scope.spawn(call);
        thread::sleep(Duration::from_millis(100));
        assert!(!caller.is_finished());
        free();
        caller.join().unwrap()
    })
}

fn options_are_checked() -> Outcome {
    for (description, reason) in [
        ("a640", "there is no mock \"a640\""),
        ("a630,unplug=1", "no option \"unplug\"; its options are late, tolerate, chip"),
        ("a630,lose=0", "a whole number from 1 up"),
        ("a630,address=0x123", "the address of a page"),
        ("a630,tolerate=everything", "missing-barrier"),
    ] {
        assert_mentions(Adreno::new(description).unwrap_err(), reason);
    }
    Ok(())
}

fn the_number_alone_picks_the_handler() -> Outcome {
    let raw = Raw::new("");
    let call = |request, mut argument: [u32; 2]| {
        // SAFETY: the argument holds no pointer.
        (unsafe { raw.0.ioctl(request, argument.as_mut_bytes()) }, argument)
    };
    assert_eq!(call(0xc008_7713, [TOLERANT, 9]), (Ok(()), [TOLERANT | 0x8000, 1]));
    assert_eq!(call(0xc008_0913, [0, 9]), (Err(Errno::EINVAL), [0, 9]));
    assert_eq!(call(0xc008_09f0, [0, 9]).0, Err(Errno::ENOTTY));
    Ok(())
}

fn contexts_need_their_flags_and_are_limited() -> Outcome {
    let raw = Raw::new("");
    assert_eq!([0x2, 0x10].map(|flags| raw.context(flags)), [Err(Errno::EINVAL); 2]);
    assert_eq!((0..300).map_while(|_| raw.context(TOLERANT).ok()).count(), 200);
    Ok(())
}

fn allocations_are_checked_and_their_flags_filtered() -> Outcome {
    let raw = Raw::new("memory=1");
    assert_eq!([0, 1 << 32].map(|size| raw.allocate(size, 0)), [Err(Errno::EINVAL); 2]);
    assert_eq!(raw.allocate(2 << 20, 0), Err(Errno::ENOMEM));
    let (write_through, write_back, io_coherent) = (2 << 26, 3 << 26, 1 << 31);
    let granted = raw.allocate(1, write_through | io_coherent).unwrap();
    assert_eq!((granted.size, granted.flags), (4096, write_back));
    assert_eq!((raw.free(granted.id), raw.free(granted.id)), (Ok(()), Err(Errno::EINVAL)));
    Ok(())
}

fn a_mapping_needs_the_right_length_and_holds_the_object() -> Outcome {
    let raw = Raw::new("guard_page");
    let abi::ObjectAlloc { id, mmapsize, .. } = raw.allocate(4096, CPU_MAP).unwrap();
    assert_eq!((mmapsize, raw.info(id).unwrap().gpuaddr), (8192, 0));
    assert_eq!(raw.map(id, 4096), Err(Errno::ERANGE));
    let bytes = raw.map(id, 8192).unwrap();
    let address = raw.info(id).unwrap().gpuaddr;
    assert!(address == bytes.addr().get() as u64 && raw.0.has_mapped(bytes.addr().get()));
    assert_eq!(raw.map(id, 8192), Err(Errno::EBUSY));
    assert_eq!((raw.free(id), raw.free(id), raw.0.statistics().objects), (Ok(()), Err(Errno::EBUSY), 1));
    raw.unmap(Area { id, address, bytes });
    assert_eq!(raw.0.statistics().objects, 0);
    Ok(())
}

fn host_imports_are_checked() -> Outcome {
    let (writable, readable) =
        (MmapMut::map_anon(8192).unwrap(), MmapMut::map_anon(4096).unwrap().make_read_only().unwrap());
    let raw = Raw::new("");
    let import = |hostptr, len, flags| {
        let memory = abi::MapUserMemory {
            hostptr,
            len,
            flags,
            memtype: abi::USER_MEM_TYPE_ADDR,
            ..Default::default()
        };
        raw.call(abi::MAP_USER_MEM, memory).map(|memory| memory.gpuaddr)
    };
    let (writable, readable) = (pointer(&*writable), pointer(&*readable));
    assert_eq!([import(writable + 64, 4096, 0), import(writable, 100, 0)], [Err(Errno::EINVAL); 2]);
    assert_eq!(
        [import(readable, 4096, 0), import(raw.area(4096, CPU_MAP).address, 4096, 0)],
        [Err(Errno::EFAULT); 2]
    );
    assert!(import(readable, 4096, abi::MemoryFlags::GPUREADONLY.bits()).is_ok());
    let gpuaddr = import(writable, 8192, 0).unwrap();
    assert_ne!(gpuaddr, writable);
    let free = || raw.call(abi::SHAREDMEM_FREE, abi::AddressFree { gpuaddr }).map(drop);
    assert_eq!((free(), free()), (Ok(()), Err(Errno::EINVAL)));
    Ok(())
}

fn syncs_are_limited() -> Outcome {
    let raw = Raw::new("");
    let sync = |id, length, count| {
        let records = [abi::SyncRange { offset: 0, length, id, op: abi::GPUMEM_CACHE_RANGE | 1 }; 129];
        raw.call(abi::GPUOBJ_SYNC, abi::ObjectSync { objs: pointer(&records), obj_len: 24, count }).map(drop)
    };
    let id = raw.area(4096, 3 << 26).id;
    assert_eq!([sync(id, 4096, 128), sync(99, 4096, 1)], [Ok(()); 2]);
    assert_eq!([sync(id, 1, 0), sync(id, 1, 129)], [Err(Errno::EINVAL); 2]);
    assert_eq!(sync(id, 4097, 1), Err(Errno::ERANGE));
    Ok(())
}

fn submissions_are_checked() -> Outcome {
    let (raw, context) = open("", INTOLERANT);
    let Area { address, .. } = raw.area(8 << 20, 0);
    for (context, address, size) in [
        (9, address, 4),
        (context, address, 0),
        (context, address, 4 << 20),
        (context, 4096, 4),
        (context, address + (8 << 20) - 4, 8),
    ] {
        assert_eq!(
            raw.command(context, address, size, 0),
            Err(Errno::EINVAL),
            "{size} bytes at {address:#x}"
        );
    }
    assert_eq!(raw.wait(context, 1, 10), Err(Errno::EINVAL));
    assert_eq!([raw.submit(context, NOP), raw.submit(context, NOP)], [Ok(1), Ok(2)]);

    let own_timestamps = raw.context(INTOLERANT | abi::ContextFlags::USER_GENERATED_TS.bits()).unwrap();
    let area = raw.area(4, 0);
    area.write(area.address, NOP);
    let outcomes = [7, 7, 9].map(|timestamp| raw.command(own_timestamps, area.address, 4, timestamp));
    assert_eq!(outcomes, [Ok(7), Err(Errno::ERANGE), Ok(9)]);
    Ok(())
}

fn a_timeout_of_zero_means_forever() -> Outcome {
    let (raw, context) = open("", INTOLERANT);
    for forever in [0, 1 << 31] {
        let (gate, timestamp) = blocked(&raw, context);
        assert_eq!(raw.wait(context, timestamp, 1), Err(Errno::ETIMEDOUT));
        assert_eq!(
            blocks_until(|| raw.wait(context, timestamp, forever), || gate.write(gate.address, &1)),
            Ok(())
        );
    }
    Ok(())
}

fn a_full_queue_blocks_the_next_submission() -> Outcome {
    let (raw, context) = open("", INTOLERANT);
    let (gate, _) = blocked(&raw, context);
    (0..50).for_each(|_| _ = raw.submit(context, NOP).unwrap());
    assert_eq!(blocks_until(|| raw.submit(context, NOP), || gate.write(gate.address, &1)), Ok(52));
    Ok(())
}

fn a_context_destroyed_in_mid_wait_is_reported() -> Outcome {
    let (raw, drawctxt_id) = open("", INTOLERANT);
    let (_, timestamp) = blocked(&raw, drawctxt_id);
    let calls = raw.0.statistics().ioctls;
    let destroy = || {
        while raw.0.statistics().ioctls == calls {
            thread::yield_now();
        }
        raw.call(abi::DRAWCTXT_DESTROY, abi::ContextDestroy { drawctxt_id }).unwrap();
    };
    assert_eq!(blocks_until(|| raw.wait(drawctxt_id, timestamp, 0), destroy), Err(Errno::ENOENT));
    assert_eq!(raw.wait(drawctxt_id, timestamp, 0), Err(Errno::EINVAL));
    Ok(())
}

fn fault_tolerance_skips_work_until_the_fourth_fault() -> Outcome {
    let (raw, context) = open("", TOLERANT);
    let outcomes = [BAD, NOP, BAD, BAD, BAD, NOP].map(|words| raw.run(context, words).err());
    let (recovered, lost) = (Some(Errno::EPROTO), Some(Errno::EDEADLK));
    assert_eq!(outcomes, [recovered, None, recovered, recovered, lost, lost]);
    assert_eq!(raw.0.complaints().first().unwrap().rule, rules::BAD_PACKET);

    let status = || {
        let mut word = context;
        let value = std::ptr::from_mut(&mut word).expose_provenance() as u64;
        let property = abi::Property { type_: abi::PROP_GPU_RESET_STAT, value, sizebytes: 4, _pad: 0 };
        raw.call(abi::DEVICE_GETPROPERTY, property).map(|_| word)
    };
    assert_eq!(
        [status(), status()],
        [Ok(abi::CTX_STAT_GUILTY_CONTEXT_RESET_EXT), Ok(abi::CTX_STAT_NO_ERROR)]
    );
    Ok(())
}

fn the_watchdog_ends_a_long_wait_on_a_tolerant_context() -> Outcome {
    let (raw, context) = open("", TOLERANT);
    assert_eq!(raw.wait(context, blocked(&raw, context).1, 60_000), Err(Errno::EPROTO));
    Ok(())
}

fn the_late_schedule_runs_only_what_is_awaited() -> Outcome {
    let (raw, context) = open("late=1", INTOLERANT);
    let first = raw.submit(context, NOP).unwrap();
    let second = raw.submit(context, BAD).unwrap();
    assert_eq!(raw.wait(context, first, 0), Ok(()));
    thread::sleep(Duration::from_millis(20));
    assert_eq!(raw.0.complaints().first(), None);
    assert_eq!(raw.wait(context, second, 0), Err(Errno::EDEADLK));
    Ok(())
}
