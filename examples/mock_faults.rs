//! How another crate tests its own kernel on the mocks: for its result, for its declared accesses, and under faults.

use std::io::Write;
use std::process::{Command, Stdio};

use hcq::{Code, Device, Error, FaultKind, Kernel, Param, Target};

const SOURCE: &str = "
    kernel __attribute__((reqd_work_group_size(32, 1, 1))) void twice(global unsigned char *bytes) {
        bytes[__builtin_amdgcn_workitem_id_x()] *= 2;
    }";

/// A real crate does this in its build script, or checks the result in.
fn compile() -> std::io::Result<Vec<u8>> {
    let flags =
        "-x cl -cl-std=CL2.0 -cl-no-stdinc --target=amdgcn-amd-amdhsa -mcpu=gfx1200 -nogpulib -O2 -c - -o -";
    let mut clang = Command::new("clang-19")
        .args(flags.split(' '))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    clang.stdin.take().expect("it is piped").write_all(SOURCE.as_bytes())?;
    Ok(clang.wait_with_output()?.stdout)
}

/// The code under test.
fn quadruple(device: &str, kernel: &Kernel) -> hcq::Result<u8> {
    let device = Device::open(device)?;
    let (twice, bytes) = (device.program(kernel)?, device.buffer_with(&[3; 32])?);
    device.queue().exec(&twice, [1, 1, 1], [&bytes]).exec(&twice, [1, 1, 1], [&bytes]).submit()?;
    Ok(bytes.to_vec()?[0])
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let code = Code::new(Target::Gfx1200, compile()?);
    let kernel =
        Kernel { code, entry: "twice".into(), workgroup: [32, 1, 1], params: vec![Param::READ_WRITE] };
    assert_eq!(quadruple("mock:gfx1200,late=1", &kernel)?, 12);

    // Hardware would race here now and then. The mock objects every time.
    let careless = Kernel { params: vec![Param::READ], ..kernel.clone() };
    assert!(quadruple("mock:gfx1200", &careless).unwrap_err().to_string().contains("missing-barrier"));

    assert!(matches!(quadruple("mock:gfx1200,hang=2,timeout=0.2", &kernel), Err(Error::Timeout { .. })));
    let opening = Device::open("mock:gfx1200,prompt")?.counters();
    let last = opening.usb_transfers + opening.usb_polls;
    let unplugged = quadruple(&format!("mock:gfx1200,prompt,unplug={}", last + 10), &kernel);
    assert!(matches!(unplugged, Err(Error::Fault { kind: FaultKind::Disconnected, .. })), "{unplugged:?}");
    println!("the kernel passes");
    Ok(())
}
