// The list of cases. Only a page of it is ever drawn.

import { get } from "./api.js";
import { $, make } from "./dom.js";

const PAGE = 50;

export class Worklist {
  entries = [];
  first = 0;
  rows = new Map();

  constructor(open) {
    this.open = open;
    $("earlier").onclick = () => this.draw(this.first - PAGE);
    $("later").onclick = () => this.draw(this.first + PAGE);
  }

  async load() {
    this.entries = await get("worklist");
    if (!$("blind").checked && $("order").value === "turn") this.entries = this.byTurn();
    this.draw();
  }

  byTurn() {
    return this.entries.toSorted((a, b) => (a.turn ?? 1e9) - (b.turn ?? 1e9));
  }

  get suggested() {
    return this.byTurn().find((entry) => !entry.done && entry.turn != null && entry.id !== this.current);
  }

  get waiting() {
    return this.entries.filter((entry) => entry.state === "waiting").length;
  }

  get place() {
    return this.entries.findIndex((entry) => entry.id === this.current);
  }

  beside(step) {
    return this.entries[this.place + step];
  }

  nextUnread() {
    const isUnread = (entry) => !entry.done && entry.id !== this.current;
    return this.entries.slice(this.place + 1).find(isUnread) ?? this.entries.find(isUnread);
  }

  mark(id, done) {
    const hasMoved = id !== this.current;
    this.current = id;
    Object.assign(this.entries[this.place] ?? {}, { done });
    this.draw(hasMoved ? Math.max(0, this.place - (this.place % PAGE)) : this.first);
    const row = $("list").querySelector("[aria-current=true]"), list = $("list");
    if (hasMoved && row) list.scrollTop = row.offsetTop - list.offsetTop - list.clientHeight / 2;
  }

  draw(first = this.first) {
    const { entries, waiting, suggested } = this, done = entries.filter((entry) => entry.done).length;
    this.first = first;
    $("progress").textContent = `${done} of ${entries.length} done.` + (waiting ? ` ${waiting} wait for the model.` : "");
    // Rows are changed in place, since a new one would lose a click that has begun, and the focus.
    this.rows = new Map(entries.slice(first, first + PAGE).map((entry) => [entry.id, this.row(entry, entry === suggested)]));
    const rows = [...this.rows.values()], listed = $("list").children;
    if (rows.length !== listed.length || rows.some((row, place) => row !== listed[place])) $("list").replaceChildren(...rows);
    $("earlier").disabled = !first;
    $("later").disabled = first + PAGE >= entries.length;
    $("later").parentElement.hidden = entries.length <= PAGE;
  }

  row({ id, name, state = "", done }, isSuggested) {
    const mark = done ? "done" : isSuggested ? "label next" : state === "scored" ? "" : state;
    const row = this.rows.get(id) ?? make("li", {}, make("button", { onclick: () => (row.firstChild.blur(), this.open(id)) }, make("span", { className: "name" }, name), make("small")));
    const button = Object.assign(row.firstChild, { ariaCurrent: String(id === this.current), tabIndex: id === this.current ? 0 : -1 });
    if (button.lastChild.className !== mark) Object.assign(button.lastChild, { className: mark, textContent: mark });
    return row;
  }
}
