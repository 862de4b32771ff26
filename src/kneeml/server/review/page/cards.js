// A card for each knee: the model's answer, and the reader's.

import { kneeName, make, percent, sentence } from "./dom.js";

const line = (className, text) => make("p", { className }, text);

// `press` does for this knee what a key does for the current one.
export function card(study, knee, isCurrent, press) {
  // The second half of a double click would land on the next knee.
  const button = (text, key, pressed, disabled = false) =>
    make("button", { ariaPressed: pressed === undefined ? null : String(pressed), disabled, onclick: (event) => event.detail > 1 || press(key) }, text);
  const isFilm = study.task === "xray", canAccept = knee.answer?.label != null && knee.label === null && !knee.dropped;
  return make(
    "article",
    { ariaCurrent: String(isCurrent), onclick: (event) => event.target.tagName === "BUTTON" || press() },
    make("h3", {}, kneeName(knee.side)),
    modelAnswer(study, knee),
    knee.widths?.sentences.map((text) => line("note", text)),
    knee.widths?.moved && make("p", { className: "note" }, "You have moved the lines. ", button("Reset lines", "w")),
    knee.reason && line("refused", `Refused: ${knee.reason}.`),
    knee.reason && isFilm && !knee.box.length &&
      line("note", "If it is a frontal knee, add a box around it. Without one, no model can learn from your grade."),
    knee.warnings.map((warning) => line("warning", sentence(warning))),
    Object.entries(knee.details).filter(([key]) => key.includes("used"))
      .map(([key, text]) => line("note", sentence(`${key.replace("used_", "").replace("_", " ")}: ${text}`))),
    decision(study, knee),
    make("div", { className: "row" }, study.choices.map((name, label) => button(name, String(label), label === knee.label))),
    make(
      "div",
      { className: "row" },
      button("Accept", "m", undefined, !canAccept),
      isFilm && ["R", "L"].map((side) => button(side, side.toLowerCase(), side === knee.side)),
      isFilm && button(knee.box.length ? "Reset box" : "Add box", "b"),
      button("Drop", "x", knee.dropped),
    ),
  );
}

function modelAnswer(study, { answer, hidden, seen }) {
  if (!answer) return hidden && line("note", `The model's answer is hidden${seen ? ", but you have seen it, so a new grade is not blind" : " until you give yours"}.`);
  const bars = Object.entries(answer.probabilities).map(([name, chance]) => {
    const bar = make("i");
    bar.style.width = percent(chance);
    return [make("span", {}, name), bar, make("span", {}, percent(chance))];
  });
  const [, positive] = Object.keys(answer.probabilities);
  const weights = Object.entries(answer.outputs).filter(([key]) => key.startsWith("weight_"));
  return [
    make("p", {}, study.task === "mri" ? `Model, ${study.model.label}: ` : "Model: ", make("strong", {}, answer.prediction),
      answer.confident && ", confident"),
    make("div", { className: "bars" }, bars),
    answer.threshold !== null && line("note", `It calls ${positive} once the probability of ${positive} is ${percent(answer.threshold)}.`),
    answer.threshold === null && answer.probabilities[answer.prediction] < Math.max(...Object.values(answer.probabilities)) &&
      line("note", "It gives the median grade, which is not always the longest bar."),
    Object.entries(answer.also).map(([label, { prediction, of, probability, threshold }]) =>
      line("", sentence(`${label}: ${prediction}. The probability of ${of} is ${percent(probability)}${threshold === null ? "" : `, against a threshold of ${percent(threshold)}`}`))),
    weights.length > 1 && line("note", `Weights: ${weights.map(([key, share]) => `${key.slice(7)} ${percent(share)}`).join(", ")}.`),
  ];
}

function decision(study, knee) {
  const held = knee.dropped ? "dropped" : study.choices[knee.label];
  const when = knee.time && make("span", { className: "note" }, ` ${new Date(knee.time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" })}`);
  const isGraded = knee.label !== null && !knee.dropped, isRevised = isGraded && knee.blind_label !== null && knee.blind_label !== knee.label;
  const how = isGraded && !isRevised && (knee.blind_label === null ? ", not blind" : ", blind");
  return [
    make("p", {}, "Reader: ", held ? [make("strong", { className: "done" }, held), how, when] : "not yet read"),
    isRevised && line("note", `Your blind reading, ${study.choices[knee.blind_label]}, stays the label. The export gives ${held} beside it.`),
    knee.corrected && line("note", "The side or the box was corrected, and the model answered again."),
  ];
}
