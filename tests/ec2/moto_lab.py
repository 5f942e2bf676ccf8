"""moto as EC2, with signatures checked, for a network namespace that has no route out.

    moto_lab.py FOLDER POLICY [LAB_SH]

It writes to FOLDER: `credentials`, for a user who may do only POLICY's actions; `subnet`; and again and again
`moto.json`, with what exists and with each parameter that AWS's own description of the API does not know.
With LAB_SH, each instance is a machine of that Slurm lab: it runs its user data, and has a metadata service.
"""

import base64
import json
import logging
import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    MOTO_EC2_ENABLE_INSTANCE_TYPE_VALIDATION="true",
    MOTO_ENABLE_AMI_VALIDATION="true",
)

import botocore.session
import flask
from moto import settings
from moto.core.models import DEFAULT_ACCOUNT_ID
from moto.ec2.models import ec2_backends
from moto.iam.models import iam_backends
from moto.moto_server.werkzeug_app import create_backend_app
from werkzeug.serving import make_server

FOLDER, POLICY = Path(sys.argv[1]), Path(sys.argv[2])
LAB_SH = sys.argv[3] if len(sys.argv) > 3 else None
EC2: Any = ec2_backends[DEFAULT_ACCOUNT_ID]["us-east-1"]
MODEL: Any = botocore.session.get_session().get_service_model("ec2")
# moto is not made for threads.
TURN = threading.Lock()
unknown_parameters: set[str] = set()
launch_indexes: dict[str, int] = {}


def wire_name(name: str, shape: Any) -> str:
    given: str = shape.serialization.get("queryName") or shape.serialization.get("name", name)
    return given[0].upper() + given[1:]


def is_known(shape: Any, path: list[str], value: str) -> bool:
    if not path:
        choices = ["true", "false"] if shape.type_name == "boolean" else getattr(shape, "enum", None)
        return shape.type_name not in ("structure", "list") and (not choices or value in choices)
    if shape.type_name == "list":
        return path[0].isdigit() and is_known(shape.member, path[1:], value)
    members = getattr(shape, "members", {}).items()
    return any(wire_name(name, it) == path[0] and is_known(it, path[1:], value) for name, it in members)


def make_user() -> None:
    """moto knows neither resources nor conditions in a policy, so it gets only the actions."""
    statements = json.loads(POLICY.read_text())["Statement"]
    statements = [{"Effect": "Allow", "Action": it["Action"], "Resource": "*"} for it in statements]
    iam: Any = iam_backends[DEFAULT_ACCOUNT_ID]["global"]
    iam.create_user("us-east-1", "nodetide")
    iam.put_user_policy("nodetide", "ours", json.dumps({"Version": "2012-10-17", "Statement": statements}))
    key = iam.create_access_key("nodetide")
    lines = f"aws_access_key_id = {key.access_key_id}\naws_secret_access_key = {key.secret_access_key}\n"
    (FOLDER / "credentials").write_text("[default]\n" + lines)
    settings.INITIAL_NO_AUTH_ACTION_COUNT = 0


moto = create_backend_app("ec2")


@moto.before_request
def check_parameters() -> None:
    flask.request.get_data(cache=True)
    form = flask.request.form
    if "Action" not in form:
        flask.abort(400, "this is only EC2")
    shape = MODEL.operation_model(form["Action"]).input_shape
    for key, value in form.items():
        if key not in ("Action", "Version") and not is_known(shape, key.split("."), value):
            unknown_parameters.add(f"{form['Action']} {key}={value}")


@moto.after_request
def add_ena_support(response: flask.Response) -> flask.Response:
    """Real images say so, and moto's do not."""
    if flask.request.form.get("Action") == "DescribeImages":
        response.set_data(response.get_data().replace(b"</imageId>", b"</imageId><enaSupport>true</enaSupport>"))
    return response


def run_all_instances(image: str, _least: int, *more: Any, **named: Any) -> Any:
    """EC2 launches `MaxCount` instances if it has them, and moto only `MinCount`."""
    return type(EC2).run_instances(EC2, image, int(flask.request.form["MaxCount"]), *more, **named)


EC2.run_instances = run_all_instances


def moto_in_turn(environment: Any, start_response: Any) -> Any:
    with TURN:
        return moto(environment, start_response)


others = flask.Flask("what moto lacks")


@others.post("/")
def products() -> dict[str, Any]:
    def product(name: str) -> str:
        terms = {"OnDemand": {"t": {"priceDimensions": {"d": {"pricePerUnit": {"USD": "1"}}}}}}
        return json.dumps({"product": {"attributes": {"instanceType": name}}, "terms": terms})

    return {"PriceList": [product(name) for name in ("m5.large", "g5.12xlarge", "m6g.large", "t3.small")]}


@others.put("/latest/api/token")
def token() -> tuple[str, int]:
    return "token", 200 if "X-aws-ec2-metadata-token-ttl-seconds" in flask.request.headers else 400


@others.get("/latest/meta-data/ami-launch-index")
def launch_index() -> tuple[str, int]:
    if flask.request.headers.get("X-aws-ec2-metadata-token") != "token":
        return "", 401
    return str(launch_indexes[str(flask.request.remote_addr)]), 200


def instances() -> Iterator[Any]:
    for reservation in EC2.reservations.values():
        yield from reservation.instances


def publish() -> None:
    def described(it: Any) -> dict[str, Any]:
        tags = {tag["key"]: tag["value"] for tag in it.get_tags()}
        return {"type": it.instance_type, "subnet": it.subnet_id, "launch_index": it.ami_launch_index, "tags": tags}

    state = {
        "made": [described(it) for it in instances()],
        "living": sum(it.state != "terminated" for it in instances()),
        "volumes": sorted(volume.size for volume in EC2.volumes.values()),
        "unknown_parameters": sorted(unknown_parameters),
    }
    (FOLDER / "moto.new").write_text(json.dumps(state))
    (FOLDER / "moto.new").rename(FOLDER / "moto.json")


def run_machines(lab_sh: str, booted: set[str]) -> None:
    for it in instances():
        if it.state == "terminated" and it.id in booted:
            booted.remove(it.id)
            subprocess.run([lab_sh, "unplug", FOLDER, it.id], check=True)
        elif it.state != "terminated" and it.id not in booted:
            booted.add(it.id)
            (FOLDER / it.id).write_bytes(base64.b64decode(str(it.user_data)))
            # The lab numbers its machines' addresses.
            serial = int((FOLDER / "serial").read_text()) + 1
            launch_indexes[f"10.77.0.{serial + 1}"] = it.ami_launch_index
            subprocess.run([lab_sh, "boot", FOLDER, it.id, FOLDER / it.id], check=True)


def main() -> None:
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    make_user()
    (FOLDER / "subnet").write_text(EC2.create_subnet(EC2.create_vpc("10.0.0.0/16").id, "10.0.0.0/20").id)
    servers = (
        make_server("127.0.0.1", 5000, moto_in_turn),
        make_server("10.77.0.1" if LAB_SH else "127.0.0.1", 5001, others),
    )
    for server in servers:
        threading.Thread(target=server.serve_forever, daemon=True).start()
    booted: set[str] = set()
    while FOLDER.exists():
        with TURN:
            if LAB_SH:
                run_machines(LAB_SH, booted)
            publish()
        time.sleep(0.1)


main()
