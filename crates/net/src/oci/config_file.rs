//! The config file that OCI's own tools write.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use nats_sink_model::config::expand_home;
use nats_sink_model::record::Reason;

use super::Key;

pub(super) fn key(path: &Path, profile: &str) -> Result<Key, Reason> {
    let shown = path.display();
    let text = fs::read_to_string(path).map_err(|error| format!("cannot read {shown}: {error}"))?;
    let own = section(&text, profile).ok_or_else(|| format!("{shown} has no profile {profile}"))?;
    let mut settings = section(&text, "DEFAULT").unwrap_or_default();
    settings.extend(own);
    let get = |name: &str| {
        settings
            .get(name)
            .ok_or_else(|| format!("profile {profile} of {shown} has no {name}"))
    };
    let read = |name| {
        let file = fs::read_to_string(expand_home(get(name)?, name)?);
        file.map_err(|error| format!("cannot read the {name} of profile {profile}: {error}"))
    };
    let id = if settings.contains_key("security_token_file") {
        Key::session_id(&read("security_token_file")?)
    } else {
        format!(
            "{}/{}/{}",
            get("tenancy")?,
            get("user")?,
            get("fingerprint")?
        )
    };
    Key::from_pem(
        id,
        read("key_file")?.as_bytes(),
        settings.get("pass_phrase").copied(),
    )
}

fn section<'a>(text: &'a str, name: &str) -> Option<HashMap<String, &'a str>> {
    let mut lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
    lines.find(|line| *line == format!("[{name}]"))?;
    let own = lines
        .take_while(|line| !line.starts_with('['))
        .filter(|line| !line.starts_with(['#', ';']));
    let pairs = own.filter_map(|line| line.split_once(['=', ':']));
    Some(
        pairs
            .map(|(key, value)| (key.trim().to_lowercase(), value.trim()))
            .collect(),
    )
}
