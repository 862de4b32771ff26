// Agreement between the reader and the model, and the export.

import { call, get, sitting } from "./api.js";
import { $, make, percent } from "./dom.js";

export async function showSummary() {
  const sections = (await get("summary")).map(section);
  $("summaries").replaceChildren(...(sections.length ? sections : ["There are no cases yet."]));
  $("summary").showModal();
}

function section({ task, model, classes, labelled, blind, left_out, agreements, drift }) {
  const outcome = make("p", { role: "status" });
  const exported = () => download(task).catch((error) => error.message).then((note) => (outcome.textContent = note));
  return make(
    "section",
    {},
    make("h2", {}, `${task === "xray" ? "Radiographs" : "MRI"}: ${sitting.reader}${model && ` and ${model}`}`),
    make("p", {}, `Knees that you have labelled: ${labelled}, of which ${blind} blind. kneeml adapt needs 30 or more blind ones.`),
    Object.entries(left_out).map(([why, count]) => make("p", { className: "note" }, `Left out ${count} ${why}.`)),
    make("button", { onclick: exported, disabled: !labelled }, "Export the labels"),
    outcome,
    drift.map((warning) => make("p", { className: "warning" }, `Among received images: ${warning}`)),
    agreements.map((one) => agreement(one, classes)),
    agreements.length > 0 && make("p", { className: "note" },
      "Kappa is agreement beyond chance, from 0 to 1, in which a far miss counts more than a near one. Seeing the model's answer raises " +
      "agreement, so only blind readings count. For a figure to publish, with its interval, give the export to kneeml evaluate."),
  );
}

function agreement({ blind, knees, same, kappa, counts }, classes) {
  const row = (head, cells, tag) => make("tr", {}, make("th", {}, head), cells.map((cell) => make(tag, {}, cell)));
  return [
    make("h3", {}, blind ? "Read blind" : "Read with the model's answer in view"),
    make("p", {}, `You agree on ${same} of ${knees} (${percent(same / knees)}).${kappa === null ? "" : ` Kappa is ${kappa.toFixed(2)}.`}`),
    make("table", {}, row("The model said", classes, "th"), counts.map((cells, label) => row(`You said ${classes[label]}`, cells, "td"))),
  ];
}

async function download(task) {
  const response = await call("export", { task }), href = URL.createObjectURL(await response.blob());
  make("a", { href, download: `${task}-labels.csv` }).click();
  return response.headers.get("X-Note");
}
