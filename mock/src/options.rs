//! The options that follow a mock's name, such as `late=7,unplug=500`.
//!
//! A mock asks for each option that it knows, and then calls [`Options::finish`]. So the list in the error
//! for an unknown option is always the true one.

use std::str::FromStr;

use crate::Rule;

/// Why a mock could not be made.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "the messages show what the fields are")]
pub enum OptionError {
    /// No mock has this name.
    #[error("there is no mock {name:?}; the mocks are {known}")]
    UnknownModel { name: String, known: String },
    /// The mock has no such option.
    #[error("the mock has no option {key:?}; its options are {known}")]
    UnknownOption { key: String, known: String },
    /// The option's value is missing or wrong.
    #[error("the mock's option {key} takes {expected}, not {value:?}")]
    BadValue { key: &'static str, value: String, expected: String },
    /// The option appears more than once.
    #[error("the mock's option {0} is given twice")]
    Repeated(&'static str),
}

/// The options that nobody has asked for yet.
pub(crate) struct Options<'a> {
    given: Vec<(&'a str, &'a str)>,
    known: Vec<&'static str>,
}

impl<'a> Options<'a> {
    /// Splits `name,key=value,flag` into the name and its options.
    pub(crate) fn parse(text: &'a str) -> (&'a str, Self) {
        let (name, rest) = text.split_once(',').unwrap_or((text, ""));
        let given = rest.split_terminator(',').map(|item| item.split_once('=').unwrap_or((item, "")));
        (name, Self { given: given.collect(), known: Vec::new() })
    }

    /// Takes option `key`, and reads it with `read`. `expected` describes the values that it accepts.
    pub(crate) fn take<T>(
        &mut self,
        key: &'static str,
        expected: &str,
        read: impl FnOnce(&str) -> Option<T>,
    ) -> Result<Option<T>, OptionError> {
        self.known.push(key);
        let mut values = self.given.extract_if(.., |(given, _)| *given == key).map(|(_, value)| value);
        let Some(value) = values.next() else { return Ok(None) };
        if values.next().is_some() {
            return Err(OptionError::Repeated(key));
        }
        let bad = || OptionError::BadValue { key, value: value.into(), expected: expected.into() };
        read(value).map(Some).ok_or_else(bad)
    }

    /// Takes `key=N`.
    pub(crate) fn number<T: FromStr>(&mut self, key: &'static str) -> Result<Option<T>, OptionError> {
        self.take(key, "a whole number", |value| value.parse().ok())
    }

    /// Takes `key=N` where N counts from 1.
    pub(crate) fn ordinal(&mut self, key: &'static str) -> Result<Option<u64>, OptionError> {
        self.take(key, "a whole number from 1 up", |value| value.parse().ok().filter(|&n| n > 0))
    }

    /// Takes `key`, `key=1` or `key=0`.
    pub(crate) fn flag(&mut self, key: &'static str) -> Result<bool, OptionError> {
        let read = |value: &str| matches!(value, "" | "0" | "1").then_some(value != "0");
        Ok(self.take(key, "no value, 0 or 1", read)?.unwrap_or(false))
    }

    /// Takes `tolerate=RULE+RULE`, where the name `tinygrad` stands for all the rules that tinygrad breaks.
    pub(crate) fn tolerated(&mut self, all: &[Rule], tinygrad: &[Rule]) -> Result<Vec<Rule>, OptionError> {
        let names: Vec<_> = all.iter().map(|rule| rule.name()).collect();
        let expected = format!("tinygrad or rules joined by + ({})", names.join(", "));
        let named = |name: &str| match name {
            "tinygrad" => Some(tinygrad.to_vec()),
            _ => all.iter().find(|rule| rule.name() == name).map(|&rule| vec![rule]),
        };
        let lists = self.take("tolerate", &expected, |value| value.split('+').map(named).collect())?;
        Ok(lists.map_or_else(Vec::new, |lists: Vec<_>| lists.concat()))
    }

    /// Fails if an option was given that nobody asked for.
    pub(crate) fn finish(self) -> Result<(), OptionError> {
        match self.given.first() {
            Some(&(key, _)) => {
                Err(OptionError::UnknownOption { key: key.into(), known: self.known.join(", ") })
            }
            None => Ok(()),
        }
    }
}
