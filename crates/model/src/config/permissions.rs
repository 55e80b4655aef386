//! Who may read the files that we create.

crate::text! {
    /// A file's mode in octal, as text such as `"0640"`. A number would be read as decimal.
    pub struct FilePermissions = |text| match parse(text) {
        Some(mode) if mode & OWNER_ONLY == OWNER_ONLY => Ok(format!("{mode:04o}")),
        Some(_) => Err("must let the owner read and write, as \"0600\" and \"0640\" do".into()),
        None => Err("must be a file mode in octal, as text such as \"0640\"".into()),
    }
}

const OWNER_ONLY: u32 = 0o600;

fn parse(text: &str) -> Option<u32> {
    let mode = u32::from_str_radix(text, 8).ok()?;
    (mode <= 0o777).then_some(mode)
}

impl Default for FilePermissions {
    fn default() -> Self {
        Self(format!("{OWNER_ONLY:04o}"))
    }
}

impl FilePermissions {
    pub fn file_mode(&self) -> u32 {
        parse(self).unwrap_or(OWNER_ONLY)
    }

    /// Whoever may read the files may also enter their folders.
    pub fn folder_mode(&self) -> u32 {
        let mode = self.file_mode();
        mode | (mode & 0o444) >> 2
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Setting;

    #[test]
    fn a_mode_is_octal_text_and_its_folders_can_be_entered() {
        let modes = |json| {
            let permissions = FilePermissions::from_json(json).ok()?;
            Some((permissions.file_mode(), permissions.folder_mode()))
        };
        assert_eq!(modes(r#""0640""#), Some((0o640, 0o750)));
        assert_eq!(modes(r#""600""#), Some((0o600, 0o700)));
        for refused in [r#""0400""#, r#""0689""#, r#""4755""#, r#""rw-""#, "416"] {
            assert_eq!(modes(refused), None, "{refused}");
        }
    }
}
