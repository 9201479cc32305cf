// The alerts that are open, in the fleet or in one clade.

/** Until all are asked for, so that the golems stay on the first screen. */
const GLANCED_ALERTS = 3;
const SHOWN_ALERTS = 10;

function alertItem({ incident, opened, ts, severity, causes, clade, golems, hit, message }, isFull) {
  const whose = clade == null ? golems.length > 0 && golemLink(golems[0]) : cladeLink(clade);
  return h("li.entry", { key: incident },
    h("div.line",
      chip(severity),
      whose,
      h("b.name", causes.join(", ").replaceAll("_", " ")),
      h("span.muted", dotted([
        hit > 1 && count(hit, "golem"), opened != null && `since ${when(opened)}`, isFull && ts !== opened && `updated ${when(ts)}`,
      ]))),
    h("p.message", h("bdi", message)),
    isFull && clade != null && golems.length > 0 &&
      h("p.hit-golems", golems.map((golem) => golemLink(golem)), hit > golems.length && h("span.muted", `and ${whole(hit - golems.length)} more`)));
}

function alertList({ total, alerts }, place) {
  if (place.alerts == null) return h("ul.glance", alerts.slice(0, GLANCED_ALERTS).map((each) => alertItem(each, false)));
  const [shown, turning] = paged(alerts, SHOWN_ALERTS, place, "alerts");
  return [h("ul", shown.map((each) => alertItem(each, true))), turning, leftOut(alerts.length, total, "alert")];
}

/** There is no card while nothing is open. */
function alertsCard(place) {
  const load = ask("alerts", { clade: place.clade });
  const total = load.value?.total;
  const isFull = place.alerts != null;
  const toggle = button(isFull ? "Show less" : "Show all", () => go({ alerts: isFull ? null : 1 }));
  return (load.error || total > 0) &&
    card("alerts", total ? count(total, "open alert") : "Open alerts", total > 0 && h("div.tools", toggle),
      panel(load, (found) => alertList(found, place)));
}
