"""A Redis with a replica, and two ways to find the primary. It stands in for a `Stack`'s Redis."""

import socket
import subprocess
import threading
from contextlib import ExitStack, suppress

from redis import Redis, RedisError, Sentinel

from tests.operations.support import free_ports
from tests.stack import eventually

SERVICE = "fleet"
PASSWORD = "sentinel-s3cret"
_SERVER = "bind 127.0.0.1\nport {port}\ndir {folder}\nsave ''\nrepl-diskless-sync-delay 0\n"
_SENTINEL = """
bind 127.0.0.1
port {port}
dir {folder}
requirepass {password}
sentinel monitor {service} 127.0.0.1 {primary} 1
sentinel down-after-milliseconds {service} 5000
sentinel failover-timeout {service} 10000
"""


class _Pair:
    def __init__(self, brokers, folder):
        self.brokers, self.kafka, self.folder = brokers, brokers.kafka, folder
        self.primary, self.replica, self.port = free_ports(3)

    def __enter__(self):
        self.folder.mkdir(parents=True)
        with ExitStack() as self._exits:
            for port in (self.primary, self.replica):
                self._serve(port, _SERVER.format(port=port, folder=self.folder))
            self.tell(self.replica, "REPLICAOF", "127.0.0.1", self.primary)
            self.wait_for_replica()
            self._publish_address()
            self._exits = self._exits.pop_all()
        return self

    def __exit__(self, *_):
        self._exits.close()

    def _serve(self, port, settings, *flags):
        path, log = self.folder / f"{port}.conf", self.folder / f"{port}.log"
        path.write_text(f"{settings}dbfilename {port}.rdb\n" if not flags else settings)
        server = subprocess.Popen(["redis-server", path, *flags, "--logfile", log])
        self._exits.callback(server.wait)
        self._exits.callback(server.kill)

        def listens():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        eventually(listens)

    def tell(self, port, *command):
        with Redis("127.0.0.1", port) as redis:
            return redis.execute_command(*command)

    def wait_for_replica(self):
        eventually(lambda: self.tell(self.replica, "INFO").get("master_link_status") == "up", 120)


class MovingAddress(_Pair):
    """As a hosted Redis's host name: new connections reach the primary, and old ones stay put."""

    def _publish_address(self):
        self.redis = f"redis://127.0.0.1:{self.port}"
        listener = self._exits.enter_context(socket.create_server(("127.0.0.1", self.port)))
        self._exits.callback(listener.shutdown, socket.SHUT_RDWR)
        threading.Thread(target=self._accept, args=(listener,), daemon=True).start()

    def _accept(self, listener):
        with suppress(OSError):
            while True:
                near, _ = listener.accept()
                far = socket.create_connection(("127.0.0.1", self.primary))
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=_copy, args=ends, daemon=True).start()

    def open_redis(self):
        return Redis.from_url(self.redis)

    def fail_over(self, *, follows=True):
        """Unless it `follows`, the old primary is a replica that never hears from the new one."""
        self.tell(self.replica, "REPLICAOF", "NO", "ONE")
        self.primary, self.replica = self.replica, self.primary
        source = self.primary if follows else free_ports(1)[0]
        self.tell(self.replica, "REPLICAOF", "127.0.0.1", source)
        if follows:
            self.wait_for_replica()


def _copy(source, target):
    with source, suppress(OSError):
        while data := source.recv(1 << 16):
            target.sendall(data)
        target.shutdown(socket.SHUT_RDWR)


class Sentinels(_Pair):
    """The URL's first Sentinel is down, and the second wants a password."""

    def _publish_address(self):
        settings = _SENTINEL.format(
            port=self.port,
            folder=self.folder,
            password=PASSWORD,
            service=SERVICE,
            primary=self.primary,
        )
        self._serve(self.port, settings, "--sentinel")
        hosts = f"127.0.0.1:{free_ports(1)[0]},127.0.0.1:{self.port}"
        self.redis = f"redis+sentinel://{hosts}/{SERVICE}?sentinel_password={PASSWORD}"
        self._finder = Sentinel([("127.0.0.1", self.port)], sentinel_kwargs={"password": PASSWORD})

    def open_redis(self):
        return self._finder.master_for(SERVICE)

    def fail_over(self):
        """For some seconds both take writes, until the Sentinel makes the old one a replica."""

        def is_begun():
            with suppress(RedisError):  # Until it has seen the replica, and ended the last one.
                return self._finder.sentinels[0].execute_command("SENTINEL", "FAILOVER", SERVICE)

        eventually(is_begun, 120)
        self.primary, self.replica = self.replica, self.primary
        self.wait_for_replica()
