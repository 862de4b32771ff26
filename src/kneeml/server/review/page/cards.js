// A card for each knee: the model's answer, and the reader's.

import { kneeName, make, percent, sentence } from "./dom.js";

const line = (className, text) => make("p", { className }, text);

// `press` does for this knee what a key does for the current one, at the target with this number.
export function card(study, knee, marked, press) {
  // The second half of a double click would land on the next knee.
  const button = (text, key, { pressed, disabled = false, target } = {}) =>
    make("button", { ariaPressed: pressed === undefined ? null : String(pressed), disabled, onclick: (event) => event.detail > 1 || press(key, target) }, text);
  const isAlone = Boolean(study.model), canAccept = study.questions[0].name in (knee.answer?.labels ?? {}) && !knee.settled;
  return make(
    "article",
    { ariaCurrent: String(marked !== null), onclick: (event) => event.target.tagName === "BUTTON" || press() },
    make("h3", {}, kneeName(knee.side)),
    modelAnswer(study, knee),
    knee.widths?.sentences.map((text) => line("note", text)),
    knee.widths?.moved && make("p", { className: "note" }, "You have moved the lines. ", button("Reset lines", "w")),
    knee.reason && line("refused", `Refused: ${knee.reason}.`),
    study.can_box && !knee.box.length &&
      line("note", "If it is a frontal knee, add a box around it. Without one, no model can learn from your grade. If it is none, drop it."),
    knee.warnings.map((warning) => line("warning", sentence(warning))),
    Object.entries(knee.details).filter(([key]) => key.includes("used"))
      .map(([key, text]) => line("note", sentence(`${key.replace("used_", "").replace("_", " ")}: ${text}`))),
    knee.readings && sideBySide(study, knee),
    knee.moves_other_to && line("warning", `The readers gave this side to the other knee, which they agree on. So that one now counts as the ${kneeName(knee.moves_other_to).toLowerCase()}.`),
    decision(study, knee),
    study.questions.map(({ name, title, choices }, target) => make(
      "fieldset",
      { className: target === marked && study.questions.length > 1 ? "marked" : "" },
      make("legend", {}, title),
      make("div", { className: "row" }, choices.map((text, label) => button(text.replace("OARSI-", ""), String(label), { pressed: label === knee.labels[name], target }))),
    )),
    make(
      "div",
      { className: "row" },
      isAlone && button("Accept", "m", { disabled: !canAccept }),
      ["R", "L"].map((side) => button(side, side.toLowerCase(), { pressed: side === knee.side })),
      study.can_box && button(knee.box.length ? "Reset box" : "Add box", "b"),
      button("Drop", "x", { pressed: knee.dropped }),
    ),
  );
}

// Such as "KL-2", or "ACL tear, Meniscus intact".
export function labelsText({ questions }, labels) {
  const given = questions.filter(({ name }) => name in labels);
  return given.map(({ name, title, choices }) => `${name === "grade" ? "" : `${title} `}${choices[labels[name]]}`).join(", ");
}

function sideBySide({ questions }, { readings, differences }) {
  const row = (name, title, cellOf) => make("tr", { className: differences.includes(name) ? "warning" : "" },
    make("th", {}, title), readings.map((one) => make("td", {}, cellOf(one) || "–")));
  return make("div", { className: "readings" }, make(
    "table",
    {},
    make("tr", {}, make("td"), readings.map(({ reader, kind }) => make("th", {}, kind === "repeat" ? `${reader}, again` : reader))),
    questions.map(({ name, title, choices }) => row(name, title, ({ labels, dropped }) => !dropped && choices[labels[name]])),
    row("side", "Side", ({ side }) => side),
    differences.includes("use") && row("use", "Use it", ({ dropped }) => (dropped ? "no" : "yes")),
  ), differences.includes("use") && !readings.some(({ dropped }) => dropped) && line("warning", "Not every reader saw a knee here."));
}

function modelAnswer(study, { answer, hidden, seen }) {
  if (!answer) return hidden && line("note", `The model's answer is hidden${seen ? ", but you have seen it, so a new grade is not blind" : ` until you give yours${study.questions.length > 1 ? " for every target" : ""}`}.`);
  const bars = Object.entries(answer.probabilities).map(([name, chance]) => {
    const bar = make("i");
    bar.style.width = percent(chance);
    return [make("span", {}, name), bar, make("span", {}, percent(chance))];
  });
  const [, positive] = Object.keys(answer.probabilities);
  const weights = Object.entries(answer.outputs).filter(([key]) => key.startsWith("weight_"));
  return [
    make("p", {}, study.task === "mri" ? `Model, ${answer.title}: ` : "Model: ", make("strong", {}, answer.prediction),
      answer.confident && ", confident"),
    make("div", { className: "bars" }, bars),
    answer.threshold !== null && line("note", `It calls ${positive} once the probability of ${positive} is ${percent(answer.threshold)}.`),
    answer.threshold === null && answer.probabilities[answer.prediction] < Math.max(...Object.values(answer.probabilities)) &&
      line("note", "It gives the median grade, which is not always the longest bar."),
    answer.also.map(({ title, prediction, of, probability, threshold }) =>
      line("", sentence(`${title}: ${prediction}. The probability of ${of} is ${percent(probability)}${threshold === null ? "" : `, against a threshold of ${percent(threshold)}`}`))),
    weights.length > 1 && line("note", `Weights: ${weights.map(([key, share]) => `${key.slice(7)} ${percent(share)}`).join(", ")}.`),
  ];
}

function decision(study, knee) {
  const given = labelsText(study, knee.labels), blind = labelsText(study, knee.blind_labels), held = knee.dropped ? "dropped" : given;
  const when = knee.time && make("span", { className: "note" }, ` ${new Date(knee.time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" })}`);
  const isGraded = given && !knee.dropped, isRevised = isGraded && blind && blind !== given;
  const how = isGraded && !isRevised && knee.time && (blind ? ", blind" : ", not blind");
  const [who, notYet] = knee.readings ? ["Consensus: ", "not yet decided"] : ["Reader: ", "not yet read"];
  return [
    make("p", {}, who, held && (knee.settled || !knee.readings) ? [make("strong", { className: "done" }, held), how, when] : notYet),
    isRevised && line("note", `Your blind reading, ${blind}, stays the label. The export gives ${held} beside it.`),
    knee.corrected && line("note", `The side or the box was corrected${study.model && study.task === "xray" ? ", and the model answered again" : ""}.`),
  ];
}
