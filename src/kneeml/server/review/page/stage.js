// The images of the case that is open.

import { planes } from "./api.js";
import { $, say, sentence } from "./dom.js";
import { reduced } from "./pixels.js";
import { Viewer } from "./viewer.js";

const KEPT = 4, HEAT_DELAY = 250;
const fetched = new Map(), prompt = $("empty");

// A case's images, or why there are none. The last few are kept.
export function imagesOf({ id, content }) {
  const key = `${id} ${content}`, loading = fetched.get(key) ?? planes(`cases/${id}/images`).then(prepared, failed);
  function failed(error) {
    fetched.delete(key);
    return sentence(error.message);
  }
  fetched.delete(key);
  fetched.set(key, loading);
  if (fetched.size > KEPT) fetched.delete(fetched.keys().next().value);
  return loading;
}

function prepared(images) {
  for (const image of images) if (image.shape[1] > 2000) reduced(image, 0, 1);
  return images;
}

// Where the lines usually lie in a knee's box.
function usualLines({ box: [x1, y1, x2, y2], side }) {
  const at = (across, down) => [x1 + (side === "L" ? 1 - across : across) * (x2 - x1), y1 + down * (y2 - y1)];
  return { medial: [at(0.77, 0.57), at(0.77, 0.62)], lateral: [at(0.22, 0.57), at(0.22, 0.62)], tibia: [at(0.9, 0.66), at(0.1, 0.66)] };
}

export class Stage {
  look = { brightness: 0, contrast: 0, inverted: false, heat: true, widths: true };
  viewers = [];
  // By case, knee and view, so that an exam comes back, and is printed, as it was read.
  slices = new Map();
  showsWhole = false;
  isPrinting = false;

  constructor(on) {
    this.on = { ...on, touched: (viewer) => this.activate(viewer), windowed: (...steps) => this.window(...steps) };
    new ResizeObserver(() => this.fit()).observe($("views"));
  }

  show(study, knee, images) {
    const key = [study.id, study.content, knee.knee, typeof images].join(), isNew = key !== this.key;
    Object.assign(this, { key, knee });
    if (isNew) {
      const views = typeof images === "string" ? [] : images.filter((one) => !one.knee || !knee.knee || one.knee === knee.knee);
      if (study.id !== this.id) this.window(-this.look.brightness, -this.look.contrast, false);
      this.id = study.id;
      for (const viewer of this.viewers) this.slices.set(viewer.key, viewer.slice);
      this.viewers = views.map((image) => {
        const ofView = `${key} ${image.view}`;
        return Object.assign(new Viewer(image, this.look, this.on, this.slices.get(ofView)), { key: ofView });
      });
      prompt.textContent = views.length ? "" : typeof images === "string" ? images : "There is no image of this knee.";
      $("views").replaceChildren(...(views.length ? this.viewers.map((viewer) => viewer.element) : [prompt]));
      this.activate(this.viewers[0]);
    }
    const drawn = this.overlays();
    for (const viewer of this.viewers) {
      viewer.boxes = study.knees.filter((one) => one.box.length)
        .map((one) => ({ knee: one.knee, box: [...one.box], text: one.side, active: one === knee }));
      viewer.widths = knee.widths && { ...structuredClone(knee.widths), offered: usualLines(knee) };
    }
    this.askForHeat(study, knee);
    if (isNew) this.fit();
    else if (drawn !== this.overlays()) this.draw();
  }

  // A grade alone changes none of them, and painting a film again would hold up the next case.
  overlays() {
    return JSON.stringify(this.viewers.map(({ boxes, widths, heat }) => [boxes, widths, Boolean(heat)]));
  }

  // In place of a case.
  tell(...children) {
    Object.assign(this, { key: null, heatKey: null, viewers: [], active: null });
    prompt.replaceChildren(...children);
    $("views").replaceChildren(prompt);
  }

  // It waits a little, so that a reader who pages on does not queue work.
  askForHeat(study, knee) {
    const key = [this.key, knee.side, knee.box, Boolean(knee.answer), this.look.heat].join();
    if (key === this.heatKey) return;
    this.heatKey = key;
    for (const viewer of this.viewers) viewer.heat = null;
    delete $("views").dataset.heat;
    if (($("heating").hidden = !knee.answer || !this.look.heat)) return;
    setTimeout(async () => {
      if (key !== this.heatKey) return;
      const maps = await planes(`cases/${study.id}/heat`, { knee: knee.knee }).catch((error) => key === this.heatKey && say(error.message, true));
      if (key !== this.heatKey) return;
      $("heating").hidden = true;
      if (!maps) return;
      for (const viewer of this.viewers) viewer.heat = maps.find((map) => map.view === viewer.image.view);
      $("views").dataset.heat = "shown";
      this.draw();
    }, HEAT_DELAY);
  }

  activate(chosen) {
    this.active = chosen;
    for (const viewer of this.viewers) viewer.element.classList.toggle("active", viewer === chosen);
  }

  nextView() {
    this.activate(this.viewers[(this.viewers.indexOf(this.active) + 1) % this.viewers.length]);
  }

  fit() {
    for (const viewer of this.viewers) {
      if (this.knee.box.length && !this.showsWhole && !this.isPrinting) viewer.fit(this.knee.box, 1.15);
      else viewer.fit(viewer.whole, 1.02);
    }
  }

  window(brighter, harder, inverted = this.look.inverted) {
    $("brightness").value = this.look.brightness + brighter;
    $("contrast").value = this.look.contrast + harder;
    Object.assign(this.look, { brightness: $("brightness").valueAsNumber, contrast: $("contrast").valueAsNumber, inverted });
  }

  draw() {
    for (const viewer of this.viewers) viewer.draw();
  }
}
