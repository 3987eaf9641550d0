import { $, button, make } from "./dom.js";

const MOST_COLORS = 8;

export function parsePalette(text) {
  const painter = make("canvas").getContext("2d"); // it turns any CSS color into #rrggbb
  return text.split(/,(?![^()]*\))/).map((entry) => {
    const [name, share] = entry.split(":");
    painter.fillStyle = name.trim();
    return { color: painter.fillStyle, share: Number(share) || 1 };
  });
}

const rows = () => [...$("palette").children];
const written = () => rows().map((row) => `${row.children[0].value}:${row.children[1].value}`).join(",");

/** Set up the picker. `use(text, isEdit)` searches; the returned function shows a palette in the picker. */
export function makePicker(use) {
  function addRow({ color, share }) {
    const row = make(
      "div",
      { className: "row", oninput: () => use(written(), true) },
      make("input", { type: "color", value: color, ariaLabel: "Color" }),
      make("input", { type: "range", min: 1, max: 10, value: share, ariaLabel: "Its share" }),
      button("Remove this color", { onclick: () => rows().length > 1 && (row.remove(), use(written(), true)) }, "×"),
    );
    $("palette").append(row);
  }
  function show(text) {
    if (text === written()) return;
    $("palette").replaceChildren();
    parsePalette(text).forEach(addRow);
  }
  $("add-color").onclick = () => rows().length < MOST_COLORS && (addRow({ color: "#e8c040", share: 1 }), use(written(), true));
  $("use-palette").onclick = () => use(written(), false);
  show("#d22:3,navy:1");
  return show;
}
