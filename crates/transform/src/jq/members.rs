//! Finds the top-level members that a predicate reads, so that no others need to be built.

use jaq_core::load::lex::StrPart;
use jaq_core::load::parse::{BinaryOp, Term};
use jaq_core::path::Part;

/// `None` if it may use the payload as a whole. An object is true with any members.
pub(super) fn read_by(predicate: &Term<&str>) -> Option<Vec<String>> {
    let mut names = Names::default();
    names.follow(predicate)?;
    Some(names.0)
}

#[derive(Default)]
struct Names(Vec<String>);

impl Names {
    /// For a term whose input may be the payload: whether one of its outputs may be the payload too.
    fn follow(&mut self, term: &Term<&str>) -> Option<bool> {
        match term {
            Term::Id => Some(true),
            Term::Num(_) | Term::Var(_) | Term::Arr(None) => Some(false),
            Term::Neg(inner) | Term::Arr(Some(inner)) => self.use_whole([&**inner]),
            Term::Str(_, parts) => self.use_whole(parts.iter().filter_map(|part| match part {
                StrPart::Term(inner) => Some(inner),
                _ => None,
            })),
            Term::BinOp(left, operator, right) => self.follow_operation(left, operator, right),
            // The handler's input is the error.
            Term::TryCatch(body, _) => self.follow(body),
            Term::IfThenElse(branches, otherwise) => {
                let mut passes = self.follow(otherwise.as_deref().unwrap_or(&Term::Id))?;
                for (condition, consequence) in branches {
                    self.follow(condition)?;
                    passes |= self.follow(consequence)?;
                }
                Some(passes)
            }
            Term::Call(name, arguments) => match (*name, &arguments[..]) {
                ("true" | "false" | "null" | "empty" | "not", []) => Some(false),
                ("select", [condition]) => self.follow(condition).map(|_| true),
                ("has", [key]) => self.add(key),
                _ => None,
            },
            Term::Path(start, path) => {
                for (part, _) in &path.0 {
                    match part {
                        Part::Index(index) => self.use_whole([index])?,
                        Part::Range(from, to) => self.use_whole(from.iter().chain(to))?,
                    };
                }
                match (self.follow(start)?, path.0.first()) {
                    (false, _) => Some(false),
                    (true, Some((Part::Index(key), _))) => self.add(key),
                    (true, _) => None,
                }
            }
            _ => None,
        }
    }

    fn follow_operation(
        &mut self,
        left: &Term<&str>,
        operator: &BinaryOp<&str>,
        right: &Term<&str>,
    ) -> Option<bool> {
        match operator {
            BinaryOp::Pipe(None) => Some(self.follow(left)? && self.follow(right)?),
            BinaryOp::Pipe(Some(_)) => self.use_whole([left]).and_then(|_| self.follow(right)),
            BinaryOp::Comma | BinaryOp::Alt => Some(self.follow(left)? | self.follow(right)?),
            BinaryOp::And | BinaryOp::Or => {
                self.follow(left).and(self.follow(right)).map(|_| false)
            }
            BinaryOp::Math(_) | BinaryOp::Cmp(_) => self.use_whole([left, right]),
            _ => None,
        }
    }

    /// For terms whose outputs are used in ways that we do not follow.
    fn use_whole<'t, 's: 't>(
        &mut self,
        terms: impl IntoIterator<Item = &'t Term<&'s str>>,
    ) -> Option<bool> {
        let mut terms = terms.into_iter();
        let is_known = terms.all(|term| self.follow(term) == Some(false));
        is_known.then_some(false)
    }

    fn add(&mut self, key: &Term<&str>) -> Option<bool> {
        let Term::Str(None, parts) = key else {
            return None;
        };
        let [StrPart::Str(name)] = &parts[..] else {
            return None;
        };
        self.0.push((*name).to_owned());
        Some(false)
    }
}
