//! Reads a config file and those that it extends, and no more of each than a config may hold.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use nats_sink_model::config::{
    ConfigErrors, Document, MAX_CONFIG_BYTES, OneOrMany, Reader, System, Unset, expand_home,
    is_yaml_name,
};
use nats_sink_model::json::Json;
use rustix::fs::{Mode, OFlags};
use zeroize::Zeroizing;

use super::EXTENDS_KEY;

const MOST_FILES: usize = 32;

/// True for a file in a folder of configs that is a pipeline, and not a base or a hidden file.
pub fn is_config_name(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_json = path
        .extension()
        .is_some_and(|it| it.eq_ignore_ascii_case("json"));
    (is_json || is_yaml_name(path)) && !name.starts_with(['_', '.'])
}

/// The file's settings, laid over those of the files that it extends.
pub fn read(path: &Path, system: &mut System) -> Result<Document, ConfigErrors> {
    let bytes = read_bytes(path).map_err(|error| ConfigErrors(vec![unreadable(path, &error)]))?;
    let mut chain = Chain {
        system,
        open: Vec::new(),
        count: 0,
    };
    chain.resolve(path, &bytes)
}

struct Chain<'a> {
    system: &'a mut System,
    /// The files that wait for their bases, each by its real path.
    open: Vec<PathBuf>,
    count: usize,
}

impl Chain<'_> {
    fn resolve(&mut self, path: &Path, bytes: &[u8]) -> Result<Document, ConfigErrors> {
        self.system.files.push(path.to_owned());
        self.count += 1;
        let mut document = Document::parse(&path.display().to_string(), bytes)?;
        let Some(mut extends) = document.split_off(EXTENDS_KEY) else {
            return Ok(document);
        };
        extends.fill(&mut *self.system, Unset::Refuse)?;
        let (names, _) = extends.read_with(base_names)?;
        self.open.push(real_path(path));
        let mut layers = Vec::new();
        for name in names.into_iter().flat_map(|names| names.0) {
            let (base, bytes) = self
                .read_base(path, &name)
                .map_err(|problem| ConfigErrors(vec![extends.remark(EXTENDS_KEY, problem)]))?;
            let base = self.resolve(&base, &bytes)?;
            // Laying a file over it would hide that it is no object.
            base.read_with(|root, reader| match root {
                Json::Object(_) => Some(()),
                other => reader.wrong_type("an object", other),
            })?;
            layers.push(base);
        }
        self.open.pop();
        let mut layers = layers.into_iter();
        let Some(mut merged) = layers.next() else {
            return Ok(document);
        };
        layers
            .chain([document])
            .for_each(|upper| merged.overlay(upper));
        Ok(merged)
    }

    fn read_base(&self, from: &Path, name: &str) -> Result<(PathBuf, Zeroizing<Vec<u8>>), String> {
        let folder = from.parent().unwrap_or(from);
        let path = folder.join(expand_home(name, "the path")?);
        if self.open.contains(&real_path(&path)) {
            return Err(format!("leads in a circle back to {}", path.display()));
        } else if self.count == MOST_FILES {
            return Err(format!(
                "leads to more than the limit of {MOST_FILES} files"
            ));
        }
        let bytes = read_bytes(&path).map_err(|error| unreadable(&path, &error))?;
        Ok((path, bytes))
    }
}

fn base_names(root: &Json, reader: &mut Reader) -> Option<Option<OneOrMany<String>>> {
    reader.read_at(EXTENDS_KEY, root.get(EXTENDS_KEY)?)
}

fn real_path(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

fn unreadable(path: &Path, error: &io::Error) -> String {
    let name = path.display();
    match error.kind() {
        ErrorKind::NotFound => format!("{name}: there is no such file"),
        _ => format!("{name}: cannot read it: {error}"),
    }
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
        return refuse("it is a directory; name the config file itself");
    } else if !metadata.is_file() && !is_pipe {
        return refuse("it is a device; name a config file");
    }
    // One byte over the limit shows that it is passed.
    let most = MAX_CONFIG_BYTES as u64 + 1;
    let mut bytes = Zeroizing::new(Vec::with_capacity(metadata.len().min(most) as usize));
    if file.take(most).read_to_end(&mut bytes)? == 0 && is_pipe {
        return refuse("it is a pipe that nothing has written to");
    }
    Ok(bytes)
}
