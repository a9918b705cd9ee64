//! Where firmware files come from. They are never downloaded.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use ruzstd::decoding::StreamingDecoder;

/// No real file comes near this size, packed or not.
const MAX_FILE_SIZE: u64 = 16 << 20;

/// Supplies firmware files.
pub trait FirmwareSource {
    /// The contents of a file, by its name in linux-firmware's `amdgpu` folder, such as `sdma_7_0_1.bin`.
    fn read(&self, name: &str) -> io::Result<Vec<u8>>;
}

/// A folder of firmware files, each plain or with `.zst` added. The default is `/lib/firmware/amdgpu`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FirmwareFolder(pub PathBuf);

impl Default for FirmwareFolder {
    fn default() -> Self {
        Self("/lib/firmware/amdgpu".into())
    }
}

impl FirmwareSource for FirmwareFolder {
    fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        if let Some(file) = open(&self.0.join(name))? {
            return read_limited(file);
        }
        if let Some(file) = open(&self.0.join(format!("{name}.zst")))? {
            let unpacked = StreamingDecoder::new(file).map_err(io::Error::other).and_then(read_limited);
            return unpacked.map_err(|error| io::Error::other(format!("cannot unpack {name}.zst: {error}")));
        }
        let advice = "install linux-firmware (on Debian, firmware-amd-graphics) or name another folder";
        Err(io::Error::new(io::ErrorKind::NotFound, format!("not in {}; {advice}", self.0.display())))
    }
}

fn open(path: &Path) -> io::Result<Option<File>> {
    match path.metadata() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        // Opening a pipe would block.
        Ok(found) if !found.is_file() => Err(io::Error::other(format!("{} is not a file", path.display()))),
        _ => File::open(path).map(Some),
    }
}

fn read_limited(reader: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if reader.take(MAX_FILE_SIZE + 1).read_to_end(&mut bytes)? as u64 > MAX_FILE_SIZE {
        return Err(io::Error::other(format!("larger than the limit of {MAX_FILE_SIZE} bytes")));
    }
    Ok(bytes)
}
