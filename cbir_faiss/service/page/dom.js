export const $ = (id) => document.getElementById(id);

/** Make an element. Strings become text nodes, so file names and metadata are never read as markup. */
export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

export function button(label, properties, ...children) {
  return make("button", { type: "button", ariaLabel: label, title: label, ...properties }, ...children);
}

const HUES = [220, 28, 150, 300, 190, 55, 350, 260, 95];

/** Return the color that stands for a descriptor on its slider and in each hit's bar. */
export function colorOf(name, names) {
  const position = names.indexOf(name);
  return `hsl(${HUES[position % HUES.length]} 70% ${position < HUES.length ? 52 : 36}%)`;
}
