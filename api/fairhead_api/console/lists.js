// A list with search, filters and pages. The address holds all three, so that Back and reload keep them.

import { get, withQuery } from "./api.js";
import { empty, fill, h, pause, problem, table } from "./dom.js";
import { field, select, text } from "./forms.js";

const PAGE_ROWS = 50;

/** `row(record)` gives a record's cells, and may wait for more. `filters` has each filter's values by its title. */
export async function pagedList({ signal, query }, collection, { headings, row, none, filters = {} }) {
  // `pages` is the last id of each page before this one.
  const state = Object.fromEntries(query);
  const [list, trouble] = [h("div"), h("div")];
  let [shown, latest] = ["", 0];

  async function refresh() {
    const { pages = "", ...wanted } = state;
    const [earlier, turn] = [pages.split(",").filter(Boolean), ++latest];
    const page = await get(withQuery(`/v1/${collection}`, { ...wanted, after: earlier.at(-1), limit: PAGE_ROWS }), signal);
    const content = JSON.stringify([state, page]);
    const rows = content !== shown && (await Promise.all(page.data.map(row)));
    if (!rows || turn !== latest) return;
    shown = content;
    const link = (title, ids) => h("a", { id: title, href: withQuery(`#/${collection}`, { ...wanted, pages: ids.join() }) }, `${title} ${collection}`);
    const isNarrowed = Object.values(state).some(Boolean);
    const focused = list.contains(document.activeElement) && document.activeElement.id;
    fill(list,
      rows.length ? table(collection, headings, rows, { stacked: true })
        : empty(isNarrowed ? [`No ${collection.slice(0, -1)} matches. `, h("a", { href: `#/${collection}?` }, "Show all")] : none),
      h("p", { class: "actions" }, earlier.length > 0 && link("Newer", earlier.slice(0, -1)), page.has_more && link("Older", [...earlier, page.data.at(-1).id])),
    );
    if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
  }

  const keepUp = () => refresh().then(() => fill(trouble), (error) => signal.aborted || fill(trouble, problem(error)));
  function oninput({ target }) {
    Object.assign(state, { [target.name]: target.value.trim(), pages: "" });
    history.replaceState(null, "", withQuery(`#/${collection}`, state));
    keepUp();
  }
  const choices = Object.entries(filters).map(([title, values]) => {
    const name = title.toLowerCase();
    return field(title, select({ name }, [["", "any"], ...values.map((value) => [value, value])], state[name]));
  });
  const search = text("search", "Name or id", { type: "search", maxlength: 200, value: state.search });

  await refresh();
  return {
    controls: h("div", { class: "row", oninput }, field("Search", search), choices),
    rows: [trouble, list],
    async keepFresh() {
      for (;;) await pause(2, signal).then(keepUp);
    },
  };
}

export const recordLink = (collection, { id }, title, ...notes) =>
  [h("a", { id, href: `#/${collection}/${id}` }, title), notes.filter(Boolean).map((note) => h("small", {}, note)), h("small", {}, h("code", {}, id))];
