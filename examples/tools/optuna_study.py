"""Runs the trials of an Optuna study as tasks, with the study kept on the scheduler.

On AWS, add `sync=True`, so that the scheduler and the workers have your Optuna.
"""

import optuna
from optuna_integration import DaskStorage

from dask_autoscaler import Cluster


def objective(trial: optuna.Trial) -> float:
    return float((trial.suggest_float("x", -10, 10) - 2) ** 2)


if __name__ == "__main__":
    with Cluster(maximum=2) as cluster, cluster.get_client() as client:
        study = optuna.create_study(storage=DaskStorage())
        # One task for each trial shows the autoscaler all of the work.
        client.gather([client.submit(study.optimize, objective, n_trials=1, pure=False) for _ in range(20)])
        finished = study.get_trials(states=[optuna.trial.TrialState.COMPLETE])
        print(f"After {len(finished)} trials, the best x is {study.best_params['x']:.2f}.")
