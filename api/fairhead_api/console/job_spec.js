// Turns what the form for a job holds into a spec, and a spec into a curl command.

import { Problem } from "./dom.js";
import { readNumber } from "./forms.js";

export const STORED = "model:";
export const COLUMN = "column:";
export const TEXT_MODEL = "text";
const ALL_PARTS = ["train", "validation", "test"];

/** What a choice names, if it is of this sort. */
export const chosen = (value, sort) => (value?.startsWith(sort) ? value.slice(sort.length) : undefined);
const isObject = (value) => value?.constructor === Object;

export function readSpec(data, dataset, terms) {
  const words = (name) => data.get(name) || undefined;
  const number = (name) => readNumber(data.get(name), name);
  const value = (name) => words(name) && JSON.parse(words(name));
  const isAudit = words("kind") === "audit";
  const [model, notion] = [words("backbone"), words("fairness.notion")];
  const budget = `fairness.${terms.notions[notion].budget}`;
  const spec = withoutEmpty({
    dataset: dataset.id,
    kind: isAudit ? "audit" : undefined,
    name: words("name"),
    model: chosen(words("prediction_column"), STORED),
    prediction_column: chosen(words("prediction_column"), COLUMN),
    threshold: number("threshold"),
    text_column: isAudit ? words("text_column") : undefined,
    label: words("label"),
    positive: value("positive"),
    favourable: value("favourable"),
    sensitive: data.getAll("sensitive").map((column) => withBins(column, words(`bins.${column}`)?.trim())),
    exclude: data.getAll("exclude"),
    backbone: {
      name: model === TEXT_MODEL ? `transformers/${data.get("backbone.name").trim()}` : chosen(model, STORED) ? undefined : model,
      model: chosen(model, STORED),
      unseen: data.has("backbone.unseen") ? ALL_PARTS : undefined,
      text_column: isAudit ? undefined : words("text_column"),
    },
    operating_point: {
      selection_rate: number("operating_point.selection_rate"),
      costs: { false_positive: number("operating_point.costs.false_positive"), false_negative: number("operating_point.costs.false_negative") },
    },
    over: { column: words("over.column"), every: words("over.every"), date_order: words("over.date_order") },
    fairness: { notion, across: words("fairness.across"), [terms.notions[notion].budget]: number(budget) },
  });
  return merged(spec, furtherFields(data.get("more")));
}

function withBins(column, written) {
  if (!written) return column;
  if (/\d,\d/.test(written)) {
    throw new Problem({ field: "sensitive", detail: `'${written}' can be read in two ways.`, hint: "Put a space between two edges, and write decimals with a point." });
  }
  return { column, bins: written.split(/[\s,;]+/).filter(Boolean).map((edge) => readNumber(edge, "sensitive")) };
}

function withoutEmpty(fields) {
  const entries = Object.entries(fields).map(([name, value]) => [name, isObject(value) ? withoutEmpty(value) : value]);
  return Object.fromEntries(entries.filter(([, value]) => (typeof value === "object" ? Object.keys(value).length : value !== undefined)));
}

function furtherFields(written) {
  try {
    const fields = JSON.parse(written.trim() || "{}");
    if (isObject(fields)) return fields;
  } catch {
    // The same advice holds.
  }
  throw new Problem({ field: "more", detail: 'Write one JSON object, such as {"seed": 1}.' });
}

/** Both apply. Where they disagree, neither wins in silence. */
function merged(own, further, path = "") {
  const entries = Object.entries(further).map(([name, value]) => {
    if (isObject(own[name]) && isObject(value)) return [name, merged(own[name], value, `${path}${name}.`)];
    if (!Object.hasOwn(own, name) || JSON.stringify(own[name]) === JSON.stringify(value)) return [name, value];
    throw new Problem({ field: "more", detail: `They set "${path}${name}" to something else than the form does.`, hint: "Take it out of one of them." });
  });
  return { ...own, ...Object.fromEntries(entries) };
}

export function asCurl(spec, needsKey) {
  const quoted = `'${JSON.stringify(spec, null, 1).replaceAll("'", "'\\''")}'`;
  const key = needsKey && '-H "Authorization: Bearer $FAIRHEAD_API_KEY"';
  const parts = [`curl ${location.origin}/v1/jobs`, key, "-H 'Content-Type: application/json'", `-d ${quoted}`];
  return parts.filter(Boolean).join(" \\\n  ");
}
