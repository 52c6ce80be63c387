const view = new URLSearchParams(location.search);
let queue = Promise.resolve();
let pressed = Promise.resolve();
let waiting = 0;

function draw(parts) {
  const focused = document.activeElement;
  const openers = $$("[data-opens]").filter((x) => x.compareDocumentPosition(focused) & Node.DOCUMENT_POSITION_FOLLOWING);
  for (const [name, html] of Object.entries(parts)) {
    morphChildren($(`[data-part=${name}]`), Object.assign(document.createElement("template"), { innerHTML: html }).content);
  }
  forget((control) => !control.isConnected);
  arrange();
  if (!focused.isConnected && openers.length && focused.closest(".row, .inside")) openers.findLast((x) => x.isConnected)?.focus();
}

function forget(isDone) {
  for (const control of unsaved) if (isDone(control)) unsaved.delete(control);
}

async function ask(route, body) {
  const options = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: asJson(body) };
  let message = "The server has stopped. Start zicato builder again, and open its new address. Drafts are kept.";
  try {
    const reply = await fetch(`${route}?${view}`, options);
    if (reply.ok || reply.status === 422) return await reply.json();
    if (reply.status !== 403) message = reply.status === 413 ? "This is over the limit of 8 MB." : "The server failed. Its terminal says why.";
  } catch {}
  return { errors: [{ field: [], message }] };
}

// Edits reach the server in the order in which they were made. Slow work does not hold them up.
function inTurn(work, isSlow) {
  document.body.setAttribute("aria-busy", Boolean(++waiting));
  const done = queue.then(work).finally(() => document.body.setAttribute("aria-busy", Boolean(--waiting)));
  if (!isSlow) queue = done.catch(console.error);
}

function refresh() {
  history.replaceState(null, "", `?${view}`);
  inTurn(async () => {
    const { parts, errors } = await ask("parts");
    await pressed;
    if (parts) draw(parts);
    else $("#result").replaceChildren(element("p", errors[0].message, "problem"));
  });
}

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
  inTurn(async () => {
    const answer = await ask(route ?? `op/${op}`, body);
    await pressed;
    clearErrors(control?.closest(".field") ?? (form.matches(".inline") ? form.parentElement : form));
    if (button) Object.assign(button, { disabled: false, textContent: route ? "Send" : "Preflight" });
    if (answer.errors && route) $("#message").value ||= body.message;
    if (answer.errors) return showErrors(form.isConnected ? form : $("#result"), answer.errors, control);
    $("#result").innerHTML = answer.shown ?? "";
    // A field that failed to save itself must not survive an undo.
    const restores = ["undo", "revert_to_live", "switch"].includes(op);
    forget((x) => sent.get(x) === state(x) || (restores && x.form?.dataset.auto));
    if (closes) {
      view.delete(closes);
      return refresh();
    }
    draw(answer.parts);
    if (route) $("#talk").scrollTo(0, 1e9);
  }, isSlow);
  if (route) form.reset();
}

// It waits for the edits before it, and then stands for the draft as it is when it asks.
function askFirst(form) {
  const [label, all] = [$("button", form).textContent, collect(form)];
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
  if (form.dataset.confirm) inTurn(() => askFirst(form));
  else if (!form.dataset.auto) send(form);
});

// Leaving a field saves it. The page must not shift under the button that was pressed to leave.
document.addEventListener("pointerdown", ({ target }) => {
  if (!target.closest("button")) return;
  pressed = new Promise((resolve) => {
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

document.addEventListener("input", arrange);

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
arrange();
