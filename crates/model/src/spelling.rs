//! When two spellings of a key stand for the same name.

/// Whether they differ only in case, or have the same words.
pub fn are_alike(one: &str, other: &str) -> bool {
    lower_case(one).eq(lower_case(other)) || snake_case(one).eq(snake_case(other))
}

pub fn lower_case(name: &str) -> impl Iterator<Item = char> {
    name.chars().flat_map(char::to_lowercase)
}

/// `customerID`, `CustomerId` and `customer-id` all give `customer_id`. No mark is dropped, because
/// `_id` is not `id`, and `pm2_5` is not `pm25`.
pub fn snake_case(name: &str) -> impl Iterator<Item = char> {
    let mut previous = '_';
    name.char_indices().flat_map(move |(at, letter)| {
        let ends_capitals = previous.is_uppercase()
            && name[at + letter.len_utf8()..].starts_with(char::is_lowercase);
        let follows_word = previous.is_lowercase() || previous.is_numeric() || ends_capitals;
        let gap = (letter.is_uppercase() && follows_word).then_some('_');
        previous = letter;
        let plain = if matches!(letter, '-' | ' ') {
            '_'
        } else {
            letter
        };
        gap.into_iter().chain(plain.to_lowercase())
    })
}
