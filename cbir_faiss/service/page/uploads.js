// Files that the person searched from. An address can't hold one, so it holds a key, and the browser keeps the file.

const LARGEST = 32 * 2 ** 20 - 2 ** 16; // the service's limit on a body, less room for the query
const KEPT_FOR = 24 * 60 * 60 * 1000;

const inMemory = new Map();

/** Read a file now, before it can be renamed or changed, and return its key. */
export async function keepUpload(file) {
  if (file.size > LARGEST) throw new Error(`“${file.name}” is too large: the limit is 32 MB.`);
  const bytes = await file.arrayBuffer().catch(() => null);
  if (!bytes?.byteLength) throw new Error(`“${file.name}” can't be read: it is a folder, is empty, or has been moved.`);
  const key = `${Date.now()}-${crypto.getRandomValues(new Uint32Array(1))[0]}`; // keys sort by age
  inMemory.set(key, new Blob([bytes]));
  inDatabase((files) => files.put(bytes, key));
  return key;
}

/** Return the file with this key, or undefined if it was picked in another browser or has been forgotten. */
export async function findUpload(key) {
  if (!inMemory.has(key)) {
    const bytes = await inDatabase((files) => files.get(key));
    if (bytes) inMemory.set(key, new Blob([bytes]));
  }
  return inMemory.get(key);
}

export function forgetOldUploads() {
  return inDatabase((files) => files.delete(IDBKeyRange.upperBound(String(Date.now() - KEPT_FOR))));
}

/** Run one request on the stored files. Where storage is full or forbidden, uploads last until a reload. */
async function inDatabase(request) {
  try {
    const opening = indexedDB.open("cbir-faiss");
    opening.onupgradeneeded = () => opening.result.createObjectStore("uploads");
    const database = await resultOf(opening);
    const result = resultOf(request(database.transaction("uploads", "readwrite").objectStore("uploads")));
    database.close(); // once the transaction ends
    return await result;
  } catch {
    return undefined;
  }
}

function resultOf(request) {
  return new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });
}
