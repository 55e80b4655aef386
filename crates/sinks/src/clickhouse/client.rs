//! Statements and inserts, through ClickHouse's own client.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use clickhouse::Compression;
use clickhouse::query::Query;
use nats_sink_model::config::Secret;
use nats_sink_net::tls::Trust;
use nats_sink_storage::sql::{DbError, EachRow};
use nats_sink_storage::table::fields::Value;
use tokio::time::Instant;
use url::Url;

use super::errors::{self, Holds};
use super::row_binary::RowReader;
use super::settings::{Profile, Reach};
use super::{ClickhouseCompression, connector};

/// Much larger blocks would each take fresh pages from the kernel.
pub(super) const BLOCK_BYTES: usize = 192 << 10;
const TURN_PAUSE_MS: std::ops::Range<u64> = 10..40;

#[derive(Clone)]
pub(super) struct ClientOptions {
    pub url: Url,
    pub trust: Trust,
    pub database: String,
    pub user: String,
    pub password: Option<Secret>,
    pub compression: ClickhouseCompression,
    pub waits_for_quorum: bool,
    pub timeout: Duration,
}

/// Apart from the login, its calls have no deadline of their own.
#[derive(Clone)]
pub(super) struct Client {
    inner: clickhouse::Client,
    profile: Arc<Profile>,
    timeout: Duration,
}

/// Rows in the format `RowBinary`. They are asked for again if the insert must wait its turn.
pub(super) trait Blocks: Sync {
    fn blocks(&self) -> Box<dyn Iterator<Item = Bytes> + Send + '_>;
}

impl Blocks for Bytes {
    fn blocks(&self) -> Box<dyn Iterator<Item = Bytes> + Send + '_> {
        Box::new(self.chunks(BLOCK_BYTES).map(|block| self.slice_ref(block)))
    }
}

pub(super) struct Insert<'a> {
    /// Quoted.
    pub table: &'a str,
    /// What follows the table's name, up to `FORMAT`.
    pub clauses: &'a str,
    pub rows: &'a dyn Blocks,
    /// Which messages the rows are of, for the log.
    pub contents: &'a str,
    pub reach: Reach,
    /// It waits until no other query with this id runs on the server.
    pub query_id: &'a str,
}

impl Client {
    /// Logs in, and reads which settings the server knows.
    pub async fn connect(options: &ClientOptions) -> Result<Self, DbError> {
        let mut inner = connector::client(options.trust.clone())
            .with_url(options.url.as_str())
            .with_database(&options.database)
            .with_user(&options.user)
            .with_product_info("nats-sink", env!("CARGO_PKG_VERSION"))
            .with_compression(match options.compression {
                ClickhouseCompression::Lz4 => Compression::Lz4,
                ClickhouseCompression::Zstd => Compression::Zstd(1),
                ClickhouseCompression::None => Compression::None,
            });
        if let Some(password) = &options.password {
            // One that is read from a file often ends in a newline.
            inner = inner.with_password(password.expose().trim_end_matches(['\r', '\n']));
        }
        let mut client = Self {
            inner,
            profile: Arc::default(),
            timeout: options.timeout,
        };
        let late = || DbError::unavailable("no answer within timeout_seconds");
        let read = tokio::time::timeout(options.timeout, client.read_profile()).await;
        read.unwrap_or_else(|_| Err(late())).map_err(|error| {
            let server = options.url.authority();
            error.context(format_args!("cannot connect to ClickHouse at {server}"))
        })?;
        Ok(client)
    }

    async fn read_profile(&mut self) -> Result<(), DbError> {
        let mut rows = self.texts(&Profile::query()).await?;
        if rows.is_empty() {
            // Only a profile's `offset` hides the row, so the server knows that setting.
            self.profile = Arc::new(Profile::parse("offset="));
            rows = self.texts(&Profile::query()).await?;
        }
        let profile = rows.first().map(|[text]| Profile::parse(text));
        let stranger = || DbError::unavailable("the answer is not one of ClickHouse");
        self.profile = Arc::new(profile.filter(|it| !it.0.is_empty()).ok_or_else(stranger)?);
        Ok(())
    }

