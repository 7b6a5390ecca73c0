"""A job that brings its own cluster, scheduler included, and leaves nothing behind.

Start `dask-autoscaler local` first, or make a deployment with `npm run setup`. To run your own packages
and code on the machines, add `sync=True`.
"""

from dask_autoscaler import Cluster

if __name__ == "__main__":
    # The block's end deletes the cluster. Should this program be killed, the ttl does.
    with Cluster("nightly", maximum=40, ttl="6h", shutdown_on_close=True) as cluster:
        client = cluster.get_client()
        print(f"The sum is {client.submit(sum, range(1000)).result()}.")
