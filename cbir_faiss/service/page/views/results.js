// The main column: what was asked, what shapes the list, and the list or the reason that there is none.

import { chooseFile, goHome, removeFilter, showMoreAndFocus, toggleMark } from "../actions.js";
import { describe } from "../conditions.js";
import { h } from "../dom.js";
import { load, refine } from "../navigation.js";
import { kindOf, MOST_SHOWN, NO_MARKS } from "../query.js";
import { cards, MARKS } from "./cards.js";
import { button, capitalized, counted, icon } from "./parts.js";
import { picture, wantPicture } from "./pictures.js";

export function results(state) {
  const { query, answer, error, waitingFor } = state;
  return h(
    "main",
    { id: "main", tabindex: -1, class: waitingFor && `waiting-for-${waitingFor}` },
    h(
      "div",
      { class: "summary", tabindex: -1 },
      h(
        "div",
        { class: "title" },
        h("h1", {}, heading(query)),
        h("p", { id: "status", role: "status" }, status(state)),
      ),
      conditions(query),
      kindOf(query) && !query.match && marks(state),
    ),
    answer?.notes.map((note) => h("p", { class: "note" }, capitalized(note))) ?? [],
    (answer || !error) && cards(state),
    error ? failure(state) : answer && ending(state),
  );
}

function headingParts(query) {
  const name = query.id ?? query.name ?? "your picture";
  const kind = kindOf(query);
  if (!kind) return ["Pick a picture to find others like it"];
  if (kind !== "image") return kind === "text" ? ["Pictures of ", `“${query.text}”`] : ["Pictures in these colors"];
  return [query.match ? "Matches for " : query.box ? "Like a part of " : "Pictures like ", name];
}

export const headingOf = (query) => headingParts(query).join("");

function heading(query) {
  const [words, name] = headingParts(query);
  return [words, name && h("bdi", {}, name)];
}

function status({ query, answer, waitingFor }) {
  if (waitingFor) return kindOf(query) ? "Searching…" : "Loading…";
  const count = answer?.hits.length;
  if (!count) return answer && "No results";
  if (!kindOf(query)) return `${count} of ${counted(answer.total, "picture")}`;
  return query.match ? counted(count, "match", "matches") : `The closest ${count}`;
}

/** Everything that leaves pictures out, each with a way to undo it. */
function conditions(query) {
  const chip = (key, text, onclick) =>
    h(
      "li",
      { key },
      button({ "aria-label": `Remove the filter: ${text}`, onclick }, h("span", {}, text), icon("close")),
    );
  const isGrouped = query.group_by && kindOf(query) && !query.match;
  return h(
    "ul",
    { id: "filters", class: "chips", "aria-label": "Filters" },
    Object.entries(query.where ?? {}).map(([key, condition]) =>
      chip(key, describe(key, condition), () => removeFilter(key)),
    ),
    isGrouped && chip(undefined, `one for each ${query.group_by}`, () => refine({ group_by: undefined })),
  );
}

/** The marked pictures. A mark can move its picture off the list, so this is where it is seen and undone. */
function marks(state) {
  const mark = (kind) => (id) => {
    const label = `Undo “${MARKS[kind]} ${id}”`;
    const properties = { class: kind, "aria-label": label, title: label, onclick: () => toggleMark(id, kind) };
    return h("li", { key: `${kind} ${id}` }, button(properties, picture(wantPicture(state, id)), icon(kind)));
  };
  const marked = Object.keys(MARKS).flatMap((kind) => state.query[kind].map(mark(kind)));
  const clear = button({ class: "plain", onclick: () => refine(NO_MARKS) }, "Clear the marks");
  return marked.length > 0 && h("div", { id: "marks" }, h("ul", { "aria-label": "Marked pictures" }, marked), clear);
}

function failure({ query, error, answer }) {
  const name = query.id ?? query.name;
  const isAboutFile = query.upload && [413, 422].includes(error.status);
  const title = error.isLostUpload
    ? `Choose “${name ?? "the picture"}” to run this search`
    : kindOf(query)
      ? `The search ${name ? `from “${name}” ` : ""}didn't work`
      : "The pictures couldn't be listed";
  const isRefused = error.status < 500;
  return h(
    "div",
    {
      id: "error",
      class: "message",
      role: "alert",
      onmount: (element) => element.scrollIntoView({ block: "nearest" }),
    },
    h("h2", {}, title),
    h("p", {}, error.message),
    h(
      "div",
      { class: "row" },
      (error.isLostUpload || isAboutFile) && button({ class: "primary", onclick: chooseFile }, "Choose a picture"),
      !error.isLostUpload && button({ onclick: () => load(answer ? "more" : "search") }, "Try again"),
      (error.isLostUpload || isRefused) && button({ onclick: goHome }, "Start over"),
    ),
  );
}

function ending(state) {
  const { answer, waitingFor } = state;
  if (!answer.hits.length) return !waitingFor && h("div", { id: "ending", class: "message" }, nothing(state));
  if (!answer.hasMore || answer.hits.length >= MOST_SHOWN)
    return h("p", { id: "ending", class: "quiet" }, whyItEnds(state));
  return button({ id: "show-more", onclick: showMoreAndFocus }, waitingFor === "more" ? "Loading…" : "Show more");
}

function nothing({ query, info }) {
  const say = (title, text) => [h("h2", {}, title), h("p", {}, text)];
  if (!info.total) return say("This collection has no pictures yet", "They will show here as soon as they are added.");
  const among = query.where ? " that passes the filters" : "";
  if (query.match)
    return say("No match", `No picture${among} shows the same thing. “Similar pictures” may still find some alike.`);
  if (query.where) return say("No picture passes the filters", "Remove one above to see more.");
  return say("No other picture qualifies", "The collection has nothing else that this search can compare.");
}

function whyItEnds({ query, answer, info }) {
  if (answer.hasMore) return `This page shows at most ${MOST_SHOWN} pictures. A filter can bring up others.`;
  if (query.match) return "Those are all the matches that could be verified.";
  const stage = kindOf(query) && info.presets[query.preset]?.shortlist.at(-1);
  if (answer.hits.length === stage?.k) return `This preset ranks only ${stage.k} pictures.`;
  if (query.group_by && kindOf(query))
    return `That is one for every ${query.group_by}${query.where ? " that passes the filters" : ""}.`;
  return query.where ? "No other picture passes the filters." : "There are no more pictures.";
}
