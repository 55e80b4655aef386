//! Free text, variable names and paths.

use derive_more::Deref;

use crate::config::{EnvName, Reader, Setting};
use crate::json::Json;

use super::{First, Shape};

/// Reads text and passes it through a rule, which says what is allowed when it refuses.
pub fn read_text<T>(
    value: &Json,
    reader: &mut Reader,
    rule: impl FnOnce(&str) -> Result<T, String>,
) -> Option<T> {
    let text = String::read(value, reader)?;
    reader.accept(rule(&text))
}

/// Makes a setting of a type that `$rule` reads from text, and that `Display` writes back.
#[macro_export]
macro_rules! spelt_as_text {
    ($name:ty, $rule:expr) => {
        impl $crate::config::Setting for $name {
            fn read(
                value: &$crate::json::Json,
                reader: &mut $crate::config::Reader,
            ) -> Option<Self> {
                $crate::config::setting::read_text(value, reader, $rule)
            }

            fn effective(&self) -> $crate::json::Json {
                self.to_string().into()
            }

            fn schema() -> $crate::json::Json {
                <String as $crate::config::Setting>::schema()
            }
        }
    };
}

pub fn has_controls(text: &str) -> bool {
    text.bytes().any(|byte| byte.is_ascii_control())
}

/// The rule of [`Plain`].
pub fn plain(text: &str, longest: usize) -> Result<String, String> {
    if text.trim().is_empty() {
        Err("must not be blank".into())
    } else if has_controls(text) {
        Err("must not hold a line break, a tab or another control character".into())
    } else if text.trim() != text {
        Err("must not start or end with white space".into())
    } else if text.chars().count() > longest {
        Err(format!("must be at most {longest} characters long"))
    } else {
        Ok(text.to_owned())
    }
}

/// One line of 1 to `MAX` characters, with no padding.
#[derive(Clone, Debug, PartialEq, Eq, Deref)]
#[deref(forward)]
pub struct Plain<const MAX: usize = { usize::MAX }>(String);

impl<const MAX: usize> Setting for Plain<MAX> {
    fn read(value: &Json, reader: &mut Reader) -> Option<Self> {
        read_text(value, reader, |text| plain(text, MAX).map(Self))
    }

    fn effective(&self) -> Json {
        self.0.effective()
    }

    fn schema() -> Json {
        match MAX {
            usize::MAX => String::schema(),
            _ => String::schema().with("maxLength", MAX),
        }
    }
}

/// An environment variable's name in capitals. The rule also catches most secrets pasted there.
#[derive(Clone, Debug, PartialEq, Eq, Deref)]
pub struct UpperEnvName(EnvName);

impl Setting for UpperEnvName {
    fn read(value: &Json, reader: &mut Reader) -> Option<Self> {
        const NAME: Shape = Shape::UPPER_ENV_NAME;
        let rule = |text: &str| {
            NAME.check_or(
                text,
                format_args!("must be an environment variable's name: {NAME}"),
            )
        };
        EnvName::read_by(value, reader, rule).map(Self)
    }

    fn effective(&self) -> Json {
        self.0.effective()
    }

    fn schema() -> Json {
        EnvName::schema()
    }
}

crate::text! {
    /// A profile in a cloud provider's config file.
    pub struct ProfileName = |text| Shape::new(First::Letter, "._:-", 128).check(text)
}
