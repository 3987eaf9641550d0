// Starts the page, and listens to what happens outside any one view.

import { searchFromFile } from "./actions.js";
import { draw } from "./dom.js";
import { checkIndex, followAddress, load } from "./navigation.js";
import { loadWanted } from "./resources.js";
import { onUpdate, state, update } from "./state.js";
import { forgetOldUploads } from "./uploads.js";
import { page } from "./views/page.js";
import { headingOf } from "./views/results.js";
import { DRAGGED_ID } from "./views/parts.js";

const CHECK_EVERY = 5000; // milliseconds

onUpdate(() => {
  draw(document.body, page(state));
  document.title = `${headingOf(state.query)} · cbir-faiss`;
  loadWanted();
});

addEventListener("popstate", followAddress);
addEventListener("focus", checkIndex);
setInterval(checkIndex, CHECK_EVERY);

// By a double click's second click, something else has moved under the pointer.
function ignoreSecondClick(event) {
  if (event.detail < 2 || event.target.closest("input, label, summary, .repeats")) return;
  event.preventDefault();
  event.stopPropagation();
}
addEventListener("click", ignoreSecondClick, { capture: true });

addEventListener("paste", ({ clipboardData }) => {
  if (clipboardData.files.length) searchFromFile(clipboardData.files[0]);
});

// A result that is dragged counts only on the drop zone, and text dragged into a field is the field's.
const isForPage = ({ dataTransfer: { types }, target }) =>
  !types.includes(DRAGGED_ID) && (types.includes("Files") || !target.closest?.("input"));

addEventListener("dragover", (event) => {
  if (!isForPage(event)) return;
  event.preventDefault();
  if (!state.isDragging && event.dataTransfer.types.includes("Files")) update({ isDragging: true });
});
addEventListener("dragleave", (event) => {
  if (state.isDragging && !event.relatedTarget) update({ isDragging: false });
});
addEventListener("drop", (event) => {
  if (!isForPage(event)) return;
  event.preventDefault();
  const [file] = event.dataTransfer.files;
  update({
    isDragging: false,
    notice: file ? null : "That wasn't a file. Copy the picture and paste it here, or save it first.",
  });
  if (file) searchFromFile(file);
});

forgetOldUploads();
load();
