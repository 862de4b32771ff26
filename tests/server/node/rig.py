"""A node without its threads."""

import io

import highdicom as hd
from pydicom import dcmread

from kneeml.server.node.results import patient_in
from kneeml.server.node.spool import Spool
from kneeml.server.node.worker import Worker
from kneeml.server.review.graders import load_graders
from kneeml.server.review.store import Store
from kneeml.workspace import Workspace
from tests.films import as_dicom
from tests.server.tiny import tiny_model

UIDS = {"StudyInstanceUID": "1.2.3", "SeriesInstanceUID": "1.2.4", "SOPInstanceUID": "1.2.5"}


class Node:
    def __init__(self, folder, *models, quiet=0):
        self.store, self.spool = Store(folder), Spool(folder, quiet)
        self.graders = load_graders(Workspace(folder), list(map(str, [tiny_model(), *models])))
        self.worker = Worker(self.spool, self.store, self.graders)
        self.spool.resume()

    def receive(self, kind, instance, data):
        patient = patient_in(dcmread(io.BytesIO(data)))
        return self.spool.receive(kind, "1.2.3", instance, data, patient)

    def film(self, pixels, instance="1.2.5", **tags):
        return self.receive("xray", instance, as_dicom(pixels, **UIDS | tags))

    def exam(self, scanner, **tags):
        """Each slice has the same UID each time."""
        for number, image in enumerate(scanner.images):
            image |= {"StudyInstanceUID": "1.2.3", "SOPInstanceUID": f"1.2.5.{number}"} | tags
        for data in scanner.export():
            self.receive("mri", dcmread(io.BytesIO(data)).SOPInstanceUID, data)

    def work(self):
        while self.worker.work():
            pass

    def results(self):
        self.work()
        for result in (results := self.spool.unsent(1000)):
            self.spool.sent(result)
        return [dcmread(io.BytesIO(result.data)) for result in results]


def groups(report):
    content = hd.sr.EnhancedSR.from_dataset(report).content
    return content.get_planar_roi_measurement_groups() + content.get_image_measurement_groups()


def calls(group):
    return [evaluation.value.meaning for evaluation in group.get_qualitative_evaluations()]
