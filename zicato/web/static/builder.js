// Sends the builder's forms to the server, and redraws the page from its answers.

// The draft, the search text and the open entry. They are in the address, so that a reload keeps
// them, and so that each tab stays on its own draft.
const view = new URLSearchParams(location.search);
let queue = Promise.resolve();
// Resolves when no button is being held down.
let buttonReleased = Promise.resolve();
let pendingTasks = 0;
let activity = "";

// Returns whether a redraw must leave a node alone, because of text that is not saved.
function isProtected(node, isRemoval) {
  if (!node.matches) return false;
  if (node.matches(".problem")) return holdsUnsaved(node.parentElement);
  if (node.dataset.key === "based_on") return holdsUnsaved(node.form);
  return (isRemoval || node.matches("[data-view], [data-type]:not([data-type=object])")) && holdsUnsaved(node);
}

// Redraws the parts. If the focused control disappears, focus moves to the nearest entry above it.
function draw({ parts, draft }) {
  const focused = document.activeElement;
  const isInEntries = focused.closest("#entries");
  const openers = $$("[data-opens]").filter((x) => x.compareDocumentPosition(focused) & Node.DOCUMENT_POSITION_FOLLOWING);
  for (const [name, html] of Object.entries(parts)) patch($(`[data-part=${name}]`), html, isProtected);
  view.set("draft", draft);
  history.replaceState(null, "", `?${view}`);
  forgetUnsaved((control) => !control.isConnected);
  updateLayout();
  if (isInEntries && !focused.isConnected) openers.findLast((x) => x.isConnected)?.focus();
}

// Stops protecting the matching controls from a redraw, and marks those that are still unsaved.
function forgetUnsaved(isDone) {
  for (const control of unsaved) {
    if (isDone(control)) unsaved.delete(control);
    control.classList.toggle("unsaved", unsaved.has(control));
  }
  const count = unsavedEdits().length;
  Object.assign($("#unsaved"), { hidden: !count, textContent: `${count} ${count === 1 ? "field is" : "fields are"} not saved` });
}

// A message to the copilot or the name of a new draft is protected too, but is no edit.
const unsavedEdits = () => [...unsaved].filter((control) => !control.closest("[data-no-edit]"));

function showUnsaved(control = unsavedEdits()[0]) {
  for (let box = control.closest("details"); box; box = box.parentElement.closest("details")) box.open = true;
  control.scrollIntoView({ block: "center" });
  control.focus({ preventScroll: true });
}

const say = (text) => $("#result").replaceChildren(element("p", text, "notice critical"));

// Returns the server's JSON answer. Any failure is returned as { errors }.
async function request(route, body, more = {}) {
  const options = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: asJson(body) };
  let message = "The server has stopped. Start zicato builder again, and open its new address. Saved edits are kept.";
  try {
    const reply = await fetch(`${route}?${view}&${new URLSearchParams(more)}`, options);
    if (reply.ok || reply.status === 422) return await reply.json();
    if (reply.status !== 403) message = reply.status === 413 ? "The request exceeds the limit of 8 MB." : "The server had an error. See its terminal for details.";
  } catch {}
  return { errors: [{ field: [], message }] };
}

// Runs tasks one at a time, so that edits reach the server in order.
function enqueue(work) {
  document.body.setAttribute("aria-busy", Boolean(++pendingTasks));
  queue = queue.then(work).catch(reportError).finally(() => document.body.setAttribute("aria-busy", Boolean(--pendingTasks)));
}

// Fetches and redraws all parts, or only the entries.
function refresh(afterwards, route = "parts") {
  enqueue(async () => {
    const answer = await request(route);
    await buttonReleased;
    if (answer.errors) return say(answer.errors[0].message);
    if (answer.draft !== view.get("draft")) say(`The draft "${view.get("draft")}" was deleted or renamed elsewhere. This page now shows "${answer.draft}".`);
    draw(answer);
    afterwards?.();
  });
}

// Returns the arguments for one changed control alone, and the part of the form that they cover.
function changedArgument(group, control) {
  const member = members(group).find((item) => item.contains(control));
  const [value, sent] = member.dataset.type === "object" ? changedArgument(member, control) : [read(member), member];
  return [{ [member.dataset.key]: value }, sent];
}

// Submits a form. One with data-auto="changed" sends only the argument that holds `control`.
function send(form, control, all = collect(form)) {
  const { op, route, auto, closes } = form.dataset;
  const [body, member] = auto === "changed" ? changedArgument(form, control) : [all, form];
  if (op === "set_param" && isBlank(body.value)) body.value = null;
  const state = ({ value, checked }) => `${checked} ${value}`;
  const sent = new Map([...unsaved].filter((x) => member.contains(x) && op !== "compare").map((x) => [x, state(x)]));
  enqueue(async () => {
    const answer = await request(route ?? `op/${op}`, body, { was: member.dataset.was ?? "" });
    await buttonReleased;
    clearErrors(control?.closest(".field") ?? (form.matches(".inline") ? form.parentElement : form));
    // The user has now been told of the other version, so saving again replaces it.
    if (answer.version) $("[data-key=based_on]", form).value = JSON.stringify(answer.version);
    if (answer.errors && (!form.isConnected || form.closest("#toolbar"))) {
      say(answer.errors.map(({ message }) => message).join(" "));
      return refresh();
    }
    if (answer.errors) return showErrors(form, answer.errors, control);
    $("#result").innerHTML = answer.shown ?? "";
    forgetUnsaved((x) => sent.get(x) === state(x));
    if (closes) {
      view.delete(closes);
      return refresh();
    }
    draw(answer);
    if (route === "chat") $("#talk").scrollTo(0, 1e9);
  });
}

