"""Holds exchanges with the fake against Azure's SDK: its request builders, its models and its required fields.

Reads one JSON object a line: method, url, headers, request, status, reply. Prints each fault, and exits 1 if any.
"""

import inspect
import json
import re
import sys
from collections.abc import Iterator
from datetime import datetime
from enum import EnumMeta
from functools import cache
from importlib import import_module
from typing import Any, Literal, Required, get_args, get_origin, get_type_hints
from urllib.parse import parse_qsl, urlsplit

# The model that each of the SDK's operations sends or answers with.
MODELS = {
    "virtual_machines": "VirtualMachine",
    "virtual_machine_images": "VirtualMachineImage",
    "images": "Image",
    "gallery_images": "GalleryImage",
    "gallery_image_versions": "GalleryImageVersion",
    "community_gallery_images": "CommunityGalleryImage",
    "disks": "Disk",
    "resource_skus": "ResourceSku",
    "proximity_placement_groups": "ProximityPlacementGroup",
    "network_interfaces": "NetworkInterface",
    "network_security_groups": "NetworkSecurityGroup",
    "public_ip_addresses": "PublicIPAddress",
    "subnets": "Subnet",
    "usage": "Usage",
}
DIAGNOSTICS = "retrieve_boot_diagnostics_data"
# Where the driver asks for the version of Azure's CLI. It only lists, reads and deletes these.
OLDER_VERSIONS = {"2026-05-01": "2023-11-01", "2026-03-02": "2025-01-02"}
# Logins, retail prices, logs, identities and the status of an operation, for which these packages have no types.
UNTYPED = re.compile(r"/oauth2/|^/api/retail/|^/blobs/|/userAssignedIdentities/|/operations/")
Json = dict[str, Any]


@cache
def type_hints(model: Any, models: Any) -> Json:
    return get_type_hints(model, localns={"_models": models})


class Operation:
    def __init__(self, package: str, name: str, model: str, build: Any) -> None:
        self.name, self.model = name, model
        self.models, self.types = import_module(f"{package}.models"), import_module(f"{package}.types")
        arguments = [argument for argument in inspect.signature(build).parameters if argument != "kwargs"]
        request = build(**{argument: 1 if argument.endswith(("top", "minutes")) else "ANY" for argument in arguments})
        url = urlsplit(request.url)
        self.method, self.query = request.method, dict(parse_qsl(url.query))
        self.path = re.compile(url.path.replace("ANY", "[^/]+"), re.IGNORECASE)

    def value(self, value: Any, hint: Any, place: str, is_sent: bool) -> Iterator[str]:
        options = get_args(hint)
        if get_origin(hint) is list and isinstance(value, list):
            for item in value:
                yield from self.value(item, options[0], place + "[]", is_sent)
        elif get_origin(hint) is dict and isinstance(value, dict):
            for item in value.values():
                yield from self.value(item, options[1], place + ".*", is_sent)
        elif get_origin(hint) is Literal:
            yield from [] if value in options else [f"{place}: {value!r} is none of {options}"]
        elif options and get_origin(hint) not in (list, dict):
            # The SDK lets any text stand for an enumeration. Here only its members do.
            strictest = next((option for option in options if isinstance(option, EnumMeta)), options[0])
            yield from self.value(value, strictest, place, is_sent)
        elif isinstance(hint, EnumMeta):
            # The SDK says that its list of sizes is no longer kept up.
            if value not in hint._value2member_map_ and hint.__name__ != "VirtualMachineSizeTypes":
                yield f"{place}: {value!r} is no {hint.__name__}"
        elif hasattr(hint, "as_dict") and isinstance(value, dict):
            yield from self.members(value, hint, place, is_sent)
        elif type(value) is not {datetime: str}.get(hint, hint):
            yield f"{place}: {value!r} is not of type {hint}"

    def members(self, value: Json, model: Any, place: str, is_sent: bool) -> Iterator[str]:
        model()  # the SDK works out a model's fields when it is first made
        fields = {field._rest_name: (name, field) for name, field in model._attr_to_rest_field.items()}
        hints = type_hints(model, self.models)
        if is_sent:
            names = vars(self.models) | vars(self.types)
            typed = get_type_hints(getattr(self.types, model.__name__), localns=names, include_extras=True)
            required = (key for key, hint in typed.items() if get_origin(hint) is Required)
            yield from (f"{place}.{key}: is required" for key in required if key not in value)
        for key, item in value.items():
            if key not in fields:
                yield f"{place}.{key}: no such field"
            elif is_sent and fields[key][1]._visibility == ["read"]:
                yield f"{place}.{key}: is read only"
            else:
                yield from self.value(item, hints[fields[key][0]], f"{place}.{key}", is_sent)

    def exchange(self, exchange: Json) -> Iterator[str]:
        query = dict(parse_qsl(urlsplit(exchange["url"]).query))
        query.pop("$skiptoken", None)  # part of a link that the service wrote
        yield from (f"{name}: no such parameter" for name in query.keys() - self.query.keys())
        version = OLDER_VERSIONS.get(self.query["api-version"], self.query["api-version"])
        if query.get("api-version") != version:
            yield f"the version asked for is not {version}"
        model, reply = getattr(self.models, self.model), exchange["reply"]
        if exchange["request"] is not None:
            yield from self.value(exchange["request"], model, "request", True)
        if exchange["status"] >= 400:
            yield from self.value(reply, import_module("azure.mgmt.compute.models").ErrorResponse, "error", False)
        elif isinstance(reply, dict) and "_list" not in self.name:
            yield from self.value(reply, model, "reply", False)
        elif reply is not None:
            for item in reply["value"] if isinstance(reply, dict) else reply:
                yield from self.value(item, model, "reply[]", False)


def operations() -> Iterator[Operation]:
    for package in ("azure.mgmt.compute", "azure.mgmt.network"):
        for name, build in vars(import_module(f"{package}.operations._operations")).items():
            verbs = f"{DIAGNOSTICS}|get|list|list_all|list_by_resource_group|delete|create_or_update"
            if (match := re.fullmatch(rf"build_((\w+?)_(?:{verbs}))_request", name)) and match[2] in MODELS:
                model = "RetrieveBootDiagnosticsDataResult" if DIAGNOSTICS in name else MODELS[match[2]]
                yield Operation(package, match[1], model, build)


def faults(known: list[Operation], exchange: Json) -> Iterator[str]:
    path = urlsplit(exchange["url"]).path
    for operation in known:
        if operation.method == exchange["method"] and operation.path.fullmatch(path):
            print("checked", operation.name)
            yield from (f"{operation.name}: {fault}" for fault in operation.exchange(exchange))
            return
    if not UNTYPED.search(path):
        yield f"{exchange['method']} {path}: no such operation"


def main() -> None:
    known = list(operations())
    found = {fault for line in sys.stdin for fault in faults(known, json.loads(line))}
    sys.exit("\n".join(sorted(found)) or 0)


if __name__ == "__main__":
    main()
