"""JSON schemas of every kind, and the replies of a model that is held to one."""

import json

import jsonschema

TEXT, WHOLE = {"type": "string"}, {"type": "integer"}


def record(required=(), **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def parts(schema):
    yield schema
    children = [*schema.get("properties", {}).values(), *schema.get("anyOf", [])]
    for child in children + ([schema["items"]] if "items" in schema else []):
        yield from parts(child)


def assert_providers_accept(schema):
    allowed = {"type", "properties", "required", "additionalProperties", "items", "anyOf", "enum", "format"}
    every = list(parts(schema))
    objects = [part for part in every if part.get("type") == "object"]
    assert schema["type"] == "object"
    assert all(part.keys() <= {*allowed, "description"} and part.keys() & {"type", "anyOf"} for part in every)
    assert all(part["additionalProperties"] is False for part in objects)
    assert sum(len(part["properties"]) - len(part["required"]) for part in objects) <= 24
    assert sum("anyOf" in part for part in every) <= 16


def as_sent(value, schema):
    """The reply that a model held to `schema` gives for `value`."""
    if "anyOf" in schema:
        fitting = jsonschema.Draft202012Validator(schema).is_valid
        return next(sent for option in schema["anyOf"] if fitting(sent := as_sent(value, option)))
    if schema["type"] == "object" and list(schema["properties"]) == ["extracted"]:
        return {"extracted": as_sent(value, schema["properties"]["extracted"])}
    if schema["type"] == "object" and isinstance(value, dict) and value.keys() <= schema["properties"].keys():
        filled = {name: as_sent(item, schema["properties"][name]) for name, item in value.items()}
        return dict.fromkeys(schema["required"]) | filled
    if schema["type"] == "array" and isinstance(value, list):
        return [as_sent(item, schema["items"]) for item in value]
    return json.dumps(value) if schema["type"] == "string" and isinstance(value, list | dict) else value


def held_to_the_schema(value, schema):
    assert_providers_accept(schema)
    jsonschema.validate(sent := as_sent(value, schema), schema)
    return json.dumps(sent)


MANY = {f"f{n}": WHOLE for n in range(60)}
TREE = {"$defs": {"n": record(["v"], v=WHOLE, kids={"type": "array", "items": {"$ref": "#/$defs/n"}})}}
CASES = {
    "bounds": (record(["n"], n={"type": "number", "minimum": 1, "multipleOf": 0.01}), {"n": 19.99}),
    "a top-level array": ({"type": "array", "items": record(["a"], a=TEXT), "minItems": 2}, [{"a": "x"}, {"a": "y"}]),
    "a top-level string": ({"type": "string", "maxLength": 5}, "[1]"),
    "oneOf": ({"oneOf": [record(["a"], a=TEXT), record(["b"], b=WHOLE)]}, {"b": 1}),
    "allOf": ({"allOf": [record(["a"], a=TEXT), record(b=WHOLE)]}, {"a": "x", "b": 1}),
    "a condition": ({**record(a=TEXT), "if": {"required": ["a"]}, "then": record(b=WHOLE)}, {"a": "x", "b": 1}),
    "an open object": ({"type": "object"}, {"any": {"thing": [1, None]}}),
    "a map": (record(["m"], m={"type": "object", "additionalProperties": WHOLE}), {"m": {"k": 1}}),
    "text or a map": (record(m={"type": ["string", "object"]}), {"m": {"k": 1}}),
    "a tuple": (record(t={"type": "array", "prefixItems": [TEXT, WHOLE]}), {"t": ["a", 1]}),
    "no type": (record(a={}, b=True), {"a": "123", "b": [1]}),
    "a mixed enum": (record(e={"enum": [1, "a", None, [2]]}), {"e": [2]}),
    "a required null": (record(["a"], a={"type": ["string", "null"]}), {"a": None}),
    "keywords as names": (record(type=TEXT, properties=TEXT, **{"$ref": TEXT}), {"type": "a", "$ref": "b"}),
    "recursion": ({**TREE, "$ref": "#/$defs/n"}, {"v": 1, "kids": [{"v": 2, "kids": [{"v": 3}]}]}),
    "35 optional fields": (record(**dict(list(MANY.items())[:35])), {"f0": 1, "f34": 2}),
    "60 required fields": (record(MANY, **MANY), dict.fromkeys(MANY, 1)),
    "draft 7": (
        {
            "$schema": "http://json-schema.org/draft-07/schema#",
            "definitions": {"pair": {"type": "array", "items": [TEXT, WHOLE]}},
            **record(p={"$ref": "#/definitions/pair"}),
        },
        {"p": ["a", 1]},
    ),
}
