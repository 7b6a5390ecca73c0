"""What a workload's clusters have learned, which outlives them."""

from __future__ import annotations

from contextlib import closing

from .service.api import Document, call_workload
from .service.transport import Transport


def learned(workload: str, url: str | None = None) -> Document:
    """The boot times and task durations kept under a workload's name, which by default is a cluster's."""
    with closing(Transport(url)) as transport:
        figures: Document = call_workload(transport, "GET", workload).body
        return figures


def clear_learned(workload: str, url: str | None = None) -> None:
    """Forgets them, in running clusters too."""
    with closing(Transport(url)) as transport:
        call_workload(transport, "DELETE", workload)
