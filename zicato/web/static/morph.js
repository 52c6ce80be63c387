// Updates the page in place, so that a redraw keeps the focus, a pressed button and unsaved text.

// The controls whose text the user has changed, and the server has not accepted yet.
const unsaved = new Set();
const holdsUnsaved = (root) => [...unsaved].some((control) => root.contains(control));

// Returns whether an existing node can be reused for a newly rendered one.
function canReuse(old, fresh) {
  if (old.nodeName !== fresh.nodeName) return false;
  if (!old.dataset) return old.data === fresh.data && old.data.trim() !== "";
  if (old.id) return old.id === fresh.id;
  return old.className === fresh.className && ["op", "key"].every((name) => old.dataset[name] === fresh.dataset[name]);
}

// Makes `old` equal to `fresh`, unless it holds unsaved text.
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

// Makes the children of `old` equal to those of `fresh`, reusing nodes where it can.
function morphChildren(old, fresh) {
  const unmatched = [...old.childNodes];
  const wanted = [...fresh.childNodes].map((node) => {
    const index = unmatched.findIndex((other) => canReuse(other, node));
    if (index < 0) return node;
    morph(unmatched[index], node);
    return unmatched.splice(index, 1)[0];
  });
  // An error message stays until the text that caused it is saved or discarded.
  for (const node of unmatched) if (!(node.matches?.(".problem") && holdsUnsaved(old))) node.remove();
  wanted.forEach((node, index) => old.childNodes[index] === node || old.insertBefore(node, old.childNodes[index] ?? null));
}

document.addEventListener("input", ({ target }) => target.dataset.type && unsaved.add(target));
