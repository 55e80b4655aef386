use nats_sink_model::config::Setting;

use crate::archive::ArchiveConfig;
use crate::archive::location::Location;
use crate::config_tests::assert_verdicts;

#[test]
fn a_setting_that_cannot_work_or_would_be_ignored_is_refused() {
    assert_verdicts(
        "archive",
        r#"
        ok "url": "S3://events/a/b=1/", "region_name": "eu-west-1", "max_records": "5"
        ok "format": "parquet", "compression": "zstd", "max_age_seconds": 0.5
        ok "partition": "none", "fields": [{"name": "date", "from": "$.d", "type": "date"}]
        url "url": "/data/orders"
        url "url": "file://data/orders"
        url "url": "file:///data/%00"
        url "url": "s3://key:secret@events"
        url "url": "s3://events/a/../b"
        compression "format": "parquet", "compression": "gzip"
        file_permissions "url": "s3://events", "file_permissions": "0640"
        ok "url": "az://events/a", "azure": {"account_name": "shop", "sas_token_env": "SAS"}
        ok "url": "az://events", "azure": {"client_id": "1-2", "client_secret_env": "SECRET"}
        ok "url": "gs://my_events/a", "gcs": {"credentials_file": "k"}, "request_timeout_seconds": 5
        url "url": "az://shop.blob.core.windows.net/events"
        url "url": "az://events?sig=1"
        azure "url": "gs://events", "azure": {}
        gcs "gcs": {}
        region_name "url": "az://events", "region_name": "eu-west-1"
        azure.sas_token_env "url": "az://events", "azure": {"account_key_env": "K", "sas_token_env": "S"}
        azure.client_id "url": "az://events", "azure": {"account_key_env": "K", "client_id": "1"}
        azure.account_key_env "url": "az://events", "azure": {"account_key_env": "a2V5=="}
        max_records "max_records": 0
        region_name "region_name": "eu-west-1"
        endpoint_url "url": "s3://events", "endpoint_url": "http://a.invalid"
        fields[0].name "fields": [{"name": "Payload", "from": "$.p", "type": "text"}]
        fields[0].name "fields": [{"name": "date", "from": "$.d", "type": "date"}]
        fields[0].from "fields": [{"name": "a", "from": "@.a", "type": "text"}]
        fields[0].from "fields": [{"name": "a", "from": "key", "type": "text"}]
        ok "partition_by": ["Days( Timestamp )", "bucket(16, subject)", "stream"], "fields": "auto"
        ok "partition_by": ["date"], "fields": [{"name": "date", "from": "$.d", "type": "date"}]
        ok "event_columns": [], "rows": "$.a[*]", "fields": [{"name": "subject", "from": "@.a", "type": "text"}]
        partition "partition": "day", "partition_by": ["subject"]
        partition_by[0] "partition_by": ["device"], "fields": "auto"
        partition_by[0] "partition_by": ["timestamp"]
        partition_by[0] "partition_by": ["day(subject)"]
        partition_by[0] "partition_by": ["week(timestamp)"]
        partition_by[0] "partition_by": ["bucket(0, subject)"]
        partition_by[0] "partition_by": ["payload"]
        partition_by[0] "partition_by": ["subject"], "event_columns": ["payload"]
        partition_by[0] "partition_by": ["_id"], "fields": [{"name": "_id", "from": "$.a", "type": "text"}]
        partition_by[1] "partition_by": ["bucket(2, subject)", "bucket(3, subject)"]
        fields[0].name "partition_by": ["day(timestamp)"], "fields": [{"name": "timestamp_day", "from": "$.a", "type": "text"}]
        event_columns "event_columns": []
        event_columns "event_columns": ["row_index"]
        "#,
    );
}

#[test]
fn a_path_may_be_written_plainly_or_escaped() {
    for url in ["file:///a b/é#%", "file://localhost/a%20b/%C3%A9%23%25"] {
        let config = ArchiveConfig::from_json(&format!(r#"{{"url": "{url}"}}"#)).unwrap();
        assert_eq!(config.url, Location::Folder("/a b/é#%".into()));
        assert_eq!(config.url.to_string().parse(), Ok(config.url));
    }
}
