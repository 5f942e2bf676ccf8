// What each part of the page shows, and keeping it up to date.

const REFRESH_MS = 2000;
/** For what changes slowly or takes long to work out. */
const TURNS_PER_SLOW_REFRESH = 5;
const SHARES_SHOWN = 8;
/** @type {Record<string, string>} */
const TONES = { ready: "good", alert_cleared: "good", draining: "warn", poller_replaced: "warn", failed: "bad", alert_raised: "bad", stopped: "warn" };

/** @type {Record<string, string>} */
const ORDERS = { hold: "held", drain: "by order", destroy: "by order" };

/** @type {(group: string) => string} */
const chosen = (group) => /** @type {HTMLInputElement} */ (find(`#${group} :checked`)).value;

/** @type {Column<JobRow>[]} */
const JOB_COLUMNS = [
  ["Job", "name", (job) => explainer(job.id)],
  ["Account", "optional", (job) => job.account ?? ""],
  ["Group", "", (job) => job.group ?? ""],
  ["Needs", "short", (job) => (job.nodes > 1 ? `${job.nodes} nodes of ${job.needs}` : job.needs)],
];

const jobs = filteredList("jobs", "jobs", { state: "waiting" }, [
  ...JOB_COLUMNS,
  ["Count", "figure", (job) => count(job.count)],
  ["Priority", "figure", (job) => String(job.priority)],
  ["Why it waits", "prose", (job) => job.reason ?? ""],
]);

const running = filteredList("running", "jobs", { state: "running" }, [
  ...JOB_COLUMNS,
  ["On", "", ({ on }) => (on.length > 2 ? `${on[0]} and ${count(on.length - 1)} more` : on.join(", "))],
  ["Has run", "figure", (job) => age(job.ran_s ?? 0)],
  ["Per hour", "figure", (job) => (job.price === null ? "" : price(job.price))],
  ["Cost so far", "figure", (job) => (job.cost === null ? "not on our nodes" : money(job.cost))],
]);

/** @param {NodeRow} node */
function nodeState({ state, activity, order }) {
  const words = [state === "ready" ? activity : state, order && ORDERS[order]].filter(Boolean).join(", ");
  return badge(words, order || activity === "unknown" ? "warn" : TONES[state]);
}

const nodes = filteredList("nodes", "nodes", {}, [
  ["Node", "name", (node) => explainer(node.name)],
  ["State", "short", nodeState],
  ["Partition", "optional", (node) => node.partition ?? ""],
  ["Cloud", "", (node) => node.cloud],
  ["Size", "", (node) => node.size],
  ["Jobs", "figure", (node) => (node.activity === "unknown" ? "unknown" : count(node.jobs))],
  ["Price", "figure", (node) => price(node.price)],
  ["Age", "figure", (node) => age(node.age_s)],
  ["Why it lives", "prose", (node) => (node.error ? `${node.reason}, but its create fails: ${node.error}` : node.reason)],
  ["Orders", "orders", nodeOrders],
]);

const events = eventList([
  ["Time", "short", (event) => moment(new Date(event.at))],
  ["Event", "short", (event) => badge((event.state ?? event.kind).replace("_", " "), TONES[event.state ?? event.kind])],
  ["Subject", "name", (event) => event.subject],
  ["Message", "prose", (event) => event.message],
]);

const drawSources = table(find("#sources"), /** @type {Column<SourceRow>[]} */ ([
  ["Source", "short", (source) => source.name],
  ["Health", "short", (source) => (source.stale ? badge("stale", "bad") : source.error ? badge("failing", "warn") : badge("fresh", "good"))],
  ["Listed", "figure", (source) => (source.age_s === null ? "never" : `${age(source.age_s)} ago`)],
  ["Restarts", "figure", (source) => count(source.restarts)],
  ["Error", "", (source) => source.error ?? ""],
]));

/** It takes a plan to work out, so it is asked for less often than the status. @type {Demand | null} */
let latestDemand = null;
const demand = view(() => api("demand"), (answer) => (latestDemand = answer));

const summary = view(() => api("status"), (status) => {
  drawTop(status, latestDemand);
  drawPoolOrder(status);
  drawTeams(status);
  drawSources(status.sources);
});

const drawShares = table(find("#spend"), /** @type {Column<Share & { part: number, isRest?: boolean }>[]} */ ([
  ["Name", "name", (share) => (share.isRest ? button(share.name, "more", showAllShares) : share.name)],
  ["Spent", "figure", (share) => money(share.spent)],
  ["Share", "figure", (share) => `${Math.round(100 * share.part)}%`],
]));

let sharesShown = SHARES_SHOWN;

function showAllShares() {
  sharesShown = Infinity;
  attempt(spend);
}

const spend = view(() => api("spend"), (period) => {
  const by = /** @type {SpendBy} */ (chosen("spend-by"));
  /** @type {(Share & { isRest?: boolean })[]} */
  const shares = period[by].map(({ name, spent }) => ({ name: name || "No group", spent }));
  const rest = shares.splice(sharesShown);
  if (rest.length) shares.push({ name: `${count(rest.length)} more`, isRest: true, spent: rest.reduce((sum, it) => sum + it.spent, 0) });
  if (["by_account", "by_group"].includes(by) && period.without_jobs) shares.push({ name: "Nodes without jobs", spent: period.without_jobs });
  show(find("#spend output"), period.total ? `${money(period.total)} in this period, up to a minute ago` : "Nothing yet");
  drawShares(shares.map((share) => ({ ...share, part: share.spent / (period.total || 1) })));
});

// The one piece of markup that the daemon sends. It holds figures and no names.
const charts = view(async () => (await ask("charts", { span_s: chosen("span") })).text(), (markup) => {
  show(find("#charts"), ...new DOMParser().parseFromString(markup, "text/html").body.children);
});

const quick = [summary, jobs, running, nodes, events, explain];
const everything = [...quick, demand, spend, charts];

async function stayLive() {
  for (let turn = 0; ; turn++) {
    const awaitsToken = !find("#gate").hidden && !find("#gate form").hidden;
    const isAllDue = turn % TURNS_PER_SLOW_REFRESH === 0 || connection.failure;
    if (!document.hidden && !awaitsToken) await attempt(...(isAllDue ? everything : quick));
    await new Promise((wake) => setTimeout(wake, REFRESH_MS));
  }
}

for (const [group, refresh] of Object.entries({ span: charts, "spend-by": spend })) {
  for (const input of find(`#${group}`).querySelectorAll("input")) {
    if (input.value === choices.get(group)) input.checked = true;
  }
  find(`#${group}`).addEventListener("change", () => {
    choices.set(group, chosen(group));
    attempt(refresh);
  });
}
find("#gate").addEventListener("submit", (event) => {
  event.preventDefault();
  const field = /** @type {HTMLInputElement} */ (find("#token"));
  sessionStorage.setItem("token", field.value.trim());
  field.value = "";
  attempt(async () => void (await api("status"))).then(() => (find("#gate").hidden ? attempt(...everything) : undefined));
});
confirmation.addEventListener("submit", (event) => {
  event.preventDefault();
  sendOrder(() => attempt(...quick));
});
find("#dismiss").addEventListener("click", () => confirmation.close());
find("#sign-out").addEventListener("click", () => {
  sessionStorage.clear();
  location.reload();
});
document.addEventListener("visibilitychange", () => document.hidden || attempt(...everything));
stayLive();
