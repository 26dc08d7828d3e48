// How figures and jobs are written. It follows the report's own style.

import { h } from "./dom.js";

export const count = (value) => value.toLocaleString("en");
export const moment = (time) => new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
export const badge = (word) => word && h("span", { class: `badge ${word}` }, word);
export const groupName = (key) => Object.entries(key).map(([name, value]) => `${name} = ${value}`).join(", ");

function number(value, unit) {
  return unit === "plain" ? value.toFixed(3) : (100 * value).toFixed(1) + (unit === "percent" ? "%" : "");
}

export function figure(found, unit) {
  if (!found) return "";
  if (found.value === null) return h("small", {}, found.reason);
  return [number(found.value, unit), h("small", {}, `${number(found.low, unit)} to ${number(found.high, unit)}`)];
}

export function task(spec) {
  if (spec.kind === "predict") return "Scoring rows";
  return `${spec.label ?? spec.prediction_column ?? "Decisions"} by ${spec.sensitive.map((each) => each.column ?? each.name ?? (each.flags ? "group" : each)).join(" and ")}`;
}

export function demand(spec, terms) {
  if (!spec.fairness) return "";
  const notion = terms.notions[spec.fairness.notion];
  const budget = spec.fairness[notion.budget];
  if (budget === null) return notion.title;
  const points = Number((100 * budget).toPrecision(10));
  return `${notion.title} ${notion.budget === "max_gap" ? `≤ ${points} ${points === 1 ? "point" : "points"}` : `≥ ${points}%`}`;
}
