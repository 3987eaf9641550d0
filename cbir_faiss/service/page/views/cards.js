// The grid of results.

import { openView, searchFrom, toggleMark } from "../actions.js";
import { textOf } from "../conditions.js";
import { h } from "../dom.js";
import { addressOf, kindOf, PAGE, shownOf, withSubject } from "../query.js";
import { button, DRAGGED_ID, icon, iconButton, link, shortName } from "./parts.js";
import { picture, wantPicture } from "./pictures.js";

export const MARKS = { relevant: "More like", irrelevant: "Fewer like" };

export function cards(state) {
  const { query, answer, waitingFor } = state;
  // Pictures load in the order that they are wanted, so start about where the page is scrolled to.
  const hits = answer?.hits ?? [];
  const firstInView = Math.floor((hits.length * scrollY) / document.body.scrollHeight);
  for (const { id } of hits.slice(firstInView, firstInView + PAGE)) wantPicture(state, id);
  // Blank cards are as tall as real ones, so that Back can return to the same place in the list.
  const blank = () => h("li", { class: "blank", "aria-hidden": true }, h("span", { class: "frame" }));
  return h(
    "ul",
    { id: "results", "aria-label": "Results", "aria-busy": Boolean(waitingFor), onkeydown: moveFocus },
    answer ? hits.map((hit) => card(state, hit)) : Array.from({ length: shownOf(query) }, blank),
  );
}

function card(state, { id, region, size, metadata }) {
  const { query } = state;
  const canMark = kindOf(query) && !query.match;
  const group = canMark && query.group_by && metadata?.[query.group_by];
  const mark = ([kind, words]) =>
    iconButton(kind, `${words} ${id}`, {
      class: `plain ${kind}`,
      title: `${words} this`,
      "aria-pressed": query[kind].includes(id),
      onclick: () => toggleMark(id, kind),
    });
  const search = {
    class: "picture",
    href: addressOf(withSubject(query, { id })),
    "aria-label": `Search from ${id}`,
    ondragstart: ({ dataTransfer }) => dataTransfer.setData(DRAGGED_ID, id),
  };
  return h(
    "li",
    { key: id },
    link(search, () => searchFrom({ id }), picture(wantPicture(state, id), { corners: region, size })),
    (group || group === 0) && h("span", { class: "badge" }, textOf(group)),
    shortName(id),
    h(
      "div",
      { class: "tools" },
      button(
        {
          class: "plain",
          "aria-label": `View ${id}`,
          title: kindOf(query) && "View it large, and see why it was found",
          onclick: () => openView(id),
        },
        icon("enlarge"),
        "View",
      ),
      canMark && Object.entries(MARKS).map(mark),
    ),
  );
}

function moveFocus(event) {
  const pictures = [...event.currentTarget.querySelectorAll(".picture")];
  const columns = getComputedStyle(event.currentTarget).gridTemplateColumns.split(" ").length;
  const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns }[event.key];
  if (!step || event.altKey || event.metaKey) return;
  event.preventDefault();
  pictures[pictures.findIndex((each) => each.parentNode.contains(event.target)) + step]?.focus();
}
