"""The line that a cluster prints once it has been deleted."""

from __future__ import annotations

from contextlib import suppress

from dask.utils import format_time

from ..errors import AutoscalerError
from ..service.api import ClusterApi

MOST_JOBS = 1000


def receipt_line(api: ClusterApi, cluster_id: str | None) -> str | None:
    """None where the service cannot tell, since the delete itself has succeeded."""
    with suppress(AutoscalerError):
        page = api.usage_page({"id": cluster_id or "", "limit": MOST_JOBS, "estimates": "false"})
        jobs, cost = page["jobs"], page.get("cost")
        parts = [f"{'the last ' if page['next'] else ''}{len(jobs)} job{'' if len(jobs) == 1 else 's'}"]
        if jobs:
            parts[0] += f" took {format_time(sum(job['seconds'] for job in jobs))}"
            parts[0] += f" and {sum(job['machineSeconds'] for job in jobs):,.0f} machine-seconds"
        if cost and (cost["total"] or not cost["partial"]):
            amount = f"{cost['total']:.{4 if cost['total'] < 0.1 else 2}f}"
            parts.append(f"the cluster cost {'at least ' if cost['partial'] else ''}${amount}")
        return f"deleted; {', and '.join(parts)} (dask-autoscaler usage {api.name})"
    return None
