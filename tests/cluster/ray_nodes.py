"""Starts nodes with Ray's own local cluster for tests: `ray start` adds no worker to a cluster that is on loopback."""

import os

from ray._private.utils import write_ray_address
from ray.cluster_utils import Cluster

from tests.cluster.sidecar import serve


class Nodes:
    def __init__(self):
        self._cluster = Cluster()

    def add(self, options, folder, environment):
        """Returns the ids of the node's processes."""
        os.chdir(folder)
        os.environ.update(environment)
        node = self._cluster.add_node(**options)
        # As `ray start` does. Without it, a job joins whichever cluster on this machine Ray finds first.
        write_ray_address(self._cluster.address, options["temp_dir"])
        return [info.process.pid for infos in node.all_processes.values() for info in infos]

    def count_live(self):
        return sum(node["Alive"] for node in self._cluster.global_state.node_table())


if __name__ == "__main__":
    serve(Nodes())
