//! The bytes as published, which a record holds beside a decoded payload.

use nats_sink_model::encryption::{ENVELOPE_KEY, Envelope};
use nats_sink_model::json::{Json, Style, WriteJson};

use super::{Body, WRAPPER_KEY};

const KEY: &str = "original";

pub struct StoredOriginal(Json);

/// What a [`StoredOriginal`] holds.
pub enum OriginalContent {
    Clear(Vec<u8>),
    Sealed(Envelope),
}

impl StoredOriginal {
    /// Takes it out of a record's fields. A document has it at the top. Formats whose members are
    /// fixed have it in one that no hash covers, which is null if it was there only for that.
    pub fn take(fields: &mut Json) -> Option<Self> {
        let places: [&[&str]; 5] = [
            &[],
            &["storage"],
            &["extras"],
            &["custody"],
            &["metadata", "custody"],
        ];
        let found = places.map(|path| take_from(fields, path));
        found.into_iter().flatten().next().map(Self)
    }

    /// What `original_hash` covers.
    pub fn canonical(&self) -> String {
        self.0.to_json(Style::CANONICAL)
    }

    /// `None` if it is damaged.
    pub fn content(&self) -> Option<OriginalContent> {
        if Envelope::is_claimed_by(&self.0) {
            return Envelope::from_tree(&self.0)
                .ok()
                .map(OriginalContent::Sealed);
        }
        let body = Body::unwrapped(self.canonical().as_bytes())?;
        Some(OriginalContent::Clear(body.payload.bytes().to_vec()))
    }
}

fn take_from(holder: &mut Json, path: &[&str]) -> Option<Json> {
    let Json::Object(members) = holder else {
        return None;
    };
    if let [step, rest @ ..] = path {
        return take_from(members.get_mut(*step)?, rest);
    }
    // A field of an archive may have the same name.
    let found = members.get(KEY)?;
    found.get(WRAPPER_KEY).or(found.get(ENVELOPE_KEY))?;
    let original = members.shift_remove(KEY)?;
    if members.is_empty() {
        *holder = Json::Null;
    }
    Some(original)
}
