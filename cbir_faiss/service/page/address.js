// The address bar holds the query, so that it can be reloaded, shared and gone back to.

const TEXT = ["id", "palette", "preset", "rerank"];
const LISTS = ["relevant", "irrelevant"];
const STRUCTURES = ["weights", "where", "ignore_background"];

export function readAddress() {
  const parameters = new URLSearchParams(location.search);
  const query = {};
  for (const name of TEXT) query[name] = parameters.get(name) ?? undefined;
  for (const name of LISTS) query[name] = parameters.getAll(name);
  for (const name of STRUCTURES) {
    try {
      query[name] = JSON.parse(parameters.get(name)) ?? undefined;
    } catch {
      // A mangled link still opens, without that part.
    }
  }
  return query;
}

export function writeAddress(query, upload, isNewStep) {
  const parameters = new URLSearchParams();
  for (const name of TEXT) if (query[name]) parameters.set(name, query[name]);
  for (const name of LISTS) for (const id of query[name]) parameters.append(name, id);
  for (const name of STRUCTURES) if (query[name]) parameters.set(name, JSON.stringify(query[name]));
  // An uploaded file can't go in an address, but the history entry can keep it.
  history[isNewStep ? "pushState" : "replaceState"]({ upload }, "", parameters.size ? `?${parameters}` : location.pathname);
}
