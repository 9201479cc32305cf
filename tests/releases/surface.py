"""The public surface as a set of facts, one a line. A later release may add some and drop none."""

import argparse
import asyncio
import inspect
import json
from importlib import import_module
from typing import Self

import msgspec

import daimon
from daimon.adapters._mcp import build_server
from daimon.cli import build_parser
from daimon.client.aio import AsyncSubscription
from daimon.client.asking import Hits
from daimon.schemas.config import Config
from daimon.schemas.settings import Settings
from tests.stack import cli

_SPECIAL_METHODS = {"__init__", "__enter__", "__aenter__", "__iter__", "__aiter__", "__await__"}


def facts(scratch):
    return {
        *_python(),
        *_flags(build_parser(), "daimon"),
        *_http(),
        *_topics(),
        *_mcp_tools(),
        *_columns(scratch),
        *_settings(Config),
        *_settings(Settings),
    }


def _python():
    for name in daimon.__all__:
        yield from _member(name, getattr(daimon, name))
    for kind in (AsyncSubscription, Hits):
        yield from _class(kind.__name__, kind)
    for adapter in ("freqtrade", "langgraph"):
        module = import_module(f"daimon.adapters.{adapter}")
        for name, value in vars(module).items():
            if name[0] != "_" and getattr(value, "__module__", None) == module.__name__:
                yield from _member(f"{adapter}.{name}", value)


def _member(name, value):
    yield f"python {name}"
    if inspect.isclass(value):
        yield from _class(name, value)
    elif callable(value):
        yield from _signature(name, value)


def _class(name, kind):
    if issubclass(kind, msgspec.Struct):
        yield from _fields(name, msgspec.inspect.type_info(kind))
        yield from _signature(name, kind)
    if issubclass(kind, Exception):
        yield from (f"python {name} is a {base.__name__}" for base in kind.__mro__[1:])
    ours = [base for base in kind.__mro__ if base.__module__.startswith("daimon")]
    for member in {member for base in ours for member in vars(base)}:
        # Users construct only the adapters. The rest come from verbs.
        if member == "__init__" and "adapters" not in kind.__module__:
            continue
        if member[0] != "_" or member in _SPECIAL_METHODS:
            yield from _member(f"{name}.{member}", getattr(kind, member))


def _signature(name, function):
    parameters = inspect.signature(function).parameters.values()
    collecting = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
    required = [p.name for p in parameters if p.default is p.empty and p.kind not in collecting]
    yield f"python {name} requires {required}"
    for place, parameter in enumerate(parameters):
        by_place = parameter.kind <= parameter.POSITIONAL_OR_KEYWORD
        how = f"at {place}" if by_place else parameter.kind.description
        has_plain_default = isinstance(parameter.default, str | int | float | None)
        default = f" = {parameter.default!r}" if has_plain_default else ""
        yield f"python {name} takes {parameter.name} {how}{default}"
    returned = getattr(function, "__annotations__", {}).get("return")
    if name.startswith("Daimon.") and returned is not Self and not isinstance(returned, str):
        yield from _fields(f"{name}()", msgspec.inspect.type_info(returned))


def _fields(path, info):
    """Those of a struct, and of the structs inside it."""
    if isinstance(info, msgspec.inspect.StructType):
        for field in info.fields:
            yield f"python {path} has {field.name}"
            yield from _fields(f"{path}.{field.name}", field.type)
    for inner in (*getattr(info, "types", ()), *_inner_types(info)):
        yield from _fields(path, inner)


def _inner_types(info):
    return [getattr(info, part) for part in ("item_type", "value_type") if hasattr(info, part)]


def _flags(parser, command):
    yield f"command {command}"
    yield f"command {command} requires {[a.dest for a in parser._actions if a.required]}"
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, subparser in action.choices.items():
                yield from _flags(subparser, f"{command} {name}")
            continue
        for flag in action.option_strings or [f"<{action.dest}>"]:
            yield f"command {command} {flag} nargs={action.nargs}"
            yield from (f"command {command} {flag} {choice}" for choice in action.choices or ())


def _schema(kind):
    return json.loads(cli("schema", kind).stdout)


def _http():
    document = _schema("openapi")
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            route = f"route {method.upper()} {path}"
            yield from (f"{route} answers {status}" for status in operation["responses"])
            parameters = operation.get("parameters", ())
            yield from (f"{route} takes {parameter['name']}" for parameter in parameters)
            yield f"{route} requires {[p['name'] for p in parameters if p.get('required')]}"
    for name, schema in document["components"]["schemas"].items():
        yield from (f"body {name} has {field}" for field in schema.get("properties", ()))


def _topics():
    yield from (f"topic {each['address']}" for each in _schema("asyncapi")["channels"].values())
    for name, schema in _schema("json")["$defs"].items():
        yield from (f"message {name} has {field}" for field in schema.get("properties", ()))


def _mcp_tools():
    for tool in asyncio.run(build_server(None, Settings(), write=True).list_tools()):
        schema = tool.input_schema
        yield f"mcp {tool.name} requires {schema.get('required', [])}"
        yield from (f"mcp {tool.name} takes {name}" for name in schema["properties"])


def _columns(scratch):
    query = """SELECT table_name, ordinal_position, column_name, data_type
               FROM information_schema.columns"""
    with daimon.Daimon.open(scratch, settings={}) as client:
        for table, place, column, kind in client.sql(query).fetchall():
            yield f"table {table} column {place:02} is {column} {kind}"


def _settings(kind, prefix=""):
    for field in msgspec.inspect.type_info(kind).fields:
        yield f"setting {prefix}{field.name}"
        inner = getattr(field.type, "item_type", field.type)
        if isinstance(inner, msgspec.inspect.StructType):
            yield from _settings(inner.cls, f"{prefix}{field.name}.")


def event_schemas(kinds):
    """By tag, what each kind of event takes: its fields, their bounds and their defaults."""
    _, schemas = msgspec.json.schema_components(kinds)
    return {
        schema["properties"]["type"]["enum"][0]: [schema["properties"], sorted(schema["required"])]
        for schema in schemas.values()
        if "type" in schema["properties"]
    }
