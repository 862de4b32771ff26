// The page's state, and what each key and button does.

import { call, get, post, sitting } from "./api.js";
import { card, labelsText } from "./cards.js";
import { $, kneeName, make, say } from "./dom.js";
import { Stage, imagesOf } from "./stage.js";
import { showSummary, studyProgress } from "./summary.js";
import { chosen, dropped, upload } from "./upload.js";
import { Worklist } from "./worklist.js";

let study, knee, images, target = 0, queue = Promise.resolve(), moves = 0, pending = 0, failures = 0, lost = "";
// The cases that may come next, by id. Each is used once.
let ahead = new Map(), fetchingAhead;
const AHEAD_DELAY = 200;
const worklist = new Worklist((id) => move(() => open(id)));
const stage = new Stage({ boxed: (box) => decide(() => ({ box })), lined: (lines) => decide(() => ({ lines })), picked: (name) => show(name) });
const isSettled = (one) => one.settled;

// Saving and moving on happen one after another, and a failure is always said.
function inTurn(work) {
  pending++;
  document.body.ariaBusy = "true";
  queue = queue.then(work).catch((error) => say(error.message, true)).finally(() => (document.body.ariaBusy = String(--pending > 0)));
}

// Until work that may show another knee is done, it is unclear which knee a key is meant for.
function move(work) {
  moves++;
  inTurn(async () => {
    try {
      await work();
    } finally {
      moves--;
    }
  });
}

async function open(id, pick = (knees) => knees.find((one) => !isSettled(one)) ?? knees[0]) {
  const next = ($("blind").checked && (await ahead.get(id))) || (await get(`cases/${id}`));
  await enter(next, pick(next.knees).knee);
}

async function enter(next, name) {
  [study, images, knee] = [next, await imagesOf(next), null];
  show(name);
  history.replaceState(null, "", `#${next.id}`);
  // Asked for blind, a case does not count as seen.
  const fetched = (id) => get(`cases/${id}`, { blind: true }).then((one) => (imagesOf(one), one), () => null);
  const coming = [worklist.nextUnread(), worklist.beside(1)].filter(Boolean).map(({ id }) => id);
  ahead = new Map([...ahead].filter(([id]) => coming.includes(id)));
  // The server's work on them would take the processor from painting this one.
  clearTimeout(fetchingAhead);
  fetchingAhead = setTimeout(() => coming.forEach((id) => ahead.has(id) || ahead.set(id, fetched(id))), AHEAD_DELAY);
}

function show(name = knee.knee) {
  const isNew = name !== knee?.knee, { model, questions } = study;
  knee = study.knees.find((one) => one.knee === name) ?? study.knees[0];
  if (isNew) target = Math.max(0, questions.findIndex((one) => !(one.name in knee.labels)));
  $("name").textContent = study.name + (study.split ? ` (${study.split} split)` : "");
  const pressOn = (one) => (key, at) => (show(one.knee), (target = at ?? target), press(key));
  $("knees").replaceChildren(...study.knees.map((one) => card(study, one, one === knee ? target : null, pressOn(one))));
  $("knees").querySelector(".marked")?.scrollIntoView({ block: "nearest" });
  $("record").hidden = !($("record").textContent = model?.track_record ?? "");
  $("model").textContent = [
    `The reader is ${sitting.reader}.`,
    model?.id && `Model ${model.name}, id ${model.id}.`,
    model?.note.replaceAll("`", ""),
    study.task === "xray" && "KL is the Kellgren-Lawrence grade: 0 is none, 1 doubtful, 2 mild, 3 moderate and 4 severe.",
    study.dataset && `Sides, boxes and drops go to corrections/${study.dataset}.csv, and labels to the export.`,
  ].filter(Boolean).join(" ");
  $("add-knee").hidden = !study.can_add;
  $("remove").hidden = !study.can_remove;
  stage.show(study, knee, images);
  worklist.mark(study.id, study.knees.every(isSettled));
}

function tooEarly() {
  say((lost = "Your last key came before the screen had changed, and was not saved."), true);
}

// No decision moves on, so each key does the same in every mode.
function decide(changeOf) {
  if (moves) return tooEarly();
  lost = "";
  const name = knee.knee;
  say("Saving…");
  inTurn(async () => {
    const change = { content: study.content, knee: name, ...changeOf(study.knees.find((one) => one.knee === name)) };
    study = await post(`cases/${study.id}`, change).catch((error) => {
      show();
      failures++;
      throw error;
    });
    show();
    tell("Saved", name);
  });
}

function tell(verb, name) {
  const saved = study.knees.find((one) => one.knee === name);
  const held = saved ? `${kneeName(saved.side).toLowerCase()}: ${saved.dropped ? "dropped" : labelsText(study, saved.labels) || "no label yet"}` : "the added knee is gone";
  say(`${verb} ${study.name}, ${held}. ${saved?.settled ? "Enter goes on." : ""} ${lost}`.trim(), Boolean(lost));
}

