//! Which column a key stands for.

use std::collections::HashMap;

use nats_sink_model::spelling::{lower_case, snake_case};

use crate::table::fields::{JsonPath, Step};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Target {
    /// The column at this position.
    Column(usize),
    /// A column that something else fills.
    Taken,
    /// The config leaves it out.
    Excepted,
    /// More than one column.
    Ambiguous,
}

/// A key finds the column with its very name, else the one that differs only in case, else the one
/// with the same words.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct KeyIndex {
    /// The names and their usual spellings, so that most keys need no folding.
    known: HashMap<String, (Target, JsonPath)>,
    by_case: HashMap<String, Target>,
    by_words: HashMap<String, Target>,
}

impl KeyIndex {
    pub fn new<'a>(names: impl IntoIterator<Item = (&'a str, Target)>) -> Self {
        let (mut index, mut spellings) = (Self::default(), Vec::new());
        for (name, target) in names {
            let note = |forms: &mut HashMap<String, Target>, form: String| {
                let known = forms.entry(form).or_insert(target);
                if *known != target {
                    *known = Target::Ambiguous;
                }
            };
            let [case, words] = forms_of(name);
            note(&mut index.by_case, case);
            // `messageId` can have a column of its own beside the event column `message_id`.
            if target != Target::Taken {
                note(&mut index.by_words, words);
            }
            index.known.insert(name.into(), (target, path_to(name)));
            spellings.extend(usual_spellings(name));
        }
        let mut buffer = String::new();
        for spelling in spellings {
            if let Some((target, None)) = index.find(&spelling, &mut buffer) {
                let path = path_to(&spelling);
                index.known.insert(spelling, (target, path));
            }
        }
        index
    }

    /// With the path to the key, if that is at hand. `buffer` spares an allocation for each key.
    pub fn find(&self, key: &str, buffer: &mut String) -> Option<(Target, Option<&JsonPath>)> {
        if let Some((target, path)) = self.known.get(key) {
            return Some((*target, Some(path)));
        }
        buffer.clear();
        buffer.extend(lower_case(key));
        let target = self.by_case.get(buffer.as_str()).or_else(|| {
            buffer.clear();
            buffer.extend(snake_case(key));
            self.by_words.get(buffer.as_str())
        });
        Some((*target?, None))
    }
}

pub(super) fn path_to(key: &str) -> JsonPath {
    JsonPath(vec![Step::Key(key.to_owned())])
}

/// Two names that have one of these in common stand for the same column.
pub fn forms_of(name: &str) -> [String; 2] {
    [lower_case(name).collect(), snake_case(name).collect()]
}

/// The name itself, and then in lower case, `snake_case` and `camelCase`.
pub(super) fn usual_spellings(name: &str) -> Vec<String> {
    let [case, words] = forms_of(name);
    let mut camel = String::new();
    for letter in words.chars() {
        if camel.len() > 1 && camel.ends_with('_') && letter.is_lowercase() {
            camel.pop();
            camel.extend(letter.to_uppercase());
        } else {
            camel.push(letter);
        }
    }
    let mut spellings = vec![name.to_owned()];
    for spelling in [case, words, camel] {
        if !spellings.contains(&spelling) {
            spellings.push(spelling);
        }
    }
    spellings
}
