// A run's map and schedule: the slider over the slots, and the search for a tag or a node.
//
// `run` is what study/results/explorer.py wrote. Its tables are columns, and nodes go by their rows. Nothing is
// built for a tag or node until it is chosen, and a choice is drawn as plotly shapes, which leave the traces alone.
const run = JSON.parse(document.getElementById("data").textContent);
const { nodes, tags } = run;
const maps = run.maps.map((name) => plots.get(name));
const MOST_MATCHES = 12;
const CHOSEN = "#111111";
const CARRIER = "#d55e00";

const onFloor = (floor, ...rows) => rows.every((row) => nodes.floor[row] === floor);
const rowsWhere = (column, value) => column.flatMap((cell, row) => (cell === value ? [row] : []));
const number = (value) => value.toLocaleString("en", value >= 100 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 });

// The slider

const slider = document.querySelector(".slots input");

function showSlot(slot) {
  slider.value = slot;
  const reads = rowsWhere(tags.slot, slot).map((tag) => [tags.carrier[tag], tags.host[tag]]);
  const readers = reads.map(([, host]) => host);
  const carriers = [...new Set(reads.map(([carrier]) => carrier))];
  maps.forEach((map, floor) => {
    const along = (axis) => [
      reads.filter((ends) => onFloor(floor, ...ends)).flatMap(([carrier, host]) => [axis[carrier], axis[host], null]),
      readers.filter((row) => onFloor(floor, row)).map((row) => axis[row]),
      carriers.filter((row) => onFloor(floor, row)).map((row) => axis[row]),
    ];
    const traces = run.slot_traces.map((name) => map.data.findIndex((trace) => trace.name === name));
    Plotly.restyle(map, { x: along(nodes.x), y: along(nodes.y), hoverinfo: "skip" }, traces);
  });
  document.querySelector(".slots output").textContent = `Slot ${slot}: ${carriers.length} emit, ${readers.length} read`;
}

// What is known of a node or tag, as [heading, ...pieces], where a piece is text or an element

function link(kind, row) {
  const button = document.createElement("button");
  button.textContent = (kind === "tag" ? tags : nodes).name[row];
  button.addEventListener("click", () => choose(kind, row));
  return button;
}

const links = (kind, rows, between) => rows.flatMap((row, n) => (n ? [between, link(kind, row)] : [link(kind, row)]));

function route(row) {
  const path = new Set(); // a snapshot of RPL may hold a loop
  for (let at = row; at !== null && !path.has(at); at = nodes.parent[at]) path.add(at);
  return [...path];
}

function routeFact(row) {
  const path = route(row);
  const hops = `${path.length - 1} ${path.length === 2 ? "hop" : "hops"}`;
  return ["Route", ...links("node", path, " → "), nodes.root[path.at(-1)] ? ` (${hops})` : " (reaches no root)"];
}

function readingsFact(rows) {
  const total = (column) => rows.reduce((sum, row) => sum + column[row], 0);
  const lost = Object.entries(tags.lost).filter(([, column]) => total(column));
  const causes = lost.map(([cause, column]) => `${number(total(column))} ${cause}`).join(", ");
  return ["Readings", `${number(total(tags.delivered))} of ${number(total(tags.ended))} delivered; lost: ${causes || "none"}`];
}

function gapFacts(tag) {
  const gaps = run.gaps.filter((gap) => gap.tags.includes(tag)).map((gap) => gap.text);
  return gaps.length ? [["Gaps", gaps.slice(0, MOST_MATCHES).join("; ") + (gaps.length > MOST_MATCHES ? "; …" : "")]] : [];
}

// A node's last changes of state and parent.
function historyFacts(row) {
  const changes = (run.replay?.changes ?? []).filter(([, node]) => node === row);
  const told = changes.slice(-MOST_MATCHES).map(([timeS, , state, parent]) => (
    `by ${timeS.toLocaleString("en")} s ${parent === null ? run.replay.states[state] : `under ${nodes.name[parent]}`}`
  ));
  return told.length ? [["History", (changes.length > MOST_MATCHES ? "…; " : "") + told.join("; ")]] : [];
}

function energyFact(heading, row) {
  const known = Object.entries(nodes.draw_mw).filter(([, column]) => column[row] !== null);
  const parts = known.map(([part, column]) => `${part} ${number(column[row])} mW`).join(", ") || "not known";
  const days = nodes.days[row];
  return [heading, parts + (nodes.mains[row] ? "; on mains" : days === null ? "" : `; battery lasts ${number(days)} days`)];
}

function tagFacts(tag) {
  const host = tags.host[tag];
  const cell = tags.slot[tag] === null
    ? [["Not scheduled", tags.reason[tag]]]
    : [["Carrier", link("node", tags.carrier[tag])], ["Slot", `${tags.slot[tag]}`]];
  return [["Tag", tags.name[tag]], ["Host", link("node", host)], ...cell, routeFact(host), readingsFact([tag]), ...gapFacts(tag), energyFact("Host's draw", host)];
}

