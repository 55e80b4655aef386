//! Compares a command's output with what a page shows of it.

/// On a line of its own it stands for any lines, and within a line for any text.
const ELLIPSIS: &str = "...";

/// Blank lines, padding and the rules of a table do not count.
pub fn is_as_shown(shown: &str, printed: &str) -> bool {
    lines_match(&plain_lines(shown), &plain_lines(printed))
}

fn plain_lines(text: &str) -> Vec<String> {
    let unpadded = |cell: &str| Vec::from_iter(cell.split_whitespace()).join(" ");
    let cells = |line: &str| Vec::from_iter(line.trim_matches('|').split('|').map(unpadded));
    let has_content = |line: &&str| line.contains(|letter| !"-+|: ".contains(letter));
    let lines = text.lines().filter(has_content);
    lines.map(|line| cells(line).join("|")).collect()
}

fn lines_match(shown: &[String], printed: &[String]) -> bool {
    match (shown, printed) {
        ([first, rest @ ..], _) if first == ELLIPSIS => {
            (0..=printed.len()).any(|skipped| lines_match(rest, &printed[skipped..]))
        }
        ([first, rest @ ..], [line, more @ ..]) => {
            line_matches(first, line) && lines_match(rest, more)
        }
        _ => shown.is_empty() && printed.is_empty(),
    }
}

fn line_matches(shown: &str, printed: &str) -> bool {
    let Some((start, rest)) = shown.split_once(ELLIPSIS) else {
        return shown == printed;
    };
    printed.strip_prefix(start).is_some_and(|after| {
        let mut ends = (0..=after.len()).filter_map(|skipped| after.get(skipped..));
        ends.any(|end| line_matches(rest, end))
    })
}

#[test]
fn only_layout_and_what_an_ellipsis_hides_may_differ() {
    let table = "| id | name |\n|----|------|\n| 1  | Ada  |\n";
    assert!(is_as_shown(table, "id|name\n1|Ada"));
    assert!(is_as_shown("a ... z\n...\nend", "a b z\n1\n2\nend"));
    for printed in ["id|name", "id|name\n1|Bob", "id|name\n1|Ada\n1|Ada", ""] {
        assert!(!is_as_shown(table, printed), "{printed}");
    }
    assert!(!is_as_shown("a ... z\n...\nend", "a b y\nend"));
    assert!(!is_as_shown("...\nend", "end\nmore"));
}
