// The page of a run: a grid of layers by steps, and a table of the steps.
const steps = report.steps.map((step) => ({ ...step, name: step.path.split("/").pop(), byLayer: new Map(step.layers.map((layer) => [layer.name, layer])) }));
const hasMoved = (layer) => typeof layer.relative_l2 === "number" && layer.relative_l2 > 0;
const drifts = steps.flatMap((step) => step.layers.filter(hasMoved).map((layer) => Math.log10(layer.relative_l2)));
const mostDrift = drifts.reduce((a, b) => Math.max(a, b), drifts[0] ?? 0);
const leastDrift = drifts.reduce((a, b) => Math.min(a, b), mostDrift - 2);
const [mostLayers, mostSteps] = [200, 300];

function driftColour(layer) {
  if (layer.nonfinite || typeof layer.relative_l2 === "string") return notFiniteColour;
  if (layer.relative_l2 === null) return "none";
  return hasMoved(layer) ? rampColour((Math.log10(layer.relative_l2) - leastDrift) / (mostDrift - leastDrift)) : "var(--quiet)";
}

function driftCell(step, name) {
  const layer = step.byLayer.get(name);
  if (!layer) return element("td");
  const figures = [layer.relative_l2 !== null && "relative L2 " + numberText(layer.relative_l2), layer.nonfinite && countText(layer.nonfinite) + " not finite"];
  return withTooltip(styled(element("td"), { background: driftColour(layer) }), () => `${step.name}\n${name}\n${figures.filter(Boolean).join(", ")}`);
}

const bad = report.first_bad;
startPage("log", report.inputs[0], [
  bad ? ["First bad step", bad.step ?? bad.path, bad.problem ?? "began in " + bad.layers.slice(0, 5).join(", "), "bad"]
    : ["First bad step", "none", "no NaN and no new infinity in the weights that were read", unread.length ? "" : "good"],
  ...unreadCards,
  ["Checkpoints", countText(steps.length), sizeText(steps.reduce((sum, step) => sum + step.bytes, 0))],
]);
addUnread();

// A long run shows the steps that lead to the first bad one, or else the last.
const badAt = steps.findIndex((step) => step.path === bad?.path);
const shown = (badAt < 0 ? steps : steps.slice(0, Math.max(badAt + 10, mostSteps))).slice(-mostSteps);
const layerNames = [...new Set([...(bad?.layers ?? []), ...shown.flatMap((step) => [...step.byLayer.keys()])])];
const isCut = shown.length < steps.length || layerNames.length > mostLayers;
addSection("Drift by layer", isCut ? `At most ${mostLayers} layers and ${mostSteps} steps.` : "Each step against the one before.",
  element("div", { className: "scrolls" }, element("table", { className: "heat" },
    element("tr", {}, ["", ...shown.map((step) => step.step ?? step.name)].map((title) => element("th", {}, title))),
    layerNames.slice(0, mostLayers).sort(naturally).map((name) =>
      element("tr", {}, element("th", {}, name.slice(0, 300)), shown.map((step) => driftCell(step, name)))))),
  element("div", { className: "legend" },
    drifts.length ? ["relative L2 ", numberText(10 ** leastDrift), swatch(`linear-gradient(to right, ${ramp})`, "ramp"), numberText(10 ** mostDrift)] : null,
    swatch("var(--quiet)"), "unchanged", swatch(notFiniteColour), "not finite"));

const metricNames = [...new Set(steps.flatMap((step) => Object.keys(step.metrics)))].slice(0, 12);
addTable("Steps", steps, [
  { title: "Name", key: (step) => step.name, className: "name" },
  numberColumn("Step", (step) => step.step, String),
  numberColumn("Size", (step) => step.bytes, sizeText),
  ...metricNames.map((name) => numberColumn(name, (step) => (Object.hasOwn(step.metrics, name) ? step.metrics[name] : null))),
  numberColumn("Relative L2", (step) => step.relative_l2),
  numberColumn("Not finite", (step) => step.nonfinite, countText),
  { title: "Problem", key: (step) => step.problem, className: "name" },
], "Name");
