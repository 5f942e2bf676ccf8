// Asking the daemon. Paths are relative, so that a proxy may serve the page under any prefix.

const PATIENCE_MS = 20000;

class Failed extends Error {
  /** @param {string} message @param {number} status Zero if nothing answered. */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/** @type {(error: unknown) => error is Failed} */
const isRefusal = (error) => error instanceof Failed && [401, 403].includes(error.status);

/** @type {(error: unknown) => string} */
const explained = (error) => (error instanceof Error ? error.message : String(error));

/**
 * @param {string} path
 * @param {Record<string, string | number>} query
 * @param {{ method?: string, token?: string | null }} options
 */
async function ask(path, query = {}, { method = "GET", token = sessionStorage.getItem("token") } = {}) {
  const search = new URLSearchParams(Object.entries(query).map(([key, value]) => [key, String(value)]));
  const reply = await fetch(`${path}?${search}`, {
    method,
    headers: token ? { Authorization: `Bearer ${token}` } : {},
    signal: AbortSignal.timeout(PATIENCE_MS),
  }).catch(() => Promise.reject(new Failed("The daemon does not answer", 0)));
  if (reply.ok) return reply;
  // The daemon refuses in plain text. Anything else is a proxy's own page.
  const isOurs = reply.headers.get("content-type")?.startsWith("text/plain");
  throw new Failed((isOurs && (await reply.text())) || `The daemon cannot be reached (HTTP ${reply.status})`, reply.status);
}

/** @type {<Path extends keyof Api>(path: Path, query?: Record<string, string | number>) => Promise<Api[Path]>} */
const api = async (path, query) => (await ask(`api/v1/${path}`, query)).json();

/**
 * Returns what fetches and draws. An answer is dropped if a later question has been asked.
 * @template T
 * @param {() => Promise<T>} question
 * @param {(answer: T) => void} draw
 */
function view(question, draw) {
  let asked = 0;
  return async () => {
    const turn = ++asked;
    const answer = await question();
    if (turn === asked) draw(answer);
  };
}
