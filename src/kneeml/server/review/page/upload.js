// Sending dropped or chosen files to the server.

import { call, post } from "./api.js";
import { say } from "./dom.js";

export const chosen = (input) => [...input.files].map((file) => [file.webkitRelativePath || file.name, file]);

export async function dropped({ items }) {
  const entries = [...items].map((item) => [item.webkitGetAsEntry(), item.getAsFile()]);
  const each = entries.map(([entry, file]) => (entry ? filesIn(entry) : file ? [[file.name, file]] : []));
  return (await Promise.all(each)).flat();
}

async function filesIn(entry) {
  if (entry.isFile) return [[entry.fullPath.slice(1), await new Promise((...ends) => entry.file(...ends))]];
  const reader = entry.createReader(), files = [];
  // A folder gives its entries a hundred at a time.
  for (let some; (some = await new Promise((...ends) => reader.readEntries(...ends))).length; ) {
    for (const inner of some) files.push(...(await filesIn(inner)));
  }
  return files;
}

// Gives the cases' ids, and what to tell the reader.
export async function upload(files) {
  const batch = [...crypto.getRandomValues(new Uint8Array(8))].map((byte) => byte.toString(16).padStart(2, "0")).join("");
  for (const [index, [name, body]] of files.entries()) {
    say(`Adding file ${index + 1} of ${files.length}.`);
    // A study that lacks a file could get a wrong answer, so one failure stops all.
    await call(`uploads/${batch}`, { name }, { method: "PUT", body }).catch((error) => {
      throw new Error(`No case was added. ${name}: ${error.message}`);
    });
  }
  const { added, again, notes } = await post(`uploads/${batch}`);
  return [[...added, ...again], [`Cases added: ${added.length}.`, ...(again.length ? [`Listed already: ${again.length}.`] : []), ...notes].join(" ")];
}
