// What the export holds, the link to its agreement, and how far a study's readers have come.

import { call, get, post, sitting } from "./api.js";
import { $, make } from "./dom.js";

export async function showSummary() {
  const sections = (await get("summary")).map(section);
  $("summaries").replaceChildren(...(sections.length ? sections : ["There are no cases yet."]));
  $("summary").showModal();
}

function section({ task, model, labelled, notes, drift }) {
  const outcome = make("p", { role: "status" });
  const exported = () => download(task).catch((error) => error.message).then((note) => (outcome.textContent = note));
  return make(
    "section",
    {},
    make("h2", {}, `${task === "xray" ? "Radiographs" : "MRI"}: ${sitting.mode === "alone" ? sitting.reader : "the readers"}${model && ` and ${model}`}`),
    notes.map((note) => make("p", {}, note)),
    sitting.mode === "alone" && make("p", { className: "note" }, "kneeml adapt needs 30 or more blind ones."),
    make("div", { className: "row" },
      make("button", { onclick: exported, disabled: !labelled }, "Export the labels"),
      labelled > 0 && make("a", { href: `api/agreement?task=${task}`, target: "_blank" }, "Open the agreement")),
    outcome,
    drift.map((warning) => make("p", { className: "warning" }, `Among received images: ${warning}`)),
  );
}

async function download(task) {
  const response = await call("export", { task }), href = URL.createObjectURL(await response.blob());
  make("a", { href, download: `${task}-labels.csv` }).click();
  return response.headers.get("X-Note");
}

// What the consensus link shows in place of a case. `act` is given the work of its buttons.
export async function studyProgress(act) {
  const { readers, open } = await get("progress"), unread = readers.reduce((sum, { done, of }) => sum + of - done, 0);
  if (!open) return ["The readers differ on no case. Agreement and export is above."];
  const warning = `${unread ? `Readings that are still missing: ${unread}. ` : ""}No reader can add or change a grade once the reading is closed, and it cannot be opened again.`;
  return [
    make("h2", {}, unread ? "The reading is under way" : "Every reader has finished"),
    make("table", {}, readers.map(({ name, done, of }) =>
      make("tr", {}, make("th", {}, name), make("td", {}, make("progress", { value: done, max: of })), make("td", {}, `${done} of ${of}`)))),
    make("p", {}, "No grade is shown here until you close the reading, so that no reader is swayed by another."),
    make("div", { className: "row" },
      make("button", { onclick: () => act(() => {}) }, "Refresh"),
      make("button", { onclick: () => confirm(warning) && act(() => post("close")) }, "Close the reading")),
  ];
}
