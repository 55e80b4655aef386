//! Hands a file to the store piece by piece, while another thread encodes it.

use std::io::{self, Write};

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use nats_sink_model::sink::WriteError;
use tokio::sync::mpsc;

use crate::archive::store::Chunks;
use crate::archive::thread::on_own_thread;

const CHUNK_BYTES: usize = 256 << 10;
const CHUNKS_AHEAD: usize = 2;

/// Unlike a `BufWriter`, it hands over its buffer without copying it.
struct Pipe {
    chunk: Vec<u8>,
    sender: mpsc::Sender<Bytes>,
}

impl Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let room = CHUNK_BYTES - self.chunk.len();
        let taken = &bytes[..bytes.len().min(room)];
        self.chunk.reserve_exact(room);
        self.chunk.extend_from_slice(taken);
        if self.chunk.len() == CHUNK_BYTES {
            self.flush()?;
        }
        Ok(taken.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        if self.chunk.is_empty() {
            return Ok(());
        }
        let chunk = std::mem::take(&mut self.chunk);
        let sent = self.sender.blocking_send(chunk.into());
        sent.map_err(|_| io::ErrorKind::BrokenPipe.into())
    }
}

/// `write` waits whenever the store falls behind. If it fails or panics, the last item is an error.
pub(in crate::archive) fn chunks(
    write: impl FnOnce(&mut (dyn Write + Send)) -> io::Result<()> + Send + 'static,
) -> Chunks {
    let (sender, mut receiver) = mpsc::channel(CHUNKS_AHEAD);
    let writing = on_own_thread(move || {
        let mut out = Pipe {
            chunk: Vec::new(),
            sender,
        };
        write(&mut out)?;
        out.flush()
    });
    let failure = stream::once(writing).filter_map(|ended| async move {
        let cause: io::Error = ended.and_then(|written| written).err()?;
        let reason = format!("cannot encode a file: {cause}");
        Some(Err(WriteError::Unavailable(reason.into())))
    });
    let written = stream::poll_fn(move |context| receiver.poll_recv(context));
    written.map(Ok).chain(failure).boxed()
}
