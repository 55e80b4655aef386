//! The `url` of an archive.

use std::fmt;
use std::str::FromStr;

use nats_sink_model::config::setting::{First, Letters, Shape, spelt_as_text};
use percent_encoding::percent_decode_str;

use crate::s3::{Bucket, Prefix};

/// Leaves room in the 1024 bytes of a key for a partition and a file name.
const LONGEST_PREFIX_BYTES: usize = 900;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Location {
    /// An absolute path.
    Folder(String),
    Bucket {
        cloud: Cloud,
        name: String,
        /// Empty, or ends in a slash.
        prefix: String,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cloud {
    S3,
    Azure,
    Gcs,
}

impl Cloud {
    pub fn scheme(self) -> &'static str {
        match self {
            Self::S3 => "s3",
            Self::Azure => "az",
            Self::Gcs => "gs",
        }
    }

    fn check_name(self, name: &str) -> Result<String, String> {
        let lower =
            |marks, longest| Shape::new(First::LetterOrDigit, marks, longest).with(Letters::Lower);
        let of_bucket = |rule| format!("has a bucket's name that {rule}");
        match self {
            Self::S3 => Bucket::new(name)
                .map(|name| name.to_string())
                .map_err(of_bucket),
            Self::Gcs => lower("._-", 222).check(name).map_err(of_bucket),
            Self::Azure => lower("-", 63).check(name).map_err(|rule| {
                format!(
                    "has a container's name that {rule}; the account goes in azure.account_name"
                )
            }),
        }
    }
}

impl FromStr for Location {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (scheme, rest) = text.trim().split_once("://").unwrap_or_default();
        match scheme.to_ascii_lowercase().as_str() {
            "file" => folder(rest),
            "s3" => bucket(Cloud::S3, rest),
            "az" => bucket(Cloud::Azure, rest),
            "gs" => bucket(Cloud::Gcs, rest),
            _ => Err(
                "must be a URL such as file:///data/orders, s3://bucket/orders, \
                      az://container/orders or gs://bucket/orders"
                    .into(),
            ),
        }
    }
}

fn folder(rest: &str) -> Result<Location, String> {
    let path = percent_decode_str(rest.strip_prefix("localhost").unwrap_or(rest)).decode_utf8();
    match path {
        Ok(path) if !path.starts_with('/') => {
            Err("must have three slashes and an absolute path, as in file:///data/orders".into())
        }
        Ok(path) if !path.contains(char::is_control) => Ok(Location::Folder(path.into_owned())),
        _ => Err("must name a path in UTF-8 with no control characters".into()),
    }
}

fn bucket(cloud: Cloud, rest: &str) -> Result<Location, String> {
    let (name, prefix) = rest.split_once('/').unwrap_or((rest, ""));
    let name = cloud.check_name(name)?;
    let prefix = match prefix.strip_suffix('/').unwrap_or(prefix) {
        "" => Ok(String::new()),
        long if long.len() > LONGEST_PREFIX_BYTES => Err(format!(
            "must be at most {LONGEST_PREFIX_BYTES} characters long"
        )),
        prefix => Prefix::new(prefix).map(|prefix| format!("{prefix}/")),
    };
    let prefix = prefix.map_err(|rule| format!("has a prefix that {rule}"))?;
    Ok(Location::Bucket {
        cloud,
        name,
        prefix,
    })
}

impl fmt::Display for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Folder(path) => write!(formatter, "file://{}", path.replace('%', "%25")),
            Self::Bucket {
                cloud,
                name,
                prefix,
            } => write!(formatter, "{}://{name}/{prefix}", cloud.scheme()),
        }
    }
}

spelt_as_text!(Location, str::parse);
