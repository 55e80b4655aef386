//! Rules for names, which explain themselves when they are broken.

#[derive(Clone, Copy, Debug)]
pub enum Letters {
    AnyCase,
    Upper,
    Lower,
}

/// What a name may start with.
#[derive(Clone, Copy, Debug)]
pub enum First {
    Letter,
    LetterOrDigit,
    LetterOrUnderscore,
    LetterDigitOrUnderscore,
    Any,
}

impl First {
    /// The end of a sentence that explains a name's rule.
    pub fn clause(self) -> &'static str {
        match self {
            Self::Letter => ", starting with a letter",
            Self::LetterOrDigit => ", starting with a letter or a digit",
            Self::LetterOrUnderscore => ", starting with a letter or `_`",
            Self::LetterDigitOrUnderscore => ", starting with a letter, a digit or `_`",
            Self::Any => "",
        }
    }
}

/// A name of ASCII letters, digits and a few marks.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    first: First,
    letters: Letters,
    marks: &'static str,
    longest: usize,
}

impl Shape {
    pub const HTTP_HEADER_NAME: Self = Self::new(First::Any, "!#$%&'*+-.^_`|~", 128);
    pub const UPPER_ENV_NAME: Self =
        Self::new(First::LetterOrUnderscore, "_", 128).with(Letters::Upper);

    pub const fn new(first: First, marks: &'static str, longest: usize) -> Self {
        Self {
            first,
            letters: Letters::AnyCase,
            marks,
            longest,
        }
    }

    pub const fn with(self, letters: Letters) -> Self {
        Self { letters, ..self }
    }

    pub fn fits(&self, text: &str) -> bool {
        let is_letter = |c: char| match self.letters {
            Letters::AnyCase => c.is_ascii_alphabetic(),
            Letters::Upper => c.is_ascii_uppercase(),
            Letters::Lower => c.is_ascii_lowercase(),
        };
        let may_start = |c: char| match self.first {
            First::Letter => is_letter(c),
            First::LetterOrDigit => is_letter(c) || c.is_ascii_digit(),
            First::LetterOrUnderscore => is_letter(c) || c == '_',
            First::LetterDigitOrUnderscore => is_letter(c) || c.is_ascii_digit() || c == '_',
            First::Any => true,
        };
        let is_allowed = |c: char| is_letter(c) || c.is_ascii_digit() || self.marks.contains(c);
        text.len() <= self.longest && text.starts_with(may_start) && text.chars().all(is_allowed)
    }

    /// A rule for `text!`.
    pub fn check(&self, text: &str) -> Result<String, String> {
        self.check_or(text, format_args!("must be {self}"))
    }

    /// The same, for a field that explains the rule in its own words.
    pub fn check_or(&self, text: &str, rule: impl std::fmt::Display) -> Result<String, String> {
        if self.fits(text) {
            Ok(text.to_owned())
        } else {
            Err(rule.to_string())
        }
    }
}

impl std::fmt::Display for Shape {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.longest {
            usize::MAX => formatter.write_str("one or more")?,
            longest => write!(formatter, "1 to {longest}")?,
        }
        let letters = match self.letters {
            Letters::AnyCase => "A-Z, a-z",
            Letters::Upper => "A-Z",
            Letters::Lower => "a-z",
        };
        let (marks, start) = (self.marks, self.first.clause());
        write!(formatter, " of {letters}, 0-9 and \"{marks}\"{start}")
    }
}
