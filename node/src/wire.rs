//! The wire format: a hello, then messages, each in a length-prefixed postcard frame.

use bytes::BytesMut;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio_util::codec::{Decoder, LengthDelimitedCodec};

use crate::Address;

pub const VERSION: u16 = 1;
pub const MAX_FRAME_BYTES: usize = 16 << 20;
const MAGIC: [u8; 8] = *b"quorumbx";
const PREFIX_BYTES: usize = 4;

#[derive(Debug, thiserror::Error)]
pub enum WireError {
    #[error("a frame is longer than the limit of {MAX_FRAME_BYTES} bytes")]
    Oversized,
    #[error("a frame is malformed: {0}")]
    Malformed(#[from] postcard::Error),
    #[error("a frame has {0} bytes after its message")]
    Trailing(usize),
    #[error("the first frame is not a quorumbox hello")]
    BadMagic,
    #[error("the other end uses wire format {0}, and this build uses {VERSION}")]
    Version(u16),
}

/// The first frame on a connection, sent by the side that dialled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hello {
    pub sender: Address,
    /// Changes when the sender restarts.
    pub incarnation: u64,
}

impl Hello {
    pub fn encode(&self, output: &mut Vec<u8>) {
        encode(&(MAGIC, VERSION, self), output).expect("a hello is small");
    }
}

/// Appends one frame to `output`, or on an error nothing.
pub fn encode(message: &impl Serialize, output: &mut Vec<u8>) -> Result<(), WireError> {
    let start = output.len();
    output.extend([0; PREFIX_BYTES]);
    postcard::to_io(message, &mut *output).expect("a message can be encoded");
    let length = output.len() - start - PREFIX_BYTES;
    if length > MAX_FRAME_BYTES {
        output.truncate(start);
        return Err(WireError::Oversized);
    }
    output[start..][..PREFIX_BYTES].copy_from_slice(&(length as u32).to_be_bytes());
    Ok(())
}

/// Splits a byte stream into frames. `Ok(None)` means that more bytes are needed. After an error
/// the stream must be closed.
#[derive(Debug)]
pub struct Frames {
    pub input: BytesMut,
    codec: LengthDelimitedCodec,
}

impl Default for Frames {
    fn default() -> Self {
        let codec = LengthDelimitedCodec::builder().max_frame_length(MAX_FRAME_BYTES).new_codec();
        Self { input: BytesMut::new(), codec }
    }
}

impl Frames {
    pub fn hello(&mut self) -> Result<Option<Hello>, WireError> {
        let Some(frame) = self.frame()? else { return Ok(None) };
        let rest = frame.strip_prefix(&MAGIC).ok_or(WireError::BadMagic)?;
        match postcard::take_from_bytes(rest)? {
            (VERSION, rest) => decode(rest).map(Some),
            (other, _) => Err(WireError::Version(other)),
        }
    }

    pub fn message<M: DeserializeOwned>(&mut self) -> Result<Option<M>, WireError> {
        self.frame()?.map(|frame| decode(&frame)).transpose()
    }

    fn frame(&mut self) -> Result<Option<BytesMut>, WireError> {
        self.codec.decode(&mut self.input).map_err(|_| WireError::Oversized)
    }
}

fn decode<M: DeserializeOwned>(bytes: &[u8]) -> Result<M, WireError> {
    match postcard::take_from_bytes(bytes)? {
        (message, []) => Ok(message),
        (_, rest) => Err(WireError::Trailing(rest.len())),
    }
}
