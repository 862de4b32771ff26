"""The side that listens. A caller who says nothing keeps nobody out, and cannot delay a stop."""

import socket
from contextlib import suppress
from socketserver import BaseServer
from threading import Lock, Thread
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

from pydicom import Dataset
from pynetdicom import AE, build_context, evt
from pynetdicom.association import Association
from pynetdicom.presentation import AllStoragePresentationContexts
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]
from pynetdicom.transport import ThreadedAssociationServer

from kneeml.errors import LOG, KneemlError, Refusal, log_internal
from kneeml.runtime.case import MAX_FILE_BYTES
from kneeml.runtime.imaging.dicom import SYNTAXES, open_dicom, text
from kneeml.runtime.imaging.header import RADIOGRAPHS, is_kneeml_result
from kneeml.server.node.peers import TITLE, Network
from kneeml.server.node.results import patient_in
from kneeml.server.node.spool import Spool

SUCCESS, OUT_OF_RESOURCES, CANNOT_UNDERSTAND = 0, 0xA700, 0xC000
UNKNOWN_CALLER, BUSY_FOR_NOW = (1, 1, 3), (2, 3, 2)
"""Rejections, by their result, source and reason."""
MAX_CALLERS, MAX_CONNECTIONS, HANDSHAKE_SECONDS = 10, 200, 10.0
_CLASSES = {Verification, *(context.abstract_syntax for context in AllStoragePresentationContexts)}


class Receiver(ThreadedAssociationServer):
    """It answers C-ECHO and C-STORE from when it is made until `shutdown`."""

    daemon_threads = True
    request_queue_size = 64

    def __init__(self, network: Network, spool: Spool) -> None:
        self._network, self._spool, ae = network, spool, AE(TITLE)
        self._lock, self._is_stopped = Lock(), False
        self._connections: WeakSet[socket.socket] = WeakSet()
        self._received: WeakKeyDictionary[Association, int] = WeakKeyDictionary()
        ae.maximum_pdu_size = 2**17
        # pynetdicom counts idle connections too, so ten of them would keep every caller out.
        ae.maximum_associations = MAX_CONNECTIONS
        try:
            super().__init__(ae, (network.host, network.port), TITLE, [])
        except OSError as error:
            raise KneemlError(
                f"Cannot listen at {network.host}:{network.port}: {error.strerror}. Give another "
                "--port or --host."
            ) from None
        self.bind(evt.EVT_REQUESTED, self._on_request)
        self.bind(evt.EVT_DATA_RECV, self._on_data)
        self.bind(evt.EVT_C_STORE, self._on_store)
        Thread(target=self.serve_forever, args=[0.1], daemon=True).start()

    def server_bind(self) -> None:
        """pynetdicom's would let a second node share the port on Windows, and take its callers."""
        self.server_close()
        self.socket = socket.create_server(self.server_address, family=self.address_family)
        self.socket.settimeout(self.ae.network_timeout)
        self.server_address = self.socket.getsockname()

    def finish_request(self, request: Any, client_address: Any) -> None:
        """In the caller's thread. pynetdicom shakes hands in the one that accepts, for ever."""
        if tls := self._network.tls_server:
            request.settimeout(HANDSHAKE_SECONDS)
            try:
                request = tls.wrap_socket(request, server_side=True)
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

    def _on_request(self, event: Any) -> None:
        caller = event.assoc.requestor
        if not (allowed := self._network.allows(caller.primitive.calling_ae_title, caller.address)):
            LOG.warning("Turned away a caller from %s that no --allow names.", caller.address)
        callers = sum(other.is_established for other in self.ae.active_associations)
        if not allowed or callers >= MAX_CALLERS:
            event.assoc.acse.send_reject(*(BUSY_FOR_NOW if allowed else UNKNOWN_CALLER))
            event.assoc.kill()
            return
        # The caller's own order, so that it never has to convert a file that we can decode.
        offered: dict[str, list[str]] = {}
        for context in caller.requested_contexts:
            if context.abstract_syntax in _CLASSES:
                known = [syntax for syntax in context.transfer_syntax if syntax in SYNTAXES]
                offered.setdefault(str(context.abstract_syntax), []).extend(known)
        contexts = [build_context(name, known) for name, known in offered.items() if known]
        event.assoc.acceptor.supported_contexts = contexts

    def _on_data(self, event: Any) -> None:
        """pynetdicom would gather an object of any size in memory."""
        self._received[event.assoc] = size = self._received.get(event.assoc, 0) + len(event.data)
        if size > MAX_FILE_BYTES:
            LOG.warning("Broke off an object of over %d MiB.", MAX_FILE_BYTES >> 20)
            event.assoc.dul.socket.close()

    def _on_store(self, event: Any) -> int | Dataset:
        self._received[event.assoc] = 0
        try:
            self._keep(event.encoded_dataset(), str(event.file_meta.MediaStorageSOPInstanceUID))
        except Refusal as refusal:
            return _failure(CANNOT_UNDERSTAND, str(refusal))
        except OSError as error:
            return _failure(OUT_OF_RESOURCES, f"the spool cannot be written: {error.strerror}")
        except Exception as error:  # pynetdicom would log its message, and so any patient's.
            return _failure(OUT_OF_RESOURCES, log_internal(error))
        return SUCCESS

    def _keep(self, data: bytes, instance: str) -> None:
        header = open_dicom(data, pixels=False)
        if is_kneeml_result(header):
            return
        if "Rows" not in header:
            LOG.warning("Passed over an object that holds no image.")
            return
        if not (study := text(header, "StudyInstanceUID")):
            raise Refusal("it has no study UID, so no answer could find its study")
        modality = text(header, "Modality")
        kind = "mri" if modality == "MR" else "xray" if modality in RADIOGRAPHS else "other"
        if not self._spool.receive(kind, study, instance, data, patient_in(header)):
            LOG.warning("Passed over an image that came before, or whose study is deleted.")


def _failure(status: int, reason: str) -> Dataset:
    LOG.warning("Did not accept an object: %s.", reason)
    answer = Dataset()
    answer.Status, answer.ErrorComment = status, reason[:64]
    return answer
