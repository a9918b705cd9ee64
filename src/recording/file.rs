//! The `.hcq` file, as `docs/recordings.md` describes it.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::blob::{Stored, damaged};
use super::{Blob, Command, Recording, Sample, Storage};
use crate::error::{invalid, require};
use crate::files::{write_chunked, write_unchunked};
use crate::{Code, Error, Kernel, ModelFile, Param, Result, Target};

/// As in PNG, its odd bytes show up a transfer in text mode.
const MAGIC: [u8; 8] = *b"\x89HCQ\r\n\x1a\n";
const VERSION: u32 = 1;
/// The magic, the version, and the length and checksum of the header.
const PREAMBLE: u64 = 48;
const MAX_HEADER: u32 = 256 << 20;
/// A blob's stated size is believed up to here before its bytes have arrived.
const MAX_RESERVED: u64 = 64 << 20;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Header {
    targets: Vec<Target>,
    metadata: BTreeMap<String, String>,
    kernels: Vec<KernelEntry>,
    buffers: Vec<Storage<usize>>,
    commands: Vec<Command>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sample: Option<Sample<usize>>,
    blobs: Vec<BlobEntry>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct KernelEntry {
    target: Target,
    code: usize,
    entry: String,
    workgroup: [u32; 3],
    params: Vec<Param>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct BlobEntry {
    size: u64,
    blake3: String,
}

/// The blobs to write. Equal ones are stored once.
#[derive(Default)]
struct Blobs {
    numbers: HashMap<blake3::Hash, usize>,
    entries: Vec<BlobEntry>,
    blobs: Vec<Blob>,
}

impl Blobs {
    fn add(&mut self, digest: blake3::Hash, blob: impl FnOnce() -> Blob) -> usize {
        *self.numbers.entry(digest).or_insert_with(|| {
            let blob = blob();
            self.entries.push(BlobEntry { size: blob.size(), blake3: digest.to_string() });
            self.blobs.push(blob);
            self.blobs.len() - 1
        })
    }

    fn add_all(&mut self, arrays: &BTreeMap<String, Arc<Vec<u8>>>) -> BTreeMap<String, usize> {
        let mut add = |bytes: &Arc<Vec<u8>>| self.add(blake3::hash(bytes), || Blob::Held(bytes.clone()));
        arrays.iter().map(|(name, bytes)| (name.clone(), add(bytes))).collect()
    }
}

impl<B> Storage<B> {
    fn with_contents<C>(&self, contents: Option<C>) -> Storage<C> {
        Storage { device: self.device, size: self.size, role: self.role, port: self.port.clone(), contents }
    }
}

impl Recording {
    /// Whether a file that starts with these bytes is meant to be a recording, even if one of them is damaged.
    pub fn has_magic(start: &[u8]) -> bool {
        let differences = start.iter().zip(MAGIC).filter(|(byte, magic)| *byte != magic).count();
        start.starts_with(&MAGIC[..4]) || (!start.is_empty() && differences <= usize::from(start.len() >= 8))
    }

    /// Saves it, whole or not at all. Equal recordings give equal files.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        write_unchunked(path.as_ref(), |file| self.write_to(file))
    }

    /// Saves it in openpilot's chunks of [`crate::CHUNK_SIZE`], whole or not at all.
    pub fn save_chunked(&self, path: impl AsRef<Path>) -> Result<()> {
        write_chunked(path.as_ref(), |file| self.write_to(file))
    }

    /// Opens a file, plain or chunked, and checks all of it but the constants. Those stay on disk, and are
    /// checked as they flow to a GPU or by [`Self::check`].
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let file = Arc::new(Mutex::new(ModelFile::open(path)?));
        read_file(&file).map_err(|error| match error {
            Error::Invalid(reason) => {
                Error::BadRecording(format!("{}: {reason}", file.lock().name().display()))
            }
            _ => error,
        })
    }

    /// Checks the constants that are still on disk.
    pub fn check(&self) -> Result<()> {
        let mut blobs = self.buffers.iter().filter_map(|storage| storage.contents.as_ref());
        let checked = blobs.try_for_each(|blob| blob.write_to(&mut io::sink()));
        checked.map_err(|cause| cause.downcast().expect("a sink does not fail"))
    }

    /// Writes the bytes of its file.
    pub fn write_to(&self, mut writer: impl Write) -> io::Result<()> {
        let mut blobs = Blobs::default();
        let kernels = self.kernels.iter().map(|Kernel { code, entry, workgroup, params }| KernelEntry {
            target: code.target(),
            code: blobs.add(code.digest(), || Blob::Held(code.bytes().to_vec().into())),
            entry: entry.clone(),
            workgroup: *workgroup,
            params: params.clone(),
        });
        let kernels = kernels.collect();
        let sample = self.sample.as_ref().map(|Sample { inputs, outputs }| Sample {
            inputs: blobs.add_all(inputs),
            outputs: blobs.add_all(outputs),
        });
        let buffers = self.buffers.iter().map(|storage| {
            storage.with_contents(
                storage.contents.as_ref().map(|blob| blobs.add(blob.digest(), || blob.clone())),
            )
        });
        let header = serde_json::to_vec(&Header {
            targets: self.targets.clone(),
            metadata: self.metadata.clone(),
            kernels,
            buffers: buffers.collect(),
            commands: self.commands.clone(),
            sample,
            blobs: blobs.entries,
        })?;
        if header.len() > MAX_HEADER as usize {
            return Err(io::Error::other(format!("the recording's header is over {MAX_HEADER} bytes")));
        }
        let (length, digest) = ((header.len() as u32).to_le_bytes(), blake3::hash(&header));
        let start: [&[u8]; 5] = [&MAGIC, &VERSION.to_le_bytes(), &length, digest.as_bytes(), &header];
        start.iter().try_for_each(|bytes| writer.write_all(bytes))?;
        blobs.blobs.iter().try_for_each(|blob| blob.write_to(&mut writer))
    }

    /// Reads the bytes of a file into memory, to their end, and checks them all.
    pub fn read_from(mut reader: impl Read) -> Result<Self> {
        read_stream(&mut reader).map_err(|cause| Error::BadRecording(cause.to_string()))
    }
}

