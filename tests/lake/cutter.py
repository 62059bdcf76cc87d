"""A TCP proxy that breaks the link for good once it has carried some bytes upstream."""

import contextlib
import socket
import threading


class Cutter:
    def __init__(self, port, allowed_bytes):
        self.upstream, self.left = ("127.0.0.1", port), allowed_bytes
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.endpoint = f"http://127.0.0.1:{self.listener.getsockname()[1]}"
        self.sockets, self.lock = [self.listener], threading.Lock()
        self.has_cut = threading.Event()
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self.listener.accept()
                server = socket.create_connection(self.upstream)
                self.sockets += [client, server]
                for ends in [(client, server, True), (server, client, False)]:
                    threading.Thread(target=self.carry, args=ends, daemon=True).start()

    def carry(self, source, sink, is_counted):
        with contextlib.suppress(OSError):
            while block := source.recv(4096):
                with self.lock:
                    self.left -= len(block) * is_counted
                    if self.left < 0:
                        return self.cut()
                sink.sendall(block)
            sink.shutdown(socket.SHUT_WR)

    def cut(self):
        for each in self.sockets:
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
        self.has_cut.set()
