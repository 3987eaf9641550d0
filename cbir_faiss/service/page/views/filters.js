// Narrowing the results by metadata, and keeping one of each group.

import { addFilter, editFilter } from "../actions.js";
import { getKeys, getValues } from "../api.js";
import { textOf } from "../conditions.js";
import { h } from "../dom.js";
import { refine } from "../navigation.js";
import { kindOf } from "../query.js";
import { want } from "../resources.js";
import { form } from "./parts.js";

const TESTS = { is: "is", not: "is not", between: "is between", set: "is set", unset: "is not set" };

export function filters(state) {
  const { query } = state;
  const kinds = want(["keys", state.commit], getKeys).value ?? {};
  const keys = Object.keys(kinds);
  const chooseKey = (key) =>
    editFilter({ key, test: kinds[key] === "date" ? "between" : "is", value: "", from: "", to: "" });
  const group = (key) => refine({ group_by: key || undefined });
  return h(
    "section",
    { id: "filtering" },
    h("h2", {}, "Narrow down"),
    form(
      { id: "filter" },
      addFilter,
      keyMenu("Filter by", "Choose a detail…", keys, state.filter.key, chooseKey),
      state.filter.key && conditionFields(state, kinds[state.filter.key]),
    ),
    kindOf(query) && !query.match && keyMenu("One result for each", "Picture", keys, query.group_by ?? "", group),
  );
}

/** A menu of metadata keys. It holds the chosen one even if no picture has it, as a link may name any. */
function keyMenu(label, none, keys, value, change) {
  const options = [...new Set(["", ...keys, value])].map((key) => h("option", { key, value: key }, key || none));
  const menu = h("select", { value, "aria-label": label, onchange: ({ target }) => change(target.value) }, options);
  return h("label", { class: "field" }, h("span", {}, label), menu);
}

function conditionFields({ filter, commit }, kind) {
  const wantValues = (prefix) =>
    want(["values", commit, filter.key, prefix], (signal) => getValues(filter.key, prefix, signal)).value;
  const commonest = wantValues("") ?? [];
  const suggested = wantValues(filter.value.trim()) ?? commonest;
  const input = (name, label, properties) =>
    h("input", {
      key: name,
      value: filter[name],
      placeholder: label,
      autocomplete: "off",
      "aria-label": label,
      "aria-invalid": Boolean(filter.problem),
      oninput: ({ target }) => editFilter({ [name]: target.value }),
      ...properties,
    });
  const type = kind === "date" ? "date" : "text";
  return [
    h(
      "select",
      { value: filter.test, "aria-label": "Test", onchange: ({ target }) => editFilter({ test: target.value }) },
      Object.entries(TESTS).map(([value, words]) => h("option", { value }, words)),
    ),
    ["is", "not"].includes(filter.test) && input("value", "Value", { list: "values" }),
    filter.test === "between" &&
      h("div", { class: "range" }, input("from", "From", { type }), "and", input("to", "To", { type })),
    h(
      "datalist",
      { id: "values" },
      suggested.map((value) => h("option", { value: textOf(value) })),
    ),
    filter.problem && h("p", { class: "problem", role: "alert" }, filter.problem),
    h("button", { key: "add" }, "Add the filter"),
  ];
}
