"""What the files in deploy/ would run, as plain processes.

Commands and variables are taken as written. Only what a container engine provides is swapped:
folders for volumes, and loopback ports for addresses.
"""

import re
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from tests.operations.support import free_ports
from tests.paths import ROOT
from tests.stack import Stack, environment

DEPLOY = ROOT / "deploy"
DOCKERFILE = (DEPLOY / "Dockerfile").read_text()
COMPOSE = yaml.safe_load((DEPLOY / "compose.yaml").read_text())
KUSTOMIZATION = yaml.safe_load((DEPLOY / "kubernetes/kustomization.yaml").read_text())
RESOURCES = [
    resource
    for name in KUSTOMIZATION["resources"]
    for document in yaml.safe_load_all((DEPLOY / "kubernetes" / name).read_text())
    for resource in document.get("items", [document])
]
PODS = {
    resource["metadata"]["name"].removeprefix("daimon-"): template["spec"]
    for resource in RESOURCES
    if (spec := resource.get("spec"))
    and (template := spec.get("jobTemplate", resource)["spec"].get("template"))
}

_IMAGE_VARIABLES = dict(re.findall(r"^ +([A-Z_]+)=(\S+)", DOCKERFILE, re.MULTILINE))
(_ENTRYPOINT,) = re.findall(r'^ENTRYPOINT \["(\w+)"\]', DOCKERFILE, re.MULTILINE)
_PROGRAMS = Path(sys.executable).parent


@dataclass
class Container:
    args: list[str]
    variables: dict[str, str]
    #: By the path inside. Whatever is not mounted is read-only, so it maps to nowhere.
    mounts: dict[str, Path]
    #: What each address in the files stands for here.
    addresses: dict[str, str]
    port: int = field(default_factory=lambda: free_ports(1)[0])

    def localised(self, text):
        if text.startswith("/"):
            inside = next((path for path in self.mounts if Path(text).is_relative_to(path)), None)
            return (
                str(self.mounts[inside] / Path(text).relative_to(inside))
                if inside
                else "/dev/null/x"
            )
        text = self.addresses.get(text, text).replace("0.0.0.0", "127.0.0.1")
        return re.sub(r"(^|(?<=127.0.0.1:))(9464|8750)\b", str(self.port), text)

    def start(self, log, args=None):
        variables = {k: self.localised(v) for k, v in (_IMAGE_VARIABLES | self.variables).items()}
        with log.open("w") as file:
            process = subprocess.Popen(
                [_PROGRAMS / _ENTRYPOINT, *map(self.localised, args or self.args)],
                env=environment(HF_HUB_OFFLINE=1, **variables),
                cwd=log.parent,
                stdout=file,
                stderr=file,
            )
        process.log = log
        return process


def _folder(path):
    path.mkdir(parents=True, exist_ok=True)
    return path


def compose_stack(folder):
    """Kafka from the variables, as its image reads them, and Redis from its command."""
    fleet, host, controller, redis = free_ports(4)
    ports = {"19092": fleet, "9092": host, "19093": controller}
    services = COMPOSE["services"]
    properties = {
        name.removeprefix("KAFKA_").lower().replace("_", "."): re.sub(
            r"(?:0\.0\.0\.0|127\.0\.0\.1|kafka):(\d+)", lambda m: f"127.0.0.1:{ports[m[1]]}", value
        )
        for name, value in services["kafka"]["environment"].items()
    } | {"log.dirs": folder / "kafka-data"}
    flags = " ".join(services["redis"]["command"][1:]).replace("--", "\n")
    _folder(folder)
    (folder / "ports").write_text(f"{host} {controller} {redis}\n")
    (folder / "kafka.properties").write_text("".join(f"{k}={v}\n" for k, v in properties.items()))
    (folder / "redis.conf").write_text(
        f'bind 127.0.0.1\nport {redis}\ndir "{folder}"\nset-proc-title no{flags}\n'
    )
    stack = Stack(folder)
    stack.inside = f"127.0.0.1:{fleet}"
    return stack


def compose_containers(stack, folder):
    addresses = {"kafka:19092": stack.inside, "redis://redis:6379": stack.redis}
    addresses["${DAIMON_WEBHOOK:-}"] = ""
    found = {}
    for name, service in COMPOSE["services"].items():
        if service["image"].startswith("golem-daimon"):
            mounts = {
                inside: _folder(folder / source)
                if source in COMPOSE["volumes"]
                else DEPLOY / source
                for source, inside, *_ in (volume.split(":") for volume in service["volumes"])
            }
            found[name] = Container(service["command"], service["environment"], mounts, addresses)
    return found


def kubernetes_containers(stack, folder, secret):
    data = {r["metadata"]["name"]: r["data"] for r in RESOURCES if r["kind"] == "ConfigMap"}

    def source_of(volume, pod_name):
        if name := volume.get("configMap", {}).get("name"):
            for file, text in data[name].items():
                (_folder(folder / name) / file).write_text(text)
        name = name or volume.get("persistentVolumeClaim", {}).get("claimName")
        name = name or volume.get("secret", {}).get("secretName")
        return _folder(folder / (name or f"{volume['name']}-{pod_name}"))

    found = {}
    for name, pod in PODS.items():
        (container,) = pod["containers"]
        variables = {}
        for source in container["envFrom"]:
            variables |= secret if "secretRef" in source else data[source["configMapRef"]["name"]]
        variables |= {entry["name"]: entry["value"] for entry in container.get("env", ())}
        volumes = {volume["name"]: volume for volume in pod["volumes"]}
        # A mount that names none of them is a StatefulSet's claim.
        mounts = {
            mount["mountPath"]: source_of(volumes.get(mount["name"], mount), name)
            for mount in container["volumeMounts"]
        }
        found[name] = Container(container["args"], variables, mounts, {"kafka:9092": stack.kafka})
    return found
