//! What a mock says when a driver breaks a rule.
//!
//! Every strict check has a named [`Rule`]. The first complaint is kept and fails whatever the driver does
//! next, so a mistake surfaces as its own error and not as a hang. A tolerated rule is only counted.

use std::fmt;

/// The name of one strict check.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Rule(pub(crate) &'static str);

impl Rule {
    /// The name, as it appears in complaints and in the `tolerate` option.
    pub fn name(self) -> &'static str {
        self.0
    }

    /// A complaint that this rule was broken in the way that `detail` describes.
    pub(crate) fn broken(self, detail: impl Into<String>) -> Complaint {
        Complaint { rule: self, detail: detail.into() }
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.0)
    }
}

/// Declares documented rules, and `ALL`, the list of them.
macro_rules! rules {
    ($($(#[$doc:meta])+ $constant:ident = $name:literal;)*) => {
        $($(#[$doc])+ pub const $constant: $crate::Rule = $crate::Rule($name);)*

        /// Every rule of this mock.
        pub const ALL: &[$crate::Rule] = &[$($constant),*];
    };
}
pub(crate) use rules;

/// One breach of a rule.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("the mock objects ({rule}): {detail}")]
pub struct Complaint {
    /// The rule that was broken.
    pub rule: Rule,
    /// What happened, with the addresses and values involved.
    pub detail: String,
}

/// The breaches of one rule that were let pass.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Tolerated {
    /// The first of them.
    pub first: Complaint,
    /// How many there were.
    pub count: u64,
}

/// What one mock has objected to so far.
#[derive(Debug, Clone, Default)]
pub struct Complaints {
    lenient: Vec<Rule>,
    first: Option<Complaint>,
    tolerated: Vec<Tolerated>,
}

impl Complaints {
    pub(crate) fn tolerating(lenient: Vec<Rule>) -> Self {
        Self { lenient, ..Self::default() }
    }

    /// The first complaint that was not tolerated.
    pub fn first(&self) -> Option<&Complaint> {
        self.first.as_ref()
    }

    /// The breaches that were let pass, by rule.
    pub fn tolerated(&self) -> &[Tolerated] {
        &self.tolerated
    }

    /// Keeps `complaint` if it is the first, or counts it if its rule is tolerated.
    pub(crate) fn record(&mut self, complaint: Complaint) {
        if !self.lenient.contains(&complaint.rule) {
            self.first.get_or_insert(complaint);
        } else if let Some(known) = self.tolerated.iter_mut().find(|t| t.first.rule == complaint.rule) {
            known.count += 1;
        } else {
            self.tolerated.push(Tolerated { first: complaint, count: 1 });
        }
    }

    /// Fails once there is a complaint that was not tolerated.
    pub(crate) fn check(&self) -> Result<(), Complaint> {
        self.first.clone().map_or(Ok(()), Err)
    }
}
