"""The node's two ends, against pynetdicom on loopback."""

import io
import logging
import socket
from contextlib import ExitStack, contextmanager

import pytest
from pydicom import dcmread, uid
from pynetdicom import AE, evt
from pynetdicom.sop_class import Verification

from kneeml.server.node import receiver, sender
from kneeml.server.node.peers import Network
from kneeml.server.node.receiver import MAX_CALLERS, Receiver
from kneeml.server.node.sender import Sender, Unavailable
from kneeml.server.node.spool import Spool
from tests.end_to_end.pacs import faults, write_certificate
from tests.end_to_end.shell import free_port
from tests.films import as_dicom, film
from tests.helpers import crop, save
from tests.server.node.rig import UIDS, Node

PICTURE, REPORT = uid.SecondaryCaptureImageStorage, uid.EnhancedSRStorage
EXPLICIT, IMPLICIT = uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian


@contextmanager
def archive(node, classes=(REPORT, PICTURE), status=lambda _: 0, syntax=EXPLICIT, title="PACS"):
    """A sender to it, and the files that it was offered."""
    peer, files = AE("PACS"), []
    peer.require_called_aet = True
    for name in classes:
        peer.add_supported_context(name, syntax)

    def store(event):
        files.append(event.encoded_dataset())
        return status(event.request.AffectedSOPClassUID)

    handlers = [(evt.EVT_C_STORE, store)]
    listener = peer.start_server(("127.0.0.1", 0), block=False, evt_handlers=handlers)
    network = Network("127.0.0.1", 1, f"{title}@127.0.0.1:{listener.server_address[1]}", [])
    node.work()
    try:
        yield Sender(network, node.spool), files
    finally:
        listener.shutdown()


def expires(node):
    node.worker.expire(0)
    return not list(node.spool.folder.rglob("*.dcm"))


@pytest.fixture(autouse=True)
def log(caplog):
    """The node's own lines."""
    caplog.set_level(logging.WARNING, "kneeml")
    return lambda: "\n".join(r.getMessage() for r in caplog.records if r.name == "kneeml")


@pytest.mark.parametrize(
    "form", [uid.ComprehensiveSRStorage, uid.Comprehensive3DSRStorage, uid.BasicTextSRStorage]
)
def test_the_report_is_sent_in_a_class_that_the_archive_takes(tmp_path, form):
    node = Node(tmp_path / "node")
    node.film(film(seed=1)[0])
    with archive(node, [form, PICTURE]) as (link, files):
        link.send()
    report = dcmread(path := save(tmp_path / "report.dcm", files[0]))
    assert (report.SOPClassUID, len(files), expires(node)) == (form, 2, True)
    assert report.to_json().count("Probability of KL-") == 10
    assert faults(path) == []


def test_a_class_that_is_accepted_and_then_refused_gives_way_to_the_next(tmp_path):
    (node := Node(tmp_path)).film(crop())
    classes = [REPORT, uid.BasicTextSRStorage, PICTURE]
    with archive(node, classes, lambda name: 0x0122 if name == REPORT else 0) as (link, files):
        link.send()
    assert [dcmread(io.BytesIO(file)).SOPClassUID for file in files] == classes


@pytest.mark.parametrize("status", [0xA900, 0xC123, 0x0122, 0x0111, 0x0124])
def test_a_permanent_refusal_ends_and_the_image_can_be_sent_again(tmp_path, log, status):
    (node := Node(tmp_path)).film(crop())
    with archive(node, status=lambda _: status) as (link, _):
        link.send()
    assert log().count(f"status {status:04X}") == log().count("given up") == 2
    assert expires(node)
    assert node.film(crop())
    assert len(node.results()) == 2


@pytest.mark.parametrize("classes", [[PICTURE], [Verification]])
def test_a_result_of_no_class_that_the_archive_takes_ends(tmp_path, log, classes):
    (node := Node(tmp_path)).film(crop())
    with archive(node, classes) as (link, files):
        link.send()
    assert "takes no Enhanced SR Storage or" in log()
    assert (len(files), expires(node)) == (classes.count(PICTURE), True)


