// The whole page, as a function of the state.

import { goHome, logIn, searchFrom, searchFromFile } from "../actions.js";
import { h } from "../dom.js";
import { descriptorsFor } from "../mix.js";
import { load } from "../navigation.js";
import { kindOf } from "../query.js";
import { update } from "../state.js";
import { boxDialog } from "./box.js";
import { filters } from "./filters.js";
import { button, counted, form, icon, iconButton, link } from "./parts.js";
import { ranking } from "./ranking.js";
import { results } from "./results.js";
import { subject } from "./subject.js";
import { viewer } from "./viewer.js";

export function page(state) {
  if (state.login) return login(state);
  // A dialog is described first, so that its pictures are loaded first.
  const dialog = state.boxing ? boxDialog(state) : state.query.view && viewer(state);
  return [
    link({ class: "skip", href: "#main" }, () => document.querySelector("main").focus(), "Skip to the results"),
    header(state),
    h("aside", { "aria-label": "Search", tabindex: -1 }, subject(state), state.info && settings(state)),
    results(state),
    state.info && !state.isAdjusting && adjustButton(state),
    h("input", { id: "file", type: "file", hidden: true, onchange: takeFile }),
    h("div", { id: "notice", role: "alert" }, state.notice && notice(state)),
    state.isDragging && h("div", { class: "dropping" }, "Drop it anywhere to search"),
    dialog,
  ];
}

function takeFile({ target }) {
  const [file] = target.files;
  target.value = ""; // so that the same file can be chosen again
  if (file) searchFromFile(file);
}

const logo = () => [h("img", { src: "page/icon.svg", alt: "", width: 22, height: 22 }), h("span", {}, "cbir-faiss")];

function header(state) {
  const { info, answer, commit, waitingFor } = state;
  const isOutdated = answer && !waitingFor && info.commit !== commit;
  return h(
    "header",
    {},
    link({ class: "brand", href: "./", "aria-label": "cbir-faiss, start again" }, goHome, logo()),
    info && descriptorsFor(info, "text").length > 0 && wordsForm(state),
    isOutdated &&
      button({ class: "outdated", title: "The collection has changed", onclick: () => load() }, "Refresh the results"),
    h("span", { id: "total" }, info && counted(info.total, "picture")),
  );
}

function wordsForm({ words, query }) {
  const value = words ?? query.text ?? "";
  return form(
    { class: "words", role: "search" },
    () => value.trim() && searchFrom({ text: value.trim() }),
    h("input", {
      type: "search",
      value,
      placeholder: "Describe a picture, such as “a red bus in the rain”",
      "aria-label": "Search in words",
      oninput: ({ target }) => update({ words: target.value }),
    }),
    iconButton("search", "Search", { type: "submit" }),
  );
}

/** Beside the results on a wide screen. On a phone they slide up, and leave the results in view. */
function settings(state) {
  const { query, isAdjusting } = state;
  return h(
    "div",
    { id: "settings", class: isAdjusting ? "open" : null, tabindex: -1 },
    h("div", { class: "sheet-top" }, "Settings", button({ class: "primary", onclick: () => adjust(false) }, "Done")),
    kindOf(query) && !query.match && ranking(state),
    filters(state),
  );
}

function adjustButton({ query }) {
  const label = kindOf(query) && !query.match ? "Adjust" : "Filter";
  return button({ id: "adjust", class: "primary", onclick: () => adjust(true) }, icon("adjust"), label);
}

function adjust(isAdjusting) {
  update({ isAdjusting });
  if (isAdjusting) document.querySelector("main").scrollIntoView();
  document.getElementById(isAdjusting ? "settings" : "adjust").focus({ preventScroll: true });
}

function notice(state) {
  return [
    h("p", {}, state.notice),
    iconButton("close", "Close this message", { onclick: () => update({ notice: null }) }),
  ];
}

function login(state) {
  const isRefused = state.login === "refused";
  return form(
    { key: "login", class: "login" },
    ({ elements }) => logIn(elements.token.value),
    h("div", { class: "brand" }, logo()),
    h("h1", {}, "This collection needs its token"),
    h("p", { class: "quiet" }, "Whoever runs the service can give it to you. This tab keeps it until it is closed."),
    h("input", {
      name: "token",
      type: "password",
      required: true,
      autocomplete: "current-password",
      "aria-label": "Token",
      "aria-invalid": isRefused,
      onmount: (input) => input.focus(),
    }),
    isRefused && h("p", { class: "problem", role: "alert" }, "That token is wrong. Check it and try again."),
    h("button", { class: "primary" }, "Open"),
  );
}
