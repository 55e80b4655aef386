//! The functions that need to know our values.

use std::cmp::Ordering;

use jaq_core::box_iter::box_once;
use jaq_core::native::{Fun, bome, v};
use jaq_core::{Bind, Cv, Native, RunPtr, ValT, ValX};
use nats_sink_model::json::MAX_DEPTH;

use super::meter::{Jq, charge, charge_text, stop};
use super::rewrite::{CHECK_PATH, MODIFY};
use super::value::{self, Computed, Number, Value};
use super::{Failure, regex};

/// A function whose arguments are values. The last argument is popped first.
fn function(name: &'static str, arguments: usize, run: RunPtr<Jq>) -> Fun<Jq> {
    (name, v(arguments), Native::<Jq>::new(run))
}

pub(super) fn all() -> Vec<Fun<Jq>> {
    let modify = Native::<Jq>::new(|cv| box_once(modify(cv)));
    let check_path = Native::<Jq>::new(|cv| box_once(Ok(cv.1))).with_paths(|cv| {
        let length = cv.1.1.iter().count();
        charge_text(length);
        if length > MAX_DEPTH {
            stop(Failure::Nesting);
        }
        box_once(Ok(cv.1))
    });
    let mut all: Vec<Fun<Jq>> = vec![
        (MODIFY, [Bind::Fun(()), Bind::Fun(())].into(), modify),
        (CHECK_PATH, v(0), check_path),
    ];
    all.extend(constants_and_types());
    all.extend(operations());
    all
}

/// jaq defines these by comparisons and by division by zero, which is an error in jq.
fn constants_and_types() -> Vec<Fun<Jq>> {
    fn has_type(value: &Value, name: &str) -> Computed {
        Ok((value.type_name() == name).into())
    }
    vec![
        function("null", 0, |_| bome(Ok(Value::Null))),
        function("true", 0, |_| bome(Ok(true.into()))),
        function("false", 0, |_| bome(Ok(false.into()))),
        function("nan", 0, |_| bome(Ok(f64::NAN.into()))),
        function("infinite", 0, |_| bome(Ok(f64::INFINITY.into()))),
        function("type", 0, |cv| bome(Ok(Value::text(cv.1.type_name())))),
        function("isboolean", 0, |cv| bome(has_type(&cv.1, "boolean"))),
        function("isnumber", 0, |cv| bome(has_type(&cv.1, "number"))),
        function("isstring", 0, |cv| bome(has_type(&cv.1, "string"))),
        function("isarray", 0, |cv| bome(has_type(&cv.1, "array"))),
        function("isobject", 0, |cv| bome(has_type(&cv.1, "object"))),
        function("isnan", 0, |cv| {
            bome(cv.1.as_number().map(|it| it.to_f64().is_nan().into()))
        }),
    ]
}

fn operations() -> Vec<Fun<Jq>> {
    vec![
        function("length", 0, |cv| bome(length(&cv.1))),
        function("tojson", 0, |cv| bome(Ok(cv.1.json().into()))),
        function("fromjson", 0, |cv| bome(from_json(&cv.1))),
        function("tonumber", 0, |cv| bome(to_number(cv.1))),
        function("has", 1, |mut cv| bome(has(&cv.1, &cv.0.pop_var()))),
        function("contains", 1, |mut cv| {
            let part = cv.0.pop_var();
            if cv.1.type_name() != part.type_name() {
                return bome(Err(part.unfit("a part of a value of another type")));
            }
            bome(Ok(contains(&cv.1, &part).into()))
        }),
        function("indices", 1, |mut cv| bome(indices(cv.1, cv.0.pop_var()))),
        function("bsearch", 1, |mut cv| bome(search(&cv.1, &cv.0.pop_var()))),
        function("setpath", 2, |mut cv| {
            let (new, path) = (cv.0.pop_var(), cv.0.pop_var());
            let set = path.as_items().and_then(|path| cv.1.set(path, new));
            bome(set.map(|()| cv.1))
        }),
        function("delpaths", 1, |mut cv| {
            let paths = cv.0.pop_var();
            bome(delete_paths(cv.1, &paths))
        }),
        function("_test", 2, |mut cv| {
            let (flags, pattern) = (cv.0.pop_var(), cv.0.pop_var());
            bome(regex::test(&cv.1, &pattern, &flags))
        }),
        function("_pieces", 2, |mut cv| {
            let (flags, pattern) = (cv.0.pop_var(), cv.0.pop_var());
            bome(regex::pieces(&cv.1, &pattern, &flags))
        }),
    ]
}

