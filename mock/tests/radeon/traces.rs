//! Replays the USB traffic that tinygrad's driver was recorded to send, and compares what comes back.

use std::time::Duration;

use hcq_amdgpu::{Chip, FirmwareFolder, FirmwareSource};
use hcq_mock::radeon::{Connection, Radeon};
use hcq_test_support::{Outcome, Trial, firmware, rows, trial};
use hcq_usb::{Transfer, Transport};
use serde::Deserialize;

use crate::rig::SECOND;

/// A chunk of an upload is this much payload and a marker.
const CHUNK: usize = 0x4_0000 - 4;
const DISCOVERY_TABLE_SIZE: usize = 10 << 10;

pub fn all() -> Vec<Trial> {
    let life =
        |chip: Chip| trial(format!("traces::boot_recover_close_and_boot_again_{chip}"), move || life(chip));
    Chip::ALL.map(life).into_iter().chain([trial("traces::copies", copies)]).collect()
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct Event {
    i: usize,
    phase: String,
    r#type: String,
    request: u8,
    value: u16,
    index: u16,
    length: usize,
    ms: f64,
    data: Option<String>,
    firmware: Option<Slice>,
    tail: Option<String>,
    size: usize,
}

#[derive(Deserialize)]
struct Slice {
    file: String,
    offset: usize,
    size: usize,
}

fn life(chip: Chip) -> Outcome {
    let radeon = Radeon::new(&format!("{chip},traces")).unwrap();
    let mut first = radeon.connect();
    for name in ["boot_cold", "recover", "fini"] {
        replay(&mut first, &format!("{name}_usb_{chip}"))?;
    }
    replay(&mut radeon.connect(), &format!("boot_warm_usb_{chip}"))
}

fn copies() -> Outcome {
    let radeon = Radeon::new("gfx1201,traces,landing").unwrap();
    let mut connection = radeon.connect();
    replay(&mut connection, "boot_cold_usb_gfx1201")?;
    let boot = radeon.counts();
    replay(&mut connection, "copy_usb_gfx1201")?;
    let counts = radeon.counts();
    assert_eq!(counts.dma_bytes_in, 4096 + 600_064);
    assert_eq!(counts.dma_bytes_out - boot.dma_bytes_out, (512 << 10) + 512 + 4608 + 600_064);
    assert_eq!(counts.doorbells, 6);
    Ok(())
}

fn replay(connection: &mut Connection, name: &str) -> Outcome {
    let folder = FirmwareFolder(firmware()?.into());
    // The bytes of the buffer that the current case of a copy has yet to move.
    let mut buffer = 0..0;
    let mut of_config_space = false;
    for event in rows::<Event>(&format!("amd/{name}.jsonl"))? {
        let Event { request, value, index, length, .. } = event;
        let mut expected = event.data.as_ref().map_or(Vec::new(), |data| hex::decode(data).unwrap());
        if let Some(Slice { file, offset, size }) = &event.firmware {
            expected = folder.read(file).unwrap()[*offset..][..*size].to_vec();
        } else if event.tail.is_some() {
            let payload = if event.r#type == "bulk_out" { CHUNK } else { length };
            expected = buffer.by_ref().take(payload).map(|position: usize| (position % 251) as u8).collect();
        }
        expected.resize(length, 0);
        if let Some(tail) = &event.tail {
            expected[length - 16..].copy_from_slice(&hex::decode(tail).unwrap());
        }
        // The rest of a last sector is whatever the SRAM held.
        let compared = if event.tail.is_some() && buffer.is_empty() { length - 512 } else { length };
        let mut found = vec![0; length];
        let transfer = match event.r#type.as_str() {
            "control_out" => Transfer::ControlOut { request, value, index, data: &expected },
            "control_in" => Transfer::ControlIn { request, value, index, data: &mut found },
            "bulk_out" => Transfer::BulkOut(&expected),
            "bulk_in" => Transfer::BulkIn(&mut found),
            other => {
                match other {
                    "sleep" => connection.pause(Duration::from_secs_f64(event.ms / 1000.0)),
                    "case" => buffer = 0..event.size,
                    _ => assert_eq!(other, "wait_async"),
                }
                continue;
            }
        };
        let place = format!("{name}, event {} of {}", event.i, event.phase);
        connection.transfer(&mut [transfer], SECOND).unwrap_or_else(|error| panic!("{place}: {error}"));
        if event.r#type == "control_out" {
            of_config_space = request == 0xF0 && index == 0;
        }
        // The mock's configuration space and discovery table say the same in more words.
        if event.r#type.ends_with("_in") && !of_config_space && length != DISCOVERY_TABLE_SIZE {
            assert!(found[..compared] == expected[..compared], "{place}: {:x?}", &found[..length.min(16)]);
        }
    }
    Ok(())
}
