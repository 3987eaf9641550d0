import { showThumbnail } from "./api.js";
import { $, button, colorOf, make } from "./dom.js";

let cards = new Map(); // kept between searches, so that thumbnails don't flicker as a slider moves

function makeCard(id, actions) {
  const image = make("img", { alt: "", loading: "lazy" });
  showThumbnail(image, id);
  const card = {
    parts: make("div", { className: "parts" }),
    why: button(`Why ${id} matched`, { className: "why" }),
    relevant: button(`More like ${id}`, { className: "up", onclick: () => actions.mark(id, "relevant") }),
    irrelevant: button(`Fewer like ${id}`, { className: "down", onclick: () => actions.mark(id, "irrelevant") }),
  };
  card.tools = make("div", { className: "tools" }, card.why, card.relevant, card.irrelevant);
  const picture = button(`Search from ${id}`, { className: "picture", onclick: () => actions.pick(id) }, image);
  card.element = make("li", {}, picture, card.parts, make("p", { title: id }, make("bdi", {}, id)), card.tools);
  return card;
}

function bar(name, share, names) {
  const element = make("span", { title: name });
  Object.assign(element.style, { width: `${100 * share}%`, background: colorOf(name, names) });
  return element;
}

/** Show hits, or bare {id} items when there is no query yet. */
export function showResults(hits, query, names, actions) {
  const focused = document.activeElement;
  const farthest = Math.max(...hits.map((hit) => hit.distance ?? 0)) || 1;
  cards = new Map(hits.map(({ id }) => [id, cards.get(id) ?? makeCard(id, actions)]));
  for (const hit of hits) {
    const card = cards.get(hit.id);
    card.tools.hidden = card.parts.hidden = !hit.parts;
    if (!hit.parts) continue;
    card.parts.replaceChildren(...Object.entries(hit.parts).map(([name, part]) => bar(name, part / farthest, names)));
    card.why.textContent = `${hit.distance.toFixed(3)} · why?`;
    card.why.onclick = () => explain(hit, hits, names);
    for (const kind of ["relevant", "irrelevant"]) card[kind].ariaPressed = query[kind].includes(hit.id);
  }
  $("results").replaceChildren(...[...cards.values()].map((card) => card.element));
  if (focused?.isConnected) focused.focus({ preventScroll: true });
}

function explain(hit, hits, names) {
  const usual = (name) => hits.reduce((sum, each) => sum + each.parts[name], 0) / hits.length;
  const parts = Object.entries(hit.parts).map(([name, part]) => ({ name, part, ratio: part / usual(name) || 0 }));
  parts.sort((a, b) => a.ratio - b.ratio);
  const largest = Math.max(...parts.map(({ part }) => part)) || 1;
  const score = hit.score === null ? "" : ` A score of ${hit.score.toFixed(3)} set its place.`;
  const closest = parts.length > 1 ? ` Beside the other results, it is closest in ${parts[0].name}.` : "";
  $("why-title").replaceChildren(make("bdi", {}, hit.id));
  $("why-summary").textContent = `Its distance is ${hit.distance.toFixed(4)}, the sum of these parts. Shorter is closer.${closest}${score}`;
  const row = ({ name, part }) =>
    make("tr", {}, make("th", {}, name), make("td", { className: "meter" }, bar(name, part / largest, names)), make("td", {}, part.toFixed(4)));
  $("why-parts").replaceChildren(...parts.map(row));
  const text = (value) => (typeof value === "string" ? value : JSON.stringify(value));
  const entries = Object.entries(hit.metadata).flatMap(([key, value]) => [make("dt", {}, key), make("dd", {}, text(value))]);
  $("why-metadata").replaceChildren(...entries);
  $("why").showModal();
}

$("results").addEventListener("keydown", (event) => {
  const pictures = [...$("results").querySelectorAll(".picture")];
  const columns = getComputedStyle($("results")).gridTemplateColumns.split(" ").length;
  const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns }[event.key];
  if (!step || event.altKey || event.metaKey) return;
  event.preventDefault();
  const from = pictures.findIndex((picture) => picture.parentNode.contains(event.target));
  pictures[from < 0 ? 0 : from + step]?.focus();
});
