// Calls to the server.

import { $ } from "./dom.js";

// The link says who reads, and whether `alone`, in a `study` or for its `consensus`.
export const sitting = {};

export async function call(path, query = {}, options = {}) {
  const asked = new URLSearchParams({ blind: $("blind").checked, ...query });
  const response = await fetch(`api/${path}?${asked}`, options).catch(() => {
    throw new Error("kneeml does not answer, so your last change may not be saved. Start kneeml review again, and open its new link.");
  });
  if (response.status === 413) throw new Error("This is larger than kneeml reads.");
  if (!response.ok) {
    const { detail } = await response.json();
    throw new Error(detail[0].msg ?? detail); // FastAPI lists what is wrong with a malformed call.
  }
  return response;
}

export const get = async (path, query) => (await call(path, query)).json();

export async function post(path, body = {}) {
  const options = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  return (await call(path, {}, options)).json();
}

export async function planes(path, query) {
  const buffer = await (await call(path, query)).arrayBuffer();
  let offset = 4 + new DataView(buffer).getUint32(0, true);
  return JSON.parse(new TextDecoder().decode(buffer.slice(4, offset))).map((facts) => {
    const pixels = new Uint16Array(buffer, offset, facts.shape.reduce((a, b) => a * b));
    offset += pixels.byteLength;
    return { ...facts, pixels };
  });
}
