//! A schema registry with the schemas of a tree, whose answers may be damaged.

use nats_sink_model::record::Reason;
use nats_sink_transform::decode::{Answer, Registry, RegistrySettings};
use serde_json::json;

use super::schemas::{AVRO, OLD_PROTO, PROTO};
use crate::draw::Draw;

pub(super) const AVRO_FRAME: &[u8] = &[0, 0, 0, 0, 1];
pub(super) const PROTOBUF_FRAME: &[u8] = &[0, 0, 0, 0, 2, 0];

/// The status and the body of the answers for the two ids, and for the file that one imports.
#[derive(Clone, Debug)]
pub(super) struct Answers([(u16, Vec<u8>); 3]);

impl Answers {
    pub fn sound() -> Self {
        Self::with([AVRO, PROTO, OLD_PROTO].map(String::from))
    }

    /// One of them has a damaged schema, a damaged body or another status.
    pub fn damaged(draw: &mut Draw<'_>) -> Self {
        let (mut schemas, which) = ([AVRO, PROTO, OLD_PROTO].map(String::from), draw.below(3));
        let mut answers = Self::sound();
        let (status, body) = &mut answers.0[which];
        match draw.below(4) {
            0 => *status = draw.pick(&[204, 401, 404, 500]),
            1 => *body = draw.damaged(body),
            _ => {
                let damaged = draw.damaged(schemas[which].as_bytes());
                schemas[which] = String::from_utf8_lossy(&damaged).into();
                return Self::with(schemas);
            }
        }
        answers
    }

    fn with([avro, proto, old]: [String; 3]) -> Self {
        let references = json!([{"name": "old.proto", "subject": "old", "version": 1}]);
        let documents = [
            json!({"schema": avro}),
            json!({"schema": proto, "schemaType": "PROTOBUF", "references": references}),
            json!({"schema": old, "schemaType": "PROTOBUF"}),
        ];
        Self(documents.map(|document| (200, document.to_string().into())))
    }
}

impl Registry for Answers {
    fn get(&self, segments: &[&str]) -> Result<Answer, Reason> {
        let (status, body) = match segments {
            ["schemas", "ids", "1"] => self.0[0].clone(),
            ["schemas", "ids", "2"] => self.0[1].clone(),
            ["subjects", "old", "versions", "1"] => self.0[2].clone(),
            _ => (404, br#"{"error_code": 40403}"#.into()),
        };
        let body = body.into();
        Ok(Answer { status, body })
    }
}

impl RegistrySettings for Answers {
    fn open(&self) -> Result<Box<dyn Registry>, Reason> {
        Ok(Box::new(self.clone()))
    }
}
