//! The Radeon behind a USB bridge.
//!
//! The driver runs all work in the order of submission, on one timeline, so `after` is always met. The bridge
//! does one thing at a time, so one lock covers it, waits included.

mod error;
mod memory;
mod open;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use hcq_amdgpu::code::Signature;
use hcq_amdgpu::queue::{Batch, BatchBuilder, Command, Library, Program, Queues};
use parking_lot::{Mutex, MutexGuard};

use self::memory::{Memory, address, fetch, host_side};
#[cfg(feature = "mock")]
pub(crate) use self::open::open_mock;
#[cfg(feature = "amd")]
pub(crate) use self::open::{list, open};
use super::host_side::HostSide;
use super::{Argument, Backend, Engine, Handle, Mark, Op, Placement, Region, Reuse, Submission};
use crate::pages::Pages;
use crate::{Counters, DeviceInfo, Error, Kernel, Param, Result, Telemetry};

struct Amd {
    queues: Mutex<Queues>,
    /// What the queues knew to be complete when they were last unlocked.
    completed: AtomicU64,
    traffic: Arc<hcq_usb::Counters>,
    usb_megabits: u32,
    timeout: Duration,
    info: DeviceInfo,
    #[cfg(feature = "mock")]
    mock: Option<hcq_mock::radeon::Radeon>,
}

impl Amd {
    /// Runs `step`, which may wait for the GPU for as long as there is from now to `deadline`.
    fn drive<T>(
        &self,
        deadline: Instant,
        step: impl FnOnce(&mut Queues) -> hcq_amdgpu::Result<T>,
    ) -> Result<T> {
        let patience = deadline.saturating_duration_since(Instant::now());
        let mut queues = self.lock_within(patience)?;
        queues.set_patience(patience);
        self.run(queues, step)
    }

    fn lock(&self) -> Result<MutexGuard<'_, Queues>> {
        self.lock_within(self.timeout)
    }

    fn lock_within(&self, after: Duration) -> Result<MutexGuard<'_, Queues>> {
        let busy = || Error::Timeout { what: "another thread to leave the bridge".into(), after };
        self.queues.try_lock_for(after).ok_or_else(busy)
    }

    fn run<T>(
        &self,
        mut queues: MutexGuard<'_, Queues>,
        step: impl FnOnce(&mut Queues) -> hcq_amdgpu::Result<T>,
    ) -> Result<T> {
        let outcome = step(&mut queues);
        self.completed.store(queues.completed(), Ordering::Release);
        outcome.map_err(error::translate)
    }
}

impl Backend for Amd {
    fn describe(&self) -> DeviceInfo {
        self.info.clone()
    }

    fn counters(&self) -> Counters {
        let (usb_transfers, usb_polls) = (self.traffic.transfers(), self.traffic.repeated_polls());
        Counters { usb_transfers, usb_polls, ..Counters::default() }
    }

    #[cfg(feature = "mock")]
    fn costs(&self) -> Option<hcq_mock::Costs> {
        self.mock.as_ref().map(|mock| mock.costs())
    }

    fn telemetry(&self, limit: Duration) -> Result<Option<Telemetry>> {
        let (health, gpu) = self.run(self.lock_within(limit)?, |queues| queues.measure(limit))?;
        Ok(Some(Telemetry {
            hotspot_celsius: gpu.map(|gpu| gpu.hotspot_celsius.into()),
            memory_celsius: gpu.map(|gpu| gpu.memory_celsius.into()),
            watts: gpu.map(|gpu| gpu.watts.into()),
            watts_limit: gpu.map(|gpu| gpu.watts_limit),
            graphics_mhz: gpu.map(|gpu| gpu.graphics_mhz),
            memory_mhz: gpu.map(|gpu| gpu.memory_mhz),
            load_percent: gpu.map(|gpu| gpu.load_percent.into()),
            fan_rpm: gpu.map(|gpu| gpu.fan_rpm.into()),
            supply_millivolts: health.supply.map(|supply| supply.0.into()),
            supply_milliamperes: health.supply.map(|supply| supply.1.into()),
            pcie_link_up: health.link_up,
            usb_megabits: self.usb_megabits,
            usb_errors: self.traffic.errors(),
        }))
    }

    fn allocate(&self, size: u64, placement: Placement) -> Result<Handle> {
        let block = self.run(self.lock()?, |queues| queues.allocate(size))?;
        let host = (placement == Placement::Host).then(|| HostSide::zeroed(size)).transpose()?;
        Ok(Handle::new(Memory::new(block, host)))
    }

    fn import(&self, pages: &Arc<Pages>) -> Result<Handle> {
        let block = self.run(self.lock()?, |queues| queues.allocate(pages.size() as u64))?;
        Ok(Handle::new(Memory::new(block, Some(HostSide::Shared(pages.clone())))))
    }

