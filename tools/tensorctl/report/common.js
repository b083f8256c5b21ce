// Text from a checkpoint only ever becomes a text node. Nothing here parses markup.
const report = JSON.parse(document.getElementById("report").textContent);
const naturally = new Intl.Collator("en", { numeric: true }).compare;

/** Shows the characters that are invisible, or that would reorder the text around them, as escapes. */
function visible(text) {
  const escape = (character) => "\\u" + character.codePointAt(0).toString(16).padStart(4, "0");
  return text.replace(/(?!\n)[\p{Cc}\p{Bidi_Control}]/gu, escape);
}

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  for (const child of children.flat()) {
    if (child !== undefined && child !== null) made.append(child instanceof Node ? child : visible(String(child)));
  }
  return made;
}

function styled(made, style) {
  Object.assign(made.style, style);
  return made;
}

const swatch = (background, className = "") => styled(element("i", { className }), { background });

function scaled(value, base, units) {
  let power = 0;
  for (; value >= base && power + 1 < units.length; power++) value /= base;
  return (power ? value.toFixed(1) : value) + units[power];
}

const sizeText = (bytes) => scaled(bytes, 1024, [" B", " KiB", " MiB", " GiB", " TiB", " PiB"]);
const countText = (count) => (count < 1e4 ? String(count) : scaled(count, 1000, ["", " k", " M", " B", " T"]));
const shapeText = (shape) => `[${shape.join(", ")}]`;
const elementCount = (shape) => shape.reduce((product, size) => product * size, 1);
const plural = (count, noun) => `${countText(count)} ${noun}${count === 1 ? "" : "s"}`;

function percentText(share) {
  if (share > 0 && share < 0.0005) return "<0.1%";
  return share < 1 && share >= 0.9995 ? ">99.9%" : (100 * share).toFixed(1) + "%";
}

/** The report has NaN and the infinities as strings. */
function numberText(value, digits = 3) {
  if (typeof value !== "number") return value ?? "";
  const isPlain = value === 0 || (Math.abs(value) >= 1e-3 && Math.abs(value) < 1e3);
  return isPlain ? String(Number(value.toPrecision(digits))) : value.toExponential(digits - 1);
}

const tooltip = element("div", { id: "tooltip", hidden: true });

function withTooltip(target, describe) {
  target.onpointermove = (event) => {
    tooltip.textContent = visible(describe());
    tooltip.hidden = false;
    tooltip.style.left = Math.max(0, Math.min(event.clientX + 14, innerWidth - tooltip.offsetWidth - 24)) + "px";
    tooltip.style.top = Math.min(event.clientY + 14, innerHeight - tooltip.offsetHeight - 4) + "px";
  };
  target.onpointerleave = () => (tooltip.hidden = true);
  return target;
}

/** Each card is a title, a figure, a remark, and perhaps a class for the figure. */
function startPage(command, title, cards) {
  document.title = `${visible(title)} · tensorctl ${command}`;
  const card = ([name, figure, remark, className = ""]) =>
    element("div", { className: "card" }, element("span", { className: "faint" }, name),
      element("b", { className }, figure), element("span", { className: "faint" }, remark));
  document.body.append(tooltip, element("div", { className: "faint" }, "tensorctl " + command),
    element("h1", {}, title), element("div", { className: "cards" }, cards.map(card)));
}

function addSection(title, remark, ...content) {
  const heading = element("h2", {}, title, element("small", {}, remark));
  return document.body.appendChild(element("section", {}, heading, ...content));
}

function addLines(title, remark, lines) {
  if (lines.length) addSection(title, remark, element("pre", {}, lines.join("\n")));
}

const roleText = (role) => (role === "optimizer" ? "optimizer state" : role);
const unread = report.unread ?? report.steps.flatMap((step) => step.unread);
const unreadCards = unread.length ? [["Not read", plural(unread.length, "part"), "no figure here covers this", "bad"]] : [];
const addUnread = () => addLines("Not read", "", unread.map(({ file, detail }) => `${file}: ${detail}`));

const ramp = ["#fdf2c4", "#fbc666", "#f48b45", "#d9483b"];
const notFiniteColour = "#c77bea";

/** `share` goes from 0 to 1. */
function rampColour(share) {
  const place = share * (ramp.length - 1);
  const below = Math.min(Math.floor(place), ramp.length - 2);
  return `color-mix(in srgb, ${ramp[below + 1]} ${100 * (place - below)}%, ${ramp[below]})`;
}

/** Heights follow the square root of the counts, so that thin tails stay visible. */
function bars(counts, describe) {
  const tallest = Math.max(...counts);
  const bar = (count, index) => {
    const height = count ? `max(1px, ${100 * Math.sqrt(count / tallest)}%)` : "0";
    return withTooltip(styled(element("i"), { height }), () => describe(index));
  };
  return element("div", { className: "bars" }, counts.map(bar));
}

function chart(drawing, labels) {
  const axis = element("div", { className: "axis" }, labels.map((label) => element("span", {}, label)));
  return element("div", { className: "chart" }, drawing, axis);
}
