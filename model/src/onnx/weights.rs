//! Types, shapes and constant tensors, in the model's file or beside it.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Component, Path};

use hcq::{DType, TensorType};
use prost::bytes::Bytes;

use super::{LFS_POINTER, Onnx, proto};
use crate::graph::{Data, MAX_ELEMENTS};

const MAX_RANK: usize = 12;
const EXTERNAL: i32 = 1;

/// ONNX's names for the types of elements, by number.
const TYPES: &str = "undefined float32 uint8 int8 uint16 int16 int32 int64 string bool float16 float64 uint32 uint64 \
                     complex64 complex128 bfloat16 float8e4m3fn float8e4m3fnuz float8e5m2 float8e5m2fnuz uint4 int4 \
                     float4e2m1 float8e8m0";

pub fn type_name(number: i64) -> &'static str {
    usize::try_from(number).ok().and_then(|number| TYPES.split(' ').nth(number)).unwrap_or("unknown")
}

pub fn dtype(number: i64) -> Result<DType, String> {
    let all = [DType::F32, DType::F16, DType::Bool, DType::U8, DType::I8, DType::I32, DType::I64];
    let name = type_name(number);
    all.into_iter()
        .find(|dtype| dtype.to_string() == name)
        .ok_or_else(|| format!("the type {name} is not supported"))
}

/// Checks dimensions against the limits. Those of an empty tensor count too, since a reduction can bring them back.
pub fn shape<T: Copy + TryInto<usize> + std::fmt::Debug>(dimensions: &[T]) -> Result<Vec<usize>, String> {
    if dimensions.len() > MAX_RANK {
        return Err(format!("a tensor has {} axes, past the limit of {MAX_RANK}", dimensions.len()));
    }
    let shape: Option<Vec<usize>> = dimensions.iter().map(|&length| length.try_into().ok()).collect();
    let shape = shape.ok_or_else(|| format!("the shape {dimensions:?} has a negative length"))?;
    let elements = shape.iter().fold(1, |product: usize, &length| product.saturating_mul(length.max(1)));
    if elements > MAX_ELEMENTS {
        return Err(format!("the shape {shape:?} is past the limit of {MAX_ELEMENTS} elements"));
    }
    Ok(shape)
}

impl Onnx {
    pub fn constant(&self, tensor: &proto::Tensor) -> Result<(TensorType, Data), String> {
        self.decode(tensor).map_err(|problem| format!("tensor {:?}: {problem}", tensor.name))
    }

    fn decode(&self, tensor: &proto::Tensor) -> Result<(TensorType, Data), String> {
        let ty = TensorType::new(dtype(tensor.data_type.into())?, shape(&tensor.dims)?);
        let narrow = |value: &i32| value.to_le_bytes().into_iter().take(ty.dtype.size());
        let bytes = match ty.dtype {
            _ if tensor.data_location == EXTERNAL => self.external(tensor, ty.size() as u64)?,
            _ if !tensor.raw_data.is_empty() => tensor.raw_data.clone(),
            DType::F32 => tensor.float_data.iter().flat_map(|value| value.to_le_bytes()).collect(),
            DType::I64 => tensor.int64_data.iter().flat_map(|value| value.to_le_bytes()).collect(),
            _ => tensor.int32_data.iter().flat_map(narrow).collect(),
        };
        if bytes.len() != ty.size() {
            return Err(format!("it has {} bytes of data, but {ty} takes {}", bytes.len(), ty.size()));
        }
        let data = Data { dtype: ty.dtype, bytes };
        Ok((ty, data))
    }

    fn external(&self, tensor: &proto::Tensor, size: u64) -> Result<Bytes, String> {
        let field =
            |key| tensor.external_data.iter().find(|entry| entry.key == key).map(|entry| &entry.value);
        let number = |key, default| {
            field(key).map_or(Ok(default), |text| text.parse().map_err(|_| format!("its {key} is {text:?}")))
        };
        let (offset, length) = (number("offset", 0)?, number("length", size)?);
        let location = Path::new(field("location").ok_or("it names no file for its data")?);
        let folder = self.folders.first().ok_or("its data is in a file, but the model has no folder")?;
        let failed = |error: std::io::Error| format!("its data file {location:?}: {error}");
        let plain =
            location.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
        let path = if plain { Some(folder.join(location).canonicalize().map_err(failed)?) } else { None };
        let inside = |path: &std::path::PathBuf| self.folders.iter().any(|folder| path.starts_with(folder));
        let path = path
            .filter(inside)
            .ok_or_else(|| format!("its data file {location:?} is outside the model's folder"))?;
        if !path.is_file() {
            return Err(format!("its data file {location:?} is no plain file"));
        }
        let mut file = File::open(path).map_err(failed)?;
        let mut bytes = Vec::new();
        (&mut file).take(LFS_POINTER.len() as u64).read_to_end(&mut bytes).map_err(failed)?;
        if bytes == LFS_POINTER {
            return Err(format!(
                "its data file {location:?} is a Git LFS pointer; `git lfs pull` fetches the data"
            ));
        }
        bytes.clear();
        file.seek(SeekFrom::Start(offset)).map_err(failed)?;
        file.take(length.min(size + 1)).read_to_end(&mut bytes).map_err(failed)?;
        Ok(bytes.into())
    }
}
