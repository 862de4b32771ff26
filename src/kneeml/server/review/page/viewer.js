// One film, or one view of an exam: zoom, pan, slices, boxes, widths and heat.

import { make } from "./dom.js";
import { HEAT, greys, painted, reduced } from "./pixels.js";

const HANDLE = 14, MIN_BOX = 16, END = 4;

export class Viewer {
  boxes = [];
  heat = null;
  widths = null;

  // `on` is told of a box or a line that was dragged, a knee that was picked, and a change of the window.
  constructor(image, look, on, slice = image.shape[0] >> 1) {
    Object.assign(this, { image, look, on, slice });
    this.canvas = make("canvas", { role: "img", ariaLabel: image.view });
    this.caption = make("span");
    this.slider = make("input", { type: "range", max: image.shape[0] - 1, ariaLabel: `${image.view} slice` });
    this.slider.oninput = () => this.scroll(this.slider.valueAsNumber - this.slice);
    const isStack = image.shape[0] > 1;
    this.element = make("figure", {}, this.canvas, isStack && make("figcaption", {}, this.caption, this.slider));
    this.canvas.onpointerdown = (event) => this.drag(event);
    this.canvas.oncontextmenu = (event) => event.preventDefault();
    this.canvas.onwheel = (event) => {
      event.preventDefault();
      if (isStack && !event.ctrlKey) this.scroll(Math.sign(event.deltaY));
      else this.zoom(event.deltaY < 0 ? 1.2 : 1 / 1.2, [event.offsetX, event.offsetY]);
    };
  }

  get whole() {
    return [0, 0, this.image.shape[2], this.image.shape[1]];
  }

  fit([x1, y1, x2, y2], margin = 1) {
    const { clientWidth, clientHeight } = this.canvas;
    this.centre = [(x1 + x2) / 2, (y1 + y2) / 2];
    this.scale = Math.min(clientWidth / (x2 - x1), clientHeight / (y2 - y1) / this.image.aspect) / margin;
    this.draw();
  }

  toImage([x, y]) {
    const { canvas, centre, scale, image } = this;
    return [centre[0] + (x - canvas.clientWidth / 2) / scale, centre[1] + (y - canvas.clientHeight / 2) / scale / image.aspect];
  }

  toScreen([x1, y1, x2, y2]) {
    const [left, top] = this.toImage([0, 0]), down = this.scale * this.image.aspect;
    return [(x1 - left) * this.scale, (y1 - top) * down, (x2 - x1) * this.scale, (y2 - y1) * down];
  }

  zoom(factor, at = [this.canvas.clientWidth / 2, this.canvas.clientHeight / 2]) {
    const before = this.toImage(at);
    this.scale = Math.max(0.02, Math.min(this.scale * factor, 50));
    this.toImage(at).forEach((after, axis) => (this.centre[axis] += before[axis] - after));
    this.draw();
  }

  scroll(steps) {
    this.slice = Math.max(0, Math.min(this.slice + steps, this.image.shape[0] - 1));
    this.on.touched(this);
    this.draw();
  }

  draw() {
    const { canvas, image, slice } = this, pen = canvas.getContext("2d");
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = canvas.clientHeight * devicePixelRatio;
    pen.scale(devicePixelRatio, devicePixelRatio);
    this.drawPixels(pen);
    if (this.look.heat && this.heat?.slices[slice] >= 0) {
      const plane = reduced(this.heat, this.heat.slices[slice], 0);
      pen.drawImage(painted(plane, [0, 0, plane.width, plane.height], HEAT), ...this.toScreen(this.heat.box));
    }
    for (const { box, text, active } of this.boxes) {
      const [x, y, width, height] = this.toScreen(box);
      pen.strokeStyle = pen.fillStyle = active ? "#ffd400" : "#6cb2ff";
      pen.lineWidth = active ? 2 : 1;
      pen.font = "bold 18px system-ui";
      pen.strokeRect(x, y, width, height);
      pen.fillText(text, x + 6, y + 22);
      if (!active) continue;
      pen.fillRect(x + width - HANDLE / 2, y + height - HANDLE / 2, HANDLE, HANDLE);
      pen.beginPath();
      pen.arc(x + width / 2, y, 0.6 * HANDLE, 0, 2 * Math.PI);
      pen.fill();
    }
    if (this.look.widths && this.widths) this.drawWidths(pen);
    this.slider.value = slice;
    this.caption.textContent = `${image.knee ?? ""} ${image.view}, slice ${image.numbers[slice]}`.trim();
  }

