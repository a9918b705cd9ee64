//! The driver's traffic against tinygrad's, recorded from its own mock.
//!
//! Every register read, write and pause must come in the same order, and every write with the same value,
//! once [`DIFFERENCES`] are applied to the recording.

use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use hcq_amdgpu::bus::{Bar, Bus};
use hcq_amdgpu::{BootOptions, Caching, Chip, FirmwareFolder, FirmwareSource, Gpu, QueueMemory, Start};
use hcq_mock::radeon::{Radeon, Step};
use hcq_test_support::{Outcome, firmware, rows};
use serde::Deserialize;

use crate::rig::{Access, mock, tap, tests};

tests! {
    each_chip: [registers_are_accessed_as_recorded, memory_is_written_as_recorded],
    once: [],
}

/// What we do otherwise than tinygrad in every boot, and why. Shutdown and recovery do not differ.
const DIFFERENCES: [(&str, Edit); 6] = [
    ("our boot memory is laid out differently, so we have a marker of our own", own_marker),
    ("page tables are written after any reset, which may lose VRAM", tables_after_reset),
    ("all mappings are made at once, so one invalidation of each hub does for five", one_invalidation),
    ("like Linux we wait for the RLC's boot-complete bit, which tinygrad tests inverted", wait_for_rlc),
    ("a warm boot marks the GPU as in use at once, in case it fails halfway", in_use_at_once),
    ("like tinygrad after this recording, we halt the engines before a reset", halt_before_reset),
];

type Edit = fn(&mut Vec<Row>, &Addresses);
type Addresses = HashMap<String, u32>;

#[expect(clippy::ptr_arg, reason = "other differences add and remove rows")]
fn own_marker(trace: &mut Vec<Row>, _: &Addresses) {
    let write = trace.iter().position(|row| row.is("write", "regSCRATCH_REG7")).unwrap();
    trace[write].value = u32::from_be_bytes(*b"hcq\x01");
}

fn tables_after_reset(trace: &mut Vec<Row>, _: &Addresses) {
    let start = trace.iter().position(|row| row.phase == "map_range").unwrap();
    let length = trace[start..].iter().take_while(|row| row.phase == "map_range").count();
    // The first two accesses are an HDP flush for the GC hub, which is skipped, and the next two repeat them.
    let invalidation: Vec<_> = trace.drain(start..start + length).skip(2).collect();
    let check = trace[start..].iter().take_while(|row| ["boot_state", "mode1_reset"].contains(&&*row.phase));
    let end = start + check.count();
    trace.splice(end..end, invalidation);
}

fn one_invalidation(trace: &mut Vec<Row>, _: &Addresses) {
    let end = trace.iter().position(|row| row.phase == "compute_queue").unwrap();
    let length = trace[..end].iter().rev().take_while(|row| row.phase == "map_range").count();
    trace.drain(end - length / 5 * 4..end);
}

fn wait_for_rlc(trace: &mut Vec<Row>, addresses: &Addresses) {
    let idle = trace.iter().position(|row| row.is("read", "regCP_STAT")).unwrap();
    trace.insert(idle + 1, Row::new("read", "regRLC_RLCS_BOOTLOAD_STATUS", 0, addresses));
}

fn in_use_at_once(trace: &mut Vec<Row>, addresses: &Addresses) {
    let is_fault_check = |row: &Row| row.phase == "boot_state" && row.name().contains("FAULT_STATUS");
    if let Some(check) = trace.iter().position(is_fault_check) {
        trace.insert(check + 1, Row::new("write", "regSCRATCH_REG6", 1, addresses));
    }
}

