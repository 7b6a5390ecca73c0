"""Tunes a scikit-learn model through joblib, on a cluster that starts with no worker.

On AWS, add `sync=True`, so that the machines have your scikit-learn.
"""

from joblib import parallel_config
from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC

from dask_autoscaler import Cluster

if __name__ == "__main__":
    images, digits = load_digits(return_X_y=True)
    search = GridSearchCV(SVC(), {"C": [1, 10], "gamma": [0.001, 0.1]}, cv=3)
    with Cluster(threads=1, maximum=2) as cluster, cluster.get_client(), parallel_config(backend="dask"):
        search.fit(images, digits)
    print(f"The best gamma is {search.best_params_['gamma']}, with an accuracy of {search.best_score_:.2f}.")