    /// For a statement that holds no value of a message.
    pub async fn execute(&self, statement: &str) -> Result<(), DbError> {
        let mut query = self.inner.query_raw(statement);
        for (name, value) in self.profile.for_write(statement, Reach::default()) {
            query = query.with_setting(name, value);
        }
        let done = query.execute().await;
        done.map_err(|error| errors::judge(&error, Holds::NoValues))
    }

    pub fn select(&self, statement: &str, reach: Reach) -> Query {
        let settings = self.profile.for_read(statement, reach).into_iter();
        let set = |query: Query, (name, value)| query.with_setting(name, value);
        settings.fold(self.inner.query_raw(statement), set)
    }

    /// Holds only a few rows at a time.
    pub async fn read(query: Query, holds: Holds, each: &mut EachRow<'_>) -> Result<(), DbError> {
        Self::read_with(RowReader::default(), query, holds, each).await
    }

    async fn read_with(
        mut reader: RowReader,
        query: Query,
        holds: Holds,
        each: &mut EachRow<'_>,
    ) -> Result<(), DbError> {
        let judge = |error| errors::judge(&error, holds).blaming_no_record();
        let mut cursor = query.fetch_bytes(reader.format()).map_err(judge)?;
        while let Some(chunk) = cursor.next().await.map_err(judge)? {
            if reader.feed(&chunk, each)?.is_break() {
                return Ok(());
            }
        }
        reader.finish()
    }

    /// The rows of a small answer about the server's own tables and settings. Each column must be
    /// a `String`.
    pub async fn texts<const N: usize>(
        &self,
        statement: &str,
    ) -> Result<Vec<[String; N]>, DbError> {
        let mut rows = Vec::new();
        let mut keep = |row: Vec<Value>| {
            let text = |at: usize| row.get(at).and_then(Value::to_text).unwrap_or_default();
            rows.push(std::array::from_fn(text));
            std::ops::ControlFlow::Continue(())
        };
        let query = self.select(statement, Reach::default());
        Self::read_with(RowReader::of_texts(N), query, Holds::NoValues, &mut keep).await?;
        Ok(rows)
    }

    /// Returns once the server has confirmed all rows. After an error it may have stored any.
    pub async fn insert(&self, insert: &Insert<'_>) -> Result<(), DbError> {
        // The other half is for the insert itself.
        let deadline = Instant::now() + self.timeout / 2;
        let mut sent = self.send(insert).await;
        while sent.as_ref().is_err_and(errors::is_id_taken) {
            if Instant::now() >= deadline {
                return Err(DbError::unavailable(format_args!(
                    "an earlier insert into {} is still running on the server, with the query id {}",
                    insert.table, insert.query_id
                )));
            }
            tokio::time::sleep(Duration::from_millis(fastrand::u64(TURN_PAUSE_MS))).await;
            // This asks whether the id is free without sending the rows again.
            let mut probe = self.inner.query_raw("SELECT 1");
            for (name, value) in self.profile.for_write("", Reach::default()) {
                probe = probe.with_setting(name, value);
            }
            sent = probe
                .with_setting("query_id", insert.query_id)
                .execute()
                .await;
            if sent.is_ok() {
                sent = self.send(insert).await;
            }
        }
        sent.map_err(|error| {
            // The table itself may have taken the rows, and then the next attempt skips them.
            if let Some(view) = errors::failed_view(&error) {
                tracing::error!(
                    "the materialized view {view} failed during an insert of {} into {}. Rows that \
                     the table has taken are not sent again, so its views may lack them all; fill \
                     them from the table",
                    insert.contents,
                    insert.table
                );
            }
            errors::judge(&error, Holds::Values)
        })
    }

    async fn send(&self, insert: &Insert<'_>) -> clickhouse::error::Result<()> {
        // The server joins the URL's query and the body. Proxies take no long URL.
        let start = format!("INSERT INTO {}", insert.table);
        let rest = format!("{} FORMAT RowBinary\n", insert.clauses);
        let settings = self
            .profile
            .for_write(&(start.clone() + &rest), insert.reach);
        let mut request = self.inner.insert_formatted_with(start);
        for (name, value) in settings {
            request = request.with_setting(name, value);
        }
        let mut request = request.with_setting("query_id", insert.query_id);
        request.send(rest.into()).await?;
        for block in insert.rows.blocks() {
            request.send(block).await?;
        }
        request.end().await
    }
}