/// `paths |= update`. A path for which the update has no output is deleted at the end.
fn modify<'a>((mut context, mut root): Cv<'a, Jq>) -> ValX<'a, Value> {
    let (update, update_context) = context.pop_fun();
    let (target, target_context) = context.pop_fun();
    let mut paths: Vec<Vec<Value>> = Vec::new();
    for found in target.paths::<Jq>((target_context, (root.clone(), Default::default()))) {
        let mut path: Vec<Value> = found?.1.iter().cloned().collect();
        charge(1 + path.len());
        path.reverse();
        paths.push(path);
    }
    let mut deleted: Vec<&[Value]> = Vec::new();
    for path in &paths {
        let old = path.iter().try_fold(root.clone(), ValT::index)?;
        // With no second owner, the update can change it in place.
        let is_slice = matches!(path.last(), Some(Value::Object(_)));
        if matches!(old, Value::Array(_) | Value::Object(_)) && !is_slice {
            root.set(path, Value::Null)?;
        }
        match update.run::<Jq>((update_context.clone(), old)).next() {
            Some(new) => root.set(path, new?)?,
            None => deleted.push(path),
        }
    }
    root.delete(&deleted)?;
    Ok(root)
}

fn delete_paths(mut root: Value, paths: &Value) -> Computed {
    let paths = paths.as_items()?.iter().map(Value::as_items);
    root.delete(&paths.collect::<Result<Vec<_>, _>>()?)?;
    Ok(root)
}

fn length(value: &Value) -> Computed {
    Ok(match value {
        Value::Null => 0_usize.into(),
        Value::Number(number) if number.to_f64() < 0.0 => Value::Number(number.negated()),
        Value::Number(_) => value.clone(),
        Value::Text(_) => value.as_text()?.chars().count().into(),
        Value::Array(items) => items.len().into(),
        Value::Object(members) => members.len().into(),
        _ => return Err(value.unfit("something with a length")),
    })
}

fn from_json(text: &Value) -> Computed {
    value::read(text.as_text()?.as_bytes(), None).ok_or_else(|| text.unfit("JSON text"))
}

fn to_number(value: Value) -> Computed {
    if matches!(value, Value::Number(_)) {
        return Ok(value);
    }
    let number = value.as_text().ok().and_then(Number::parse);
    number
        .map(Value::Number)
        .ok_or_else(|| value.unfit("number"))
}

fn has(value: &Value, key: &Value) -> Computed {
    match (value, key) {
        (Value::Null, _) => Ok(false.into()),
        (Value::Object(members), Value::Text(name)) => {
            charge_text(name.len());
            Ok(members.contains_key(name).into())
        }
        (Value::Array(items), Value::Number(index)) => {
            Ok((0.0..items.len() as f64).contains(&index.to_f64()).into())
        }
        _ => Err(value.not_indexed_by(key)),
    }
}

fn contains(whole: &Value, part: &Value) -> bool {
    charge(1);
    match (whole, part) {
        (Value::Text(whole), Value::Text(part)) => {
            charge_text(whole.len() + part.len());
            whole.contains(part.as_str())
        }
        (Value::Array(whole), Value::Array(parts)) => parts
            .iter()
            .all(|part| whole.iter().any(|item| contains(item, part))),
        (Value::Object(whole), Value::Object(parts)) => parts.iter().all(|(name, part)| {
            charge_text(name.len());
            whole.get(name).is_some_and(|item| contains(item, part))
        }),
        _ => whole == part,
    }
}

fn indices(whole: Value, part: Value) -> Computed {
    match (&whole, &part) {
        (Value::Text(text), Value::Text(wanted)) => {
            charge(text.len().saturating_mul(4 + wanted.len() / 64) / 16);
            let is_at = |at: usize| !wanted.is_empty() && text[at..].starts_with(wanted.as_str());
            let characters = text.char_indices().enumerate();
            let found = characters.filter(|(_, (at, _))| is_at(*at));
            Ok(found.map(|(position, _)| Value::from(position)).collect())
        }
        (Value::Array(_), Value::Array(_)) => whole.index(&part),
        (Value::Array(_), _) => whole.index(&Value::array(vec![part])),
        _ => whole.index(&part),
    }
}

/// Where it is, or else -1 less where it would be.
fn search(sorted: &Value, wanted: &Value) -> Computed {
    let items = sorted.as_items()?;
    let at = items.partition_point(|item| item.cmp(wanted) == Ordering::Less);
    if items.get(at) == Some(wanted) {
        Ok(at.into())
    } else {
        Ok((-1 - at.cast_signed()).into())
    }
}
