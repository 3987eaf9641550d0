import { $ } from "./dom.js";

const token = () => sessionStorage.getItem("token");

function askForToken() {
  const dialog = $("login");
  if (!dialog.open) dialog.showModal();
  return new Promise((resolve) => {
    const store = () => resolve(sessionStorage.setItem("token", dialog.querySelector("input").value));
    dialog.addEventListener("close", store, { once: true });
  });
}

async function call(path, options = {}) {
  const headers = token() ? { Authorization: `Bearer ${token()}` } : {};
  const response = await fetch(path, { ...options, headers }).catch(() => {
    throw new Error("The service can't be reached.");
  });
  if (response.status === 401) return askForToken().then(() => call(path, options));
  if (!response.ok) throw new Error((await response.json().catch(() => ({}))).detail ?? response.statusText);
  return response;
}

export const get = async (path) => (await call(path)).json();

export async function search(query, file) {
  let body = JSON.stringify(query);
  if (file) {
    body = new FormData();
    body.append("query", JSON.stringify(query));
    body.append("image", file);
  }
  return (await call("search", { method: "POST", body })).json();
}

export function showBlob(image, blob) {
  image.src = URL.createObjectURL(blob);
  image.onload = () => URL.revokeObjectURL(image.src);
}

export function showThumbnail(image, id) {
  const path = `thumbnails/${encodeURIComponent(id)}`;
  if (!token()) image.src = path;
  // An <img> can't send the token.
  else call(path).then((response) => response.blob()).then((blob) => showBlob(image, blob), () => {});
}
