//! The bridge's rules: its requests, PCIe, and the unsafe ways to save transfers.

use hcq_mock::Rule;
use hcq_mock::radeon::Engine::{Compute, Copy};
use hcq_mock::radeon::rules::*;
use hcq_mock::radeon::{Connection, Radeon};
use hcq_test_support::Trial;
use hcq_usb::{Transfer, Transport, TransportError};

use crate::rig::{
    DATA, Fallible, Rig, SECOND, SIGNAL, assert_objects, breach, bridge, pm4, sdma, test, uncached,
};

const VRAM: u64 = 0x8_0000_0000;
const GPU_CONFIG: u64 = 4 << 24;
const MARKER: u32 = 0x5151_5151;
type Sent = Result<(), TransportError>;

pub fn all() -> Vec<Trial> {
    let mut trials = requests();
    trials.extend(dma());
    trials.push(test("bridge::a_safe_round_trip_passes_under_every_schedule", round_trips));
    trials.push(test("bridge::counts_transfers_and_bytes_by_path", counts));
    trials
}

fn body(address: u64, word: u32) -> Vec<u8> {
    [address.to_le_bytes().as_slice(), &word.to_le_bytes()].concat()
}

fn f0(value: u16, mode: u16, data: &[u8]) -> Transfer<'_> {
    Transfer::ControlOut { request: 0xF0, value, index: mode, data }
}

fn f2(sectors: u16, slots: u16) -> Transfer<'static> {
    Transfer::ControlOut { request: 0xF2, value: sectors, index: slots, data: &[] }
}

fn configure_then_write(link: &mut Connection, address: u64, word: u32) -> Sent {
    link.transfer(&mut [f0(0xF45, 0, &body(address, word)), f0(0xF60, 0, &body(VRAM, 0))], SECOND)
}

fn requests() -> Vec<Trial> {
    let raw = |name: &str, rule: Rule, words: &'static str, misuse: fn(&mut Connection) -> Sent| {
        test(&format!("{rule}::{name}"), move || {
            let radeon = Radeon::new("gfx1200").unwrap();
            bridge(&radeon).unwrap();
            let error = misuse(&mut radeon.connect()).unwrap_err();
            assert_objects(&radeon, rule, words);
            assert!(error.to_string().contains(words));
        })
    };
    vec![
        raw("unannounced_bulk", BRIDGE_PROTOCOL, "bulk OUT of 4", |link| {
            link.transfer(&mut [Transfer::BulkOut(&[0; 4])], SECOND)
        }),
        raw("too_few_slots", BRIDGE_PROTOCOL, "16896 bytes", |link| link.transfer(&mut [f2(33, 0)], SECOND)),
        raw("partial_word", BRIDGE_PROTOCOL, "enables 0x3", |link| {
            link.transfer(&mut [f0(0x360, 1, &body(VRAM, 1))], SECOND)
        }),
        raw("two_streams_in_a_batch", F0_BEHIND_BULK, "transfer 2", |link| {
            let start = body(VRAM, 1);
            link.transfer(
                &mut [f0(0xF60, 1, &start), Transfer::BulkOut(&[0; 4]), f0(0xF60, 1, &start)],
                SECOND,
            )
        }),
        raw("two_uploads_in_a_batch", F2_BEHIND_BULK, "transfer 2", |link| {
            link.transfer(&mut [f2(1, 0), Transfer::BulkOut(&[0; 512]), f2(1, 16)], SECOND)
        }),
        raw("four_megabytes_in_a_second", STREAM_TIMEOUT, "4000000 bytes", |link| {
            let start = body(VRAM, 1_000_000);
            link.transfer(&mut [f0(0xF60, 1, &start), Transfer::BulkOut(&vec![0; 4_000_000])], SECOND)
        }),
        raw("closed_window", PCIE_ROUTING, "port on bus 2", |link| {
            configure_then_write(link, 2 << 24 | 0x2C, 0)
        }),
        raw("no_memory_decode", PCIE_ROUTING, "bus 4", |link| {
            configure_then_write(link, GPU_CONFIG | 0x04, 0)
        }),
        raw("moved_bar", PCIE_ROUTING, "no BAR", |link| configure_then_write(link, GPU_CONFIG | 0x14, 0x80)),
        raw("l1_allowed", LINK_POWER_SAVING, "ASPM", |link| configure_then_write(link, GPU_CONFIG | 0x74, 2)),
    ]
}

fn send_marked(rig: &mut Rig, fill: u8) -> Fallible {
    rig.bus().upload(0, &[[fill; 1020].as_slice(), &MARKER.to_le_bytes()].concat())
}