async function undo() {
  const undone = await post("undo");
  ahead.clear();
  lost = "";
  await enter(undone.case, undone.knee);
  tell("Undone, so now", undone.knee);
}

// `hasFailed` is whether a save that came just before did.
async function goOn(hasFailed) {
  if (hasFailed) return;
  if (!isSettled(knee)) return say(`Give this knee ${knee.readings ? "each label that is missing" : "a grade"} with a number key first, or pass over it with →.`);
  const unread = study.knees.find((one) => !isSettled(one)), entry = worklist.nextUnread();
  if (unread) show(unread.knee);
  else if (entry) await open(entry.id);
  else say("All are done.");
}

async function step(by) {
  const beside = study.knees[study.knees.indexOf(knee) + by], entry = worklist.beside(by);
  if (beside) show(beside.knee);
  else if (entry) await open(entry.id, (knees) => knees.at(by < 0 ? -1 : 0));
}

function accept() {
  const labels = knee.answer?.labels ?? {};
  if (pending) tooEarly(); // The model may be about to answer again.
  else if (study.questions[0].name in labels) label(labels);
  else say(`${knee.hidden || !study.model ? "The model's answer is hidden" : "There is no single answer to accept"}. Give your own with a number key.`);
}

const label = (labels) => decide(() => ({ labels, dropped: false }));

function grade(number) {
  const { name, title, choices } = study.questions[target];
  if (moves) return tooEarly();
  if (number >= choices.length) return say(`${title}: labels go from 0 to ${choices.length - 1}.`, true);
  label({ [name]: number });
  target = Math.min(target + 1, study.questions.length - 1);
}

function takeBack() {
  const { name } = study.questions[target];
  decide(() => ({ labels: { [name]: null } }));
}

function markTarget(step) {
  target = (target + step + study.questions.length) % study.questions.length;
  show();
}

// Each edge moves by a fiftieth of the box's size, times its step.
function nudge(...steps) {
  if (knee.box.length) decide(({ box }) => ({ box: box.map((edge, n) => edge + (steps[n] * (box[2 + (n % 2)] - box[n % 2])) / 50) }));
}

// A square about a point at this share of the film's width.
function newBox(across) {
  const [, , width, height] = stage.active.whole, { aspect } = stage.active.image;
  const half = Math.min(width, height * aspect) / (across === 0.5 ? 2 : 5);
  return [across * width - half, height / 2 - half / aspect, across * width + half, height / 2 + half / aspect];
}

function resetBox() {
  if (!study.can_box) return;
  const box = knee.box.length || !stage.active ? [] : newBox({ R: 0.25, L: 0.75 }[knee.side] ?? 0.5);
  decide(() => ({ box }));
}

function addKnee() {
  if (!study.can_add || !stage.active) return;
  if (moves) return tooEarly();
  const side = knee.side === "L" ? "R" : "L", box = newBox(side === "L" ? 0.75 : 0.25);
  move(async () => {
    study = await post(`cases/${study.id}`, { content: study.content, knee: "added", side, box });
    show("added");
  });
}

function look(...changes) {
  stage.window(...changes);
  stage.draw();
}

const zoom = (factor) => stage.viewers.forEach((viewer) => viewer.zoom(factor));
const DECISIONS = {
  Enter: () => {
    const before = failures;
    move(() => goOn(failures !== before));
  },
  Backspace: () => move(undo),
  Delete: takeBack,
  m: accept,
  l: () => decide(() => ({ side: "L" })),
  r: () => decide(() => ({ side: "R" })),
  x: () => decide((one) => ({ dropped: !one.dropped })),
  a: addKnee,
  b: resetBox,
  w: () => knee.widths?.moved && decide(() => ({ lines: {} })),
  ...[0, 1, 2, 3, 4].map((number) => () => grade(number)),
};
const REPEATING = {
  ArrowLeft: () => move(() => step(-1)),
  ArrowRight: () => move(() => step(1)),
  ArrowUp: () => stage.active?.scroll(-1),
  ArrowDown: () => stage.active?.scroll(1),
  "Shift ArrowLeft": () => nudge(-1, 0, -1, 0),
  "Shift ArrowRight": () => nudge(1, 0, 1, 0),
  "Shift ArrowUp": () => nudge(0, -1, 0, -1),
  "Shift ArrowDown": () => nudge(0, 1, 0, 1),
  "[": () => nudge(1, 1, -1, -1),
  "]": () => nudge(-1, -1, 1, 1),
  s: () => move(() => worklist.suggested && open(worklist.suggested.id)),
  t: () => markTarget(1),
  "Shift t": () => markTarget(-1),
  v: () => stage.nextView(),
  "+": () => zoom(1.3),
  "=": () => zoom(1.3),
  "-": () => zoom(1 / 1.3),
  f: () => ((stage.showsWhole = !stage.showsWhole), stage.fit()),
  d: () => look(-0.1, 0),
  "Shift d": () => look(0.1, 0),
  c: () => look(0, 0.2),
  "Shift c": () => look(0, -0.2),
  i: () => look(0, 0, !stage.look.inverted),
  h: () => study.model && $("heat").click(),
  j: () => $("widths").click(),
};