fn read_stream(reader: &mut dyn Read) -> Result<Recording> {
    let (header, _) = read_header(reader)?;
    let mut blobs = Vec::new();
    for (number, entry) in header.blobs.iter().enumerate() {
        let bytes = read_part(reader, entry.size, &format!("blob {number}"))?;
        require!(blake3::hash(&bytes) == entry.digest()?, "{}", damaged(number));
        blobs.push(Blob::Held(bytes.into()));
    }
    require!(read_up_to(reader, 1)?.is_empty(), "it has bytes after its end");
    header.resolve(&blobs)
}

fn read_file(file: &Arc<Mutex<ModelFile>>) -> Result<Recording> {
    let read = read_header(&mut *file.lock());
    let (header, mut start) = read.map_err(|cause| invalid!("{cause}{}", file.lock().suspects(&(0..1))))?;
    let wanted = header.blobs.iter().fold(start, |end, entry| end.saturating_add(entry.size));
    let size = file.lock().size();
    require!(size >= wanted, "it is truncated: it has {size} of its {wanted} bytes");
    require!(size == wanted, "it has bytes after its end");
    let constants = header.buffers.iter().filter(|storage| storage.port.is_none());
    let constants: HashSet<_> = constants.filter_map(|storage| storage.contents).collect();
    let mut blobs = Vec::new();
    for (number, entry) in header.blobs.iter().enumerate() {
        let stored = Stored { file: file.clone(), number, start, size: entry.size, digest: entry.digest()? };
        let blob = Blob::Stored(stored.into());
        blobs.push(if constants.contains(&number) { blob } else { Blob::Held(blob.bytes()?) });
        start += entry.size;
    }
    header.resolve(&blobs)
}

