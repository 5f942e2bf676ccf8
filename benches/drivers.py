"""Times each driver on generated replies: a listing through `check --connect`, and creates through `run`.

usage: drivers.py BINARY [DRIVER...]

The servers are this script, on loopback, with dummy credentials. CPU time and peak memory are the binary's.
"""

import json
import os
import random
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import driver_replies as replies

NODES = (100, 10_000, 100_000)
JOBS_PER_NODE = 10
CREATES = (100, 1_000, 10_000)
BINARY = Path(sys.argv[1]).resolve()

HEAD = """name = "lab"
limits = { max_nodes = 1000000, max_total_price = 1e6 }
http = { listen = "off" }
log = { level = "error" }
"""
SCRIPT = 'driver = "exec"\ncommand = ["sh", "-c", "exec cat $0.json"]\n'
RATES = {
    "ec2": "run run_instances describe",
    "gce": "write read list operation",
    "azure": "write network-write read list",
    "openstack": "create read",
}
KEYS = {
    "ec2": 'region = "eu-west-1"\nimage = "ami-1"\ncredentials_file = "aws"',
    "gce": 'project = "p"\nzones = ["europe-west4-a"]\nimage = "i"\nmetadata_endpoint = "URL"',
    "azure": 'subscription = "s"\nresource_group = "g"\nlocation = "westeurope"\nimage = "a:b:c:d"\nssh_key = "ssh-x"\n'
    'subnet = "/subscriptions/s/subnets/n"\ncredentials = "managed-identity"\nlogin_endpoint = "URL/token"',
    "openstack": 'project = "p"\nregion = "r"\ncloud = "c"\nclouds_file = "clouds.yaml"\nimage = "i"\nnetwork = "n"',
}


@contextmanager
def serving(answer: Callable[[replies.Request], Any]) -> Iterator[str]:
    class Handler(BaseHTTPRequestHandler):
        protocol_version, wbufsize, disable_nagle_algorithm = "HTTP/1.1", -1, True

        def respond(self) -> None:
            body, url = self.rfile.read(int(self.headers.get("content-length", 0))).decode(), urlsplit(self.path)
            query = dict(parse_qsl(url.query) + ([] if body.startswith("{") else parse_qsl(body)))
            reply = answer(replies.Request(self.command, f"http://{self.headers['host']}", url.path, query))
            data = (reply if isinstance(reply, str) else json.dumps(reply)).encode()
            self.send_response(200)
            self.send_header("content-length", str(len(data)))
            self.send_header("x-subject-token", "dummy-token")
            self.send_header("metadata-flavor", "Google")
            self.end_headers()
            self.wfile.write(data)

        do_GET = do_POST = do_PUT = respond

        def log_message(self, *_: Any) -> None:
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 1024

        def handle_error(self, *arguments: Any) -> None:
            if not isinstance(sys.exception(), ConnectionError):
                super().handle_error(*arguments)

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def write(file: Path, pieces: Iterable[str]) -> None:
    with file.open("w") as text:
        text.writelines(pieces)


def write_list(file: Path, key: str, items: Iterable[Any]) -> None:
    with file.open("w") as text:
        text.write(f'{{"{key}": [')
        text.writelines("," * (index > 0) + json.dumps(item) for index, item in enumerate(items))
        text.write("]}")


