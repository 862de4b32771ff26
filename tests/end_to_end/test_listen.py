"""`kneeml listen` between dcmtk and Orthanc."""

import io
import socket

import numpy as np
import pytest
from pydicom import dcmread, uid

from tests.end_to_end.pacs import Orthanc, dcmtk, faults, node, write_certificate
from tests.end_to_end.shell import call, free_port, run, until
from tests.films import as_dicom, as_jpeg, film
from tests.helpers import crop, save
from tests.runtime.mri.hospital import Scanner

pytestmark = pytest.mark.slow
# With the flag that makes storescu offer each.
SYNTAXES = {
    uid.ImplicitVRLittleEndian: "-xi",
    uid.ExplicitVRBigEndian: "-xb",
    uid.DeflatedExplicitVRLittleEndian: "-xd",
    uid.RLELossless: "-xr",
    uid.JPEGBaseline8Bit: "-xy",
    uid.JPEGLSLossless: "-xt",
    uid.JPEG2000Lossless: "-xv",
    uid.JPEGLosslessSV1: "-xs",
}


def write_film(folder, number, pixels, syntax=None, **tags):
    tags |= {f"{of}InstanceUID": f"1.2.{number}.{n}" for n, of in enumerate(["Study", "Series"], 1)}
    is_jpeg = syntax == uid.JPEGLosslessSV1
    data = as_dicom(pixels, syntax=None if is_jpeg else syntax, PatientID="Secret7", **tags)
    return save(folder / f"{number}.dcm", as_jpeg(data, folder) if is_jpeg else data)


def test_films_and_an_exam_come_back_valid_in_their_own_studies(tmp_path, mri_model):
    pacs, port = Orthanc(tmp_path / "pacs"), free_port()
    both = write_film(tmp_path, 1, film(seed=1)[0])
    hand = write_film(tmp_path, 2, crop(), BodyPartExamined="HAND")
    scanner = Scanner(np.random.default_rng(0)).exam(StudyInstanceUID="1.2.3.1")
    slices = [save(tmp_path / f"mri/{n}", data) for n, data in enumerate(scanner.export())]
    options = "--model", mri_model, "--quiet-seconds", 5
    with pacs.running(), node(tmp_path, port, pacs.address, *options) as process:
        assert dcmtk("echoscu", port)
        assert dcmtk("storescu", pacs.port, both, called="PACS")
        assert dcmtk("storescu", port, both, hand, *slices, both)
        for number, (syntax, flag) in enumerate(SYNTAXES.items(), start=10):
            assert dcmtk("storescu", port, flag, write_film(tmp_path, number, crop(), syntax))
        until(lambda: len(pacs.instances()) == 1 + 2 * (3 + len(SYNTAXES)), process)

        spooled = [dcmread(path) for path in tmp_path.glob("kneeml-review/spool/*/*.dcm")]
        assert {its.file_meta.TransferSyntaxUID for its in spooled} >= set(SYNTAXES)
        studies = call(f"{pacs.url}/studies?expand")
        sizes = {its["MainDicomTags"]["StudyInstanceUID"]: len(its["Series"]) for its in studies}
        assert (len(studies), sizes.pop("1.2.1.1"), set(sizes.values())) == (11, 3, {2})
        files = [save(tmp_path / "back" / name, pacs.file(name)) for name in pacs.instances()]
        own = [path for path in files if dcmread(path).get("Manufacturer")]
        assert [fault for path in own for fault in faults(path)] == []
        assert faults(both)  # The check can fail.

        # An archive may forward all that it gets.
        assert dcmtk("storescu", port, "-R", *own)
        assert len(list(tmp_path.glob("kneeml-review/spool/*/*.dcm"))) == len(spooled)
        second = "kneeml", "listen", "--port", str(free_port()), "--send-to", pacs.address
        assert "Another node" in run(tmp_path, *second, succeeds=False)
        process.terminate()
        assert process.wait(30) == 0
    log = (tmp_path / "node.log").read_text()
    assert (log.count("1 scored, 0 refused"), log.count("0 scored, 1 refused")) == (9, 1)
    assert not [word for word in ("Secret", "1.2.", "Traceback") if word in log]


def test_what_was_acknowledged_outlasts_a_kill_and_an_outage(tmp_path):
    pacs, port = Orthanc(tmp_path / "pacs"), free_port()
    films = [write_film(tmp_path, number, crop(number)) for number in range(1, 7)]
    with node(tmp_path, port, pacs.address):
        assert dcmtk("storescu", port, *films)
    with node(tmp_path, port, pacs.address) as process:
        until(lambda: "cannot be reached" in (tmp_path / "node.log").read_text(), process)
        assert dcmtk("storescu", port, *films)
        with pacs.running():
            until(lambda: len(pacs.instances()) >= 12, process)
            results = [dcmread(io.BytesIO(pacs.file(name))) for name in pacs.instances()]
    assert len({(its.StudyInstanceUID, its.Modality) for its in results}) == len(results) == 12


def test_with_tls_only_a_named_caller_with_a_certificate_is_heard(tmp_path):
    key, certificate = write_certificate(tmp_path)
    files = {"Certificate": certificate, "PrivateKey": key, "TrustedCertificates": certificate}
    tls = {f"DicomTls{name}": value for name, value in (files | {"Enabled": True}).items()}
    pacs, port = Orthanc(tmp_path / "pacs", **tls), free_port()
    options = ["--tls-cert", certificate, "--tls-key", key, "--tls-ca", certificate]
    options += ["--allow", "SCANNER@127.0.0.1", "--allow", "ELSEWHERE@127.0.0.2"]
    secure = "+tls", key, certificate, "+cf", certificate
    with pacs.running(), node(tmp_path, port, pacs.address, *options) as process:
        idle = socket.create_connection(("127.0.0.1", port))
        assert not dcmtk("echoscu", port, "-aet", "SCANNER")
        assert not dcmtk("echoscu", port, "-aet", "SCANNER", "+tla", "+cf", certificate)
        for title in ("STRANGER", "ELSEWHERE"):
            assert not dcmtk("echoscu", port, "-aet", title, *secure)
        assert dcmtk("storescu", port, "-aet", "SCANNER", *secure, write_film(tmp_path, 1, crop()))
        until(lambda: len(pacs.instances()) == 2, process, 60)
        with idle, socket.create_connection(("127.0.0.1", port)):
            process.terminate()
            assert process.wait(30) == 0
    assert "Traceback" not in (tmp_path / "node.log").read_text()