def test_a_full_archive_is_tried_again_but_not_for_ever(tmp_path, monkeypatch):
    monkeypatch.setattr(sender, "MAX_TRIES", 2)
    (node := Node(tmp_path)).film(crop())
    with archive(node, status=lambda _: 0xA700) as (link, files):
        link.send()
        assert not expires(node)
        node.spool.resume()
        link.send()
    assert (len(files), expires(node)) == (4, True)


def test_a_wrong_title_is_named_and_the_results_are_kept(tmp_path):
    (node := Node(tmp_path)).film(crop())
    reason = "to WRONG: Called AE title not recognised"
    with archive(node, title="WRONG") as (link, _), pytest.raises(Unavailable, match=reason):
        link.send()
    assert len(node.results()) == 2


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("syntax", [EXPLICIT, IMPLICIT])
def test_results_name_the_patient_in_the_sources_own_bytes(tmp_path, syntax):
    names = [
        (None, "乗^小舟".encode("gbk")),  # Its second byte is a backslash.
        (None, "Петров^Иван".encode("cp1251")),
        ("ISO_IR 203", "Žižek^Œuf".encode("iso8859_15")),
        ("ISO_IR 192", "Müller^Jörg".encode("latin-1")),
        (["", "ISO 2022 IR 87"], "Sato^Ken=佐藤^健".encode("iso2022_jp")),
    ]
    node = Node(tmp_path)
    for number, (declared, name) in enumerate(names):
        tags = dict.fromkeys(["PatientName", "PatientID", "StudyDescription"], "#" * len(name))
        tags |= {"SpecificCharacterSet": declared} if declared else {}
        data = as_dicom(crop(), BodyPartExamined="HAND", **UIDS | tags)
        node.receive("xray", str(number), data.replace(b"#" * len(name), name, 3))
    with archive(node, syntax=syntax) as (link, files):
        link.send()
    for (declared, name), *results in zip(names, files[::2], files[1::2], strict=True):
        for result in results:
            assert result.count(name) == 3
            assert dcmread(io.BytesIO(result)).get("SpecificCharacterSet") == declared


@contextmanager
def listening(folder, has_tls, allow=()):
    key, certificate = write_certificate(folder) if has_tls else (None, None)
    port = free_port()
    network = Network("127.0.0.1", port, "A@127.0.0.1:1", allow, certificate, key, certificate)
    server = Receiver(network, Spool(folder / "node", 0))
    try:
        yield network
    finally:
        server.shutdown()


def test_only_a_named_callers_film_is_spooled(tmp_path):
    image, established = dcmread(io.BytesIO(as_dicom(crop(), **UIDS))), []
    node = Node(tmp_path / "node")
    with listening(tmp_path, False, ["SCANNER@127.0.0.1"]) as network:
        for title in ("STRANGER", "SCANNER"):
            (caller := AE(title)).add_requested_context(image.SOPClassUID, EXPLICIT)
            association = caller.associate(network.host, network.port)
            established.append(association.is_established)
        assert established == [False, True]
        assert association.send_c_store(image).Status == 0
        association.release()
    assert len(node.results()) == 2


@pytest.mark.parametrize("has_tls", [True, False])
def test_idle_connections_keep_nobody_out_and_end_with_the_node(tmp_path, has_tls):
    (caller := AE()).add_requested_context(Verification)
    with ExitStack() as stack:
        with listening(tmp_path, has_tls) as network:
            address, tls = (network.host, network.port), network.tls_client
            idle = [socket.create_connection(address, 20) for _ in range(MAX_CALLERS + 1)]
            if tls:
                idle[-1] = tls.wrap_socket(idle[-1], server_hostname=network.host)
            for connection in idle:
                stack.enter_context(connection)
            idle[-1].send(b"\1\0")  # It stops within a message.
            association = caller.associate(*address, tls_args=tls and (tls, network.host))
            assert association.send_c_echo().Status == 0
            association.release()
        assert idle[-1].recv(1) == b""


def test_a_handshake_that_never_comes_is_given_up(tmp_path, monkeypatch):
    monkeypatch.setattr(receiver, "HANDSHAKE_SECONDS", 0.05)
    with (
        listening(tmp_path, True) as network,
        socket.create_connection((network.host, network.port), 20) as idle,
    ):
        assert idle.recv(1) == b""
