//! The profiler's trace, as a reader that we did not write sees it.

use hcq::conformance::kernels;
use hcq::profile::{Detail, Profiler};
use hcq::{Binding, DType, Device, RecordingBuilder, Replay, TensorType};
use hcq_test_support::{Outcome, Trial, model, program, trials};
use serde_json::{Value, json};

pub fn trials() -> Vec<Trial> {
    trials![chrome_reads_a_two_device_replay]
}

fn chrome_reads_a_two_device_replay() -> Outcome {
    let (mut node, engine) = (program("node")?, model("trace-engine")?);
    let devices = ["mock:a630", "mock:gfx1200"].map(|name| Device::open(name).unwrap());
    let (targets, row) = (devices.each_ref().map(Device::target), TensorType::new(DType::I32, [64]));
    let (warp, drive) = ("warp \"}],\\ \n\u{1} é", "drive");
    let mut builder = RecordingBuilder::across(&targets);
    let (x, here) = (builder.input("x", row.clone()), builder.scratch(256));
    builder.exec(warp, &kernels::add_scalar(targets[0]), [1; 3], [here.into(), x.into(), Binding::Scalar(1)]);
    let (there, y) = (builder.on(1).scratch(256), builder.output("y", row));
    builder.copy(there, here);
    builder.exec(
        drive,
        &kernels::add_scalar(targets[1]),
        [1; 3],
        [y.into(), there.into(), Binding::Scalar(1)],
    );
    let mut replay =
        Replay::load(&devices.each_ref(), &builder.finish().unwrap(), &Default::default()).unwrap();

    let (profiler, file) =
        (Profiler::start(&devices.each_ref(), Detail::Commands), tempfile::NamedTempFile::new().unwrap());
    replay.set_input("x", &[0; 256]).and_then(|()| replay.run()).unwrap();
    profiler.unwrap().finish().unwrap().save(&file).unwrap();

    let read = node.arg("tests/conformance/read_trace.mjs").arg(engine).arg(file.path()).output().unwrap();
    assert!(read.status.success(), "{}", String::from_utf8_lossy(&read.stderr));
    let [up, out, across, down] =
        ["host -> mock:a630", "mock:a630 -> host", "mock:a630 -> mock:gfx1200", "mock:gfx1200 -> host"];
    let expected = json!({
        "tracks": {
            "mock:a630 compute": [warp],
            "mock:a630 copy": [up, out],
            "mock:gfx1200 compute": [drive],
            "mock:gfx1200 copy": [across, down],
        },
        "arrows": [[drive, down], [up, warp], [across, drive], [warp, out], [warp, across]],
    });
    assert_eq!(serde_json::from_slice::<Value>(&read.stdout).unwrap(), expected);
    Ok(())
}
