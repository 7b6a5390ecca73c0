"""A cluster that was given no name. It belongs to one object, as those of Dask's own managers do."""

from __future__ import annotations

from typing import Any
from uuid import uuid4

from ..arguments import policy_document
from ..service.api import Document
from ..settings import configured, configured_seconds


def new_name() -> str:
    return f"{configured('name-prefix') or 'dask-'}{uuid4().hex[:12]}"


def with_ttl(policy: Any, name: str) -> Document:
    """Nobody would look for this cluster if its process were killed, so it must end by itself."""
    defaults = policy_document("autoscaler.policy", configured("policy"), name)
    ttl = defaults.get("ttl") or configured_seconds("unnamed-ttl")
    return {"ttl": ttl, **({} if policy is None else policy_document("policy", policy, name))}
