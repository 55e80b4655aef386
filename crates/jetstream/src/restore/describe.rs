//! The record of a stream's settings that a worker leaves in its archive.

use nats_sink_model::record::Reason;
use nats_sink_model::sink::SourceStream;
use serde_json::{Value, json};

use super::target::Target;
use crate::connection::Connection;
use crate::restored::marker;

/// What a sink may keep, so that a restore can make the stream again. `None` during a restore.
pub async fn describe_for_restore(
    connection: &Connection,
    stream: &str,
) -> Result<Option<SourceStream>, Reason> {
    let found = Target::new(connection, stream).find().await?;
    let Some(mut found) = found.filter(|it| !marker::is_closed(&it.info)) else {
        return Ok(None);
    };
    let settings = &mut found.settings.0;
    if let Some(Value::Object(metadata)) = settings.get_mut("metadata") {
        metadata.retain(|key, _| key != marker::KEY && !key.starts_with("_nats."));
    }
    settings.retain(|_, value| *value != json!({}));
    // A restore only names them, and the rest tells how to reach other accounts.
    if let Some(mirror) = settings.get_mut("mirror") {
        *mirror = json!({"name": mirror["name"]});
    }
    if let Some(Value::Array(sources)) = settings.get_mut("sources") {
        for source in sources {
            *source = json!({"name": source["name"]});
        }
    }
    Ok(Some(SourceStream {
        name: stream.to_owned(),
        created_ns: found.info.created_ns().unwrap_or(0),
        settings_json: Value::Object(found.settings.0).to_string(),
    }))
}
