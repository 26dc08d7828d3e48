import { get, request, startJob } from "./api.js";
import { attempt, field, fill, h, pause, problem, warnings } from "./dom.js";
import { lossCurve } from "./loss_curve.js";
import { badge, demand, moment, task } from "./words.js";

const STAGES = {
  prepare: "Preparing the rows",
  pretrain: "Pretraining the network",
  embed: "Computing features",
  fit: "Fitting the fair last layer",
  evaluate: "Evaluating",
};

const LIBRARIES = { lightgbm: "LightGBM file", xgboost: "XGBoost file" };

export async function jobPage(context, id) {
  const { show, signal, terms } = context;
  let job = await get(`/v1/jobs/${id}`, signal);
  const status = h("span", { role: "status" }, badge(job.status));
  const body = h("div");
  const dataset = h("a", { href: `#/datasets/${job.spec.dataset}` }, "dataset");
  const facts = [job.spec.kind, demand(job.spec, terms), moment(job.created_at)].filter(Boolean).join(" · ");
  show(h("h1", {}, task(job.spec)), h("p", {}, status, ` ${facts} · `, dataset, " · ", h("code", {}, id)), body);
  if (!job.finished_at) job = await follow(context, job, status, body);
  const model = job.links.model && await get(job.links.model, signal);
  fill(body, job.status === "succeeded" ? results(job, model, context) : ending(job));
}

async function follow({ signal, mayWrite }, job, status, body) {
  const [stage, curve, trouble, refusal] = [h("p"), h("div"), h("div"), h("div")];
  const bar = h("progress", { "aria-label": "Progress" });
  const cancel = attempt(refusal, () => request("POST", `${job.links.self}/cancel`));
  fill(body, stage, bar, curve, mayWrite && h("p", {}, h("button", { onclick: cancel }, "Cancel the job")),
    refusal, trouble, warnings(job.warnings));
  const events = [];
  while (!job.finished_at) {
    const left = job.progress.seconds_left >= 2 ? `, about ${Math.round(job.progress.seconds_left)} s more` : "";
    const doing = job.status === "queued" ? "Waiting for a worker" : (STAGES[job.progress.stage] ?? "Starting") + left;
    fill(stage, job.cancel_requested ? "Cancelling" : (job.waiting?.message ?? doing));
    bar.value = job.progress.fraction;
    try {
      events.push(...(await get(`${job.links.events}?after=${events.at(-1)?.id ?? 0}`, signal)).data);
      fill(curve, lossCurve(events));
      job = await get(`${job.links.self}?wait=0.5`, signal);
      fill(trouble);
    } catch (error) {
      if (error.status < 500 && error.status !== 429) throw error;
      fill(trouble, problem(error), h("p", {}, "The job is not lost. This page keeps trying."));
      await pause(2, signal);
    }
    if (status.textContent !== job.status) fill(status, badge(job.status));
  }
  return job;
}

function ending(job) {
  return job.error ? problem({ message: job.error.detail, hint: job.error.hint }) : h("p", {}, "The job was cancelled.");
}

function results(job, model, { terms, mayWrite }) {
  const { links } = job;
  const files = [
    ["Report", links.report_html, "html"],
    ["Report as JSON", links.report, "json"],
    ["Selection table", links.report_csv],
    ["Predictions", links.predictions],
    ["Model bundle", links.download],
    ["ONNX", model?.links.onnx],
    ["Safetensors", model?.links.safetensors],
    [LIBRARIES[model?.backbone.name] ?? "Native file", model?.links.native],
  ];
  const downloads = files.filter(([, href]) => href).map(([title, href, ending]) =>
    h("a", { class: "button", href, download: ending ? `${job.id}.${ending}` : true }, title));
  return [
    h("div", { class: "card" },
      h("p", { class: "actions" }, h("b", {}, "Download"), downloads),
      mayWrite && Boolean(links.report_csv) && againForm(job, terms),
    ),
    links.report_html ? reportFrame(links.report_html) : warnings(job.warnings),
  ];
}

function againForm(job, terms) {
  const name = terms.notions[job.spec.fairness.notion].budget;
  const budget = h("input", { type: "number", min: 0, max: 1, step: "any", required: true, value: job.spec.fairness[name] });
  const outcome = h("div");
  const fairness = () => ({ ...job.submitted_spec.fairness, [name]: Number(budget.value) });
  const onsubmit = attempt(outcome, () => startJob({ ...job.submitted_spec, fairness: fairness() }));
  return [h("form", { class: "row", onsubmit }, field("Budget", budget), h("button", {}, "Run again with this budget")), outcome];
}

/** The report may run no script, so its height is followed from here. */
function reportFrame(src) {
  const onload = ({ target: frame }) => {
    const page = frame.contentDocument.documentElement;
    new ResizeObserver(() => (frame.height = page.offsetHeight + 2)).observe(page);
  };
  return h("iframe", { src, title: "Fairness report", sandbox: "allow-same-origin", onload });
}
