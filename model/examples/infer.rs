//! Usage: infer MODEL [DEVICE]. Runs a model on zeros, and prints the start of each output.

use hcq::Device;
use hcq_model::{Model, Options};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut arguments = std::env::args().skip(1);
    let path = arguments.next().ok_or("usage: infer MODEL [DEVICE]")?;
    let device = Device::open(arguments.next().as_deref().unwrap_or("auto"))?;
    let mut model = Model::load(&device, path, &Options::from_env())?;
    for port in model.inputs().to_vec() {
        model.set_bytes(&port.name, &vec![0; port.ty.size()])?;
    }
    model.submit()?;
    // Other work can go here. Reading an output waits for the frame.
    for (name, array) in model.arrays()? {
        println!("{name} {} {:?}", array.ty, Vec::from_iter(array.to_f32().into_iter().take(4)));
    }
    Ok(())
}
