//! Gives a recording's buffers their memory, in a few large allocations.

use std::ops::Range;

use super::Watch;
use super::packing::{Item, Packing, pack};
use super::upload::Uploader;
use crate::recording::Role;
use crate::{Access, Buffer, Command, Device, Recording, Result, Span};

/// Large allocations are the first to fail when memory is short.
const ARENA_SIZE: u64 = 256 << 20;

/// The memory of each of a recording's buffers.
pub(super) struct Memory {
    buffers: Vec<Option<Buffer>>,
    /// The allocations that hold the outputs.
    pub(super) outputs: Vec<Buffer>,
    pub(super) scratch_size: u64,
    pub(super) live_size: u64,
}

impl Memory {
    pub(super) fn new(
        devices: &[&Device],
        recording: &Recording,
        watch: &Watch,
        given: Vec<(usize, Buffer)>,
    ) -> Result<Self> {
        let mut memory = Self {
            buffers: vec![None; recording.buffers.len()],
            outputs: Vec::new(),
            scratch_size: 0,
            live_size: 0,
        };
        given.into_iter().for_each(|(index, buffer)| memory.buffers[index] = Some(buffer));
        let lives = lives(recording);
        let mut changes = vec![0; recording.commands.len() + 2];
        for (index, storage) in recording.with_role(Role::Scratch) {
            changes[lives[index].start] += storage.size as i64;
            changes[lives[index].end] -= storage.size as i64;
        }
        changes.into_iter().fold(0, |live, change| {
            memory.live_size = memory.live_size.max((live + change) as u64);
            live + change
        });
        let total =
            recording.buffers.iter().filter(|storage| storage.contents.is_some()).map(|storage| storage.size);
        let mut uploader = Uploader::new(watch, total.sum())?;
        for (number, device) in devices.iter().enumerate() {
            let limit = ARENA_SIZE.min(device.info().max_buffer_size);
            let alignment = device.link().backend.preferred_alignment();
            for role in [Role::Constant, Role::Kept, Role::State, Role::Scratch, Role::Input, Role::Output] {
                let here = recording
                    .with_role(role)
                    .filter(|(index, storage)| storage.device == number && memory.buffers[*index].is_none());
                let (indices, items): (Vec<_>, Vec<_>) = here
                    .map(|(index, storage)| {
                        let life = if role == Role::Scratch { lives[index].clone() } else { 0..1 };
                        (index, Item { size: storage.size, life })
                    })
                    .unzip();
                let Packing { arenas, places } = pack(&items, limit, alignment);
                let allocate = |&size| match role {
                    Role::Input | Role::Output => Ok(device.host_buffer(size)?.0),
                    _ => device.buffer(size),
                };
                let arenas: Vec<_> = arenas.iter().map(allocate).collect::<Result<_>>()?;
                let mut contents = vec![Vec::new(); arenas.len()];
                for ((index, item), (arena, offset)) in indices.into_iter().zip(items).zip(places) {
                    memory.buffers[index] = Some(arenas[arena].view(offset, item.size)?);
                    let blob = recording.buffers[index].contents.as_ref().filter(|_| item.size > 0);
                    contents[arena].extend(blob.map(|blob| (offset, blob)));
                }
                for (arena, mut blobs) in arenas.iter().zip(contents) {
                    blobs.sort_by_key(|(offset, _)| *offset);
                    uploader.fill(arena, &blobs)?;
                }
                match role {
                    Role::Scratch => memory.scratch_size += arenas.iter().map(Buffer::size).sum::<u64>(),
                    Role::Output => memory.outputs.extend(arenas),
                    _ => {}
                }
            }
        }
        Ok(memory)
    }

    pub(super) fn buffer(&self, index: usize) -> &Buffer {
        self.buffers[index].as_ref().expect("every buffer has a device and a role")
    }
}

/// The phases from each buffer's first use to its last. A phase is a run of commands that need no barrier, and
/// sharing memory inside one would bring one in.
fn lives(recording: &Recording) -> Vec<Range<usize>> {
    let mut lives = vec![0..0; recording.buffers.len()];
    // The end of the phase in which each buffer was last written.
    let (mut written, mut end) = (vec![0; lives.len()], 1);
    for command in &recording.commands {
        let accesses = recording.accesses(command);
        let conflicts = |&(span, access): &(Span, Access)| {
            written[span.buffer] == end || (access.writes() && lives[span.buffer].end == end)
        };
        end += usize::from(matches!(command, Command::MemoryBarrier) || accesses.iter().any(conflicts));
        for (span, access) in accesses {
            let life = &mut lives[span.buffer];
            *life = if life.end == 0 { end - 1 } else { life.start }..end;
            if access.writes() {
                written[span.buffer] = end;
            }
        }
    }
    lives
}