function press(key) {
  if (study) (DECISIONS[key] ?? REPEATING[key])?.();
}

document.onkeydown = (event) => {
  const { target, repeat } = event, plain = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  const key = event.shiftKey && `Shift ${plain}` in REPEATING ? `Shift ${plain}` : plain;
  const isOwn = target.matches("select") || (key === "Enter" && target.matches("button")) || (key.includes("Arrow") && target.type === "range");
  if (isOwn || event.ctrlKey || event.metaKey || (event.altKey && key in DECISIONS) || document.querySelector("dialog[open]")) return;
  if (key === "?") $("keys").showModal();
  if (!(key in DECISIONS || key in REPEATING)) return;
  event.preventDefault();
  // A key that is held down must not grade one knee after another.
  if (!repeat || (key in REPEATING && !moves)) press(key);
};
// After a click, Enter and the arrows belong to the case again.
document.addEventListener("click", ({ detail, target }) => detail && target.matches("button, input") && target.blur());

async function reload() {
  await worklist.load();
  ahead.clear();
  const wanted = study?.id ?? Number(location.hash.slice(1));
  const entry = worklist.entries.find(({ id }) => id === wanted) ?? worklist.nextUnread() ?? worklist.entries[0];
  if (entry) return open(entry.id);
  study = null;
  for (const id of ["name", "knees", "model", "record"]) $(id).replaceChildren();
  $("add-knee").hidden = $("remove").hidden = true;
  if (sitting.mode === "alone") stage.tell("Drop films or an MRI study here: DICOM files, pictures, folders, or a zip file of a study.");
  else stage.tell(...(await studyProgress((work) => move(async () => (await work(), reload())))));
}

function add(files) {
  if (sitting.mode !== "alone") return;
  move(async () => {
    const [added, note] = await upload(await files);
    await worklist.load();
    if (added.length) await open(added[0]);
    say(note, !added.length);
  });
}

async function poll() {
  await worklist.load().catch(() => {});
  if (!study && worklist.entries.length) move(reload);
  setTimeout(poll, Math.max(2000, worklist.entries.length));
}

for (const button of document.querySelectorAll("[data-key]")) button.onclick = () => press(button.dataset.key);
for (const id of ["files", "folder"]) {
  $(`add-${id}`).onclick = () => $(id).click();
  $(id).onchange = () => (add(chosen($(id))), ($(id).value = ""));
}
for (const id of ["brightness", "contrast"]) $(id).oninput = () => ((stage.look[id] = $(id).valueAsNumber), stage.draw());
document.ondragover = (event) => (event.preventDefault(), document.body.classList.add("dragging"));
document.ondragleave = () => document.body.classList.remove("dragging");
document.ondrop = (event) => (event.preventDefault(), document.ondragleave(), add(dropped(event.dataTransfer)));
$("show-keys").onclick = () => $("keys").showModal();
$("show-summary").onclick = () => inTurn(showSummary);
$("remove").onclick = () => confirm(`Remove ${study.name}, and delete its uploaded files?`) &&
  move(async () => (await call(`cases/${study.id}`, {}, { method: "DELETE" }), reload()));
$("print").onclick = () => print();
window.onbeforeprint = () => ((stage.isPrinting = true), stage.fit());
window.onafterprint = () => ((stage.isPrinting = false), stage.fit());
$("order").onchange = () => ($("order").blur(), inTurn(() => worklist.load().then(() => worklist.draw(0))));
$("heat").onchange = () => ((localStorage.heat = stage.look.heat = $("heat").checked), study && show());
$("widths").onchange = () => ((stage.look.widths = $("widths").checked), stage.draw());
$("blind").onchange = () => (($("order").hidden = $("unblinded").hidden = $("blind").checked), move(reload));

// Every load starts blind, whatever the browser remembers.
$("blind").checked = true;
inTurn(async () => {
  const start = await get("start");
  $("reader").textContent = Object.assign(sitting, start).reader;
  document.title = `${start.reader}: kneeml review`;
  for (const element of document.querySelectorAll("[data-modes]")) element.hidden = !element.dataset.modes.includes(start.mode);
  $("heat").checked = stage.look.heat = start.heat && localStorage.heat !== "false";
  $("heat").disabled = !start.heat;
  await reload();
  if (start.mode === "alone") setTimeout(poll, 2000);
});
