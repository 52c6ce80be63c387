// Sends the builder's forms to the server, and redraws the page from its answers.

// The search text and the open entry. They are kept in the address, so that a reload keeps them.
const view = new URLSearchParams(location.search);
let queue = Promise.resolve();
// Resolves when no button is being held down.
let buttonReleased = Promise.resolve();
let pendingTasks = 0;

// Redraws the parts. If the focused control disappears, focus moves to the nearest entry above it.
function draw(parts) {
  const focused = document.activeElement;
  const openers = $$("[data-opens]").filter((x) => x.compareDocumentPosition(focused) & Node.DOCUMENT_POSITION_FOLLOWING);
  for (const [name, html] of Object.entries(parts)) {
    morphChildren($(`[data-part=${name}]`), Object.assign(document.createElement("template"), { innerHTML: html }).content);
  }
  forgetUnsaved((control) => !control.isConnected);
  updateLayout();
  if (!focused.isConnected && openers.length && focused.closest(".row, .inside")) openers.findLast((x) => x.isConnected)?.focus();
}

// Stops protecting the matching controls from a redraw.
function forgetUnsaved(isDone) {
  for (const control of unsaved) if (isDone(control)) unsaved.delete(control);
}

// Returns the server's JSON answer. Any failure is returned as { errors }.
async function request(route, body) {
  const options = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: asJson(body) };
  let message = "The server has stopped. Start zicato builder again, and open its new address. Drafts are kept.";
  try {
    const reply = await fetch(`${route}?${view}`, options);
    if (reply.ok || reply.status === 422) return await reply.json();
    if (reply.status !== 403) message = reply.status === 413 ? "The request exceeds the limit of 8 MB." : "The server had an error. See its terminal for details.";
  } catch {}
  return { errors: [{ field: [], message }] };
}

// Runs tasks one at a time, so that edits reach the server in order. Later tasks do not wait for a slow one.
function enqueue(work, isSlow) {
  document.body.setAttribute("aria-busy", Boolean(++pendingTasks));
  const done = queue.then(work).finally(() => document.body.setAttribute("aria-busy", Boolean(--pendingTasks)));
  if (!isSlow) queue = done.catch(console.error);
}

// Fetches and redraws all parts.
function refresh() {
  history.replaceState(null, "", `?${view}`);
  enqueue(async () => {
    const { parts, errors } = await request("parts");
    await buttonReleased;
    if (parts) draw(parts);
    else $("#result").replaceChildren(element("p", errors[0].message, "problem"));
  });
}

// Submits a form. One with data-auto="changed" sends only the argument that holds `control`.
function send(form, control, all = collect(form)) {
  const { op, route, auto, closes } = form.dataset;
  const member = auto === "changed" ? members(form).find((item) => item.contains(control)) : form;
  const body = member === form ? all : { [member.dataset.key]: all[member.dataset.key] };
  if (op === "set_param" && isBlank(body.value)) body.value = null;
  const state = ({ value, checked }) => `${checked} ${value}`;
  const sent = new Map([...unsaved].filter((x) => member.contains(x) && op !== "compare").map((x) => [x, state(x)]));
  const isSlow = route === "chat" || op === "preflight";
  const button = isSlow && $("button", form);
  if (button) Object.assign(button, { disabled: true, textContent: "Working…" });
  enqueue(async () => {
    const answer = await request(route ?? `op/${op}`, body);
    await buttonReleased;
    clearErrors(control?.closest(".field") ?? (form.matches(".inline") ? form.parentElement : form));
    if (button) Object.assign(button, { disabled: false, textContent: route ? "Send" : "Preflight" });
    if (answer.errors && route) $("#message").value ||= body.message;
    if (answer.errors) return showErrors(form.isConnected ? form : $("#result"), answer.errors, control);
    $("#result").innerHTML = answer.shown ?? "";
    // An undo also discards text that the server refused to save.
    const restores = ["undo", "revert_to_live", "switch"].includes(op);
    forgetUnsaved((x) => sent.get(x) === state(x) || (restores && x.form?.dataset.auto));
    if (closes) {
      view.delete(closes);
      return refresh();
    }
    draw(answer.parts);
    if (route) $("#talk").scrollTo(0, 1e9);
  }, isSlow);
  if (route) form.reset();
}

// Asks for confirmation. It is queued after earlier edits, and reads the arguments when the dialog
// opens, so the user confirms exactly the draft that the dialog describes.
function confirmAndSend(form) {
  const label = $("button", form).textContent;
  const all = collect(form);
  $("#confirm-title").textContent = `${label}?`;
  $("#confirm > p").textContent = form.dataset.confirm;
  $("#confirm-yes").textContent = label;
  $("#confirm-yes").onclick = () => {
    $("#confirm").close();
    send(form, undefined, all);
  };
  $("#confirm").showModal();
}

document.addEventListener("submit", (event) => {
  event.preventDefault();
  const form = event.target;
  if (form.dataset.confirm) enqueue(() => confirmAndSend(form));
  else if (!form.dataset.auto) send(form);
});

// Leaving a field saves it and redraws the page. If the user left it by pressing a button, the
// redraw waits for the release, for up to 2 seconds, so that the button does not move away.
document.addEventListener("pointerdown", ({ target }) => {
  if (!target.closest("button")) return;
  buttonReleased = new Promise((resolve) => {
    for (const end of ["pointerup", "pointercancel"]) addEventListener(end, () => setTimeout(resolve), { once: true });
    setTimeout(resolve, 2000);
  });
});

document.addEventListener("change", ({ target }) => {
  const row = target.closest("[data-type=map] > *");
  const isHalfTyped = row && members(row)[0] === target && target.value && members(row)[1].value === "";
  if (target.dataset.view) {
    view.set(target.dataset.view, target.value);
    refresh();
  } else if (target.form?.dataset.auto && !isHalfTyped) {
    send(target.form, target);
  }
});

document.addEventListener("input", updateLayout);

document.addEventListener("click", ({ target }) => {
  const name = target.closest("[data-opens]")?.dataset.opens;
  if (target.id === "confirm-no") $("#confirm").close();
  if (name === undefined) return;
  view.set("entry", view.get("entry") === name ? "" : name);
  refresh();
});

document.addEventListener("keydown", (event) => {
  if (event.target.id === "message" && event.key === "Enter" && !event.shiftKey && !event.isComposing) {
    event.preventDefault();
    $("#send").click();
  }
});

// A coding agent may have edited the draft through MCP while this page was in the background.
window.addEventListener("focus", () => refresh());
updateLayout();
