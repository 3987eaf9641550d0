// Pictures and other data that a view needs. A view says what it wants as it is drawn, and is drawn again once that
// has come. A resource's key says all that it depends on, so none is ever shown for something else.

import { update } from "./state.js";

const AT_ONCE = 4; // of a browser's six connections, so that a search never queues behind thumbnails
const GATHER = 60; // milliseconds in which arrivals share one drawing
const SPARE = 300; // how many are kept that nothing shows just now

const resources = new Map(); // the most recently wanted last
let wanted = new Map(); // by the drawing that is under way
let queue = [];
let redraw = null;

/** Return {value} or {error} if the resource has been loaded, and otherwise {}. `load` takes an abort signal. */
export function want(keyParts, load) {
  const key = JSON.stringify(keyParts);
  const resource = resources.get(key) ?? { load };
  resources.delete(key);
  resources.set(key, resource);
  wanted.set(key, resource);
  return resource.result ?? {};
}

/** After a drawing: load what it wanted, in that order, and drop what it didn't. */
export function loadWanted() {
  for (const [key, resource] of resources) {
    const isSurplus = !resource.result || resources.size > wanted.size + SPARE;
    if (!wanted.has(key) && isSurplus) forget(key);
  }
  queue = [...wanted.values()];
  wanted = new Map();
  loadNext();
}

function loadNext() {
  queue = queue.filter((resource) => !resource.result);
  for (const resource of queue.slice(0, AT_ONCE)) if (!resource.loading) start(resource);
}

/** Give whatever failed another try. */
export function forgetFailures() {
  for (const [key, resource] of resources) if (resource.result?.error) forget(key);
}

async function start(resource) {
  resource.loading = new AbortController();
  try {
    resource.result = { value: await resource.load(resource.loading.signal) };
  } catch (error) {
    resource.result = { error };
  }
  loadNext();
  redraw ??= setTimeout(() => {
    redraw = null;
    update();
  }, GATHER);
}

function forget(key) {
  const { loading, result } = resources.get(key);
  loading?.abort();
  if (result?.value?.url) URL.revokeObjectURL(result.value.url);
  resources.delete(key);
}
