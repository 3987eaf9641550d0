// Keeps three things in step: the query, the address, and the answer.

import { answerTo, lostMarks } from "./answers.js";
import { getInfo } from "./api.js";
import { addressOf, isSameSearch, MOST_SHOWN, PAGE, readQuery, shownOf } from "./query.js";
import { forgetFailures } from "./resources.js";
import { state, update } from "./state.js";

const PAUSE = 150; // milliseconds that a slider rests before its search is sent

let searching = new AbortController();
let pause = null;

/** Go to a query as a new step in the history, or in place of the current step. */
export function visit(query, { replace = false, note = null } = {}) {
  if (pause) writeAddress();
  if (addressOf(query) === addressOf(state.query)) return load();
  history[replace ? "replaceState" : "pushState"](note, "", addressOf(query));
  followAddress();
}

/** Show what the address says. The old answer goes at once, unless it answers this query too. */
export function followAddress() {
  const query = readQuery(location.search);
  if (isSameSearch(query, state.query) && !state.error) return update({ query, boxing: null });
  Object.assign(state, { query, answer: null, words: null, boxing: null, notice: null });
  return load();
}

/** Change the current step. The old answer stays in view, dimmed, until the new one comes. */
export function refine(changes) {
  state.query = { ...state.query, ...changes };
  state.notice = null;
  writeAddress();
  return load();
}

/** Refine once the changes stop coming, as they do from a slider. */
export function refineSoon(changes) {
  stop();
  pause = setTimeout(refine, PAUSE);
  update({ query: { ...state.query, ...changes }, waitingFor: "search", error: null });
}

export function showMore() {
  const shown = Math.min(state.answer.hits.length + PAGE, MOST_SHOWN);
  state.query = { ...state.query, shown: Math.max(shown, shownOf(state.query)) };
  writeAddress();
  return load("more");
}

/** Fetch the answer to the current query. Only the latest call ever changes the state. */
export async function load(waitingFor = "search") {
  const signal = stop();
  forgetFailures();
  update({ waitingFor, error: null });
  try {
    if (!state.info) await getInfo(signal).then((info) => update({ info, commit: info.commit }));
    const answer = await answerTo(state.query, signal);
    const info = answer.commit === state.info.commit ? state.info : await getInfo(signal);
    if (signal.aborted) return;
    const isNewList = waitingFor === "more" && answer.commit !== state.commit;
    const notice = isNewList ? "The collection has changed, so this whole list is new." : state.notice;
    update({ info, answer, commit: answer.commit, notice, waitingFor: null });
  } catch (error) {
    const lost = error.status === 404 ? await lostMarks(state.query, signal) : [];
    if (signal.aborted) return;
    if (lost.length) return dropMarks(lost);
    update({ error, waitingFor: null, answer: waitingFor === "more" ? state.answer : null });
  }
}

/** Keep the count of pictures true. Results change only when asked to, unless there were none. */
export async function checkIndex() {
  if (document.hidden || state.waitingFor || state.login || !state.info) return;
  const before = state.info;
  const info = await getInfo().catch(() => before);
  if (state.info !== before || info.commit === before.commit) return;
  update({ info });
  if (state.answer?.hits.length === 0 && !state.waitingFor) load();
}

function dropMarks(lost) {
  const without = (ids) => ids.filter((id) => !lost.includes(id));
  const loading = refine({ relevant: without(state.query.relevant), irrelevant: without(state.query.irrelevant) });
  update({ notice: `No longer in the collection, and so no longer marked: ${lost.join(", ")}` });
  return loading;
}

function writeAddress() {
  history.replaceState(history.state, "", addressOf(state.query));
}

/** Give up the search that is under way or about to be, and return the signal for the next. */
function stop() {
  clearTimeout(pause);
  pause = null;
  searching.abort();
  searching = new AbortController();
  return searching.signal;
}
