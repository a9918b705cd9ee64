//! The one error type of the crate.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

/// The result of a call into this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The nodes of one operator that a message lists.
const NODES_SHOWN: usize = 5;

/// Why a model could not be compiled, loaded or run.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The bytes are not a whole ONNX model.
    #[error("not an ONNX model: {0}")]
    NotOnnx(String),
    /// Every operator that cannot be compiled, with the names of its nodes.
    #[error("these operators are not supported: {}", list(.0))]
    Unsupported(BTreeMap<String, Vec<String>>),
    /// One node is malformed, past a limit, or uses its operator in a way that is not supported.
    #[error("node {node:?} ({}): {problem}", operator.escape_debug())]
    Node {
        /// Its name, or else that of its first output.
        node: String,
        /// Its operator.
        operator: String,
        /// What is wrong.
        problem: String,
    },
    /// The model as a whole, an option or an input was refused.
    #[error("{0}")]
    Invalid(String),
    /// A kernel compiler is missing, or failed.
    #[error("{0}")]
    Compiler(String),
    /// A camera model gave an infinity or a NaN.
    #[error("element {index} of the model's output is not finite")]
    NotFinite {
        /// The first such element.
        index: usize,
    },
    /// A device, a recording or a file failed.
    #[error(transparent)]
    Hcq(#[from] hcq::Error),
}

impl Error {
    pub(crate) fn file(path: &Path) -> impl FnOnce(io::Error) -> Self {
        |cause| hcq::Error::File { path: path.into(), cause: cause.into() }.into()
    }
}

fn list(operators: &BTreeMap<String, Vec<String>>) -> String {
    let describe = |(operator, nodes): (&String, &Vec<String>)| {
        let (shown, rest) = nodes.split_at(nodes.len().min(NODES_SHOWN));
        let more = if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
        format!("{} in {shown:?}{more}", operator.escape_debug())
    };
    operators.iter().map(describe).collect::<Vec<_>>().join("; ")
}
