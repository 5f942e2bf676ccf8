// The top of the page: what the daemon is doing, what needs attention, and four figures.

const TROUBLES_SHOWN = 8;

/**
 * @param {string} name
 * @param {[value: string, beside: string, below: string]} words
 * @param {number} whole
 * @param {Record<string, number>} parts By the class that gives each its colour.
 */
function drawFigure(name, [value, beside, below], whole, parts) {
  const meter = make("span", "meter", ...Object.entries(parts).map(([tint, part]) => {
    const bar = make("span", tint);
    bar.style.width = `${whole ? Math.min(100, (100 * part) / whole).toFixed(1) : 0}%`;
    return bar;
  }));
  show(find(`#figure-${name} dd`), make("b", "", value), beside, meter, below);
}

/** @param {Status} status */
function drawPool(status) {
  const states = Object.entries({
    busy: status.nodes_busy,
    idle: status.nodes_idle,
    booting: status.nodes_booting,
    "not joined": status.nodes_unpaired,
    down: status.nodes_down,
    faulty: status.nodes_fail,
    "shutting down": status.nodes_shutdown,
  }).filter(([, nodes]) => nodes > 0);
  const total = states.reduce((sum, [, nodes]) => sum + nodes, 0);
  const byState = states.map(([state, nodes]) => `${count(nodes)} ${state}`).join(", ") || "The pool is empty";
  const { config_max_nodes: most, nodes_busy: busy, jobs_waiting: waiting, jobs_running: running } = status;
  drawFigure("nodes", [count(total), `of at most ${count(most)}`, byState], most, { used: busy, pool: total - busy });

  const wish = status.nodes_wish ? `They need ${count(status.nodes_wish)} more node${status.nodes_wish > 1 ? "s" : ""}` : "";
  const beside = running ? `and ${count(running)} running` : "";
  drawFigure("jobs", [count(waiting), beside, wish], running + waiting, { used: running, demand: waiting });

  const { total_price: price, max_total_price: cap } = status;
  drawFigure("price", [money(price), `of at most ${money(cap)}`, `${money(price * 24)} a day at this rate`], cap, { used: price });
}

/** @param {Spending} spending */
function drawSpending({ per, spent, committed, forecast, budget, incomplete, counted_since }) {
  show(find("#figure-spent dt"), per === "day" ? "Spent today" : `Spent this ${per}`);
  const beside = budget ? `of ${money(budget.amount)}` : "with no budget";
  const risk = budget?.worst_overrun ? `; may overrun by ${money(budget.worst_overrun)}` : "";
  const gap = incomplete ? `; incomplete before ${minute(new Date(counted_since))}` : "";
  const below = `${money(committed)} committed, ${money(forecast)} forecast${risk}${gap}`;
  drawFigure("spent", [money(spent), beside, below], budget?.amount ?? forecast, { used: spent, pool: committed });
}

/** @param {Status} status */
function drawTroubles({ reload_error, alerts }) {
  const lines = alerts.map(({ subject, message }) => `${subject}: ${message}`);
  if (reload_error) lines.unshift(`The config was not reloaded: ${reload_error}`);
  if (lines.length > TROUBLES_SHOWN) lines.push(`and ${count(lines.splice(TROUBLES_SHOWN).length)} more`);
  show(find("#troubles"), ...lines.map((line) => make("li", "", printable(line))));
}

/** @param {Status} status */
function drawHeading({ name, Version, phase, mode, dry_run }) {
  document.title = `${name} - nodetide`;
  const unusual = [dry_run && "dry run", phase !== "running" && phase, mode !== "auto" && mode].filter(Boolean).join(", ");
  show(find("h1"), name, " ", unusual ? badge(unusual, "warn") : badge("running", "good"));
  show(find("#version"), Version);
}
