//! Creates the dead-letter stream that a config asks for.

use nats_sink_model::record::SubjectPattern;
use serde::de::IgnoredAny;
use serde_json::json;

use crate::api::Api;
use crate::config::Sections;
use crate::finding::Finding;

/// A stream that exists is never changed.
pub(super) async fn create_if_missing(
    api: &Api,
    subject: &SubjectPattern,
    sections: &Sections<'_>,
) -> Result<(), Finding> {
    let Some(name) = &sections.dead_letter.create_stream else {
        return Ok(());
    };
    // Without the server's list we try all the same, since it refuses a subject that is held.
    if matches!(api.stream_for(subject).await, Ok(Some(_))) {
        return Ok(());
    }
    // A letter must be as safe as the message that it replaces.
    let source = api.stream_info(&sections.nats.stream).await;
    let settings = json!({
        "name": name.as_str(),
        "subjects": [subject.as_str()],
        "storage": "file",
        "discard": "new",
        "num_replicas": source.map_or(1, |source| source.config.num_replicas.max(1)),
    });
    let endpoint = format!("STREAM.CREATE.{name}");
    api.call::<IgnoredAny>(&endpoint, Some(&settings)).await.map_err(|error| {
        Finding::error(
            format_args!(
                "Cannot create the dead-letter stream \"{name}\": {error}. Unless a stream holds \
                 {subject}, rejected messages stay unacknowledged"
            ),
            "Create a stream with that subject yourself",
        )
    })?;
    tracing::info!("stream \"{name}\" takes the dead letters on {subject}");
    Ok(())
}
