// Partitions, and the budgets of partitions and accounts. A pool without them shows neither.

const TEAMS_PER_PAGE = 8;

/** @type {(used: string, most: string | null) => string} */
const outOf = (used, most) => (most === null ? used : `${used} of ${most}`);

/** @type {(budget: BudgetRow) => number} */
const shareUsed = ({ spent, committed, amount }) => (spent + committed) / (amount || 1);

/** @param {BudgetRow} budget */
function budgetState({ spent, amount, is_limiting }) {
  if (spent > amount) return badge("overrun", "bad");
  return is_limiting ? badge("holds jobs back", "warn") : "";
}

/**
 * For rows that all come with the status.
 * @template Row
 * @param {string} id The section's.
 * @param {Column<Row>[]} columns
 */
function statusList(id, columns) {
  const section = find(`#${id}`);
  const draw = table(section, columns);
  /** @type {Row[]} */
  let rows = [];
  let start = 0;
  const redraw = async () => {
    if (start >= rows.length) start = 0;
    const end = Math.min(rows.length, start + TEAMS_PER_PAGE);
    section.hidden = rows.length === 0;
    draw(rows.slice(start, end));
    label(rows.length > TEAMS_PER_PAGE ? `${count(start + 1)} to ${count(end)} of ${count(rows.length)}` : "", {
      previous: start > 0 ? () => (start -= TEAMS_PER_PAGE) : null,
      next: end < rows.length ? () => (start = end) : null,
    });
  };
  const label = pager(section, redraw);
  return (/** @type {Row[]} */ latest) => {
    rows = latest;
    redraw();
  };
}

const drawPartitions = statusList("partitions", /** @type {Column<PartitionRow>[]} */ ([
  ["Partition", "name", (partition) => partition.name],
  ["Nodes", "figure", ({ nodes, max_nodes: most }) => outOf(count(nodes), most === null ? null : count(most))],
  ["Minimum", "figure", (partition) => count(partition.min_nodes)],
  ["Per hour", "figure", ({ total_price, max_total_price: most }) => outOf(money(total_price), most === null ? null : money(most))],
]));

const drawBudgets = statusList("budgets", /** @type {Column<BudgetRow>[]} */ ([
  ["Budget of", "name", ({ kind, name }) => `${kind} ${name}`],
  ["Spent", "figure", ({ spent, amount, per }) => `${money(spent)} of ${money(amount)} a ${per}`],
  ["Used", "gauge", ({ amount, spent, committed }) => meter(amount, { used: spent, pool: committed })],
  ["State", "optional", budgetState],
]));

/** The budgets that need attention come first. @param {Status} status */
function drawTeams({ partitions, budgets }) {
  drawPartitions(partitions);
  drawBudgets([...budgets].sort((a, b) => Number(b.is_limiting) - Number(a.is_limiting) || shareUsed(b) - shareUsed(a)));
}
