//! `ingest --dest-uri clickhouse://...`, into tables as ingestr lays them out.
//!
//! Their rows have no stamp, so an insert cannot drop those that are stored. A `ReplacingMergeTree`
//! takes them again instead, and is then told to merge.

mod layout;
mod load;
mod uri;

use std::sync::Arc;

use nats_sink_model::record::Reason;
use nats_sink_storage::sql::address::is_loopback;
use nats_sink_storage::table_store::{StoreFacts, StoreTable, StoreUrls, TableLoad, TableStore};

use self::load::Load;
use self::uri::Uri;

pub(super) const URLS: StoreUrls = StoreUrls {
    schemes: &["clickhouse"],
    open: |text| Ok(Arc::new(Uri::parse(text)?)),
};

impl TableStore for Uri {
    fn facts(&self) -> StoreFacts {
        StoreFacts {
            place: format!("Clickhouse {}/{}", self.url.authority(), self.database),
            is_local: self.url.host_str().is_some_and(is_loopback),
            is_one_table: false,
            merges: true,
        }
    }

    fn table(&self, load: TableLoad) -> Result<Box<dyn StoreTable>, Reason> {
        Ok(Box::new(Load::new(self.clone(), load)))
    }
}
