// The frame around every page, and what makes it be drawn again.

/** What a header can hold. */
const KEY_PATTERN = "[ -~]+";

let shownPage = null;
/** Where to scroll to once the page has loaded. */
let awaitedScrollY = null;

function pageFor(place) {
  try {
    return place.golem != null ? golemPage(place) : place.clade != null ? cladePage(place) : fleetPage(place);
  } catch (error) {
    if (!(error instanceof Unreadable)) throw error;
    return card("trouble", "This address cannot be read", null, problem(error.message),
      h("a", { href: hrefWith({ [error.part]: null }) }, "Go on without it"));
  }
}

/** The server can answer, and promptly, from a log that has stopped. */
function stallNotice() {
  const { value, error } = ask("progress", {});
  if (error?.status >= 500) return problem("The log may be out of date: ", error.message);
  return value?.is_stalled &&
    problem("Events are waiting and the log is not being written, so lists and history are out of date. `daimon status` shows which worker is behind.");
}

function useKey(key) {
  if (key) sessionStorage.setItem(KEY, key);
  else sessionStorage.removeItem(KEY);
  forgetLoads();
  render();
}

/** Moves the token of a sign-in link out of the address, and so out of the tab's history. */
function takeToken() {
  const { token } = address();
  if (token == null) return;
  history.replaceState(history.state, "", hrefWith({ token: null }));
  if (!source.live || !new RegExp(`^${KEY_PATTERN}$`).test(token) || token === sessionStorage.getItem(KEY)) return;
  sessionStorage.setItem(KEY, token);
  forgetLoads();
}

function keyCard(refusal) {
  const hasKey = sessionStorage.getItem(KEY) != null;
  const field = { type: "password", required: true, pattern: KEY_PATTERN, autofocus: true, ariaLabel: "Key", placeholder: "dmn_…" };
  return card("key", hasKey ? "This page needs another key" : "This server needs a key", null,
    hasKey ? problem(refusal.message) : note("Open the address that `daimon serve` printed, or enter its token or a key. It is kept until you sign out or close this tab."),
    form("Open", field, useKey));
}

function header({ golem, clade }) {
  if (golem != null) clade = golem.includes("/") ? golem.split("/")[0] : null;
  const [state, words] = connection();
  return [
    h("nav", { ariaLabel: "Breadcrumbs" },
      h("a.brand", { href: "#" }, "Daimon"),
      golem != null && clade != null && cladeLink(clade),
      h("h1.name", golem?.split("/").at(-1) ?? clade ?? "Fleet")),
    h("div.tools",
      h("span", { id: "mode", role: "status" }, h(`span.feeling.${state}`, words)),
      source.live && button(pausedAt == null ? "Pause" : "Resume", togglePause),
      source.live && sessionStorage.getItem(KEY) != null && button("Sign out", () => useKey(null))),
  ];
}

function render() {
  takeToken();
  const place = address();
  const name = JSON.stringify([place.golem, place.clade]);
  if (name !== shownPage) {
    [shownPage, awaitedScrollY, pausedAt] = [name, history.state?.scrollY ?? 0, null];
    forgetLoads();
    scrollTo(0, 0);
    document.title = `${place.golem ?? place.clade ?? "Fleet"} · Daimon`;
  }
  const page = keepingOnlyWanted(() => [source.live && stallNotice(), pageFor(place)]);
  const refusal = [...loads.values()].find(({ error }) => [401, 403].includes(error?.status))?.error;
  patch(document.querySelector("header"), header(place));
  patch(document.querySelector("main"), [refusal ? keyCard(refusal) : h("div.page", { key: name }, page)]);
  if (awaitedScrollY != null && ![...loads.values()].some((load) => load.isBusy)) {
    if (awaitedScrollY) scrollTo(0, awaitedScrollY);
    awaitedScrollY = null;
  }
}

function tickOver() {
  refreshLoads();
  patch(document.querySelector("header"), header(address()));
}

// The browser would restore the scroll before there is anything to scroll.
history.scrollRestoration = "manual";
addEventListener("scrollend", () => history.replaceState({ scrollY }, ""));
addEventListener("hashchange", render);
addEventListener("visibilitychange", tickOver);
setInterval(tickOver, 500);
render();
