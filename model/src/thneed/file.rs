//! The `.thneed` file: a length, JSON in Latin-1, the bytes of the objects, and the programs' binaries.

use std::collections::{BTreeMap, HashMap};
use std::io::Read;

use serde::Deserialize;

const MAX_HEADER: u64 = 64 << 20;
/// The most bytes of all objects together.
const MAX_MEMORY: u64 = 4 << 30;

#[derive(Deserialize)]
pub struct Header {
    pub objects: Vec<Object>,
    pub kernels: Vec<Launch>,
    #[serde(default)]
    pub binaries: Vec<Binary>,
    #[serde(default)]
    pub programs: BTreeMap<String, String>,
    /// In reverse of the model's order.
    #[serde(default)]
    pub inputs: Vec<Port>,
    #[serde(default)]
    pub outputs: Vec<Port>,
}

#[derive(Deserialize)]
pub struct Object {
    pub id: String,
    pub arg_type: String,
    pub needs_load: bool,
    pub size: u64,
    /// The earlier object that this is a view of. An id of zeros may also mean none.
    pub buffer_id: Option<String>,
    #[serde(default)]
    pub width: u32,
    #[serde(default)]
    pub height: u32,
    #[serde(default)]
    pub row_pitch: u32,
    #[serde(default)]
    pub float32: bool,
}

#[derive(Deserialize)]
pub struct Launch {
    pub name: String,
    pub work_dim: usize,
    /// It counts threads, not groups.
    pub global_work_size: Vec<u32>,
    #[serde(default)]
    pub local_work_size: Vec<u32>,
    /// Each character stands for a byte.
    pub args: Vec<String>,
    pub args_size: Vec<u32>,
}

#[derive(Deserialize)]
pub struct Binary {
    pub name: String,
    pub length: u64,
}

#[derive(Deserialize)]
pub struct Port {
    pub name: Option<String>,
    pub buffer_id: String,
    pub size: u64,
}

pub struct File {
    pub header: Header,
    /// For each object, its bytes if it has any.
    pub contents: Vec<Option<Vec<u8>>>,
    pub binaries: HashMap<String, Vec<u8>>,
}

/// Whether a file starts with a length and then with a JSON object.
pub fn is_thneed(start: &[u8]) -> bool {
    let json = start.get(4..).unwrap_or_default();
    json.strip_prefix(b"{").is_some_and(|rest| rest.trim_ascii_start().starts_with(b"\""))
}

impl File {
    pub fn read(mut reader: impl Read) -> Result<Self, String> {
        let mut part = |size: u64, what: &str| {
            let mut bytes = Vec::new();
            reader.by_ref().take(size).read_to_end(&mut bytes).map_err(|cause| cause.to_string())?;
            match bytes.len() {
                length if length as u64 == size => Ok(bytes),
                length => Err(format!("it is truncated: {what} has {length} of its {size} bytes")),
            }
        };
        let length = u32::from_le_bytes(part(4, "its length")?.try_into().expect("4 bytes were read")).into();
        if length > MAX_HEADER {
            return Err(format!("its header claims {length} bytes, and the limit is {MAX_HEADER}"));
        }
        let text: String = part(length, "its header")?.into_iter().map(char::from).collect();
        let header: Header =
            serde_json::from_str(&text).map_err(|cause| format!("its header is malformed: {cause}"))?;
        let memory = header.objects.iter().fold(0, |total: u64, object| total.saturating_add(object.size));
        if memory > MAX_MEMORY {
            return Err(format!("its objects claim {memory} bytes, and the limit is {MAX_MEMORY}"));
        }
        let objects = header.objects.iter().enumerate();
        let contents = objects
            .map(|(number, object)| {
                object.needs_load.then(|| part(object.size, &format!("object {number}"))).transpose()
            })
            .collect::<Result<_, _>>()?;
        let binaries = header.binaries.iter();
        let binaries = binaries
            .map(|Binary { name, length }| {
                Ok((name.clone(), part(*length, &format!("the binary {name:?}"))?))
            })
            .collect::<Result<_, String>>()?;
        if part(1, "").is_ok() {
            return Err("it has bytes after its end".into());
        }
        Ok(Self { header, contents, binaries })
    }
}
