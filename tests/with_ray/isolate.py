"""Runs a command where Ray can reach nothing but loopback, and leaves no process behind.

    python -m tests.with_ray.isolate python -m pytest tests/with_ray

Even with usage reporting off, a head contacts cloud metadata services and Ray's usage server. The
settings below stop that, and Linux namespaces enforce the rest.
"""

import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "",  # or `ray start` reports that reporting is off
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # or Ray finds its address by a route to the internet
}
# With this file in the home folder, a head does not ask which cloud it is on.
BOOTSTRAP_NAME = "ray_bootstrap_config.yaml"


def is_isolated():
    return (
        [name for _, name in socket.if_nameindex()] == ["lo"]
        and SETTINGS.items() <= os.environ.items()
        and (Path.home() / BOOTSTRAP_NAME).exists()
    )


def count_attempts_to_leave():
    """How often anything in this network namespace has aimed at an address without a route."""
    names, values = Path("/proc/net/snmp").read_text().splitlines()[:2]
    count = int(dict(zip(names.split(), values.split(), strict=True))["OutNoRoutes"])
    if (ipv6 := Path("/proc/net/snmp6")).exists():
        count += int(dict(map(str.split, ipv6.read_text().splitlines()))["Ip6OutNoRoutes"])
    return count


def main(command):
    with tempfile.TemporaryDirectory(prefix="ray") as home:  # short, since it holds sockets
        (Path(home) / BOOTSTRAP_NAME).write_text("{}")
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("RAY_") and not name.lower().endswith("_proxy")
        }
        unshare = ["unshare", "--map-root-user", "--net", "--pid", "--kill-child", "--mount-proc"]
        return subprocess.call(
            [*unshare, "sh", "-c", 'ip link set lo up && "$@"; exit', "sh", *command],
            env=inherited | SETTINGS | {"HOME": home, "RAY_TMPDIR": home},
        )


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
