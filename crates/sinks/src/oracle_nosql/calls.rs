//! What the connector is asked and what it answers, and the class of each error.

use nats_sink_model::json::Json;
use nats_sink_model::record::{ErrorType, Rejection};
use nats_sink_model::sink::WriteError;
use serde::Deserialize;

use nats_sink_storage::keyed::KeyedDocument;

#[derive(Clone, Copy)]
pub(super) enum Call<'a> {
    Put {
        entry: &'a KeyedDocument<'a>,
        if_absent: bool,
    },
    Get(&'a str),
    GetTable {
        operation: &'a str,
    },
    CreateTable {
        statement: &'a str,
        limits: Option<[i64; 3]>,
    },
}

impl Call<'_> {
    pub fn to_json(self) -> Json {
        let (name, members) = match self {
            Self::Put { entry, if_absent } => (
                "put",
                vec![
                    ("key", entry.key.into()),
                    ("document", entry.document.as_str().into()),
                    ("stored_at", entry.stored_at.epoch_nanos().into()),
                    ("if_absent", if_absent.into()),
                ],
            ),
            Self::Get(key) => ("get", vec![("key", key.into())]),
            Self::GetTable { operation } => ("get_table", vec![("operation", operation.into())]),
            Self::CreateTable { statement, limits } => (
                "create_table",
                vec![
                    ("statement", statement.into()),
                    ("limits", limits.map(Json::array).into()),
                ],
            ),
        };
        Json::object([(name, Json::object(members))])
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Answer {
    Stored(bool),
    Document(Option<String>),
    Table(TableFacts),
    Failure(Failure),
}

#[derive(Deserialize)]
pub(super) struct TableFacts {
    pub is_ready: bool,
    pub operation: String,
    /// JSON text.
    pub schema: String,
}

#[derive(Deserialize)]
pub(super) struct Failure {
    /// The name of the SDK's error code.
    code: String,
    message: String,
}

impl Failure {
    /// The request had no effect, and may well succeed in a moment.
    pub fn is_brief(&self) -> bool {
        matches!(
            self.code.as_str(),
            "ReadLimitExceeded"
                | "WriteLimitExceeded"
                | "TableBusy"
                | "TableNotReady"
                | "SecurityInfoUnavailable"
                | "RetryAuthentication"
        )
    }

    pub fn is_denial(&self) -> bool {
        self.code == "InsufficientPermission"
    }

    pub fn is_missing_table(&self) -> bool {
        self.code == "TableNotFound"
    }

    pub fn is_about_the_key(&self) -> bool {
        self.code == "KeySizeLimitExceeded"
    }

    /// True if it is certain that no row was the cause.
    fn clears_the_row(&self) -> bool {
        let code = self.code.as_str();
        let is_of_the_service = matches!(
            code,
            "InvalidAuthorization"
                | "RequestTimeout"
                | "ServiceUnavailable"
                | "UnsupportedProtocol"
        );
        match self.http_status() {
            Some(status) => !matches!(status.get(..3), Some("400" | "403" | "413" | "422" | "500")),
            None => {
                self.is_brief()
                    || self.is_denial()
                    || self.is_missing_table()
                    || self.is_the_sdks()
                    || is_of_the_service
                    || code.ends_with("LimitExceeded")
            }
        }
    }

    /// The SDK reports every HTTP status as an illegal argument, and adds the body.
    fn http_status(&self) -> Option<&str> {
        let status = self.message.strip_prefix("got unexpected http status: ")?;
        status.split(',').next()
    }

    fn is_the_sdks(&self) -> bool {
        self.message.starts_with("reqwest error")
    }

    pub fn into_error(self, call: Call<'_>) -> WriteError {
        let may_be_the_row = matches!(call, Call::Put { .. }) && !self.clears_the_row();
        match self.explain(call) {
            WriteError::Unavailable(why) | WriteError::Misconfigured(why) if may_be_the_row => {
                WriteError::SuspectWithin(Rejection::new(ErrorType::PermanentSink, why))
            }
            error => error,
        }
    }

    fn explain(&self, call: Call<'_>) -> WriteError {
        let Self { code, message } = self;
        if let Some(status) = self.http_status() {
            return WriteError::Unavailable(format!("Oracle NoSQL answered HTTP {status}").into());
        }
        // What the server says of a put may quote the row.
        let text = match call {
            Call::Put { .. } if !self.is_the_sdks() => {
                format!("a put to Oracle NoSQL failed with {code}")
            }
            _ => format!("a request to Oracle NoSQL failed with {code}: {message}"),
        };
        let rejected =
            |why| WriteError::BadRecordWithin(Rejection::new(ErrorType::PermanentSink, why));
        let advised = |advice| WriteError::Misconfigured(format!("{text}; {advice}").into());
        match code.as_str() {
            "Unfit" => rejected(format!("Oracle NoSQL cannot hold the payload: {message}")),
            "RowSizeLimitExceeded" | "KeySizeLimitExceeded" | "RequestSizeLimitExceeded" => {
                rejected(text)
            }
            "TableNotFound" => advised("create the table in table_name, or set auto_create"),
            "InvalidAuthorization" | "InsufficientPermission" => {
                advised("check auth_mode and what the login may do")
            }
            "IllegalArgument" => advised("check the table's fields and their types"),
            "SizeLimitExceeded" => advised("raise the table's storage limit"),
            _ => WriteError::Unavailable(text.into()),
        }
    }
}
