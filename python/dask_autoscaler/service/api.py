"""The service's routes. Every call blocks."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any
from urllib.parse import quote

from ..errors import ClusterNotFoundError, warn
from ..threads import ChangeQueue
from .transport import Reply, Transport

Document = dict[str, Any]

LARGEST_PAGE = 1000
PRECONDITION_FAILED = 412


def _pages(transport: Transport, path: str, key: str, page_size: int, **values: Any) -> Iterator[Document]:
    query: Document = {"limit": page_size, **{name: value for name, value in values.items() if value}}
    while True:
        page = transport.call("GET", path, query=query).body
        yield from page[key]
        if not page["next"]:
            return
        query["cursor"] = page["next"]


def all_clusters(transport: Transport, page_size: int = 100) -> list[Document]:
    return list(_pages(transport, "/v1/clusters", "clusters", page_size))


def _is_one_segment(name: object) -> bool:
    """The service judges names. These few would not reach it as one segment of the path."""
    return isinstance(name, str) and bool(name.strip(".")) and "/" not in name


def call_workload(transport: Transport, method: str, workload: str) -> Reply:
    if not _is_one_segment(workload):
        raise ValueError(f'workload: cannot use {workload!r}; give a name such as "nightly"')
    return transport.call(method, f"/v1/workloads/{quote(workload, safe='')}")


def with_warnings(reply: Reply) -> Document:
    """Gives the cluster, once its warnings have reached the user."""
    cluster: Document = reply.body
    for warning in cluster["warnings"]:
        warn(f'cluster "{cluster["name"]}": {warning}')
    return cluster


def identity_of(cluster: Reply) -> str:
    """Tells a cluster from any other that has had its name. An ETag is this, then the version."""
    return cluster.etag.rpartition("-")[0].removeprefix("W/")


class ClusterApi:
    """The routes of one cluster."""

    def __init__(self, transport: Transport, name: str) -> None:
        if not _is_one_segment(name):
            raise ValueError(
                f'name: cannot use {name!r}; give a name such as "research", and an address as scheduler='
            )
        self.transport = transport
        self.name = name
        self.changes = ChangeQueue(name)
        self._path = f"/v1/clusters/{quote(name, safe='')}"

    def read(self) -> Reply:
        return self._call("GET")

    def create(self, policy: Mapping[str, Any]) -> Reply:
        return self._call("PUT", body=policy, headers={"If-None-Match": "*"})

    def replace(self, policy: Mapping[str, Any], etag: str) -> Reply:
        return self._call("PUT", body=policy, headers={"If-Match": etag})

    def patch(self, patch: Mapping[str, Any], etag: str | None = None) -> Reply:
        return self._call("PATCH", body=patch, headers={"If-Match": etag} if etag else None)

    def dry_run(self, method: str, body: Mapping[str, Any]) -> Reply:
        """What a PUT or PATCH would answer. Nothing is stored."""
        return self._call(method, body=body, query={"dryRun": "true"})

    def wake(self) -> Reply:
        return self._call("POST", "/wake")

    def workload(self, method: str) -> Reply:
        try:
            cluster = self.read()
        except ClusterNotFoundError:
            cluster = self._call("GET", "/ended")
        return call_workload(self.transport, method, cluster.body["policy"].get("workload", self.name))

    def links(self, digest: str, length: int | None = None) -> Document:
        """For a part of an environment: `download` where it is stored, or else `upload`, given its length."""
        body = {"hash": digest, **({"bytes": length} if length else {})}
        links: Document = self._call("POST", "/objects", body=body).body
        return links

    def delete(self, force: bool, etag: str | None = None) -> None:
        headers = {"If-Match": etag} if etag else None
        self._call("DELETE", query={"force": "true"} if force else None, headers=headers)

    def events(self, limit: int | None, id: str | None = None) -> list[Document]:
        self.changes.catch_up()
        page_size = min(limit or LARGEST_PAGE, LARGEST_PAGE)
        return list(islice(_pages(self.transport, f"{self._path}/events", "events", page_size, id=id), limit))

    def jobs(self, limit: int | None, **values: Any) -> list[Document]:
        self.changes.catch_up()
        page_size = min(limit or LARGEST_PAGE, LARGEST_PAGE)
        return list(islice(_pages(self.transport, f"{self._path}/usage", "jobs", page_size, **values), limit))

    def usage_page(self, query: Document) -> Document:
        page: Document = self._call("GET", "/usage", query=query).body
        return page

    def submit(self, submission: Document, dry_run: bool = False) -> Reply:
        return self._call("POST", "/script", body=submission, query={"dryRun": "true"} if dry_run else None)

    def script(self, id: str | None) -> Document:
        script: Document = self._call("GET", "/script", query={"id": id} if id else None).body
        return script

    def logs(self, machine: str | None, place: Document | None = None) -> Iterator[Document]:
        """`place` may give a cluster's `id`. It is moved on, so that a later call gives newer lines."""
        query = {} if place is None else place
        query |= {"limit": LARGEST_PAGE, **({"machine": machine} if machine else {})}
        while True:
            page = self._call("GET", "/logs", query=query).body
            yield from page["lines"]
            query["after"] = page["next"]
            if not page["more"]:
                return

    def close(self) -> None:
        """Waits for the changes under way. A later call still works."""
        self.changes.close()
        self.transport.close()

    def _call(self, method: str, route: str = "", **options: Any) -> Reply:
        self.changes.catch_up()
        try:
            return self.transport.call(method, self._path + route, **options)
        except ClusterNotFoundError as error:
            if {"path", "id"} & error.problems.keys():
                raise
            raise ClusterNotFoundError(
                f'there is no cluster "{self.name}" at {self.transport.url}; list_clusters() shows those '
                f"that exist, and Cluster({self.name!r}, maximum=...) creates it",
                error.status,
            ) from None
