"""Checks recorded traffic against GitHub's OpenAPI description, and prints the operations that it used.

Usage: openapi.py DESCRIPTION TRAFFIC

Paths, methods, query parameters, request bodies and statuses must be as described. Responses are
relaxed in three ways: they may leave out required fields (so `oneOf` reads as `anyOf`); any GET may
get 304; and a fork's deleted `head.repo` is null, which the description does not allow for. In one
way they are stricter: a field that the description does not name is an error.
"""

import json
import re
import sys

from jsonschema import Draft4Validator


def resolve(node):
    while "$ref" in node:
        _, *steps = node["$ref"].split("/")
        node = DESCRIPTION
        for step in steps:
            node = node[step]
    return node


def convert(schema, relaxed, name=None):
    """From OpenAPI 3.0's dialect to JSON Schema."""
    schema = dict(resolve(schema))
    if "properties" in schema:
        schema["properties"] = {key: convert(one, relaxed, key) for key, one in schema["properties"].items()}
        schema.setdefault("additionalProperties", False)
    for key in ("items", "additionalProperties"):
        if isinstance(schema.get(key), dict):
            schema[key] = convert(schema[key], relaxed)
    for key in ("allOf", "anyOf", "oneOf"):
        if key in schema:
            schema[key] = [convert(one, relaxed) for one in schema[key]]
    if relaxed:
        schema.pop("required", None)
        if "oneOf" in schema:
            schema["anyOf"] = schema.pop("oneOf")
    nullable = schema.get("nullable") or (relaxed and name == "repo")
    return {"anyOf": [{"type": "null"}, schema]} if nullable else schema


def validate(value, described, relaxed):
    schema = resolve(described)["content"]["application/json"]["schema"]
    Draft4Validator(convert(schema, relaxed)).validate(value)


def operation_of(exchange):
    fitting = [
        path
        for path in DESCRIPTION["paths"]
        if re.fullmatch(re.sub(r"\{.*?\}", "[^/]+", path), exchange["path"])
    ]
    path = min(fitting, key=lambda path: path.count("{"))
    return DESCRIPTION["paths"][path][exchange["method"].lower()]


def check(exchange):
    operation = operation_of(exchange)
    parameters = {one["name"]: one for one in map(resolve, operation.get("parameters", []))}
    for name, value in exchange["query"].items():
        schema = convert(parameters[name]["schema"], relaxed=False)
        Draft4Validator(schema).validate(int(value) if schema.get("type") == "integer" else value)
    if exchange["request"] is not None:
        validate(exchange["request"], operation["requestBody"], relaxed=False)
    if exchange["status"] != 304:
        response = operation["responses"][str(exchange["status"])]
        if isinstance(exchange["response"], (dict, list)):
            validate(exchange["response"], response, relaxed=True)
    return operation["operationId"]


def load(path):
    with open(path, encoding="utf-8") as file:
        return json.load(file)


DESCRIPTION = load(sys.argv[1])
used = set()
for text in {json.dumps(exchange) for exchange in load(sys.argv[2])}:
    try:
        used.add(check(json.loads(text)))
    except Exception as error:
        sys.exit(f"{text[:2000]}\n{error!r}")
print("\n".join(sorted(used)))
