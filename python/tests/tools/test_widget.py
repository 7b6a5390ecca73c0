import asyncio

from dask_autoscaler import Cluster
from support import LONG_PATIENCE, PATIENCE, until


class Page:
    """Works the widget as a reader of the notebook would."""

    def __init__(self, cluster):
        def parts(widget):
            return [widget, *(part for child in getattr(widget, "children", []) for part in parts(child))]

        self._parts = parts(cluster._widget())

    def __getitem__(self, label):
        [part] = [each for each in self._parts if getattr(each, "description", "") == label]
        return part

    def click(self, button, **fields):
        for label, value in fields.items():
            self[label].value = value
        self[button].click()

    @property
    def text(self):
        return "".join(each.value for each in self._parts if isinstance(getattr(each, "value", None), str))


def test_the_view_follows_the_cluster_and_its_controls_change_it(live):
    from IPython.core.interactiveshell import InteractiveShell
    from IPython.utils.capture import capture_output

    cluster = live(threads=1, maximum=3, env={"NOTE": "<script>"})
    shell = InteractiveShell.instance()
    try:
        with capture_output() as shown:
            shell.display_formatter.format(cluster)
    finally:
        InteractiveShell.clear_instance()
    [output] = shown.outputs
    assert output.data["application/vnd.jupyter.widget-view+json"]["model_id"] == cluster._widget().model_id

    page = Page(cluster)
    assert (page["Minimum"].value, page["Maximum"].value) == (0, 3)
    assert "Workers: 0 / 0" in page.text and "<script>" not in page.text
    page.click("Scale", Workers=1)
    assert cluster.policy["scaling"]["size"] == 1
    until(lambda: "Workers: 1 / 1" in page.text, LONG_PATIENCE)

    page.click("Adapt", Minimum=5, Maximum=2)
    assert 'role="alert"' in page.text and "Scaling mode: fixed" in page.text
    page.click("Adapt", Minimum=1)
    assert 'role="alert"' not in page.text and "adaptive, from 1 to 2" in page.text

    cluster.close()
    assert page["Scale"].disabled and "no longer changes" in page.text


def test_the_controls_of_an_asynchronous_cluster_show_a_refusal(name, no_scheduler):
    async def main():
        async with Cluster(name, no_scheduler, maximum=3, asynchronous=True) as cluster:
            page = Page(cluster)
            page.click("Adapt", Maximum=0)
            assert "scaling.maximum" in page.text
            page.click("Scale", Workers=2)
            assert "fixed at 2" in page.text and "scaling.maximum" not in page.text

    asyncio.run(asyncio.wait_for(main(), PATIENCE))
