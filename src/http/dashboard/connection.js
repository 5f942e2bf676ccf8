// Whether the daemon answers, and the token that it may ask for.

/** After this long without an answer, what the page shows no longer counts as live. */
const SILENCE_MS = 7000;

const connection = { heard: 0, asked: Date.now(), failure: "" };

/** @param {(() => Promise<void>)[]} views */
async function attempt(...views) {
  connection.asked ||= Date.now();
  try {
    await Promise.all(views.map((refresh) => refresh()));
    Object.assign(connection, { heard: Date.now(), failure: "" });
    find("#gate").hidden = true;
    find("#board").hidden = false;
  } catch (error) {
    if (isRefusal(error)) await askForToken();
    else connection.failure = explained(error);
  }
  connection.asked = 0;
  drawConnection();
}

function drawConnection() {
  const { heard, asked, failure } = connection;
  const isOpen = find("#gate").hidden;
  const trouble = isOpen && (failure || (asked && Date.now() - asked > SILENCE_MS ? "The daemon does not answer" : ""));
  const since = heard ? ` This page shows the pool as it was at ${moment(heard)}.` : "";
  show(find("#lost"), trouble ? `${printable(trouble)}.${since} Trying again.` : "");
  show(find("#link"), isOpen && heard && !trouble ? "Live" : "");
  document.body.classList.toggle("lost", Boolean(trouble));
  find("#sign-out").hidden = !sessionStorage.getItem("token");
}

/** Without a token, the daemon answers 401 if one would help and 403 if none would. */
async function askForToken() {
  const wasWrong = Boolean(sessionStorage.getItem("token"));
  sessionStorage.clear();
  const refusal = await api("status").then(() => null, (error) => error);
  if (!isRefusal(refusal)) return;
  const canHelp = refusal.status === 401;
  const wasShown = !find("#gate").hidden && !find("#gate form").hidden;
  show(find("#gate h2"), canHelp ? "A token is needed" : "This page is closed");
  if (!canHelp || wasWrong || !wasShown) show(find("#refusal"), canHelp ? (wasWrong ? "That token is wrong." : "") : refusal.message);
  document.querySelectorAll("dialog").forEach((dialog) => dialog.close());
  find("#gate form").hidden = !canHelp;
  find("#board").hidden = true;
  find("#gate").hidden = false;
  find("#token").focus();
}

setInterval(drawConnection, 1000);
