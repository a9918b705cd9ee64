//! `hcq mock`

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::fs::symlink;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::{env, fmt, fs};

use anyhow::{Context, Result, bail, ensure};
use hcq::mock::OptionError::UnknownModel;
use hcq::mock::adreno::Adreno;
use hcq::mock::radeon::Radeon;
use serde::{Deserialize, Serialize};

const LIBRARY: &str = "libhcq_stand_in.so";
/// The library has this many USB addresses for each process.
const MOST_RADEONS: usize = 16;

#[derive(clap::Args)]
pub struct Args {
    /// A mock with its options, such as mock:gfx1200 or mock:a630,late=7; repeat it for several
    #[arg(long = "device", value_name = "MOCK", required = true)]
    devices: Vec<String>,
    /// Report breaches of these rules, and let them pass: tinygrad, or names joined by +
    #[arg(long, value_name = "RULES")]
    tolerate: Option<String>,
    /// Save the counts and the complaints
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// The program and its arguments
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

#[derive(Serialize)]
struct Report {
    /// The program's exit status, as a shell would give it.
    status: u8,
    mocks: Vec<Mock>,
}

/// One mock of one process, as the library describes it.
#[derive(Serialize, Deserialize)]
struct Mock {
    device: String,
    counts: BTreeMap<String, u64>,
    complaints: Vec<Breach>,
    tolerated: Vec<Breach>,
}

#[derive(Serialize, Deserialize)]
struct Breach {
    rule: String,
    /// Of the first breach.
    detail: String,
    count: u64,
}

/// Ends with the program's own status, or with 1 if that is 0 and a mock objected.
pub fn run(args: Args) -> Result<u8> {
    let mocks = descriptions(&args)?;
    let folder =
        tempfile::Builder::new().prefix("hcq-mock-").tempdir().context("cannot make a temporary folder")?;
    let status = run_under(&args.command, &mocks, folder.path())?;
    let status = status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8;
    let report = Report { status, mocks: read_reports(folder.path())? };
    eprint!("{report}");
    if let Some(path) = &args.json {
        hcq::write_whole(path, |file| Ok(serde_json::to_writer_pretty(file, &report)?))?;
    }
    let objected = report.mocks.iter().any(|mock| !mock.complaints.is_empty());
    Ok(if status == 0 && objected { 1 } else { status })
}

/// The mocks as the library takes them. Each is made once here, so that a mistake shows before the program starts.
fn descriptions(args: &Args) -> Result<Vec<String>> {
    let tolerate = args.tolerate.as_ref().map(|rules| format!(",tolerate={rules}")).unwrap_or_default();
    let (mut descriptions, mut adrenos) = (Vec::new(), 0);
    for device in &args.devices {
        let description =
            device.strip_prefix("mock:").unwrap_or(device).trim_end_matches(',').to_owned() + &tolerate;
        match Adreno::new(&description).map(|_| adrenos += 1) {
            Err(UnknownModel { .. }) => match Radeon::new(&description) {
                Err(UnknownModel { name, known }) => {
                    bail!(UnknownModel { name, known: format!("{}, {known}", Adreno::NAME) })
                }
                made => drop(made?),
            },
            made => made?,
        }
        descriptions.push(description);
    }
    ensure!(adrenos <= 1, "kgsl has only one GPU, but {adrenos} mock Adrenos are named");
    ensure!(descriptions.len() - adrenos <= MOST_RADEONS, "there can be at most {MOST_RADEONS} mock Radeons");
    Ok(descriptions)
}

fn find_library() -> Result<PathBuf> {
    let places = match env::var_os("HCQ_STAND_IN") {
        Some(path) => vec![path.into()],
        None => {
            let binary = env::current_exe().context("cannot find the hcq binary")?;
            let beside = binary.with_file_name(LIBRARY);
            let package = (!beside.exists()).then(|| hcq_model::python_package("hcq")).flatten();
            package.map(|package| package.join(LIBRARY)).into_iter().chain([beside]).collect()
        }
    };
    places.iter().find_map(|place| place.canonicalize().ok().filter(|file| file.is_file())).with_context(|| {
        format!(
            "there is no library {}; build it in hcq's source with `cargo build --release -p hcq-stand-in`, and copy \
             target/release/{LIBRARY} beside the hcq binary or name it in HCQ_STAND_IN",
            places[places.len() - 1].display()
        )
    })
}

fn run_under(command: &[OsString], mocks: &[String], folder: &Path) -> Result<ExitStatus> {
    // The loader splits LD_PRELOAD at spaces and colons, which the library's own path may well hold.
    let library = folder.join(LIBRARY);
    symlink(find_library()?, &library).context("cannot link to the library")?;
    let splits = library.to_string_lossy().contains([' ', ':']);
    ensure!(
        !splits,
        "{} cannot be preloaded; set TMPDIR to a path without spaces and colons",
        library.display()
    );
    let preloaded: Vec<_> = [library.clone().into()].into_iter().chain(env::var_os("LD_PRELOAD")).collect();
    Command::new(&command[0])
        .args(&command[1..])
        .env("LD_PRELOAD", preloaded.join(&OsString::from(":")))
        // tinygrad opens these two by itself.
        .envs([("LIBUSB_PATH", &library), ("LIBC_PATH", &library)])
        .env("HCQ_MOCK_DEVICES", mocks.join(" "))
        .env("HCQ_MOCK_REPORTS", folder)
        .status()
        .with_context(|| format!("cannot run {}", command[0].display()))
}

fn read_reports(folder: &Path) -> Result<Vec<Mock>> {
    let mut files = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    files.retain(|file| file.extension().is_some_and(|extension| extension == "json"));
    files.sort();
    let mut mocks = Vec::new();
    for file in files {
        let reported: Vec<Mock> = serde_json::from_slice(&fs::read(file)?)
            .with_context(|| format!("{LIBRARY} wrote a report that is not understood"))?;
        mocks.extend(reported);
    }
    Ok(mocks)
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.mocks.is_empty() {
            writeln!(out, "hcq mock: the program opened no mock, or ended without its exit handlers")?;
        }
        for Mock { device, counts, complaints, tolerated } in &self.mocks {
            let counts: Vec<_> =
                counts.iter().map(|(name, count)| format!("{count} {}", name.replace('_', " "))).collect();
            writeln!(out, "{device}: {}", counts.join(", "))?;
            for Breach { rule, detail, count } in tolerated {
                writeln!(out, "  tolerated {rule} ({count}x): {detail}")?;
            }
            for Breach { rule, detail, .. } in complaints {
                writeln!(out, "  objects to {rule}: {detail}")?;
            }
        }
        Ok(())
    }
}
