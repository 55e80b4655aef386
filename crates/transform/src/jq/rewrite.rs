//! Changes to the syntax tree before it is compiled.

use std::mem::take;

use jaq_core::load::lex::StrPart;
use jaq_core::load::parse::{BinaryOp, Def, Pattern, Term};
use jaq_core::path::Part;

// No expression can spell these names, so none can redefine them.
pub(super) const MODIFY: &str = "!modify";
pub(super) const CHECK_PATH: &str = "!check_path";
const OPERAND: &str = "$!operand";

/// Makes `select(f)` at the end of a predicate `f`, so that it also keeps a payload that is `null`.
pub(super) fn unwrap_last_select(term: &mut Term<&str>) {
    match term {
        Term::BinOp(_, BinaryOp::Pipe(_), last) => unwrap_last_select(last),
        Term::Call("select", arguments) if arguments.len() == 1 => *term = arguments.remove(0),
        _ => {}
    }
}

/// Gives assignments jq's meaning, and bounds the two lists that jaq drops by recursion: a path,
/// and the closures that a function hands on to itself.
pub(super) fn rewrite(term: &mut Term<&str>) {
    match term {
        Term::Id | Term::Recurse | Term::Num(_) | Term::Break(_) | Term::Var(_) => {}
        Term::Str(_, parts) => {
            for part in parts {
                if let StrPart::Term(inner) = part {
                    rewrite(inner);
                }
            }
        }
        Term::Arr(items) => items.iter_mut().for_each(|inner| rewrite(inner)),
        Term::Obj(members) => {
            for (key, value) in members {
                rewrite(key);
                value.iter_mut().for_each(rewrite);
            }
        }
        Term::Neg(inner) | Term::Label(_, inner) => rewrite(inner),
        Term::BinOp(left, operator, right) => {
            rewrite(left);
            rewrite(right);
            if let BinaryOp::Pipe(Some(pattern)) = operator {
                rewrite_pattern(pattern);
            }
            *term = operation(take(&mut **left), operator.clone(), take(&mut **right));
        }
        Term::Fold(_, source, pattern, arguments) => {
            rewrite(source);
            rewrite_pattern(pattern);
            arguments.iter_mut().for_each(rewrite);
            if let Some(update) = arguments.get_mut(1) {
                check_path_before(update);
            }
        }
        Term::TryCatch(body, handler) => {
            rewrite(body);
            handler.iter_mut().for_each(|inner| rewrite(inner));
        }
        Term::IfThenElse(branches, otherwise) => {
            for (condition, consequence) in branches {
                rewrite(condition);
                rewrite(consequence);
            }
            otherwise.iter_mut().for_each(|inner| rewrite(inner));
        }
        Term::Def(definitions, rest) => {
            definitions.iter_mut().for_each(rewrite_definition);
            rewrite(rest);
        }
        Term::Call(_, arguments) => arguments.iter_mut().for_each(rewrite),
        Term::Path(start, path) => {
            rewrite(start);
            for (part, _) in &mut path.0 {
                match part {
                    Part::Index(index) => rewrite(index),
                    Part::Range(from, to) => from.iter_mut().chain(to).for_each(rewrite),
                }
            }
        }
    }
}

fn rewrite_pattern(pattern: &mut Pattern<&str>) {
    match pattern {
        Pattern::Var(_) => {}
        Pattern::Arr(items) => items.iter_mut().for_each(rewrite_pattern),
        Pattern::Obj(members) => {
            for (key, inner) in members {
                rewrite(key);
                rewrite_pattern(inner);
            }
        }
    }
}

fn rewrite_definition(definition: &mut Def<&str>) {
    let Def { args, body, .. } = definition;
    rewrite(body);
    check_path_before(body);
    // With no tail calls, the limit on the stack is one on the chain of closures too.
    if args.iter().any(|name| !name.starts_with('$')) {
        *body = binary(take(body), BinaryOp::Pipe(None), Term::Id);
    }
}

fn check_path_before(term: &mut Term<&str>) {
    let check = Term::Call(CHECK_PATH, Vec::new());
    *term = binary(check, BinaryOp::Pipe(None), take(term));
}

fn binary<S>(left: Term<S>, operator: BinaryOp<S>, right: Term<S>) -> Term<S> {
    Term::BinOp(Box::new(left), operator, Box::new(right))
}

/// jq assigns to the paths that the left side finds. jaq updates while it descends, which would add
/// `"items": null` for `.items[]? |= f`.
fn operation<'s>(
    left: Term<&'s str>,
    operator: BinaryOp<&'s str>,
    right: Term<&'s str>,
) -> Term<&'s str> {
    let operand = Term::Var(OPERAND);
    let update = match operator {
        BinaryOp::Update => return Term::Call(MODIFY, vec![left, right]),
        BinaryOp::Assign => operand,
        BinaryOp::UpdateMath(math) => binary(Term::Id, BinaryOp::Math(math), operand),
        BinaryOp::UpdateAlt => binary(Term::Id, BinaryOp::Alt, operand),
        other => return binary(left, other, right),
    };
    let bind = BinaryOp::Pipe(Some(Pattern::Var(OPERAND)));
    binary(right, bind, Term::Call(MODIFY, vec![left, update]))
}
