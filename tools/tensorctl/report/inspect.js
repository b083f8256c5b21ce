const { tensors } = report;
const palette = ["#8fb4f2", "#f5b971", "#8fd1ae", "#d7a6e6", "#f2999f", "#7fcfdc", "#d9d27e", "#b3aef0", "#c9b39b", "#f0b1d2"];
const otherColour = "#c3cad6";
const drawnBytes = (tensor) => ("tied_to" in tensor ? 0 : tensor.bytes);
const kindOf = (tensor) => tensor.name.replace(/(?<=^|[./])\d+(?=[./])/g, "*").replace(/[./][^./]*$/, "");

/** The same part of every layer gets the same colour, and only the largest kinds get one, so that the legend is true. */
const bytesOfKind = new Map();
for (const tensor of tensors) bytesOfKind.set(kindOf(tensor), (bytesOfKind.get(kindOf(tensor)) ?? 0) + drawnBytes(tensor));
const largestKinds = [...bytesOfKind].filter(([, bytes]) => bytes).sort((left, right) => right[1] - left[1]);
const colourOfKind = new Map(largestKinds.slice(0, palette.length).map(([kind], index) => [kind, palette[index]]));

function kindLegend() {
  const entries = [...colourOfKind, ...(largestKinds.length > palette.length ? [["all others", otherColour]] : [])];
  return element("div", { className: "legend" }, entries.map(([kind, colour]) => element("span", {}, swatch(colour), kind)));
}

const factsText = (config) => Object.entries(config ?? {}).map(([name, value]) => `${name} ${value}`).join(", ");

function addParts() {
  const cells = (tag, texts) => element("tr", {}, texts.map((text, index) => element(tag, { className: index % 5 ? "" : "name" }, text)));
  const row = (part) => cells("td", [part.name, part.role.replace("_", " "), part.format ?? "", sizeText(part.bytes),
    Object.keys(part.dtypes).join(", "), part.problem ?? factsText(part.config)]);
  addSection("Parts", "All that lies below the folder.", element("div", { className: "scrolls parts" },
    element("table", { className: "listing" }, cells("th", ["Part", "Role", "Format", "Size", "Dtypes", "Config"]), report.parts.map(row))));
}

function histogram({ start, bin_width: width, counts }) {
  const edge = (index) => numberText(start + index * width, 4);
  return bars(counts, (index) => `${edge(index)} to ${edge(index + 1)}\n${plural(counts[index], "value")}`);
}

function metadataLines(value, path) {
  const isFlat = (one) => one === null || typeof one !== "object";
  const children = isFlat(value) ? [] : Object.entries(value);
  if (children.length && !(Array.isArray(value) && value.every(isFlat))) {
    return children.flatMap(([key, child]) => metadataLines(child, path ? `${path}.${key}` : key));
  }
  const text = JSON.stringify(value);
  return path || text !== "{}" ? [(path && path + ": ") + (text.length > 300 ? text.slice(0, 300) + "…" : text)] : [];
}

const notFinite = tensors.filter(({ stats }) => stats && stats.nans + stats.infinities > 0);
const dtypes = Object.entries(report.dtypes).sort((left, right) => right[1].bytes - left[1].bytes);
const sizeRemarks = [[report.bytes_saved_by_sharing, "saved by sharing"], [report.unused_bytes, "unused"], [report.file_bytes, "on disk"]];
const otherRoles = Object.entries(report.roles).filter(([role]) => role !== "weights");
const besideWeights = otherRoles.map(([role, { parameters }]) => `; and ${countText(parameters)} of ${roleText(role)}`).join("");
const isAllSeen = !report.unread.length && tensors.every(({ stats, dtype }) => stats || dtype === "string");
const noneFound = isAllSeen ? ["none", "", "good"] : ["none found", "in what could be decoded"];
startPage("inspect", report.inputs[0], [
  ["Format", report.format, report.graph ? "graph of " + plural(report.graph.nodes, "node") : "no graph"],
  ["Parameters", countText(report.roles.weights.parameters), `${plural(tensors.length, "tensor")} in ${plural(report.storages, "storage")}${besideWeights}`],
  ...unreadCards,
  ["Size", sizeText(report.bytes), sizeRemarks.filter(([bytes]) => bytes).map(([bytes, what]) => `${sizeText(bytes)} ${what}`).join(", ")],
  ["Dtypes", dtypes.slice(0, 3).map(([name]) => name).join(", "), dtypes.map(([name, { bytes }]) => `${name} ${sizeText(bytes)}`).join(", ")],
  ["NaNs and infinities", ...(notFinite.length ? [plural(notFinite.length, "tensor"), notFinite[0].name.slice(0, 80), "bad"] : noneFound)],
]);
addUnread();
if (report.parts.length > 1) addParts();

addTreemap("Sizes", "Click to zoom in. Tied tensors appear once.", tensors, {
  weigh: drawnBytes,
  weightText: sizeText,
  colour: (tensor) => colourOfKind.get(kindOf(tensor)) ?? otherColour,
  legend: kindLegend,
  describe: (tensor) => `${tensor.dtype} ${shapeText(tensor.shape)}`,
  choose: (name) => searchTable(name),
});

const zeroShare = ({ stats, shape, dtype }) => (stats?.zeros ? stats.zeros / elementCount(shape) / (/^c\d/.test(dtype) ? 2 : 1) : null);
const searchTable = addTable("Tensors", tensors, [
  { title: "Name", key: (tensor) => tensor.name, className: "name" },
  { title: "Role", key: (tensor) => roleText(tensor.role) },
  { title: "Dtype", key: (tensor) => tensor.dtype },
  { title: "Shape", key: (tensor) => shapeText(tensor.shape) },
  numberColumn("Size", (tensor) => tensor.bytes, sizeText),
  ...["Min", "Max", "Mean", "Std"].map((title) => numberColumn(title, (tensor) => tensor.stats?.[title.toLowerCase()])),
  numberColumn("Zeros", zeroShare, percentText),
  numberColumn("NaNs", (tensor) => tensor.stats?.nans || null, countText),
  numberColumn("Infinities", (tensor) => tensor.stats?.infinities || null, countText),
  {
    title: "Histogram",
    key: ({ stats }) => (stats?.histogram.counts.length ? stats.max - stats.min : null),
    show: ({ stats }) => stats && histogram(stats.histogram),
  },
  { title: "Tied to", key: (tensor) => tensor.tied_to },
  { title: "XXH128", key: (tensor) => tensor.xxh128 },
], "Name");

const operators = Object.entries(report.graph?.ops ?? {}).sort((left, right) => right[1] - left[1]);
addLines("Operators", "", operators.map(([name, count]) => `${String(count).padStart(6)}  ${name}`));
addLines("Metadata", "", metadataLines(report.metadata, ""));
addLines("Globals", "Unpickling would import these; tensorctl does not.", report.globals);
addLines("Fingerprint", "", report.fingerprint ? [report.fingerprint] : []);
addLines("Notes", "", report.notes);
