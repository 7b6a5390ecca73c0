"""A Prefect flow. Each run has a cluster of its own, so runs may overlap.

On AWS, add `"sync": True` to `cluster_kwargs`, so that the machines have Prefect and this package.
"""

from prefect import flow, task
from prefect_dask import DaskTaskRunner

runner = DaskTaskRunner(
    cluster_class="dask_autoscaler.Cluster",
    # The runs' clusters share what they learn about boots and tasks.
    cluster_kwargs={"workload": "squares"},
    adapt_kwargs={"maximum": 4},
)


@task
def square(number: int) -> int:
    return number * number


@flow(task_runner=runner)
def sum_of_squares(count: int) -> int:
    return sum(square.map(range(count)).result())


if __name__ == "__main__":
    print(f"The sum is {sum_of_squares(4)}.")
