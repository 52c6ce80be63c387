"use strict";
// Makes the heat map and the links of a report interactive. The other scripts use its helpers.
const $ = (selector, root = document) => root.querySelector(selector);
const $$ = (selector, root = document) => [...root.querySelectorAll(selector)];

// Creates an element with plain text. Use this for any text from a run or a model that the server
// has not escaped.
function element(tag, text, className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

// Replaces the content of `root`, and keeps what the reader has opened, scrolled to and focused.
function refill(root, html) {
  const states = $$("[id]", root).map((old) => [old.id, old.open, old.scrollLeft, old.scrollTop]);
  const focused = document.activeElement;
  const holder = root.contains(focused) && focused.closest("[id]");
  root.innerHTML = html;
  for (const [id, open, left, top] of states) {
    const fresh = document.getElementById(id);
    if (fresh && open !== undefined) fresh.open = open;
    if (fresh && (left || top)) fresh.scrollTo(left, top);
  }
  const again = holder && document.getElementById(holder.id);
  if (again) (holder === focused ? again : $(focused.localName, again))?.focus({ preventScroll: true });
}

// Opens the transcripts of a cell. The dashboard fetches them, and a report has them embedded.
async function showRuns(cell) {
  const table = cell.closest("table");
  const generation = table.rows[0].cells[cell.cellIndex].dataset.name;
  const entry = cell.parentElement.cells[0].dataset.name;
  const epoch = table.dataset.epoch;
  const found = epoch
    ? await (await fetch(`runs?${new URLSearchParams({ epoch, generation, entry })}`)).json()
    : JSON.parse($("#transcripts").textContent)[`${generation}/${entry}`];
  const quoted = /^[\w.-]+$/.test(entry) ? entry : `'${entry.replaceAll("'", "'\\''")}'`;
  const tally = found ? found.tally : `These runs are not in this file. Run: zicato show ${quoted} --generation ${generation}`;
  const runs = (found?.runs ?? []).flatMap((run) => [element("h3", run.title), element("pre", run.text)]);
  $("#transcript-title").textContent = `${entry}, by ${generation}`;
  $("#transcript > div").replaceChildren(element("p", tally, "soft"), ...runs);
  $("#transcript").showModal();
}

function focusCell(cell) {
  if (cell?.localName !== "td") return;
  cell.tabIndex = -1;
  cell.focus();
}

document.addEventListener("click", ({ target }) => {
  if (target.matches(".heat td[class]")) {
    focusCell(target);
    showRuns(target);
  } else if (target.id === "close-transcript" || target.id === "transcript") {
    $("#transcript").close();
  } else if (target.closest("a[href^='#']")) {
    reveal(target.closest("a").getAttribute("href"));
  }
});

document.addEventListener("keydown", (event) => {
  const table = event.target.closest(".heat");
  const step = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] }[event.key];
  if (!table || !(step || event.key === "Enter")) return;
  event.preventDefault();
  const cell = event.target.closest("td");
  if (!cell) focusCell($("td", table));
  else if (step) focusCell(table.rows[cell.parentElement.rowIndex + step[0]]?.cells[cell.cellIndex + step[1]]);
  else if (cell.className) showRuns(cell);
});

// Opens the section that a link points to, and every section around it.
function reveal(hash) {
  for (let box = document.getElementById(hash.slice(1)); box; box = box.parentElement.closest("details")) {
    box.open = true;
  }
}

reveal(location.hash);
$("#lineage-box")?.scrollTo(1e9, 0);
