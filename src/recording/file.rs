//! The `.hcq` file, as `docs/recordings.md` describes it.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Command, Recording, Storage};
use crate::error::{invalid, require};
use crate::{Code, Error, Kernel, Param, Result, Target, write_whole};

/// As in PNG, its odd bytes show up a transfer in text mode.
const MAGIC: [u8; 8] = *b"\x89HCQ\r\n\x1a\n";
const VERSION: u32 = 1;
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
struct Blobs<'a> {
    numbers: HashMap<blake3::Hash, usize>,
    entries: Vec<BlobEntry>,
    bytes: Vec<&'a [u8]>,
}

impl<'a> Blobs<'a> {
    fn add(&mut self, bytes: &'a [u8], digest: blake3::Hash) -> usize {
        *self.numbers.entry(digest).or_insert_with(|| {
            self.entries.push(BlobEntry { size: bytes.len() as u64, blake3: digest.to_string() });
            self.bytes.push(bytes);
            self.bytes.len() - 1
        })
    }
}

impl<B> Storage<B> {
    fn with_contents<C>(&self, contents: Option<C>) -> Storage<C> {
        Storage { device: self.device, size: self.size, role: self.role, port: self.port.clone(), contents }
    }
}

impl Recording {
    /// Whether a file that starts with these bytes is meant to be a recording.
    pub fn has_magic(start: &[u8]) -> bool {
        start.starts_with(&MAGIC[..4])
    }

    /// Saves it, whole or not at all. Equal recordings give equal files.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        write_whole(path, |file| self.write_to(file))
    }

    /// Loads it from a file, and checks every byte.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let file = File::open(path).map_err(Error::file(path))?;
        Self::read_from(BufReader::new(file)).map_err(|error| match error {
            Error::BadRecording(reason) => Error::BadRecording(format!("{}: {reason}", path.display())),
            _ => error,
        })
    }

    /// Writes the bytes of its file.
    pub fn write_to(&self, mut writer: impl Write) -> io::Result<()> {
        let mut blobs = Blobs::default();
        let kernels = self.kernels.iter().map(|Kernel { code, entry, workgroup, params }| KernelEntry {
            target: code.target(),
            code: blobs.add(code.bytes(), code.digest()),
            entry: entry.clone(),
            workgroup: *workgroup,
            params: params.clone(),
        });
        let kernels = kernels.collect();
        let buffers = self.buffers.iter().map(|storage| {
            storage
                .with_contents(storage.contents.as_ref().map(|bytes| blobs.add(bytes, blake3::hash(bytes))))
        });
        let header = serde_json::to_vec(&Header {
            targets: self.targets.clone(),
            metadata: self.metadata.clone(),
            kernels,
            buffers: buffers.collect(),
            commands: self.commands.clone(),
            blobs: blobs.entries,
        })?;
        if header.len() > MAX_HEADER as usize {
            return Err(io::Error::other(format!("the recording's header is over {MAX_HEADER} bytes")));
        }
        let (length, digest) = ((header.len() as u32).to_le_bytes(), blake3::hash(&header));
        let start: [&[u8]; 5] = [&MAGIC, &VERSION.to_le_bytes(), &length, digest.as_bytes(), &header];
        start.iter().chain(&blobs.bytes).try_for_each(|bytes| writer.write_all(bytes))
    }

    /// Reads the bytes of a file, to their end.
    pub fn read_from(mut reader: impl Read) -> Result<Self> {
        read(&mut reader).map_err(|cause| Error::BadRecording(cause.to_string()))
    }
}

fn read(reader: &mut dyn Read) -> Result<Recording> {
    let header = read_header(reader)?;
    let mut blobs = Vec::new();
    for (index, BlobEntry { size, blake3 }) in header.blobs.iter().enumerate() {
        let bytes = read_part(reader, *size, &format!("blob {index}"))?;
        require!(
            blake3::hash(&bytes).to_string() == *blake3,
            "blob {index} is damaged: its checksum is wrong"
        );
        blobs.push(Arc::new(bytes));
    }
    require!(read_up_to(reader, 1)?.is_empty(), "it has bytes after its end");

    let blob = |index: usize| blobs.get(index).ok_or_else(|| invalid!("there is no blob {index}"));
    let mut codes = HashMap::new();
    let kernels = header.kernels.into_iter().map(|KernelEntry { target, code, entry, workgroup, params }| {
        let bytes = blob(code)?;
        let code = codes.entry((target, code)).or_insert_with(|| Code::new(target, bytes.as_slice())).clone();
        Ok(Kernel { code, entry, workgroup, params })
    });
    let buffers = header
        .buffers
        .iter()
        .map(|storage| Ok(storage.with_contents(storage.contents.map(blob).transpose()?.cloned())));
    let recording = Recording {
        targets: header.targets,
        kernels: kernels.collect::<Result<_>>()?,
        buffers: buffers.collect::<Result<_>>()?,
        commands: header.commands,
        metadata: header.metadata,
    };
    recording.validate()?;
    Ok(recording)
}

fn read_header(reader: &mut dyn Read) -> Result<Header> {
    let magic = read_up_to(reader, MAGIC.len() as u64)?;
    require!(!magic.is_empty(), "it is empty");
    require!(magic != b"version ", "it looks like a Git LFS pointer; run `git lfs pull`");
    require!(MAGIC.starts_with(&magic), "it does not start as an .hcq file does");
    let mut word = |what| {
        Ok::<_, Error>(u32::from_le_bytes(read_part(reader, 4, what)?.try_into().expect("4 bytes were read")))
    };
    let version = word("the version")?;
    require!(version == VERSION, "it has format version {version}, and this release reads {VERSION}");
    let length = word("the header's length")?;
    require!(length <= MAX_HEADER, "its header has {length} bytes, and the limit is {MAX_HEADER}");
    let digest = read_part(reader, blake3::OUT_LEN as u64, "the header's checksum")?;
    let header = read_part(reader, length.into(), "the header")?;
    require!(blake3::hash(&header) == *digest, "its header is damaged: the checksum is wrong");
    serde_json::from_slice(&header).map_err(|cause| invalid!("its header is malformed: {cause}"))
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
