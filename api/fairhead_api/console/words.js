// How figures and jobs are written. It follows the report's own style.

import { h } from "./dom.js";

const FAMILIES = { lightgbm: "LightGBM", xgboost: "XGBoost", mlp: "MLP", none: "linear" };

export const count = (value) => value.toLocaleString("en");
export const counted = (value, one, many = `${one}s`) => `${count(value)} ${value === 1 ? one : many}`;
export const moment = (time) => new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
export const badge = (word) => word && h("span", { class: `badge ${word}` }, word);
export const groupName = (key) => Object.entries(key).map(([name, value]) => `${name} = ${value}`).join(", ");
export const family = ({ name }) => FAMILIES[name] ?? name;
export const datasetName = (dataset) => dataset.name ?? dataset.filename;
export const modelName = (model) => model.name ?? `${family(model.backbone)} model${model.label ? ` of ${model.label}` : ""}`;

export function duration(seconds) {
  const [whole, minutes] = [Math.round(seconds), Math.round(seconds / 60)];
  if (whole < 90) return whole ? `${whole} s` : "under 1 s";
  return minutes < 90 ? `${minutes} min` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

/** As the report writes it. Python rounds the exact binary value, and a tie to the even digit. */
export function number(value, unit) {
  const [scale, digits] = unit === "plain" ? [1, 3] : [100, 1];
  const style = { minimumFractionDigits: digits, maximumFractionDigits: digits, roundingMode: "halfEven", signDisplay: "negative" };
  return new Intl.NumberFormat("en", style).format((scale * value).toFixed(60)).replace("-", "−") + (unit === "percent" ? "%" : "");
}

export const amount = (value, unit) => number(value, unit) + (unit === "points" ? " points" : "");

/** A number that the user gave, with all of its digits. */
export function limit(value, unit) {
  const scaled = Number((100 * value).toPrecision(10));
  return { plain: `${value}`, percent: `${scaled}%`, points: `${scaled} ${scaled === 1 ? "point" : "points"}` }[unit];
}

export function figure(found, unit) {
  if (!found) return "";
  if (found.value === null) return h("small", {}, found.reason);
  return [number(found.value, unit), h("small", {}, `${number(found.low, unit)} to ${number(found.high, unit)}`)];
}

export function task(spec) {
  if (spec.kind === "predict") return "Scoring rows";
  const attributes = spec.sensitive.map((each) => each.column ?? each.name ?? (each.flags ? "group" : each));
  return `${spec.label ?? spec.prediction_column ?? "Decisions"} by ${attributes.join(" and ")}`;
}

export function approach({ kind, method, backbone, compare, over }) {
  if (kind === "audit" && over) return `audit by ${over.every ?? over.column}`;
  if (!backbone) return kind;
  return `${compare ? `comparison of ${counted(compare.methods.length, "method")}` : method.name} on ${family(backbone)}`;
}

export function demand(spec, terms) {
  if (!spec.fairness) return "";
  const notion = terms.notions[spec.fairness.notion];
  const budget = spec.fairness[notion.budget];
  if (budget === null) return notion.title;
  return `${notion.title} ${notion.budget === "max_gap" ? "≤" : "≥"} ${limit(budget, terms.metrics[notion.metric].unit)}`;
}

export function requirements(spec, terms) {
  return Object.entries(spec.require ?? {}).flatMap(([name, { min, max }]) => {
    const { title, unit } = terms.metrics[name];
    return [["≥", min], ["≤", max]].filter(([, bound]) => bound != null).map(([sign, bound]) => `${title} ${sign} ${limit(bound, unit)}`);
  }).join(", ");
}

export function operatingPoint({ operating_point: point }) {
  if (!point) return "";
  if (point.costs) return `A false positive costs ${point.costs.false_positive}, and a false negative ${point.costs.false_negative}`;
  return `${limit(point.selection_rate, "percent")} get the favourable outcome`;
}
