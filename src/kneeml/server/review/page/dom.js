// Building elements. Children go in as text, so no name can become markup.

export const $ = (id) => document.getElementById(id);

export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.flat(2).filter((child) => child || child === 0));
  return element;
}

export function say(text, failed = false) {
  $("status").textContent = text;
  $("status").className = failed ? "failed" : "";
}

export const sentence = (text) => text[0].toUpperCase() + text.slice(1).replace(/\.?$/, ".");
export const percent = (share) => `${Math.round(100 * share)}%`;
export const kneeName = (side) => ({ L: "Left knee", R: "Right knee" })[side] ?? "Knee";
