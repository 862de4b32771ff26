"""The listening socket. A caller who says nothing keeps nobody out, and cannot delay a stop."""

import socket
import ssl
from contextlib import suppress
from socketserver import BaseServer
from threading import Lock
from typing import Any
from weakref import WeakSet

from pynetdicom.transport import ThreadedAssociationServer

from kneeml.errors import LOG

HANDSHAKE_SECONDS = 10.0


class Server(ThreadedAssociationServer):
    """pynetdicom's own shakes hands in the one thread that accepts, and with no timeout."""

    daemon_threads = True
    request_queue_size = 64

    def __init__(self, *arguments: Any, tls: ssl.SSLContext | None, **options: Any) -> None:
        self._tls, self._lock = tls, Lock()
        self._connections: WeakSet[socket.socket] = WeakSet()
        self._is_stopped = False
        super().__init__(*arguments, **options)

    def finish_request(self, request: Any, client_address: Any) -> None:
        """In the caller's own thread."""
        if self._tls:
            request.settimeout(HANDSHAKE_SECONDS)
            try:
                request = self._tls.wrap_socket(request, server_side=True)
            except OSError as error:
                reason = getattr(error, "reason", None) or type(error).__name__
                LOG.warning("TLS failed with a caller from %s: %s.", client_address[0], reason)
                return
        request.settimeout(self.ae.network_timeout)
        with self._lock:
            if self._is_stopped:
                request.close()
                return
            self._connections.add(request)
        super().finish_request(request, client_address)

    def shutdown(self) -> None:
        BaseServer.shutdown(self)
        self.server_close()
        # Not pynetdicom's abort, which waits for the rest of a message that was begun.
        with self._lock:
            self._is_stopped = True
            for connection in self._connections:
                with suppress(OSError):
                    socket.socket.shutdown(connection, socket.SHUT_RDWR)
