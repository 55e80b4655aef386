//! Prometheus text format.

use indexmap::IndexMap;
use nats_sink_model::metrics::{Kind, Namespace, Row, Spec};
use nats_sink_model::record::Reason;

use crate::number::number_text;

/// The format wants the lines of one metric together, so each metric comes where its first row does.
pub fn lines(namespace: &Namespace, rows: &[Row]) -> Result<Vec<String>, Reason> {
    let mut families = IndexMap::<&str, Vec<String>>::new();
    for row in rows {
        if !row.is_legacy() && Spec::named(&row.metric).is_none() {
            return Err(format!("unknown metric name: {}", row.metric).into());
        }
        let family = format!("{namespace}_{}", row.metric);
        let lines = families
            .entry(&row.metric)
            .or_insert_with(|| heading(&family, row));
        lines.push(sample(&family, row));
    }
    Ok(families.into_values().flatten().collect())
}

fn heading(family: &str, row: &Row) -> Vec<String> {
    let kind = match row.kind {
        Kind::Observation => "summary",
        kind => kind.as_str(),
    };
    vec![
        format!("# HELP {family} {}", row.description()),
        format!("# TYPE {family} {kind}"),
    ]
}

fn sample(family: &str, row: &Row) -> String {
    let stat = row.stat.map(|stat| format!("_{stat}")).unwrap_or_default();
    let pair = |(name, value)| format!("{name}=\"{value}\"");
    let labels = match row.labels.iter().map(pair).collect::<Vec<_>>() {
        pairs if pairs.is_empty() => String::new(),
        pairs => format!("{{{}}}", pairs.join(",")),
    };
    format!("{family}{stat}{labels} {}", number_text(row.value))
}
