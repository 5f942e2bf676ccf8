// What each part of the page shows, and keeping it up to date.

const REFRESH_MS = 2000;
/** The charts and the spend change slowly. */
const TURNS_PER_SLOW_REFRESH = 5;
const SHARES_SHOWN = 8;
/** @type {Record<string, string>} */
const TONES = { ready: "good", alert_cleared: "good", draining: "warn", poller_replaced: "warn", failed: "bad", alert_raised: "bad" };

/** @type {(group: string) => string} */
const chosen = (group) => /** @type {HTMLInputElement} */ (find(`#${group} :checked`)).value;

/** @param {string} id */
function explainer(id) {
  const button = make("button", "", printable(id));
  Object.assign(button, { ariaHasPopup: "dialog", value: id });
  button.onclick = async () => {
    const text = await api("explain", { id }).then((answer) => answer.text, (error) => error.message);
    show(find("#explained"), printable(id));
    show(find("#why"), printable(text));
    /** @type {HTMLDialogElement} */ (find("#explanation")).showModal();
  };
  return button;
}

const jobs = filteredList("jobs", { state: "waiting" }, [
  ["Job", "name", (job) => explainer(job.id)],
  ["Group", "", (job) => job.group ?? ""],
  ["Needs", "short", (job) => (job.nodes > 1 ? `${job.nodes} nodes of ${job.needs}` : job.needs)],
  ["Count", "figure", (job) => count(job.count)],
  ["Priority", "figure", (job) => String(job.priority)],
  ["Why it waits", "prose", (job) => job.reason ?? ""],
]);

const nodes = filteredList("nodes", {}, [
  ["Node", "name", (node) => explainer(node.name)],
  ["State", "short", (node) => (node.order ? badge(`${node.state}, ${node.order}`, "warn") : badge(node.state, TONES[node.state]))],
  ["Cloud", "", (node) => node.cloud],
  ["Size", "", (node) => node.size],
  ["Jobs", "figure", (node) => count(node.jobs)],
  ["Price", "figure", (node) => money(node.price)],
  ["Age", "figure", (node) => age(node.age_s)],
  ["Why it lives", "prose", (node) => node.reason],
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

const summary = view(() => api("status"), (status) => {
  drawHeading(status);
  drawTroubles(status);
  drawPool(status);
  drawSpending(status.spending);
  drawSources(status.sources);
});

const drawShares = table(find("#spend"), /** @type {Column<Share & { part: number }>[]} */ ([
  ["Name", "name", (share) => share.name],
  ["Spent", "figure", (share) => money(share.spent)],
  ["Share", "figure", (share) => `${Math.round(100 * share.part)}%`],
]));

const spend = view(() => api("spend"), (period) => {
  const by = /** @type {"by_size" | "by_cloud" | "by_group"} */ (chosen("spend-by"));
  const shares = period[by].map(({ name, spent }) => ({ name: name || "No group", spent }));
  const rest = shares.splice(SHARES_SHOWN);
  if (rest.length) shares.push({ name: `${count(rest.length)} more`, spent: rest.reduce((sum, it) => sum + it.spent, 0) });
  if (by === "by_group" && period.without_jobs) shares.push({ name: "Nodes without jobs", spent: period.without_jobs });
  show(find("#spend output"), period.total ? `${money(period.total)} in this period, up to a minute ago` : "Nothing yet");
  drawShares(shares.map((share) => ({ ...share, part: share.spent / (period.total || 1) })));
});

// The one piece of markup that the daemon sends. It holds figures and no names.
const charts = view(async () => (await ask("charts", { span_s: chosen("span") })).text(), (markup) => {
  show(find("#charts"), ...new DOMParser().parseFromString(markup, "text/html").body.children);
});

/** @param {(() => Promise<void>)[]} views */
async function attempt(...views) {
  try {
    await Promise.all(views.map((refresh) => refresh()));
    report("Live", "good");
    find("#gate").hidden = true;
    find("#board").hidden = false;
  } catch (error) {
    if (error instanceof Refused) askForToken(error.message);
    else report(error instanceof Failed ? error.message : "The daemon does not answer; trying again", "bad");
  }
}

/** @type {(text: string, tone: string) => void} */
function report(text, tone) {
  show(find("#link"), text);
  find("#link").className = tone;
  document.body.classList.toggle("lost", tone === "bad");
}

/** @param {string} refusal */
function askForToken(refusal) {
  sessionStorage.removeItem("token");
  report("", "");
  show(find("#refusal"), refusal);
  find("#board").hidden = true;
  find("#gate").hidden = false;
  find("#token").focus();
}

const quick = [summary, jobs, nodes, events];
const everything = [...quick, spend, charts];

async function stayLive() {
  for (let turn = 0; ; turn++) {
    if (!document.hidden && find("#gate").hidden) await attempt(...(turn % TURNS_PER_SLOW_REFRESH ? quick : everything));
    await new Promise((wake) => setTimeout(wake, REFRESH_MS));
  }
}

find("#gate").addEventListener("submit", (event) => {
  event.preventDefault();
  const field = /** @type {HTMLInputElement} */ (find("#token"));
  sessionStorage.setItem("token", field.value.trim());
  field.value = "";
  attempt(...everything);
});
find("#span").addEventListener("change", () => attempt(charts));
find("#spend-by").addEventListener("change", () => attempt(spend));
document.addEventListener("visibilitychange", () => document.hidden || attempt(...everything));
stayLive();
