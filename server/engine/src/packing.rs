//! The envelope of everything that is stored as bytes: a format version, then zstd over postcard.

use std::cell::RefCell;

use serde::Serialize;
use serde::de::DeserializeOwned;
use zstd::bulk::{Compressor, Decompressor};

const VERSION: u8 = 1;
const MAX_DECOMPRESSED_BYTES: usize = 64 << 20;

// Setting one up costs more than a block does.
thread_local! {
    static COMPRESSOR: RefCell<Compressor<'static>> = RefCell::default();
    static DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::default();
}

#[derive(Debug, thiserror::Error)]
pub enum BlockError {
    #[error("usage block has format version {0}, and this release reads up to {VERSION}: upgrade Plimsoll")]
    Newer(u8),
    #[error("usage block is damaged: {0}")]
    Damaged(String),
}

pub(crate) fn damaged(cause: impl ToString) -> BlockError {
    BlockError::Damaged(cause.to_string())
}

pub fn pack(value: &impl Serialize) -> Vec<u8> {
    compress(&postcard::to_stdvec(value).expect("plain data serialises"))
}

pub(crate) fn compress(plain: &[u8]) -> Vec<u8> {
    let compressed =
        COMPRESSOR.with_borrow_mut(|compressor| compressor.compress(plain)).expect("compressing in memory succeeds");
    [&[VERSION], compressed.as_slice()].concat()
}

pub fn unpack<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, BlockError> {
    postcard::from_bytes(&decompress(bytes)?).map_err(damaged)
}

pub(crate) fn decompress(bytes: &[u8]) -> Result<Vec<u8>, BlockError> {
    let compressed = match bytes.split_first() {
        Some((&VERSION, rest)) => rest,
        Some((&version, _)) if version > VERSION => return Err(BlockError::Newer(version)),
        _ => return Err(damaged("it has no version")),
    };
    let size = zstd::zstd_safe::get_frame_content_size(compressed).ok().flatten();
    let size = size.filter(|&size| size <= MAX_DECOMPRESSED_BYTES as u64).ok_or_else(|| damaged("bad size"))?;
    DECOMPRESSOR.with_borrow_mut(|decompressor| decompressor.decompress(compressed, size as usize)).map_err(damaged)
}
