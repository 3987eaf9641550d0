// One picture, large, with why it was found and what is known about it.

import { closeView, openView, searchFrom } from "../actions.js";
import { ordinaryHits } from "../answers.js";
import { textOf } from "../conditions.js";
import { h } from "../dom.js";
import { aspectOf, likenesses, shareOf } from "../mix.js";
import { addressOf } from "../query.js";
import { want } from "../resources.js";
import { button, capitalized, closeDialog, dialog, icon, iconButton } from "./parts.js";
import { picture, wantLarge, wantRecord, wantSubject } from "./pictures.js";

// From what likeness each word holds.
const WORDS = [
  [0.98, "the same"],
  [0.6, "very alike"],
  [0.35, "alike"],
  [0.12, "a little alike"],
  [0, "not alike"],
];

export function viewer(state) {
  const id = state.query.view;
  const hits = state.answer?.hits ?? [];
  const position = hits.findIndex((hit) => hit.id === id);
  const hit = hits[position];
  const large = wantLarge(state, id);
  const record = wantRecord(state, id).value;
  const go = (step) => hit && hits[position + step] && openView(hits[position + step].id);
  const stepper = (name, step) =>
    iconButton(name, `${capitalized(name)} result`, {
      class: "plain repeats",
      "aria-disabled": !hit || !hits[position + step],
      onclick: () => go(step),
    });
  const onkeydown = ({ key, altKey, metaKey }) => {
    if (!altKey && !metaKey && ["ArrowLeft", "ArrowRight"].includes(key)) go(key === "ArrowLeft" ? -1 : 1);
  };
  return dialog(
    { key: "viewer", id: "viewer", "aria-labelledby": "viewer-title", closedby: "any", onkeydown },
    closeView,
    h(
      "div",
      { class: "bar" },
      stepper("previous", -1),
      h("span", { class: "quiet" }, hit && `${position + 1} of ${hits.length}`),
      stepper("next", 1),
      iconButton("close", "Close", { autofocus: true, onclick: closeDialog }),
    ),
    h("div", { class: "stage" }, picture(large, { corners: hit?.region, alt: id })),
    h(
      "div",
      { class: "facts" },
      h("h2", { id: "viewer-title" }, h("bdi", {}, id)),
      h("p", { class: "quiet" }, record?.size && `${record.size.join(" × ")} pixels`),
      button({ class: "primary", onclick: () => searchFrom({ id }) }, icon("search"), "Find pictures like this"),
      hit?.parts && why(state, hit),
      hit?.region && shared(state, hit),
      details(record?.metadata ?? {}),
    ),
  );
}

function why(state, hit) {
  const { query, answer, info, commit } = state;
  // The yardstick depends on the subject and the weights alone, so paging, filters and marks never change a reason.
  const search = addressOf({ ...query, view: undefined, shown: undefined });
  const ordinary = want(["ordinary", commit, search, answer.weights], (signal) =>
    ordinaryHits(query, answer.weights, info.total, signal),
  );
  const rated = ordinary.value?.length ? likenesses(info, hit, ordinary.value) : [];
  const row = ({ aspect, likeness }) =>
    h(
      "li",
      { class: aspect },
      h("b", {}, capitalized(aspect)),
      h("span", { class: "meter", style: { "--filled": `${100 * likeness}%` } }),
      h("span", {}, WORDS.find(([least]) => likeness >= least)[1]),
    );
  return h(
    "section",
    { id: "why" },
    h("h3", {}, "Why it was found"),
    h("p", { id: "reason" }, reason(rated), moved(query, hit)),
    h("ul", {}, rated.map(row)),
    rated.length > 0 &&
      h("small", {}, "A full bar is identical. An empty one is no closer than an ordinary picture here."),
    numbers(state, hit),
  );
}

function reason([best, ...others]) {
  if (!best) return "";
  if (best.likeness < WORDS.at(-2)[0]) return "It is no closer than most pictures.";
  const aspect = best.aspect === "other" ? "other ways" : best.aspect;
  if (!others.length) return `It was compared in ${aspect} alone.`;
  return others.at(-1).likeness >= WORDS[0][0] ? "It looks the same." : `It is most alike in ${aspect}.`;
}

function moved(query, hit) {
  if (hit.score === null) return "";
  return query.relevant.length || query.irrelevant.length
    ? " Your marks set its place."
    : " Its look-alikes set its place.";
}

function numbers({ info, answer }, hit) {
  const cells = (tag, ...texts) => texts.map((text) => h(tag, {}, text));
  const row = ([name, part]) =>
    h(
      "tr",
      { class: aspectOf(info, name) },
      h("th", { title: info.descriptors[name]?.summary }, name),
      cells("td", `${Math.round(shareOf(answer.weights, [name]))}%`, part.toFixed(4)),
    );
  return h(
    "details",
    {},
    h("summary", {}, "The numbers"),
    h(
      "table",
      {},
      h("tr", {}, cells("th", "Descriptor", "Weight", "Distance")),
      Object.entries(hit.parts).map(row),
      h("tr", {}, h("th", {}, "In all; lower is closer"), cells("td", "100%", hit.distance.toFixed(4))),
    ),
  );
}

function shared(state, hit) {
  return h(
    "section",
    { id: "why" },
    h("h3", {}, "Why it was found"),
    h("p", {}, "Its outlined part shows the same thing as this part of your picture."),
    picture(wantSubject(state), { corners: hit.query_region, alt: "The picture being searched from" }),
  );
}

function details(metadata) {
  const rows = Object.entries(metadata).map(([key, value]) => [
    h("dt", {}, key),
    h("dd", { dir: "auto" }, textOf(value)),
  ]);
  return rows.length > 0 && h("section", {}, h("h3", {}, "Details"), h("dl", {}, rows));
}
