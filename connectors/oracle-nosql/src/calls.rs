//! Each call is one request to the store.

use oracle_nosql_rust_sdk::types::{Consistency, FieldValue, MapValue, TableLimits, TableState};
use oracle_nosql_rust_sdk::{
    GetRequest, GetTableRequest, Handle, NoSQLError, PutRequest, TableRequest, TableResult,
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::login::Settings;
use crate::values;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Call {
    Put {
        key: String,
        /// JSON text.
        document: String,
        stored_at: i64,
        if_absent: bool,
    },
    Get {
        key: String,
    },
    GetTable {
        operation: String,
    },
    CreateTable {
        statement: String,
        /// Read units, write units and gigabytes.
        limits: Option<[i32; 3]>,
    },
}

impl Call {
    pub async fn make(self, handle: &Handle, settings: &Settings) -> Result<Value, NoSQLError> {
        let table = &settings.table_name;
        let keyed = |key| MapValue::new().string(&settings.key_field, key);
        match self {
            Self::Put {
                key,
                document,
                stored_at,
                if_absent,
            } => {
                let mut row = keyed(key).i64(&settings.stored_at_field, stored_at);
                match values::from_json(&document) {
                    Ok(value) => row.put_field_value(&settings.value_field, value),
                    Err(problem) => {
                        return Ok(json!({"failure": {"code": "Unfit", "message": problem}}));
                    }
                }
                let put = PutRequest::new(table).value(row);
                let put = if if_absent { put.if_absent() } else { put };
                Ok(json!({"stored": put.execute(handle).await?.version().is_some()}))
            }
            Self::Get { key } => {
                // A replica may not yet have the row that has just refused a put.
                let get = GetRequest::new(table).consistency(Consistency::Absolute);
                let found = get.key(keyed(key)).execute(handle).await?;
                let document = found.row().map(|row| {
                    let value = field(row, &settings.value_field);
                    value.map_or(Value::Null, values::to_json).to_string()
                });
                Ok(json!({"document": document}))
            }
            Self::GetTable { operation } => {
                let request = GetTableRequest::new(table).operation_id(&operation);
                Ok(described(&request.execute(handle).await?))
            }
            Self::CreateTable { statement, limits } => {
                let mut request = TableRequest::new(table).statement(&statement);
                if let Some([read, write, storage]) = limits {
                    request = request.limits(&TableLimits::provisioned(read, write, storage));
                }
                Ok(described(&request.execute(handle).await?))
            }
        }
    }
}

/// A row spells its fields as the table does, which may differ in case from the config.
fn field<'a>(row: &'a MapValue, name: &str) -> Option<&'a FieldValue> {
    let mut fields = row.iter();
    fields.find_map(|(field, value)| field.eq_ignore_ascii_case(name).then_some(value))
}

fn described(table: &TableResult) -> Value {
    json!({"table": {
        "is_ready": matches!(table.state(), TableState::Active | TableState::Updating),
        "operation": table.operation_id(),
        "schema": table.schema(),
    }})
}
