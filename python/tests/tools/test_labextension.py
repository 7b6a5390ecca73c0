import asyncio
import json

import dask.config

from dask_autoscaler import list_clusters
from support import LONG_PATIENCE, until

FACTORY = {"module": "dask_autoscaler", "class": "Cluster", "args": [], "kwargs": {"threads": 1}}


def test_new_scale_adapt_and_shutdown(machines_end):
    def policies():
        return {each["status"]["scheduler"]["address"]: each["policy"] for each in list_clusters()}

    async def main():
        from dask_labextension.manager import DaskClusterManager

        with dask.config.set({"labextension.factory": FACTORY}):
            manager = await DaskClusterManager()
            first, second = await asyncio.gather(manager.start_cluster(), manager.start_cluster())
        assert set(policies()) == {first["scheduler_address"], second["scheduler_address"]}
        assert [policy["ttl"] for policy in policies().values()] == ["1d", "1d"]
        assert first["workers"] == 0 and first["dashboard_link"].startswith("http://127.0.0.1:")

        await manager.scale_cluster(first["id"], 1)
        assert manager.adapt_cluster(second["id"], 1, 3)["adapt"] == {"minimum": 1, "maximum": 3}
        assert policies()[second["scheduler_address"]]["scaling"]["mode"] == "adaptive"

        def cores():
            return [model["cores"] for model in json.loads(json.dumps(manager.list_clusters()))]

        while cores() != [1, 1]:
            await asyncio.sleep(0.2)

        await manager.close_cluster(first["id"])
        await asyncio.to_thread(until, lambda: list(policies()) == [second["scheduler_address"]])
        assert cores() == [1]
        await manager.close_cluster(second["id"])

    asyncio.run(asyncio.wait_for(main(), LONG_PATIENCE))
    until(lambda: not list_clusters())
    machines_end()
