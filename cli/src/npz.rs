//! numpy's `.npz` files.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use hcq::{DType, Port, Recording};
use hcq_model::{Array, NumpyArray, find_port};
use npyz::{Endianness, NpyHeader, Order, WriterBuilder};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

/// The most bytes of all the arrays of a file, once unpacked.
const MAX_BYTES: usize = 4 << 30;
const MAX_DIMENSIONS: usize = 64;
/// numpy's codes, after the byte order.
const CODES: [(&str, DType); 7] = [
    ("f4", DType::F32),
    ("f2", DType::F16),
    ("b1", DType::Bool),
    ("u1", DType::U8),
    ("i1", DType::I8),
    ("i4", DType::I32),
    ("i8", DType::I64),
];

/// The arrays of a file, by name.
#[derive(Default)]
pub struct Npz(BTreeMap<String, NumpyArray<'static>>);

impl Npz {
    pub fn read(path: &Path) -> Result<Self> {
        let read = || {
            let archive = ZipArchive::new(BufReader::new(File::open(path)?));
            let mut archive = archive.context("it is not a whole .npz file, as numpy.savez writes")?;
            let (mut arrays, mut room) = (BTreeMap::new(), MAX_BYTES);
            for index in 0..archive.len() {
                let entry = archive.by_index(index)?;
                let name = entry.name()?;
                let name = name.strip_suffix(".npy").unwrap_or(&name).to_owned();
                let saved = read_npy(entry, &mut room).with_context(|| format!("array {name:?}"))?;
                arrays.insert(name, saved);
            }
            anyhow::Ok(Self(arrays))
        };
        read().with_context(|| path.display().to_string())
    }

    /// The arrays as the compiler needs them to settle shapes.
    pub fn examples(&self) -> BTreeMap<String, Array> {
        self.0.iter().filter_map(|(name, saved)| Some((name.clone(), saved.example()?))).collect()
    }

    /// Each array in the type of its input or state.
    pub fn inputs_of(&self, recording: &Recording) -> Result<Vec<(String, Array)>> {
        self.fit("input", &Vec::from_iter(recording.inputs().chain(recording.states()).cloned()))
    }

    /// Each array in the type of its port. `role` is what the ports are to the model.
    pub fn fit(&self, role: &str, ports: &[Port]) -> Result<Vec<(String, Array)>> {
        let fit = |(name, saved): (&String, &NumpyArray<'_>)| {
            let port = find_port(role, ports.iter(), name)?;
            Ok((name.clone(), Array { ty: port.ty.clone(), bytes: saved.fit(role, port)?.into() }))
        };
        self.0.iter().map(fit).collect()
    }
}

fn read_npy(mut reader: impl Read, room: &mut usize) -> Result<NumpyArray<'static>> {
    let header = NpyHeader::from_reader(reader.by_ref().take(1 << 16))?;
    let descr = header.dtype().descr();
    let npyz::DType::Plain(ty) = header.dtype() else { bail!("its type {descr} is a record") };
    let dtype = CODES.iter().find(|(code, _)| ty.to_string()[1..] == **code).map(|(_, dtype)| *dtype);
    ensure!(dtype.is_some() || ty.to_string().ends_with("f8"), "its type {descr} is none that a model takes");
    let (width, shape) =
        (dtype.map_or(8, DType::size), Vec::from_iter(header.shape().iter().map(|&n| n as usize)));
    ensure!(shape.len() <= MAX_DIMENSIONS, "it has more than {MAX_DIMENSIONS} dimensions");
    let size = shape.iter().fold(width, |size, &length| size.saturating_mul(length));
    *room = room
        .checked_sub(size)
        .with_context(|| format!("its shape {shape:?} passes the limit of 4 GiB for a file"))?;
    // Reading to the end makes the archive compare its checksum.
    let mut bytes = Vec::new();
    reader.take(size as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() == size, "its data is not the {size} bytes of its shape {shape:?}");
    if ty.endianness() == Endianness::Big {
        bytes.chunks_exact_mut(width).for_each(<[u8]>::reverse);
    }
    if header.order() == Order::Fortran {
        bytes = to_row_major(&bytes, width, &shape, header.strides());
    }
    Ok(NumpyArray { dtype, shape: shape.into(), bytes: bytes.into() })
}

fn to_row_major(bytes: &[u8], width: usize, shape: &[usize], strides: &[u64]) -> Vec<u8> {
    let source = |index: usize| {
        let axes = shape.iter().zip(strides).rev();
        axes.fold((index, 0), |(rest, at), (length, &stride)| {
            (rest / length, at + rest % length * stride as usize)
        })
        .1
    };
    (0..bytes.len() / width).flat_map(|index| &bytes[source(index) * width..][..width]).copied().collect()
}

/// Writes arrays as `numpy.savez` does, whole or not at all.
pub fn write(path: &Path, arrays: &[(String, Array)]) -> hcq::Result<()> {
    let mut archive = ZipWriter::new(io::Cursor::new(Vec::new()));
    hcq::write_whole(path, |file| {
        for (name, Array { ty, bytes }) in arrays {
            let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
            archive.start_file(format!("{name}.npy"), options.large_file(bytes.len() >= 1 << 31))?;
            let (code, _) =
                CODES.iter().find(|(_, dtype)| *dtype == ty.dtype).expect("every type has a code");
            let dtype = npyz::DType::Plain(format!("<{code}").parse().map_err(io::Error::other)?);
            let shape: Vec<_> = ty.shape.iter().map(|&length| length as u64).collect();
            let header = npyz::WriteOptions::new_header_only().dtype(dtype).shape(&shape);
            header.writer(&mut archive).write_header_only()?.write_all(bytes)?;
        }
        file.write_all(archive.finish()?.get_ref())
    })
}
