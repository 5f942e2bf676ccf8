// The parts of /api/v1 that the page reads.

interface Api {
  status: Status;
  nodes: Page<NodeRow>;
  jobs: Page<JobRow>;
  demand: Demand;
  explain: { text: string };
  events: { items: EventRow[]; next_before: number | null };
  spend: Record<SpendBy, Share[]> & { total: number; without_jobs: number };
}

type SpendBy = `by_${"size" | "cloud" | "partition" | "account" | "group"}`;

interface Page<Row> {
  items: Row[];
  known: boolean;
  total: number;
  next_offset: number | null;
}

interface Status
  extends Record<`nodes_${"booting" | "unpaired" | "idle" | "busy" | "down" | "fail" | "shutdown" | "wish"}`, number>,
    Record<"config_max_nodes" | "jobs_waiting" | "jobs_running" | "total_price" | "max_total_price", number>,
    Record<"Version" | "name" | "phase" | "mode", string> {
  dry_run: boolean;
  accepts_orders: boolean;
  known: Record<"waiting" | "running" | "nodes" | "instances", boolean>;
  spending: Spending;
  sources: SourceRow[];
  alerts: AlertRow[];
  partitions: PartitionRow[];
  budgets: BudgetRow[];
  reload_error: string | null;
}

type AlertRow = Record<"alert" | "subject" | "message", string>;

interface PartitionRow extends Record<"nodes" | "min_nodes" | "total_price", number>, Record<"max_nodes" | "max_total_price", number | null> {
  name: string;
}

interface BudgetRow extends Record<"kind" | "name" | "per", string>, Record<"amount" | "spent" | "committed", number> {
  is_limiting: boolean;
}

interface Demand extends Record<"nodes" | "price", number> {
  is_complete: boolean;
  unrunnable: { jobs: number; id: string; reason: string } | null;
}

interface Spending extends Record<"spent" | "committed" | "forecast", number> {
  per: string;
  time_zone: string;
  runs_out: string | null;
  counted_since: string;
  incomplete: boolean;
  budget: { amount: number; overrun: number; worst_overrun: number } | null;
}

interface SourceRow {
  name: string;
  age_s: number | null;
  stale: boolean;
  error: string | null;
  restarts: number;
}

interface NodeRow extends Record<"name" | "cloud" | "size" | "state" | "reason", string>, Record<"price" | "age_s" | "jobs", number> {
  partition: string | null;
  order: string | null;
  error: string | null;
  activity: string | null;
}

interface JobRow extends Record<"id" | "needs", string>, Record<"count" | "nodes" | "priority", number>, Record<"ran_s" | "price" | "cost", number | null> {
  on: string[];
  group: string | null;
  account: string | null;
  reason: string | null;
}

interface EventRow extends Record<"at" | "kind" | "subject" | "message", string> {
  state: string | null;
}

interface Share {
  name: string;
  spent: number;
}
