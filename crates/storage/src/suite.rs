//! For tests that run the [sink suite](nats_sink_model::sink::suite) on a sink with a reader.

use nats_sink_model::json::Json;

use crate::read_back::{Keys, ReadError, StoredRecord};
use crate::spec::SinkConfig;

/// What `Destination::read_back` must give. It panics on a record that is not whole.
pub async fn read_back(config: &dyn SinkConfig) -> Vec<(u64, Json)> {
    let (keys, mut copies) = (Keys::default(), Vec::new());
    let reader = config.read_back(&keys).expect("the sink has a reader");
    let reader = reader.expect("the reader opens");
    let mut keep = |read: Result<StoredRecord, ReadError>| {
        let record = read.expect("each record can be read");
        assert_eq!(record.faults, [""; 0], "{}", record.place);
        let body = record.body.expect("the payload is stored");
        let payload = Json::parse(body.payload.bytes()).expect("the suite sends JSON");
        copies.push((record.sequence, payload));
    };
    reader.read(&mut keep).await.expect("all of it is read");
    copies
}
