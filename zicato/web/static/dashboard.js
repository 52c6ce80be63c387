// Polls the server, and redraws the parts of the dashboard that have changed.
async function poll() {
  const main = $("main");
  const query = new URLSearchParams(location.search);
  query.set("version", main.dataset.version);
  const started = performance.now();
  try {
    const reply = await fetch(`news?${query}`);
    // A 403 means that the server was restarted with a new token. Treat it like a failed fetch.
    if (reply.status === 403) throw new TypeError();
    const news = await reply.json();
    if (news.errors) throw new Error(news.errors[0].message);
    patch($("#bar"), news.progress);
    // The table of entries belongs to its own script, unless the page now shows another result.
    if (news.name !== main.dataset.name) main.replaceChildren();
    if (news.body !== null) {
      patch(main, news.body, (node, isRemoval) => node.id === "entry-view" && !isRemoval);
      loadEntries();
    }
    Object.assign(main.dataset, { name: news.name, version: news.version });
    $("#offline").hidden = true;
  } catch (error) {
    const stopped = "The server has stopped. Start zicato dashboard again, and open its new address.";
    Object.assign($("#offline"), { hidden: false, textContent: error instanceof TypeError ? stopped : error.message });
  }
  // After a slow answer, wait four times as long, so that the dashboard takes little CPU from the runs.
  setTimeout(poll, Math.max(1000, 4 * (performance.now() - started)));
}

setTimeout(poll, 1000);
