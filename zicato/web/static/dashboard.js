async function follow() {
  const main = $("main");
  const query = new URLSearchParams(location.search);
  query.set("version", main.dataset.version);
  const began = performance.now();
  try {
    const reply = await fetch(`news?${query}`);
    if (reply.status === 403) throw new TypeError();
    const news = await reply.json();
    if (news.errors) throw new Error(news.errors[0].message);
    if (follow.progress !== news.progress) refill($("#bar"), (follow.progress = news.progress));
    if (news.body !== null) refill(main, news.body);
    main.dataset.version = news.version;
    $("#offline").hidden = true;
  } catch (error) {
    const gone = "The server has stopped. Start zicato dashboard again, and open its new address.";
    Object.assign($("#offline"), { hidden: false, textContent: error instanceof TypeError ? gone : error.message });
  }
  // A large workspace is asked less often, so that watching takes little from the runs.
  setTimeout(follow, Math.max(1000, 4 * (performance.now() - began)));
}

follow();
