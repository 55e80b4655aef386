//! Paths that start at the user's home directory.

use std::path::{Path, PathBuf};

/// Replaces a leading `~`, as a shell would. `field` is the config path, for the error.
pub fn expand_home(path: &str, field: &str) -> Result<PathBuf, String> {
    let Ok(rest) = Path::new(path).strip_prefix("~") else {
        return Ok(path.into());
    };
    let expanded = std::env::home_dir().map(|home| home.join(rest));
    expanded.ok_or_else(|| format!("{field} starts with ~, but HOME is not set"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_leading_tilde_that_stands_alone_is_the_home_directory() {
        let home = std::env::home_dir().unwrap();
        assert_eq!(expand_home("~/a", "path"), Ok(home.join("a")));
        for path in ["~a", "a/~", "/~/a"] {
            assert_eq!(expand_home(path, "path"), Ok(path.into()));
        }
    }
}
