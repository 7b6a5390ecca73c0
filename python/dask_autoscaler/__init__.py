"""A Dask cluster manager whose scaling is done by the dask-autoscaler service."""

from .adaptive import AdaptivePolicy
from .cluster import Cluster, list_clusters
from .custom import Adaptive
from .errors import (
    ApiError,
    AutoscalerError,
    ClusterNotFoundError,
    InvalidPolicyError,
    NoSchedulerError,
    NoWorkersError,
    PolicyConflictError,
    PolicyWarning,
    ServiceUnreachableError,
    SettingsError,
    SyncError,
    TunnelError,
    VersionMismatchError,
)
from .scripts import Script, submit
from .status import ClusterStatus
from .version import __version__
from .workloads import clear_learned, learned

__all__ = [
    "Adaptive",
    "AdaptivePolicy",
    "ApiError",
    "AutoscalerError",
    "Cluster",
    "ClusterNotFoundError",
    "ClusterStatus",
    "InvalidPolicyError",
    "NoSchedulerError",
    "NoWorkersError",
    "PolicyConflictError",
    "PolicyWarning",
    "Script",
    "ServiceUnreachableError",
    "SettingsError",
    "SyncError",
    "TunnelError",
    "VersionMismatchError",
    "__version__",
    "clear_learned",
    "learned",
    "list_clusters",
    "submit",
]
