// Asking the daemon. Paths are relative, so that a proxy may serve the page under any prefix.

const PATIENCE_MS = 20000;

class Failed extends Error {}
class Refused extends Failed {}

/**
 * @param {string} path
 * @param {Record<string, string | number>} query
 */
async function ask(path, query = {}) {
  const token = sessionStorage.getItem("token");
  const search = new URLSearchParams(Object.entries(query).map(([key, value]) => [key, String(value)]));
  const reply = await fetch(`${path}?${search}`, {
    headers: token ? { Authorization: `Bearer ${token}` } : {},
    signal: AbortSignal.timeout(PATIENCE_MS),
  });
  if (reply.ok) return reply;
  const why = await reply.text();
  throw [401, 403].includes(reply.status) ? new Refused(reply.status === 401 ? "" : why) : new Failed(why);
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
