// Two finished jobs side by side.

import { get } from "./api.js";
import { h, table, warning, warnings } from "./dom.js";
import { approach, badge, count, demand, figure, operatingPoint, requirements, task } from "./words.js";

// With these equal, both jobs were judged on the same rows and groups.
const SAME_TEST = ["kind", "label", "label_map", "label_threshold", "positive", "favourable", "sensitive", "split", "seed", "id_column", "sample_weight"];

const differ = (reports, pick) => new Set(reports.map((report) => JSON.stringify(pick(report.provenance)))).size > 1;

function budgetCheck(report) {
  const check = report.verdict?.checks.find((each) => each.kind === "budget");
  return check ? [badge(check.status), h("small", {}, check.message)] : "No budget was set.";
}

// A report from an earlier release names no model.
function modelName({ model }) {
  return model ? [h("a", { href: `#/models/${model.id}` }, model.id), h("small", { title: model.weights_sha256 }, `Weights ${model.weights_sha256.slice(0, 12)}`)] : "";
}

export async function comparisonPage({ show, signal, terms }, ...ids) {
  const reports = await Promise.all(ids.map((id) => get(`/v1/jobs/${id}/report`, signal)));
  if (!reports.every((report) => report.test)) throw new Error("Only finetune and audit jobs can be set side by side.");
  const row = (title, cell) => [title, ...reports.map((report) => cell(report, report.provenance.spec))];
  // AF takes away each job's own gap, so under two notions it is two measures.
  const isOneAf = !differ(reports, ({ spec }) => spec.fairness.notion);
  const isShown = ([name]) => (name !== "af" || isOneAf) && reports.some((report) => report.test.model.metrics[name]);
  const metrics = Object.entries(terms.metrics).filter(isShown).map(([name, term]) =>
    row([term.title + (term.unit === "points" ? ", points" : ""), h("small", {}, term.meaning)],
      (report) => figure(report.test.model.metrics[name], term.unit)));
  show(
    h("h1", {}, "Two jobs side by side"),
    differ(reports, ({ spec }) => [spec.fairness, spec.require])
      && warning("They were held to different budgets or checks, so their verdicts do not say which is fairer."),
    !isOneAf && warning("They follow different definitions of fairness, so AF, which depends on the definition, is left out."),
    differ(reports, ({ spec }) => spec.operating_point ?? null)
      && warning("They decide at different operating points, which moves accuracy and gaps by itself."),
    differ(reports, ({ dataset_hash, spec }) => [dataset_hash, spec.fairness.across ?? "intersection", SAME_TEST.map((name) => spec[name])])
      && warning("They differ in data, groups or split, so their figures are not about the same people."),
    h("p", {}, "Each model on its test rows, with 95% intervals. Choosing by these figures flatters the winner a little."),
    h("div", { class: "sides" }, table("Two jobs", ["Job", ...ids.map((id, index) => h("a", { href: `#/jobs/${id}` }, index ? "Second job" : "First job"))], [
      row("Task", (_, spec) => [task(spec), spec.name && h("small", {}, spec.name)]),
      row("Asked for", (_, spec) => demand(spec, terms)),
      row("Also required", (_, spec) => requirements(spec, terms) || "nothing"),
      row("Operating point", (_, spec) => operatingPoint(spec) || "none"),
      row("Objective", (_, spec) => terms.metrics[spec.objective]?.title ?? "none"),
      row("Method", (_, spec) => approach(spec)),
      row("Model", (report) => modelName(report.provenance)),
      row("Test rows", ({ test }) => [count(test.rows), test.labelled_rows < test.rows && h("small", {}, `${count(test.labelled_rows)} had a label`)]),
      row("Budget", budgetCheck),
      row("Verdict", (report) => badge(report.verdict?.status) ?? "none"),
      ...metrics,
      row("Warnings", (report) => (report.warnings.length ? warnings(report.warnings) : "none")),
    ], { stacked: true })),
  );
}
