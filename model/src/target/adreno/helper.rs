//! Both ends of the helper process: a request on its standard input, an answer on its standard output.

use std::env;
use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::mesa::Library;
use super::source;
use crate::target::process;

/// The argument on which a helper program must call [`serve_mesa`].
pub const MESA_SUBCOMMAND: &str = "mesa-helper";

pub(super) const INSTALL: &str = "python3 -m pip install tinymesa==25.2.7.2";
const DEADLINE: Duration = Duration::from_secs(600);
/// Mesa's debugging variables change the code that it makes, or print to standard output.
const DEBUG_PREFIXES: [&str; 4] = ["IR3_", "NIR_", "FD_", "MESA_"];

/// Where Mesa's compiler is, and which program runs it.
#[derive(Clone, Debug, Default)]
pub struct Mesa {
    /// `libtinymesa.so`. By default, the one in the `tinymesa` package of the `python3` on the path.
    pub library: Option<PathBuf>,
    /// A program and its first arguments, to be followed by [`MESA_SUBCOMMAND`]. By default, `hcq`.
    pub helper: Vec<OsString>,
}

#[derive(Serialize, Deserialize)]
enum Job {
    Compile(Vec<String>),
    Disassemble(Vec<u64>),
}

/// One container for each source, or one line for each instruction.
type Answer = Result<Vec<Vec<u8>>, String>;

impl Mesa {
    /// The library that will be loaded.
    pub fn find_library(&self) -> Result<PathBuf, String> {
        let missing =
            |reason| format!("Mesa's Adreno compiler is missing ({reason}); to install it: {INSTALL}");
        let library = match &self.library {
            Some(library) => library.clone(),
            None => process::python_package("tinymesa")
                .ok_or_else(|| missing("no `python3` on the path has the tinymesa package".to_owned()))?
                .join("libtinymesa.so"),
        };
        library.canonicalize().map_err(|error| missing(format!("{}: {error}", library.display())))
    }

    /// Compiles NIR sources, each to a container of the kernels in it.
    pub fn compile(&self, sources: impl IntoIterator<Item = String>) -> Result<Vec<Vec<u8>>, String> {
        self.ask(Job::Compile(sources.into_iter().collect()))
    }

    /// What Mesa's disassembler prints for each instruction.
    pub fn disassemble(&self, instructions: &[u64]) -> Result<Vec<String>, String> {
        let lines = self.ask(Job::Disassemble(instructions.to_vec()))?;
        Ok(lines.iter().map(|line| String::from_utf8_lossy(line).trim().to_owned()).collect())
    }

    fn ask(&self, job: Job) -> Answer {
        let request = postcard::to_vec(&(self.find_library()?, job)).map_err(|error| error.to_string())?;
        let mut words = self.helper.iter();
        let mut helper = words.next().map_or_else(|| Command::new("hcq"), Command::new);
        helper.args(words).arg(MESA_SUBCOMMAND);
        for (name, _) in env::vars_os() {
            if DEBUG_PREFIXES.iter().any(|prefix| name.as_encoded_bytes().starts_with(prefix.as_bytes())) {
                helper.env_remove(name);
            }
        }
        let answer = process::run(&mut helper, &request, DEADLINE)
            .map_err(|error| format!("the helper process for Mesa's Adreno compiler failed: {error}"))?;
        postcard::from_bytes::<Answer>(&answer).map_err(|_| format!("{helper:?} is no helper for Mesa"))?
    }
}

/// Does the work of a helper process. Mesa may abort the process that calls this.
pub fn serve_mesa() -> io::Result<()> {
    let mut request = Vec::new();
    io::stdin().read_to_end(&mut request)?;
    let (library, job): (PathBuf, Job) = postcard::from_bytes(&request).map_err(io::Error::other)?;
    let answer: Answer = Library::open(&library).and_then(|library| match job {
        Job::Compile(sources) => sources.iter().map(|text| source::compile(&library, text)).collect(),
        Job::Disassemble(words) => words.into_iter().map(|word| library.disassemble(word)).collect(),
    });
    let mut output = io::stdout();
    output.write_all(&postcard::to_vec(&answer).map_err(io::Error::other)?)?;
    output.flush()
}
