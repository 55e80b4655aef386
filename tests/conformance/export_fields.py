#!/usr/bin/env python3
"""Print fields.json from nats-sinks' pydantic models. Run with nats-sinks' Python."""

import importlib
import json
from collections.abc import Iterator
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from nats_sinks import __version__
from nats_sinks.core.config import ENV_OVERRIDES, AppConfig
from nats_sinks.observability.policy import ObservabilityPolicy
from pydantic import BaseModel
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

SINK_TYPES = "coherence file foundry gotham http mysql oracle oracle_nosql review_package s3 spool"
SCALARS = {"bool": "boolean", "int": "integer", "float": "number", "str": "string", "Path": "path"}
BOUNDS = {
    "ge": "minimum",
    "gt": "exclusive_minimum",
    "le": "maximum",
    "lt": "exclusive_maximum",
    "min_length": "min_length",
    "max_length": "max_length",
}
# Inline fanout keys are moved to the top level before any model sees them.
FANOUT = {
    "type": {"type": "string", "enum": ["fanout"], "required": True},
    "sinks": {"same_as": "sinks"},
    "routes": {"same_as": "routing.routes"},
    "route_match_mode": {"same_as": "routing.mode"},
    "no_match": {"same_as": "routing.no_match"},
    "default_targets": {"same_as": "routing.default_targets"},
    "target_sink_types": {"same_as": "routing.target_sink_types"},
}

# Limits and defaults that nats-sinks applies in validators, by the end of the path.
FROM_VALIDATORS = {
    "logging.level": {"enum": ["DEBUG", "INFO", "WARNING", "ERROR", "CRITICAL"]},
    "tag_length": {"enum": [4, 6, 8, 10, 12, 14, 16]},
    "targets[].minimum_wait_ms": {"minimum": 0, "maximum": 60000},
    "targets[].timeout_ms": {"minimum": 0, "maximum": 300000},
    "message_metadata.priority.header": {"default": "Nats-Sinks-Priority"},
    "message_metadata.classification.header": {"default": "Nats-Sinks-Classification"},
    "message_metadata.labels.header": {"default": "Nats-Sinks-Labels"},
}


def is_model(annotation: Any) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, BaseModel)


def describe_type(annotation: Any) -> dict:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType):
        choices = [describe_type(item) for item in arguments if item is not NoneType]
        described = choices[0] if len(choices) == 1 else {"type": [c["type"] for c in choices]}
        return {**described, "nullable": True} if NoneType in arguments else described
    if origin is Literal:
        return {**describe_type(type(arguments[0])), "enum": list(arguments)}
    if origin in (list, tuple):
        return {"type": "array", "items": describe_type(arguments[0])}
    if origin is dict:
        return {"type": "map", "values": describe_type(arguments[1])}
    if is_model(annotation):
        return {"type": "object"}
    return {"type": "any" if annotation is Any else SCALARS[annotation.__name__]}


def describe_field(field: FieldInfo) -> dict:
    described = describe_type(field.annotation)
    for constraint in field.metadata:
        described |= {
            name: getattr(constraint, attribute)
            for attribute, name in BOUNDS.items()
            if hasattr(constraint, attribute)
        }
    if field.is_required():
        return {**described, "required": True}
    default = field.get_default(call_default_factory=True)
    if isinstance(default, BaseModel) and not default.model_fields_set:
        return described  # made of the defaults of its own fields
    return {**described, "default": to_jsonable_python(default)}


def nested_models(annotation: Any, path: str) -> Iterator[tuple[str, type[BaseModel]]]:
    if is_model(annotation):
        yield path, annotation
        return
    step = {list: "[]", tuple: "[]", dict: ".*"}.get(get_origin(annotation), "")
    for argument in get_args(annotation):
        yield from nested_models(argument, path + step)


def describe_model(model: type[BaseModel], prefix: str = "") -> dict[str, dict]:
    """Every field by dotted path: `[]` stands for an array item and `*` for a map key."""
    fields = {}
    for name, field in model.model_fields.items():
        path = prefix + (field.alias or name)
        fields[path] = describe_field(field)
        for ending, facts in FROM_VALIDATORS.items():
            if path.endswith(ending):
                fields[path] |= facts
                if "default" in facts:
                    del fields[path]["required"]
        for inner_path, inner in nested_models(field.annotation, path):
            fields |= describe_model(inner, f"{inner_path}.")
    return fields


def sink_model(sink_type: str) -> type[BaseModel]:
    module = importlib.import_module(f"nats_sinks.{sink_type}.config")
    return next(value for name, value in vars(module).items() if name.endswith("SinkConfig"))


def catalogue() -> dict:
    sinks = {name: describe_model(sink_model(name)) for name in SINK_TYPES.split()}
    return {
        "nats_sinks_version": __version__,
        "config": describe_model(AppConfig),
        "sinks": {**sinks, "fanout": FANOUT},
        "observability_policy": describe_model(ObservabilityPolicy),
        "env_overrides": {name: ".".join(path) for name, path in ENV_OVERRIDES.items()},
    }


if __name__ == "__main__":
    print(json.dumps(catalogue(), indent=1))
