import { getIfKept } from "./api.js";
import { fill, h, kept } from "./dom.js";
import { pagedList, recordLink } from "./lists.js";
import { approach, badge, datasetName, demand, moment, task } from "./words.js";

const FILTERS = {
  Status: ["queued", "running", "succeeded", "failed", "cancelled"],
  Kind: ["finetune", "compare", "audit", "predict"],
  Verdict: ["met", "missed", "inconclusive"],
};

export async function jobsPage(context) {
  const { show, signal, query, terms, project } = context;
  const chosen = kept(`chosen.${project}`, []);
  const datasets = new Map();
  const tally = h("span", { role: "status" });
  const compare = h("button", { onclick: () => (location.hash = `#/compare/${chosen.get().sort().join("/")}`) }, "Show two side by side");
  const clear = h("button", { onclick: () => choose([]) }, "Clear");

  function choose(ids) {
    chosen.set(ids);
    compare.disabled = ids.length !== 2;
    clear.hidden = !ids.length;
    fill(tally, ids.length > 0 && `${ids.length} chosen`);
    for (const tick of document.querySelectorAll("td [type=checkbox]")) tick.checked = ids.includes(tick.value);
  }

  async function row(job) {
    const { id, spec } = job;
    if (!datasets.has(spec.dataset)) datasets.set(spec.dataset, getIfKept(`/v1/datasets/${spec.dataset}`, signal));
    const dataset = await datasets.get(spec.dataset);
    const oninput = ({ target }) => choose(target.checked ? [...chosen.get(), id] : chosen.get().filter((each) => each !== id));
    const tick = { type: "checkbox", id: `tick-${id}`, value: id, "aria-label": `Choose ${id}`, checked: chosen.get().includes(id), oninput };
    return [
      recordLink("jobs", job, job.name ?? task(spec), [job.name && task(spec), approach(spec), demand(spec, terms)].filter(Boolean).join(" · ")),
      dataset ? datasetName(dataset) : h("i", {}, "erased"),
      [badge(job.status), job.status === "running" && h("small", {}, `${Math.round(100 * job.progress.fraction)}%`)],
      badge(job.verdict),
      moment(job.created_at),
      Boolean(job.links.report_csv) && h("input", tick),
    ];
  }

  const headings = ["Job", "Dataset", "Status", "Verdict", "Created", "Choose"];
  const none = ["No jobs yet. ", h("a", { href: "#/datasets" }, "Start from a dataset.")];
  const list = await pagedList(context, "jobs", { headings, row, none, filters: FILTERS });
  choose(chosen.get());
  show(h("h1", {}, query.get("dataset") ? "Jobs on one dataset" : "Jobs"), list.controls, h("p", { class: "actions" }, compare, tally, clear), list.rows);
  await list.keepFresh();
}
