// How results are ordered: presets and aspects first, and single descriptors one step away.

import { h } from "../dom.js";
import { byAspect, descriptorsFor, isUsable, shareOf, withShare } from "../mix.js";
import { refine, refineSoon } from "../navigation.js";
import { kindOf, NO_MARKS } from "../query.js";
import { button, capitalized, checkbox, shareSlider } from "./parts.js";

const PRESETS = {
  meaning: ["Meaning", "The same kind of thing, in any color"],
  similar: ["Overall look", "Color, texture and shape together"],
  color: ["Color", "The same colors, in any arrangement"],
  texture: ["Texture", "The same grain and patterns"],
  shape: ["Shape", "The same outlines and layout"],
  copies: ["Copies", "Resized or recompressed copies of the picture"],
  hierarchical: ["Corners", "Color moments at corners, in two stages"],
};

export function ranking(state) {
  const { info, query } = state;
  const kind = kindOf(query);
  const isStored = query.id && !query.box && !query.ignore_background; // then vectors that the user supplied count too
  const names = descriptorsFor(info, isStored ? "stored" : kind);
  const aspects = byAspect(info, names);

  const preset = query.preset ?? (kind === "image" && !query.weights ? info.default_preset : undefined);
  // Only the answer tells the weights that colors and words choose, or that a picture lacks one of a preset's descriptors.
  const isForeseen = kind === "image" && (state.waitingFor || !state.answer);
  const weights = query.weights ?? (isForeseen ? info.presets[preset] : state.answer)?.weights ?? {};

  function slider(label, own, className) {
    const others = names.filter((name) => !own.includes(name));
    const fallbacks = [info.presets.similar, info.presets[info.default_preset]].map((each) => each?.weights ?? {});
    const change = (share) =>
      refineSoon({ preset: undefined, weights: withShare(weights, own, share, others, fallbacks) });
    const control = shareSlider(label, shareOf(weights, own), change, { disabled: !others.length });
    return h("div", { key: label, class: `slider ${className}` }, h("span", {}, label), control);
  }

  const described = ({ aspect, names: own }) =>
    own.map((name) => [slider(name, [name], aspect), h("small", {}, info.descriptors[name].summary)]);
  // What is neither color, texture, shape nor meaning is reached through its descriptors.
  const leading = aspects.filter(({ aspect }) => aspect !== "other");

  return h(
    "section",
    { id: "ranking" },
    h("h2", {}, "Compare by"),
    kind === "text" ? h("p", {}, "What the pictures show") : presets(info, kind, names, query.weights ? null : preset),
    kind === "image" &&
      aspects.length > 1 &&
      h(
        "div",
        { id: "aspects" },
        leading.map(({ aspect, names: own }) => slider(capitalized(aspect), own, aspect)),
      ),
    stages(info.presets[preset]),
    h(
      "details",
      {},
      h("summary", {}, "Fine-tune"),
      kind === "image" && backgroundOption(query),
      checkbox("Favor look-alike groups", "Results that resemble each other move up.", Boolean(query.rerank), (isOn) =>
        refine({ rerank: isOn ? "graph" : undefined }),
      ),
      kind !== "text" && h("div", { id: "descriptors" }, aspects.map(described)),
    ),
  );
}

function presets(info, kind, names, chosen) {
  const order = Object.keys(PRESETS);
  const offered = new Set([...order.filter((name) => name in info.presets), ...Object.keys(info.presets)]);

  function chip(name) {
    const [label, hint] = order.includes(name) ? PRESETS[name] : [name, "A saved mix"];
    const disabled = !isUsable(info.presets[name], names);
    const title = disabled ? "This search has nothing that this preset compares" : hint;
    const onclick = () => refine({ preset: name, weights: undefined });
    return button({ key: name, "aria-pressed": name === chosen, disabled, title, onclick }, label);
  }

  const automatic = () => refine({ preset: undefined, weights: undefined });
  return h(
    "div",
    { id: "presets", class: "chips", role: "group", "aria-label": "Presets" },
    kind === "palette" && button({ "aria-pressed": chosen === undefined, onclick: automatic }, "Automatic"),
    [...offered].map(chip),
  );
}

function stages(preset) {
  const steps = preset?.shortlist.map(({ k, weights }) => `the closest ${k} by ${Object.keys(weights).join(" and ")}`);
  return steps?.length > 0 && h("small", {}, `Only ${steps.join(", then ")} are ranked.`);
}

function backgroundOption(query) {
  const change = (isOn) => refine({ ...NO_MARKS, ignore_background: isOn || undefined });
  return checkbox("Ignore a plain background", "For products on a backdrop.", Boolean(query.ignore_background), change);
}
