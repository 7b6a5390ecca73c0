"""The live view of a cluster in a notebook, with the tabs and controls of Dask's own.

Dask's would ask the service twice a second, on the cluster's loop, and would not show a refusal.
"""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from html import escape
from typing import TYPE_CHECKING, Any

from ipywidgets import HTML, Accordion, Button, HBox, IntText, Layout, Tab, VBox

from ..errors import AutoscalerError, PolicyWarning
from ..policy.pools import DEFAULT_POOL
from ..service.api import Document
from ..threads import run_on_new_loop

if TYPE_CHECKING:
    from .view import View

#: Each drawing is a billed call, so they thin out while nothing changes.
FIRST_GAP_SECONDS = 2
LONGEST_GAP_SECONDS = 10


class LiveView:
    def __init__(self, cluster: View) -> None:
        self._cluster = cluster
        self._gap: float = FIRST_GAP_SECONDS
        self._status, self._summary, self._refusal = HTML(), HTML(), HTML()
        shown = self._draw()
        narrow = Layout(width="150px")
        # They start at the sizes in force, so that a stray click does not empty a shared cluster.
        size = IntText(shown["status"]["target"]["workers"] if shown else 0, description="Workers")
        minimum = IntText(_bounds_in(shown).get("minimum", 0), description="Minimum")
        maximum = IntText(_bounds_in(shown).get("maximum", 0), description="Maximum")
        size.layout = minimum.layout = maximum.layout = narrow
        scale, adapt = self._buttons = [
            Button(description=label, layout=narrow) for label in ("Scale", "Adapt")
        ]
        scale.on_click(lambda _: self._change(cluster.scale, size.value))
        adapt.on_click(lambda _: self._change(cluster.adapt, minimum=minimum.value, maximum=maximum.value))
        controls = Accordion([HBox([size, scale]), HBox([minimum, maximum, adapt])], selected_index=None)
        self.widget = Tab([self._status, VBox([self._summary, controls, self._refusal])])
        for index, (tab, section) in enumerate(
            [("Status", "Manual Scaling"), ("Scaling", "Adaptive Scaling")]
        ):
            self.widget.set_title(index, tab)
            controls.set_title(index, section)

    async def redraw(self) -> float:
        """Gives the seconds until the next drawing."""
        await asyncio.to_thread(self._draw)
        return self._gap

    def stop(self) -> None:
        for button in self._buttons:
            button.disabled = True
        self._refusal.value = note = "<p>This object is closed, so the view no longer changes.</p>"
        self._status.value = note + self._status.value

    def _draw(self) -> Document | None:
        cluster, html = self._cluster._snapshot()
        if self._cluster.status.name in ("closing", "closed") and self._status.value:
            return cluster
        is_same = html == self._status.value
        self._gap = min(self._gap * 1.5, LONGEST_GAP_SECONDS) if is_same else FIRST_GAP_SECONDS
        self._status.value = html
        self._summary.value = _summary_of(cluster) if cluster else html
        return cluster

    def _change(self, change: Callable[..., Any], *args: int, **kwargs: int) -> None:
        try:
            outcome = change(*args, **kwargs)
            if self._cluster.asynchronous:
                run_on_new_loop(_wait_for(outcome))
            self._refusal.value = ""
        except (AutoscalerError, PolicyWarning, ValueError) as error:
            self._refusal.value = f'<p role="alert">{escape(str(error))}</p>'
        self._draw()


async def _wait_for(change: Awaitable[Any]) -> None:
    await change


def _bounds_in(cluster: Document | None) -> Document:
    bounds: Document = (cluster or {}).get("bounds", {}).get(DEFAULT_POOL, {})
    return bounds


def _summary_of(cluster: Document) -> str:
    status = cluster["status"]
    lines = [
        f"Scaling mode: {_bounds_in(cluster).get('mode', 'unknown')}",
        f"Workers: {status['workers']} / {status['target']['workers']}",
        *cluster["warnings"],
    ]
    return "".join(f"<div>{escape(line)}</div>" for line in lines)
