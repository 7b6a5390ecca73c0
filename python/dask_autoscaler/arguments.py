"""Turns the constructor's keyword arguments into a policy. The service checks the values."""

from __future__ import annotations

from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any

from .quantities import plain
from .service.api import Document

#: Each keyword argument, and the field of the policy that it sets.
FIELDS = {
    "scheduler": "scheduler.address",
    "tls": "scheduler.tls",
    "scheduler_instance_type": "scheduler.instanceType",
    "scheduler_worker": "scheduler.worker",
    "scheduler_idle_timeout": "scheduler.idleTimeout",
    "processes": "worker.processes",
    "threads": "worker.threads",
    "memory": "worker.memory",
    "gpus": "worker.gpus",
    "image": "worker.image",
    "command": "worker.command",
    "env": "worker.env",
    "args": "worker.args",
    "pip": "worker.pip",
    "conda": "worker.conda",
    "resources": "worker.resources",
    "instance_types": "machine.instanceTypes",
    "market": "machine.market",
    "ami": "machine.ami",
    "subnets": "machine.subnets",
    "security_groups": "machine.securityGroups",
    "instance_profile": "machine.instanceProfile",
    "iam_instance_profile": "machine.instanceProfile",
    "disk_size": "machine.diskSize",
    "key_pair": "machine.keyPair",
    "bootstrap": "machine.bootstrap",
    "tags": "machine.tags",
    "launch_template": "machine.launchTemplate",
    "role": "machine.role",
    "external_id": "machine.externalId",
    "region": "machine.region",
    "mode": "scaling.mode",
    "minimum": "scaling.minimum",
    "maximum": "scaling.maximum",
    "size": "scaling.size",
    "n_workers": "scaling.size",
    "priority": "scaling.priority",
    "interval": "scaling.interval",
    "idle_timeout": "scaling.idleTimeout",
    "target_duration": "scaling.targetDuration",
    "drain_timeout": "scaling.drainTimeout",
    "schedule": "scaling.schedule",
    "pools": "pools",
    "budget": "budget",
    "ttl": "ttl",
    "workload": "workload",
}
ALIASES = {"n_workers": "size", "iam_instance_profile": "instance_profile"}
LISTS = ("instance_types", "subnets", "security_groups", "pip", "conda")
POOL_SECTIONS = ("worker", "machine", "scaling")

#: What LocalCluster and EC2Cluster call the same things.
ELSEWHERE = {
    "threads_per_worker": "threads",
    "nthreads": "threads",
    "memory_limit": "memory",
    "worker_cpu": "threads",
    "worker_memory": "memory",
    "worker_gpu": "gpus",
    "ngpus": "gpus",
    "instance_type": "instance_types",
    "worker_instance_type": "instance_types",
    "spot": "market",
    "docker_image": "image",
    "env_vars": "env",
    "worker_options": "args",
    "subnet_id": "subnets",
    "filesystem_size": "disk_size",
    "key_name": "key_pair",
    "extra_bootstrap": "bootstrap",
    "instance_tags": "tags",
    "scheduler_address": "scheduler",
    "address": "scheduler",
    "volume_tags": "tags",
    "vpc": "subnets",
    "availability_zone": "subnets",
    "worker_class": "command",
    "use_private_ip": "tunnel",
    "silence_logs": "quiet",
    "package_sync": "sync",
    "package_sync_ignore": "sync_ignore",
}


def policy_from(fields: Mapping[str, Any]) -> Document:
    """An argument that is None sets nothing."""
    for argument in fields:
        if argument not in FIELDS:
            raise TypeError(_unknown(argument))
    given = {argument: value for argument, value in fields.items() if value is not None}
    for alias, argument in ALIASES.items():
        if alias in given and argument in given:
            raise TypeError(f"{alias}: is another name for {argument}; give one of the two")
    if ("size" in given or "n_workers" in given) and "mode" not in given:
        if "minimum" in given or "maximum" in given:
            raise TypeError(
                "n_workers or size fixes the size, while minimum and maximum adapt it; choose one"
            )
        given["mode"] = "fixed"

    policy: Document = {}
    for argument, value in given.items():
        if argument == "scheduler":
            value = getattr(value, "scheduler_address", None) or getattr(value, "address", value)
        if argument in LISTS and isinstance(value, str):
            value = [value]
        if FIELDS[argument] == "machine.instanceProfile" and isinstance(value, Mapping):
            if not value:
                continue
            value = _profile_from(argument, value)
        if argument == "pools" and isinstance(value, Mapping):
            value = {name: _pool_from(name, pool) for name, pool in value.items()}
        section, _, key = FIELDS[argument].rpartition(".")
        (policy.setdefault(section, {}) if section else policy)[key] = plain(value, argument)
    return policy


def _profile_from(argument: str, profile: Mapping[str, Any]) -> Any:
    """As EC2's own calls, and so `EC2Cluster`, name one."""
    if set(profile) - {"Arn", "Name"} or not any(profile.values()):
        raise TypeError(f'{argument}: cannot use {profile!r}; give {{"Name": ...}} or {{"Arn": ...}}')
    return profile.get("Arn") or profile["Name"]


def _pool_from(name: str, pool: Any) -> Any:
    """A pool is written as in a policy, or with the constructor's keywords."""
    if not isinstance(pool, Mapping):
        return pool
    sections = {key: value for key, value in pool.items() if key in POOL_SECTIONS}
    try:
        return merged(plain(sections), policy_from({key: pool[key] for key in pool if key not in sections}))
    except TypeError as error:
        raise TypeError(f"pools.{name}.{error}") from None


def _unknown(argument: str) -> str:
    nearest = [ELSEWHERE[argument]] if argument in ELSEWHERE else get_close_matches(argument, FIELDS, 1, 0.75)
    cure = f"did you mean {nearest[0]}?" if nearest else f"use policy=, or one of {', '.join(FIELDS)}"
    return f"{argument}: Cluster has no such argument; {cure}"


def policy_document(argument: str, policy: Any, name: str) -> Document:
    """A policy given whole. It may name its cluster, as the command line's files do."""
    if not isinstance(policy, Mapping):
        raise TypeError(f"{argument}: cannot use {policy!r}; give a dict, such as a policy file once parsed")
    document: Document = plain(policy)
    if str(document.pop("name", name)) != name:
        raise ValueError(f"{argument}: is for cluster {policy['name']!r}, not {name!r}; make the names agree")
    return document


def merged(base: Any, patch: Any) -> Any:
    """Dicts merge, and anything else replaces. None stays, since to the service it means "unset"."""
    if not isinstance(patch, dict):
        return patch
    fields = base if isinstance(base, dict) else {}
    return {**fields, **{key: merged(fields.get(key), value) for key, value in patch.items()}}
