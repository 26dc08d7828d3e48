// What all forms share. A control is named after its field in the API, so errors can use its label.

import { upload } from "./api.js";
import { attempt, fill, h, Problem } from "./dom.js";

const REFERENCE = "/docs describes every field.";
// A user's own words come in quotes, and stay as they are.
const QUOTED_OR_NAME = /(?<!\w)(?:'[^']*'|"[^"]*")|`([\w.]+)`|\b(?:the )?option (\w+)|\b([a-z]+(?:[._][a-z]+)+)\b/g;
let fieldCount = 0;

export function field(label, control, help) {
  const id = (control.id = `field-${++fieldCount}`);
  if (help) control.setAttribute("aria-describedby", `${id}-help`);
  return h("div", { class: "field" }, h("label", { class: "title", for: id }, label), control, help && h("small", { id: `${id}-help` }, help));
}

export const text = (name, placeholder, more) => h("input", { name, placeholder, autocomplete: "off", ...more });
/** Not of the type `number`, with which a browser drops the comma of 0,1 and leaves 1. */
export const decimal = (name, more) => text(name, null, { inputmode: "decimal", ...more });
export const box = (name, value, label = value) => h("label", { class: "tick" }, h("input", { type: "checkbox", name, value }), label);
export const options = (pairs, chosen) => pairs.map(([value, label]) => h("option", { value, selected: value === chosen }, label));
export const select = (attributes, pairs, chosen) => h("select", attributes, options(pairs, chosen));
export const folded = (title, ...children) => h("details", {}, h("summary", {}, title), children);

/** Controls that are shown, and count, only while `isWanted(form's data)` holds. */
export function when(isWanted, ...children) {
  return Object.assign(h("fieldset", { class: "part" }, children), { isWanted });
}

/** In the order of the page, so that a part may depend on one before it. */
export function showWantedParts(form) {
  for (const part of form.querySelectorAll(".part")) part.hidden = part.disabled = !part.isWanted(new FormData(form));
}

/** Reads 0.1, 0,1 and 10% alike. Undefined if there is no text. */
export function readNumber(written, name) {
  if (!written?.trim()) return undefined;
  const [, digits, percent] = /^([-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d+)?) ?(%?)$/i.exec(written.trim()) ?? [];
  if (!digits) throw new Problem({ field: name, detail: `'${written}' is not a number.` });
  if (/^[-+]?[1-9]\d{0,2},\d{3}$/.test(digits)) {
    throw new Problem({ field: name, detail: `'${written}' can be read in two ways.`, hint: "Write it with a point, or with no mark." });
  }
  const value = Number(digits.replace(",", "."));
  return percent ? Number((value / 100).toPrecision(15)) : value;
}

/** The error, with the form's labels in place of the API's names for its fields. */
export function inWordsOf(form, error) {
  const controls = [...form.elements].filter((control) => control.name && !control.matches(":disabled"));
  const labelOf = (control) => control && (control.closest("[data-title]")?.dataset.title ?? control.labels[0]?.textContent);
  const named = (name) => labelOf(controls.find((control) => `.${control.name}`.endsWith(`.${name}`) || control.dataset.also === name));
  const reworded = (words) => words.replace(QUOTED_OR_NAME, (whole, ticked, option, bare) => {
    const name = ticked ?? option ?? bare;
    const label = name && named(name);
    return label ? `“${label}”` : whole;
  });
  const label = error.field && (named(error.field) ?? labelOf(controls.find(({ name }) => error.field.startsWith(`${name}.`))));
  const detail = label ? `${label}: ${reworded(error.message.replace(`${error.field}: `, ""))}` : reworded(error.message);
  return new Problem({ ...error, detail, hint: label && error.hint === REFERENCE ? "" : reworded(error.hint ?? "") });
}

/** A form that runs `action(its data, place for messages)`. A failure is shown until the form changes. */
export function form(attributes, action, ...children) {
  const outcome = h("div", { "aria-live": "polite" });
  const onsubmit = attempt(outcome, () => action(new FormData(element), outcome), (error) => inWordsOf(element, error));
  const element = h("form", { ...attributes, onsubmit }, children);
  (element.querySelector(".outcome") ?? element).append(outcome);
  element.addEventListener("input", () => {
    outcome.querySelector(".problem")?.remove();
    showWantedParts(element);
  });
  // A browser cannot point at a control that is folded away.
  element.addEventListener("invalid", ({ target }) => target.closest("details")?.setAttribute("open", ""), true);
  showWantedParts(element);
  return element;
}

/** For a form that starts a job, which only its button should do. */
export function ignoreEnter(event) {
  if (event.key === "Enter" && event.target.matches("input, select")) event.preventDefault();
}

/** Puts back what `[...new FormData(form)]` gave, as far as the form still offers it. */
export function restore(form, entries) {
  for (const control of form.querySelectorAll("[name]")) {
    const values = entries.filter(([name]) => name === control.name).map(([, value]) => value);
    const isOffered = !control.options || [...control.options].some(({ value }) => value === values[0]);
    if (control.type === "checkbox") control.checked = values.includes(control.value);
    else if (values.length && isOffered) control.value = values[0];
  }
  for (const details of form.querySelectorAll("details")) {
    details.open ||= [...details.querySelectorAll("[name]")].some((each) => (each.type === "checkbox" ? each.checked : each.value));
  }
  showWantedParts(form);
}

/** Uploads a file with the fields that are filled in, and shows in `place` how far it is. */
export async function sendFile(path, file, entries, place) {
  // A browser refuses a file that has changed since it was chosen, and calls that a network error.
  await file.slice(0, 1).arrayBuffer().catch(() => {
    throw new Problem({ detail: `'${file.name}' has changed or moved since you chose it.`, hint: "Choose it again." });
  });
  const body = new FormData();
  for (const [name, value] of entries) if (typeof value === "string" && value !== "") body.append(name, value);
  body.append("file", file);
  const bar = h("progress", { "aria-label": "Upload", value: 0 });
  fill(place, bar);
  const created = await upload(path, body, (done) => (done < 1 ? (bar.value = done) : fill(place, "Reading the file…")));
  fill(place);
  return created;
}
