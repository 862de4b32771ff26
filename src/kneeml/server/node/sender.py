"""The side that sends: it tries each result until the archive has taken it, or never will."""

from threading import Event
from typing import Any

from pydicom import uid
from pynetdicom import AE, evt
from pynetdicom.association import Association
from pynetdicom.pdu import A_ASSOCIATE_RJ
from pynetdicom.status import STORAGE_SERVICE_CLASS_STATUS, code_to_category

from kneeml.errors import LOG, log_internal
from kneeml.server.node.forms import REPORT_FORMS, forms_of, in_form
from kneeml.server.node.peers import TITLE, Network
from kneeml.server.node.spool import Result, Spool, pause

AT_ONCE = 20
MAX_TRIES = 10_000
"""About a week, for a result that an archive puts off each time. An outage does not count."""
TEMPORARY = {*range(0xA700, 0xA800), 0x0110, 0x0213}
"""The statuses for being out of resources, and for a failure in processing (PS3.7 annex C)."""
CLASS_NOT_SUPPORTED = 0x0122


class Unavailable(Exception):
    """The archive takes nothing now. The message says why."""


class Sender:
    def __init__(self, network: Network, spool: Spool) -> None:
        self._network, self._spool, self._ae = network, spool, AE(TITLE)
        self._ae.connection_timeout = 10
        for form in (*REPORT_FORMS, uid.SecondaryCaptureImageStorage):
            self._ae.add_requested_context(form, uid.ExplicitVRLittleEndian)
            self._ae.add_requested_context(form, uid.ImplicitVRLittleEndian)

    def run(self, stop: Event) -> None:
        failures, last_fault = 0, ""
        while not stop.wait(pause(failures) if failures else 0.1):
            try:
                while not stop.is_set() and self.send():
                    if failures:
                        LOG.warning("The archive answers again.")
                    failures, last_fault = 0, ""
            except Exception as error:  # Whatever failed, the results are still owed.
                is_theirs = isinstance(error, Unavailable)
                fault = f"The archive {error}" if is_theirs else f"An {log_internal(error)} arose"
                if fault != last_fault:
                    LOG.warning("%s. Results are kept until it takes them.", fault)
                failures, last_fault = failures + 1, fault

    def send(self) -> bool:
        """Whether any result was due."""
        if not (results := self._spool.unsent(AT_ONCE)):
            return False
        association = self._associate()
        try:
            for result in results:
                self._store(association, result)
        finally:
            association.release()
        return True

    def _associate(self) -> Association:
        (title, host, port), tls = self._network.archive, self._network.tls_client
        rejections = []

        def on_open(event: Any) -> None:
            event.assoc.dul.socket.socket.settimeout(self._ae.network_timeout)

        def on_answer(event: Any) -> None:
            # `is_rejected` is false if the archive hangs up before pynetdicom has looked.
            if isinstance(event.pdu, A_ASSOCIATE_RJ):
                rejections.append(event.pdu.reason_str)

        tls_args = (tls, host) if tls else None
        handlers: Any = [(evt.EVT_CONN_OPEN, on_open), (evt.EVT_PDU_RECV, on_answer)]
        try:
            association = self._ae.associate(
                host, port, ae_title=title, tls_args=tls_args, evt_handlers=handlers
            )
        except OSError as error:
            raise Unavailable(f"cannot be reached at {host}: {error.strerror}") from None
        if rejections:
            raise Unavailable(
                f"rejected the call from {TITLE} to {title}: {rejections[0]}. Check the AE "
                f"title in --send-to, and that the archive lets {TITLE} store"
            )
        if not association.is_established and not association.rejected_contexts:
            raise Unavailable("cannot be reached" + (", or TLS with it failed" if tls else ""))
        return association

    def _store(self, association: Association, result: Result) -> None:
        accepted = {context.abstract_syntax for context in association.accepted_contexts}
        forms = forms_of(result.data)
        fault, is_final = f"takes no {' or '.join(form.name for form in forms)}", True
        for form in (form for form in forms if form in accepted):
            if not association.is_established:
                raise Unavailable("broke off")
            status = association.send_c_store(in_form(result.data, form)).get("Status")
            if status is None:
                fault, is_final = "broke off", False
                break
            if code_to_category(status) in ("Success", "Warning"):
                self._spool.sent(result)
                return
            # Not the archive's own comment, which can quote the patient.
            _, meaning = STORAGE_SERVICE_CLASS_STATUS.get(status, ("", "unknown"))
            fault = f"refused a result ({form.name}) with status {status:04X}: {meaning}"
            is_final = status not in TEMPORARY
            if status != CLASS_NOT_SUPPORTED:
                break
        if is_final or result.tries + 1 >= MAX_TRIES:
            remedy = "It is given up. Once the cause is mended, send the images again"
            self._spool.give_up(result)
        else:
            remedy = "It is tried again"
            self._spool.send_later(result)
        LOG.warning("Job %d: the archive %s. %s.", result.job, fault, remedy)
