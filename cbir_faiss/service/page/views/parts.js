// Small pieces that several views use.

import { h } from "../dom.js";

export const DRAGGED_ID = "application/x-cbir-faiss-id";

const THUMB = "M7 11l4-8c2 0 3 1 3 3l-.5 3H19c1.5 0 2.3 1.2 2 2.5l-1.6 7c-.3 1-1 1.5-2 1.5H7zM7 11H3v9h4";
const ICONS = {
  relevant: THUMB,
  irrelevant: THUMB, // the style sheet turns it over
  enlarge: "M14 4h6v6M20 4l-6 6M10 20H4v-6M4 20l6-6",
  close: "M6 6l12 12M18 6L6 18",
  previous: "M15 5l-7 7 7 7",
  next: "M9 5l7 7-7 7",
  search: "M4 10.5a6.5 6.5 0 1 0 13 0 6.5 6.5 0 1 0-13 0M15.5 15.5L20 20",
  picture: "M5 4h14a2 2 0 0 1 2 2v12a2 2 0 0 1-2 2H5a2 2 0 0 1-2-2V6a2 2 0 0 1 2-2zM3 17l5-5 4 4 3-3 6 6M16 8.5v.01",
  box: "M7 2v15h15M2 7h15v15",
  adjust: "M4 7h9M17 7h3M15 4v6M4 17h3M11 17h9M9 14v6",
  add: "M12 5v14M5 12h14",
};

export function icon(name) {
  return h(
    "svg",
    { class: `icon icon-${name}`, viewBox: "0 0 24 24", "aria-hidden": true },
    h("path", { d: ICONS[name] }),
  );
}

export const button = (properties, ...children) => h("button", { type: "button", ...properties }, children);

/** A button with no words. Its label says what it acts on; its tooltip may be shorter. */
export function iconButton(name, label, properties) {
  return button({ class: "plain", "aria-label": label, title: label, ...properties }, icon(name));
}

/** A link that the page follows itself, unless the person asks for another tab or window. */
export function link(properties, follow, ...children) {
  function onclick(event) {
    if (event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    follow();
  }
  return h("a", { ...properties, onclick }, children);
}

export function form(properties, submit, ...children) {
  function onsubmit(event) {
    event.preventDefault();
    submit(event.target);
  }
  return h("form", { ...properties, onsubmit }, children);
}

export function checkbox(label, hint, checked, change) {
  const input = h("input", { type: "checkbox", checked, onchange: ({ target }) => change(target.checked) });
  return h("label", { class: "check" }, input, h("span", {}, label, h("small", {}, hint)));
}

/** A slider for a share of 100, with that share beside it. */
export function shareSlider(label, share, change, { min = 0, max = 100, ...properties } = {}) {
  const value = Math.round(share);
  const oninput = ({ target }) => change(target.valueAsNumber);
  const named = { "aria-label": label, "aria-valuetext": `${value}%` };
  return [
    h("input", {
      type: "range",
      min,
      max,
      value,
      oninput,
      style: { "--filled": `${value}%` },
      ...named,
      ...properties,
    }),
    h("span", { class: "share", "aria-hidden": true }, `${value}%`),
  ];
}

export function dialog(properties, close, ...children) {
  return h("dialog", { ...properties, onmount: (element) => element.showModal(), onclose: close }, children);
}

/** Close the dialog that a control is in. The browser then gives the focus back to what opened it. */
export const closeDialog = ({ currentTarget }) => currentTarget.closest("dialog").close();

const ENDING = 12; // characters
const segmenter = new Intl.Segmenter();

/** An id on one line. A long one loses its middle, as both ends tell ids apart. */
export function shortName(id) {
  const letters = Array.from(segmenter.segment(id), ({ segment }) => segment);
  const ends = [letters.slice(0, -ENDING), letters.slice(-ENDING)];
  return h(
    "p",
    { class: "name", title: id, dir: "auto" },
    ends.map((end) => h("span", {}, end.join(""))),
  );
}

export const capitalized = (text) => text.replace(/^./, (first) => first.toUpperCase());

export const counted = (count, noun, plural = `${noun}s`) =>
  `${count.toLocaleString("en")} ${count === 1 ? noun : plural}`;
