// The list of cases. Only a page of it is ever drawn.

import { get } from "./api.js";
import { $, make } from "./dom.js";

const PAGE = 50;

export class Worklist {
  entries = [];
  first = 0;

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
    return this.byTurn().find((entry) => !entry.done && entry.turn !== null && entry.id !== this.current);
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
    $("list").replaceChildren(...entries.slice(first, first + PAGE).map((entry) => this.row(entry, entry === suggested)));
    $("earlier").disabled = !first;
    $("later").disabled = first + PAGE >= entries.length;
    $("later").parentElement.hidden = entries.length <= PAGE;
  }

  row({ id, name, state, done }, isSuggested) {
    const mark = done ? "done" : isSuggested ? "label next" : state === "scored" ? "" : state;
    const properties = { ariaCurrent: String(id === this.current), onclick: () => this.open(id), tabIndex: id === this.current ? 0 : -1 };
    return make("li", {}, make("button", properties, make("span", { className: "name" }, name), make("small", { className: mark }, mark)));
  }
}
