"""The promises in an OpenAPI document. `python -m tests.contract.openapi` records new ones."""

import json
import sys

from fairhead_api.app import create_app
from fairhead_store.settings import Settings
from tests.support import ROOT

RECORDED = ROOT / "docs" / "openapi.json"
LOWER = ("minimum", "exclusiveMinimum", "minLength", "minItems")
UPPER = ("maximum", "exclusiveMaximum", "maxLength", "maxItems")


def current():
    return json.loads(json.dumps(create_app(Settings()).openapi()))


def breaks(old, new):
    """What a program that was written against `old` could not rely on in `new`."""
    before, after = facts(old), facts(new)
    for fact, value in before.items():
        is_request, what = "request" in fact, fact[-1]
        if is_request and what in (*LOWER, *UPPER):
            looser = (min if what in LOWER else max)(value, after.get(fact, value))
            if after.get(fact, looser) != looser:
                yield fact
        elif after.get(fact) != value and not (is_request and what in ("required", "pattern")):
            yield fact
    for fact in after.keys() - before.keys():
        if "request" in fact and fact[-1] in ("required", "pattern", *LOWER, *UPPER):
            if fact[: -2 if fact[-1] == "required" else -1] in before:
                yield fact
        elif "response" in fact and fact[-2] == "type" and fact[:-2] in before:
            yield fact


def facts(document):
    found = {}

    def walk(schema, place, seen=()):
        found[place] = True
        if (name := schema.get("$ref", "").rpartition("/")[2]) and name not in seen:
            walk(document["components"]["schemas"][name], place, (*seen, name))
        for member in (*schema.get("anyOf", ()), *schema.get("oneOf", ())):
            tag = member.get("$ref", "").rpartition("/")[2]
            walk(member, (*place, tag) if tag and "request" in place else place, seen)
        for name, child in schema.get("properties", {}).items():
            walk(child, (*place, f".{name}"), seen)
        for key in ("items", "additionalProperties"):
            if isinstance(schema.get(key), dict):
                walk(schema[key], (*place, key), seen)
        found.update(
            {(*place, f".{name}", "required"): True for name in schema.get("required", ())}
        )
        found.update({(*place, "value", str(value)): True for value in schema.get("enum", ())})
        if "type" in schema:
            found[*place, "type", schema["type"]] = True
        for key in schema.keys() & {"pattern", "const", *LOWER, *UPPER}:
            found[*place, key] = schema[key]

    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            request = (method, path, "request")
            found[request] = True
            for parameter in operation.get("parameters", ()):
                walk(parameter["schema"], (*request, parameter["name"]))
                if parameter.get("required"):
                    found[*request, parameter["name"], "required"] = True
            for kind, content in operation.get("requestBody", {}).get("content", {}).items():
                walk(content["schema"], (*request, kind))
            for status, response in operation["responses"].items():
                for kind, content in response.get("content", {}).items():
                    walk(content.get("schema", {}), (method, path, "response", status, kind))
    return found


if __name__ == "__main__":
    if RECORDED.exists() and (broken := list(breaks(json.loads(RECORDED.read_text()), current()))):
        sys.exit("\n".join(["These would break programs:", *map(" ".join, broken)]))
    RECORDED.write_text(json.dumps(current(), indent=1) + "\n")
