"""What clouds and clusters say in drivers.py: seeded, varied, and about as long as the real thing."""

import itertools
import random
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

RECORDED = Path(__file__).resolve().parent.parent / "tests/slurm/recorded/22.05.8/limits"
TIME = "2026-01-02T03:04:05Z"
CPUS = (2, 4, 8, 16, 32, 64)
FAMILIES = 20
# Stands for the fields that nodetide skips.
UNREAD = {f"field{index}": {"id": "x" * 40, "enabled": True} for index in range(20)}


class Request(NamedTuple):
    method: str
    origin: str
    path: str
    query: dict[str, str]


def sizes() -> Iterator[str]:
    for family, cpus in itertools.product(range(FAMILIES), CPUS):
        price = cpus * (40 + family) / 1000
        yield f'name = "f{family}.{cpus}"\ncpus = {cpus}\nmemory = "{cpus * 4}GiB"\nprice = {price}\nfeatures = ["f{family}"]'


def name(index: int) -> str:
    return f"lab-b{index // 200:07}-{index % 200}"


def tags(index: int) -> dict[str, str]:
    ours = {"owner": "lab", "cluster": "exec", "batch": f"b{index // 200:07}", "size": "f0-2", "price": "1"}
    return {f"nodetide-{key}": value for key, value in ours.items()}


def exec_instance(index: int) -> Any:
    known = {"size": "f0.2", "owner": "lab", "state": "running", "created": TIME}
    return known | {"id": f"i-{index:017x}", "name": name(index), "tags": tags(index)}


def exec_node(index: int) -> Any:
    return {"name": name(index), "state": "open", "jobs": 1, "free": {"cpus": 1, "memory_mib": index % 999, "gpus": 0}}


def exec_job(index: int) -> Any:
    need = {"cpus": random.choice(CPUS), "memory_mib": random.randint(1, 9999), "limit_s": random.randint(1, 9999)}
    return need | {"id": index, "group": f"user{index % 300}", "features": [f"f{index % FAMILIES}"]}


def slurm_node(line: str, node: str, family: int, state: str) -> str:
    line = line.replace("n1", node).replace("MIXED+DRAIN+DYNAMIC_NORM", state).split(" Reason=")[0]
    partitions = "cloud,some" if family % 2 else "cloud"
    return line.replace("x86 ", f"f{family} ").replace("cloud,both,capped", partitions) + "\n"


