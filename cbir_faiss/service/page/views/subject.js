// What is being searched from: nothing yet, a picture, colors or words.

import { chooseFile, searchFrom, setBox, setMatching } from "../actions.js";
import { h } from "../dom.js";
import { descriptorsFor } from "../mix.js";
import { refineSoon } from "../navigation.js";
import { readPalette, withColorShare, writePalette } from "../palette.js";
import { kindOf, NO_MARKS } from "../query.js";
import { update } from "../state.js";
import { button, DRAGGED_ID, icon, iconButton, shareSlider, shortName } from "./parts.js";
import { cornersOf, picture, wantSubject } from "./pictures.js";

const MOST_COLORS = 8;
const COLORS = {
  red: "#d22222",
  orange: "#ee8822",
  yellow: "#eecc22",
  green: "#3a8f35",
  blue: "#2f66cc",
  purple: "#7a3fb0",
  pink: "#ee88b0",
  brown: "#7a4f2b",
};

export function subject(state) {
  const kind = kindOf(state.query);
  const hasPalettes = state.info && descriptorsFor(state.info, "palette").length > 0;
  return h(
    "section",
    { id: "subject", class: `from-${kind ?? "nothing"}`, tabindex: -1, ondragover: allowResult, ondrop: takeResult },
    kind === "image" && example(state),
    kind === "palette" && paletteEditor(state.query),
    kind === "image" && (canMatch(state.info) || state.query.match) && modes(state.query),
    dropZone(kind),
    hasPalettes && kind !== "palette" && colorDots(),
  );
}

const canMatch = (info) => Object.values(info?.descriptors ?? {}).some(({ metric }) => metric === "keypoints");

function allowResult(event) {
  if (event.dataTransfer.types.includes(DRAGGED_ID)) event.preventDefault();
}

function takeResult(event) {
  const id = event.dataTransfer.getData(DRAGGED_ID);
  if (!id) return;
  event.preventDefault();
  searchFrom({ id });
}

function dropZone(kind) {
  return button(
    { id: "drop", onclick: chooseFile },
    icon("picture"),
    h("b", {}, kind === "image" ? "Use another picture" : "Search with a picture"),
    !kind && h("small", {}, "Choose a file, drop it here, or paste it"),
  );
}

function colorDots() {
  const dot = ([name, color]) =>
    button({
      "aria-label": `Search for ${name}`,
      title: name,
      style: { background: color },
      onclick: () => searchFrom({ palette: color }),
    });
  return h(
    "div",
    { class: "dots", role: "group", "aria-labelledby": "dots-title" },
    h("small", { id: "dots-title" }, "Or start from a color"),
    Object.entries(COLORS).map(dot),
  );
}

function example(state) {
  const { query } = state;
  const wanted = wantSubject(state);
  const box = !query.match && query.box;
  const canBox = !query.match && wanted.value?.size;
  const drawBox = () => update({ boxing: { box: query.box } });
  return h(
    "div",
    { id: "example" },
    picture(wanted, { corners: box && cornersOf(box), alt: "The picture being searched from" }),
    shortName(query.id ?? query.name ?? "Your picture"),
    h(
      "div",
      { class: "row" },
      !query.match && button({ disabled: !canBox, onclick: drawBox }, icon("box"), box ? "Redraw" : "Search a part"),
      box && iconButton("close", "Use the whole picture", { onclick: () => setBox(undefined) }),
    ),
  );
}

function modes(query) {
  const mode = (match, label, title) =>
    button(
      {
        "aria-pressed": match === Boolean(query.match),
        title,
        onclick: () => match !== Boolean(query.match) && setMatching(match),
      },
      label,
    );
  return h(
    "div",
    { class: "modes", role: "group", "aria-label": "What to find" },
    mode(false, "Similar pictures", "Pictures that look like this one"),
    mode(true, "The same picture", "This very picture, even if cropped, edited or inside another"),
  );
}

function paletteEditor(query) {
  const swatches = readPalette(query.palette);
  // Marks were about the old colors, and would outweigh the new ones.
  const change = (changed) => refineSoon({ ...NO_MARKS, palette: writePalette(changed) });
  const isAlone = swatches.length === 1;

  function row({ color, share }, position) {
    const label = `color ${position + 1}`;
    const oninput = ({ target }) => change(swatches.with(position, { color: target.value, share }));
    const slide = (value) => change(withColorShare(swatches, position, value));
    return h(
      "li",
      {},
      h("input", { type: "color", value: color, "aria-label": `Choose ${label}`, oninput }),
      shareSlider(`Share of ${label}`, share, slide, { min: 1, max: 99, disabled: isAlone }),
      iconButton("close", `Remove ${label}`, {
        disabled: isAlone,
        onclick: () => change(swatches.toSpliced(position, 1)),
      }),
    );
  }

  function add() {
    const color = Object.values(COLORS).findLast((each) => !query.palette.includes(each));
    change(withColorShare([...swatches, { color, share: 1 }], swatches.length, 100 / (swatches.length + 1)));
  }

  return h(
    "div",
    { id: "palette" },
    h(
      "div",
      { class: "bands" },
      swatches.map(({ color, share }) => h("span", { style: { background: color, flex: share } })),
    ),
    h("ul", {}, swatches.map(row)),
    swatches.length < MOST_COLORS && button({ onclick: add }, icon("add"), "Add a color"),
  );
}
