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

/**
 * @param {string} text
 * @param {string} key What it does, by which it is found again when its table has been redrawn.
 * @param {() => void} onclick
 */
function button(text, key, onclick) {
  return Object.assign(make("button", "", text), { value: key, onclick });
}

/** The view's choices live in the address, so that a reload or a link keeps them. */
const choices = {
  /** @param {string} name */
  get: (name) => new URLSearchParams(location.hash.slice(1)).get(name),
  /** @type {(name: string, value: string) => void} */
  set(name, value) {
    const all = new URLSearchParams(location.hash.slice(1));
    if (value) all.set(name, value);
    else all.delete(name);
    history.replaceState(null, "", all.size ? `#${all}` : location.pathname);
  },
};

/** @type {(text: string) => string} */
const printable = (text) => text.replace(/[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}]/gu, "\ufffd");

/** @type {(text: string, tone?: string) => HTMLElement} */
const badge = (text, tone = "") => make("span", `badge ${tone}`, text);

const count = new Intl.NumberFormat("en").format;
const cents = new Intl.NumberFormat("en", { minimumFractionDigits: 2, maximumFractionDigits: 2 }).format;
const fractions = new Intl.NumberFormat("en", { minimumFractionDigits: 2, maximumFractionDigits: 4 }).format;
const minute = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", hour: "numeric", minute: "numeric", timeZoneName: "short" }).format;
const moment = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" }).format;

/** @type {(amount: number) => string} */
const money = (amount) => (amount > 0 && amount < 0.005 ? "<0.01" : cents(amount));
/** A node's price per hour has as many digits as its catalog gives. */
const price = fractions;

/** @type {(amount: number, noun: string) => string} */
const counted = (amount, noun) => `${count(amount)} ${noun}${amount === 1 ? "" : "s"}`;

/** @param {number} seconds */
function age(seconds) {
  if (seconds < 120) return `${seconds} s`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)} min`;
  return seconds < 172800 ? `${Math.floor(seconds / 3600)} h` : `${Math.floor(seconds / 86400)} days`;
}
