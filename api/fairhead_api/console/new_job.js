// The form for a job. Every change is checked by a dry run, which also counts the groups.

import { get, request, startJob } from "./api.js";
import { attempt, field, fill, h, pause, problem, select, table, warnings } from "./dom.js";
import { count, groupName } from "./words.js";

const MOST_CODES = 24;

export async function newJobPage({ show, signal, terms }, id) {
  const dataset = await get(`/v1/datasets/${id}`, signal);
  const columns = dataset.columns.filter((column) => !["embedding", "other"].includes(column.type));
  const positive = select({ name: "positive" }, [["", "Choose a label first"]]);
  const columnOptions = columns.map(({ name }) => [name, name]);
  const decisions = field("Decisions or scores", select({ name: "prediction_column" }, [["", "Choose…"], ...columnOptions]));
  const threshold = field("Threshold", h("input", { name: "threshold", type: "number", step: "any" }),
    "For scores: from this value up, the decision is positive.");
  const auditRow = h("div", { class: "row" });
  const backbone = field("Model", select({ name: "backbone" }, [["lightgbm", "Boosted trees (LightGBM)"], ["mlp", "Neural network (MLP)"]]),
    "In our benchmarks, boosted trees trade accuracy for fairness better.");
  const modelRow = h("div", { class: "row" }, dataset.kind === "table" && backbone);
  const budgetName = h("span");
  const preview = h("div", { "aria-live": "polite" });
  const curl = h("pre", { tabindex: 0 });
  const outcome = h("div");
  let offered;
  let check = new AbortController();

  const form = h("form", { class: "two", onsubmit: attempt(outcome, () => startJob(readSpec())), oninput: changed },
    h("div", {},
      field("Task", select({ name: "kind" }, [["finetune", "Train a fairer model"], ["audit", "Audit a column of decisions"]])),
      auditRow,
      modelRow,
      h("div", { class: "row" },
        field("Label", select({ name: "label", required: true }, [["", "Choose…"], ...columnOptions])),
        field("Positive value", positive),
      ),
      h("fieldset", {}, h("legend", {}, "Sensitive columns"), h("div", { class: "choices" }, columns.map(sensitiveChoice))),
      h("fieldset", {}, h("legend", {}, "The groups should have"), Object.entries(terms.notions).map(notionChoice)),
      field(budgetName, h("input", { name: "budget", type: "number", min: 0, max: 1, step: "any", value: 0.1 }),
        "0.1 is ten points. Left empty, the job trades a point of accuracy for a point of fairness."),
      dataset.kind === "table" && h("details", {}, h("summary", {}, "Columns that the model must not see"),
        h("div", { class: "choices" }, dataset.columns.map(({ name }) => box("exclude", name)))),
      h("details", {}, h("summary", {}, "Further fields of the spec"),
        field("As JSON", h("textarea", { name: "more", rows: 3, placeholder: '{"method": "fdr"}' }))),
    ),
    h("div", {},
      h("h2", {}, "Rows by group"), preview,
      h("p", {}, h("button", { class: "primary" }, "Start the job")), outcome,
      h("h2", {}, "The same request in curl"), curl,
    ),
  );

  function sensitiveChoice(column, index) {
    const isQuantity = ["integer", "number"].includes(column.type) && column.distinct > MOST_CODES;
    const bins = { name: `bins${index}`, placeholder: "cut at 25, 60", "aria-label": `Cut ${column.name} at`, class: "bins" };
    return h("div", {}, box("sensitive", column.name), isQuantity && h("input", bins));
  }

  /** The column that the positive value belongs to: the label, or in an audit without one, the decisions. */
  function outcomeColumn() {
    const data = new FormData(form);
    const chosen = data.get("label") || (!data.get("threshold") && data.get("prediction_column"));
    return columns.find(({ name }) => name === chosen);
  }

  function readSpec() {
    const data = new FormData(form);
    const notion = data.get("notion");
    const sensitive = data.getAll("sensitive").map((column) => {
      const edges = data.get(`bins${columns.findIndex(({ name }) => name === column)}`)?.trim();
      return edges ? { column, bins: edges.split(/[\s,;]+/).filter(Boolean).map(Number) } : column;
    });
    return {
      dataset: id,
      ...(data.get("kind") === "audit" && { kind: "audit", prediction_column: data.get("prediction_column") || undefined }),
      ...(data.get("threshold") && { threshold: Number(data.get("threshold")) }),
      label: data.get("label") || undefined,
      positive: data.get("positive") ? outcomeColumn().frequent[data.get("positive")].value : undefined,
      sensitive,
      ...(data.has("exclude") && data.get("kind") !== "audit" && { exclude: data.getAll("exclude") }),
      ...(data.has("backbone") && { backbone: { name: data.get("backbone") } }),
      fairness: { notion, ...(data.get("budget") && { [terms.notions[notion].budget]: Number(data.get("budget")) }) },
      ...JSON.parse(data.get("more").trim() || "{}"),
    };
  }

  async function changed(event) {
    const { kind, label, notion, budget } = form.elements;
    if (event?.target === kind) {
      label.required = kind.value !== "audit";
      fill(auditRow, !label.required && [decisions, threshold]);
      fill(modelRow, label.required && dataset.kind === "table" && backbone);
      fill(label.options[0], label.required ? "Choose…" : "None");
    }
    if (outcomeColumn() !== offered) fill(positive, positiveOptions((offered = outcomeColumn())));
    // Without true outcomes, only selection rates can be compared.
    const isUnlabelled = kind.value === "audit" && !label.value;
    for (const radio of notion) radio.disabled = isUnlabelled && radio.value !== "demographic_parity";
    if (isUnlabelled) notion.value = "demographic_parity";
    const name = terms.notions[notion.value].budget === "max_gap" ? "Budget: the largest gap" : "Budget: the lowest accuracy";
    // A budget for a gap makes no sense as a floor on accuracy, so it is cleared.
    if (event && name !== budgetName.textContent) budget.value = "";
    fill(budgetName, name);
    check.abort();
    check = new AbortController();
    const current = AbortSignal.any([signal, check.signal]);
    try {
      const spec = readSpec();
      fill(curl, asCurl(spec, terms.needs_key));
      const isAudit = spec.kind === "audit";
      if (!(isAudit ? spec.prediction_column || spec.model : spec.label) || !spec.sensitive.length) {
        const wanted = isAudit ? "the decisions" : "a label";
        return fill(preview, h("p", { class: "empty" }, `Choose ${wanted} and a sensitive column to see the counts.`));
      }
      await pause(0.3, current);
      fill(preview, counts(await request("POST", "/v1/jobs?dry_run=true", { json: spec, signal: current })));
    } catch (error) {
      if (!current.aborted) fill(preview, problem(error));
    }
  }

  show(h("h1", {}, `New job on ${dataset.filename}`), form);
  await changed();
}

