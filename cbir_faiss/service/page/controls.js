// The side panel. Each control reports through `change`, and `show` redraws them all from the query.

import { $, button, colorOf, make } from "./dom.js";

const NUMBER = String.raw`[+-]?\d+(?:\.\d+)?`;
const RANGE = new RegExp(`^(${NUMBER})?\\.\\.(${NUMBER})?$`);

export function makeControls(info, names, change) {
  let query, weights;

  const chips = Object.keys(info.presets).map((preset) =>
    make("button", { type: "button", onclick: () => change({ preset, weights: undefined }) }, preset),
  );
  $("presets").replaceChildren(...chips);

  const sliders = names.map((name) => {
    const input = make("input", { type: "range", min: 0, max: 4, step: 0.05, name });
    input.style.color = colorOf(name, names);
    input.oninput = () => change({ weights: withoutZeros({ ...weights, [name]: Number(input.value) }) });
    const output = make("output");
    return { name, input, output, row: make("label", { className: "slider" }, make("span", {}, name), input, output) };
  });

  $("graph").onchange = (event) => change({ rerank: event.target.checked ? "graph" : undefined });
  $("background").onchange = (event) => change({ ignore_background: event.target.checked || undefined });
  $("clear-marks").onclick = () => change({ relevant: [], irrelevant: [] });

  $("filter").onsubmit = (event) => {
    event.preventDefault();
    const [key, value] = ["key", "value"].map((name) => event.target.elements[name].value.trim());
    const [range, gte, lte] = value.match(RANGE) ?? [];
    const earlier = Array.isArray(query.where?.[key]) ? query.where[key] : [];
    const condition = range ? { gte: gte && Number(gte), lte: lte && Number(lte) } : [...new Set([...earlier, value])];
    event.target.reset();
    change({ where: { ...query.where, [key]: condition } });
  };

  function filterChip([key, condition]) {
    const isRange = condition?.constructor === Object;
    const text = `${key}: ${isRange ? `${condition.gte ?? ""}..${condition.lte ?? ""}` : [condition].flat().join(" or ")}`;
    const rest = Object.entries(query.where).filter(([other]) => other !== key);
    const onclick = () => change({ where: rest.length ? Object.fromEntries(rest) : undefined });
    return button(`Remove the filter ${text}`, { onclick }, `${text} ×`);
  }

  /** `used` is what the last search was weighted by, which a palette chooses for itself. */
  return function show(current, used) {
    query = current;
    const name = query.preset ?? (query.palette ? undefined : "similar");
    const preset = info.presets[name];
    weights = query.weights ?? (query.palette ? used : preset?.weights) ?? {};
    for (const chip of chips) chip.ariaPressed = chip.textContent === name && !query.weights;
    const stages = (preset?.shortlist ?? []).map((stage) => `the best ${stage.k} by ${Object.keys(stage.weights).join(" and ")}`);
    $("stages").hidden = !stages.length;
    $("stages").textContent = `First ${stages.join(", then ")}, ranked by:`;
    const isSliding = document.activeElement.type === "range";
    for (const { name, input, output, row } of sliders) {
      const weight = Array.isArray(weights[name]) ? 1 : (weights[name] ?? 0);
      input.max = Math.max(4, weight);
      input.value = output.value = Number(Number(weight).toFixed(2));
      if (!isSliding || !row.isConnected) $(weight ? "sliders" : "more-sliders").append(row); // never from under a hand
    }
    $("more").hidden = !$("more-sliders").children.length;
    $("graph").checked = Boolean(query.rerank);
    $("background").checked = Boolean(query.ignore_background);
    $("filters").replaceChildren(...Object.entries(query.where ?? {}).map(filterChip));
    if (query.where) $("filtering").open = true;
    const marks = query.relevant.length + query.irrelevant.length;
    $("clear-marks").hidden = !marks;
    $("clear-marks").textContent = `Clear ${marks} mark${marks === 1 ? "" : "s"}`;
  };
}

const withoutZeros = (weights) => Object.fromEntries(Object.entries(weights).filter(([, weight]) => weight));
