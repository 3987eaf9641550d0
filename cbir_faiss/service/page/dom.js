// Views describe the page with `h`, and `draw` changes the document to fit that description.

const SVG = "http://www.w3.org/2000/svg";
const FOCUSABLE = "a[href], button:enabled, input:enabled, select, summary";
const NOT_ATTRIBUTES = new Set(["key", "onmount", "style", "value", "checked"]);
const descriptions = new WeakMap(); // what each node was last drawn from

/**
 * Describe an element. Strings become text nodes, so ids and metadata are never read as markup.
 *
 * Properties are attributes, but for these: `key` tells siblings apart, `style` is an object, `on…` are handlers,
 * `onmount` is called once the element is in the document, and `value` and `checked` overrule what a control holds.
 */
export function h(tag, properties, ...children) {
  const drawn = children.flat(Infinity).map((child) => (child?.tag ? child : { text: textOf(child) }));
  return { tag, properties: properties ?? {}, children: drawn };
}

// An absent child is an empty text node, so that its siblings keep their places.
const textOf = (child) => (child === false || child == null ? "" : String(child));

/** Make `root` hold the described children. The keyboard's focus stays where it is, or as near as it can. */
export function draw(root, ...children) {
  const trail = trailTo(document.activeElement);
  const added = [];
  drawChildren(root, h("", null, children).children, added);
  if (document.activeElement === document.body) refocus(trail);
  for (const element of added) descriptions.get(element).properties.onmount?.(element);
}

const identity = ({ tag, properties }, position) =>
  properties?.key === undefined ? `${tag} at ${position}` : `${tag} for ${properties.key}`;

function drawChildren(parent, children, added) {
  const names = children.map(identity);
  const wanted = new Set(names);
  const kept = new Map();
  for (const node of [...parent.childNodes]) {
    const name = descriptions.get(node)?.name;
    if (wanted.has(name)) kept.set(name, node);
    else if (name) node.remove(); // nodes that we didn't draw, such as a browser extension's, are left alone
  }
  let next = parent.firstChild;
  children.forEach((child, position) => {
    const node = kept.get(names[position]) ?? create(child, parent, added);
    while (next && !descriptions.has(next)) next = next.nextSibling;
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
    if (child.tag) drawElement(node, child, added);
    else if (node.data !== child.text) node.data = child.text;
    descriptions.set(node, { name: names[position], properties: child.properties });
  });
}

function create({ tag }, parent, added) {
  if (!tag) return document.createTextNode("");
  added.push(document.createElementNS(tag === "svg" ? SVG : parent.namespaceURI, tag));
  return added.at(-1);
}

function drawElement(element, { properties, children }, added) {
  const before = descriptions.get(element)?.properties ?? {};
  const { style, value, checked } = properties;
  forChanges(before, properties, (name, setting) => setProperty(element, name, setting));
  forChanges(before.style, style, (name, setting) => element.style.setProperty(name, setting ?? ""));
  drawChildren(element, children, added);
  // Last, as a slider's value depends on its bounds, and a menu's on its options.
  if (value !== undefined && element.value !== String(value)) element.value = value;
  if (checked !== undefined) element.checked = checked;
}

function forChanges(before, after, apply) {
  for (const name in before) if (after?.[name] === undefined) apply(name, undefined);
  for (const name in after) if (after[name] !== before?.[name]) apply(name, after[name]);
}

function setProperty(element, name, setting) {
  if (NOT_ATTRIBUTES.has(name)) return;
  // A handler's result is dropped, as `false` would cancel the event.
  if (name.startsWith("on")) element[name] = setting && ((event) => void setting(event));
  else if (setting == null || (setting === false && !name.startsWith("aria-"))) element.removeAttribute(name);
  else element.setAttribute(name, setting);
}

/** Return an element and its ancestors, each with the position of the one before among its children. */
function trailTo(element) {
  const trail = [];
  for (let position; element && element !== document.body; element = element.parentElement) {
    trail.push({ element, position });
    position = [...element.parentElement.children].indexOf(element);
  }
  return trail;
}

/** Focus the same element if it only moved; else what took its place in a list, or the region around it. */
function refocus(trail) {
  if (!trail.length) return;
  const left = trail.filter(({ element }) => element.isConnected);
  const { element, position } = left[0] ?? {};
  const same = element === trail[0].element ? element : null;
  const successor = element?.matches("ul") ? (element.children[position] ?? element.lastElementChild) : null;
  const region = element?.closest("[tabindex]") ?? document.querySelector("main");
  for (const candidate of [same, successor?.querySelector(FOCUSABLE), region]) {
    if (document.activeElement === document.body) candidate?.focus({ preventScroll: true });
  }
}
