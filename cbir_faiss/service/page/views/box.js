// Drawing a box on the query's picture, with a mouse, a finger or the arrow keys.

import { setBox } from "../actions.js";
import { h } from "../dom.js";
import { update } from "../state.js";
import { button, closeDialog, dialog } from "./parts.js";
import { cornersOf, picture, wantSubject } from "./pictures.js";

const SMALLEST = 8; // pixels on a side; less is a click, not a box
const STEPS = 40; // presses of an arrow key that cross the picture
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

const clamp = (value, low, high) => Math.round(Math.max(low, Math.min(value, high)));

export function boxDialog(state) {
  const wanted = wantSubject(state);
  const { box } = state.boxing;
  const size = wanted.value?.size;
  const isBox = box && Math.min(box[2], box[3]) >= SMALLEST;
  const canvas = { class: "canvas", tabindex: 0, autofocus: true, role: "application", "aria-labelledby": "box-help" };
  const search = (event) => (closeDialog(event), setBox(box));
  return dialog(
    { key: "box", id: "box", "aria-labelledby": "box-title" },
    () => update({ boxing: null }),
    h("div", { class: "heading" }, h("h2", { id: "box-title" }, "Search from a part of the picture"), help()),
    h(
      "div",
      { ...canvas, ...(size && handlers(state.boxing, size)) },
      picture(wanted, { corners: box && cornersOf(box) }),
    ),
    h(
      "div",
      { class: "row" },
      button({ onclick: closeDialog }, "Cancel"),
      button({ class: "primary", disabled: !isBox, onclick: search }, "Search this part"),
    ),
  );
}

function help() {
  const keys = h("span", { class: "keys" }, " Or move the box with the arrow keys, and resize it with Shift.");
  return h("p", { id: "box-help", class: "quiet" }, "Drag across the part that matters.", keys);
}

function handlers({ box, anchor }, size) {
  return {
    onpointerdown(event) {
      event.currentTarget.setPointerCapture(event.pointerId);
      update({ boxing: { box, anchor: pixelAt(event, size) } });
    },
    onpointermove(event) {
      if (anchor) update({ boxing: { anchor, box: between(anchor, pixelAt(event, size)) } });
    },
    onpointerup: () => update({ boxing: { box } }),
    onpointercancel: () => update({ boxing: { box } }),
    onkeydown(event) {
      if (!ARROWS[event.key]) return;
      event.preventDefault();
      update({ boxing: { box: nudged(box, ARROWS[event.key], event.shiftKey, size) } });
    },
  };
}

/** Return the picture's pixel that is nearest to the pointer. The picture is centered, and as large as fits. */
function pixelAt({ clientX, clientY, currentTarget }, [width, height]) {
  const area = currentTarget.getBoundingClientRect();
  const scale = Math.min(area.width / width, area.height / height);
  const x = (clientX - area.x - area.width / 2) / scale + width / 2;
  const y = (clientY - area.y - area.height / 2) / scale + height / 2;
  return [clamp(x, 0, width), clamp(y, 0, height)];
}

const between = ([x1, y1], [x2, y2]) => [Math.min(x1, x2), Math.min(y1, y2), Math.abs(x2 - x1), Math.abs(y2 - y1)];

function nudged(box, direction, resizes, size) {
  const [[x, width], [y, height]] = size.map((whole, axis) => {
    if (!box) return [Math.round(whole / 4), Math.round(whole / 2)];
    const [start, length, step] = [box[axis], box[axis + 2], direction[axis] * Math.ceil(whole / STEPS)];
    if (resizes) return [start, clamp(length + step, SMALLEST, whole - start)];
    return [clamp(start + step, 0, whole - length), length];
  });
  return [x, y, width, height];
}
