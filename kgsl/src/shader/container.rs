//! Our own container: a magic number, a version, and a list of [`Shader`]s in the postcard format.
//!
//! It is stored in recordings, so any change to the fields of [`Shader`] needs a new version.

use super::{Shader, ShaderError};

const MAGIC: &[u8] = b"hcq-ir3\0";
const VERSION: u8 = 1;

/// Packs kernels into a container, after checking them as [`read`] will.
pub fn write(shaders: &[Shader]) -> Result<Vec<u8>, ShaderError> {
    check(shaders)?;
    let body = postcard::to_vec(shaders).map_err(|error| ShaderError(error.to_string()))?;
    Ok([MAGIC, &[VERSION], &body].concat())
}

/// Whether the bytes start as this container does.
pub fn is_container(bytes: &[u8]) -> bool {
    bytes.starts_with(MAGIC)
}

/// Unpacks and checks the kernels of a container.
pub fn read(bytes: &[u8]) -> Result<Vec<Shader>, ShaderError> {
    let Some([version, body @ ..]) = bytes.strip_prefix(MAGIC) else {
        return Err(ShaderError(format!("these {} bytes are not a container of kernels", bytes.len())));
    };
    if *version != VERSION {
        return Err(ShaderError(format!(
            "the container has version {version}, and this build reads {VERSION}"
        )));
    }
    let (shaders, rest) = postcard::take_from_bytes::<Vec<Shader>>(body).map_err(|error| {
        ShaderError(format!("the container of {} bytes is corrupt: {error}", bytes.len()))
    })?;
    if !rest.is_empty() {
        return Err(ShaderError(format!("{} bytes follow the container's last kernel", rest.len())));
    }
    check(&shaders)?;
    Ok(shaders)
}

fn check(shaders: &[Shader]) -> Result<(), ShaderError> {
    let mut names = std::collections::HashSet::new();
    shaders.iter().try_for_each(|shader| match names.insert(&shader.name) {
        true => shader.check(),
        false => Err(ShaderError(format!("two kernels are named {:?}", shader.name))),
    })
}
