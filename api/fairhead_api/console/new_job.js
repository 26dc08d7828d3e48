// The page for a new job. Every change is checked by a dry run, which also counts the groups.

import { get, getIfKept, request, startJob, withQuery } from "./api.js";
import { empty, fill, h, kept, pause, problem, table, warnings } from "./dom.js";
import { folded, form, ignoreEnter, inWordsOf, options, restore, showWantedParts } from "./forms.js";
import { isAudit, jobFields } from "./job_fields.js";
import { asCurl, chosen, COLUMN, readSpec, STORED } from "./job_spec.js";
import { count, counted, datasetName, demand, groupName } from "./words.js";

const MOST_VALUES = 1000;
const PLAIN_PAIRS = [["0", "1"], ["false", "true"], ["no", "yes"]];

export async function newJobPage({ show, signal, terms, query }, id) {
  const dataset = await get(`/v1/datasets/${id}`, signal);
  const draft = kept(`draft.${id}`, []);
  const saved = [...handedOver(query), ...draft.get()];
  const models = await storedModels(dataset, saved, signal);
  const [preview, asked, curl] = [h("div", { "aria-live": "polite" }), h("p"), h("pre", { tabindex: 0 })];
  const spec = () => readSpec(new FormData(element), dataset, terms);
  const element = form({ class: "two", onkeydown: ignoreEnter }, () => startJob(spec()),
    h("div", {}, jobFields(dataset, models, terms)),
    h("div", {},
      h("h2", {}, "Rows by group"), preview, asked,
      h("p", {}, h("button", { class: "primary" }, "Start the job")), h("div", { class: "outcome" }),
      folded("The same request in curl", curl),
    ),
  );
  const { label, positive, favourable, "fairness.notion": notion } = element.elements;
  let offered = null;
  let check = new AbortController();

  /** The values are those of the label or, in an audit without one, of the decisions. */
  async function offerValues() {
    const data = new FormData(element);
    const name = data.get("label") || (!data.get("threshold") && chosen(data.get("prediction_column"), COLUMN));
    const model = models.find((each) => each.id === chosen(data.get("prediction_column"), STORED));
    const source = dataset.columns.find((column) => column.name === name) ?? model;
    if (source === offered) return;
    offered = source;
    for (const control of [positive, favourable]) fill(control);
    const values = source?.classes ?? (await valuesOf(dataset, source, signal));
    if (source !== offered) return;
    const plain = PLAIN_PAIRS.some((pair) => values.map((each) => String(each).toLowerCase()).sort().join() === pair.join())
      && values.find((each) => /^(1|true|yes)$/i.test(each));
    const pairs = values.map((value) => [JSON.stringify(value), String(value)]);
    positive.required = values.length === 2 && source !== model;
    const unchosen = source && source === model ? "As the model has it" : positive.required ? "Choose…" : "None";
    fill(positive, options([["", unchosen], ...pairs], plain && JSON.stringify(plain)));
    fill(favourable, options([["", "The positive value"], ...pairs]));
  }

  function adapt() {
    const data = new FormData(element);
    label.required = !isAudit(data);
    fill(label.options[0], label.required ? "Choose…" : "None");
    // Without true outcomes, only selection rates can be compared.
    const isUnlabelled = isAudit(data) && !label.value;
    for (const option of notion.options) option.disabled = isUnlabelled && option.value !== "demographic_parity";
    if (isUnlabelled) notion.value = "demographic_parity";
    const { demand: goal, use } = terms.notions[notion.value];
    fill(element.querySelector("#notion-use"), `The groups should have ${goal}. ${isUnlabelled ? "Without a label, no other can be measured." : use}`);
    showWantedParts(element);
  }

  async function changed() {
    check.abort();
    check = new AbortController();
    const current = AbortSignal.any([signal, check.signal]);
    const save = () => draft.set([...new FormData(element)]);
    adapt();
    save();
    for (const each of [asked, curl]) fill(each);
    preview.querySelector(".problem")?.remove();
    preview.classList.add("stale");
    try {
      await offerValues();
      save();
      const json = spec();
      fill(curl, asCurl(json, terms.needs_key));
      if (!json.sensitive || !(json.kind === "audit" ? json.prediction_column || json.model : json.label)) {
        fill(preview, empty(`Choose ${json.kind === "audit" ? "the decisions" : "a label"} and a sensitive column to see the counts.`));
      } else {
        await pause(0.3, current);
        const dryRun = await request("POST", "/v1/jobs?dry_run=true", { json, signal: current });
        fill(preview, counts(dryRun));
        fill(asked, "The job will be held to: ", h("b", {}, demand(dryRun.spec, terms)));
      }
    } catch (error) {
      if (current.aborted) return;
      fill(preview, error.isOutage ? empty("The counts will follow when the service answers.") : problem(inWordsOf(element, error)));
      if (error.isOutage) pause(2, current).then(changed, () => {});
    }
    preview.classList.remove("stale");
  }

  restore(element, saved);
  await offerValues();
  restore(element, saved);
  element.addEventListener("input", changed);
  // From here on the draft holds what was handed over, and the user may change it.
  if (query.size) history.replaceState(null, "", `#/datasets/${id}/new`);
  show(h("h1", {}, `New job on ${datasetName(dataset)}`), element);
  await changed();
}

/** The choices that a model's page has made. */
function handedOver(query) {
  const [kind, model] = [query.get("kind"), query.get("model")];
  return model ? [["kind", kind], [kind === "audit" ? "prediction_column" : "backbone", STORED + model]] : [];
}

/** The newest that suit the dataset, and one that the form names even if it is older. */
async function storedModels(dataset, saved, signal) {
  const { data: models } = await get("/v1/models", signal);
  const id = saved.filter(([name]) => ["backbone", "prediction_column"].includes(name)).map(([, value]) => chosen(value, STORED)).find(Boolean);
  if (id && !models.some((model) => model.id === id)) models.push(await getIfKept(`/v1/models/${id}`, signal));
  return models.filter((model) => model && (model.kind === "images") === (dataset.kind === "images"));
}

async function valuesOf(dataset, column, signal) {
  const isCut = column?.distinct > column?.frequent.length && column.distinct <= MOST_VALUES && !column.more_distinct;
  const listed = isCut ? (await get(withQuery(`/v1/datasets/${dataset.id}/values`, { column: column.name }), signal)).values : column?.frequent;
  return (listed ?? []).map(({ value }) => value);
}

function counts(dryRun) {
  const isLabelled = dryRun.spec.label !== null;
  const cellOf = (cell) => [count(cell.rows), h("small", {}, cell.left_out ? "too few" : `${count(cell.test_rows)} to test`)];
  const rows = dryRun.groups.map((group) => [groupName(group.key), ...(isLabelled ? group.cells.map(cellOf) : [count(group.rows)])]);
  const { smallest_confirmable_budget: budget, periods } = dryRun;
  return [
    table("Rows by group", ["Group", ...(isLabelled ? dryRun.groups[0].cells.map((cell) => String(cell.label)) : ["Rows"])], rows),
    dryRun.unknown_group_rows > 0 && h("p", {}, `${counted(dryRun.unknown_group_rows, "row has", "rows have")} no group.`),
    periods && h("p", {}, `The rows fall into ${counted(periods.length, "period or site", "periods or sites")}, from ${periods[0].name} to ${periods.at(-1).name}.`),
    h("p", {}, budget.value === null ? budget.reason : `So many test rows could confirm a budget of ${budget.value} or more.`),
    warnings(dryRun.warnings),
  ];
}
