//! Device names, such as `kgsl,priority=12` or `mock:gfx1201,unplug=500`.

use std::fmt::Display;
use std::str::FromStr;
use std::time::Duration;

use crate::Result;
use crate::error::{invalid, require};

/// A device's name, and the options that nobody has taken yet.
pub(crate) struct Spec<'a> {
    /// The part before any colon or comma.
    pub(crate) kind: &'a str,
    /// The part after the colon, or nothing.
    pub(crate) unit: &'a str,
    /// How long any wait of the device may take.
    pub(crate) timeout: Duration,
    options: Vec<(&'a str, &'a str)>,
    known: Vec<&'static str>,
}

impl<'a> Spec<'a> {
    pub(crate) fn parse(text: &'a str) -> Self {
        let pair = |item: &'a str, separator| {
            let (key, value) = item.split_once(separator).unwrap_or((item, ""));
            (key.trim(), value.trim())
        };
        let (name, options) = pair(text, ',');
        let (kind, unit) = pair(name, ':');
        let options = options.split_terminator(',').map(|item| pair(item, '=')).collect();
        Self { kind, unit, timeout: crate::DEFAULT_TIMEOUT, options, known: Vec::new() }
    }

    /// The same options for another device.
    pub(crate) fn renamed(self, name: &'a str) -> Self {
        Self { timeout: self.timeout, options: self.options, known: self.known, ..Self::parse(name) }
    }

    /// The name without its options.
    pub(crate) fn name(&self) -> String {
        if self.unit.is_empty() { self.kind.into() } else { format!("{}:{}", self.kind, self.unit) }
    }

    /// The `N` of `amd:N`, which is 0 if left out.
    pub(crate) fn index(&self) -> Result<usize> {
        match self.unit {
            "" => Ok(0),
            unit => unit.parse().map_err(|_| invalid!("{}: takes a device number, not {unit:?}", self.kind)),
        }
    }

    /// Takes `key=value`.
    pub(crate) fn take<T: FromStr<Err: Display>>(&mut self, key: &'static str) -> Result<Option<T>> {
        self.known.push(key);
        let mut values = self.options.extract_if(.., |(given, _)| *given == key);
        let Some((_, value)) = values.next() else { return Ok(None) };
        require!(values.next().is_none(), "the device option {key} is given twice");
        value.parse().map(Some).map_err(|cause| invalid!("the device option {key}={value:?}: {cause}"))
    }

    /// The unit and the options that are left, such as `gfx1201,unplug=500`, for a mock to read.
    #[cfg(feature = "mock")]
    pub(crate) fn into_rest(self) -> String {
        self.options.iter().fold(self.unit.into(), |text, (key, value)| format!("{text},{key}={value}"))
    }

    /// Fails if an option is left.
    pub(crate) fn finish(self) -> Result<()> {
        let Some((key, _)) = self.options.first() else { return Ok(()) };
        Err(invalid!("{} has no option {key:?}; its options are {}", self.kind, self.known.join(", ")))
    }
}
