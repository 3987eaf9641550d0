// Requests to the service. Every path is relative, so that the page works below a prefix.

import { state, update } from "./state.js";

const PATIENCE = 60; // seconds
const TOKEN = `token ${location.pathname}`; // one site may hold several indexes

export function setToken(token) {
  // A header can hold neither control characters nor letters beyond Latin-1, so this is the token's UTF-8 bytes.
  const bytes = new TextEncoder().encode(token.replace(/\p{Cc}/gu, "").trim());
  sessionStorage.setItem(TOKEN, String.fromCharCode(...bytes));
}

/** Return a response's headers and body. An error has a sentence to show, and the `status` if there was one. */
async function call(path, { signal, body } = {}) {
  const token = sessionStorage.getItem(TOKEN);
  const timeout = AbortSignal.timeout(1000 * PATIENCE);
  let response, blob;
  try {
    response = await fetch(path, {
      method: body ? "POST" : "GET",
      body,
      headers: token ? { Authorization: `Bearer ${token}` } : {},
      signal: AbortSignal.any([timeout, signal].filter(Boolean)),
    });
    blob = await response.blob();
  } catch {
    throw new Error(
      timeout.aborted ? `The service gave no answer in ${PATIENCE} seconds.` : "The service can't be reached.",
    );
  }
  if (response.ok) return { headers: response.headers, blob };
  if (response.status === 401 && !state.login && token === sessionStorage.getItem(TOKEN)) {
    sessionStorage.removeItem(TOKEN);
    update({ login: token ? "refused" : "needed" });
  }
  // A proxy's errors aren't ours, and have no detail.
  const detail =
    (await jsonIn(blob).catch(() => null))?.detail || `the service answered with error ${response.status}.`;
  throw Object.assign(new Error(String(detail).replace(/^./, (first) => first.toUpperCase())), {
    status: response.status,
  });
}

const jsonIn = async (blob) => JSON.parse(await blob.text());

/** Return a JSON answer, with the commit that it came from where the service names one. */
async function ask(path, options) {
  const { headers, blob } = await call(path, options);
  return { commit: headers.get("X-Index-Commit"), ...(await jsonIn(blob)) };
}

const pathOf = (route, id) => `${route}/${encodeURIComponent(id)}`;
const withParameters = (path, parameters) => `${path}?${new URLSearchParams(parameters)}`;

export const getInfo = (signal) => ask("info", { signal });

/** Return an image's metadata, and its size in pixels. */
export const getRecord = (id, signal) => ask(pathOf("images", id), { signal });

/** Return the kind of each metadata key: "text", "number" or "date". */
export const getKeys = async (signal) => (await ask("metadata/keys", { signal })).keys;

export async function getValues(key, prefix, signal) {
  return (await ask(withParameters("metadata/values", { key, prefix }), { signal })).values;
}

export function listImages({ where, ...parameters }, signal) {
  return ask(withParameters("images", where ? { ...parameters, where: JSON.stringify(where) } : parameters), {
    signal,
  });
}

/** Return the long side of the best picture that the service makes of an image of this size. */
export const sideFor = (size) => Math.min(Math.max(...size, 16), 2048);

/** Return a JPEG of a stored image whose long side is `size`. */
export async function getPicture(id, size, signal) {
  return (await call(withParameters(pathOf("thumbnails", id), { size }), { signal })).blob;
}

/** Return a JPEG of an image in any format that the service reads, and the image's own upright size. */
export async function getPreview(image, signal) {
  const { headers, blob } = await call("preview", { body: image, signal });
  return { blob, size: ["X-Image-Width", "X-Image-Height"].map((name) => Number(headers.get(name))) };
}

/** Send a query to "search" or "match", with or without an image. */
export function find(route, query, image, signal) {
  if (!image) return ask(route, { body: new Blob([JSON.stringify(query)], { type: "application/json" }), signal });
  const body = new FormData();
  body.append("query", JSON.stringify(query));
  body.append("image", image);
  return ask(route, { body, signal });
}
