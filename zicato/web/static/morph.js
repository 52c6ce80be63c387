// Redrawing in place, so that focus, a press on a button and unsaved typing all survive it.
const unsaved = new Set();
const holdsUnsaved = (root) => [...unsaved].some((control) => root.contains(control));

function isTwin(old, fresh) {
  if (old.nodeName !== fresh.nodeName) return false;
  if (!old.dataset) return old.data === fresh.data && old.data.trim() !== "";
  if (old.id) return old.id === fresh.id;
  return old.className === fresh.className && ["op", "key"].every((name) => old.dataset[name] === fresh.dataset[name]);
}

function morph(old, fresh) {
  if (!old.dataset || (old.matches("[data-type]:not([data-type=object])") && holdsUnsaved(old))) return;
  const { value, checked } = fresh;
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && name !== "open") old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) old.setAttribute(name, value);
  morphChildren(old, fresh);
  if (old.matches("input, select, textarea") && old.value !== value) old.value = value;
  if (old.matches("input")) old.checked = checked;
}

function morphChildren(old, fresh) {
  const spare = [...old.childNodes];
  const wanted = [...fresh.childNodes].map((node) => {
    const index = spare.findIndex((other) => isTwin(other, node));
    if (index < 0) return node;
    morph(spare[index], node);
    return spare.splice(index, 1)[0];
  });
  // An error stays for as long as the text that it is about.
  for (const node of spare) if (!(node.matches?.(".problem") && holdsUnsaved(old))) node.remove();
  wanted.forEach((node, index) => old.childNodes[index] === node || old.insertBefore(node, old.childNodes[index] ?? null));
}

document.addEventListener("input", ({ target }) => target.dataset.type && unsaved.add(target));