def slurm_job(fields: list[str], index: int, nodes: int) -> str:
    """One job runs on each node. About one in twenty asks for something that no other does."""
    kind = random.Random(random.randrange(nodes // 2))
    cpus, memory, tasks = kind.choice(CPUS), kind.randint(1, 999), kind.choice([1] * 9 + [50])
    own = {0: index, 1: "PD", 2: "", 3: "", 4: index, 7: random.randint(1, 9999), 12: f"user{kind.randrange(300)}"}
    own |= {14: kind.choice(["cloud", "some"]), 19: f"cpu={cpus * tasks},mem={memory * cpus * tasks}M,node=1"}
    own |= {20: tasks, 21: tasks, 23: cpus, 24: cpus, 25: f"{memory}M", 31: "N/A"}
    own |= {1: "R", 2: name(index)} if index < nodes else {}
    return "\x1f".join(str(own.get(place, field)) for place, field in enumerate(fields)) + "\n"


def slurm_files(nodes: int, jobs: int) -> dict[str, Iterable[str]]:
    heading, job = (line.split("\t") for line in (RECORDED / "squeue.txt").read_text().splitlines()[:2])
    node = (RECORDED / "scontrol-show-nodes.txt").read_text().splitlines()[1]
    partition = (RECORDED / "scontrol-show-partitions.txt").read_text().splitlines()[0]
    return {
        "squeue": ['#!/bin/sh\nexec sed "s/<END>/${SQUEUE_FORMAT2##*:}/" jobs\n'],
        "scontrol": ['#!/bin/sh\nshift 4\ncat "$1" ${2:+future}\n'],
        "jobs": itertools.chain(["\x1f".join(heading) + "\n"], (slurm_job(job, index, nodes) for index in range(jobs))),
        "nodes": (slurm_node(node, name(index), index % FAMILIES, "MIXED+DYNAMIC_NORM") for index in range(nodes)),
        "future": (slurm_node(node, f"future{index}", index % FAMILIES, "FUTURE") for index in range(FAMILIES * 64)),
        "config": [(RECORDED / "scontrol-show-config.txt").read_text().replace("limits", "none")],
        "partitions": [partition.replace("=cloud ", f"={own} ") + "\n" for own in ("cloud", "some")],
        "reservations": [],
        "licenses": [],
    }


def kubernetes_node(index: int) -> Any:
    size = f"f{index % FAMILIES}.64"
    labels = {"kubernetes.io/hostname": name(index), "nodetide/cloud": "c", "nodetide/size": size}
    room = {"cpu": "64", "memory": "240Gi", "pods": "110", "ephemeral-storage": "100Gi"}
    status = {"allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]}
    labels[f"f{index % FAMILIES}"] = "true"
    return {"metadata": {"name": name(index), "uid": f"{index:036}", "labels": labels}, "status": status} | UNREAD


def kubernetes_pod(index: int, nodes: int) -> Any:
    """No two are alike. One in ten waits, and one group in ten keeps its pods on separate hosts."""
    group = index // 50
    labels = {"app": f"app-{group}", "run": f"{index:032x}", "team": f"team-{group % 40}"}
    requests = {"cpu": f"{100 + index % 900}m", "memory": f"{64 + index % 997}Mi"}
    spec: dict[str, Any] = {"containers": [{"name": "main", "resources": {"requests": requests}}]}
    spec |= {"tolerations": [{"operator": "Exists"}], "nodeSelector": {f"f{group % FAMILIES}": "true"}}
    if group % 10 == 0:
        term = {"labelSelector": {"matchLabels": {"app": labels["app"]}}, "topologyKey": "kubernetes.io/hostname"}
        spec["affinity"] = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    status: dict[str, Any] = {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}
    if index % 10:
        spec["nodeName"], status = name(index * 7 // 9 % nodes), {"startTime": TIME}
    metadata = {"name": f"app-{group}-{index:010x}", "namespace": "work", "uid": f"{index:036}", "labels": labels}
    return {"metadata": metadata, "spec": spec, "status": status} | UNREAD


def ec2_instance(id: str, index: int) -> str:
    pairs = "".join(f"<item><key>{key}</key><value>{value}</value></item>" for key, value in tags(index).items())
    unread = "".join(f"<{key}><id>{'x' * 40}</id><enabled>true</enabled></{key}>" for key in UNREAD)
    return (
        f"<item><instanceId>{id}</instanceId><amiLaunchIndex>{index % 200}</amiLaunchIndex><launchTime>{TIME}</launchTime>"
        f"<instanceState><name>running</name></instanceState><instanceType>f0.2</instanceType>{unread}"
        f"<tagSet>{pairs}</tagSet></item>"
    )


def page(total: int, token: str | None, size: int) -> tuple[range, str]:
    start = int(token or 0)
    return range(start, min(start + size, total)), str(start + size) if start + size < total else ""


class Site:
    """Lists `nodes` nodes and `jobs` jobs. What it is asked to create runs at once, and is never listed."""

    def __init__(self, nodes: int, jobs: int) -> None:
        self.nodes, self.jobs, self.serial = nodes, jobs, itertools.count()
        self.seen_running: set[str] = set()

    def answerer(self, driver: str) -> Callable[[Request], Any]:
        return getattr(self, driver, lambda _: {})

    def kubernetes(self, request: Request) -> Any:
        if "watch" in request.query:
            return ""
        kind = request.path.rsplit("/", 1)[1]
        total = {"nodes": self.nodes, "pods": self.jobs}.get(kind, 0)
        indexes, more = page(total, request.query.get("continue"), int(request.query.get("limit", 1)))
        items = [kubernetes_node(index) if kind == "nodes" else kubernetes_pod(index, self.nodes) for index in indexes]
        return {"metadata": {"uid": "u", "resourceVersion": "1", "continue": more}, "items": items}

    def ec2(self, request: Request) -> str:
        query, more = request.query, ""
        if query["Action"] == "DescribeImages":
            return "<R><imagesSet><item><imageState>available</imageState></item></imagesSet></R>"
        if query["Action"] == "RunInstances":
            made = "".join(ec2_instance(f"i-{next(self.serial)}", index) for index in range(int(query["MaxCount"])))
            return f"<R><instancesSet>{made}</instancesSet></R>"
        if query.get("Filter.1.Name") == "instance-id":
            ids = [value for key, value in query.items() if key.startswith("Filter.1.Value")]
            self.seen_running.update(ids)
            found = "".join(ec2_instance(id, 0) for id in ids)
        else:
            indexes, more = page(self.nodes, query.get("NextToken"), 1000)
            found = "".join(ec2_instance(f"i-{index:017x}", index) for index in indexes)
        reservation = f"<item><instancesSet>{found}</instancesSet></item>" if found else ""
        return f"<R><reservationSet>{reservation}</reservationSet><nextToken>{more}</nextToken></R>"

    def gce(self, request: Request) -> Any:
        if "computeMetadata" in request.path:
            return {"access_token": "dummy-token", "expires_in": 3600, "token_type": "Bearer"}
        if request.method == "POST":
            return {"name": str(next(self.serial)), "status": "RUNNING"}
        if "/operations/" in request.path:
            self.seen_running.add(request.path)
            return {"name": "o", "status": "DONE"}
        indexes, more = page(self.nodes, request.query.get("pageToken"), 500)
        known = {"zone": "europe-west4-a", "status": "RUNNING", "creationTimestamp": TIME}
        found = [known | {"name": name(index), "labels": tags(index)} for index in indexes]
        return {"kind": "list", "items": {"zones/europe-west4-a": {"instances": found}}, "nextPageToken": more}

    def azure(self, request: Request) -> Any:
        def machine(index: int) -> Any:
            known = {"location": "westeurope", "properties": {"provisioningState": "Succeeded"} | UNREAD}
            return known | {"id": f"/subscriptions/s/{name(index)}", "name": name(index), "tags": tags(index)}

        if request.path == "/token":
            return {"access_token": "dummy-token", "expires_in": 3600}
        if request.path.endswith("/skus"):
            return {"value": []}
        if "/virtualMachines/" in request.path:
            self.seen_running.update([request.path] if request.method == "GET" else [])
            return machine(0)
        indexes, more = page(self.nodes, request.query.get("from"), 1000)
        return {"value": list(map(machine, indexes)), "nextLink": more and f"{request.path}?from={more}"}

    def openstack(self, request: Request) -> Any:
        def server(index: int) -> Any:
            known = {"status": "ACTIVE", "created": TIME} | UNREAD
            return known | {"id": str(index + 1), "name": name(index), "metadata": tags(index)}

        kind = request.path.removesuffix("/detail").rsplit("/", 1)[1]
        if kind == "tokens":
            endpoints = [{"interface": "public", "url": request.origin}]
            catalog = [{"type": service, "endpoints": endpoints} for service in ("image", "network")]
            token = {"issued_at": TIME, "expires_at": "2026-01-02T04:04:05Z", "project": {"id": "p", "name": "p"}}
            return {"token": token | {"catalog": catalog}}
        if kind in ("images", "networks", "flavors"):
            return {kind: [{"id": "1", "name": "f0.64", "status": "active", "vcpus": 64, "ram": 1 << 18}]}
        if request.method == "POST":
            return {"server": {"id": str(next(self.serial))}}
        if kind != "servers":
            self.seen_running.add(kind)
            return {"server": server(0)}
        indexes, more = page(self.nodes, request.query.get("marker"), 1000)
        return {"servers": list(map(server, indexes)), "servers_links": [{"rel": "next"}] if more else []}
