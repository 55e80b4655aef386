//! The values that ingestr's files spell otherwise than the archive's do.

use nats_sink_storage::table::{Cell, Cells, Change, RowWriter};

/// Passes rows on with each cell respelt.
pub(super) struct Respelt<'a>(pub &'a mut dyn RowWriter, pub fn(Cell<'_>) -> Cell<'_>);

impl RowWriter for Respelt<'_> {
    fn row(&mut self, table: usize, change: Change, cells: Cells<'_, '_>) {
        self.0.row(table, change, &mut cells.map(self.1));
    }
}

/// RFC 3339 with `Z`, and no zero at the end of the fraction.
pub(super) fn time_as_text(cell: Cell<'_>) -> Cell<'_> {
    let Cell::Timestamp(time) = cell else {
        return cell;
    };
    let text = time.to_string();
    let mut clock = text.trim_end_matches("+00:00");
    if clock.contains('.') {
        clock = clock.trim_end_matches('0').trim_end_matches('.');
    }
    Cell::Text(format!("{clock}Z").into())
}

pub(super) fn uuid_as_text(cell: Cell<'_>) -> Cell<'_> {
    match cell {
        Cell::Uuid(id) => Cell::Text(id.to_string().into()),
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use nats_sink_model::record::Timestamp;
    use nats_sink_storage::table::fields::Value;

    use super::*;

    #[test]
    fn a_time_ends_in_z_and_loses_only_the_zeros_of_its_fraction() {
        for text in ["2026-01-10T00:00:00Z", "2026-01-10T00:00:10.12Z"] {
            let cell = time_as_text(Cell::Timestamp(Timestamp::parse(text).unwrap()));
            assert_eq!(Value::from(cell), Value::from(text));
        }
    }
}
