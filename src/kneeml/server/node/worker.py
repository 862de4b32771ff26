"""From a job in the spool to its two results, and to the review page's list."""

import hashlib
import sqlite3
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from kneeml.errors import LOG, Refusal, log_internal
from kneeml.evaluation.drift import MIN_CASES, image_statistics
from kneeml.runtime.answer import Answer
from kneeml.runtime.imaging.dicom import open_dicom, value
from kneeml.runtime.mri.exams import STUDY
from kneeml.runtime.settings import TaskName
from kneeml.server.node.capture import Pictures, draw_pictures, write_capture
from kneeml.server.node.report import write_report
from kneeml.server.node.results import Subject, into_study
from kneeml.server.node.spool import Job, Spool
from kneeml.server.review.graders import Grader
from kneeml.server.review.records import Item, Scored
from kneeml.server.review.store import Store

MAX_TRIES = 5
FAILED = f"kneeml failed on it {MAX_TRIES} times, though it may be sound"
REPLACES = "this replaces an earlier result, since more or other images came"
SAME_UIDS = "another image came under the same UIDs; if this one corrects it, disregard its result"
TWO_PATIENTS = "images with these UIDs also came under another patient; check whose knee this is"
AT_ODDS = "the images differ in the patient's name, birth date or sex; this follows most of them"
OTHER_KIND = "it is neither a radiograph nor MRI, by its DICOM modality"


class Worker:
    def __init__(self, spool: Spool, store: Store, graders: Mapping[TaskName, Grader]) -> None:
        self._spool, self._store, self._graders = spool, store, graders
        self._unjudged = dict.fromkeys(graders, 0)

    def work(self) -> bool:
        """Whether there was a job."""
        if (job := self._spool.take()) is None:
            return False
        try:
            self._answer(job)
        except Exception as error:  # One job must not stop the node.
            is_local = isinstance(error, OSError | MemoryError | sqlite3.OperationalError)
            if job.tries >= MAX_TRIES and not is_local:
                LOG.warning("Job %d: %s. No result can be written.", job.id, log_internal(error))
                self._spool.finish(job, job.outcome, [], refused=True)
            else:
                LOG.warning("Job %d: %s. It is tried again.", job.id, log_internal(error))
                self._spool.postpone(job, counts=not is_local)
        return True

    def expire(self, seconds: float) -> None:
        for job in self._spool.expire(seconds):
            self._store.remove(self._item(job))

    def _answer(self, job: Job) -> None:
        item = self._item(job)
        grader = self._graders[item.task]
        cause = OTHER_KIND if job.kind == "other" else FAILED if job.tries >= MAX_TRIES else ""
        scored, case = Scored("", "", [grader.refuse(cause)]), None
        if not cause:
            scored, case = grader.score(item)
        if any(answer.status == "error" for answer in scored.answers):
            LOG.warning("Job %d: %s. It is tried again.", job.id, scored.answers[0].reason)
            return self._spool.postpone(job)
        if job.kind == "mri" and not job.tries and any(map(_lacks_a_view, scored.answers)):
            return self._spool.wait_for_more(job)
        paths = sorted(self._spool.place(job).glob("*.dcm"))
        headers = [open_dicom(path, pixels=False) for path in paths]
        subjects = Counter(map(Subject.of, headers))
        subject, pictures = subjects.most_common(1)[0][0], draw_pictures(scored, case)
        outcome = _outcome(job, subject, scored.answers, pictures)
        earlier = self._spool.earlier(job)
        # A late or repacked image that changes nothing makes no second result.
        is_repeat = earlier is not None and earlier.outcome == outcome
        notes = {
            TWO_PATIENTS: self._spool.has_other_patient(job),
            AT_ODDS: len({subject.patient() for subject in subjects}) > 1,
        }
        if earlier and not is_repeat:
            notes |= self._supersede(earlier, job)
        is_listed = is_repeat and not job.outcome
        if not cause and not is_listed:
            self._pass_on(job, item, scored, grader)
        warnings = [note for note, holds in notes.items() if holds]
        answers = [replace(a, warnings=(*a.warnings, *warnings)) for a in scored.answers]
        # A correction that is taken back has its first outcome again, and needs new UIDs too.
        seed = f"{outcome} {job.id} {job.images}" if earlier else outcome
        files = []
        if not is_repeat:
            report = write_report(answers, grader, headers, seed)
            capture = write_capture(answers, pictures, grader, headers[0], seed)
            files = [into_study(report, subject), into_study(capture, subject)]
        refused = sum(not answer.prediction for answer in answers)
        if self._spool.finish(job, outcome, files, refused == len(answers)):
            LOG.warning("Job %d: %d scored, %d refused.", job.id, len(answers) - refused, refused)
            for warning in warnings if files else []:
                LOG.warning("Job %d: %s.", job.id, warning)
        return None

    def _supersede(self, earlier: Job, job: Job) -> dict[str, bool]:
        """What the new result says of the earlier one. One exposure is listed for review once."""
        if earlier.id == job.id or job.kind != "xray":
            return {REPLACES: earlier.id == job.id}
        is_same = self._pixels(earlier) == self._pixels(job)
        if is_same:
            self._store.remove(self._item(earlier))
        return {REPLACES: is_same, SAME_UIDS: not is_same}

    def _pixels(self, film: Job) -> object:
        with suppress(Refusal):
            return value(open_dicom(Path(self._item(film).files["image"])), "PixelData")
        return None

    def _item(self, job: Job) -> Item:
        place = self._spool.place(job)
        name = f"Job {job.id}, received {datetime.fromtimestamp(job.received):%Y-%m-%d %H:%M}"
        if job.kind == "xray":
            return Item("xray", name, {"image": str(place / f"{job.key}.dcm")}, "received")
        return Item("mri", name, {STUDY: str(place)}, "received")

    def _pass_on(self, job: Job, item: Item, scored: Scored, grader: Grader) -> None:
        """To the review page and the drift check."""
        (number,) = self._store.add([item])
        self._store.save_scored(number, scored)
        for answer in scored.answers:
            if answer.array is not None and answer.probability is not None:
                traits = image_statistics(answer.array) | {"probability": answer.probability}
                self._store.note_arrival(f"{job.uids} {answer.side}", grader.model_id, traits)
                self._unjudged[item.task] += 1
        if self._unjudged[item.task] >= MIN_CASES:
            self._unjudged[item.task] = 0
            for warning in grader.drift(self._store):
                LOG.warning("%s", warning)


def _lacks_a_view(answer: Answer) -> bool:
    """Told by the view's zeros, since an older package's warnings have no codes."""
    return answer.array is not None and not all(view.any() for view in answer.array)


def _outcome(job: Job, subject: Subject, answers: Sequence[Answer], pictures: Pictures) -> str:
    """A hash of all that a result says and shows, and of whom."""
    calls = [
        (a.model_id, a.side, a.box, a.probabilities, a.confident, a.reason, a.warnings)
        for a in answers
    ]
    parts = [ascii([job.uids, subject, calls]).encode(), *(p.tobytes() for p in pictures)]
    return hashlib.sha256(b"".join(parts)).hexdigest()[:32]