/// Packets that wait for an upload, copy it to [`DATA`], clear its marker and fence.
fn take_marked(rig: &Rig, fence: u32) -> Vec<u32> {
    let (staging, marker) = (rig.windows.staging, rig.windows.staging + 1020);
    let copy = sdma::copy(uncached(DATA), staging, 1020);
    [sdma::poll(marker, MARKER), copy, sdma::fence(marker, 0), sdma::fence(rig.windows.fence, fence)].concat()
}

fn give_back(rig: &Rig) -> Vec<u32> {
    [sdma::copy(rig.windows.staging, uncached(DATA), 512), sdma::fence(rig.windows.download_trigger, 0)]
        .concat()
}

fn await_fence(rig: &mut Rig, value: u8) -> Fallible {
    for _ in 0..10_000 {
        if rig.bus().read_fence()? == value {
            return Ok(());
        }
    }
    panic!("fence {value} never came")
}

fn download(rig: &mut Rig) -> Fallible<[u8; 512]> {
    let mut bytes = [0; 512];
    assert!(rig.bus().download(&mut bytes, 10 * SECOND)?);
    Ok(bytes)
}

fn dma() -> Vec<Trial> {
    vec![
        breach("before_the_gpu_looks", "", EARLY_TURN, "has not read", |rig| {
            send_marked(rig, 1)?;
            rig.bus().arm_download(512)
        }),
        breach("fence_unread", "prompt", EARLY_TURN, "read no fence", |rig| {
            send_marked(rig, 1)?;
            rig.submit(Copy, &[&take_marked(rig, 1)])?;
            rig.bus().arm_download(512)
        }),
        breach("never_armed", "", EARLY_TRIGGER, "none is armed", |rig| rig.run(Copy, &[&give_back(rig)])),
        breach("race_that_the_host_wins", "late=1", EARLY_TRIGGER, "could run from", |rig| {
            rig.submit(Copy, &[&give_back(rig)])?;
            rig.bus().arm_download(512)?;
            download(rig).map(drop)
        }),
        breach("copy_without_a_poll", "landing", UNLANDED_UPLOAD, "0x0", |rig| {
            send_marked(rig, 1)?;
            rig.run(Copy, &[&sdma::copy(uncached(DATA), rig.windows.staging, 4)])
        }),
        breach("signal_beside_the_fence", "", BRIDGE_WINDOW, "0x820810", |rig| {
            rig.run(Copy, &[&sdma::fence(rig.windows.fence + 16, 1)])
        }),
        breach("without_bus_master", "", PCIE_ROUTING, "no bus master", |rig| {
            rig.bus().set_bus_master(false)?;
            rig.run(Copy, &[&sdma::fence(rig.windows.fence, 1)])
        }),
        breach("fence_from_compute", "", COMPUTE_ON_BRIDGE, "bridge's memory", |rig| {
            rig.run(Compute, &[&pm4::release(rig.windows.fence, 1)])
        }),
        breach("wait_for_the_next_frame", "", LEFT_POLLING, "compute queue", |rig| {
            rig.submit(Compute, &[&pm4::wait(uncached(SIGNAL), 1)])
        }),
        breach("poll_for_the_next_upload", "", LEFT_POLLING, "before the last download", |rig| {
            rig.bus().arm_download(512)?;
            rig.submit(Copy, &[&give_back(rig), &take_marked(rig, 1)])?;
            download(rig)?;
            send_marked(rig, 1)
        }),
    ]
}

fn round_trips() {
    for options in ["", "late=1", "late=2,torn", "prompt,landing", "small-bar,slow"] {
        let rig = &mut Rig::new(&format!("gfx1100,{options}"));
        for round in 1..=3 {
            send_marked(rig, round).unwrap();
            rig.submit(Copy, &[&take_marked(rig, round.into())]).unwrap();
            await_fence(rig, round).unwrap();
            rig.bus().arm_download(512).unwrap();
            rig.submit(Copy, &[&give_back(rig)]).unwrap();
            assert_eq!(download(rig).unwrap(), [round; 512], "{options}");
            rig.radeon.between_frames().unwrap();
        }
    }
}

fn counts() {
    let rig = &mut Rig::new("gfx1201");
    let before = rig.radeon.counts();
    rig.write(DATA, &[1; 25]).unwrap();
    rig.bus().read(hcq_amdgpu::bus::Bar::Vram, DATA, &mut [0; 3]).unwrap();
    rig.bus().upload(0, &[0; 2048]).unwrap();
    let after = rig.radeon.counts();
    assert_eq!(after.transfers - before.transfers, 6);
    assert_eq!(after.stream_bytes_out - before.stream_bytes_out, 100);
    assert_eq!(after.stream_bytes_in - before.stream_bytes_in, 12);
    assert_eq!(after.dma_bytes_out - before.dma_bytes_out, 2048);
}
