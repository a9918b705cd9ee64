//! Feeds the parser that `HCQ_FUZZ` names. A panic, a hang or a large allocation is a finding.
#![no_main]

use std::collections::VecDeque;
use std::io;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::Duration;

use base64::Engine;
use hcq::{Recording, Target};
use hcq_amdgpu::bus::{Bar, Bus, BusError, Windows};
use hcq_amdgpu::code::CodeObject;
use hcq_amdgpu::{BootOptions, Chip, FirmwareSource, Gpu};
use hcq_kgsl::shader;
use hcq_mock::radeon::Radeon;
use hcq_model::Options;
use hcq_usb::{Bridge, LinkOptions, Transfer, Transport, TransportError};

static PARSER: LazyLock<String> =
    LazyLock::new(|| std::env::var("HCQ_FUZZ").expect("HCQ_FUZZ names a parser"));
static FOLDER: LazyLock<tempfile::TempDir> = LazyLock::new(|| tempfile::tempdir().unwrap());

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| match PARSER.as_str() {
    "recording" => recording(bytes),
    "thneed" => [Target::OpenCl, Target::A630]
        .into_iter()
        .for_each(|target| _ = hcq_model::recording(file(bytes), target, &Options::default())),
    "onnx" => _ = hcq_model::compile_bytes(bytes, Target::WebGpu, &Options::default()),
    "slices" =>
        _ = hcq_model::output_slices(
            &[("output_slices".into(), base64::prelude::BASE64_STANDARD.encode(bytes))].into(),
            2580
        ),
    "code-object" =>
        [Chip::Gfx1100, Chip::Gfx1200].into_iter().for_each(|chip| _ = CodeObject::parse(bytes, chip)),
    "container" => _ = (shader::read(bytes), shader::read_opencl(bytes, "kernel", |index| index % 3 == 2)),
    "firmware" => boot(&[], bytes),
    "discovery" => boot(bytes, &[]),
    "replies" => {
        _ = Bridge::open(
            Box::new(Replies(bytes.iter().copied().collect())),
            LinkOptions { wait: Duration::ZERO, ..LinkOptions::default() },
        );
        hcq_model::camera::visionipc::fuzz(bytes, file(bytes));
    }
    other => panic!("there is no parser {other}"),
});

fn file(bytes: &[u8]) -> PathBuf {
    let path = FOLDER.path().join("input");
    std::fs::write(&path, bytes).map(|()| path).unwrap()
}

/// The header gets its checksum, or nothing behind that would be reached.
fn recording(bytes: &[u8]) {
    let mut bytes = bytes.to_vec();
    if let Some(length) =
        bytes.get(12..16).map(|length| u32::from_le_bytes(length.try_into().unwrap()) as usize)
        && let Some(digest) = bytes.get(48..48 + length).map(blake3::hash)
    {
        bytes[16..48].copy_from_slice(digest.as_bytes());
    }
    let (streamed, loaded) = (Recording::read_from(&bytes[..]), Recording::load(file(&bytes)));
    if let (Ok(streamed), Ok(loaded)) = (streamed, loaded) {
        assert!(streamed == loaded);
    }
}

static VALID: LazyLock<(Vec<u8>, Vec<(String, Vec<u8>)>)> = LazyLock::new(|| {
    let (radeon, mut table) = (Radeon::new("gfx1200").unwrap(), vec![0; 10 << 10]);
    radeon.read_vram((16 << 30) - (64 << 10), &mut table);
    (table, radeon.firmware().files())
});

/// Boots with the valid table and firmware, after flipping their first bits, until the first write.
fn boot(table: &[u8], firmware: &[u8]) {
    _ = Gpu::boot(
        Box::new(Card(flipped(&VALID.0, table))),
        &Files(firmware.to_vec()),
        BootOptions::default(),
    );
}

fn flipped(valid: &[u8], flips: &[u8]) -> Vec<u8> {
    let mut bytes = valid.to_vec();
    bytes.iter_mut().zip(flips).for_each(|(byte, flip)| *byte ^= flip);
    bytes
}

/// The first byte picks the file to change.
struct Files(Vec<u8>);

impl FirmwareSource for Files {
    fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        let (chosen, flips) = self.0.split_first().ok_or(io::ErrorKind::NotFound)?;
        let number = VALID.1.iter().position(|file| file.0 == name).ok_or(io::ErrorKind::NotFound)?;
        Ok(flipped(
            &VALID.1[number].1,
            if usize::from(*chosen) % VALID.1.len() == number { flips } else { &[] },
        ))
    }
}

struct Card(Vec<u8>);

fn refused<T>() -> Result<T, BusError> {
    Err(BusError("it only has a table".into()))
}

impl Bus for Card {
    fn bar_size(&self, _: Bar) -> u64 {
        16 << 30
    }
    fn read(&mut self, bar: Bar, offset: u64, words: &mut [u32]) -> Result<(), BusError> {
        match (bar, offset, words) {
            (Bar::Registers, 0x378C, [mebibytes]) => *mebibytes = 16 << 10,
            (Bar::Vram, _, words) => words
                .iter_mut()
                .zip(self.0.as_chunks().0)
                .for_each(|(word, bytes)| *word = u32::from_le_bytes(*bytes)),
            (_, _, words) => words.fill(0),
        }
        Ok(())
    }
    fn write(&mut self, _: Bar, _: u64, _: &[u32]) -> Result<(), BusError> {
        refused()
    }
    fn set_bus_master(&mut self, _: bool) -> Result<(), BusError> {
        refused()
    }
    fn pause(&mut self, _: Duration) {}
    fn repeat_poll(&mut self) {}
    fn windows(&self) -> Windows {
        Windows { staging: 0x20_0000, fence: 0x82_0800, download_trigger: 0x82_200C }
    }
    fn upload(&mut self, _: usize, _: &[u8]) -> Result<(), BusError> {
        refused()
    }
    fn arm_download(&mut self, _: usize) -> Result<(), BusError> {
        refused()
    }
    fn download(&mut self, _: &mut [u8], _: Duration) -> Result<bool, BusError> {
        refused()
    }
    fn read_fence(&mut self) -> Result<u8, BusError> {
        refused()
    }
    fn write_fence(&mut self, _: u8) -> Result<(), BusError> {
        refused()
    }
}

/// A bridge whose replies are the input.
struct Replies(VecDeque<u8>);

impl Transport for Replies {
    fn transfer(&mut self, transfers: &mut [Transfer<'_>], _: Duration) -> Result<(), TransportError> {
        transfers.iter_mut().try_for_each(|transfer| match transfer {
            Transfer::ControlIn { data, .. } | Transfer::BulkIn(data) => {
                io::Read::read_exact(&mut self.0, data).map_err(|_| TransportError::Unplugged)
            }
            _ => Ok(()),
        })
    }

    fn pause(&mut self, _: Duration) {}

    fn link_speed(&self) -> u32 {
        10_000
    }
}
