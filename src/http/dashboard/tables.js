// Tables. Only one page of rows is ever in the document, however large the pool.

const PAGE = 15;
const TYPING_MS = 150;

/**
 * A title, a class, and what the cell shows. An optional column is hidden while all its cells are empty.
 * @template Row
 * @typedef {[string, "name" | "short" | "figure" | "prose" | "orders" | "gauge" | "optional" | "", (row: Row) => Node | string]} Column
 */

/**
 * @template Row
 * @param {HTMLElement} section
 * @param {Column<Row>[]} columns
 * @returns {(rows: Row[]) => void}
 */
function table(section, columns) {
  const element = /** @type {HTMLTableElement} */ (find("table", section));
  element.createTHead().append(make("tr", "", ...columns.map(([title, kind]) => make("th", kind, title))));
  section.tabIndex = -1;
  const body = element.createTBody();
  const blank = make("tr", "", ...columns.map(([, kind]) => make("td", kind)));
  columns.forEach(([title], place) => blank.children[place].setAttribute("data-title", title));
  return (rows) => {
    const focused = /** @type {HTMLButtonElement | null} */ (body.querySelector("button:focus"))?.value;
    element.hidden = rows.length === 0;
    while (body.rows.length > rows.length) body.deleteRow(-1);
    while (body.rows.length < rows.length) body.append(blank.cloneNode(true));
    rows.forEach((row, line) => columns.forEach(([, , content], place) => {
      const shown = content(row);
      show(body.rows[line].cells[place], typeof shown === "string" ? printable(shown) : shown);
    }));
    columns.forEach(([, kind], place) => {
      const isHidden = kind === "optional" && [...body.rows].every((row) => !row.cells[place].textContent);
      for (const row of element.rows) row.cells[place].hidden = isHidden;
    });
    // The focus follows its job or node. If that has left the page, it stays in the section and on no other row.
    if (focused === undefined) return;
    ([...body.querySelectorAll("button")].find(({ value }) => value === focused) ?? section).focus({ preventScroll: true });
  };
}

/**
 * Returns what labels the buttons and says where each leads. They stay focusable at either end.
 * @param {HTMLElement} section
 * @param {() => Promise<void>} refresh
 */
function pager(section, refresh) {
  return (/** @type {string} */ caption, /** @type {Record<"previous" | "next", (() => void) | null>} */ turns) => {
    show(find("output", section), caption);
    for (const [name, turn] of Object.entries(turns)) {
      const button = find(`.${name}`, section);
      button.hidden = !turns.previous && !turns.next;
      button.ariaDisabled = String(!turn);
      button.onclick = turn && (() => {
        turn();
        attempt(refresh);
      });
    }
  };
}

/**
 * @template {"jobs" | "nodes"} Path
 * @param {string} id The section's.
 * @param {Path} path
 * @param {Record<string, string>} query
 * @param {Column<Api[Path]["items"][number]>[]} columns
 */
function filteredList(id, path, query, columns) {
  const section = find(`#${id}`);
  const search = /** @type {HTMLInputElement} */ (find("input", section));
  const draw = table(section, columns);
  search.value = choices.get(id) ?? "";
  let offset = 0;
  let typing = 0;
  const refresh = view(() => api(path, { ...query, q: search.value.trim(), offset, limit: PAGE }), (page) => {
    const [start, end] = [offset, page.next_offset];
    if (start > 0 && start >= page.total) {
      offset = Math.max(0, Math.ceil(page.total / PAGE) - 1) * PAGE;
      attempt(refresh);
      return;
    }
    draw(page.items);
    const range = `${count(start + 1)} to ${count(start + page.items.length)} of ${count(page.total)}`;
    const none = page.known ? (search.value ? "None match" : "None") : "Unknown: the scheduler does not list them now";
    label(page.total ? range + (page.known ? "" : ", as last listed") : none, {
      previous: start > 0 ? () => (offset = start - PAGE) : null,
      next: end === null ? null : () => (offset = end),
    });
  });
  const label = pager(section, refresh);
  search.addEventListener("input", () => {
    choices.set(id, search.value);
    offset = 0;
    clearTimeout(typing);
    typing = setTimeout(() => attempt(refresh), TYPING_MS);
  });
  return refresh;
}

/** @param {Column<EventRow>[]} columns */
function eventList(columns) {
  const section = find("#events");
  const draw = table(section, columns);
  /** Where each page after the newest begins. @type {number[]} */
  let trail = [];
  const question = () => api("events", { limit: PAGE, ...(trail.length ? { before: trail[trail.length - 1] } : {}) });
  const refresh = view(question, ({ items, next_before }) => {
    const here = trail;
    draw(items);
    label(items.length ? "" : "None", {
      previous: here.length ? () => (trail = here.slice(0, -1)) : null,
      next: next_before === null ? null : () => (trail = [...here, next_before]),
    });
  });
  const label = pager(section, refresh);
  return refresh;
}
