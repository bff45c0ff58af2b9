// Small helpers. Text enters the page only as text nodes, never as markup.

export const $ = (id) => document.getElementById(id);

export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter((child) => child || child === 0));
  return element;
}

/** Leaves an unchanged element alone, so that its text can be selected. */
export function write(element, text, className = element.className) {
  if (element.textContent !== text) element.textContent = text;
  if (element.className !== className) element.className = className;
}

const shown = new WeakMap();

/** Rebuilds a list only when `key` changes, so that no button vanishes under a click. */
export function fill(element, key, children) {
  const text = JSON.stringify(key);
  if (shown.get(element) === text) return;
  shown.set(element, text);
  element.replaceChildren(...children());
}

export function markStale(element, why) {
  if (!why) delete element.dataset.stale;
  else if (element.dataset.stale !== why) element.dataset.stale = why;
}

export function toast(text) {
  const parts = text.split("`").map((part, i) => (i % 2 ? make("code", {}, part) : part));
  const note = make("p", {}, ...parts);
  if ([...$("toasts").children].some((one) => one.textContent === note.textContent)) return;
  $("toasts").append(note);
  setTimeout(() => note.remove(), 4000 + 40 * text.length);
}

export function number(value, digits, unit = "") {
  if (value == null) return "–";
  return (
    value
      .toFixed(digits)
      .replace(/^-(?=[0.]*$)/, "")
      .replace("-", "−") + unit
  );
}

export const cm = (metres) => (metres == null ? null : 100 * metres);

export const minutes = (seconds) =>
  `${Math.floor(seconds / 60)}:${String(Math.floor(seconds % 60)).padStart(2, "0")}`;

export const sentence = (text) => text && `${text[0].toUpperCase()}${text.slice(1)}.`;
