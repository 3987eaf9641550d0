// Filters: from what a person types to the service's conditions, and from those to words.

const BOUNDS = { gte: "from", gt: "above", lte: "up to", lt: "below" };
const SIGNS = { ">=": "gte", "≥": "gte", ">": "gt", "<=": "lte", "≤": "lte", "<": "lt" };
const DATE = /^\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d)?)?$/;
const NUMBER = /^[+-]?(\d+([.,]\d*)?|[.,]\d+)$/;
const THOUSAND_OR_FRACTION = /^[+-]?[1-9]\d{0,2},\d{3}$/;

const isObject = (value) => value?.constructor === Object;

/**
 * Return the condition for a filled-in filter form, or throw an error that says what to change.
 * A value may be a range, as in 10..20 or <10, unless it is one of the key's `known` values.
 */
export function readCondition({ test, value, from, to }, known) {
  if (test === "set" || test === "unset") return { exists: test === "set" };
  if (test === "between") return readRange({ gte: from, lte: to });
  const text = known.includes(value) ? value : value.trim();
  if (!text) throw new Error("Type or choose a value.");
  const bounds = known.includes(text) ? null : boundsIn(text);
  if (bounds && test === "not") throw new Error("“Is not” takes a value. For a range, choose “is between”.");
  if (bounds) return readRange(bounds);
  return test === "not" ? { not: [text] } : [text];
}

function boundsIn(text) {
  const [, sign, limit] = text.match(/^(>=|<=|[<>≥≤])\s*([+\-.,]?\d.*)$/) ?? [];
  if (sign) return { [SIGNS[sign]]: limit };
  const [, gte, lte] = text.match(/^(.*?)(?:\.{2,3}|…)(.*)$/) ?? [];
  return [gte, lte].some((end) => /^\s*[+\-.,]?\d/.test(end)) ? { gte, lte } : null;
}

function readRange(texts) {
  const given = Object.entries(texts).filter(([, text]) => text?.trim());
  if (!given.length) throw new Error("Give at least one end of the range.");
  return checked(Object.fromEntries(given.map(([bound, text]) => [bound, readBound(text.trim())])));
}

function readBound(text) {
  if (DATE.test(text)) return text;
  if (THOUSAND_OR_FRACTION.test(text)) {
    throw new Error(`“${text}” can be read two ways. Write ${text.replace(",", "")} or ${text.replace(",", ".")}.`);
  }
  if (!NUMBER.test(text)) throw new Error(`“${text}” is not a number such as 12.5, or a date such as 2024-06-01.`);
  return Number(text.replace(",", "."));
}

function checked(range) {
  const [low, high] = [range.gte ?? range.gt, range.lte ?? range.lt];
  if (low === undefined || high === undefined) return range;
  if (typeof low !== typeof high) throw new Error("A range is of numbers or of dates, not one of each.");
  // A date alone stands for its whole day, so it isn't before a time on that day.
  if (low > high && !low.startsWith?.(high)) throw new Error(`Nothing lies from ${low} up to ${high}.`);
  return range;
}

const isTest = (condition) => isObject(condition) && !("exists" in condition);
const union = (a, b) => [...new Set([a, b].flat())];

/** Add a condition to a key's earlier one: values gather, and a bound replaces only the one on its own side. */
export function combined(earlier, added) {
  if (earlier === undefined) return added;
  if (!isObject(earlier) && !isObject(added)) return union(earlier, added);
  if (!isTest(earlier) || !isTest(added)) return added;
  if (added.not) return { ...earlier, not: union(earlier.not ?? [], added.not) };
  const sides = Object.keys(added).map((bound) => bound[0]); // "g" or "l"
  const kept = Object.entries(earlier).filter(([bound]) => !sides.includes(bound[0]));
  return checked({ ...Object.fromEntries(kept), ...added });
}

/** Return a filter in words, such as "price from 10 up to 20". */
export function describe(key, condition) {
  const list = (values) => [values].flat().map(textOf).join(" or ");
  if (!isObject(condition)) return `${key} is ${list(condition)}`;
  const bounds = Object.keys(BOUNDS).filter((bound) => condition[bound] != null);
  const phrases = bounds.map((bound) => `${BOUNDS[bound]} ${condition[bound]}`);
  if (condition.not != null) phrases.push(`is not ${list(condition.not)}`);
  if (condition.exists != null) phrases.push(condition.exists ? "is set" : "is not set");
  return [key, ...phrases].join(" ");
}

/** Return a metadata value as text. */
export function textOf(value) {
  if (Array.isArray(value)) return value.map(textOf).join(", ");
  return typeof value === "string" ? value : JSON.stringify(value);
}