function nodeFacts(row) {
  const own = rowsWhere(tags.host, row);
  const slots = (rows) => [...new Set(rows.map((tag) => tags.slot[tag]).filter((slot) => slot !== null))].sort((a, b) => a - b);
  const about = [nodes.root[row] && "root", nodes.state[row], maps.length > 1 && `floor ${nodes.floor[row] + 1}`].filter(Boolean);
  return [
    ["Node", nodes.name[row] + (about.length ? ` (${about.join(", ")})` : "")],
    ["Tags", ...(own.length ? links("tag", own, ", ") : ["none"])],
    ["Reads in slots", slots(own).join(", ") || "none"],
    ["Emits in slots", slots(rowsWhere(tags.carrier, row)).join(", ") || "none"],
    routeFact(row),
    ...(own.length ? [readingsFact(own)] : []),
    energyFact("Draw", row),
    ...historyFacts(row),
  ];
}

// Showing a choice

function ring(x, y, color, radius = 13) {
  const pixels = { xsizemode: "pixel", ysizemode: "pixel", x0: -radius, x1: radius, y0: -radius, y1: radius };
  return { type: "circle", xanchor: x, yanchor: y, ...pixels, line: { color, width: 3 } };
}

// `rings` are [node, colour], and `path` is a route. Those of `chosenTags` that have a position get a small ring.
function markMaps(rings, path, chosenTags = []) {
  maps.forEach((map, floor) => {
    const hops = path.slice(1).map((to, n) => [path[n], to]).filter((ends) => onFloor(floor, ...ends));
    const lines = hops.map(([a, b]) => (
      { type: "line", x0: nodes.x[a], y0: nodes.y[a], x1: nodes.x[b], y1: nodes.y[b], line: { color: CHOSEN, width: 3 } }
    ));
    const circles = rings.filter(([row]) => onFloor(floor, row)).map(([row, color]) => ring(nodes.x[row], nodes.y[row], color));
    const placed = chosenTags.filter((tag) => tags.x[tag] !== null && onFloor(floor, tags.host[tag]));
    Plotly.relayout(map, { shapes: [...lines, ...circles, ...placed.map((tag) => ring(tags.x[tag], tags.y[tag], CHOSEN, 6))] });
  });
}

// `cells` are [slot, node, colour].
function markSchedule(cells) {
  const shapes = cells.map(([slot, row, color]) => ring(slot, row + 1, color));
  if (plots.has("schedule")) Plotly.relayout(plots.get("schedule"), { shapes });
}

function showFacts(facts) {
  document.querySelector(".found").replaceChildren(...facts.flatMap(([heading, ...pieces]) => {
    const [term, description] = [document.createElement("dt"), document.createElement("dd")];
    term.append(heading);
    description.append(...pieces);
    return [term, description];
  }));
}

function choose(kind, row) {
  const host = kind === "tag" ? tags.host[row] : row;
  const read = (kind === "tag" ? [row] : rowsWhere(tags.host, row)).filter((tag) => tags.slot[tag] !== null);
  const served = kind === "tag" ? read : rowsWhere(tags.carrier, row);
  const emissions = new Map(served.map((tag) => [tags.slot[tag], tags.carrier[tag]]));
  showFacts(kind === "tag" ? tagFacts(row) : nodeFacts(row));
  markMaps([[host, CHOSEN], ...read.map((tag) => [tags.carrier[tag], CARRIER])], route(host), kind === "tag" ? [row] : read);
  markSchedule([...read.map((tag) => [tags.slot[tag], host, CHOSEN]), ...[...emissions].map((cell) => [...cell, CARRIER])]);
  if (kind === "tag" && read.length) showSlot(tags.slot[row]);
}

// The search

const entries = [["node", nodes], ["tag", tags]].flatMap(([kind, table]) =>
  table.name.map((name, row) => ({ kind, row, name, lower: name.toLowerCase() })));

function search(text) {
  const wanted = text.trim().toLowerCase();
  const rank = (entry) => (entry.name === text.trim() ? 0 : entry.lower === wanted ? 1 : 2);
  const matches = wanted ? entries.filter((entry) => entry.lower.includes(wanted)).sort((a, b) => rank(a) - rank(b)) : [];
  const shown = matches.slice(0, MOST_MATCHES).map(({ kind, row }) => {
    const button = link(kind, row);
    button.prepend(`${kind} `);
    return button;
  });
  const more = matches.length > MOST_MATCHES ? `and ${number(matches.length - MOST_MATCHES)} more` : "";
  document.querySelector(".matches").replaceChildren(...shown, wanted && !matches.length ? "No tag or node has that in its name." : more);
  if (matches.length === 1 || (matches.length && rank(matches[0]) < 2)) {
    choose(matches[0].kind, matches[0].row);
  } else if (document.querySelector(".found").hasChildNodes()) {
    showFacts([]);
    markMaps([], []);
    markSchedule([]);
  }
}

document.querySelector(".search input").addEventListener("input", (event) => search(event.target.value));
maps.forEach((map) => map.on("plotly_click", ({ points: [point] }) => {
  const floor = maps.indexOf(map);
  const row = nodes.x.findIndex((x, n) => onFloor(floor, n) && x === point.x && nodes.y[n] === point.y);
  const tag = tags.x.findIndex((x, n) => onFloor(floor, tags.host[n]) && x === point.x && tags.y[n] === point.y);
  if (row >= 0) choose("node", row);
  else if (tag >= 0) choose("tag", tag);
}));
if (slider) {
  slider.max = run.slots - 1;
  slider.addEventListener("input", () => showSlot(Number(slider.value)));
  showSlot(0);
}
