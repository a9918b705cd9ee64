//! The rules that operands must meet, whether they are given to a command or set through a slot.

use crate::backend::{Argument, Region};
use crate::error::{invalid, require};
use crate::link::{Link, Value};
use crate::ranges::overlap;
use crate::{Kernel, Param, Result};

pub(super) fn groups(link: &Link, kernel: &Kernel, groups: [u32; 3]) -> Result<()> {
    let limit = link.info.max_groups;
    require!(
        groups.iter().zip(limit).all(|(&count, limit)| (1..=limit).contains(&count)),
        "kernel {:?} is launched on {groups:?} workgroups, but {} takes from 1 to {limit:?}",
        kernel.entry,
        link.name
    );
    Ok(())
}

pub(super) fn argument(link: &Link, kernel: &Kernel, index: usize, value: Value) -> Result<Argument> {
    let refuse = |reason: &str| Err(invalid!("argument {index} of kernel {:?} {reason}", kernel.entry));
    let alignment = link.info.argument_alignment;
    match (kernel.params.get(index), value) {
        (None, _) => refuse("is one too many"),
        (Some(Param::Null), Value::Scalar(1..)) => refuse("is a null pointer, and must be 0"),
        (Some(Param::Local), Value::Scalar(0)) => refuse("is local memory, and cannot have 0 bytes"),
        (Some(param), Value::Scalar(bits)) if param.access().is_none() => Ok(Argument::Scalar(bits)),
        (Some(param), _) if param.access().is_none() => refuse("must be a scalar"),
        (Some(_), Value::Memory(region)) if !region.belongs_to(link) => refuse("is on another device"),
        (Some(_), Value::Memory(region)) if region.offset & (alignment - 1) != 0 => refuse(&format!(
            "starts at offset {}, but {} needs a multiple of {alignment}",
            region.offset, link.name
        )),
        (Some(Param::Image { layout, .. }), Value::Memory(region)) if region.size < layout.size() => {
            refuse(&format!("has {} bytes, but its image spans {}", region.size, layout.size()))
        }
        (Some(_), Value::Memory(region)) => Ok(Argument::Memory(region)),
        (Some(_), _) => refuse("must be a buffer"),
    }
}

pub(super) fn local(link: &Link, region: &Region) -> Result<()> {
    require!(region.belongs_to(link), "a queue of {} was given a buffer of another device", link.name);
    Ok(())
}

pub(super) fn copy(target: &Region, source: &Region) -> Result<()> {
    require!(target.size == source.size, "cannot copy {} bytes into {} bytes", source.size, target.size);
    require!(
        !overlap(&target.addresses(), &source.addresses()),
        "cannot copy {} bytes from offset {} to offset {} of one buffer: the ranges overlap",
        source.size,
        source.offset,
        target.offset
    );
    Ok(())
}
