// Building pages. Text only ever becomes a text node, so users' text is never read as HTML.

const SVG_TAGS = new Set(["svg", "polyline", "circle", "text"]);

/** A failure in the shape of the API's problems, from the service or from a form. */
export class Problem extends Error {
  constructor({ detail, hint, field, status, isOutage }) {
    super(detail);
    Object.assign(this, { hint, field, status, isOutage });
  }
}

export function h(tag, attributes = {}, ...children) {
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, ...children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return element;
}

/** On a narrow screen, the rows of a `stacked` table become cards. Any other table scrolls. */
export function table(title, headings, rows, { stacked = false } = {}) {
  const head = h("tr", {}, headings.map((text) => h("th", { scope: "col" }, text)));
  const label = (index) => stacked && index > 0 && (headings[index].textContent ?? headings[index]);
  const body = rows.map((cells) => h("tr", {}, cells.map((cell, index) => h("td", { "data-label": label(index) }, h("div", {}, cell)))));
  return h("div", { class: stacked ? "scroll stacked" : "scroll", role: "group", "aria-label": title, tabindex: 0 },
    h("table", { "aria-label": title }, h("thead", {}, head), h("tbody", {}, body)));
}

/** `pairs` are [title, value]. Those without a value are left out. */
export const facts = (pairs) => h("dl", {}, pairs.filter(([, value]) => value).map(([title, value]) => [h("dt", {}, title), h("dd", {}, value)]));

export function problem(error) {
  return h("p", { class: error.isOutage ? "problem outage" : "problem", role: "alert" }, error.message, error.hint && ` ${error.hint}`);
}

export const warning = (...text) => h("p", { class: "warning" }, text);
export const warnings = (list) => list.map((each) => warning(each.message));
export const empty = (...text) => h("p", { class: "empty" }, text);

/** An event handler that runs one action at a time, and shows its failure in `place`. */
export function attempt(place, action, explain = (error) => error) {
  let isBusy = false;
  return async (event) => {
    event.preventDefault();
    if (isBusy) return;
    isBusy = true;
    fill(place);
    try {
      await action(event);
    } catch (error) {
      if (error.name !== "AbortError") fill(place, problem(explain(error)));
    } finally {
      isBusy = false;
    }
  };
}

export function pause(seconds, signal) {
  return new Promise((resolve) => setTimeout(resolve, 1000 * seconds)).then(() => signal?.throwIfAborted());
}

/** A value that this tab keeps over a reload. */
export function kept(name, initial) {
  return {
    get: () => JSON.parse(sessionStorage.getItem(`fairhead.${name}`)) ?? initial,
    set: (value) => sessionStorage.setItem(`fairhead.${name}`, JSON.stringify(value)),
  };
}