// Asks for confirmation. It is queued after earlier edits, and reads the arguments when the dialog
// opens, so the user confirms exactly the draft that the dialog describes.
function confirmAndSend(form) {
  const all = collect(form);
  const isApply = form.dataset.op === "apply";
  const label = isApply ? "Apply" : $("button", form).textContent;
  const lost = isApply ? unsavedEdits().length : 0;
  const warning = `${$("#unsaved").textContent}, and will be left out. To save or correct that first, cancel.`;
  $("#confirm-title").textContent = `${label}?`;
  $("#confirm-text").replaceChildren(
    ...(lost ? [element("p", warning, "notice warning")] : []),
    element("p", form.dataset.confirm.replace("{max_runs}", all.max_runs)),
    ...(isApply ? $$("#changes > *").map((node) => node.cloneNode(true)) : []),
  );
  $("#confirm-yes").textContent = lost ? "Apply without it" : label;
  $("#confirm-yes").onclick = () => {
    $("#confirm").close();
    send(form, undefined, all);
  };
  $("#confirm").showModal();
}

// Returns whether unsaved edits in `root` forbid leaving it. If so, it shows them and says why.
function isBlockedBy(root, action) {
  const [control] = unsavedEdits().filter((x) => root?.contains(x));
  if (!control) return false;
  clearErrors(control.closest(".line, .field"));
  showErrors(control.form, [{ field: [], message: `This is not saved. Save or discard it before you ${action}.` }], control);
  control.removeAttribute("aria-invalid");
  showUnsaved(control);
  return true;
}

function discard(root) {
  forgetUnsaved((control) => root.contains(control));
  clearErrors(root);
  refresh();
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
  if (target.id === "switch") {
    // Unsaved text belongs to this draft, so it must not be carried into another.
    enqueue(() => {
      if (!isBlockedBy($("#forms"), "change the draft")) return send(target.form, target);
      forgetUnsaved((control) => control === target);
      target.value = view.get("draft");
    });
  } else if (target.form?.dataset.auto && !isHalfTyped) {
    send(target.form, target);
  }
});

let typingPause;
document.addEventListener("input", ({ target }) => {
  if (target.dataset.type) unsaved.add(target);
  if (target.matches(".expectation > select")) carryText(target);
  forgetUnsaved(() => false);
  updateLayout();
  if (!target.dataset.view) return;
  view.set(target.dataset.view, target.value);
  unsaved.add(target);
  clearTimeout(typingPause);
  typingPause = setTimeout(() => refresh(null, target.id === "find" ? "entries" : "parts"), 200);
});

document.addEventListener("click", ({ target }) => {
  const name = target.closest("[data-opens]")?.dataset.opens;
  if (target.id === "confirm-no") $("#confirm").close();
  if (target.id === "unsaved") showUnsaved();
  if (target.matches(".discard")) discard(target.closest(".field") ?? target.form);
  if (target.matches(".remove-row")) {
    const row = target.closest("[data-type]");
    row.hidden = true;
    updateLayout();
    // The row that is left marks the list as changed.
    const [control] = texts(members(row.parentElement).at(-1));
    unsaved.add(control);
    forgetUnsaved(() => false);
    control.focus();
  }
  // It is queued, since a save may still be on its way.
  if (name !== undefined) enqueue(() => isBlockedBy($(".editor"), "leave this entry") || toggleEntry(name));
});

function toggleEntry(name) {
  const isOpening = view.get("entry") !== name;
  view.set("entry", isOpening ? name : "");
  refresh(() => isOpening && name === "*" && $("#entry-id").focus(), "entries");
}

document.addEventListener("keydown", (event) => {
  if (event.target.id === "message" && event.key === "Enter" && !event.shiftKey && !event.isComposing) {
    event.preventDefault();
    $("#send")?.click();
  }
});

// While the preflight or the copilot is at work, asks for progress, which is cheaper than a redraw.
setInterval(async () => {
  if (!$("[data-busy]") || pendingTasks) return;
  const news = await request("activity");
  if (news.errors) return say(news.errors[0].message);
  if ($("#preflight-progress")) $("#preflight-progress").value = $("#preflight-done").textContent = news.done;
  if (news.stamp !== activity) refresh(() => $("#talk")?.scrollTo(0, 1e9));
  activity = news.stamp;
}, 500);

addEventListener("beforeunload", (event) => unsavedEdits().length && event.preventDefault());
// An editor or a coding agent may have changed something while this page was in the background.
addEventListener("focus", () => refresh());
view.set("draft", $("#switch").value);
updateLayout();
refresh();
