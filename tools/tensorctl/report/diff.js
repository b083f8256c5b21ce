const differing = report.tensors;
const identical = report.matches.map((match) => ({ name: match.a, status: "matching", match }));
const isMeasured = (tensor) => typeof tensor.relative_l2 === "number" && typeof tensor.max_abs === "number";
const errors = differing.filter((tensor) => isMeasured(tensor) && tensor.relative_l2 > 0).map((tensor) => Math.log10(tensor.relative_l2));
const [smallestError, mostError] = [Math.min, Math.max].map((pick) => errors.reduce((a, b) => pick(a, b), errors[0] ?? 0));
/** The scale spans a factor of 100 at least, so that errors that are much alike get colours that are much alike. */
const leastError = Math.min(smallestError, mostError - 2);
const colours = { matching: "var(--quiet)", structure: "#8fb4f2", notFinite: notFiniteColour };

function changeColour(tensor) {
  if (tensor.match) return colours.matching;
  if (!("relative_l2" in tensor)) return colours.structure;
  if (!isMeasured(tensor)) return colours.notFinite;
  const share = (Math.log10(tensor.relative_l2) - leastError) / (mostError - leastError);
  return rampColour(tensor.relative_l2 > 0 ? share : 0);
}

const severity = (tensor) => (tensor.match ? -1 : isMeasured(tensor) ? tensor.relative_l2 : Infinity);
const typeText = (type) => `${type.dtype} ${shapeText(type.shape)}`;
const differingShare = (tensor) => (tensor.mismatched == null ? null : tensor.mismatched / Math.max(elementCount(tensor.a.shape), 1));

function remark({ name, match, new_name: newName, a, b, remark: said }) {
  if (match) return [match.b !== name && "as " + match.b, match.transposed && "transposed"].filter(Boolean).join(", ");
  if (newName !== undefined) return "now " + newName;
  if (!a || !b) return typeText(a ?? b);
  return typeText(a) === typeText(b) ? said : `${typeText(a)} → ${typeText(b)}`;
}

function describeChange(tensor) {
  const share = differingShare(tensor);
  const figures = "relative_l2" in tensor && `relative L2 ${numberText(tensor.relative_l2)}, ${percentText(share)} differ`;
  return [tensor.status, figures, remark(tensor)].filter(Boolean).join(", ");
}

/** For each stack of layers, its rows by the rest of the name, and in each the worst tensor by layer number. */
function layerGrids(tensors) {
  const grids = new Map();
  const entry = (map, key) => map.get(key) ?? map.set(key, new Map()).get(key);
  for (const tensor of tensors) {
    const [, stack, layer, rest] = tensor.name.match(/^(|.*?[./_])(\d+)(?:[./](.*))?$/s) ?? [null, null, "", tensor.name];
    const row = entry(entry(grids, stack), stack === null ? rest : (rest ?? "").replace(/(?<=^|[./])\d+(?=[./]|$)/g, "*"));
    if (!row.has(layer) || severity(tensor) > severity(row.get(layer))) row.set(layer, tensor);
  }
  return [...grids].sort(([left], [right]) => (left === null) - (right === null) || naturally(left, right));
}

/** Of too many entries, those with the worst tensors, in natural order. */
function worstOf(worstByKey, most) {
  const keys = [...worstByKey].sort((left, right) => compareKeys(right[1], left[1])).slice(0, most);
  return keys.map(([key]) => key).sort(naturally);
}

function heatGrid([stack, rows]) {
  const [worstOfRow, worstOfLayer] = [new Map(), new Map()];
  for (const [name, row] of rows) {
    for (const [layer, tensor] of row) {
      worstOfRow.set(name, Math.max(worstOfRow.get(name) ?? -1, severity(tensor)));
      worstOfLayer.set(layer, Math.max(worstOfLayer.get(layer) ?? -1, severity(tensor)));
    }
  }
  const [names, layers] = [worstOf(worstOfRow, 48), worstOf(worstOfLayer, 128)];
  const cell = (tensor) => {
    if (!tensor) return element("td");
    const made = styled(element("td", { onclick: () => searchTable(tensor.name) }), { background: changeColour(tensor) });
    return withTooltip(made, () => `${tensor.name}\n${describeChange(tensor)}`);
  };
  const isCut = names.length < rows.size || layers.length < worstOfLayer.size;
  return element("table", { className: "heat" },
    element("caption", {}, stack === null ? "outside the layers" : stack + "*", isCut ? " (those that changed most)" : ""),
    element("tr", {}, ["", ...layers].map((layer) => element("th", {}, layer))),
    names.map((name) => element("tr", {}, element("th", {}, name.slice(0, 300)), layers.map((layer) => cell(rows.get(name).get(layer))))));
}

function legend() {
  const scale = ["relative L2 ", numberText(10 ** leastError), swatch(`linear-gradient(to right, ${ramp})`, "ramp"), numberText(10 ** mostError)];
  return element("div", { className: "legend" }, errors.length ? scale : null, swatch(colours.matching), "matching",
    swatch(colours.structure), "added, removed, renamed or reshaped", swatch(colours.notFinite), "error not finite");
}

