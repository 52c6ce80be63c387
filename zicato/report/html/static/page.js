"use strict";
// Holds the helpers that all scripts use, and makes links open the sections that they point to.
const $ = (selector, root = document) => root.querySelector(selector);
const $$ = (selector, root = document) => [...root.querySelectorAll(selector)];

// Creates an element with plain text. Use this for any text from a run or a model that the server
// has not escaped.
function element(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text }, className && { className });
}

// Opens the section that a link points to, and every section around it.
function reveal(hash) {
  for (let box = document.getElementById(hash.slice(1))?.closest("details"); box; box = box.parentElement.closest("details")) {
    box.open = true;
  }
}

document.addEventListener("click", ({ target }) => {
  const link = target.closest("a[href^='#']");
  if (link) reveal(link.getAttribute("href"));
});

reveal(location.hash);
$("#lineage-box")?.scrollTo(1e9, 0);
