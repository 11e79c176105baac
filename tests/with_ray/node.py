"""Joins a cluster with the arguments of `ray start`, as that command's own parser reads them.

The command itself refuses to join under RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0, which `isolate` sets.
"""

import json
import signal
import sys

from ray._private.node import Node
from ray._private.parameter import RayParams
from ray.scripts.scripts import start

if __name__ == "__main__":
    given = start.make_context("start", sys.argv[1:]).params
    names = ["node_ip_address", "node_manager_port", "num_cpus", "object_store_memory"]
    parameters = RayParams(
        gcs_address=given["address"],
        resources=json.loads(given["resources"]),
        **{name: given[name] for name in names},
    )
    node = Node(parameters, head=False)
    print("Ray runtime started.", flush=True)
    signal.pause()
