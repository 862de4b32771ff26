"""Orthanc, dcmtk and `kneeml listen`, on loopback."""

import json
import subprocess
from contextlib import contextmanager

from pydicom import dcmread

from tests.end_to_end.shell import DIRECT, call, free_port, program, run, started, until
from tests.helpers import save


class Orthanc:
    def __init__(self, folder, **settings):
        self.folder, self.port, http = folder, free_port(), free_port()
        self.url, self.address = f"http://127.0.0.1:{http}", f"PACS@127.0.0.1:{self.port}"
        ports = {"HttpPort": http, "DicomPort": self.port, "DicomAet": "PACS"}
        # It can only bind to every address, so it is told to serve this machine alone.
        closed = dict.fromkeys(["DicomAlwaysAllowStore", "DicomAlwaysAllowEcho"], False)
        callers = {title: [title, "127.0.0.1", 1] for title in ("KNEEML", "STORESCU")}
        closed |= {"DicomModalities": callers, "DicomCheckModalityHost": True}
        closed |= {"RemoteAccessAllowed": False}
        save(folder / "orthanc.json", json.dumps(ports | closed | settings))

    @contextmanager
    def running(self):
        command = program("Orthanc", "/usr/sbin"), "orthanc.json"
        with started(self.folder, *command, output=subprocess.DEVNULL) as process:
            until(lambda: call(f"{self.url}/system"), process, pause=0.1)
            yield process
            process.terminate()
            process.wait(30)

    def instances(self):
        return call(f"{self.url}/instances")

    def file(self, instance):
        with DIRECT.open(f"{self.url}/instances/{instance}/file") as response:
            return response.read()


@contextmanager
def node(folder, port, archive, *options):
    """Its output is added to node.log."""
    command = ["kneeml", "listen", "--port", port, "--send-to", archive, *options]
    with (log := folder / "node.log").open("a") as file:
        before = log.read_text().count("Ctrl+C")
        with started(folder, *command, output=file) as process:
            until(lambda: log.read_text().count("Ctrl+C") > before, process, pause=0.1)
            yield process


def dcmtk(name, port, *words, called="KNEEML"):
    """Whether it succeeded. pynetdicom installs programs of the same names."""
    options = [word for word in words if isinstance(word, str)]
    files = [word for word in words if not isinstance(word, str)]
    command = [program(name, "/usr/bin"), "-aec", called, *options, "127.0.0.1", str(port), *files]
    return not subprocess.run(command, capture_output=True).returncode


def faults(path):
    """The checkers quote names in the file's own character set."""
    options = {"capture_output": True, "encoding": "latin-1"}
    dump = subprocess.run([program("dciodvfy"), path], **options)
    lines = (dump.stdout + dump.stderr).splitlines()
    if dcmread(path).Modality == "SR":
        dump = subprocess.run([program("dsrdump"), path], check=True, **options)
        lines += dump.stderr.splitlines()
    return [line for line in lines if line.startswith(("Error", "E:", "F:", "Abort"))]


def write_certificate(folder):
    """A key, and a certificate that is its own authority."""
    key, certificate = str(folder / "key.pem"), str(folder / "certificate.pem")
    made = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    run(folder, program("openssl"), *made.split(), "-keyout", key, "-out", certificate)
    return key, certificate
