// The address's fragment says what to show: #golem=…&at=…, #clade=…, or nothing for the fleet.

const main = document.querySelector("main");

function show() {
  const place = new URLSearchParams(location.hash.slice(1));
  const golem = place.get("golem");
  const clade = golem == null ? place.get("clade") : golem.includes("/") ? golem.split("/")[0] : null;
  const at = /^-?\d{1,14}$/.test(place.get("at")) ? Number(place.get("at")) : undefined;

  document.title = `${golem ?? clade ?? "Fleet"} · Daimon`;
  fill(document.getElementById("trail"),
    h("a.brand", { href: "#" }, "Daimon"),
    clade != null && h("a.name", { href: href({ clade }) }, clade),
    golem != null && h("span.name", golem.split("/").at(-1)));
  const view = golem != null ? golemView(golem, at) : clade != null ? cladeView(clade) : fleetView();
  load(main, view, (content) => (scrollTo(0, 0), content));
}

function askForKey() {
  const refused = sessionStorage.getItem(KEY) != null;
  // The pattern is what a header can hold.
  const key = h("input", { type: "password", required: true, pattern: "[ -~]+", ariaLabel: "Key", placeholder: "dmn_…" });
  const onsubmit = (event) => {
    event.preventDefault();
    sessionStorage.setItem(KEY, key.value.trim());
    show();
  };
  const form = card("This server needs a key",
    refused ? h("p.error", "That key is unknown or revoked.") : note("It is kept until this tab is closed."),
    h("form.controls", { onsubmit }, key, h("button", "Open")));
  load(main, Promise.resolve(form), (content) => content).then(() => key.focus());
}

fill(document.getElementById("mode"), source.live ? "Live" : `Report of ${when(source.writtenAt)} UTC`);
addEventListener("hashchange", show);
addEventListener("locked", askForKey);
show();
