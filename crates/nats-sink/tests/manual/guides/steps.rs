//! What a page tells its reader to do.

pub enum Step {
    /// A block after a sentence that ends in "as `NAME`:".
    Save { name: String, text: String },
    /// A command of an `sh` block, or of a `console` block with the lines that follow it.
    Run { line: String, shown: String },
}

pub fn steps_of(page: &str) -> Vec<Step> {
    let parts: Vec<_> = page.split("```").collect();
    let mut steps = Vec::new();
    for [before, block] in parts.as_chunks().0 {
        let (language, text) = block.split_once('\n').unwrap();
        match (file_name(before), language) {
            (Some(name), _) => steps.push(Step::Save {
                name: name.to_owned(),
                text: text.to_owned(),
            }),
            (None, "sh") => steps.extend(commands(text, "")),
            (None, "console") => steps.extend(commands(text, "$ ")),
            // The settings of another program.
            (None, "properties") => {}
            (None, _) => panic!("the page does not say what to do with:\n{text}"),
        }
    }
    steps
}

fn file_name(before: &str) -> Option<&str> {
    let (sentence, name) = before.trim_end().strip_suffix("`:")?.rsplit_once('`')?;
    (sentence.split_whitespace().next_back() == Some("as")).then_some(name)
}

fn commands(block: &str, prompt: &str) -> Vec<Step> {
    let mut steps = Vec::new();
    let mut lines = block.lines();
    while let Some(first) = lines.next() {
        if let Some(typed) = first.strip_prefix(prompt) {
            let mut line = typed.split("  # ").next().unwrap().trim_end().to_owned();
            while line.ends_with('\\') || line.matches('"').count() % 2 == 1 {
                line = format!("{line}\n{}", lines.next().expect("the command's end"));
            }
            let shown = String::new();
            steps.push(Step::Run { line, shown });
        } else if let Some(Step::Run { shown, .. }) = steps.last_mut() {
            shown.extend([first, "\n"]);
        } else {
            panic!("output before any command: {first}");
        }
    }
    steps
}
