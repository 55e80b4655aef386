//! From an expression's text to a program, or to the place of its fault.

use jaq_core::compile::Undefined;
use jaq_core::load::parse::{Def, Term};
use jaq_core::load::{self, Arena, File, Lexer, Loader, Parser};
use jaq_core::native::Fun;
use jaq_core::{Compiler, Filter};

use super::meter::{Jq, on_a_large_stack};
use super::{VARIABLES, members, natives, rewrite};

pub(super) const LIBRARY: &str = include_str!("library.jq");
const LONGEST_SOURCE_BYTES: usize = 8192;

/// jaq takes its main program only as text, so the rewritten expression is a definition of this name.
const MAIN: &str = "_main";

/// What reads or writes anything but the message.
const IMPURE: [&str; 15] = [
    "$ENV",
    "debug",
    "debug_empty",
    "env",
    "halt",
    "halt_error",
    "input",
    "input_filename",
    "input_line_number",
    "inputs",
    "localtime",
    "now",
    "stderr",
    "stderr_empty",
    "strflocaltime",
];

/// Their time grows with an argument, and cannot be counted.
const UNBOUNDED: [&str; 2] = ["jn", "yn"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Predicate,
    Mapping,
}

pub(super) struct Program {
    pub source: String,
    pub filter: Filter<Jq>,
    /// The only members of an object that can change the result, if the syntax shows them.
    pub members: Option<Vec<String>>,
    /// Those of [`VARIABLES`] that it mentions. No others are made for a message.
    pub variables: Vec<&'static str>,
}

impl Program {
    pub fn compile(source: &str, purpose: Purpose) -> Result<Self, String> {
        if source.len() > LONGEST_SOURCE_BYTES {
            return Err(format!("must be at most {LONGEST_SOURCE_BYTES} bytes long"));
        }
        // The parser and the compiler recurse as deeply as the expression nests.
        on_a_large_stack(|| {
            let mut term = parse(source)?;
            let mut members = None;
            if purpose == Purpose::Predicate {
                rewrite::unwrap_last_select(&mut term);
                members = members::read_by(&term);
            }
            let mut variables = VARIABLES.to_vec();
            variables.retain(|name| source.contains(name));
            Ok(Self {
                source: source.to_owned(),
                filter: link(source, term, &variables)?,
                members,
                variables,
            })
        })
    }
}

/// `part` is a slice of `source`, or else stands for its end.
fn fault(source: &str, part: &str, problem: &str) -> String {
    let offset = part.as_ptr().addr().wrapping_sub(source.as_ptr().addr());
    let before = source.get(..offset).unwrap_or(source);
    let line = before.rsplit('\n').next().unwrap_or_default();
    let mut place = format!("character {}", line.chars().count() + 1);
    if source.trim_end().contains('\n') {
        place = format!("line {}, {place}", before.matches('\n').count() + 1);
    }
    format!("is not valid jq at its {place}: {problem}")
}

fn parse(source: &str) -> Result<Term<&str>, String> {
    let expected = |what: &str, part: &str| fault(source, part, &format!("expected {what}"));
    let tokens = Lexer::new(source).lex().map_err(|errors| {
        let (wanted, rest) = &errors[0];
        expected(wanted.as_str(), rest)
    })?;
    let term = Parser::new(&tokens).parse(|parser| parser.term());
    term.map_err(|errors| {
        let (wanted, found) = &errors[0];
        let end = &source[source.len()..];
        expected(wanted.as_str(), found.map_or(end, |token| token.0))
    })
}

fn link<'s>(
    source: &'s str,
    body: Term<&'s str>,
    variables: &[&'static str],
) -> Result<Filter<Jq>, String> {
    let (definitions, functions) = library();
    let mut definitions: Vec<Def<&'s str>> = definitions;
    definitions.push(Def {
        name: MAIN,
        args: Vec::new(),
        body,
    });
    for definition in &mut definitions {
        rewrite::rewrite(&mut definition.body);
    }
    let arena = Arena::default();
    let main = File {
        code: MAIN,
        path: (),
    };
    let definitions: Vec<Def<&str>> = definitions;
    let functions: Vec<(&str, _, _)> = functions;
    let modules = Loader::new(definitions).load(&arena, main);
    let modules = modules.map_err(|_| "cannot be loaded".to_owned())?;
    let compiler = Compiler::<&str, Jq>::default().with_funs(functions);
    let variables: Vec<&str> = variables.to_vec();
    let compiled = compiler.with_global_vars(variables).compile(modules);
    compiled.map_err(|errors| {
        let (name, kind) = &errors[0].1[0];
        fault(source, name, &undefined(name, kind))
    })
}

fn undefined(name: &str, kind: &Undefined) -> String {
    match kind {
        _ if IMPURE.contains(&name) => {
            format!("{name} is left out, because an expression may use nothing but its message")
        }
        Undefined::Filter(arguments) => {
            format!("there is no function {name} with {arguments} argument(s)")
        }
        Undefined::Var => format!("{name} is not defined; there are {}", VARIABLES.join(", ")),
        _ => format!("there is no {} {name}", kind.as_str()),
    }
}

/// jaq's library, with our functions in place of those that differ from jq's or cannot be counted.
fn library() -> (Vec<Def<&'static str>>, Vec<Fun<Jq>>) {
    let mut functions = natives::all();
    let is_kept = |name: &str, arguments: usize| {
        let is_ours = |ours: &Fun<Jq>| ours.0 == name && ours.1.len() == arguments;
        !IMPURE.contains(&name) && !UNBOUNDED.contains(&name) && !functions.iter().any(is_ours)
    };
    let theirs = jaq_core::defs().chain(jaq_std::defs());
    let mut definitions: Vec<_> = theirs
        .filter(|it| is_kept(it.name, it.args.len()))
        .collect();
    let ours = load::parse(LIBRARY, |parser| parser.defs());
    definitions.extend(ours.expect("library.jq parses"));
    let theirs = jaq_core::funs::<Jq>().chain(jaq_std::funs::<Jq>());
    let theirs: Vec<_> = theirs.filter(|it| is_kept(it.0, it.1.len())).collect();
    functions.extend(theirs);
    (definitions, functions)
}
