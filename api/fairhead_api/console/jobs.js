import { get, withQuery } from "./api.js";
import { field, fill, h, pause, problem, select, table } from "./dom.js";
import { badge, demand, moment, task } from "./words.js";

const FILTERS = {
  Status: ["queued", "running", "succeeded", "failed", "cancelled"],
  Kind: ["finetune", "compare", "audit", "predict"],
  Verdict: ["met", "missed", "inconclusive"],
};

export async function jobsPage({ show, signal, query, terms }) {
  const filters = Object.fromEntries(query);
  const chosen = new Set();
  const list = h("div");
  const trouble = h("div");
  const compare = h("button", { disabled: true, onclick: () => (location.hash = `#/compare/${[...chosen].sort().join("/")}`) },
    "Show two side by side");
  let shown = "";

  function row(job) {
    const oninput = ({ target }) => {
      target.checked ? chosen.add(job.id) : chosen.delete(job.id);
      compare.disabled = chosen.size !== 2;
    };
    const tick = { type: "checkbox", id: `tick-${job.id}`, "aria-label": `Choose ${job.id}`, checked: chosen.has(job.id), oninput };
    return [
      Boolean(job.links.report_csv) && h("input", tick),
      [h("a", { id: job.id, href: `#/jobs/${job.id}` }, task(job.spec)), h("small", {}, `${job.spec.kind} · ${demand(job.spec, terms)}`)],
      [badge(job.status), job.status === "running" && h("small", {}, `${Math.round(100 * job.progress.fraction)}%`)],
      badge(job.verdict),
      moment(job.created_at),
    ];
  }

  async function refresh() {
    const asked = withQuery("/v1/jobs", { ...filters, limit: 50 });
    const page = await get(asked, signal);
    const state = asked + JSON.stringify(page);
    if (state === shown || asked !== withQuery("/v1/jobs", { ...filters, limit: 50 })) return;
    shown = state;
    const focused = list.contains(document.activeElement) && document.activeElement.id;
    const none = Object.values(filters).some(Boolean)
      ? ["No job matches. ", h("a", { href: "#/" }, "Show all")]
      : ["No jobs yet. ", h("a", { href: "#/datasets" }, "Start from a dataset.")];
    fill(list,
      page.data.length ? table(["Choose", "Job", "Status", "Verdict", "Created"], page.data.map(row)) : h("p", { class: "empty" }, none),
      page.has_more && h("a", { href: withQuery("#/jobs", { ...filters, after: page.data.at(-1).id }) }, "Older jobs"),
    );
    if (focused) document.getElementById(focused)?.focus();
  }

  const keepUp = () => refresh().then(() => fill(trouble), (error) => signal.aborted || fill(trouble, problem(error)));
  const controls = Object.entries(FILTERS).map(([title, values]) => {
    const name = title.toLowerCase();
    const oninput = ({ target }) => {
      Object.assign(filters, { [name]: target.value, after: "" });
      history.replaceState(null, "", withQuery("#/jobs", filters));
      keepUp();
    };
    return field(title, select({ oninput }, [["", "any"], ...values.map((value) => [value, value])], filters[name]));
  });

  await refresh();
  show(h("h1", {}, filters.dataset ? "Jobs on one dataset" : "Jobs"), h("div", { class: "row" }, controls, compare), trouble, list);
  for (;;) await pause(2, signal).then(keepUp);
}
