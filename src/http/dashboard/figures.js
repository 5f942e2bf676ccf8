// The top of the page: what the daemon is doing, what needs attention, and four figures.

const TROUBLES_SHOWN = 8;

/**
 * @param {number} whole
 * @param {Record<string, number>} parts By the class that gives each its colour.
 */
function meter(whole, parts) {
  return make("span", "meter", ...Object.entries(parts).map(([tint, part]) => {
    const bar = make("span", tint);
    bar.style.width = `${whole ? Math.min(100, (100 * part) / whole).toFixed(1) : 0}%`;
    return bar;
  }));
}

/** @type {(name: string, words: [value: string, beside: string, below: string], whole: number, parts: Record<string, number>) => void} */
function drawFigure(name, [value, beside, below], whole, parts) {
  show(find(`#figure-${name} dd`), make("b", "", value), beside, meter(whole, parts), below);
}

/** @param {Status} status */
function drawNodes(status) {
  const { config_max_nodes: most, nodes_busy: busy, nodes_idle: idle, known } = status;
  const states = Object.entries({
    ...(known.nodes ? { busy, idle } : { "in an unknown state": busy + idle }),
    booting: status.nodes_booting,
    "not joined": status.nodes_unpaired,
    down: status.nodes_down,
    faulty: status.nodes_fail,
    "shutting down": status.nodes_shutdown,
  }).filter(([, nodes]) => nodes > 0);
  const total = states.reduce((sum, [, nodes]) => sum + nodes, 0);
  const cap = status.max_total_price;
  if (!known.instances && total === 0) {
    drawFigure("nodes", ["Unknown", "", "A cloud does not list its instances"], 0, {});
    return drawFigure("price", ["Unknown", `of at most ${money(cap)}`, ""], 0, {});
  }
  const byState = states.map(([state, nodes]) => `${count(nodes)} ${state}`).join(", ") || "The pool is empty";
  const used = known.nodes ? busy : 0;
  drawFigure("nodes", [count(total), `of at most ${count(most)}`, byState], most, { used, pool: total - used });
  const hourly = status.total_price;
  drawFigure("price", [money(hourly), `of at most ${money(cap)}`, `${money(hourly * 24)} a day at this rate`], cap, { used: hourly });
}

/** @type {(status: Status, demand: Demand | null) => void} */
function drawJobs({ known, jobs_waiting: waiting, jobs_running: running }, demand) {
  if (!known.waiting) return drawFigure("jobs", ["Unknown", "", "The scheduler does not list its queue"], 0, {});
  const needed = demand && `${demand.is_complete ? "" : "at least "}${counted(demand.nodes, "more node")}`;
  const below = waiting && demand?.nodes ? `Without limits, ${needed} would be bought, at ${money(demand.price)} an hour in all` : "";
  const beside = known.running ? `and ${count(running)} running` : "and an unknown number running";
  drawFigure("jobs", [count(waiting), beside, below], running + waiting, { used: running, demand: waiting });
}

/** @param {Status} status */
function drawSpending({ spending, known }) {
  const { per, time_zone, spent, committed, forecast, runs_out, budget, incomplete, counted_since } = spending;
  show(find("#figure-spent dt"), `Spent ${per === "day" ? "today" : `this ${per}`} (${time_zone})`);
  const beside = budget ? `of ${money(budget.amount)}` : "with no budget";
  const outlook = runs_out ? `at this pace the budget is spent by ${minute(new Date(runs_out))}` : `${money(forecast)} forecast`;
  const risk = budget?.worst_overrun ? `; may overrun by ${money(budget.worst_overrun)}` : "";
  const gap = incomplete ? `; incomplete before ${minute(new Date(counted_since))}` : "";
  const below = `${known.nodes ? money(committed) : "An unknown amount"} committed; ${outlook}${risk}${gap}`;
  drawFigure("spent", [money(spent), beside, below], budget?.amount ?? forecast, { used: spent, pool: committed });
}

/** @type {(status: Status, demand: Demand | null) => string[]} */
function troubles({ reload_error, alerts, sources, jobs_waiting }, demand) {
  const failing = sources.filter(({ error }) => error);
  const isSaid = (/** @type {AlertRow} */ { alert, subject }) => alert === "stale_source" && failing.some(({ name }) => name === subject);
  const unrunnable = jobs_waiting ? demand?.unrunnable : null;
  return [
    ...(reload_error ? [`The config was not reloaded: ${reload_error}`] : []),
    ...failing.map(({ name, error }) => `Listing ${name} fails: ${error}`),
    ...alerts.filter((alert) => !isSaid(alert)).map(({ subject, message }) => (message.includes(subject) ? message : `${subject}: ${message}`)),
    ...(unrunnable ? [`${counted(unrunnable.jobs, "job")} can never run here. Job ${unrunnable.id}: ${unrunnable.reason}`] : []),
  ];
}

/** @type {(status: Status, demand: Demand | null) => void} */
function drawTop(status, demand) {
  const { name, Version, phase, mode, dry_run } = status;
  const lines = troubles(status, demand);
  const unusual = [dry_run && "dry run", phase !== "running" && phase, mode !== "auto" && mode, lines.length && "needs attention"];
  const state = unusual.filter(Boolean).join(", ");
  document.title = `${name} - nodetide`;
  show(find("h1"), name, " ", state ? badge(state, "warn") : badge("running", "good"));
  show(find("#version"), Version);
  if (lines.length > TROUBLES_SHOWN) lines.push(`and ${count(lines.splice(TROUBLES_SHOWN).length)} more`);
  show(find("#troubles"), ...lines.map((line) => make("li", "", printable(line))));
  drawNodes(status);
  drawJobs(status, demand);
  drawSpending(status);
}
