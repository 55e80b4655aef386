//! Finds the values at many paths in one pass over a payload, without building a tree.

use jiter::{Jiter, JiterError, Peek};
use nats_sink_model::record::{Payload, PayloadFormat};

use super::{JsonPath, Step};

/// The paths as a tree: this node stands for one value, and its children for values inside it.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Scanner {
    slots: Vec<usize>,
    children: Vec<(Step, Scanner)>,
}

static NOTHING: Scanner = Scanner {
    slots: Vec::new(),
    children: Vec::new(),
};

impl Scanner {
    /// Asks for the value at `path` to be put in `slot`.
    pub fn add(&mut self, path: &JsonPath, slot: usize) {
        let mut node = self;
        for step in &path.0 {
            let known = node.children.iter().position(|(other, _)| other == step);
            let position = known.unwrap_or_else(|| {
                node.children.push((step.clone(), Self::default()));
                node.children.len() - 1
            });
            node = &mut node.children[position].1;
        }
        node.slots.push(slot);
    }

    /// Fills in the JSON text of each value that the payload has. One that is not JSON has none.
    pub fn scan<'a>(&self, payload: &'a Payload, found: &mut [Option<&'a str>]) {
        if *self == NOTHING || payload.format() != PayloadFormat::Json {
            return;
        }
        let mut jiter = Jiter::new(payload.bytes());
        let walked = (jiter.peek()).and_then(|peek| self.walk(&mut jiter, peek, found));
        debug_assert!(walked.is_ok(), "the payload has been validated");
    }

    fn child(&self, is_wanted: impl Fn(&Step) -> bool) -> &Self {
        let child = self.children.iter().find(|(step, _)| is_wanted(step));
        child.map_or(&NOTHING, |(_, child)| child)
    }

    /// Also walks what it skips, because the parser's own skip gives up at a depth that we allow.
    fn walk<'a>(
        &self,
        jiter: &mut Jiter<'a>,
        peek: Peek,
        found: &mut [Option<&'a str>],
    ) -> Result<(), JiterError> {
        let start = jiter.current_index();
        match peek {
            Peek::Object => {
                let mut next = jiter.known_object()?;
                while let Some(key) = next {
                    let child = self.child(|step| matches!(step, Step::Key(ours) if ours == key));
                    let peek = jiter.peek()?;
                    child.walk(jiter, peek, found)?;
                    next = jiter.next_key()?;
                }
            }
            Peek::Array => {
                let (mut next, mut index) = (jiter.known_array()?, 0);
                while let Some(peek) = next {
                    let child = self.child(|step| *step == Step::Index(index));
                    child.walk(jiter, peek, found)?;
                    (next, index) = (jiter.array_step()?, index + 1);
                }
            }
            Peek::Null | Peek::True | Peek::False | Peek::String => jiter.known_skip(peek)?,
            _ => jiter.known_number_bytes(peek).map(drop)?,
        }
        for slot in &self.slots {
            found[*slot] = std::str::from_utf8(jiter.slice_to_current(start)).ok();
        }
        Ok(())
    }
}
