//! Usage: camera MODEL DEVICE. Runs a driving model on a grey frame in shared memory.

use hcq::{Device, SharedMemory};
use hcq_model::Options;
use hcq_model::camera::{Controls, Nv12, Picture, Runner, Settings, View};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, path, device] = &Vec::from_iter(std::env::args())[..] else {
        return Err("usage: camera MODEL DEVICE".into());
    };
    let (device, layout) = (Device::open(device)?, Nv12::COMMA_FOUR);
    let model = hcq_model::recording(path, device.target(), &Options::from_env())?;
    let mut runner = Runner::new(&device, &[model], Settings::new(layout))?;

    let frame = SharedMemory::new(layout.size() as u64)?;
    frame.write(0, &vec![128; layout.size()])?;
    let view = View {
        picture: Picture::Shared(&frame),
        layout,
        matrix: [[2.0, 0.0, 160.0], [0.0, 2.0, 120.0], [0.0, 0.0, 1.0]],
    };
    let answer =
        runner.run(&[view, view], &Controls { traffic_convention: [1.0, 0.0], ..Controls::default() })?;
    for (name, range) in answer.slices {
        println!("{name}: {:?}", &answer.values[range.clone()][..range.len().min(4)]);
    }
    Ok(())
}
