//! Which column a key stands for.

use std::collections::HashMap;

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
        fold_case(key, buffer);
        let target = self.by_case.get(buffer.as_str()).or_else(|| {
            fold_words(key, buffer);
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
    let [mut case, mut words] = [String::new(), String::new()];
    fold_case(name, &mut case);
    fold_words(name, &mut words);
    [case, words]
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

fn fold_case(name: &str, folded: &mut String) {
    folded.clear();
    folded.extend(name.chars().flat_map(char::to_lowercase));
}

/// `customerID`, `CustomerId` and `customer-id` all give `customer_id`. No mark is dropped, because
/// `_id` is not `id`, and `pm2_5` is not `pm25`.
fn fold_words(name: &str, folded: &mut String) {
    folded.clear();
    let (mut letters, mut previous) = (name.chars().peekable(), '_');
    while let Some(letter) = letters.next() {
        let ends_capitals =
            previous.is_uppercase() && letters.peek().is_some_and(|it| it.is_lowercase());
        let follows_word = previous.is_lowercase() || previous.is_numeric() || ends_capitals;
        if letter.is_uppercase() && follows_word {
            folded.push('_');
        }
        match letter {
            '-' | ' ' => folded.push('_'),
            _ => folded.extend(letter.to_lowercase()),
        }
        previous = letter;
    }
}
