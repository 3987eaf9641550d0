import { readAddress, writeAddress } from "./address.js";
import { get, search, showBlob, showThumbnail } from "./api.js";
import { makeControls } from "./controls.js";
import { $, make } from "./dom.js";
import { makePicker, parsePalette } from "./palette.js";
import { showResults } from "./results.js";

const PAGE = 30;
const MOST_HITS = 990;

function showError(error) {
  $("error").hidden = !error;
  if (error) $("error").textContent = error.message[0].toUpperCase() + error.message.slice(1);
}

const info = await get("info").catch((error) => (showError(error), Promise.reject(error)));
const names = [...new Set([...Object.keys(info.presets.similar.weights), ...Object.keys(info.descriptors)])];
let query, upload, k, usedWeights, shownExample;
let running = false, outdated = false;

function change(patch, isNewStep = false) {
  query = { ...query, ...patch };
  if (isNewStep) writeAddress(query, upload, true);
  refresh();
}

/** Search from another example. The marks were about the last one, so they go. */
function startFrom(example, file) {
  const ranking = example.palette || query.palette ? { preset: undefined, weights: undefined } : {};
  [upload, k] = [file, PAGE];
  const fresh = { id: undefined, palette: undefined, ignore_background: undefined, relevant: [], irrelevant: [] };
  change({ ...fresh, ...ranking, ...example }, true);
  scrollTo({ top: 0 });
}

const actions = {
  pick: (id) => startFrom({ id }),
  mark(id, kind) {
    const [relevant, irrelevant] = [query.relevant, query.irrelevant].map((ids) => ids.filter((each) => each !== id));
    const marks = { relevant, irrelevant };
    if (!query[kind].includes(id)) marks[kind].push(id);
    change(marks);
  },
};
const showControls = makeControls(info, names, change);
const showPalette = makePicker((palette, isEdit) => {
  if (!isEdit) startFrom({ palette });
  else if (query.palette) change({ palette });
});

function showExample() {
  const example = upload ?? query.id;
  $("example").hidden = !example;
  if (example !== shownExample && example) (upload ? showBlob : showThumbnail)($("example"), example);
  shownExample = example;
  $("background-row").hidden = !upload;
  $("swatch").hidden = !query.palette;
  $("drop-text").textContent = `Drop, paste or pick ${example || query.palette ? "another" : "an"} image`;
  if (!query.palette) return;
  showPalette(query.palette);
  $("swatch").replaceChildren(...parsePalette(query.palette).map(({ color, share }) => {
    const band = make("span");
    Object.assign(band.style, { background: color, flex: share });
    return band;
  }));
}

/** Send one request at a time, and always end on the latest query, however fast a slider moves. */
async function refresh() {
  showExample();
  showControls(query, usedWeights);
  outdated = true;
  if (running) return;
  running = true;
  $("results").ariaBusy = true;
  while (outdated) {
    outdated = false;
    await (upload || query.id || query.palette ? find() : browse()).then(() => showError(), showError);
  }
  running = false;
  $("results").ariaBusy = false;
  writeAddress(query, upload, false);
}

async function find() {
  const subject = upload?.name ?? query.id ?? "these colors";
  $("status").textContent ||= "Searching…";
  const { hits, weights, notes } = await search({ ...query, k }, upload);
  usedWeights = weights;
  showControls(query, usedWeights);
  showResults(hits, query, names, actions);
  const keys = new Set(hits.flatMap((hit) => Object.keys(hit.metadata)));
  $("keys").replaceChildren(...[...keys].map((value) => make("option", { value })));
  const summary = hits.length ? `The ${hits.length} closest to ` : "No image qualifies for ";
  $("status").replaceChildren(summary, make("b", {}, make("bdi", {}, subject)), ...notes.map((note) => ` · ${note}`));
  $("show-more").hidden = hits.length < k || k >= MOST_HITS;
}

/** With no query, offer pictures from all over the collection. */
async function browse() {
  const count = Math.min(PAGE, info.total);
  const offsets = Array.from({ length: count }, (_, step) => Math.floor((step * info.total) / count));
  const pages = await Promise.all(offsets.map((offset) => get(`images?offset=${offset}&limit=1`)));
  showResults(pages.flatMap((page) => page.ids.map((id) => ({ id }))), query, names, actions);
  $("status").textContent = count ? "Choose a picture to find others like it." : "This index has no images yet.";
  $("show-more").hidden = true;
}

function takeFile(files) {
  if (files?.length) startFrom({}, files[0]);
}

function restore() {
  [query, upload, k] = [readAddress(), history.state?.upload, PAGE];
  if (query.palette) $("colors").open = true;
  refresh();
}

$("drop").onclick = () => $("file").click();
$("file").onchange = (event) => (takeFile(event.target.files), (event.target.value = ""));
$("show-more").onclick = () => ((k += PAGE), refresh());
addEventListener("paste", (event) => takeFile(event.clipboardData.files));
addEventListener("dragover", (event) => (event.preventDefault(), document.body.classList.add("dragging")));
addEventListener("dragleave", () => document.body.classList.remove("dragging"));
addEventListener("drop", (event) => {
  event.preventDefault();
  document.body.classList.remove("dragging");
  takeFile(event.dataTransfer.files);
});
addEventListener("popstate", restore);

$("total").textContent = `${info.total.toLocaleString()} images`;
$("ranking").open = !matchMedia("(max-width: 720px)").matches;
restore();
