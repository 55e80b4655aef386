//! Who may read the files and directories that a store makes, whatever the umask.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use nats_sink_model::config::FilePermissions;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Modes {
    file: u32,
    directory: u32,
}

impl From<&FilePermissions> for Modes {
    fn from(permissions: &FilePermissions) -> Self {
        Self {
            file: permissions.file_mode(),
            directory: permissions.folder_mode(),
        }
    }
}

impl Modes {
    /// Everything is created with these, and then widened if the config says so.
    pub const PRIVATE: Self = Self {
        file: 0o600,
        directory: 0o700,
    };

    pub(super) fn create_file(self, path: &Path) -> io::Result<File> {
        let mut options = File::options();
        let file = options
            .write(true)
            .create_new(true)
            .mode(Self::PRIVATE.file)
            .open(path)?;
        self.widen_file(&file)?;
        Ok(file)
    }

    pub(super) fn widen_file(self, file: &File) -> io::Result<()> {
        if self == Self::PRIVATE {
            Ok(())
        } else {
            file.set_permissions(Permissions::from_mode(self.file))
        }
    }

    pub(super) fn create_directory(self, path: &Path) -> io::Result<()> {
        const SET_GROUP_ID: u32 = 0o2000;
        DirBuilder::new()
            .mode(Self::PRIVATE.directory)
            .create(path)?;
        if self == Self::PRIVATE {
            return Ok(());
        }
        // It passes a shared directory's group on to the files.
        let inherited = fs::metadata(path)?.permissions().mode() & SET_GROUP_ID;
        fs::set_permissions(path, Permissions::from_mode(self.directory | inherited))
    }

    /// Makes what is missing of `path`. Directories above `root` are not ours, and follow the umask.
    pub(super) fn create_directories(self, root: &Path, path: &Path) -> io::Result<()> {
        root.parent().map_or(Ok(()), fs::create_dir_all)?;
        let ours = path.ancestors().take_while(|step| step.starts_with(root));
        let missing: Vec<_> = ours.take_while(|step| !step.is_dir()).collect();
        for step in missing.into_iter().rev() {
            match self.create_directory(step) {
                Err(cause) if cause.kind() == ErrorKind::AlreadyExists && step.is_dir() => {}
                created => created?,
            }
        }
        Ok(())
    }
}
