// Two finished jobs side by side.

import { get } from "./api.js";
import { h, table, warnings } from "./dom.js";
import { badge, count, demand, figure, task } from "./words.js";

// With these equal, both jobs were judged on the same rows and groups.
const SAME_TEST = ["kind", "label", "label_map", "label_threshold", "positive", "favourable", "sensitive", "split", "seed", "id_column", "sample_weight"];

const differ = (reports, pick) => new Set(reports.map((report) => JSON.stringify(pick(report.provenance)))).size > 1;

function budgetCheck(report) {
  const check = report.verdict?.checks.find((each) => each.kind === "budget");
  return check ? [badge(check.status), h("small", {}, check.message)] : "No budget was set.";
}

// A report from an earlier release names no model.
function modelName({ model }) {
  return model ? [model.id, h("small", { title: model.weights_sha256 }, `Weights ${model.weights_sha256.slice(0, 12)}`)] : "";
}

export async function comparisonPage({ show, signal, terms }, ...ids) {
  const reports = await Promise.all(ids.map((id) => get(`/v1/jobs/${id}/report`, signal)));
  if (!reports.every((report) => report.test)) throw new Error("Only finetune and audit jobs can be set side by side.");
  const row = (title, cell) => [title, ...reports.map((report) => cell(report, report.provenance.spec))];
  const metrics = Object.entries(terms.metrics).map(([name, term]) =>
    row([term.title + (term.unit === "points" ? ", points" : ""), h("small", {}, term.meaning)],
      (report) => figure(report.test.model.metrics[name], term.unit)));
  show(
    h("h1", {}, "Two jobs side by side"),
    differ(reports, ({ spec }) => [spec.fairness, spec.require])
      && h("p", { class: "warning" }, "They were held to different budgets or checks, so their verdicts do not say which is fairer."),
    differ(reports, ({ dataset_hash, spec }) => [dataset_hash, spec.fairness.across ?? "intersection", SAME_TEST.map((name) => spec[name])])
      && h("p", { class: "warning" }, "They differ in data, groups or split, so their figures are not about the same people."),
    h("p", {}, "Each model on its test rows, with 95% intervals. Choosing by these figures flatters the winner a little."),
    h("div", { class: "sides" }, table(["", ...ids.map((id, index) => h("a", { href: `#/jobs/${id}` }, index ? "Second job" : "First job"))], [
      row("Task", (_, spec) => task(spec)),
      row("Asked for", (_, spec) => demand(spec, terms)),
      row("Objective", (_, spec) => terms.metrics[spec.objective]?.title ?? "none"),
      row("Method", (report) => report.method?.name ?? "audit"),
      row("Model", (report) => modelName(report.provenance)),
      row("Test rows", ({ test }) => [count(test.rows), test.labelled_rows < test.rows && h("small", {}, `${count(test.labelled_rows)} had a label`)]),
      row("Budget", budgetCheck),
      row("Verdict", (report) => badge(report.verdict?.status) ?? "none"),
      ...metrics,
      row("Warnings", (report) => (report.warnings.length ? warnings(report.warnings) : "none")),
    ])),
  );
}
