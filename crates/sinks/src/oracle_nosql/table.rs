//! One table: made or checked, then written and read by key.

use std::time::Duration;

use nats_sink_model::record::Reason;
use nats_sink_model::sink::{WriteError, async_trait};
use nats_sink_storage::keyed::{KeyValue, KeyedDocument, Lookup, OnDemand};
use serde::Deserialize;
use tokio::time::{Instant, sleep};

use super::calls::{Answer, Call, TableFacts};
use super::connector::Sdk;
use super::{Deployment, OracleNosqlConfig};

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// The cloud throttles questions about a table, so they cannot precede each put.
const DEFINITION_LIFETIME: Duration = Duration::from_secs(60);

pub(super) struct Table {
    config: OracleNosqlConfig,
    sdk: Sdk,
    /// When its definition was last found to fit.
    checked: OnDemand<Instant>,
}

impl Table {
    pub fn new(config: &OracleNosqlConfig) -> Result<Self, Reason> {
        Ok(Self {
            sdk: Sdk::new(config)?,
            config: config.clone(),
            checked: OnDemand::default(),
        })
    }

    /// Waits out throttling, which is routine in the cloud and should not use up deliveries.
    async fn ask(&self, call: Call<'_>) -> Result<Answer, WriteError> {
        let deadline = Instant::now() + self.config.request_timeout_seconds.seconds();
        let mut pause = FIRST_PAUSE;
        loop {
            match self.sdk.call(call).await? {
                Answer::Failure(why) if why.is_brief() && Instant::now() + pause < deadline => {
                    sleep(pause).await;
                    pause = LONGEST_PAUSE.min(pause * 2);
                }
                answer => return Ok(answer),
            }
        }
    }

    async fn ask_of_rows(&self, call: Call<'_>) -> Result<Answer, WriteError> {
        let is_recent = |at: &Instant| at.elapsed() < DEFINITION_LIFETIME;
        let checked = self.checked.get(is_recent, self.prepare()).await?;
        let answer = self.ask(call).await?;
        if matches!(&answer, Answer::Failure(why) if why.is_missing_table()) {
            self.checked.discard(&checked).await;
        }
        Ok(answer)
    }

    async fn prepare(&self) -> Result<Instant, WriteError> {
        let (call, auto_create) = (Call::GetTable { operation: "" }, self.config.auto_create);
        // Asking comes first, because the cloud allows only four DDL statements a minute.
        let table = match self.ask(call).await? {
            Answer::Table(table) => table,
            Answer::Failure(why) if why.is_missing_table() && auto_create => self.create().await?,
            Answer::Failure(why) if why.is_denial() => {
                return Err(self.without_definition(
                    "the login may not read it. Allow it to describe the table",
                ));
            }
            other => return Err(error_of(other, call)),
        };
        self.check_fields(&self.when_ready(table).await?.schema)?;
        Ok(Instant::now())
    }

    fn without_definition(&self, cause: &str) -> WriteError {
        WriteError::Misconfigured(Reason::new(format_args!(
            "nothing is put without the definition of the table {}, because the store drops a \
             field that it lacks; {cause}",
            self.config.table_name
        )))
    }

    async fn create(&self) -> Result<TableFacts, WriteError> {
        let config = &self.config;
        let (table, key) = (&config.table_name, &config.key_field);
        let (value, time) = (&config.value_field, &config.stored_at_field);
        let statement = &format!(
            "CREATE TABLE IF NOT EXISTS {table} ({key} STRING, {value} JSON, {time} LONG, \
             PRIMARY KEY({key}))"
        );
        let limits = [
            config.read_units.get(),
            config.write_units.get(),
            config.storage_gb.get(),
        ];
        let limits = (config.deployment_mode != Deployment::KvStore).then_some(limits);
        self.facts(Call::CreateTable { statement, limits }).await
    }

    async fn when_ready(&self, mut table: TableFacts) -> Result<TableFacts, WriteError> {
        let deadline = Instant::now() + self.config.table_timeout_ms.millis();
        let operation = &table.operation.clone();
        while !table.is_ready {
            let left = deadline.saturating_duration_since(Instant::now());
            if left.is_zero() {
                let reason = "the Oracle NoSQL table was not ready within table_timeout_ms";
                return Err(WriteError::Unavailable(reason.into()));
            }
            sleep(left.min(self.config.table_poll_interval_ms.millis())).await;
            table = self.facts(Call::GetTable { operation }).await?;
        }
        Ok(table)
    }

    async fn facts(&self, call: Call<'_>) -> Result<TableFacts, WriteError> {
        match self.ask(call).await? {
            Answer::Table(table) => Ok(table),
            other => Err(error_of(other, call)),
        }
    }

    /// A put leaves out any field that the table lacks, and succeeds.
    fn check_fields(&self, schema: &str) -> Result<(), WriteError> {
        let Ok(schema) = serde_json::from_str::<Schema>(schema) else {
            return Err(self.without_definition("the store gave none that lists its fields"));
        };
        let config = &self.config;
        let has = |name: &str| {
            let mut fields = schema.fields.iter();
            schema.json_collection || fields.any(|field| field.name.eq_ignore_ascii_case(name))
        };
        let wanted = [
            ("key_field", &config.key_field),
            ("value_field", &config.value_field),
            ("stored_at_field", &config.stored_at_field),
        ];
        let lacking = wanted.iter().find(|(_, name)| !has(name.as_str()));
        let Some((setting, name)) = lacking else {
            return Ok(());
        };
        let table = &config.table_name;
        let reason = format!("the table {table} has no field {name}; add it, or change {setting}");
        Err(WriteError::Misconfigured(reason.into()))
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Schema {
    fields: Vec<Field>,
    /// Such a table takes any field.
    #[serde(default)]
    json_collection: bool,
}

#[derive(Deserialize)]
struct Field {
    name: String,
}

fn error_of(answer: Answer, call: Call<'_>) -> WriteError {
    match answer {
        Answer::Failure(why) => why.into_error(call),
        _ => WriteError::Unavailable("the connector answered another kind of call".into()),
    }
}

#[async_trait]
impl KeyValue for Table {
    async fn put(&self, entry: KeyedDocument<'_>, if_absent: bool) -> Result<bool, WriteError> {
        let entry = &entry;
        let call = Call::Put { entry, if_absent };
        match self.ask_of_rows(call).await? {
            Answer::Stored(false) if !if_absent => Err(WriteError::Unavailable(
                "Oracle NoSQL did not confirm a put".into(),
            )),
            Answer::Stored(is_stored) => Ok(is_stored),
            // No publisher chooses a stream's name or a sequence, and all later messages would follow.
            Answer::Failure(why)
                if why.is_about_the_key() && self.config.key_strategy.is_unique_to_a_message() =>
            {
                let reason = format!("{}; shorten key_prefix", why.into_error(call));
                Err(WriteError::Misconfigured(reason.into()))
            }
            other => Err(error_of(other, call)),
        }
    }

    async fn get(&self, key: &str) -> Result<Lookup, WriteError> {
        let call = Call::Get(key);
        match self.ask_of_rows(call).await? {
            Answer::Document(None) => Ok(Lookup::Nothing),
            Answer::Document(Some(text)) => Ok(Lookup::Document(text.into_bytes())),
            Answer::Failure(why) if why.is_denial() => {
                Ok(Lookup::Denied(Reason::new(why.into_error(call))))
            }
            other => Err(error_of(other, call)),
        }
    }

    /// By a get once the table is known: the cloud throttles questions about a table.
    async fn check(&self) -> Result<(), WriteError> {
        self.get("nats-sink-probe").await.map(drop)
    }
}
