// Weights as people see them: shares of 100, for descriptors and for the aspects that they belong to.

const ASPECTS = ["color", "texture", "shape", "meaning", "other"];

const LEAST_SHARE = 10;

export const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);

export const aspectOf = (info, name) => info.descriptors[name]?.aspect ?? "other";

/** Return the descriptors that can rank from an "image", a "palette", "text" or what is "stored" for an id. */
export function descriptorsFor(info, source) {
  const ranks = ({ metric, answers }) => metric !== "keypoints" && (source === "stored" || answers.includes(source));
  return Object.keys(info.descriptors).filter((name) => ranks(info.descriptors[name]));
}

/** Return [{aspect, names}] for the aspects that these descriptors belong to. */
export function byAspect(info, names) {
  const groups = ASPECTS.map((aspect) => ({ aspect, names: names.filter((name) => aspectOf(info, name) === aspect) }));
  return groups.filter((group) => group.names.length);
}

/** Return whether a preset can be used with only these descriptors, and still be about what its name says. */
export function isUsable({ weights, shortlist }, names) {
  const stagesFit = shortlist.every((stage) => Object.keys(stage.weights).every((name) => names.includes(name)));
  return stagesFit && shareOf(weights, names) >= LEAST_SHARE;
}

// A list weights a descriptor's components, and the descriptor itself then has weight 1.
const weightOf = (weights, name) => (Array.isArray(weights[name]) ? 1 : (weights[name] ?? 0));

const totalOf = (weights, names) => sum(names.map((name) => weightOf(weights, name)));

/** Return the share of 100 that some names hold together. */
export function shareOf(weights, names) {
  return (100 * totalOf(weights, names)) / totalOf(weights, Object.keys(weights)) || 0;
}

/**
 * Return weights in which `names` hold `share` of 100, and `others` the rest. Each side keeps its own proportions.
 * A side that had no weight takes those of the first of `fallbacks` that gives it some, or else equal ones.
 */
export function withShare(weights, names, share, others, fallbacks = []) {
  function spread(side, amount) {
    const equal = Object.fromEntries(side.map((name) => [name, 1]));
    const model = [weights, ...fallbacks].find((each) => totalOf(each, side)) ?? equal;
    const total = totalOf(model, side);
    return side.map((name) => [name, Number(((amount * weightOf(model, name)) / total).toPrecision(4))]);
  }
  return Object.fromEntries([...spread(names, share), ...spread(others, 100 - share)].filter(([, weight]) => weight));
}

/**
 * Return how alike a hit is to the query in each aspect, the most alike first: 1 if they are the same, and 0 if the
 * hit is no closer than the `ordinary` hits are. Raw distances can't be compared, as each descriptor has its own scale.
 */
export function likenesses(info, hit, ordinary) {
  const rated = byAspect(info, Object.keys(hit.parts)).map(({ aspect, names }) => {
    const usual = sum(ordinary.map((each) => totalOf(each.parts, names))) / ordinary.length;
    const own = totalOf(hit.parts, names);
    return { aspect, likeness: own ? Math.max(0, 1 - own / usual) : 1 };
  });
  return rated.sort((a, b) => b.likeness - a.likeness);
}
