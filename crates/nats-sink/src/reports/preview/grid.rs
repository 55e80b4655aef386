//! Columns of text that fit a terminal, whatever the text holds.

use console::{Alignment, measure_text_width, pad_str, truncate_str};

use crate::logging::OneLine;

pub(super) const CUT_MARK: &str = "…";
const GAP: &str = "  ";

/// `text` on one line, with nothing that could steer a terminal, in at most `width` columns.
pub(super) fn fitted(text: &str, width: usize) -> String {
    // Marks that take no room could otherwise go on for ever.
    let mut characters = text.chars();
    let mut start = String::from_iter(characters.by_ref().take(4 * width));
    if characters.next().is_some() {
        start.push_str(CUT_MARK);
    }
    truncate_str(&OneLine(&start).to_string(), width, CUT_MARK).into_owned()
}

/// A heading, and then a cell for each row. All are safe to print.
pub(super) struct GridColumn(pub Vec<String>);

impl GridColumn {
    pub fn new(heading: &str, cells: impl IntoIterator<Item: AsRef<str>>, width: usize) -> Self {
        let mut all = vec![fitted(heading, width)];
        all.extend(cells.into_iter().map(|cell| fitted(cell.as_ref(), width)));
        Self(all)
    }

    fn width(&self) -> usize {
        let widths = self.0.iter().map(|cell| measure_text_width(cell));
        widths.max().unwrap_or_default()
    }
}

pub(super) fn side_by_side(columns: &[&GridColumn]) -> String {
    let widths: Vec<_> = columns.iter().map(|column| column.width()).collect();
    let line = |row: usize| {
        let cells = columns.iter().zip(&widths);
        let cells = cells.map(|(it, width)| pad_str(&it.0[row], *width, Alignment::Left, None));
        Vec::from_iter(cells).join(GAP).trim_end().to_owned()
    };
    let height = columns.first().map_or(0, |column| column.0.len());
    Vec::from_iter((0..height).map(line)).join("\n")
}

/// Columns that are too wide for a line go on in further blocks, each of which repeats `leading`.
pub(super) fn in_blocks(leading: &[GridColumn], others: &[GridColumn], width: usize) -> String {
    let room_of = |column: &GridColumn| column.width() + GAP.len();
    let indent: usize = leading.iter().map(room_of).sum();
    let (mut blocks, mut block, mut used) = (Vec::new(), Vec::from_iter(leading), indent);
    for column in others {
        if used > indent && used + column.width() > width {
            blocks.push(side_by_side(&block));
            (block, used) = (Vec::from_iter(leading), indent);
        }
        block.push(column);
        used += room_of(column);
    }
    blocks.push(side_by_side(&block));
    blocks.join("\n\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_escaped_and_cut_by_the_room_that_it_takes() {
        assert_eq!(fitted("a\n\u{1b}[2J\u{202e}", 40), r"a\n\u{1b}[2J\u{202e}");
        assert_eq!(fitted("日本語です", 7), "日本語…");
        assert_eq!(fitted(&"\u{301}".repeat(9000), 10).chars().count(), 41);
    }

    #[test]
    fn columns_that_do_not_fit_go_on_below_with_the_leading_ones() {
        let column = |heading, cell: &str| GridColumn::new(heading, [cell], 9);
        let others = [column("a", "日本"), column("b", "x"), column("c", "yyy")];
        assert_eq!(
            in_blocks(&[column("#", "1")], &others, 10),
            "#  a     b\n1  日本  x\n\n#  c\n1  yyy"
        );
    }
}
