"""Writes a dataset to a Zarr store with xarray, and reads monthly means back: `xarray_zarr.py STORE`.

On AWS, add `sync=True`, and give a store that every machine reaches, such as `s3://bucket/weather.zarr`.
"""

import sys

import dask.array
import xarray

from dask_autoscaler import Cluster

if __name__ == "__main__":
    store = sys.argv[1]
    days = xarray.date_range("2025-01-01", "2025-12-31")
    grid = xarray.DataArray(
        dask.array.ones((len(days), 90, 180), chunks=(73, 90, 180)), dims=("time", "y", "x")
    )
    grid = grid.assign_coords(time=days)
    weather = xarray.Dataset({"temperature": grid * grid.time.dt.month})

    with Cluster(maximum=4) as cluster, cluster.get_client():
        weather.to_zarr(store, consolidated=False)
        stored = xarray.open_zarr(store, consolidated=False)
        means = stored.temperature.mean(["y", "x"]).groupby("time.month").mean().compute()
    print(f"The mean of July is {float(means.sel(month=7)):.1f}.")
