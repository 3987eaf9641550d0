// From a query to its answer. Nothing here touches the state or the document.

import { find, getPicture, getRecord, listImages, sideFor } from "./api.js";
import { kindOf, MOST_SHOWN, optionsOf, PAGE, shownOf } from "./query.js";
import { findUpload } from "./uploads.js";

const GOLDEN_RATIO = (1 + Math.sqrt(5)) / 2;
const ORDINARY = { count: 40, deepest: 2000 };

/** Return {hits, weights, notes, hasMore, commit}. With no subject, the hits are bare ids, and `total` counts them. */
export async function answerTo(query, signal) {
  if (!kindOf(query)) return browse(query, signal);
  // Always from the top, so that what is shown comes from one commit. One hit extra tells whether there are more.
  const shown = shownOf(query);
  const answer = await search(query, { ...optionsOf(query), k: shown + 1 }, signal);
  return { notes: [], ...answer, hits: answer.hits.slice(0, shown), hasMore: answer.hits.length > shown };
}

/** Return hits from far down a query's ranking. They show how close a picture is by chance. */
export async function ordinaryHits(query, weights, total, signal) {
  const middle = Math.floor((total - ORDINARY.count) / 2);
  const offset = Math.max(0, Math.min(middle, ORDINARY.deepest));
  return (await search(query, { weights: query.weights ?? weights, offset, k: ORDINARY.count }, signal)).hits;
}

/** Return those of a query's marked ids that the index no longer has. */
export async function lostMarks(query, signal) {
  const lost = [];
  for (const id of [...query.relevant, ...query.irrelevant]) {
    await getRecord(id, signal).catch((error) => error.status === 404 && lost.push(id));
  }
  return lost;
}

/** Return a query's uploaded file. */
export async function uploadOf(query) {
  const image = await findUpload(query.upload);
  if (image) return image;
  const message = "An uploaded picture isn't part of a link: it stays for a day in the browser where it was chosen.";
  throw Object.assign(new Error(message), { isLostUpload: true });
}

async function search(query, options, signal) {
  const { image, ...subject } = await subjectOf(query, signal);
  return find(query.match ? "match" : "search", { ...subject, ...options }, image, signal);
}

async function subjectOf(query, signal) {
  const { id, palette, text } = query;
  const { box, ignore_background } = query.match ? {} : query;
  if (query.upload) return { image: await uploadOf(query), box, ignore_background };
  if (!box && !ignore_background) return { id, palette, text };
  // These need pixels, which an index doesn't hold. So send a large copy of the stored picture, and leave that one out.
  const { size } = await getRecord(id, signal);
  const image = await getPicture(id, sideFor(size), signal);
  const { width, height } = await createImageBitmap(image);
  return { image, box: box && scaled(box, size, [width, height]), ignore_background, exclude: [id] };
}

function scaled([x, y, width, height], from, to) {
  const [across, down] = [0, 1].map((axis) => (length) => Math.floor((length * to[axis]) / from[axis]));
  return [across(x), down(y), Math.max(1, across(width)), Math.max(1, down(height))];
}

/** Offer pictures from all over the collection. The sample is the same however many are shown, so more only adds. */
async function browse(query, signal) {
  const { ids, ...listing } = await listImages({ where: query.where, limit: MOST_SHOWN, spread: true }, signal);
  const shown = (ids.length > PAGE ? scattered(ids) : ids).slice(0, shownOf(query));
  return { ...listing, hits: shown.map((id) => ({ id })), hasMore: listing.total > shown.length };
}

/** Reorder by multiples of the golden ratio, which makes any first few an even sample. */
function scattered(items) {
  const turn = (position) => (position * GOLDEN_RATIO) % 1;
  return [...items.keys()].sort((a, b) => turn(a) - turn(b)).map((position) => items[position]);
}
