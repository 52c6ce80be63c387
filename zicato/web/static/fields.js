// Converts form controls into an operation's arguments, and shows errors beside the controls.
// Text that cannot be converted is sent unchanged, so that the server can say what is wrong.

// The controls that the user has changed, and whose values the server has not accepted yet.
const unsaved = new Set();
const holdsUnsaved = (root) => [...unsaved].some((control) => root.contains(control));
let notesMade = 0;

// Returns the controls and nested groups that belong directly to a group.
const members = (group) =>
  $$("[data-type]", group).filter((item) => item.parentElement.closest("[data-type], form") === group);

// Holds JSON as the user typed it, since JavaScript would round a long number.
class RawJson {
  constructor(text) {
    this.text = text;
  }
}

// Returns the value of JSON text, or the text itself if it is not valid JSON.
function parsed(text) {
  try {
    const value = JSON.parse(text);
    return typeof value === "string" || isBlank(value) ? value : new RawJson(text);
  } catch {
    return text;
  }
}

// Serializes a value like JSON.stringify, but inserts RawJson unchanged.
function asJson(value) {
  if (value instanceof RawJson) return value.text;
  if (Array.isArray(value)) return `[${value.map(asJson)}]`;
  if (value === null || typeof value !== "object") return JSON.stringify(value);
  return `{${Object.entries(value).map(([key, item]) => `${JSON.stringify(key)}:${asJson(item)}`)}}`;
}

const isBlank = (value) => value === null || value === "" || (typeof value === "object" && !Object.keys(value).length);
const isShown = (item) => !item.closest("[hidden]");
const texts = (row) => $$("textarea, input:not([type=checkbox], [type=hidden])", row).filter(isShown);
// Returns the rows of a list that are stored or have text, without those that were removed.
// Text that was typed for another kind counts too, so that the row is refused and not dropped.
const hasText = (row) => texts(row).some((x) => x.value !== "") || $$("textarea, input:not([type])", row).some((x) => unsaved.has(x) && x.value !== "");
const filled = (group) => members(group).filter((row) => isShown(row) && ("kept" in row.dataset || hasText(row)));
const split = (text, separator) => text.split(separator).map((part) => part.trim()).filter(Boolean);

// How to read each data-type that the templates use.
const readers = {
  text: ({ value }) => value,
  long: ({ value }) => value,
  boolean: ({ checked }) => checked,
  number: ({ value }) => (value.trim() === "" ? null : Number.isFinite(Number(value)) ? Number(value) : value),
  words: ({ value }) => split(value, /[,;]/),
  lines: ({ value }) => split(value, "\n"),
  any: ({ value }) => (value.trim() === "" ? null : parsed(value)),
  json: (control) => readers.any(control),
  turn: (row) => ({ [$("select", row).value]: read($("textarea", row)) }),
  list: (group) => filled(group).map(read),
  map: (group) => Object.fromEntries(filled(group).map(collect).filter(({ name }) => name).map(({ name, value }) => [name.trim(), value])),
  object: collect,
  row: collect,
};

// Returns a control's value. An unedited control returns its stored value, because a browser
// alters some text, such as line endings.
function read(item) {
  const isAsStored = "stored" in item.dataset && !holdsUnsaved(item);
  return isAsStored ? parsed(item.dataset.stored) : readers[item.dataset.type](item);
}

// Returns a group's visible controls as an object. A data-sparse group omits blank values.
function collect(group) {
  const pairs = members(group)
    .filter(isShown)
    .map((item) => [item.dataset.key, read(item)]);
  const kept = ([key, value]) =>
    key === "not" ? value : !("sparse" in group.dataset) || key === "input" || !isBlank(value);
  return Object.fromEntries(pairs.filter(kept));
}

// Returns the most deeply nested control on an error's path.
function locate(group, [step, ...rest]) {
  const next = {
    list: () => filled(group)[step],
    map: () => filled(group).find((row) => members(row)[0].value.trim() === step),
  }[group.dataset.type]?.() ?? members(group).find((item) => item.dataset.key === step && item.type !== "hidden" && isShown(item));
  return step === undefined || !next ? group : locate(next, rest);
}

function clearErrors(root) {
  $$(".problem", root).forEach((note) => note.remove());
  $$("[aria-invalid]", root).forEach((control) => control.removeAttribute("aria-invalid"));
}

// Shows each error at its field. An error without a field is shown at `editedControl`.
function showErrors(form, errors, editedControl) {
  for (const { field, message } of errors) {
    const found = locate(form, field);
    const control = found === form ? (editedControl ?? form) : found;
    const note = element("p", message, "problem");
    // With an id of its own, a redraw does not reuse the note for another paragraph.
    note.id = `problem-${++notesMade}`;
    note.setAttribute("role", "alert");
    if (control.matches("input, select, textarea")) control.setAttribute("aria-invalid", "true");
    const container = control.closest(".line, .field") ?? (form.matches(".inline") ? form.parentElement : form);
    container.append(note);
    for (let box = note.closest("details"); box; box = box.parentElement.closest("details")) box.open = true;
    note.scrollIntoView({ block: "nearest" });
  }
}

// Shows only the fields for each chosen kind, and keeps a blank row at the end of each list.
function updateLayout() {
  for (const item of $$("[data-only]")) {
    item.hidden = !item.dataset.only.split(" ").includes($("select", item.closest("[data-has-kind]")).value);
  }
  for (const group of $$("[data-type=list], [data-type=map]").filter(isShown)) {
    const last = members(group).at(-1);
    if (last && isShown(last) && !filled(group).includes(last)) continue;
    group.append($(":scope > template", group).content.cloneNode(true));
    return updateLayout();
  }
}

// Before a row shows the boxes of a newly chosen kind, copies the text that was typed so far.
function carryText(select) {
  const row = select.closest(".expectation");
  const [before] = texts(row);
  const after = $(`[data-only~="${CSS.escape(select.value)}"] :is(textarea, input)`, row);
  if (!before?.value || !after || after.value) return;
  after.value = before.value;
  unsaved.add(after);
}
