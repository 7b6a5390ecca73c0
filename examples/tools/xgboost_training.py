"""Trains one XGBoost model across two workers.

On AWS, add `sync=True`, so that the scheduler and the workers have your XGBoost.
"""

import dask.array
from xgboost import dask as dask_xgboost

from dask_autoscaler import Cluster

if __name__ == "__main__":
    # Training stays on the workers that hold the data when it starts, so the size is fixed.
    with Cluster(n_workers=2, threads=1) as cluster, cluster.get_client() as client:
        client.wait_for_workers(2)
        points = dask.array.random.default_rng(0).random((20_000, 4), chunks=(2_500, 4))
        labels = (points[:, 0] + points[:, 1] > 1).astype(int)
        data = dask_xgboost.DaskDMatrix(client, points, labels)
        model = dask_xgboost.train(client, {"objective": "binary:logistic"}, data, num_boost_round=20)
        accuracy = ((dask_xgboost.predict(client, model, points) > 0.5) == labels).mean().compute()
    print(f"The accuracy is {accuracy:.3f}.")
