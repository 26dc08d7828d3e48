// Building pages. Text only ever becomes a text node, so users' text is never read as HTML.

const SVG_TAGS = new Set(["svg", "polyline", "line", "text"]);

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

export function table(headings, rows) {
  const head = h("tr", {}, headings.map((text) => h("th", { scope: "col" }, text)));
  const body = rows.map((cells) => h("tr", {}, cells.map((cell) => h("td", {}, cell))));
  return h("div", { class: "scroll" }, h("table", {}, h("thead", {}, head), h("tbody", {}, body)));
}

export function field(label, control, help) {
  return h("label", { class: "field" }, h("span", {}, label), control, help && h("small", {}, help));
}

/** `options` are [value, text] pairs. */
export function select(attributes, options, chosen) {
  const items = options.map(([value, text]) => h("option", { value, selected: value === chosen }, text));
  return h("select", attributes, items);
}

export function problem(error) {
  return h("p", { class: "problem", role: "alert" }, error.message, error.hint && ` ${error.hint}`);
}

export const warnings = (list) => list.map((each) => h("p", { class: "warning" }, each.message));

/** An event handler that runs one action at a time, and shows its failure in `place`. */
export function attempt(place, action) {
  let isBusy = false;
  return async (event) => {
    event.preventDefault();
    if (isBusy) return;
    isBusy = true;
    fill(place);
    try {
      await action(event);
    } catch (error) {
      if (error.name !== "AbortError") fill(place, problem(error));
    } finally {
      isBusy = false;
    }
  };
}

export function pause(seconds, signal) {
  return new Promise((resolve) => setTimeout(resolve, 1000 * seconds)).then(() => signal.throwIfAborted());
}