  // A line that could not be traced is dashed, until the reader has moved it.
  drawWidths(pen) {
    const stroke = (points, colour, width, dashes = []) => {
      Object.assign(pen, { strokeStyle: colour, lineWidth: width }).setLineDash(dashes);
      pen.beginPath();
      for (const point of points) pen.lineTo(...this.toScreen([...point, ...point]).slice(0, 2));
      pen.stroke();
    };
    for (const margin of this.widths.margins) stroke(margin, "#ff8a3d", 1);
    for (const [name, line] of Object.entries({ ...this.widths.offered, ...this.widths.lines })) {
      stroke(line, "#00e5ff", 1.5, name in this.widths.lines ? [] : [2, 4]);
      for (const end of line) pen.strokeRect(...this.toScreen([...end, ...end]).slice(0, 2).map((edge) => edge - END), 2 * END, 2 * END);
    }
  }

  // A drag of the line's end that is nearest to this point, if one is near.
  endGesture(offsetX, offsetY) {
    const { lines, offered } = this.widths;
    const [nearest] = Object.entries({ ...offered, ...lines }).flatMap(([name, line]) => line.map((end) => {
      const [x, y] = this.toScreen([...end, ...end]);
      return { name, line, end, distance: Math.hypot(offsetX - x, offsetY - y) };
    })).sort((one, other) => one.distance - other.distance);
    if (nearest.distance > HANDLE) return null;
    const move = (...steps) => steps.forEach((step, axis) => (nearest.end[axis] += step));
    return [move, (travelled) => travelled && this.on.lined({ ...lines, [nearest.name]: nearest.line })];
  }

  // Only the part that is in view is windowed.
  drawPixels(pen) {
    const { canvas, image, look } = this;
    const level = Math.max(0, Math.floor(-Math.log2(this.scale * devicePixelRatio))), step = 2 ** level;
    const plane = reduced(image, this.slice, level);
    const [x1, y1] = this.toImage([0, 0]).map((edge) => Math.max(0, Math.floor(edge / step)));
    const [x2, y2] = this.toImage([canvas.clientWidth, canvas.clientHeight])
      .map((edge, axis) => Math.min(axis ? plane.height : plane.width, Math.ceil(edge / step)));
    if (x2 <= x1 || y2 <= y1) return;
    const key = [look.brightness, look.contrast, look.inverted].join();
    if (this.greys?.key !== key) this.greys = { key, table: greys(image.window, look) };
    const part = painted(plane, [x1, y1, x2 - x1, y2 - y1], this.greys.table);
    pen.drawImage(part, ...this.toScreen([x1, y1, x2, y2].map((edge) => edge * step)));
  }

  drag(down) {
    const { canvas } = this, [move, end] = this.gesture(down);
    let [lastX, lastY, travelled] = [down.clientX, down.clientY, 0];
    this.on.touched(this);
    canvas.setPointerCapture(down.pointerId);
    canvas.onpointermove = ({ clientX, clientY }) => {
      const across = clientX - lastX, along = clientY - lastY;
      // A click seldom stands quite still, and must not move a box.
      if (!travelled && Math.hypot(across, along) < 4) return;
      [lastX, lastY, travelled] = [clientX, clientY, true];
      move(across / this.scale, along / this.scale / this.image.aspect);
      this.draw();
    };
    canvas.onlostpointercapture = () => {
      canvas.onpointermove = null;
      end?.(travelled);
    };
  }

  // What a drag from this point does as it moves, and when it ends.
  gesture({ offsetX, offsetY, button }) {
    if (button === 2) return [(x, y) => this.on.windowed((-y * this.scale) / 300, (x * this.scale) / 200)];
    const ofEnd = this.look.widths && this.widths && this.endGesture(offsetX, offsetY);
    if (ofEnd) return ofEnd;
    for (const outline of this.boxes) {
      const [x, y, width, height] = this.toScreen(outline.box), { box } = outline;
      const isInside = offsetX > x && offsetX < x + width && offsetY > y && offsetY < y + height;
      const save = (travelled) => travelled && this.on.boxed(box);
      if (outline.active && Math.hypot(offsetX - x - width, offsetY - y - height) < 1.5 * HANDLE) {
        const shape = (box[3] - box[1]) / (box[2] - box[0]);
        const resize = (across, down) => {
          box[2] = Math.max(box[2] + (across + down / shape) / 2, box[0] + 2 * MIN_BOX);
          box[3] = box[1] + (box[2] - box[0]) * shape;
        };
        return [resize, save];
      }
      // A drag on the knee itself pans, so that a look around never changes a grade.
      if (outline.active && Math.hypot(offsetX - x - width / 2, offsetY - y) < 1.5 * HANDLE) {
        return [(...steps) => box.forEach((_, edge) => (box[edge] += steps[edge % 2])), save];
      }
      if (!outline.active && isInside) return [this.pan, (travelled) => travelled || this.on.picked(outline.knee)];
    }
    return [this.pan];
  }

  pan = (...steps) => steps.forEach((step, axis) => (this.centre[axis] -= step));
}
