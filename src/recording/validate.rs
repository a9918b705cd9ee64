//! What every recording must meet, whether it was built or read from a file.

use std::collections::{HashMap, HashSet};

use super::{Binding, Command, Recording, Role, Sample, Span, Storage};
use crate::error::{invalid, require};
use crate::ranges::overlap;
use crate::{Access, Result};

const MAX_DEVICES: usize = 16;
/// The most commands, and the most buffers.
const MAX_COUNT: usize = 1 << 20;
const MAX_BUFFER_SIZE: u64 = 1 << 40;

impl Recording {
    pub(super) fn validate(&self) -> Result<()> {
        let devices = self.targets.len();
        require!(
            (1..=MAX_DEVICES).contains(&devices),
            "it has {devices} devices, not from 1 to {MAX_DEVICES}"
        );
        for (what, count) in [("commands", self.commands.len()), ("buffers", self.buffers.len())] {
            require!(count <= MAX_COUNT, "it has {count} {what}, and the limit is {MAX_COUNT}");
        }
        for (index, storage) in self.buffers.iter().enumerate() {
            self.check_storage(storage).map_err(|cause| invalid!("{}: {cause}", self.buffer_name(index)))?;
        }
        for role in [Role::Input, Role::Output, Role::State] {
            let mut names = HashSet::new();
            if let Some(port) = self.ports(role).find(|port| !names.insert(&port.name)) {
                return Err(invalid!("two of its {}s are named {:?}", role.name(), port.name));
            }
        }
        let mut written = vec![false; self.buffers.len()];
        for (index, command) in self.commands.iter().enumerate() {
            self.check_command(command, &mut written).map_err(|cause| match command {
                Command::Exec { label, .. } => invalid!("command {index} ({label:?}): {cause}"),
                _ => invalid!("command {index}: {cause}"),
            })?;
        }
        self.sample.iter().try_for_each(|sample| self.check_sample(sample))
    }

    pub(super) fn check_sample(&self, Sample { inputs, outputs }: &Sample) -> Result<()> {
        for (role, given) in [(Role::Input, inputs), (Role::Output, outputs)] {
            let ports = self.states().chain(self.ports(role));
            let (types, role): (HashMap<_, _>, _) =
                (ports.map(|port| (&port.name, &port.ty)).collect(), role.name());
            for (name, bytes) in given {
                let ty =
                    types.get(name).ok_or_else(|| invalid!("the sample has the unknown {role} {name:?}"))?;
                require!(
                    ty.size() == bytes.len(),
                    "{role} {name:?} is {ty}, but has {} bytes in the sample",
                    bytes.len()
                );
            }
        }
        if let Some(port) = self.inputs().find(|port| !inputs.contains_key(&port.name)) {
            return Err(invalid!("the sample lacks the input {:?}", port.name));
        }
        require!(!outputs.is_empty(), "the sample has no outputs");
        Ok(())
    }

    fn check_storage(&self, Storage { device, size, role, port, contents }: &Storage) -> Result<()> {
        require!(*device < self.targets.len(), "there is no device {device}");
        require!(*size <= MAX_BUFFER_SIZE, "it has {size} bytes, and the limit is {MAX_BUFFER_SIZE}");
        let named = matches!(role, Role::Input | Role::Output | Role::State);
        require!(port.is_some() == named, "exactly the inputs, outputs and states have a name and a type");
        let filled =
            matches!(role, Role::State | Role::Kept) || contents.is_some() == (*role == Role::Constant);
        require!(filled, "constants have contents, states and kept buffers may, and no others do");
        let sizes =
            [port.as_ref().map(|port| port.ty.size()), contents.as_ref().map(|blob| blob.size() as usize)];
        if let Some(other) = sizes.into_iter().flatten().find(|&other| other as u64 != *size) {
            return Err(invalid!("it has {size} bytes, but its type or contents have {other}"));
        }
        Ok(())
    }

    fn check_command(&self, command: &Command, written: &mut [bool]) -> Result<()> {
        if let Command::Exec { device, kernel, groups, arguments, .. } = command {
            let kernel = self.kernels.get(*kernel).ok_or_else(|| invalid!("there is no kernel {kernel}"))?;
            let target = kernel.code.target();
            require!(
                self.targets.get(*device) == Some(&target),
                "device {device} does not run {target} code"
            );
            require!(!groups.contains(&0), "it is launched on {groups:?} workgroups");
            let (wanted, count) = (kernel.params.len(), arguments.len());
            require!(count == wanted, "its kernel takes {wanted} arguments, but is given {count}");
            for (index, (argument, param)) in arguments.iter().zip(&kernel.params).enumerate() {
                let is_span = matches!(argument, Binding::Span(_));
                require!(is_span == param.access().is_some(), "argument {index} does not suit {param:?}");
                if let Binding::Span(span) = argument {
                    require!(self.storage(*span)?.device == *device, "argument {index} is on another device");
                }
            }
        }
        let accesses = self.accesses(command);
        for &(span, access) in &accesses {
            let (role, name) = (self.storage(span)?.role, || self.buffer_name(span.buffer));
            require!(
                !access.writes() || !matches!(role, Role::Input | Role::Constant),
                "it writes {}",
                name()
            );
            let unwritten = role == Role::Scratch && !written[span.buffer] && span.size > 0;
            require!(!unwritten || access != Access::Read, "it reads {} before anything writes it", name());
        }
        for (span, access) in accesses {
            written[span.buffer] |= access.writes();
        }
        if let Command::Copy { target, source } = command {
            require!(target.size == source.size, "it copies {} bytes into {}", source.size, target.size);
            let range = |span: &Span| span.offset..span.offset + span.size;
            let overlaps = target.buffer == source.buffer && overlap(&range(target), &range(source));
            require!(!overlaps, "it copies between ranges that overlap");
        }
        Ok(())
    }

    fn storage(&self, Span { buffer, offset, size }: Span) -> Result<&Storage> {
        let storage = self.buffers.get(buffer).ok_or_else(|| invalid!("there is no buffer {buffer}"))?;
        require!(
            offset.saturating_add(size) <= storage.size,
            "{size} bytes at offset {offset} lie outside the {} bytes of {}",
            storage.size,
            self.buffer_name(buffer)
        );
        Ok(storage)
    }

    fn buffer_name(&self, index: usize) -> String {
        let Storage { role, port, .. } = &self.buffers[index];
        match port {
            Some(port) => format!("{} {:?}", role.name(), port.name),
            None => format!("{} {index}", role.name()),
        }
    }
}

impl Role {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Input => "input",
            Self::Output => "output",
            Self::State => "state",
            Self::Constant => "constant",
            Self::Kept => "kept buffer",
            Self::Scratch => "scratch buffer",
        }
    }
}
