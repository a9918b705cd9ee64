//! Bad input gets an error that names its cause, and leaves the device usable.

use super::subject::{holds, load};
use super::{Check, Subject, kernels, named, refused};
use crate::{Code, Kernel, Slot, Target, args};

named![bad_ranges, bad_launches, bad_slots, bad_code, too_much_memory];

fn still_works(Subject { device, .. }: &Subject) -> Check {
    let (zeros, result) = (device.buffer(256)?, device.buffer(256)?);
    device
        .queue()
        .exec(&load(device, kernels::add_scalar)?, [1, 1, 1], args![&result, &zeros, 4])
        .submit()?;
    holds(&result, &[4; 64])
}

fn bad_ranges(subject: &Subject) -> Check {
    let (buffer, mut queue) = (subject.device.buffer(100)?, subject.device.queue());
    refused(buffer.view(99, 2), "2 bytes at offset 99 lie outside a buffer of 100")?;
    refused(buffer.view(u64::MAX, 2), "outside")?;
    refused(buffer.write(98, &[0; 3]), "outside")?;
    refused(buffer.read(101, &mut []), "outside")?;
    refused(queue.copy(buffer.view(0, 10)?, buffer.view(50, 11)?).submit(), "11 bytes into 10")?;
    refused(queue.copy(buffer.view(0, 10)?, buffer.view(9, 10)?).submit(), "overlap")?;
    refused(queue.timestamp(&buffer).submit(), "timestamp")?;
    queue.submit()?;
    still_works(subject)
}

fn bad_launches(subject: &Subject) -> Check {
    let (device, one) = (&subject.device, [1, 1, 1]);
    let (add, a, b) = (load(device, kernels::add_scalar)?, device.buffer(512)?, device.buffer(256)?);
    let mut queue = device.queue();
    refused(queue.exec(&add, one, [&b, &a]).submit(), "takes 3 arguments, but was given 2")?;
    refused(queue.exec(&add, one, args![&b, &a, 1, 2]).submit(), "too many")?;
    refused(queue.exec(&add, one, [&b, &a, &a]).submit(), "must be a scalar")?;
    refused(queue.exec(&add, one, args![&b, 1, 1]).submit(), "must be a buffer")?;
    refused(queue.exec(&add, one, args![&b, &a.view(1, 256)?, 1]).submit(), "offset 1")?;
    refused(queue.exec(&add, [1, 0, 1], args![&b, &a, 1]).submit(), "workgroups")?;
    refused(device.copy_queue().exec(&add, one, args![&b, &a, 1]).submit(), "copy queue")?;
    // Nothing of a refused queue runs.
    refused(queue.exec(&add, one, args![&b, &a, 1]).exec(&add, one, [&b]).submit(), "arguments")?;
    holds(&b, &[0; 64])?;
    still_works(subject)
}

fn bad_slots(subject: &Subject) -> Check {
    let device = &subject.device;
    let (add, a, b) = (load(device, kernels::add_scalar)?, device.buffer(256)?, device.buffer(256)?);
    let (groups, copied) = (Slot::new([1, 1, 1]), Slot::new(a.clone()));
    let mut bound = device.queue().exec(&add, &groups, args![&b, &a, 6]).copy(&copied, &b).bind()?;
    refused(bound.set(&groups, [0, 1, 1]), "workgroups")?;
    refused(bound.set(&copied, a.view(0, 4)?), "256 bytes")?;
    refused(bound.set(&Slot::new(0u32), 1), "no command")?;
    refused(bound.set(&copied, b.clone())?.submit(), "overlap")?;
    bound.set(&copied, a.clone())?.submit()?;
    holds(&a, &[6; 64])
}

fn bad_code(subject: &Subject) -> Check {
    let (device, target) = (&subject.device, subject.device.target());
    let good = kernels::add(target);
    let foreign = kernels::add(if target == Target::WebGpu { Target::A630 } else { Target::WebGpu });
    refused(device.program(&foreign), "runs")?;
    refused(device.program(&Kernel { entry: "subtract".into(), ..good.clone() }), "subtract")?;
    refused(device.program(&Kernel { workgroup: [4096, 1, 1], ..good.clone() }), "4096")?;
    let whole = good.code.bytes();
    for bytes in [&whole[..whole.len() - 9], &whole[..5], &[], foreign.code.bytes()] {
        refused(device.program(&Kernel { code: Code::new(target, bytes), ..good.clone() }), "")?;
    }
    still_works(subject)
}

fn too_much_memory(subject: &Subject) -> Check {
    refused(subject.device.buffer(1 << 60), "out of GPU memory")?;
    refused(subject.device.host_buffer(u64::MAX), "out of GPU memory")?;
    still_works(subject)
}
