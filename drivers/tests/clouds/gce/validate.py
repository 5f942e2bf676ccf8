"""Holds exchanges with the fake against Google's discovery documents.

Reads one JSON object a line: method, url, headers, request, status, reply. Prints each fault, and exits 1 if any.
"""

import json
import re
import sys
from collections.abc import Iterator
from importlib.metadata import distribution
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

FOLDER = Path(str(distribution("google-api-python-client").locate_file("googleapiclient/discovery_cache/documents")))
TYPES = {"string": str, "integer": int, "number": (int, float), "boolean": bool, "array": list, "object": dict}
# They hand out tokens, and belong to neither API.
LOGINS = ("/token", "/computeMetadata/")
Json = dict[str, Any]


def methods(node: Json) -> Iterator[Json]:
    yield from node.get("methods", {}).values()
    for resource in node.get("resources", {}).values():
        yield from methods(resource)


class Document:
    def __init__(self, name: str) -> None:
        self.root = json.loads((FOLDER / name).read_text())
        self.routes = [(re.compile(self.pattern(method)), method) for method in methods(self.root)]
        self.routes.sort(key=lambda route: route[0].groups)

    def pattern(self, method: Json) -> str:
        def spanning(match: re.Match[str]) -> str:
            return f"(?P<{match[1]}>{method['parameters'][match[1]].get('pattern', '.+').strip('^$')})"

        path = re.sub(r"\{\+(\w+)\}", spanning, method["path"])
        return "/" + str(self.root["servicePath"]) + re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", path)

    def resolve(self, schema: Json) -> Json:
        return {**self.root["schemas"].get(schema.get("$ref"), {}), **schema}

    def value(self, value: Any, schema: Json, place: str, sent_by: str | None) -> Iterator[str]:
        schema = self.resolve(schema)
        if not isinstance(value, TYPES[schema["type"]]):  # type: ignore[arg-type]
            yield f"{place}: {value!r} is not of type {schema['type']}"
        elif sent_by and (schema.get("readOnly") or "[Output Only]" in schema.get("description", "")[:30]):
            yield f"{place}: is output only"
        elif isinstance(value, dict):
            yield from self.members(value, schema, place, sent_by)
        elif isinstance(value, list):
            for item in value:
                yield from self.value(item, schema["items"], place + "[]", sent_by)
        else:
            yield from scalar(str(value), schema, place)

    def members(self, value: Json, schema: Json, place: str, sent_by: str | None) -> Iterator[str]:
        known = schema.get("properties", {})
        for key, member in known.items():
            if sent_by in member.get("annotations", {}).get("required", []) and key not in value:
                yield f"{place}.{key}: is required"
        for key, item in value.items():
            if member := known.get(key, schema.get("additionalProperties")):
                yield from self.value(item, member, f"{place}.{key}", sent_by)
            else:
                yield f"{place}.{key}: no such field"

    def selection(self, fields: str, schema: Json) -> Iterator[str]:
        """Checks the names in a `fields` parameter, such as `a,b/*/c(d,e)`."""
        parents = [schema]
        for word in re.findall(r"[^,/()]+|[,()]", fields):
            if word == "(":
                parents.append(schema)
            elif word == ")":
                parents.pop()
            elif word == ",":
                schema = parents[-1]
            else:
                inner = self.resolve(schema.get("items", schema))
                schema = inner.get("additionalProperties", {}) if word == "*" else inner["properties"].get(word, {})
                if not schema:
                    yield f"fields: no such field as {word}"
                    return

    def exchange(self, exchange: Json, method: Json, in_path: dict[str, str]) -> Iterator[str]:
        given = in_path | dict(parse_qsl(urlsplit(exchange["url"]).query))
        known = self.root["parameters"] | method["parameters"]
        for name, text in given.items():
            yield from scalar(text, known[name], name) if name in known else [f"{name}: no such parameter"]
        if exchange["headers"].get("x-goog-api-version") != method.get("apiVersion"):
            yield f"the version asked for is not {method.get('apiVersion')}"
        if "fields" in given:
            yield from self.selection(given["fields"], method["response"])
        if "request" in method:
            yield from self.value(exchange["request"], method["request"], "request", method["id"])
        if exchange["status"] < 300:
            yield from self.value(exchange["reply"], method["response"], "reply", None)


def scalar(text: str, schema: Json, place: str) -> Iterator[str]:
    pattern = r"-?\d+" if "int" in schema.get("format", "") else schema.get("pattern")
    if text not in schema.get("enum", [text]) or (pattern and not re.fullmatch(pattern, text)):
        yield f"{place}: {text!r} is not allowed"


def faults(documents: list[Document], exchange: Json) -> Iterator[str]:
    path = urlsplit(exchange["url"]).path
    for document in documents:
        for pattern, method in document.routes:
            if method["httpMethod"] == exchange["method"] and (match := pattern.fullmatch(path)):
                print("checked", method["id"])
                yield from (
                    f"{method['id']}: {fault}" for fault in document.exchange(exchange, method, match.groupdict())
                )
                return
    if not path.startswith(LOGINS):
        yield f"{exchange['method']} {path}: no such method"


def main() -> None:
    documents = [Document("compute.v1.json"), Document("cloudbilling.v1.json")]
    found = {fault for line in sys.stdin for fault in faults(documents, json.loads(line))}
    sys.exit("\n".join(sorted(found)) or 0)


if __name__ == "__main__":
    main()
