//! Bad names, options and kernels.

use std::path::Path;

use hcq::adreno::{self, Parameter, Shader};
use hcq::conformance::kernels;
use hcq::{Access, Code, Device, Error, ImageFormat, ImageLayout, Kernel, Param, Target};
use hcq_test_support::{Outcome, Trial, trials};

use crate::{assert_mentions, open};

pub fn trials() -> Vec<Trial> {
    trials![
        the_real_device_is_listed_as_it_opens,
        bad_options_are_named,
        bad_kernels_are_refused_before_any_ioctl,
        a_misplaced_image_is_refused,
        exhausted_memory_leaves_the_device_usable,
    ]
}

fn the_real_device_is_listed_as_it_opens() -> Outcome {
    let listing = hcq::devices().into_iter().find(|listing| listing.name == "kgsl").unwrap();
    match (listing.status, Device::open("kgsl")) {
        (Ok(description), Ok(device)) => assert_eq!(description, device.info().description),
        (Err(listed), Err(Error::Unavailable { reason, .. })) => {
            assert_eq!(listed, reason);
            assert!(
                Path::new("/dev/kgsl-3d0").exists() || reason.contains("/dev/kgsl-3d0: it does not exist")
            );
        }
        other => panic!("{other:?}"),
    }
    Ok(())
}

fn bad_options_are_named() -> Outcome {
    for (name, reason) in [
        ("kgsl:1", "only one GPU"),
        ("kgsl,late=1", "no option \"late\"; its options are timeout, power, priority"),
        ("mock:a630,priority=0", "priority 0 is not from 1"),
        ("mock:a630,power=half", "max, min or auto"),
        ("mock:a630,unplug=1", "no option \"unplug\""),
        ("mock:a630,chip=0x06050002", "Adreno 650"),
    ] {
        assert_mentions(Device::open(name).unwrap_err(), reason);
    }
    assert_eq!(open("priority=12,power=auto").target(), Target::A630);
    Ok(())
}

/// A kernel that takes an image of a pitch, and only ends.
fn image_kernel(pitch: u32) -> Kernel {
    let shader = Shader {
        name: "idle".into(),
        code: (3u64 << 56).to_le_bytes().into(),
        parameters: vec![Parameter::Image { texture: Some(0), uav: None }],
        ..Shader::default()
    };
    let layout = ImageLayout { format: ImageFormat::Rgba16Float, width: 16, height: 2, pitch };
    Kernel {
        code: Code::new(Target::A630, adreno::write(&[shader]).unwrap()),
        entry: "idle".into(),
        workgroup: [1; 3],
        params: vec![Param::Image { access: Access::Read, layout }],
    }
}

fn bad_kernels_are_refused_before_any_ioctl() -> Outcome {
    let (device, add) = (open(""), || kernels::add(Target::A630));
    let with_code = |bytes: &[u8]| Kernel { code: Code::new(Target::A630, bytes), ..add() };
    let at_open = device.counters();
    for (kernel, reason) in [
        (with_code(&add().code.bytes()[..100]), "container of 100 bytes is corrupt"),
        (with_code(b"\x7fELF"), "these 4 bytes are not an OpenCL binary"),
        (Kernel { entry: "sub".into(), ..add() }, "no kernel \"sub\""),
        (Kernel { params: vec![Param::WRITE], ..add() }, "compiled with 3 parameters, not 1"),
        (
            Kernel { params: vec![Param::Scalar; 3], ..add() },
            "parameter 0 of kernel \"add\" was compiled as a buffer",
        ),
        (Kernel { workgroup: [64, 64, 1], ..add() }, "4096 threads"),
        (image_kernel(64), "16 pixels wide cannot have a pitch of 64 bytes"),
    ] {
        let error = device.program(&kernel).unwrap_err();
        assert!(matches!(error, Error::Invalid(_)), "{error:?}");
        assert_mentions(error, reason);
    }
    assert_eq!(device.counters(), at_open);
    Ok(())
}

fn a_misplaced_image_is_refused() -> Outcome {
    let device = open("");
    let (program, buffer) = (device.program(&image_kernel(128)).unwrap(), device.buffer(512).unwrap());
    let launch =
        |offset| device.queue().exec(&program, [1; 3], [&buffer.view(offset, 256).unwrap()]).submit();
    assert_mentions(launch(16).unwrap_err(), "not a multiple of 64");
    launch(64).and_then(|()| device.synchronize()).unwrap();
    Ok(())
}

fn exhausted_memory_leaves_the_device_usable() -> Outcome {
    let device = open("memory=4");
    assert!(matches!(device.buffer(4 << 20), Err(Error::OutOfMemory { size: 4_194_304, .. })));
    (0..10).for_each(|_| drop(device.host_buffer(3 << 20).unwrap()));
    Ok(())
}
