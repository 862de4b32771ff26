// The page's state, and what each key and button does.

import { get, post, sitting } from "./api.js";
import { card } from "./cards.js";
import { $, kneeName, make, say } from "./dom.js";
import { Stage, imagesOf } from "./stage.js";
import { showSummary } from "./summary.js";
import { chosen, dropped, upload } from "./upload.js";
import { Worklist } from "./worklist.js";

let study, knee, images, queue = Promise.resolve(), moves = 0, pending = 0, lost = "";
const undos = [];
const worklist = new Worklist((id) => move(() => open(id)));
const stage = new Stage({ boxed: (box) => decide(() => ({ box })), lined: (lines) => decide(() => ({ lines })), picked: (name) => show(name) });
const isSettled = (one) => one.dropped || one.label !== null;

// Saving and moving on happen one after another, and a failure is always said.
function inTurn(work) {
  pending++;
  queue = queue.then(work).catch((error) => say(error.message, true)).finally(() => pending--);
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
  const next = await get(`cases/${id}`);
  [study, images] = [next, await imagesOf(next)];
  show(pick(study.knees).knee);
  history.replaceState(null, "", `#${id}`);
  for (const entry of new Set([worklist.nextUnread(), worklist.beside(1)])) {
    // Asked for blind, a case does not count as seen.
    if (entry) get(`cases/${entry.id}`, { blind: true }).then(imagesOf, () => {});
  }
}

function show(name = knee.knee) {
  knee = study.knees.find((one) => one.knee === name) ?? study.knees[0];
  $("name").textContent = study.name;
  $("knees").replaceChildren(...study.knees.map((one) => card(study, one, one === knee, (key) => (show(one.knee), press(key)))));
  $("model").textContent = [
    `The reader is ${sitting.reader}.`,
    study.model.id && `Model ${study.model.name}, id ${study.model.id}.`,
    study.confidence_note.replaceAll("`", ""),
    study.task === "xray" && "KL is the Kellgren-Lawrence grade: 0 is none, 1 doubtful, 2 mild, 3 moderate and 4 severe.",
    study.dataset && `Sides, boxes and drops go to corrections/${study.dataset}.csv, and labels to the export.`,
  ].filter(Boolean).join(" ");
  $("add-knee").hidden = !study.can_add;
  stage.show(study, knee, images);
  worklist.mark(study.id, study.knees.every(isSettled));
}

function tooEarly() {
  say((lost = "Your last key came before the screen had changed, and was not saved."), true);
}

// No decision moves on, so each key does the same whether or not the reader is blind.
function decide(changeOf) {
  if (moves) return tooEarly();
  lost = "";
  const name = knee.knee;
  inTurn(async () => {
    const { id, content } = study, before = study.knees.find((one) => one.knee === name), change = changeOf(before);
    await save(id, { content, knee: name, ...change }, "Saved");
    // An empty box, or no lines, stands for the model's.
    const earlier = { ...before, box: before.corrected ? before.box : [], lines: before.widths?.moved ? before.widths.lines : {} };
    undos.push([id, { content, knee: name, ...Object.fromEntries(Object.keys(change).map((key) => [key, earlier[key]])) }]);
  });
}

async function save(id, change, verb) {
  study = await post(`cases/${id}`, change).catch((error) => {
    show();
    throw error;
  });
  const saved = study.knees.find((one) => one.knee === change.knee), held = saved.dropped ? "dropped" : (study.choices[saved.label] ?? "no label yet");
  say(`${verb} ${study.name}, ${kneeName(saved.side).toLowerCase()}: ${held}. ${isSettled(saved) ? "Enter goes on." : ""} ${lost}`.trim(), Boolean(lost));
  show();
}

async function undo() {
  if (!undos.length) return say("There is nothing to undo. Delete takes this knee's grade back.");
  const [id, change] = undos.pop();
  if (id !== study.id) await open(id);
  show(change.knee);
  await save(id, change, "Undone, so now");
}

async function goOn() {
  if (!isSettled(knee)) return say("Give this knee a grade with a number key first, or pass over it with →.");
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
  const label = knee.answer?.label;
  if (pending) tooEarly(); // The model may be about to answer again.
  else if (label == null) say(`${knee.hidden ? "The model's answer is hidden" : "There is no single answer to accept"}. Give your own with a number key.`);
  else grade(label);
}

const grade = (label) => decide((one) => ({ label, ...(one.dropped && { dropped: false }) }));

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
  Enter: () => move(goOn),
  Backspace: () => move(undo),
  Delete: () => decide(() => ({ label: null })),
  m: accept,
  l: () => decide(() => ({ side: "L" })),
  r: () => decide(() => ({ side: "R" })),
  x: () => decide((one) => ({ dropped: !one.dropped })),
  a: addKnee,
  b: resetBox,
  w: () => knee.widths?.moved && decide(() => ({ lines: {} })),
  ...[0, 1, 2, 3, 4].map((label) => () => grade(label)),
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
  h: () => $("heat").click(),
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
document.onclick = ({ detail, target }) => detail && target.matches("button, input") && target.blur();

async function reload() {
  await worklist.load();
  const wanted = study?.id ?? Number(location.hash.slice(1));
  const entry = worklist.entries.find(({ id }) => id === wanted) ?? worklist.nextUnread() ?? worklist.entries[0];
  if (entry) await open(entry.id);
}

function add(files) {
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
  $("reader").textContent = sitting.reader = start.reader;
  $("heat").checked = stage.look.heat = start.heat && localStorage.heat !== "false";
  $("heat").disabled = !start.heat;
  await reload();
  setTimeout(poll, 2000);
});