    fn load_code(&self, code: &[u8]) -> Result<Handle> {
        self.run(self.lock()?, |queues| queues.load(code)).map(Handle::new)
    }

    fn load_program(&self, code: &Handle, kernel: &Kernel) -> Result<Handle> {
        let (mut size, mut pointers) = (0u32, Vec::new());
        for param in &kernel.params {
            match param {
                Param::Buffer(_) => {
                    pointers.push(size.next_multiple_of(8));
                    size = size.next_multiple_of(8) + 8;
                }
                Param::Scalar => size += 4,
                _ => return Err(kernel.unsupported(*param, "a Radeon")),
            }
        }
        let (name, workgroup) = (&kernel.entry, kernel.workgroup);
        let signature = Signature { name, workgroup, arguments_size: size, pointers: &pointers };
        let library: &Arc<Library> = code.get();
        self.run(self.lock()?, |queues| queues.program(library, signature)).map(Handle::new)
    }

    fn encode(&self, _: Engine, _: Reuse, ops: &[Op]) -> Result<Handle> {
        let (mut commands, mut arguments) = (BatchBuilder::with_capacity(ops.len()), Vec::new());
        for op in ops {
            commands.push(command(op, &mut arguments));
        }
        let batch = self.run(self.lock()?, |queues| queues.encode(commands))?;
        Ok(Handle::new(Encoded { batch, arguments }))
    }

    fn update(&self, batch: &mut Handle, ops: &[Op], index: usize) -> Result<()> {
        let Encoded { batch, arguments } = batch.get_mut();
        batch.update(index, command(&ops[index], arguments));
        Ok(())
    }

    fn submit(&self, work: Submission<'_>, deadline: Instant) -> Result<Mark> {
        self.drive(deadline, |queues| {
            // A download in flight locks a host side to fill it, so it must not arrive under the lock below.
            queues.collect()?;
            for region in work.flushes {
                host_side(region).send(region, |bytes| queues.write(address(region), bytes))?;
            }
            let batch = work.batch.map(|handle| &mut handle.get_mut::<Encoded>().batch);
            queues.submit(batch, work.invalidations.iter().map(fetch)).map(mark)
        })
    }

    fn wait(&self, mark: Mark, deadline: Instant) -> Result<bool> {
        let Some(queues) = self.queues.try_lock_until(deadline) else {
            return Ok(self.reached().covers(mark));
        };
        self.run(queues, |queues| queues.wait(mark.0[0], deadline.saturating_duration_since(Instant::now())))
    }

    fn reached(&self) -> Mark {
        mark(self.completed.load(Ordering::Acquire))
    }

    fn upload(&self, target: &Region, bytes: &[u8], after: Mark, deadline: Instant) -> Result<Mark> {
        self.drive(deadline, |queues| queues.write(address(target), bytes))?;
        if target.allocation.placement == Placement::Host {
            self.store(target, bytes)?;
        }
        // Whatever takes the memory over comes after this write, so it need not stay alive for it.
        Ok(after)
    }

    fn download(&self, source: &Region, bytes: &mut [u8], _: Mark, deadline: Instant) -> Result<()> {
        self.drive(deadline, |queues| queues.read(address(source), bytes))
    }

    fn store(&self, target: &Region, bytes: &[u8]) -> Result<()> {
        host_side(target).store(target.offset as usize, bytes);
        Ok(())
    }

    fn load(&self, source: &Region, bytes: &mut [u8]) -> Result<()> {
        host_side(source).load(source.offset as usize, bytes);
        Ok(())
    }
}

/// A batch, and room for the arguments of one launch, so that an update allocates nothing.
struct Encoded {
    batch: Batch,
    arguments: Vec<u32>,
}

fn mark(value: u64) -> Mark {
    Mark([value, 0])
}

fn command<'a>(op: &'a Op, words: &'a mut Vec<u32>) -> Command<'a> {
    match op {
        Op::Exec(exec) => {
            words.clear();
            for argument in &exec.arguments {
                match argument {
                    Argument::Scalar(value) => words.push(*value),
                    Argument::Memory(region) => {
                        words.resize(words.len().next_multiple_of(2), 0);
                        words.extend(hcq_amdgpu::halves(address(region)));
                    }
                }
            }
            let program: &Program = exec.program.handle.get();
            Command::Launch { program, groups: exec.groups, arguments: words }
        }
        Op::Copy { target, source } => {
            Command::Copy { to: address(target), from: address(source), len: source.size }
        }
        Op::Timestamp(target) => Command::Timestamp { address: address(target) },
        Op::Barrier => Command::Barrier,
        Op::MemoryBarrier => Command::MemoryBarrier,
    }
}