fn halt_before_reset(trace: &mut Vec<Row>, addresses: &Addresses) {
    const MEC: &str = "regCP_MEC_RS64_CNTL";
    const HALT: u32 = 1 << 30;
    let Some(reset) = trace.iter().position(|row| row.phase == "mode1_reset") else { return };
    // The recorded GPU keeps its registers through a reset, so the bit stays until the last write clears it.
    trace.iter_mut().filter(|row| row.is("write", MEC)).rev().skip(1).for_each(|row| row.value |= HALT);
    let sdma =
        trace.iter().map(Row::name).find(|name| ["regSDMA0_F32_CNTL", "regSDMA0_MCU_CNTL"].contains(name));
    let (read, write) = (
        |name| Row::new("read", name, 0, addresses),
        |name, value| Row::new("write", name, value, addresses),
    );
    let steps = [
        read("regRLC_RLCS_BOOTLOAD_STATUS"),
        write("regGRBM_GFX_CNTL", 4),
        read("regCP_HQD_ACTIVE"),
        write("regCP_HQD_DEQUEUE_REQUEST", 2),
        write("regSPI_COMPUTE_QUEUE_RESET", 1),
        read("regCP_HQD_ACTIVE"),
        write("regGRBM_GFX_CNTL", 0x104),
        read("regCP_HQD_ACTIVE"),
        write("regGRBM_GFX_CNTL", 0),
        read(MEC),
        write(MEC, HALT | 1 << 26),
        read(sdma.unwrap()),
        write(sdma.unwrap(), 1),
        Row { kind: "sleep".into(), ms: 100, ..Row::default() },
    ];
    trace.splice(reset..reset, steps);
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Row {
    phase: String,
    #[serde(rename = "type")]
    kind: String,
    name: Option<String>,
    #[serde(alias = "mock_addr")]
    addr: u32,
    value: u32,
    ms: u64,
    indirect: bool,
}

impl Row {
    fn new(kind: &str, name: &str, value: u32, addresses: &Addresses) -> Self {
        Self { kind: kind.into(), name: Some(name.into()), addr: addresses[name], value, ..Self::default() }
    }

    fn name(&self) -> &str {
        self.name.as_deref().unwrap_or_default()
    }

    fn is(&self, kind: &str, name: &str) -> bool {
        self.kind == kind && self.name() == name
    }

    /// What is read comes from a mock, on either side, and is not compared.
    fn agrees_with(&self, step: &Step) -> bool {
        match *step {
            Step::Read { address, .. } => self.kind == "read" && self.addr == address,
            Step::Write { address, value } => {
                self.kind == "write" && (self.addr, self.value) == (address, value)
            }
            Step::Pause(duration) => self.kind == "sleep" && Duration::from_millis(self.ms) == duration,
            Step::Packet { .. } => false,
        }
    }
}

/// A register trace as it crossed BAR5, where an indirect access shows only as its index and data.
fn recorded(name: &str, chip: Chip) -> Outcome<Vec<Row>> {
    let mut trace: Vec<Row> = rows(&format!("amd/{name}_regs_{chip}.jsonl"))?;
    trace.retain(|row| !row.indirect);
    if name.starts_with("boot") {
        let registers: Vec<Row> = rows(&format!("amd/registers_{chip}.jsonl"))?;
        let addresses = registers.iter().map(|row| (row.name().into(), row.addr)).collect();
        DIFFERENCES.iter().for_each(|(_, edit)| edit(&mut trace, &addresses));
    }
    Ok(trace)
}

fn assert_same(name: &str, trace: &[Row], steps: &[Step]) {
    for (index, (row, step)) in trace.iter().zip(steps).enumerate() {
        assert!(row.agrees_with(step), "{name}, step {index}: recorded {row:x?}, but we did {step:x?}");
    }
    assert_eq!(steps.len(), trace.len(), "{name} has another number of steps");
}

/// Starts both queues at the addresses in `trace`, and returns the steps of that alone.
fn start_recorded_queues(radeon: &Radeon, gpu: &mut Gpu, trace: &[Row]) -> Vec<Step> {
    let written = |name: &str| u64::from(trace.iter().find(|row| row.is("write", name)).unwrap().value);
    let wide =
        |name: &str, low: &str| written(&format!("reg{name}_HI")) << 32 | written(&format!("reg{name}{low}"));
    let compute = QueueMemory {
        ring: wide("CP_HQD_PQ_BASE", "") << 8,
        ring_size: 8 << 10,
        read_pointer: wide("CP_HQD_PQ_RPTR_REPORT_ADDR", ""),
        write_pointer: wide("CP_HQD_PQ_WPTR_POLL_ADDR", ""),
        start: 0,
    };
    let copy = QueueMemory {
        ring: wide("SDMA0_QUEUE0_RB_BASE", "") << 8,
        ring_size: 1 << 20,
        read_pointer: wide("SDMA0_QUEUE0_RB_RPTR_ADDR", "_LO"),
        write_pointer: wide("SDMA0_QUEUE0_RB_WPTR_POLL_ADDR", "_LO"),
        start: 0,
    };
    let end_of_pipe = wide("CP_HQD_EOP_BASE_ADDR", "") << 8;

    let (free, size) = (gpu.usable_vram().start, 2 << 20);
    gpu.map(compute.ring, free..free + size, Caching::Uncached).unwrap();
    gpu.map(end_of_pipe, free + size..free + size + Gpu::EOP_SIZE, Caching::Cached).unwrap();
    for pointer in [compute, copy].iter().flat_map(|queue| [queue.read_pointer, queue.write_pointer]) {
        gpu.bus().write(Bar::Vram, free + (pointer - compute.ring), &[0, 0]).unwrap();
    }
    logged(radeon, || {
        gpu.start_compute_queue(compute, end_of_pipe).unwrap();
        gpu.start_copy_queue(copy).unwrap();
    })
    .0
}

fn logged<T>(radeon: &Radeon, action: impl FnOnce() -> T) -> (Vec<Step>, T) {
    radeon.start_log();
    let result = action();
    (radeon.take_log(), result)
}

/// On tinygrad's mock the RSMU window leads nowhere, so its data register reads as it was last written.
fn recorded_bus(radeon: &Radeon, data: &Arc<AtomicU32>) -> Box<dyn Bus> {
    const RSMU_DATA: u64 = 4 * 21;
    let data = Arc::clone(data);
    tap(radeon, move |access| match access {
        Access::Write(Bar::Registers, RSMU_DATA, [word]) => data.store(*word, Relaxed),
        Access::Read(Bar::Registers, RSMU_DATA, [word]) => *word = data.load(Relaxed),
        _ => {}
    })
}

/// The traces were recorded in this order, from one GPU.
fn registers_are_accessed_as_recorded(chip: Chip) -> Outcome {
    let (radeon, files) = (mock(format!("{chip},traces")), FirmwareFolder(firmware()?.into()));
    let rsmu_data = Arc::default();
    let boot = |name, start| {
        let trace = recorded(name, chip)?;
        let bus = recorded_bus(&radeon, &rsmu_data);
        let (mut steps, mut gpu) =
            logged(&radeon, || Gpu::boot(bus, &files, BootOptions::default()).unwrap());
        steps.extend(start_recorded_queues(&radeon, &mut gpu, &trace));
        assert_same(name, &trace, &steps);
        assert_eq!(gpu.start(), start);
        Ok(gpu)
    };
    let mut gpu = boot("boot_cold", Start::Cold)?;
    assert_same("recover", &recorded("recover", chip)?, &logged(&radeon, || gpu.recover().unwrap()).0);
    assert_same("fini", &recorded("fini", chip)?, &logged(&radeon, || gpu.shutdown().unwrap()).0);
    drop(gpu);
    boot("boot_warm", Start::Warm)?;
    boot("boot_dirty", Start::Reset).map(drop)
}

#[derive(Deserialize)]
struct UsbRow {
    phase: String,
    #[serde(rename = "type")]
    kind: String,
    data: Option<String>,
    firmware: Option<Slice>,
}

#[derive(Deserialize)]
struct Slice {
    file: String,
    offset: usize,
    size: usize,
}

/// The firmware images, the security processor's commands, the queue descriptor and the flags in page tables.
fn memory_is_written_as_recorded(chip: Chip) -> Outcome {
    let (radeon, files) = (mock(format!("{chip},traces")), FirmwareFolder(firmware()?.into()));
    let (mut structures, mut entries) = (Vec::new(), Vec::new());
    let usb: Vec<UsbRow> = rows(&format!("amd/boot_cold_usb_{chip}.jsonl"))?;
    for row in usb.into_iter().filter(|row| row.kind == "bulk_out") {
        match (row.firmware, hex::decode(row.data.unwrap_or_default()).unwrap()) {
            (Some(Slice { file, offset, size }), _) => {
                structures.push([&files.read(&file).unwrap()[offset..][..size], &[0; 4]].concat());
            }
            (_, bytes) if row.phase == "map_range" && bytes.len() == 8 => entries.extend(bytes),
            (_, bytes) if is_structure(&bytes) => structures.push(bytes),
            _ => {}
        }
    }

    let (sender, sent) = mpsc::channel();
    let bus = tap(&radeon, move |access| match access {
        Access::Upload(bytes) => sender.send((true, bytes.to_vec())).unwrap(),
        Access::Write(Bar::Vram, _, words) => {
            let bytes: Vec<_> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
            sender.send((is_structure(&bytes), bytes)).unwrap();
        }
        _ => {}
    });
    let mut gpu = Gpu::boot(bus, &files, BootOptions::default()).unwrap();
    let (mut ours, others): (Vec<_>, Vec<_>) = sent.try_iter().partition(|write| write.0);
    start_recorded_queues(&radeon, &mut gpu, &recorded("boot_cold", chip)?);
    ours.extend(sent.try_iter().filter(|write| write.0));

    assert_eq!(ours.len(), structures.len());
    for (index, ((_, ours), theirs)) in ours.iter().zip(&structures).enumerate() {
        assert!(ours == theirs, "write {index}, of {} bytes, differs", theirs.len());
    }
    let tables: Vec<_> = others.into_iter().flat_map(|write| write.1).collect();
    assert_eq!(entry_flags(&tables), entry_flags(&entries));
    Ok(())
}

/// A ring frame, a command or a queue descriptor.
fn is_structure(bytes: &[u8]) -> bool {
    [64, 1024, 2048].contains(&bytes.len())
}

/// The kinds of entry in page tables, apart from their addresses and fragment sizes.
fn entry_flags(entries: &[u8]) -> BTreeSet<u64> {
    let flags = entries.as_chunks().0.iter().map(|&entry| u64::from_le_bytes(entry) & 0xFFFF_0000_0000_007F);
    flags.filter(|&flags| flags != 0).collect()
}
