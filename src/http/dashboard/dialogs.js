// Why a job waits or a node lives, and an operator's orders.

/** @type {HTMLDialogElement} */
const explanation = find("#explanation");
/** @type {HTMLDialogElement} */
const confirmation = find("#confirmation");

const explain = view(
  async () => (explanation.open ? api("explain", { id: explanation.dataset.id ?? "" }).then(({ text }) => text, explained) : ""),
  (text) => show(find("#why"), text.split("\n").map(printable).join("\n")),
);

/** @param {string} id */
function explainer(id) {
  return button(printable(id), `explain ${id}`, () => {
    explanation.dataset.id = id;
    show(find("#explained"), printable(id));
    show(find("#why"), "");
    explanation.showModal();
    explain();
  });
}

/**
 * A button that asks for confirmation, and for the admin token if that has not been given yet.
 * @param {string} verb
 * @param {string} path
 * @param {[question: string, consequence: string]} words
 */
function orderButton(verb, path, [question, consequence]) {
  const element = button(verb, path, () => {
    const isAdmin = Boolean(sessionStorage.getItem("admin"));
    confirmation.dataset.path = path;
    show(find("#question"), printable(question));
    show(find("#consequence"), consequence);
    show(find("#outcome"), "");
    show(find("#confirm"), verb);
    show(find("#dismiss"), "Cancel");
    find("#confirm").hidden = false;
    find("#admin").hidden = isAdmin;
    confirmation.showModal();
  });
  element.classList.add("order");
  return element;
}

/** @param {NodeRow} node */
function nodeOrders({ name, order, state }) {
  const path = `nodes/${encodeURIComponent(name)}`;
  if (state === "destroying" || order === "destroy") return "";
  if (order) return orderButton("Release", `${path}/release`, [`Release ${name}?`, "nodetide will manage it as usual again."]);
  return make(
    "span",
    "",
    orderButton("Hold", `${path}/hold`, [`Hold ${name}?`, "It is kept, and paid for, until you release it."]),
    orderButton("Drain", `${path}/drain`, [`Drain ${name}?`, "It takes no new jobs, and is destroyed when its jobs have ended."]),
  );
}

/** @param {Status} status */
function drawPoolOrder({ mode, accepts_orders }) {
  document.body.classList.toggle("steerable", accepts_orders);
  show(
    find("#orders"),
    mode === "auto"
      ? orderButton("Pause", "pause", ["Pause buying?", "No node is bought until you resume. Running jobs go on."])
      : orderButton("Resume", "resume", ["Resume buying?", "Nodes are bought for waiting jobs again."]),
  );
}

/** @param {() => void} refresh */
async function sendOrder(refresh) {
  const field = /** @type {HTMLInputElement} */ (find("#admin-token"));
  const token = find("#admin").hidden ? sessionStorage.getItem("token") : field.value.trim();
  field.value = "";
  try {
    const reply = await ask(`api/v1/${confirmation.dataset.path}`, {}, { method: "POST", token });
    sessionStorage.setItem("token", token ?? "");
    sessionStorage.setItem("admin", "yes");
    show(find("#outcome"), printable((await reply.json()).message));
    show(find("#dismiss"), "Close");
    find("#confirm").hidden = find("#admin").hidden = true;
    find("#dismiss").focus();
    refresh();
  } catch (error) {
    const mayHaveArrived = error instanceof Failed && [0, 502, 504].includes(error.status);
    const why = printable(explained(error)) + (mayHaveArrived ? ". The order may have arrived: see the events." : "");
    show(find("#outcome"), make("span", "refused", isRefusal(error) ? "That is not the admin token." : why));
    if (!isRefusal(error)) return;
    find("#admin").hidden = false;
    field.focus();
  }
}
