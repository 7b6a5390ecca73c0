"""Prints the seconds from `Cluster(...)` to the first result, with the keywords in its argument."""

import json
import sys
import time

from dask_autoscaler import Cluster

started = time.monotonic()
with Cluster("first", maximum=4, shutdown_on_close=True, quiet=True, **json.loads(sys.argv[1])) as cluster:
    cluster.get_client().submit(sum, [1, 2]).result()
    print(f"{time.monotonic() - started:.1f}")
