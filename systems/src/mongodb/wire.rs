//! A connection that carries commands as OP_MSG, one at a time.

use std::io;

use bson::Document;
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

const OP_MSG: u32 = 2013;
/// The message's length, its id, the id that it answers, its kind and its flags, each in four
/// bytes, and then the kind of its only section.
const HEADER_BYTES: usize = 21;
/// `maxMessageSizeBytes`.
const MAX_MESSAGE_BYTES: usize = 48_000_000;

pub(super) struct Connection(BufReader<TcpStream>);

impl Connection {
    pub(super) fn new(stream: TcpStream) -> Self {
        Self(BufReader::new(stream))
    }

    /// The server sends nothing unasked, so anything to read is the end of the stream.
    pub(super) fn is_open(&self) -> bool {
        self.0.get_ref().try_read(&mut [0]).is_err_and(|e| e.kind() == io::ErrorKind::WouldBlock)
    }

    /// The connection is of no further use if this fails, or is dropped before it ends.
    pub(super) async fn call(&mut self, command: &Document) -> io::Result<Document> {
        let body = command.to_vec().map_err(io::Error::other)?;
        let fields = [(HEADER_BYTES + body.len()) as u32, 1, 0, OP_MSG, 0].map(u32::to_le_bytes);
        self.0.write_all(&[fields.as_flattened(), &[0], &body].concat()).await?;

        let length = self.0.read_u32_le().await? as usize;
        if !(HEADER_BYTES..=MAX_MESSAGE_BYTES).contains(&length) {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let mut reply = vec![0; length];
        self.0.read_exact(&mut reply[size_of::<u32>()..]).await?;
        Document::from_reader(&reply[HEADER_BYTES..]).map_err(io::Error::other)
    }
}
