"""A real Ray cluster on loopback: a head without CPUs, and the single-core nodes a and b."""

import json
import os
import secrets
import subprocess
import sys
from contextlib import suppress

import psutil


class LoopbackCluster:
    """Runs the cluster in a subprocess. A driver needs its `environment` and `options`.

    With `has_gpus`, a and b each declare a "GPU" that does not exist, so torch cannot use it.
    """

    def __init__(self, home, has_gpus=False):
        self.log_directory = home / "model-logs"
        self.log_directory.mkdir()
        self.environment = os.environ | {
            "HOME": str(home),
            "LOG_DIRECTORY": str(self.log_directory),
            "RAY_TMPDIR": str(home),
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Keeps the drivers on loopback too.
            "CUDA_VISIBLE_DEVICES": "",
            "OMP_NUM_THREADS": "1",
        }
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        command = [sys.executable, "-P", __file__, str(int(has_gpus))]
        self._process = subprocess.Popen(command, env=self.environment, cwd=home, **pipes)
        self.address = json.loads(self._process.stdout.readline())
        self.options = ["--executor", "ray", "--address", self.address]

    def list_processes(self, node=None):
        """Match processes by their environment, which also finds orphans."""
        variables = {"CLUSTER_ID": str(self.log_directory)} | ({"NODE": node} if node else {})
        return [
            process
            for process in psutil.process_iter(["environ"], ad_value={})
            if variables.items() <= (process.info["environ"] or {}).items()
        ]

    def kill_processes(self, node=None):
        # The newest first, so that Ray is still running when a job's worker dies.
        for process in sorted(self.list_processes(node), key=lambda process: -process.pid):
            with suppress(psutil.NoSuchProcess):
                process.kill()

    def stop(self):
        self.kill_processes()
        self._process.kill()
        self._process.communicate()

    def read_log(self, model):
        """Return the fields of each line that `model` has logged."""
        path = self.log_directory / model
        return [line.split() for line in path.read_text().splitlines()] if path.exists() else []


if __name__ == "__main__":
    from ray import cluster_utils

    from hdsbench.executors.ray.connection import LOOPBACK, restrict_to_loopback

    with restrict_to_loopback():
        cluster = cluster_utils.Cluster()
        for name, core_count in {"head": 0, "a": 1, "b": 1}.items():
            # Without SPT_NOENV, Ray's workers overwrite their environment with their title.
            os.environ.update(NODE=name, CLUSTER_ID=os.environ["LOG_DIRECTORY"], SPT_NOENV="1")
            gpu_count = core_count * int(sys.argv[1])
            os.environ["CUDA_VISIBLE_DEVICES"] = "999" if gpu_count else ""
            cluster.add_node(
                num_cpus=core_count,
                num_gpus=gpu_count,
                node_ip_address=LOOPBACK,
                include_dashboard=False,
            )
        print(json.dumps(cluster.address), flush=True)
        sys.stdin.read()
