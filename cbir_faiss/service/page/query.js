// A query, and its two written forms: the address, and the body of a request.

export const PAGE = 30;
export const MOST_SHOWN = 990; // the service gives at most 1,000 hits, and we ask for one more than we show

const isObject = (value) => value?.constructor === Object;
const isWeight = (value) => [value].flat().every((each) => Number.isFinite(each) && each >= 0);

// `upload` is the key of a file that this browser keeps, and `name` is that file's name. `view` is the id seen large.
const SUBJECTS = ["id", "upload", "palette", "text"];
const TEXTS = [...SUBJECTS, "name", "preset", "rerank", "group_by", "view"];
const LISTS = ["relevant", "irrelevant"];
const STRUCTURES = {
  match: (value) => value === true,
  ignore_background: (value) => value === true,
  box: (value) => Array.isArray(value) && value.length === 4 && value.every(Number.isInteger),
  weights: (value) => isObject(value) && Object.values(value).every(isWeight),
  where: (value) => isObject(value) && Object.keys(value).length > 0,
  shown: (value) => Number.isInteger(value) && value > PAGE && value <= MOST_SHOWN,
};

/** Read the query in an address. A mangled link still opens, without the parts that make no sense. */
export function readQuery(search) {
  const parameters = new URLSearchParams(search);
  const query = {};
  for (const name of TEXTS) query[name] = parameters.get(name) || undefined;
  for (const name of LISTS) query[name] = [...new Set(parameters.getAll(name))];
  for (const [name, isValid] of Object.entries(STRUCTURES)) {
    const value = readJson(parameters.get(name));
    if (isValid(value)) query[name] = value;
  }
  for (const name of SUBJECTS.filter((each) => query[each]).slice(1)) query[name] = undefined;
  if (kindOf(query) !== "image") query.match = query.box = query.ignore_background = undefined;
  return query;
}

function readJson(text) {
  try {
    return JSON.parse(text);
  } catch {
    return null;
  }
}

/** Return the address of a query, relative to the page. */
export function addressOf(query) {
  const parameters = new URLSearchParams();
  for (const name of TEXTS) if (query[name]) parameters.set(name, query[name]);
  for (const name of LISTS) for (const id of query[name]) parameters.append(name, id);
  for (const name of Object.keys(STRUCTURES)) if (query[name]) parameters.set(name, JSON.stringify(query[name]));
  return parameters.size ? `?${parameters}` : "./";
}

/** Return what a query searches from: "image", "palette" or "text"; or undefined, if it only browses. */
export function kindOf(query) {
  if (query.id || query.upload) return "image";
  return ["palette", "text"].find((kind) => query[kind]);
}

export const isSameSearch = (a, b) => addressOf({ ...a, view: undefined }) === addressOf({ ...b, view: undefined });

export const shownOf = (query) => query.shown ?? PAGE;

export const NO_MARKS = { relevant: [], irrelevant: [] };

/** Return a query from another subject. Filters carry over, and so does the ranking where it can; marks don't. */
export function withSubject(query, subject) {
  const { where, group_by, rerank, preset, weights } = query;
  const ranking = kindOf(subject) === (kindOf(query) ?? "image") ? { preset, weights } : {};
  return { ...NO_MARKS, where, group_by, rerank, ...ranking, ...subject };
}

/** Return the options of a query that the service takes, besides its subject. */
export function optionsOf(query) {
  const { where, group_by, rerank, preset, weights, relevant, irrelevant } = query;
  return query.match ? { where } : { where, group_by, rerank, preset, weights, relevant, irrelevant };
}