def configure(folder: Path, driver: str, url: str) -> None:
    """The other side is an empty `exec` cloud or cluster."""
    cluster, cloud = SCRIPT, SCRIPT
    if driver in KEYS:
        rates = "".join(f"rates.{call} = {{ burst = 1000000, per_second = 1e6 }}\n" for call in RATES[driver].split())
        cloud = f'driver = "{driver}"\nendpoint = "{url}"\nuser_data = "boot"\n{KEYS[driver].replace("URL", url)}\n{rates}'
    elif driver == "kubernetes":
        cluster = 'driver = "kubernetes"\nkubeconfig = "kubeconfig"\ntimeout = "1h"\n'
    elif driver == "slurm":
        cluster = 'driver = "slurm"\nbin_dir = "."\n'
    sizes = "".join(f"[[cloud.size]]\n{size}\n" for size in replies.sizes())
    write(folder / "nodetide.toml", [HEAD, "[cluster]\n", cluster, '[[cloud]]\nname = "c"\n', cloud, sizes])
    place = {"clusters": [{"name": "c", "cluster": {"server": url}}], "current-context": "c"}
    login = {"auth_url": url, "username": "u", "password": "dummy"}
    files = {
        "boot": "#!/bin/sh\nhostname {{name}}\n" + "# padding\n" * 200,
        "aws": "[default]\naws_access_key_id = dummy\naws_secret_access_key = dummy\n",
        "clouds.yaml": json.dumps({"clouds": {"c": {"auth": login}}}),
        "kubeconfig": json.dumps(place | {"contexts": [{"name": "c", "context": {"cluster": "c"}}]}),
        "list.json": '{"instances": []}',
        "queue.json": '{"jobs": []}',
        "nodes.json": '{"nodes": []}',
    }
    for name, text in files.items():
        (folder / name).write_text(text)


def measure(folder: Path, words: str, wait: Callable[[subprocess.Popen[str]], None]) -> str:
    environment = {"PATH": os.environ["PATH"], "AWS_EC2_METADATA_DISABLED": "true"}
    command = [str(BINARY), *words.split(), "--config", "nodetide.toml"]
    with subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            wait(process)
            os.kill(process.pid, 9)
            use = os.wait4(process.pid, 0)[2]
        finally:
            process.kill()
    return f"{use.ru_utime + use.ru_stime:6.2f} s of CPU, {use.ru_maxrss / 1024:5.0f} MiB"


def time_listing(folder: Path, driver: str, count: int) -> str:
    with serving(replies.Site(count, count * JOBS_PER_NODE).answerer(driver)) as url:
        configure(folder, driver, url)
        random.seed(count)
        if driver == "exec":
            write_list(folder / "list.json", "instances", map(replies.exec_instance, range(count)))
            write_list(folder / "nodes.json", "nodes", map(replies.exec_node, range(count)))
            write_list(folder / "queue.json", "jobs", map(replies.exec_job, range(count * JOBS_PER_NODE)))
        elif driver == "slurm":
            for name, pieces in replies.slurm_files(count, count * JOBS_PER_NODE).items():
                write(folder / name, pieces)
                (folder / name).chmod(0o755)
        last = f"nodes: ok, {count}node" if driver in ("slurm", "kubernetes") else f"cloud:c: ok, {count}instance"

        def wait(process: subprocess.Popen[str]) -> None:
            squeezed = (line.replace(",", "").replace(" ", "") for line in process.stdout or [])
            assert any(line.startswith(last.replace(",", "").replace(" ", "")) for line in squeezed), "no listing"

        return measure(folder, "check --connect", wait)


def time_creates(folder: Path, driver: str, count: int) -> str:
    site = replies.Site(0, 0)
    with serving(site.answerer(driver)) as url:
        configure(folder, driver, url)
        write_list(folder / "queue.json", "jobs", [{"id": 1, "cpus": 64, "memory_mib": 1, "count": count}])

        def wait(process: subprocess.Popen[str]) -> None:
            while len(site.seen_running) < count:
                assert process.poll() is None, "the daemon ended"
                time.sleep(0.02)

        return measure(folder, "run", wait)


def main() -> None:
    for driver in sys.argv[2:] or ["exec", "slurm", "kubernetes", *KEYS]:
        scenes = [("list", time_listing, count) for count in NODES]
        scenes += [("create", time_creates, count) for count in CREATES if driver in KEYS]
        for verb, scene, count in scenes:
            # A child's peak memory starts at its parent's, so each scene gets a fresh parent.
            with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1) as parent:
                use = parent.submit(scene, Path(folder), driver, count).result()
                print(f"{driver:10} {verb:6} {count:7,} nodes: {use}", flush=True)


if __name__ == "__main__":
    main()
