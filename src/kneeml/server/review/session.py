"""One sitting at the review page: the cases and the models' answers, which all readers share."""

import shutil
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from threading import Event, Lock

from kneeml.errors import KneemlError, log_internal
from kneeml.files import replacing
from kneeml.runtime.answer import Answer
from kneeml.runtime.case import Case
from kneeml.runtime.settings import TaskName
from kneeml.server.private import close_tree
from kneeml.server.review.graders import Grader
from kneeml.server.review.records import Decision, Edges, Item, Scored
from kneeml.server.review.store import Store
from kneeml.workspace import Workspace


class NotListed(KneemlError):
    """No such case or knee was given to this page."""


class Session:
    def __init__(
        self, workspace: Workspace, store: Store, graders: Mapping[TaskName, Grader]
    ) -> None:
        self.workspace, self.store, self.graders = workspace, store, graders
        self.deciding, self._items = Lock(), store.stored_items()
        # Decoded films are large, and the page asks for the same few again.
        self._read = lru_cache(4)(lambda number, _stamp: self.item(number).read())
        self._answer = lru_cache(64)(self._predict)

    def include(self, items: Mapping[int, Item]) -> None:
        """Those that the store holds already."""
        self._items = {**self._items, **items}

    def open(self, items: Iterable[Item]) -> list[int]:
        self.include(added := self.store.add(items))
        return list(added)

    def items(self) -> dict[int, Item]:
        """A DICOM node may have added or deleted some."""
        opened = {number: item for number, item in self._items.items() if item.origin == "opened"}
        self._items = opened | self.store.stored_items()
        return self._items

    def item(self, number: int) -> Item:
        if number not in self._items:
            raise NotListed("This case is not in the worklist. Load the page again.")
        return self._items[number]

    def grader(self, number: int) -> Grader:
        return self.graders[self.item(number).task]

    def case(self, number: int) -> Case:
        case: Case = self._read(number, self.item(number).stamp())
        return case

    def scored(self, number: int) -> Scored:
        item, grader = self.item(number), self.grader(number)
        scored = self.store.scored(number, grader.model_id)
        if not scored or scored.stamp != item.stamp() or scored.answers[0].status == "error":
            scored, _ = grader.score(item)
            # While a file is away, its last answers are what ties its decisions to the case.
            if item.stamp() or number not in self.store.glances():
                self.store.save_scored(number, scored)
        return scored

    def answer(self, number: int, decision: Decision) -> Answer:
        """For one knee, as a reader has corrected it."""
        side = decision.knee if decision.task == "mri" else decision.side
        answer: Answer = self._answer(number, decision.content, side, decision.box)
        return answer

    def _predict(self, number: int, _content: str, side: str, box: Edges) -> Answer:
        options = {"side": side, "box": " ".join(map(str, box))}
        case = replace(self.case(number), options={k: v for k, v in options.items() if v})
        return self.grader(number).answer(case)[0]

    def score_all(self, stop: Event) -> None:
        """Until it is stopped, for each item as it comes."""
        seen: set[int] = set()
        while not stop.wait(0.3):
            for number in sorted(self._items.keys() - seen):
                if stop.is_set():
                    return
                seen.add(number)
                try:
                    self.scored(number)
                except Exception as error:  # The reader is told when they open it.
                    if not isinstance(error, KneemlError):
                        log_internal(error)

    def keep_received(self, number: int) -> None:
        """The DICOM node deletes its files in time, and a label is no use without its image."""
        ((name, spooled),) = (item := self.item(number)).files.items()
        with replacing(place := self.store.uploads / f"received-{number}") as draft:
            (shutil.copytree if Path(spooled).is_dir() else shutil.copy2)(spooled, draft)
            close_tree(draft)
        self.store.change(number, replace(item, origin="uploaded", files={name: str(place)}))
        self.items()

    def add_uploads(self, items: list[Item]) -> tuple[list[int], list[int]]:
        """The new cases, and the listed ones that were uploaded again."""
        glances, listed = self.store.glances(), {}
        for number, item in self.items().items():
            if number in glances and item.origin == "opened":
                listed[glances[number].content] = number
            elif item.origin == "uploaded":
                listed[glances[number].content if number in glances else item.content()] = number
        again = [listed.get(item.content()) for item in items]
        added = self.open(item for item, number in zip(items, again, strict=True) if not number)
        self._delete_files(item for item, number in zip(items, again, strict=True) if number)
        return added, [number for number in again if number]

    def remove(self, number: int) -> None:
        if (item := self.item(number)).origin != "uploaded":
            raise KneemlError("Only an uploaded case can be removed. Drop this one instead.")
        if self.store.was_labelled(item.content()):
            raise KneemlError("This case has been graded, so it is kept. Drop it instead.")
        self.store.remove(item)
        self._delete_files([item])

    def _delete_files(self, uploaded: Iterable[Item]) -> None:
        """A film can lie in an exam's folder, and is then a part of both."""
        if files := {file for item in uploaded for file in item.each_file()}:
            kept = (item for item in self.items().values() if item.origin == "uploaded")
            for file in files - {file for item in kept for file in item.each_file()}:
                file.unlink(missing_ok=True)