function addErrorHistogram() {
  const counts = new Array(32).fill(0);
  const width = (mostError - leastError) / counts.length;
  for (const error of errors) counts[Math.min(Math.floor((error - leastError) / width), counts.length - 1)] += 1;
  const edge = (index) => numberText(10 ** (leastError + index * width));
  const drawing = bars(counts, (index) => `${edge(index)} to ${edge(index + 1)}\n${plural(counts[index], "tensor")}`);
  addSection("How far tensors moved", "Relative L2, on a logarithmic scale.", chart(drawing, [0, 8, 16, 24, 32].map(edge)));
}

const statusCounts = new Map();
for (const { status } of differing) statusCounts.set(status, (statusCounts.get(status) ?? 0) + 1);
const caveats = [report.unread.length && "in what was read", differing.length && "but for allowed differences"];
const result = report.equal ? caveats.filter(Boolean).join(", ") : report.verdict === "incomplete" ? "nothing that was read differs" : "";
const nonFiniteCards = [["New NaNs", report.new_nans], ["New infinities", report.new_infinities], ["NaN or infinite only in A", report.now_finite]]
  .filter(([, count]) => count).map(([title, count]) => [title, countText(count), "elements", "bad"]);
const roles = Object.entries(report.roles);

function distanceCard([role, totals]) {
  const title = roles.length > 1 || role !== "weights" ? "Relative L2 of " + roleText(role) : "Relative L2";
  if (!totals.measured_elements) return [title, "none", "no finite floats to measure"];
  return [title, numberText(totals.relative_l2), nonFiniteCards.length ? "over only the finite floats" : "over all floats"];
}

startPage("diff", report.inputs.join("  →  "), [
  ["Result", report.verdict, result, report.equal ? "good" : "bad"],
  ...nonFiniteCards,
  ...unreadCards,
  ["Tensors that differ", countText(differing.length), [...statusCounts].map(([status, count]) => `${count} ${status}`).join(", ")],
  ["Tensors that match", countText(report.matching), report.matching_max_abs ? "largest error " + numberText(report.matching_max_abs) : ""],
  ["Elements that differ", percentText(report.mismatched_elements / (report.compared_elements || 1)), `of ${countText(report.compared_elements)} compared`],
  ...roles.map(distanceCard),
]);
addUnread();
addLines("Not compared", "Training state, and other forms of the same weights.", report.not_compared);
addLines("The names differ by a prefix", "This lines them up.", report.suggested_rename ? [`--rename '${report.suggested_rename}'`] : []);

const mostGrids = 24;
const grids = layerGrids([...identical, ...differing]);
addSection("Change by layer", grids.length > mostGrids ? `The first ${mostGrids} of ${grids.length} stacks.` : "Click a cell to find its tensor.",
  element("div", { className: "grids scrolls" }, grids.slice(0, mostGrids).map(heatGrid)), legend());
if (mostError > smallestError) addErrorHistogram();
addTreemap("Sizes of what differs", "By elements, in the colours above. Click to zoom in.", differing, {
  weigh: (tensor) => elementCount((tensor.a ?? tensor.b).shape),
  weightText: countText,
  colour: changeColour,
  describe: describeChange,
  choose: (name) => searchTable(name),
  legend,
});

const placeColumn = (measure) => ({ title: "At", key: (tensor) => (tensor[measure] ? shapeText(tensor[measure + "_at"]) : null) });
const isWorst = (tensor) => tensor.new_nans > 0 || tensor.new_infinities > 0;
/** Rows that fail the diff come before the allowed ones, and weights before the rest, until a heading is clicked. */
const rowGroup = (tensor) => (tensor.match ? 4 : tensor.allowed ? 3 : isWorst(tensor) ? 0 : tensor.role ? 2 : 1);
const searchTable = addTable("Tensors", [...differing, ...identical], [
  { title: "Status", key: (tensor) => tensor.status + (tensor.allowed ? " (allowed)" : "") },
  { title: "Role", key: (tensor) => roleText(tensor.role) },
  { title: "Name", key: (tensor) => tensor.name, className: "name" },
  numberColumn("Differ", differingShare, percentText),
  // The figure covers only finite values, so a tensor with new NaNs ranks above it.
  { ...numberColumn("Relative L2", (tensor) => tensor.relative_l2), key: (tensor) => ("relative_l2" in tensor ? severity(tensor) : null) },
  numberColumn("New NaNs", (tensor) => tensor.new_nans || null, countText),
  numberColumn("New infinities", (tensor) => tensor.new_infinities || null, countText),
  numberColumn("Cosine", (tensor) => tensor.cosine, (value) => numberText(value, 6)),
  numberColumn("Max abs", (tensor) => tensor.max_abs),
  placeColumn("max_abs"),
  numberColumn("Max rel", (tensor) => tensor.max_rel),
  placeColumn("max_rel"),
  { title: "Remark", key: remark },
], "Relative L2", rowGroup);

for (const title of ["Graph", "Sharing", "Metadata", "Files", "Notes"]) addLines(title, "", report[title.toLowerCase()]);
