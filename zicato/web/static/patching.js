// Updates a part of the page in place, so that the reader's scroll, focus, selection and open rows stay.

// `isProtected` names the nodes that must neither change nor be removed.
function patch(root, html, isProtected = () => false) {
  Idiomorph.morph(root, html, {
    morphStyle: "innerHTML",
    callbacks: {
      beforeNodeMorphed: (old) => !isProtected(old, false),
      beforeNodeRemoved: (old) => !isProtected(old, true),
      beforeAttributeUpdated: (name, node) => !(name === "open" && node.localName === "details"),
    },
  });
}
