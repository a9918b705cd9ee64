//! Runs a compiler in a process of its own.

use std::io::{self, Read, Seek, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

/// How much of the end of a failed program's standard error is reported.
const MAX_MESSAGE_BYTES: usize = 2000;

/// Gives `input` to a program and collects its output. If it fails, the error has its last words.
pub(super) fn run(command: &mut Command, input: &[u8], deadline: Duration) -> io::Result<Vec<u8>> {
    let program = command.get_program().display().to_string();
    // With files for the other two streams, one reader is enough and neither side can block the other.
    let (mut source, mut messages) = (tempfile::tempfile()?, tempfile::tempfile()?);
    source.write_all(input)?;
    source.rewind()?;
    let spawned = command.stdin(source).stderr(messages.try_clone()?).stdout(Stdio::piped()).spawn();
    let mut child =
        spawned.map_err(|error| io::Error::new(error.kind(), format!("cannot run `{program}`: {error}")))?;

    let (mut pipe, (sender, receiver)) = (child.stdout.take().expect("it is piped"), mpsc::channel());
    thread::spawn(move || {
        let mut output = Vec::new();
        sender.send(pipe.read_to_end(&mut output).map(|_| output))
    });
    let Ok(output) = receiver.recv_timeout(deadline) else {
        child.kill()?;
        child.wait()?;
        return Err(io::Error::new(
            io::ErrorKind::TimedOut,
            format!("`{program}` took more than {deadline:?}"),
        ));
    };
    let status = child.wait()?;
    if status.success() {
        return output;
    }
    let mut text = Vec::new();
    messages.rewind()?;
    messages.read_to_end(&mut text)?;
    let tail = String::from_utf8_lossy(&text[text.len().saturating_sub(MAX_MESSAGE_BYTES)..]);
    Err(io::Error::other(format!("`{program}` ended with {status}: {}", tail.trim())))
}

/// The folder of a package of the `python3` on the path.
#[doc(hidden)]
pub fn python_package(name: &str) -> Option<PathBuf> {
    const FIND: &str = "import importlib.util, sys; print(*importlib.util.find_spec(sys.argv[1]).submodule_search_locations, sep='\\n')";
    let mut python = Command::new("python3");
    // Python would otherwise look in the working directory first.
    python.args(["-c", FIND, name]).env("PYTHONSAFEPATH", "1");
    let folders = run(&mut python, &[], Duration::from_secs(60)).ok()?;
    String::from_utf8_lossy(&folders).lines().next().map(PathBuf::from)
}
