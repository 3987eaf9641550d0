// A palette is written as "#d22:3,navy:1", and edited as [{color, share}].

import { sum, withShare } from "./mix.js";

const painter = document.createElement("canvas").getContext("2d"); // it turns any CSS color into #rrggbb

/** Read a palette, with shares of 100. The service is the one to refuse a bad color; here it is only gray. */
export function readPalette(text) {
  const swatches = text.split(/,(?![^()]*\))/).map((entry) => {
    const [name, share] = entry.split(":");
    painter.fillStyle = "gray";
    painter.fillStyle = name.trim();
    painter.fillStyle = painter.fillStyle.replace(/^rgba\((.*),.*/, "rgb($1)"); // the service ignores opacity too
    return { color: painter.fillStyle, share: Number(share) > 0 ? Number(share) : 1 };
  });
  const total = sum(swatches.map(({ share }) => share));
  return swatches.map(({ color, share }) => ({ color, share: (100 * share) / total }));
}

export function writePalette(swatches) {
  return swatches.map(({ color, share }) => `${color}:${Number(share.toPrecision(4))}`).join(",");
}

/** Give one color a share of 100. The others divide the rest as they did before. */
export function withColorShare(swatches, position, share) {
  const others = [...swatches.keys()].filter((each) => each !== position);
  const shares = withShare({ ...swatches.map((swatch) => swatch.share) }, [position], share, others);
  return swatches.map(({ color }, each) => ({ color, share: shares[each] }));
}
