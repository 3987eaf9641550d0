// Pictures, and the outlines that are drawn over them.

import { uploadOf } from "../answers.js";
import { getPicture, getPreview, getRecord, sideFor } from "../api.js";
import { h } from "../dom.js";
import { want } from "../resources.js";

const THUMBNAIL = 256;

/** Want a stored image's picture, as of the commit that the page shows. */
export function wantPicture({ commit }, id, size = THUMBNAIL) {
  const load = async (signal) => ({ url: URL.createObjectURL(await getPicture(id, size, signal)) });
  return commit ? want(["picture", commit, id, size], load) : {};
}

export const wantRecord = ({ commit }, id) => want(["record", commit, id], (signal) => getRecord(id, signal));

/** Want a large picture of a stored image, with the image's own `size`. The thumbnail stands in until it comes. */
export function wantLarge(state, id) {
  const small = wantPicture(state, id);
  const size = wantRecord(state, id).value?.size;
  const large = size && wantPicture(state, id, sideFor(size));
  const { value, error } = large?.value ? large : small;
  return { error, value: value && { ...value, size } };
}

/** Want the picture that the query searches from, with the `size` that its box and regions count in. */
export function wantSubject(state) {
  const { query } = state;
  if (query.upload) {
    return want(["upload", query.upload], async (signal) => {
      const { blob, size } = await getPreview(await uploadOf(query), signal);
      return { url: URL.createObjectURL(blob), size };
    });
  }
  return wantLarge(state, query.id);
}

/** Show a wanted picture, or why there is none. `corners` outline a part of it, in pixels of `size`. */
export function picture({ value, error }, { corners, size = value?.size, alt = "" } = {}) {
  if (error)
    return h(
      "span",
      { class: "frame absent", title: error.message },
      h("b", {}, "No picture"),
      h("span", {}, error.message),
    );
  if (!value) return h("span", { class: "frame" });
  return h(
    "span",
    { class: "frame" },
    h("img", { src: value.url, alt, draggable: "false" }),
    corners && size && outline(corners, size),
  );
}

export function outline(corners, [width, height]) {
  const part = `M${corners.join("L")}z`;
  return h(
    "svg",
    { class: "outline", viewBox: `0 0 ${width} ${height}`, "aria-hidden": true },
    h("path", { class: "shade", d: `M0 0H${width}V${height}H0z${part}` }),
    h("polygon", { points: corners.join(" ") }),
  );
}

export const cornersOf = ([x, y, width, height]) => [
  [x, y],
  [x + width, y],
  [x + width, y + height],
  [x, y + height],
];
