"""The side that listens: C-ECHO and C-STORE."""

from threading import Thread
from weakref import WeakKeyDictionary

from pydicom import Dataset
from pynetdicom import AE, build_context, evt
from pynetdicom.association import Association
from pynetdicom.events import Event
from pynetdicom.presentation import AllStoragePresentationContexts
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]

from kneeml.errors import LOG, KneemlError, Refusal, log_internal
from kneeml.runtime.case import MAX_FILE_BYTES
from kneeml.runtime.imaging.dicom import SYNTAXES, open_dicom, text
from kneeml.runtime.imaging.header import RADIOGRAPHS, is_kneeml_result
from kneeml.server.node.peers import TITLE, Network
from kneeml.server.node.server import Server
from kneeml.server.node.spool import Spool
from kneeml.server.node.subject import patient_in

SUCCESS, OUT_OF_RESOURCES, CANNOT_UNDERSTAND = 0, 0xA700, 0xC000
MAX_CALLERS, MAX_CONNECTIONS = 10, 200
_CLASSES = {Verification, *(context.abstract_syntax for context in AllStoragePresentationContexts)}


class Receiver:
    def __init__(self, network: Network, spool: Spool) -> None:
        self._network, self._spool, self._ae = network, spool, AE(TITLE)
        self._ae.add_supported_context(Verification)
        self._ae.maximum_pdu_size = 2**17
        # pynetdicom counts idle connections too, so ten of them would keep every caller out.
        self._ae.maximum_associations = MAX_CONNECTIONS
        self._received: WeakKeyDictionary[Association, int] = WeakKeyDictionary()

    def start(self) -> None:
        network = self._network
        handlers = [
            (evt.EVT_REQUESTED, self._on_request),
            (evt.EVT_DATA_RECV, self._on_data),
            (evt.EVT_C_STORE, self._on_store),
        ]
        try:
            self._server = self._ae.make_server(
                (network.host, network.port),
                evt_handlers=handlers,  # type: ignore[arg-type]
                server_class=Server,
                tls=network.tls_server,
            )
        except OSError as error:
            raise KneemlError(
                f"Cannot listen at {network.host}:{network.port}: {error.strerror}. Give another "
                "--port or --host."
            ) from None
        Thread(target=self._server.serve_forever, daemon=True).start()

    def stop(self) -> None:
        self._server.shutdown()

    def _on_request(self, event: Event) -> None:
        caller = event.assoc.requestor
        request = caller.primitive
        if not self._network.allows(request.calling_ae_title, caller.address):  # type: ignore[union-attr]
            LOG.warning("Turned away a caller from %s that no --allow names.", caller.address)
            event.assoc.acse.send_reject(1, 1, 3)
            event.assoc.kill()
            return
        if sum(other.is_established for other in self._ae.active_associations) >= MAX_CALLERS:
            event.assoc.acse.send_reject(2, 3, 2)  # For now: the local limit is exceeded.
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

    def _on_data(self, event: Event) -> None:
        """pynetdicom would gather an object of any size in memory."""
        self._received[event.assoc] = size = self._received.get(event.assoc, 0) + len(event.data)
        if size > MAX_FILE_BYTES:
            LOG.warning("Broke off an object of over %d MiB.", MAX_FILE_BYTES >> 20)
            event.assoc.dul.socket.close()  # type: ignore[union-attr]

    def _on_store(self, event: Event) -> int | Dataset:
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
            LOG.warning(
                "Passed over an image that came before, or whose study is done and deleted."
            )


def _failure(status: int, reason: str) -> Dataset:
    LOG.warning("Did not accept an object: %s.", reason)
    answer = Dataset()
    answer.Status, answer.ErrorComment = status, reason[:64]
    return answer
