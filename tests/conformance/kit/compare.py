"""Find the first place where the candidate's JSON departs from nats-sinks'."""

from collections.abc import Callable, Mapping
from typing import Any

from kit.report import Mismatch, require

# Key name -> test of (reference value, candidate value), used in place of equality.
Masks = Mapping[str, Callable[[Any, Any], bool]]


def brief(value: Any) -> str:
    text = repr(value)
    return text if len(text) <= 140 else f"{text[:140]}..."


def is_publishers_json(parent: dict, key: str) -> bool:
    """True for a record's payload unless it is one of nats-sinks' own wrappers."""
    if key != "payload" or "payload_info" not in parent:
        return False
    value = parent[key]
    return not (isinstance(value, dict) and any(name.startswith("_nats_sinks") for name in value))


def same_scalar(want: Any, got: Any, exact: bool) -> bool:
    if not exact and {type(want), type(got)} == {int, float}:
        return want == got
    return type(want) is type(got) and repr(want) == repr(got)


def difference(want: Any, got: Any, masks: Masks, path: str, exact: bool = False) -> str | None:
    """Describe the first difference, if any.

    Extra keys are allowed and 1 equals 1.0, except where `exact` is set: inside
    the publisher's own JSON nothing is masked, added or respelled.
    """
    if isinstance(want, dict) and isinstance(got, dict):
        return object_difference(want, got, masks, path, exact)
    if isinstance(want, list) and isinstance(got, list):
        for index, (left, right) in enumerate(zip(want, got, strict=False)):
            if found := difference(left, right, masks, f"{path}[{index}]", exact):
                return found
        if len(want) != len(got):
            return f"{path}: reference has {len(want)} items, candidate {len(got)}"
        return None
    if same_scalar(want, got, exact):
        return None
    return f"{path}: reference {brief(want)}, candidate {brief(got)}"


def object_difference(want: dict, got: dict, masks: Masks, path: str, exact: bool) -> str | None:
    for key, value in want.items():
        where = f"{path}.{key}" if path else str(key)
        if key not in got:
            return f"{where}: missing, reference {brief(value)}"
        if key in masks and not exact and value is not None:
            if not masks[key](value, got[key]):
                return (
                    f"{where}: reference {brief(value)}, candidate {brief(got[key])} (masked field)"
                )
        elif found := difference(
            value, got[key], masks, where, exact or is_publishers_json(want, key)
        ):
            return found
    if exact and (extra := got.keys() - want.keys()):
        return f"{path}: candidate added {brief(sorted(extra))}"
    return None


def assert_same(want: Any, got: Any, masks: Masks | None = None, exact: bool = False) -> None:
    if found := difference(want, got, masks or {}, "", exact):
        raise Mismatch(found.removeprefix(": "))


def assert_same_names(want: Mapping, got: Mapping) -> None:
    """Both sides stored the same set of files, rows or objects."""
    missing, extra = sorted(want.keys() - got.keys()), sorted(got.keys() - want.keys())
    problems = [
        f"{len(names)} {kind}, first {names[0]!r}"
        for kind, names in (("missing", missing), ("unexpected", extra))
        if names
    ]
    require(not problems, "; ".join(problems))


def assert_same_items(want: Mapping, got: Mapping, masks: Masks, exact: bool = False) -> None:
    """Both sides stored the same items, and each item matches."""
    assert_same_names(want, got)
    found = [
        f"{name}: {problem.removeprefix(': ')}"
        for name in sorted(want)
        if (problem := difference(want[name], got[name], masks, "", exact))
    ]
    if found:
        raise Mismatch(f"{len(found)} of {len(want)} differ; {found[0]}")
