"""Creates a cluster or attaches to it, and never overwrites another's policy unasked."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

import dask.config

from ..arguments import merged, policy_document, policy_from
from ..errors import (
    ApiError,
    ClusterNotFoundError,
    InvalidPolicyError,
    NothingToOpenError,
    PolicyConflictError,
)
from ..service.api import PRECONDITION_FAILED, ClusterApi, Document
from ..service.transport import Reply
from ..settings import configured
from ..sync.request import SyncRequest, environment_in
from . import images
from .pools import field_in, in_pool, pools_of, section_of

if TYPE_CHECKING:
    from ..sync.environment import Environment

MOST_ATTEMPTS = 10
SIZING = ("mode", "minimum", "maximum", "size")
FIXED_AT_ZERO = {"scaling": {"mode": "fixed", "size": 0}}
#: Writing one of these out changes nothing.
DEFAULTS = {
    "worker.processes": 1,
    "scaling.mode": "adaptive",
    "scaling.minimum": 0,
    "scaling.priority": "balanced",
    "scaling.interval": "1s",
}
IGNORED_IN_MODE = {"adaptive": ["scaling.size"], "fixed": ["scaling.minimum", "scaling.maximum"]}
#: `scale` and `adapt` set these, and no keyword does, so they are no reason to refuse a caller.
SET_BY_METHODS = ("custom", "temporary")


class Opening:
    """What the constructor was asked for."""

    def __init__(
        self,
        name: str,
        policy: Any,
        fields: Mapping[str, Any],
        sync: SyncRequest,
        *,
        replace: bool,
        existing: bool,
    ) -> None:
        document = {} if policy is None else policy_document("policy", policy, name)
        self._stated: Document = merged(document, policy_from(fields))
        self.policy: Document = {} if existing else merged(_defaults(name), self._stated)
        self._sync = sync
        #: What this process stored, and what the cluster had before.
        self.environment: Environment | None = None
        self.earlier_environment: Document | None = None
        self._replace = replace
        self._must_exist = existing
        self._is_new = False
        self._reply: Reply | None = None

    def carry_out(self, api: ClusterApi) -> Reply:
        self._reply = self._open(api)
        return self._reply

    @property
    def id(self) -> str | None:
        """Of the cluster that was opened, which a later one of its name does not share."""
        return self._reply.body.get("id") if self._reply else None

    def outcome(self, api: ClusterApi, only_if_new: bool) -> Reply | None:
        """The cluster that this opened. A call that failed may have made one all the same."""
        if self._reply:
            return self._reply if self._is_new or not only_if_new else None
        if self._is_new:
            with suppress(ClusterNotFoundError, PolicyConflictError):
                return self._attach(api, api.read())
        return None

    def caveats(self, cluster: Document, deletes: bool) -> list[str]:
        """What a caller who described a cluster of their own would not expect of one that was there."""
        if self._is_new or not self._stated:
            return []
        expiry = cluster["status"].get("expiresAt") if "ttl" in self._stated else None
        return [
            *(["closing this object deletes it for all who use it"] if deletes else []),
            *([f"its ttl counts from its creation, and ends at {expiry}"] if expiry else []),
        ]

    def _open(self, api: ClusterApi) -> Reply:
        for _ in range(MOST_ATTEMPTS):
            existing = self._existing(api)
            try:
                return self._join(api, existing) if existing else self._create(api)
            except ApiError as error:
                if error.status < 500 and error.status != PRECONDITION_FAILED:
                    self._is_new = False
                if error.status != PRECONDITION_FAILED and not isinstance(error, ClusterNotFoundError):
                    raise
                last = error
        raise last

    def _existing(self, api: ClusterApi) -> Reply | None:
        try:
            return api.read()
        except ClusterNotFoundError as error:
            if self._must_exist:
                raise
            # A misspelt name must not launch a scheduler.
            if not self._describes_cluster and "address" not in section_of(self.policy, "scheduler"):
                cure = "give a scheduler, or a size such as maximum=8 to have one launched"
                message = f'there is no cluster "{api.name}"; to create it, {cure}'
                raise NothingToOpenError(message, error.status, {"scheduler": cure}) from None
            return None

    @property
    def _describes_cluster(self) -> bool:
        return bool(self._stated or self._sync.is_asked)

    def _add_environment(self, api: ClusterApi, planned: Reply) -> None:
        if self.environment is None:
            self.environment = self._sync.store(api, planned.body, self.earlier_environment)

    def _with_environment(self, policy: Document) -> Document:
        field = {"worker": {"environment": self.environment.field}} if self.environment else {}
        document: Document = merged(policy, field)
        return document

    def _create(self, api: ClusterApi) -> Reply:
        policy = self.policy
        try:
            dry_run = api.dry_run("PUT", policy)
        except InvalidPolicyError as error:
            # The operator has no default size. Dask's managers start empty too, until scale() or adapt().
            for pool in pools_of(policy):
                wanting = {field_in(pool, "scaling.maximum"), field_in(pool, "scaling.size")}
                scaling = section_of(policy, "scaling", pool)
                if wanting & set(error.problems) and not _is_sized(scaling) and "schedule" not in scaling:
                    policy = merged(policy, in_pool(pool, FIXED_AT_ZERO))
            if policy is self.policy:
                raise
            dry_run = api.dry_run("PUT", policy)
        if self._sync.applies_to(policy, dry_run.body):
            self._add_environment(api, dry_run)
        if self._leaves_image_open(dry_run):
            policy = _with_image(policy, self._matching_image)
        self._is_new = True
        return api.create(self._with_environment(policy))

    @cached_property
    def _matching_image(self) -> str | None:
        return images.matching_image()

    def _leaves_image_open(self, cluster: Reply) -> bool:
        # A command without an image runs on the machine itself, and pools inherit the top level's image.
        workers = [section_of(self.policy, "worker", pool) for pool in pools_of(self.policy)]
        is_chosen = "image" in workers[0] or any(
            "command" in each and "image" not in each for each in workers
        )
        is_synced = self.environment or environment_in(self.policy)
        return cluster.body.get("defaultImage") in images.UNCHOSEN and not is_chosen and not is_synced

    def _has_picked_image(self, existing: Reply) -> bool:
        image = section_of(existing.body["policy"], "worker").get("image")
        return self._leaves_image_open(existing) and images.is_picked(image)

    def _join(self, api: ClusterApi, existing: Reply) -> Reply:
        if not (self._replace or self._describes_cluster):
            return existing
        stored = existing.body["policy"]
        self.earlier_environment = environment_in(stored)
        # The operator's default is no reason to refuse a cluster that was made without it.
        may_sync = self._sync.is_asked or self._replace or self.earlier_environment
        if may_sync and self._sync.applies_to(self.policy, existing.body):
            self._add_environment(api, api.dry_run("PUT", self._wanted(stored, ())))
        if not self._replace:
            if self.environment and self.earlier_environment:
                self.environment.adopt_same_code(api, self.earlier_environment)
            # Storing the same policy again completes a creation that failed half-way.
            return api.replace(self._attach(api, existing).body["policy"], existing.etag)
        needs_image = self._leaves_image_open(existing) and self.earlier_environment
        image = self._matching_image if needs_image or self._has_picked_image(existing) else None
        return api.replace(
            self._with_environment(_with_image(self._wanted(stored, ()), image)), existing.etag
        )

    def _attach(self, api: ClusterApi, existing: Reply) -> Reply:
        stored = existing.body["policy"]
        image = stored["worker"]["image"] if self._has_picked_image(existing) else None
        wanted = self._with_environment(_with_image(self._wanted(stored, SET_BY_METHODS), image))
        before, after = _in_effect(stored), _in_effect(api.dry_run("PUT", wanted).body["policy"])
        differences = {
            field: (before.get(field), after.get(field))
            for field in {**before, **after}
            if before.get(field) != after.get(field)
        }
        if differences:
            self._is_new = False
            if self.environment and (in_force := environment_in(stored)):
                for part, listed in self.environment.differences_from(api, in_force).items():
                    differences.pop(f"worker.environment.{part.partition('[')[0]}", None)
                    differences[f"worker.environment.{part}"] = listed
            raise PolicyConflictError(api.name, differences)
        return existing

    def _wanted(self, stored: Document, kept: tuple[str, ...]) -> Document:
        wanted = self.policy
        for pool in pools_of(wanted):
            before, stated = section_of(stored, "scaling", pool), section_of(self._stated, "scaling", pool)
            if _is_sized(stated):
                scaling = {key: before[key] for key in kept if key in before and key not in stated}
            elif pool in pools_of(stored):
                # A caller who names no size leaves it to scale() and adapt(), whose work must not be undone.
                wanted = merged(wanted, in_pool(pool, {"scaling": None}))
                scaling = {**before, **stated}
            else:
                scaling = {} if _is_sized(section_of(wanted, "scaling", pool)) else FIXED_AT_ZERO["scaling"]
            if scaling:
                wanted = merged(wanted, in_pool(pool, {"scaling": scaling}))
        return wanted


def _defaults(name: str) -> Document:
    defaults: Document = merged(
        policy_from({"scheduler": dask.config.get("scheduler-address", None)}),
        policy_document("autoscaler.policy", configured("policy"), name),
    )
    return defaults


def _with_image(policy: Document, image: str | None) -> Document:
    return merged(policy, {"worker": {"image": image}}) if image else policy


def _is_sized(scaling: Document) -> bool:
    return any(key in scaling for key in SIZING)


def _in_effect(policy: Document) -> Document:
    fields = _leaves(policy)
    for pool in pools_of(policy):
        fields = {**{field_in(pool, field): value for field, value in DEFAULTS.items()}, **fields}
        for field in IGNORED_IN_MODE.get(str(fields[field_in(pool, "scaling.mode")]), []):
            fields.pop(field_in(pool, field), None)
    return fields


def _leaves(document: Document, prefix: str = "") -> Document:
    leaves: Document = {}
    for key, value in document.items():
        leaves.update(_leaves(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value})
    return leaves
