"""Serves the real Keystone and the real Nova on loopback, until standard input closes.

Usage: serve.py FOLDER. Once both answer, it prints Keystone's URL. The user and the project are `admin`, and the
password is `secret`. Nova's own test harness stands in for the hypervisor, Glance, Neutron and Cinder.
While FOLDER/cells-are-down exists, Nova cannot reach its cells.
"""

import json
import os
import select
import subprocess
import sys
import unittest
import urllib.request
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl
from wsgiref.simple_server import WSGIServer, make_server
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

FOLDER = Path(sys.argv[1])
PASSWORD = "secret"
QUOTA = 4
PATHS = {"compute": "v2.1", "image": "image", "network": "network"}
ANNOUNCEMENTS = os.dup(1)


def listen() -> tuple[WSGIServer, str]:
    server = make_server("127.0.0.1", 0, lambda *_: [])
    return server, f"http://127.0.0.1:{server.server_port}"


def serve(server: WSGIServer, app: WSGIApplication, url: str) -> None:
    server.set_app(app)
    os.write(ANNOUNCEMENTS, f"{url}\n".encode())
    while 0 not in select.select([0, server.fileno()], [], [])[0]:
        server.handle_request()


def keystone() -> None:
    """Runs in a process of its own, since both services keep their settings in one global."""
    (FOLDER / "keystone.conf").write_text(
        f"[database]\nconnection = sqlite:///{FOLDER}/keystone.db\nsqlite_synchronous = false\n"
        f"[fernet_tokens]\nkey_repository = {FOLDER}/keys\n[fernet_receipts]\nkey_repository = {FOLDER}/keys\n"
        "[identity]\npassword_hash_rounds = 4\n"
    )
    os.environ["OS_KEYSTONE_CONFIG_DIR"] = str(FOLDER)
    from keystone.cmd.bootstrap import Bootstrapper
    from keystone.common.fernet_utils import FernetUtils
    from keystone.common.sql import upgrades

    keys = FernetUtils(str(FOLDER / "keys"), 3, "fernet_tokens")
    keys.create_key_directory()
    keys.initialize_key_repository()
    from keystone.wsgi.api import application

    upgrades.offline_sync_database_to_version()
    server, url = listen()
    import keystone.server.backends

    keystone.server.backends.load_backends = lambda: None  # the application has loaded them
    setup = Bootstrapper()
    setup.admin_password, setup.admin_username, setup.project_name = PASSWORD, "admin", "admin"
    setup.admin_role_name, setup.service_name, setup.region_id = "admin", "keystone", "RegionOne"
    setup.public_url = setup.internal_url = f"{url}/v3"
    setup.bootstrap()
    serve(server, application, f"{url}/v3")


def register(auth_url: str, services: dict[str, str]) -> None:
    def post(path: str, body: object, token: str = "") -> Any:
        headers = {"Content-Type": "application/json", "X-Auth-Token": token}
        return urllib.request.urlopen(urllib.request.Request(auth_url + path, json.dumps(body).encode(), headers))

    admin = {"name": "admin", "domain": {"id": "default"}}
    identity = {"methods": ["password"], "password": {"user": {**admin, "password": PASSWORD}}}
    token = post("/auth/tokens", {"auth": {"identity": identity, "scope": {"project": admin}}}).headers[
        "X-Subject-Token"
    ]
    for kind, url in services.items():
        service = json.load(post("/services", {"service": {"type": kind, "name": kind}}, token))["service"]["id"]
        endpoint = {"service_id": service, "interface": "public", "region_id": "RegionOne", "url": url}
        post("/endpoints", {"endpoint": endpoint}, token)


def nova() -> None:
    identity = subprocess.Popen([sys.executable, __file__, FOLDER, "keystone"], stdout=subprocess.PIPE, text=True)
    # Builds hang in the harness's thread mode.
    os.environ.update(OS_NOVA_DISABLE_EVENTLET_PATCHING="false", OS_TEST_TIMEOUT="0")
    import nova.tests.functional  # noqa: F401  (patches the standard library, so it comes first)
    from keystonemiddleware.auth_token import AuthProtocol
    from nova.tests.fixtures import DownCellFixture
    from nova.tests.functional.integrated_helpers import _IntegratedTestBase

    class Harness(_IntegratedTestBase):  # type: ignore[misc]
        CAST_AS_CALL = False

        def _setup_compute_service(self) -> Any:
            self.flags(compute_driver="fake.MediumFakeDriver", reclaim_instance_interval=3600)
            return self._start_compute("compute")

        def route(self, request: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
            listings: dict[str, Callable[[], list[dict[str, Any]]]] = {
                "/image/v2/images": lambda: list(self.glance.images.values()),
                "/network/v2.0/networks": lambda: self.neutron.list_networks()["networks"],
            }
            if request["PATH_INFO"].startswith("/image/v2/images/"):
                start("200 OK", [("Content-Type", "application/json")])
                return [json.dumps(self.glance.images[request["PATH_INFO"].rsplit("/")[-1]], default=str).encode()]
            if listing := listings.get(path := request["PATH_INFO"]):
                wanted = parse_qsl(request["QUERY_STRING"])
                found = [item for item in listing() if all(item[key] == value for key, value in wanted)]
                start("200 OK", [("Content-Type", "application/json")])
                return [json.dumps({path.rsplit("/")[-1]: found}, default=str).encode()]
            # The harness's networks belong to its own project, and the driver gets by as a plain member.
            project = self.api_fixture.project_id
            request.update(HTTP_X_AUTH_USER="fake", HTTP_X_AUTH_PROJECT_ID=project, HTTP_X_ROLES="reader,member")
            with DownCellFixture() if (FOLDER / "cells-are-down").exists() else nullcontext():
                reply: Iterable[bytes] = self.api_fixture.app()(request, start)
            return reply

        def runTest(self) -> None:
            self.flags(instances=QUOTA, cores=-1, ram=-1, group="quota")
            # As by default. The harness would refuse Nova's own stubs, which break its schema.
            self.flags(max_limit=2, response_validation="warn", group="api")
            assert identity.stdout
            auth_url = identity.stdout.readline().strip()
            server, url = listen()
            register(auth_url, {kind: f"{url}/{path}" for kind, path in PATHS.items()})
            checker = {"auth_type": "password", "auth_url": auth_url, "www_authenticate_uri": auth_url}
            checker |= {"username": "admin", "password": PASSWORD, "project_name": "admin"}
            checker |= {"user_domain_id": "default", "project_domain_id": "default"}
            guards = {path: AuthProtocol(self.route, checker | {"service_type": kind}) for kind, path in PATHS.items()}
            serve(server, lambda request, start: guards[request["PATH_INFO"].split("/")[1]](request, start), auth_url)

    unittest.TextTestRunner().run(Harness())


if __name__ == "__main__":
    role = keystone if sys.argv[2:] == ["keystone"] else nova
    del sys.argv[1:]
    os.dup2(2, 1)  # Nova logs to standard output
    role()
