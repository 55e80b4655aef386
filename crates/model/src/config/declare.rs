//! Macros that declare a config type together with its [`Setting`](super::Setting) impl.

/// Declares a config section. Doc comments become the schema's descriptions, so write them for
/// users. A default is anything that converts into JSON, and is read like a user's value; a field
/// without one is required. `check` runs once every field is valid, for rules between fields.
///
/// ```
/// use nats_sink_model::config::{Int, NULL, Reader, Setting};
///
/// nats_sink_model::section! {
///     /// How to retry.
///     pub struct Retry {
///         /// The first delay.
///         first_ms: Int<0, 60_000> = 100,
///         /// The longest delay.
///         longest_ms: Option<Int<0, 60_000>> = NULL,
///     }
///     check = Retry::check
/// }
///
/// impl Retry {
///     fn check(&mut self, reader: &mut Reader) {
///         let ordered = self.longest_ms.is_none_or(|longest| longest >= self.first_ms);
///         reader.require(ordered, "longest_ms", "must be at least first_ms");
///     }
/// }
///
/// assert_eq!(Retry::from_json(r#"{"first_ms": "25"}"#).unwrap().first_ms.get(), 25);
/// assert!(Retry::from_json(r#"{"longest_ms": 5}"#).is_err());
/// ```
#[macro_export]
macro_rules! section {
    (
        $(#[doc = $doc:literal])*
        $visibility:vis struct $name:ident {
            $($(#[doc = $field_doc:literal])* $field:ident: $kind:ty $(= $default:expr)?),* $(,)?
        }
        $(check = $check:expr)?
    ) => {
        $(#[doc = $doc])*
        #[derive(Clone, Debug, PartialEq)]
        $visibility struct $name {
            $($(#[doc = $field_doc])* pub $field: $kind,)*
        }

        impl $crate::config::Setting for $name {
            fn read(
                value: &$crate::json::Json,
                reader: &mut $crate::config::Reader,
            ) -> Option<Self> {
                let known = [$($crate::config::field_name(stringify!($field))),*];
                let fields = $crate::config::Fields::open(value, &known, reader)?;
                $(let $field = fields.read::<$kind>(
                    $crate::config::field_name(stringify!($field)),
                    $crate::section!(@default $($default)?),
                    reader,
                );)*
                #[allow(unused_mut)]
                let mut section = Self { $($field: $field?),* };
                $(
                    let faults_before = reader.faults.len();
                    $check(&mut section, reader);
                    if reader.faults.len() > faults_before {
                        return None;
                    }
                )?
                Some(section)
            }

            fn effective(&self) -> $crate::json::Json {
                $crate::json::Json::object([$((
                    $crate::config::field_name(stringify!($field)),
                    $crate::config::Setting::effective(&self.$field),
                )),*])
            }

            fn schema() -> $crate::json::Json {
                let mut schema = $crate::config::SectionSchema::default();
                $(schema.field::<$kind>(
                    $crate::config::field_name(stringify!($field)),
                    &[$($field_doc),*],
                    $crate::section!(@default $($default)?),
                );)*
                schema.finish(&[$($doc),*])
            }
        }
    };
    (@default) => { None };
    (@default $default:expr) => { Some($crate::json::Json::from($default)) };
}

/// Declares an enum that a config spells as one of a few words. The match is exact unless
/// `normalise` tidies the text first.
///
/// ```
/// nats_sink_model::choice! {
///     pub enum Level { Info = "INFO", Error = "ERROR" }
///     normalise = str::to_uppercase
/// }
///
/// assert_eq!(Level::Info.as_str(), "INFO");
/// ```
#[macro_export]
macro_rules! choice {
    (
        $(#[$attribute:meta])*
        $visibility:vis enum $name:ident {
            $($(#[$variant_attribute:meta])* $variant:ident = $word:literal),* $(,)?
        }
        $(normalise = $normalise:expr)?
    ) => {
        $(#[$attribute])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        $visibility enum $name {
            $($(#[$variant_attribute])* $variant,)*
        }

        impl $name {
            pub const fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)*
                }
            }
        }

        impl ::std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut ::std::fmt::Formatter<'_>) -> ::std::fmt::Result {
                formatter.write_str(self.as_str())
            }
        }

        impl $crate::config::Setting for $name {
            fn read(
                value: &$crate::json::Json,
                reader: &mut $crate::config::Reader,
            ) -> Option<Self> {
                let normalise = $crate::choice!(@normalise $($normalise)?);
                $crate::config::read_choice(value, &[$($word),*], normalise, reader)
                    .map(|position| [$(Self::$variant),*][position])
            }

            fn effective(&self) -> $crate::json::Json {
                self.as_str().into()
            }

            fn schema() -> $crate::json::Json {
                $crate::config::schema_of_type("string")
                    .with("enum", $crate::json::Json::array([$($word),*]))
            }
        }
    };
    (@normalise) => { str::to_owned };
    (@normalise $normalise:expr) => { $normalise };
}

/// Declares text that has passed a rule. The rule returns the text to keep, perhaps tidied, or
/// says what is allowed without quoting the text.
///
/// ```
/// nats_sink_model::text! {
///     pub struct Extension = |text| if text.starts_with('.') {
///         Ok(text.to_owned())
///     } else {
///         Err("must start with a dot".into())
///     }
/// }
///
/// assert_eq!(Extension::new(".json").unwrap().as_str(), ".json");
/// ```
#[macro_export]
macro_rules! text {
    ($(#[$attribute:meta])* $visibility:vis struct $name:ident = $rule:expr) => {
        $(#[$attribute])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        $visibility struct $name(String);

        impl $name {
            pub fn new(text: &str) -> Result<Self, String> {
                let rule: fn(&str) -> Result<String, String> = $rule;
                rule(text).map(Self)
            }

            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl ::std::ops::Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                self.as_str()
            }
        }

        impl ::std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut ::std::fmt::Formatter<'_>) -> ::std::fmt::Result {
                formatter.write_str(&self.0)
            }
        }

        $crate::spelt_as_text!($name, Self::new);
    };
}
