//! The columns that ingestr's tables have before any flag changes them.

use nats_sink_storage::table::fields::FieldType;
use nats_sink_storage::table::{Column, Identifier, Role};

/// What a column holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Part {
    Data,
    Nats,
    Id,
    StreamingId,
    Envelope,
    Order,
    LoadedAt,
}

impl Part {
    pub fn name(self) -> &'static str {
        match self {
            Self::Data | Self::Envelope => "data",
            Self::Nats => "nats",
            Self::Id => "nats_msg_id",
            Self::StreamingId => "msg_id",
            Self::Order => "_ingestr_order",
            Self::LoadedAt => "_ingestr_loaded_at",
        }
    }

    pub fn is_named(self, name: &str) -> bool {
        self.name().eq_ignore_ascii_case(name)
    }

    pub fn column(self) -> Column {
        let (kind, max_chars) = match self {
            Self::Data | Self::Nats | Self::Envelope => (FieldType::Json, None),
            Self::Id | Self::StreamingId => (FieldType::Text, Some(255)),
            Self::Order => (FieldType::Integer, None),
            Self::LoadedAt => (FieldType::Timestamp, None),
        };
        let role = match self {
            Self::LoadedAt => Role::LoadTime,
            _ => Role::Message,
        };
        Column {
            max_chars,
            ..Column::new(Identifier::new(self.name()), kind, role)
        }
    }
}
