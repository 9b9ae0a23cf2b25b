"""What people put between a client and PostgreSQL, each on a port of this machine's loopback."""

import contextlib
import os
import select
import socket
import subprocess
import threading

from session_support import until


def _url(port, schema):
    return f"postgresql://postgres@127.0.0.1:{port}/postgres?sslmode=disable&schema={schema}"


class FaultyProxy:
    """Forwards TCP to a test server. One chosen packet is dropped, and its connection then fails.

    A `cut` closes both ends. After a `silence` both stay open, and nothing more gets through.
    """

    def __init__(self, server):
        self.packets = 0
        self.has_struck = False
        self._target = str(server.folder / ".s.PGSQL.5432")
        self._fault = self._is_chosen = None
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._sockets = [self._listener]
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for each in self._sockets:
            _close(each)

    def url(self, schema):
        return _url(self._listener.getsockname()[1], schema)

    def strike(self, fault, is_chosen):
        """`is_chosen` gets each packet's number from now on, and the packet."""
        self.packets, self.has_struck, self._fault, self._is_chosen = 0, False, fault, is_chosen

    def lose_reply_to_commit(self):
        self.strike("cut", lambda _, packet: b"C\0\0\0\x0bCOMMIT\0" in packet)

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, server = self._listener.accept()[0], socket.socket(socket.AF_UNIX)
                self._sockets += [client, server]
                client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                server.connect(self._target)
                threading.Thread(target=self._forward, args=(client, server), daemon=True).start()

    def _forward(self, client, server):
        with contextlib.suppress(OSError, ValueError):
            while packet := (source := select.select([client, server], [], [])[0][0]).recv(2**16):
                self.packets += 1
                if self._fault and not self.has_struck and self._is_chosen(self.packets, packet):
                    self.has_struck = True
                    if self._fault == "silence":
                        return
                    break
                (server if source is client else client).sendall(packet)
        _close(client)
        _close(server)


def _close(connection):
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
    connection.close()


@contextlib.contextmanager
def pgbouncer(program, server, mode, round_robin=False):
    """Runs PgBouncer before a test server. Gives a function from a schema to a store's URL."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    settings, users = server.folder / f"pgbouncer-{port}.ini", server.folder / "users"
    users.write_text('"postgres" ""\n')
    settings.write_text(
        f"[databases]\npostgres = host={server.folder} port=5432\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
        f"auth_type = trust\nauth_file = {users}\npool_mode = {mode}\n"
        f"server_round_robin = {int(round_robin)}\n"
    )

    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    user = ["-u", "nobody"] if os.geteuid() == 0 else []
    with subprocess.Popen([program, "-q", *user, settings]) as process:
        try:
            until(is_listening)
            yield lambda schema: _url(port, schema)
        finally:
            process.kill()