impl BlobEntry {
    fn digest(&self) -> Result<blake3::Hash> {
        self.blake3.parse().map_err(|cause| invalid!("a checksum in its header is malformed: {cause}"))
    }
}

impl Header {
    /// Puts the blobs in place of their numbers.
    fn resolve(self, blobs: &[Blob]) -> Result<Recording> {
        let blob = |number: usize| blobs.get(number).ok_or_else(|| invalid!("there is no blob {number}"));
        let mut codes = HashMap::new();
        let kernels =
            self.kernels.into_iter().map(|KernelEntry { target, code, entry, workgroup, params }| {
                let code = match codes.entry((target, code)) {
                    Entry::Occupied(known) => known.into_mut(),
                    Entry::Vacant(new) => new.insert(Code::new(target, blob(code)?.bytes()?.as_slice())),
                };
                Ok(Kernel { code: code.clone(), entry, workgroup, params })
            });
        let contents = |storage: &Storage<usize>| storage.contents.map(blob).transpose();
        let buffers =
            self.buffers.iter().map(|storage| Ok(storage.with_contents(contents(storage)?.cloned())));
        let arrays = |numbers: BTreeMap<String, usize>| {
            numbers
                .into_iter()
                .map(|(name, number)| Ok((name, blob(number)?.bytes()?)))
                .collect::<Result<_>>()
        };
        let sample = |sample: Sample<usize>| {
            Ok::<_, Error>(Sample { inputs: arrays(sample.inputs)?, outputs: arrays(sample.outputs)? })
        };
        let recording = Recording {
            targets: self.targets,
            kernels: kernels.collect::<Result<_>>()?,
            buffers: buffers.collect::<Result<_>>()?,
            commands: self.commands,
            sample: self.sample.map(sample).transpose()?,
            metadata: self.metadata,
        };
        recording.validate()?;
        Ok(recording)
    }
}

/// The header, and the offset of its end.
fn read_header(reader: &mut dyn Read) -> Result<(Header, u64)> {
    let magic = read_up_to(reader, MAGIC.len() as u64)?;
    require!(!magic.is_empty(), "it is empty");
    require!(magic != b"version ", "it looks like a Git LFS pointer; run `git lfs pull`");
    require!(Recording::has_magic(&magic), "it does not start as an .hcq file does");
    require!(MAGIC.starts_with(&magic), "its first bytes are damaged, as by a transfer in text mode");
    let mut word = |what| {
        Ok::<_, Error>(u32::from_le_bytes(read_part(reader, 4, what)?.try_into().expect("4 bytes were read")))
    };
    let version = word("the version")?;
    require!(
        version == VERSION,
        "it has format version {version}, and this release reads {VERSION}: it is from a newer hcq, or damaged"
    );
    let length = word("the header's length")?;
    require!(
        length <= MAX_HEADER,
        "it is damaged: its header claims {length} bytes, and the limit is {MAX_HEADER}"
    );
    let digest = read_part(reader, blake3::OUT_LEN as u64, "the header's checksum")?;
    let header = read_part(reader, length.into(), "the header")?;
    require!(blake3::hash(&header) == *digest, "its header is damaged: the checksum is wrong");
    let header =
        serde_json::from_slice(&header).map_err(|cause| invalid!("its header is malformed: {cause}"))?;
    Ok((header, PREAMBLE + u64::from(length)))
}

fn read_part(reader: &mut dyn Read, size: u64, what: &str) -> Result<Vec<u8>> {
    let bytes = read_up_to(reader, size)?;
    require!(bytes.len() as u64 == size, "it is truncated: {what} has {} of its {size} bytes", bytes.len());
    Ok(bytes)
}

fn read_up_to(reader: &mut dyn Read, size: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(size.min(MAX_RESERVED) as usize);
    reader.take(size).read_to_end(&mut bytes).map_err(|cause| invalid!("{cause}"))?;
    Ok(bytes)
}
