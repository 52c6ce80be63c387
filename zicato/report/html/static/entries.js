// Draws the table of entries from the data in the page, and filters it.

// Few rows are shown at first, so that the sections below the table are near.
const PAGE_SIZE = 25;
const MORE_ROWS = 250;
// With more versions than this, only the two that are compared get a column.
const phone = matchMedia("(max-width: 52rem)");
const mostColumns = () => (phone.matches ? 3 : 6);
const entryTable = { data: null, rows: new Map(), order: [], limit: PAGE_SIZE, chosen: false };

const searchable = (text) => text.normalize("NFKD").replace(/[\u0300-\u036f]/g, "").toLowerCase();
const isFlaky = (cell) => cell && cell[1] > 0 && cell[1] < cell[2];
const chosenPair = () => ["#version-before", "#version-after"].map((id) => $(id).value);
const embedded = ({ id }) => (Object.hasOwn(entryTable.data.details, id) ? entryTable.data.details[id] : undefined);
const cellOf = (entry, version) => entry.cells[entryTable.data.versions.indexOf(version)];

// Returns the chance that luck alone gives `high` at least its passes: Fisher's exact test.
function chanceOfLuck([, highPassed, highRuns], [, lowPassed, lowRuns]) {
  const logChoose = (n, k) => Array.from({ length: k }, (_, i) => Math.log((n - i) / (i + 1))).reduce((a, b) => a + b, 0);
  const passed = highPassed + lowPassed;
  let chance = 0;
  for (let k = highPassed; k <= Math.min(highRuns, passed); k++) {
    chance += Math.exp(logChoose(highRuns, k) + logChoose(lowRuns, passed - k) - logChoose(highRuns + lowRuns, passed));
  }
  return chance;
}

// Returns what happened to an entry between the two chosen versions.
function statusOf(entry, pair) {
  const [before, after] = pair.map((version) => cellOf(entry, version));
  const change = before && after ? Math.sign(after[0] - before[0]) : 0;
  // If any entry is flaky, the agent is noisy, and then a few runs can differ by luck.
  const mayBeLuck = change !== 0 && Boolean(entryTable.isNoisy) && chanceOfLuck(...(change > 0 ? [after, before] : [before, after])) > 0.05;
  return { fell: change < 0, rose: change > 0, mayBeLuck, failing: after?.[0] === 0, flaky: isFlaky(after) || isFlaky(before) };
}

function matches(entry, query) {
  const found = embedded(entry);
  const rows = () => [...found.task, ...Object.values(found.runs).flat().flatMap((run) => run.rows)];
  entry.haystack ??= searchable([entry.id, entry.input, ...entry.tags, ...(found ? rows().map((row) => row[1]) : [])].join("\n"));
  return entry.haystack.includes(query);
}

function cellElement(cell) {
  if (!cell) return element("td", "not run", "soft");
  const [score, passed, runs] = cell;
  const isWhole = score === 0 || score === 1;
  const isCount = Math.abs(score - passed / runs) < 0.001;
  const text = isCount && runs > 1 ? `${passed} of ${runs}` : isWhole ? (score ? "pass" : "fail") : `${Math.round(100 * score)}%`;
  return element("td", text, `s${isWhole ? 4 * score : 1 + Math.floor(3 * score)}`);
}

function columns() {
  const { versions } = entryTable.data;
  return versions.length > mostColumns() ? [...new Set(chosenPair())] : versions;
}

// Returns an entry's rows, which are made once, so that an update leaves focus and selection alone.
function rowsOf(entry) {
  if (!entryTable.rows.has(entry.id)) {
    const [body, row, head, opener] = ["tbody", "tr", "th", "button"].map((tag) => element(tag));
    const short = entry.id.includes("::") ? entry.id.slice(entry.id.indexOf("::") + 2) : entry.id;
    head.scope = "row";
    opener.className = "entry";
    opener.ariaExpanded = false;
    opener.append(element("b", short), element("bdi", entry.input === entry.id ? "" : entry.input, "soft"));
    opener.onclick = () => {
      opener.ariaExpanded = opener.ariaExpanded !== "true";
      drawDetails(body);
    };
    body.dataset.entry = entry.id;
    head.append(opener);
    row.append(head);
    body.append(row);
    entryTable.rows.set(entry.id, body);
  }
  const body = entryTable.rows.get(entry.id);
  const state = JSON.stringify([entry.cells, columns(), chosenPair(), entry.status]);
  body.entry = entry;
  if (body.state !== state) {
    body.state = state;
    const { fell, rose, mayBeLuck, flaky } = entry.status;
    const words = fell || rose ? `${fell ? "fell" : "rose"}${mayBeLuck ? ", maybe by luck" : ""}` : flaky ? "flaky" : "";
    const note = element("td", words, `change ${mayBeLuck ? "soft" : fell ? "bad" : rose ? "good" : "soft"}`);
    $$(":scope > td", body.rows[0]).forEach((cell) => cell.remove());
    body.rows[0].append(...columns().map((version) => cellElement(cellOf(entry, version))), note);
    drawDetails(body);
  }
  return body;
}

