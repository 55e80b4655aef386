//! Installs DuckDB's own build of its library, which its makers publish on npm.

use std::borrow::Cow;
use std::env::consts::{ARCH, OS};
use std::fs;
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use nats_sink_model::gzip::decompress_if_gzipped;
use nats_sink_model::record::{Reason, Sha256};

use super::library::{file_name, load};

/// A line for each platform: Rust's names for it, the npm package, and its library's SHA-256.
const BUILDS: &str = include_str!("builds.txt");
/// Several times any build, so that a wrong file is refused before it fills the memory.
const LARGEST_BYTES: u64 = 512 << 20;

struct Build {
    package: &'static str,
    sha256: &'static str,
}

/// Puts the library into `folder`, and returns its path. It comes through the user's npm, or from
/// `from`, which is that npm package or the library in it.
pub fn install(from: Option<&Path>, folder: &Path) -> Result<PathBuf, Reason> {
    let build = Build::for_this_platform()?;
    let unwritable = |error| format!("cannot write to {}: {error}", folder.display());
    fs::create_dir_all(folder).map_err(unwritable)?;
    let scratch = tempfile::tempdir_in(folder).map_err(unwritable)?;
    let source = match from {
        Some(file) => file.to_owned(),
        None => build.download(scratch.path())?,
    };
    let content = read_library(&source)
        .map_err(|error| format!("cannot read {}: {error}", source.display()))?;
    let found = Sha256::of(&content).to_string();
    if found != build.sha256 {
        return Err(Reason::new(format_args!(
            "nothing was installed: the library in {} has the checksum {found}, and that of {} has \
             {}. To use another build, set DUCKDB_LIBRARY to its path",
            source.display(),
            build.package,
            build.sha256
        )));
    }
    // A rename leaves a running worker its old file.
    let (staged, installed) = (scratch.path().join(file_name()), folder.join(file_name()));
    let mut file = fs::File::create(&staged).map_err(unwritable)?;
    file.write_all(&content)
        .and_then(|()| file.sync_all())
        .map_err(unwritable)?;
    load(&staged).map_err(|cause| format!("DuckDB's build does not load here: {cause}"))?;
    fs::rename(staged, &installed).map_err(unwritable)?;
    Ok(installed)
}

impl Build {
    fn for_this_platform() -> Result<Self, Reason> {
        let platform = format!("{OS}-{ARCH} ");
        let line = BUILDS.lines().find_map(|line| line.strip_prefix(&platform));
        match line.and_then(|line| line.split_once(' ')) {
            Some((package, sha256)) => Ok(Self { package, sha256 }),
            None => Err(Reason::new(format_args!(
                "no build of DuckDB is pinned for {OS} on {ARCH}. Install its library yourself, \
                 and set DUCKDB_LIBRARY to its path"
            ))),
        }
    }

    /// npm knows the user's registry, proxy and certificates. No script of the package is run.
    fn download(&self, folder: &Path) -> Result<PathBuf, Reason> {
        let advice = format!(
            "Run `npm pack {}` on any machine, and give its file to `nats-sink install-duckdb \
             --from FILE`",
            self.package
        );
        let npm = Command::new("npm")
            .args(["pack", "--ignore-scripts", "--loglevel=error", self.package])
            .arg("--pack-destination")
            .arg(folder)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .status();
        match npm {
            Ok(status) if status.success() => {}
            Ok(status) => return Err(format!("npm failed ({status}). {advice}").into()),
            Err(error) => return Err(format!("cannot run npm: {error}. {advice}").into()),
        }
        let mut files = fs::read_dir(folder).into_iter().flatten().flatten();
        let file = files.next().map(|file| file.path());
        file.ok_or_else(|| format!("npm left no file. {advice}").into())
    }
}

fn read_library(file: &Path) -> io::Result<Vec<u8>> {
    let content = read_bounded(fs::File::open(file)?)?;
    let Cow::Owned(package) = decompress_if_gzipped(&content, LARGEST_BYTES)? else {
        return Ok(content);
    };
    let wanted = Path::new("package").join(file_name());
    let mut archive = tar::Archive::new(&package[..]);
    for entry in archive.entries()? {
        let entry = entry?;
        if entry.path()? == wanted {
            return read_bounded(entry);
        }
    }
    let problem = format!("it holds no {}", wanted.display());
    Err(io::Error::new(ErrorKind::NotFound, problem))
}

fn read_bounded(reader: impl Read) -> io::Result<Vec<u8>> {
    let mut content = Vec::new();
    reader.take(LARGEST_BYTES).read_to_end(&mut content)?;
    Ok(content)
}
