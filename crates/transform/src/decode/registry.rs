//! Schemas by their ids in a Confluent schema registry.

use std::collections::{HashMap, VecDeque};
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use nats_sink_model::record::Reason;
use parking_lot::{Mutex, RwLock};
use serde::Deserialize;

use super::fault::{Decoded, Fault};
use super::{avro, protobuf};

const MOST_SCHEMAS: usize = 500;
const MOST_REFERENCES: usize = 100;
/// An id that gave no schema is asked for again after this, as it may have been registered since.
const REFUSAL_LASTS: Duration = Duration::from_secs(10);
/// The other messages of a batch do not each wait for a registry that has just failed.
const FAILURE_LASTS: Duration = Duration::from_millis(500);

/// The way to a registry's HTTP API.
pub trait Registry: Send + Sync {
    /// Blocks until the resource with these path segments has answered, with any status.
    fn get(&self, segments: &[&str]) -> Result<Answer, Reason>;
}

pub trait RegistrySettings: fmt::Debug + Sync {
    /// Reads secrets, and connects to nothing.
    fn open(&self) -> Result<Box<dyn Registry>, Reason>;
}

pub struct Answer {
    pub status: u16,
    pub body: Bytes,
}

pub(super) enum Registered {
    Avro(avro::Schema),
    Protobuf(protobuf::Schema),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Document {
    schema: String,
    schema_type: Option<String>,
    references: Option<Vec<Reference>>,
}

#[derive(Deserialize)]
struct Reference {
    name: String,
    subject: String,
    version: i64,
}

#[derive(Deserialize)]
struct Refusal {
    error_code: u32,
}

pub(super) struct Schemas {
    registry: Option<Box<dyn Registry>>,
    found: RwLock<Cache<Arc<Registered>>>,
    /// Held while the registry is asked, so that one thread asks for all.
    failures: Mutex<Failures>,
}

#[derive(Default)]
struct Failures {
    of_ids: Cache<(Instant, Fault)>,
    of_registry: Option<(Instant, Fault)>,
}

impl Failures {
    fn lasting(&self, id: u32) -> Option<&Fault> {
        let earlier = [self.of_ids.by_id.get(&id), self.of_registry.as_ref()];
        let mut earlier = earlier.into_iter().flatten();
        earlier.find_map(|(until, fault)| (Instant::now() < *until).then_some(fault))
    }
}

impl Schemas {
    pub fn new(registry: Option<Box<dyn Registry>>) -> Self {
        Self {
            registry,
            found: RwLock::default(),
            failures: Mutex::default(),
        }
    }

    pub fn get(&self, id: u32) -> Decoded<Arc<Registered>> {
        let known = || self.found.read().by_id.get(&id).cloned();
        if let Some(schema) = known() {
            return Ok(schema);
        }
        let mut failures = self.failures.lock();
        if let Some(schema) = known() {
            return Ok(schema);
        }
        if let Some(fault) = failures.lasting(id) {
            return Err(fault.clone());
        }
        let fetched = self.fetch(id).map(Arc::new);
        let now = Instant::now();
        match fetched.clone() {
            Ok(schema) => self.found.write().insert(id, schema),
            Err(fault @ Fault::Invalid(_)) => {
                failures.of_ids.insert(id, (now + REFUSAL_LASTS, fault));
            }
            Err(fault) => failures.of_registry = Some((now + FAILURE_LASTS, fault)),
        }
        fetched
    }

    fn fetch(&self, id: u32) -> Decoded<Registered> {
        let unknown = || format!("the schema registry does not know the id {id}");
        let root = self.document(&["schemas", "ids", &id.to_string()])?;
        let root = root.ok_or_else(unknown)?;
        let imports = self.referred_to(root.references.unwrap_or_default(), id)?;
        let compiled = match root.schema_type.as_deref() {
            None | Some("AVRO") => {
                let others: Vec<_> = imports.into_iter().map(|(_, text)| text).collect();
                avro::Schema::parse(&root.schema, &others).map(Registered::Avro)
            }
            Some("PROTOBUF") => {
                protobuf::Schema::of_texts(root.schema, imports).map(Registered::Protobuf)
            }
            Some(_) => Err("it is neither Avro nor Protobuf".into()),
        };
        Ok(compiled.map_err(|cause| format!("the schema {id} cannot be used: {cause}"))?)
    }

    /// The name and text of each schema that these lead to.
    fn referred_to(&self, mut wanted: Vec<Reference>, id: u32) -> Decoded<Vec<(String, String)>> {
        let mut texts: Vec<(String, String)> = Vec::new();
        while let Some(Reference {
            name,
            subject,
            version,
        }) = wanted.pop()
        {
            if texts.iter().any(|(known, _)| *known == name) {
                continue;
            } else if texts.len() == MOST_REFERENCES {
                let problem = format!("the schema {id} has over {MOST_REFERENCES} references");
                return Err(problem.into());
            }
            let lacking = || format!("the schema registry lacks {name}, which schema {id} needs");
            let found = self.document(&["subjects", &subject, "versions", &version.to_string()])?;
            let found = found.ok_or_else(lacking)?;
            wanted.extend(found.references.unwrap_or_default());
            texts.push((name, found.schema));
        }
        Ok(texts)
    }

    /// `None` only if the registry itself says that it has no such thing. Any other 404 comes from
    /// a wrong URL or a proxy, and must not make dead letters of good messages.
    fn document(&self, segments: &[&str]) -> Decoded<Option<Document>> {
        let unavailable = |cause: &dyn fmt::Display| {
            Fault::Unavailable(format!("the schema registry cannot be asked: {cause}").into())
        };
        let registry = self.registry.as_ref();
        let registry = registry.ok_or_else(|| unavailable(&"schema_registry is not set"))?;
        let Answer { status, body } = registry.get(segments).map_err(|it| unavailable(&it))?;
        let is_unknown = |refusal: Refusal| (40_400..40_500).contains(&refusal.error_code);
        match status {
            200 if let Ok(document) = serde_json::from_slice(&body) => Ok(Some(document)),
            404 if serde_json::from_slice(&body).is_ok_and(is_unknown) => Ok(None),
            200 | 404 => Err(unavailable(&format_args!(
                "its HTTP {status} is no answer of a registry; check schema_registry.url"
            ))),
            401 | 403 => Err(unavailable(&format_args!(
                "it answered HTTP {status}; check the login in schema_registry"
            ))),
            _ => Err(unavailable(&format_args!("it answered HTTP {status}"))),
        }
    }
}

/// When it is full, it forgets the id that it has had longest.
struct Cache<T> {
    by_id: HashMap<u32, T>,
    order: VecDeque<u32>,
}

impl<T> Default for Cache<T> {
    fn default() -> Self {
        Self {
            by_id: HashMap::new(),
            order: VecDeque::new(),
        }
    }
}

impl<T> Cache<T> {
    fn insert(&mut self, id: u32, value: T) {
        if self.by_id.insert(id, value).is_none() {
            self.order.push_back(id);
        }
        if self.order.len() > MOST_SCHEMAS
            && let Some(oldest) = self.order.pop_front()
        {
            self.by_id.remove(&oldest);
        }
    }
}