function factList(rows) {
  const list = element("dl");
  for (const [label, text] of rows) {
    const value = element("dd", text === "" ? "(empty)" : text, text === "" ? "soft" : "written");
    if (text.length > 300 || text.split("\n").length > 8) value.tabIndex = 0; // It may scroll.
    list.append(element("dt", label), value);
  }
  return list;
}

// Returns an entry's task and runs, from the page or from its server.
async function detailsOf(entry, versions) {
  const { route } = entryTable.data;
  if (!route) return embedded(entry);
  const query = new URLSearchParams([["entry", entry.id], ...versions.map((name) => ["version", name])]);
  try {
    const found = await (await fetch(`${route}&${query}`)).json();
    return found.errors ? { problem: found.errors[0].message } : found;
  } catch {
    return { problem: "The server has stopped, so these runs cannot be loaded." };
  }
}

// Shows or hides the task of an entry, with the runs of both versions next to each other.
async function drawDetails(body) {
  const isOpen = () => $("button", body).ariaExpanded === "true";
  if (!isOpen()) return body.rows[1]?.remove();
  const { entry } = body;
  const versions = [...new Set(chosenPair())];
  const found = await detailsOf(entry, versions);
  if (!isOpen()) return;
  const quoted = /^[\w.-]+$/.test(entry.id) ? entry.id : `'${entry.id.replaceAll("'", "'\\''")}'`;
  const { command } = entryTable.data;
  const missing = () => element("p", `These runs are not in this file.${command && ` To read them, run: ${command} ${quoted}`}`, "notice");
  const sides = element("div", "", "sides");
  for (const version of found?.runs ? versions : []) {
    const [side, cell, runs] = [element("div"), cellOf(entry, version), found.runs[version]];
    side.append(element("h3", cell ? `${version}${cell[2] > 1 ? `: ${cell[1]} of ${cell[2]} runs passed` : ""}` : `${version}: not run`));
    for (const run of runs ?? []) {
      const title = cell?.[2] > 1 ? `A run that ${run.passed ? "passed" : "failed"}` : run.passed ? "Passed" : "Failed";
      side.append(element("p", title, run.passed ? "good" : "bad"), factList(run.rows));
    }
    if (cell && !runs) side.append(missing());
    sides.append(side);
  }
  const about = [...(entry.id.includes("::") ? [["test", entry.id]] : []), ...(found?.task ?? []), ...(entry.tags.length ? [["tags", entry.tags.join(", ")]] : [])];
  const fresh = element("td", "", "details");
  fresh.colSpan = columns().length + 2;
  fresh.append(factList(about), !found ? missing() : found.problem ? element("p", found.problem, "notice warning") : sides);
  const old = body.rows[1]?.cells[0];
  if (old && typeof patch === "function") patch(Object.assign(old, { colSpan: fresh.colSpan }), [...fresh.childNodes]);
  else (body.rows[1] ?? body.insertRow()).replaceChildren(fresh);
}

// Sets a menu's options, which are pairs of a value and a label. An open menu stays open.
function setOptions(select, options, value) {
  if (options.length !== select.options.length || options.some(([key], index) => key !== select.options[index].value)) {
    select.replaceChildren(...options.map(([key]) => new Option("", key)));
  }
  options.forEach(([, label], index) => select.options[index].text === label || (select.options[index].text = label));
  select.value = options.some(([key]) => key === value) ? value : options[0][0];
}

