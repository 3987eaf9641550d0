// The page's one state. Everything on screen is drawn from it, and only `update` changes it.

import { readQuery } from "./query.js";

export const state = {
  // What the person asks for. The address holds all of it, so history, reloads and links restore it.
  query: readQuery(location.search),

  // What the service said.
  info: null,
  answer: null, // {hits, weights, notes, hasMore, …}
  commit: null, // the state of the index that the answer and the pictures belong to
  waitingFor: "search", // or "more", or null
  error: null, // why there is no answer, or no more of it
  login: null, // "needed" or "refused", while the service wants its token

  // What is unfinished, and so isn't in the address.
  notice: null, // a remark that stays until it is closed, or until the next search
  words: null, // what is typed in the search box, but not yet sent
  filter: { key: "", test: "is", value: "", from: "", to: "", problem: null },
  boxing: null, // {box, anchor} while a box is being drawn
  isAdjusting: false, // on a phone, whether the settings are open
  isDragging: false,
};

let listener = () => {};

export function onUpdate(redraw) {
  listener = redraw;
}

export function update(changes = {}) {
  Object.assign(state, changes);
  listener();
}
