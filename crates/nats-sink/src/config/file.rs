//! Reads the config file, and no more of it than a config may hold.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use nats_sink_model::config::{ConfigErrors, Document, MAX_CONFIG_BYTES};
use rustix::fs::{Mode, OFlags};
use zeroize::Zeroizing;

pub fn read(path: &Path) -> Result<Document, ConfigErrors> {
    let name = path.display().to_string();
    let bytes = read_bytes(path).map_err(|error| {
        ConfigErrors(vec![match error.kind() {
            ErrorKind::NotFound => format!("{name}: there is no such file"),
            _ => format!("{name}: cannot read it: {error}"),
        }])
    })?;
    Document::parse(&name, &bytes)
}

/// A pipe is read too, as in `<(envsubst < config.in)`.
fn read_bytes(path: &Path) -> io::Result<Zeroizing<Vec<u8>>> {
    let refuse = |problem| Err(io::Error::other(problem));
    // A plain open would wait for ever on a pipe that has no writer.
    let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK;
    let file = File::from(rustix::fs::open(path, flags, Mode::empty())?);
    rustix::fs::fcntl_setfl(&file, OFlags::empty())?;
    let metadata = file.metadata()?;
    let is_pipe = metadata.file_type().is_fifo();
    if metadata.is_dir() {
        return refuse("it is a directory; name the JSON file itself");
    } else if !metadata.is_file() && !is_pipe {
        return refuse("it is a device; name a JSON file");
    }
    // One byte over the limit shows that it is passed.
    let most = MAX_CONFIG_BYTES as u64 + 1;
    let mut bytes = Zeroizing::new(Vec::with_capacity(metadata.len().min(most) as usize));
    if file.take(most).read_to_end(&mut bytes)? == 0 && is_pipe {
        return refuse("it is a pipe that nothing has written to");
    }
    Ok(bytes)
}
