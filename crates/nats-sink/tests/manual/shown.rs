//! Finds our programs' command lines in the manual.

use std::fs;

use super::PROGRAMS;
use crate::support::{files_under, project_root};

pub struct Shown {
    pub line: String,
    /// It has brackets or alternatives, or stands in a sentence, and so is not for copying.
    pub is_synopsis: bool,
}

impl Shown {
    /// The program and its subcommands: several, for a line such as `dlq (list | show)`.
    pub fn commands(&self) -> Vec<Vec<&str>> {
        let is_name = |word: &&str| {
            !word.starts_with('-') && word.chars().all(|c| c.is_ascii_lowercase() || c == '-')
        };
        let words: Vec<_> = self.line.split_whitespace().take_while(is_name).collect();
        let rest = self.line.strip_prefix(&words.join(" ")).unwrap_or_default();
        match rest.strip_prefix(" (").and_then(|it| it.split_once(')')) {
            Some((choices, _)) if choices.split(" | ").all(|it| is_name(&it)) => {
                let with = |choice| [&words[..], &[choice]].concat();
                choices.split(" | ").map(with).collect()
            }
            _ => vec![words],
        }
    }
}

pub fn flags(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c.is_whitespace() || "[]()|,=`".contains(c))
        .filter(|word| word.starts_with('-') && word.len() > 1)
}

/// Each page's path in the project, with its commands in order.
pub fn pages() -> Vec<(String, Vec<Shown>)> {
    let root = project_root();
    let mut paths = vec![root.join("README.md"), root.join("examples/README.md")];
    paths.extend(files_under(&root.join("docs")));
    paths.retain(|path| path.extension().is_some_and(|ending| ending == "md"));
    let read = |path: &std::path::PathBuf| {
        let name = path.strip_prefix(root).unwrap().display().to_string();
        (name, commands_in(&fs::read_to_string(path).unwrap()))
    };
    paths.iter().map(read).collect()
}

fn commands_in(page: &str) -> Vec<Shown> {
    let page = page.replace("\\\n", " ").replace("\n    [", " [");
    let mut found = Vec::new();
    let mut add = |line: &str, in_a_sentence: bool| {
        let line = line.split(" #").next().unwrap().trim_end();
        if PROGRAMS.contains(&line.split(' ').next().unwrap()) {
            found.push(Shown {
                line: line.to_owned(),
                is_synopsis: in_a_sentence || line.contains(['[', '(', '|']),
            });
        }
    };
    for (index, part) in page.split("```").enumerate() {
        if index % 2 == 0 {
            let spans = part.split('`').skip(1).step_by(2);
            spans.for_each(|span| add(span, true));
        } else if let Some(script) = part.strip_prefix("sh\n") {
            script.lines().for_each(|line| add(line, false));
        } else if let Some(session) = part.strip_prefix("console\n") {
            let typed = session.lines().filter_map(|line| line.strip_prefix("$ "));
            typed.for_each(|line| add(line, false));
        }
    }
    found
}
