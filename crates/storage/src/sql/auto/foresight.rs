//! What the sink would make of a sample, with the changes to its tables only imagined.

use std::sync::Arc;

use nats_sink_model::record::{Record, Timestamp};

use super::growth::{Growth, imagine};
use super::shape::{Settings, Shape};
use super::survey::Survey;
use crate::sql::Database;
use crate::table::Projection;
use crate::table::fields::IgnoredKeys;
use crate::table::preview::{SinkPreview, Stored};

/// It writes nothing. Tables that it cannot read are taken to be made by the sample.
pub(crate) async fn foresee(
    mut settings: Settings,
    database: Option<Arc<dyn Database>>,
    sample: &[Arc<Record>],
) -> SinkPreview {
    let mut found = None;
    if let Some(database) = database
        && let Ok(mut connection) = database.connect().await
    {
        found = settings.find(&mut *connection).await.ok();
        connection.close().await;
    }
    settings.auto_create |= found.is_none();
    let found = found.unwrap_or_else(|| settings.nothing_found());
    let logs = Vec::from_iter(found.iter().map(|_| IgnoredKeys::default()));
    let (mut shape, now) = (Shape::new(&Arc::new(settings), found), Timestamp::now());
    let survey_all =
        |shape: &Shape| Vec::from_iter(sample.iter().map(|it| Survey::of(shape, &logs, it, now)));
    let mut surveys = survey_all(&shape);
    // Each round meets the needs of one record at least.
    for _ in sample {
        let round = Growth::default().next_round(&shape, &surveys);
        if round.is_empty() {
            break;
        }
        shape = imagine(&shape, &round);
        surveys = survey_all(&shape);
    }
    preview_of(&shape, sample, surveys)
}

fn preview_of(shape: &Shape, sample: &[Arc<Record>], surveys: Vec<Survey>) -> SinkPreview {
    let wraps_nul = !shape.settings.dialect.takes_nul_in_json();
    let mut preview = SinkPreview {
        tables: shape.projection.tables().to_vec(),
        ..SinkPreview::default()
    };
    for (record, survey) in sample.iter().zip(surveys) {
        preview.stored.push(match survey.rows {
            Ok(mut rows) => {
                if wraps_nul {
                    rows.wrap_nul(&preview.tables, record);
                }
                for (key, cause) in survey.news {
                    let keys = preview.keys_without_column.entry((survey.table, cause));
                    keys.or_default().insert(key);
                }
                Stored::Rows(rows)
            }
            Err(rejection) => Stored::Rejected {
                rejection,
                table: Some(survey.table),
            },
        });
    }
    preview
}
