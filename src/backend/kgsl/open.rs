//! Opens `kgsl` and `mock:a630`.

use hcq_kgsl::{Device, Node, Options, Power, System};

use super::Adreno;
use crate::backend::{Backend, Listing, Spec};
use crate::error::invalid;
use crate::{Error, Result};

const DESCRIPTION: &str = "Adreno 630 through kgsl";

pub(in crate::backend) fn list() -> Vec<Listing> {
    let status = Node::open(Node::PATH).and_then(Device::probe);
    vec![Listing {
        name: "kgsl".into(),
        status: status.map(|()| DESCRIPTION.into()).map_err(|error| error.to_string()),
    }]
}

pub(in crate::backend) fn open(mut spec: Spec<'_>) -> Result<Box<dyn Backend>> {
    let (name, options) = (spec.name(), options(&mut spec)?);
    if spec.index()? != 0 {
        return Err(Error::Unavailable { device: name, reason: "kgsl has only one GPU".into() });
    }
    spec.finish()?;
    let node = Node::open(Node::PATH).map_err(|error| unavailable(&name, &error))?;
    Ok(Box::new(start(&name, node, options)?))
}

#[cfg(feature = "mock")]
pub(in crate::backend) fn open_mock(mut spec: Spec<'_>) -> Result<Box<dyn Backend>> {
    let (name, options) = (spec.name(), options(&mut spec)?);
    let mock = hcq_mock::adreno::Adreno::new(&spec.into_rest()).map_err(|error| invalid!("{error}"))?;
    let backend = start(&name, mock.clone(), options)?;
    Ok(Box::new(Adreno { description: format!("a mock {DESCRIPTION}"), mock: Some(mock), ..backend }))
}

impl crate::Device {
    /// Opens an Adreno through system calls that the caller supplies. `options` are those of `kgsl`, or empty.
    pub fn over_kgsl(system: impl System + 'static, options: &str) -> Result<Self> {
        Self::open_with(&format!("kgsl,{options}"), |mut spec| {
            let (name, options) = (spec.name(), self::options(&mut spec)?);
            spec.finish()?;
            Ok((name.clone(), Box::new(start(&name, system, options)?)))
        })
    }
}

fn options(spec: &mut Spec<'_>) -> Result<Options> {
    let default = Options::default();
    let power = match spec.take::<String>("power")?.as_deref() {
        None => default.power,
        Some("max") => Some(Power::Max),
        Some("min") => Some(Power::Min),
        Some("auto") => None,
        Some(other) => return Err(invalid!("the device option power is max, min or auto, not {other:?}")),
    };
    Ok(Options { priority: spec.take("priority")?.unwrap_or(default.priority), power })
}

fn start(name: &str, system: impl System + 'static, options: Options) -> Result<Adreno> {
    let device = Device::open(system, options).map_err(|error| unavailable(name, &error))?;
    Ok(Adreno {
        device,
        description: DESCRIPTION.into(),
        unseen: Default::default(),
        #[cfg(feature = "mock")]
        mock: None,
    })
}

fn unavailable(name: &str, error: &hcq_kgsl::Error) -> Error {
    match error {
        hcq_kgsl::Error::Invalid(reason) => Error::Invalid(reason.clone()),
        _ => Error::Unavailable { device: name.into(), reason: error.to_string() },
    }
}
