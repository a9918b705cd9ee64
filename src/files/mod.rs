//! Model files on disk: in one piece, or in openpilot's chunks.

mod chunks;
mod reader;
mod whole;

pub use chunks::CHUNK_SIZE;
pub(crate) use chunks::{write_chunked, write_unchunked};
pub use reader::ModelFile;
pub use whole::write_whole;
