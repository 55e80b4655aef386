//! jq expressions, run by jaq on values of our own, which follow jq's rules and count their cost.

mod compile;
mod members;
mod meter;
mod natives;
mod regex;
mod rewrite;
#[cfg(test)]
mod tests;
mod value;

use std::fmt;
use std::sync::Arc;

use jaq_core::{Ctx, Exn, Vars};
use nats_sink_model::record::{Payload, Record};
use nats_sink_model::spelt_as_text;

use self::compile::{LIBRARY, Program, Purpose};
use self::meter::{Context, Jq};
use self::value::Value;

const STEPS_FOR_ANY_MESSAGE: usize = 1_000_000;
const STEPS_FOR_EACH_BYTE: usize = 8;
const RESULT_BYTES_FOR_ANY_MESSAGE: usize = 64 << 10;
const RESULT_BYTES_FOR_EACH_BYTE: usize = 32;

const VARIABLES: [&str; 4] = ["$subject", "$headers", "$sequence", "$time"];

/// Why an expression has no result for a message. It holds no value of the message.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    #[error("it reads the payload, which is not JSON")]
    NotJson,
    #[error("{0}")]
    Raised(String),
    #[error("it raised an error, whose text is left out because it may quote the payload")]
    RaisedValue,
    #[error("it takes more than the {0} steps that this message allows")]
    Steps(usize),
    #[error("it recurses too deeply")]
    Recursion,
    #[error("it nests a value or a path deeper than 1000 levels")]
    Nesting,
    #[error("its result is larger than the {0} bytes that this message allows")]
    TooLarge(usize),
    #[error("it gives no value; use `filter` to drop a message")]
    NoValue,
    #[error("it gives several values; put them in [ ] to store a list")]
    SeveralValues,
    #[error("a function failed on a value that it was not made for")]
    Panicked,
}

/// What an expression sees.
#[derive(Clone, Copy, Debug)]
pub struct Input<'a> {
    /// It gives the variables.
    pub record: &'a Record,
    /// It gives `.`, and is `None` if only an encrypted payload is at hand.
    pub body: Option<&'a Payload>,
}

impl<'a> Input<'a> {
    pub fn of(record: &'a Record) -> Self {
        let body = record.body();
        Self { record, body }
    }

    fn size_bytes(self) -> usize {
        self.body.map_or(0, Payload::len) + self.record.headers.size_bytes()
    }

    /// The value of one of [`VARIABLES`].
    fn variable(self, name: &str) -> Value {
        let Self { record, .. } = self;
        let header = |(name, value): (&str, &str)| (name.to_owned().into(), Value::text(value));
        match name {
            "$subject" => Value::text(&record.subject),
            "$headers" => Value::object(record.headers.iter().map(header).collect()),
            "$sequence" => Value::from(record.origin.stream_sequence as usize),
            _ => Value::from(record.origin.timestamp().to_string()),
        }
    }
}

type Outputs<'a> = dyn Iterator<Item = Result<Value, Failure>> + 'a;

impl Program {
    fn run<T: Send>(
        &self,
        input: Input<'_>,
        conclude: impl Fn(&mut Outputs<'_>) -> Result<T, Failure> + Sync,
    ) -> Result<T, Failure> {
        let steps = STEPS_FOR_ANY_MESSAGE + STEPS_FOR_EACH_BYTE * input.size_bytes();
        meter::within(steps, || {
            let read = |body: &Payload| value::read_payload(body, self.members.as_deref());
            let root = input.body.and_then(read).unwrap_or(Value::Unreadable);
            let variables = Vars::new(self.variables.iter().map(|name| input.variable(name)));
            let context = Ctx::<Jq>::new(Context::new(&self.filter.lut), variables);
            let outputs = self.filter.id.run::<Jq>((context, root));
            conclude(&mut outputs.map(|output| output.map_err(|error| self.failure(error))))
        })
    }

    fn failure(&self, exception: Exn<'_, Value>) -> Failure {
        let Ok(error) = exception.get_err() else {
            return Failure::RaisedValue;
        };
        // A value prints as its type, so an error that is made of fixed words and values is safe.
        let described = error.to_string();
        if described.starts_with("cannot ") || described.starts_with("invalid ") {
            return Failure::Raised(described);
        }
        let is_written_out = |text: &str| {
            let call = format!("error(\"{text}\")");
            self.source.contains(&call) || LIBRARY.contains(&call)
        };
        match error.into_val() {
            Value::Text(text) if is_written_out(text.as_str()) => {
                Failure::Raised(format!("it raised the error \"{text}\""))
            }
            _ => Failure::RaisedValue,
        }
    }
}

/// Declares a setting that holds a compiled expression.
macro_rules! expression {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone)]
        pub struct $name(Arc<Program>);

        impl $name {
            /// The error names the place in `source`.
            pub fn new(source: &str) -> Result<Self, String> {
                Program::compile(source, Purpose::$name).map(|program| Self(Arc::new(program)))
            }
        }

        impl PartialEq for $name {
            fn eq(&self, other: &Self) -> bool {
                self.0.source == other.0.source
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.write_str(&self.0.source)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Debug::fmt(&self.0.source, formatter)
            }
        }

        spelt_as_text!($name, Self::new);
    };
}

expression! {
    /// An expression that says yes or no.
    Predicate
}

expression! {
    /// An expression that gives a new payload.
    Mapping
}

impl Predicate {
    /// True once an output is neither `false` nor `null`.
    pub fn holds(&self, input: Input<'_>) -> Result<bool, Failure> {
        self.0.run(input, |outputs| {
            for output in outputs {
                if !matches!(output?, Value::Null | Value::Bool(false)) {
                    return Ok(true);
                }
            }
            Ok(false)
        })
    }
}

impl Mapping {
    /// Its only output, as compact JSON.
    pub fn apply(&self, input: Input<'_>) -> Result<String, Failure> {
        let most = RESULT_BYTES_FOR_ANY_MESSAGE + RESULT_BYTES_FOR_EACH_BYTE * input.size_bytes();
        self.0.run(input, |outputs| {
            let only = outputs.next().ok_or(Failure::NoValue)??;
            if outputs.next().transpose()?.is_some() {
                return Err(Failure::SeveralValues);
            }
            let json = only.json();
            if json.len() > most {
                return Err(Failure::TooLarge(most));
            }
            Ok(json)
        })
    }
}
