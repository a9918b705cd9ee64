//! Launches a kernel of one's own on WebGPU, and then again with another scalar.

use hcq::{Code, Device, Kernel, Param, Slot, Target, args};
use zerocopy::IntoBytes;

const SCALE: &str = "
    @group(0) @binding(0) var<storage, read_write> values: array<f32>;
    @group(0) @binding(1) var<uniform> factor: f32;
    @compute @workgroup_size(4) fn scale(@builtin(global_invocation_id) id: vec3<u32>) { values[id.x] *= factor; }";

fn main() -> hcq::Result<()> {
    let device = Device::open("webgpu")?;
    let (code, params) =
        (Code::new(Target::WebGpu, SCALE.as_bytes()), vec![Param::READ_WRITE, Param::Scalar]);
    let scale = device.program(&Kernel { code, entry: "scale".into(), workgroup: [4, 1, 1], params })?;
    let mut floats = [1.0f32, 2.0, 3.0, 4.0];
    let (values, factor) = (device.buffer_with(floats.as_bytes())?, Slot::new(2.0f32));

    let mut queue = device.queue().exec(&scale, [1, 1, 1], args![&values, &factor]).bind()?;
    queue.submit()?;
    queue.set(&factor, 10.0)?.submit()?;
    values.read(0, floats.as_mut_bytes())?;
    assert_eq!(floats, [20.0, 40.0, 60.0, 80.0]);
    println!("{floats:?} on {}", device.info().description);
    Ok(())
}