// Draws the table. After a live update, `keepsOrder` leaves the rows where the reader has them.
function drawEntries(keepsOrder) {
  const { entries } = entryTable.data;
  const pair = chosenPair();
  const [query, tag] = [searchable($("#entry-search").value.trim()), $("#entry-tag").value];
  for (const entry of entries) entry.status = statusOf(entry, pair);
  const found = entries.filter((entry) => (!tag || entry.tags.includes(tag)) && (!query || matches(entry, query)));
  const names = { failing: pair[0] === pair[1] ? "Failing" : `Failing in ${pair[1]}`, flaky: "Flaky", ...(pair[0] !== pair[1] && { fell: "Fell", rose: "Rose" }) };
  const counted = Object.entries(names).map(([key, name]) => [key, `${name} (${found.filter((entry) => entry.status[key]).length})`]);
  setOptions($("#entry-filter"), [["", `All (${found.length})`], ...counted], $("#entry-filter").value);
  const filter = $("#entry-filter").value;
  const isOpen = (entry) => keepsOrder && entryTable.rows.get(entry.id)?.rows.length > 1 && entryTable.rows.get(entry.id).isConnected;
  const listed = found.filter((entry) => !filter || entry.status[filter] || isOpen(entry));
  const places = new Map((keepsOrder ? entryTable.order : []).map((id, place) => [id, place - entryTable.order.length]));
  const rank = ({ id, status: s }) => places.get(id) ?? [s.fell && !s.mayBeLuck, s.failing, s.fell, s.flaky, s.rose, true].indexOf(true);
  listed.sort((a, b) => rank(a) - rank(b));
  entryTable.order = listed.map((entry) => entry.id);

  const table = $("#entry-table");
  const headers = ["Entry", ...columns(), pair[0] === pair[1] ? "Note" : `From ${pair[0]} to ${pair[1]}`];
  table.tHead.rows[0].replaceChildren(...headers.map((text) => Object.assign(element("th", text), { scope: "col" })));
  const bodies = listed.slice(0, entryTable.limit).map(rowsOf);
  const wanted = new Set(bodies);
  [...table.tBodies].forEach((body) => wanted.has(body) || body.remove());
  bodies.forEach((body, index) => table.tBodies[index] === body || table.insertBefore(body, table.tBodies[index] ?? null));
  const more = listed.length - bodies.length;
  Object.assign($("#entry-more"), { hidden: !more, textContent: `Show ${Math.min(more, MORE_ROWS)} more, of ${more} that are not shown` });
  $("#entry-count").textContent = listed.length ? "" : "No entry matches.";
  if (query && !entries.every(embedded)) $("#entry-count").append(" Not all replies are loaded, so the search may cover only an entry's id, its tags and the start of its input.");
}

// Reads the page's data, and draws it. The dashboard calls this again after each update.
function loadEntries() {
  const view = $("#entry-view");
  if (!view) return;
  const isSameView = entryTable.view === view;
  if (!isSameView) Object.assign(entryTable, { view, rows: new Map(), limit: PAGE_SIZE, chosen: false });
  const data = (entryTable.data = JSON.parse($("#entry-data").textContent));
  entryTable.isNoisy = data.entries.some((entry) => entry.cells.some(isFlaky));
  const versions = data.versions.map((name) => [name, name]);
  const pair = entryTable.chosen ? chosenPair() : data.pair;
  ["#version-before", "#version-after"].forEach((id, side) => setOptions($(id), versions, pair[side]));
  $("#versions").hidden = data.versions.length < 3;
  const tags = [...new Set(data.entries.flatMap((entry) => entry.tags))].sort();
  setOptions($("#entry-tag"), [["", "All tags"], ...tags.map((tag) => [tag, tag])], $("#entry-tag").value);
  $("#entry-tag").parentElement.hidden = !tags.length;
  drawEntries(isSameView);
}

document.addEventListener("input", ({ target }) => {
  if (!target.closest("#entry-controls")) return;
  entryTable.chosen ||= Boolean(target.closest("#versions"));
  entryTable.limit = PAGE_SIZE;
  drawEntries(false);
});

document.addEventListener("click", ({ target }) => {
  if (target.id !== "entry-more") return;
  const first = entryTable.limit;
  entryTable.limit += MORE_ROWS;
  drawEntries(true);
  $("button", $("#entry-table").tBodies[first]).focus();
});

phone.addEventListener("change", () => $("#entry-view") && drawEntries(true));
loadEntries();
