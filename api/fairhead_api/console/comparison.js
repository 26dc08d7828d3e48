// Two finished jobs side by side.

import { get } from "./api.js";
import { h, table, warnings } from "./dom.js";
import { badge, count, demand, figure, task } from "./words.js";

// With these equal, both jobs were judged on the same rows and groups.
const SAME_TEST = ["kind", "label", "label_map", "label_threshold", "positive", "sensitive", "split", "seed", "id_column", "sample_weight"];

export async function comparisonPage({ show, signal, terms }, ...ids) {
  const reports = await Promise.all(ids.map((id) => get(`/v1/jobs/${id}/report`, signal)));
  if (!reports.every((report) => report.test)) throw new Error("Only finetune and audit jobs can be set side by side.");
  const row = (title, cell) => [title, ...reports.map((report) => cell(report, report.provenance.spec))];
  const tests = reports.map(({ provenance }) =>
    JSON.stringify([provenance.dataset_hash, SAME_TEST.map((name) => provenance.spec[name])]));
  const metrics = Object.entries(terms.metrics).map(([name, term]) =>
    row([term.title + (term.unit === "points" ? ", points" : ""), h("small", {}, term.meaning)],
      (report) => figure(report.test.model.metrics[name], term.unit)));
  show(
    h("h1", {}, "Two jobs side by side"),
    tests[0] !== tests[1] && h("p", { class: "warning" }, "They differ in data, groups or split, so their figures are not about the same people."),
    h("p", {}, "Each model on its test rows, with 95% intervals. Choosing by these figures flatters the winner a little."),
    h("div", { class: "sides" }, table(["", ...ids.map((id, index) => h("a", { href: `#/jobs/${id}` }, index ? "Second job" : "First job"))], [
      row("Task", (_, spec) => task(spec)),
      row("Asked for", (_, spec) => demand(spec, terms)),
      row("Method", (report) => report.method?.name ?? "audit"),
      row("Test rows", (report) => count(report.test.rows)),
      row("Verdict", (report) => badge(report.verdict?.status) ?? "none"),
      ...metrics,
      row("Warnings", (report) => (report.warnings.length ? warnings(report.warnings) : "none")),
    ])),
  );
}
