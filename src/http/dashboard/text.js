// Elements and figures. Whatever the daemon says reaches the page as text, never as markup.

/**
 * @template {Element} [T=HTMLElement]
 * @param {string} selector
 * @param {ParentNode} within
 * @returns {T}
 */
function find(selector, within = document) {
  return /** @type {T} */ (within.querySelector(selector));
}

/**
 * @param {string} tag
 * @param {string} className
 * @param {(Node | string)[]} children
 */
function make(tag, className, ...children) {
  const element = Object.assign(document.createElement(tag), { className });
  element.append(...children);
  return element;
}

/**
 * Leaves what has not changed alone, so that a refresh keeps the focus and the selection.
 * @param {Element} element
 * @param {(Node | string)[]} children
 */
function show(element, ...children) {
  const wanted = /** @type {Element} */ (element.cloneNode());
  wanted.append(...children);
  if (!wanted.isEqualNode(element)) element.replaceChildren(...wanted.childNodes);
}

/** @type {(text: string) => string} */
const printable = (text) => text.replace(/[\p{Cc}\p{Bidi_Control}]/gu, "\ufffd");

/** @type {(text: string, tone?: string) => HTMLElement} */
const badge = (text, tone = "") => make("span", `badge ${tone}`, text);

const count = new Intl.NumberFormat("en").format;
const cents = new Intl.NumberFormat("en", { minimumFractionDigits: 2, maximumFractionDigits: 2 }).format;
const fractions = new Intl.NumberFormat("en", { minimumFractionDigits: 2, maximumFractionDigits: 4 }).format;
const minute = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", hour: "numeric", minute: "numeric" }).format;
const moment = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" }).format;

/** @type {(amount: number) => string} */
const money = (amount) => (amount < 1 ? fractions(amount) : cents(amount));

/** @param {number} seconds */
function age(seconds) {
  if (seconds < 120) return `${seconds} s`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)} min`;
  return seconds < 172800 ? `${Math.floor(seconds / 3600)} h` : `${Math.floor(seconds / 86400)} days`;
}
