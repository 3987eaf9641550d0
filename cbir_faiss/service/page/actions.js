// What a person can do, where it takes more than one change to the query.

import { getValues, setToken } from "./api.js";
import { combined, readCondition, textOf } from "./conditions.js";
import { load, refine, showMore, visit } from "./navigation.js";
import { NO_MARKS, readQuery, withSubject } from "./query.js";
import { state, update } from "./state.js";
import { keepUpload } from "./uploads.js";

export function goHome() {
  start(readQuery(""));
}

/** Search from {id}, {palette} or {text}. */
export function searchFrom(subject) {
  start(withSubject(state.query, subject));
}

export async function searchFromFile(file) {
  try {
    const subject = { upload: await keepUpload(file), name: file.name };
    // The file that a link left behind takes its place in that search, marks and box included.
    if (state.error?.isLostUpload && file.name === state.query.name) start({ ...state.query, ...subject }, true);
    else searchFrom({ ...subject, match: state.query.match }); // as when checking one file after another
  } catch (error) {
    update({ notice: error.message });
  }
}

export const chooseFile = () => document.getElementById("file").click();

// The large view is left for good, so that Back returns to the results behind it.
function start(query, replace = Boolean(history.state?.isView)) {
  state.isAdjusting = false;
  visit(query, { replace });
  for (const scrolled of [window, document.querySelector("aside")]) scrolled?.scrollTo(0, 0);
}

export function setMatching(match) {
  visit({ ...state.query, match: match || undefined, shown: undefined });
}

/** Mark an id as "relevant" or "irrelevant", or take that mark off again. */
export function toggleMark(id, kind) {
  const { query } = state;
  const [relevant, irrelevant] = [query.relevant, query.irrelevant].map((ids) => ids.filter((each) => each !== id));
  const marks = { relevant, irrelevant };
  if (!query[kind].includes(id)) marks[kind].push(id);
  refine(marks);
}

/** Search from a part of the picture, or with no box from all of it. The marks were about something else. */
export function setBox(box) {
  state.boxing = null;
  refine({ ...NO_MARKS, box });
}

export function openView(id) {
  if (state.query.view) visit({ ...state.query, view: id }, { replace: true, note: history.state });
  else visit({ ...state.query, view: id }, { note: { isView: true } });
}

export function closeView() {
  if (history.state?.isView) history.back();
  else visit({ ...state.query, view: undefined }, { replace: true });
}

export async function showMoreAndFocus() {
  if (state.waitingFor) return;
  const [{ length }, button] = [state.answer.hits, document.activeElement];
  await showMore();
  const hasMovedOn = button.isConnected && document.activeElement !== button;
  if (!hasMovedOn) document.querySelectorAll("#results .picture")[length]?.focus({ preventScroll: true });
}

export function editFilter(changes) {
  update({ filter: { ...state.filter, problem: null, ...changes } });
}

export async function addFilter() {
  const form = state.filter;
  const known = await getValues(form.key, form.value.trim()).catch(() => []);
  try {
    const earlier = new Map(Object.entries(state.query.where ?? {})).get(form.key);
    const condition = combined(earlier, readCondition(form, known.map(textOf)));
    if (state.filter === form) editFilter({ value: "", from: "", to: "" });
    refine({ where: { ...state.query.where, [form.key]: condition }, shown: undefined });
  } catch (error) {
    editFilter({ problem: error.message });
  }
}

export function removeFilter(key) {
  const rest = Object.entries(state.query.where).filter(([other]) => other !== key);
  refine({ where: rest.length ? Object.fromEntries(rest) : undefined });
}

export function logIn(token) {
  setToken(token);
  state.login = null;
  load();
}
