"""Two network namespaces joined by one link, and by nothing to the world outside."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

HOST_ADDRESS = "198.51.100.10"
CLIENT_ADDRESS = "198.51.100.20"
INTERFACE = "eth0"
WEB_PORT = 8080
CLOSED_PORTS = range(20000, 30000)


@dataclass(frozen=True)
class Namespace:
    name: str

    def command(self, *words: object) -> list[str]:
        return ["ip", "netns", "exec", self.name, *map(str, words)]

    def run(self, *words: object) -> str:
        return subprocess.check_output(self.command(*words), text=True)


@contextmanager
def linked_namespaces() -> Iterator[tuple[Namespace, Namespace]]:
    """The test host's namespace and the client's."""
    host, client = (Namespace(f"rulesift-lab-{os.getpid()}-{side}") for side in ("host", "client"))
    with ExitStack() as stack:
        for namespace in host, client:
            subprocess.check_call(["ip", "netns", "add", namespace.name])
            stack.callback(subprocess.call, ["ip", "netns", "delete", namespace.name])
        host.run("ip", "link", "add", INTERFACE, "type", "veth", "peer", INTERFACE, "netns", client.name)
        for namespace, address in (host, HOST_ADDRESS), (client, CLIENT_ADDRESS):
            namespace.run("ip", "address", "add", f"{address}/24", "dev", INTERFACE)
            # Without segmentation offload, packets are counted at the size that a wire would carry.
            namespace.run("ip", "link", "set", INTERFACE, "gso_max_segs", 1, "up")
            namespace.run("ip", "link", "set", "lo", "up")
        yield host, client