const box = (name, value) => h("label", {}, h("input", { type: "checkbox", name, value }), value);

function notionChoice([value, notion], index) {
  const words = h("span", {}, h("b", {}, notion.title), `: ${notion.demand}`, h("small", {}, notion.use));
  return h("label", { class: "notion" }, h("input", { type: "radio", name: "notion", value, checked: !index }), words);
}

/** Of two values, the rarer one is preselected, because it is usually the outcome of interest. */
function positiveOptions(column) {
  const values = column?.frequent ?? [];
  const isPlain = values.every(({ value }) => /^(0|1|true|false|yes|no)$/i.test(value));
  const options = values.map(({ value }, index) =>
    h("option", { value: index, selected: values.length === 2 && !isPlain && index === 1 }, String(value)));
  return [h("option", { value: "" }, isPlain ? "yes, true or 1" : "None"), options];
}

function counts(dryRun) {
  const isLabelled = dryRun.spec.label !== null;
  const rows = dryRun.groups.map((group) => [
    groupName(group.key),
    ...(isLabelled ? group.cells.map((cell) => [count(cell.rows), h("small", {}, cell.left_out ? "too few" : `${count(cell.test_rows)} to test`)]) : [count(group.rows)]),
  ]);
  const budget = dryRun.smallest_confirmable_budget;
  return [
    table(["Group", ...(isLabelled ? dryRun.groups[0].cells.map((cell) => String(cell.label)) : ["Rows"])], rows),
    dryRun.unknown_group_rows > 0 && h("p", {}, `${count(dryRun.unknown_group_rows)} rows have no group.`),
    h("p", {}, budget.value === null ? budget.reason : `So many test rows could confirm a budget of ${budget.value} or more.`),
    warnings(dryRun.warnings),
  ];
}

function asCurl(spec, needsKey) {
  const quoted = `'${JSON.stringify(spec, null, 1).replaceAll("'", "'\\''")}'`;
  const key = needsKey && '-H "Authorization: Bearer $FAIRHEAD_API_KEY"';
  const parts = [`curl ${location.origin}/v1/jobs`, key, "-H 'Content-Type: application/json'", `-d ${quoted}`];
  return parts.filter(Boolean).join(" \\\n  ");
}
