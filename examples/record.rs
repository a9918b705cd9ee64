//! Records two launches, saves them, and replays the file with a profile.

use hcq::conformance::kernels;
use hcq::profile::{Detail, Profiler, Track};
use hcq::{DType, Device, Recorder, Recording, Replay, TensorType, args};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let device = Device::open(std::env::args().nth(1).as_deref().unwrap_or("mock:gfx1200"))?;
    let add = device.program(&kernels::add_scalar(device.target()))?;
    let ([x, between, y], row) =
        ([device.buffer(256)?, device.buffer(256)?, device.buffer(256)?], TensorType::new(DType::I32, [64]));

    let mut recorder = Recorder::start(&device)?;
    device.queue().label("plus one").exec(&add, [1, 1, 1], args![&between, &x, 1]).submit()?;
    device.queue().label("plus ten").exec(&add, [1, 1, 1], args![&y, &between, 10]).submit()?;
    recorder.input("x", row.clone(), &x)?.output("y", row, &y)?;
    let file = tempfile::NamedTempFile::new()?;
    recorder.finish()?.save(&file)?;

    let mut replay = Replay::new(&device, &Recording::load(&file)?)?;
    let profiler = Profiler::start(&[&device], Detail::Commands)?;
    replay.set_input("x", &[0; 256])?;
    replay.run()?;
    assert_eq!(replay.output("y")?[..4], 11i32.to_le_bytes());
    println!("{:?}", profiler.finish()?.totals(Track::Compute));
    Ok(())
}
