const view = new URLSearchParams(location.search);
const served = new Map();
let queue = Promise.resolve();
let waiting = 0;

// A part is redrawn only if it has changed, so that typing elsewhere is not lost.
function draw(parts, { spare, force } = {}) {
  for (const [name, html] of Object.entries(parts)) {
    const part = $(`[data-part=${name}]`);
    const isStale = served.get(name) !== html || force?.(part);
    if (isStale && part !== spare) refill(part, html);
    served.set(name, html);
  }
  arrange();
}

async function ask(route, body) {
  const options = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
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

function refresh(options) {
  history.replaceState(null, "", `?${view}`);
  inTurn(async () => {
    const { parts, errors } = await ask("parts");
    if (parts) draw(parts, options);
    else $("#result").replaceChildren(element("p", errors[0].message, "problem"));
  });
}

function send(form, control) {
  const { op, route, auto, closes } = form.dataset;
  const all = collect(form);
  const key = auto === "changed" && members(form).find((item) => item.contains(control))?.dataset.key;
  const body = key ? { [key]: all[key] } : all;
  if (op === "set_param" && isBlank(body.value)) body.value = null;
  const part = form.closest("[data-part]");
  const isSlow = route === "chat" || op === "preflight";
  const button = isSlow && $("button", form);
  if (button) Object.assign(button, { disabled: true, textContent: "Working…" });
  inTurn(async () => {
    const answer = await ask(route ?? `op/${op}`, body);
    clearErrors(control?.closest(".field") ?? (form.matches(".inline") ? form.parentElement : form));
    if (button) Object.assign(button, { disabled: false, textContent: route ? "Send" : "Preflight" });
    if (answer.errors) return showErrors(form, answer.errors, control);
    $("#result").innerHTML = answer.shown ?? "";
    if (closes) {
      view.delete(closes);
      return refresh();
    }
    // A field that saved itself already shows its value. A refused one must not survive an undo.
    const keeps = auto && op !== "switch" && !("reshapes" in form.dataset);
    const restores = ["undo", "revert_to_live", "switch"].includes(op);
    draw(answer.parts, { spare: keeps && part, force: (other) => restores || (other === part && op !== "compare") });
    if (route) $("#talk").scrollTo(0, 1e9);
  }, isSlow);
}

document.addEventListener("submit", (event) => {
  event.preventDefault();
  const form = event.target;
  if (form.dataset.auto) return;
  if (!form.dataset.confirm) return send(form);
  const label = $("button", form).textContent;
  $("#confirm-title").textContent = `${label}?`;
  $("#confirm > p").textContent = form.dataset.confirm;
  $("#confirm-yes").textContent = label;
  $("#confirm-yes").onclick = () => {
    $("#confirm").close();
    send(form);
  };
  $("#confirm").showModal();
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
for (const [name, html] of Object.entries(JSON.parse($("#served").textContent))) served.set(name, html);
