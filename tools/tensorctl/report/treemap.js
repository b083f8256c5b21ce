const deepestModule = 24;
const smallestArea = 16;

/** The modules that the names spell, with chains of only children made one, and the heaviest first. */
function moduleTree(items, weigh) {
  const root = { name: "all", path: "", weight: 0, count: 0, children: new Map() };
  for (const item of items.filter((one) => weigh(one) > 0)) {
    const steps = item.name.split(/(?<=[./])/);
    steps.push(steps.splice(Math.min(steps.length - 1, deepestModule)).join(""));
    let node = root;
    for (const step of ["", ...steps]) {
      if (step && !node.children.has(step)) {
        node.children.set(step, { name: step, path: node.path + step, weight: 0, count: 0, children: new Map() });
      }
      if (step) node = node.children.get(step);
      node.weight += weigh(item);
      node.count += 1;
      node.item ??= item;
    }
  }
  const finish = (node) => {
    node.children = [...node.children.values()].map(finish);
    node.children.sort((left, right) => right.weight - left.weight || naturally(left.name, right.name));
    if (node !== root && node.children.length === 1) return { ...node.children[0], name: node.name + node.children[0].name };
    return { ...node, name: node.name.replace(/[./]$/, "") };
  };
  return finish(root);
}

/** The squarified layout of Bruls, Huizing and van Wijk. What would be too small to see becomes one last box. */
function squarify(parent, { x, y, width, height }) {
  const scale = (width * height) / parent.weight;
  const nodes = parent.children.filter((node) => node.weight * scale >= smallestArea);
  const rest = parent.children.slice(nodes.length);
  const total = (key) => rest.reduce((sum, node) => sum + node[key], 0);
  if (rest.length === 1) nodes.push(rest[0]);
  if (rest.length > 1) nodes.push({ name: "smaller ones", path: parent.path + "…", weight: total("weight"), count: total("count"), children: [] });

  const boxes = [];
  for (let first = 0, end = 0; first < nodes.length; first = end) {
    const side = Math.min(width, height);
    let area = 0;
    for (let worst = Infinity; end < nodes.length; area += nodes[end++].weight * scale) {
      const square = ((area + nodes[end].weight * scale) / side) ** 2;
      const ratio = Math.max((nodes[first].weight * scale) / square, square / (nodes[end].weight * scale));
      if (ratio > worst) break;
      worst = ratio;
    }
    const thickness = area / side;
    const isColumn = width >= height;
    let along = isColumn ? y : x;
    for (const node of nodes.slice(first, end)) {
      const length = (node.weight * scale) / thickness;
      boxes.push(isColumn ? { node, x, y: along, width: thickness, height: length } : { node, x: along, y, width: length, height: thickness });
      along += length;
    }
    [x, y, width, height] = isColumn ? [x + thickness, y, width - thickness, height] : [x, y + thickness, width, height - thickness];
  }
  return boxes;
}

/** A module that is one child to the eye, as a weight with its bias is, needs no frame of its own. */
function dominantPart(node, area) {
  const [first] = node.children;
  const restIsUnseen = first && first.weight > 0.98 * node.weight && area * (1 - first.weight / node.weight) < 4 * smallestArea;
  return restIsUnseen ? dominantPart({ ...first, name: `${node.name}.${first.name}` }, area) : node;
}

/** A click on a module zooms in, and one on a tensor calls `choose` with its name. */
function addTreemap(title, remark, items, { weigh, weightText, colour, describe, choose, legend }) {
  const root = moduleTree(items, weigh);
  if (!root.weight) return;
  const trail = element("div", { className: "trail" });
  const area = element("div", { className: "treemap" });
  let route = [root];

  function drawInside(parents, frame) {
    for (const { node: whole, x, y, width, height } of squarify(parents.at(-1), frame)) {
      const node = dominantPart(whole, width * height);
      const isTensor = node.item && !node.children.length;
      const isGroup = node.children.length > 0 && width > 8 && height > 8;
      const hasLabel = isGroup ? width > 90 && height > 70 : width > 44 && height > 18;
      const label = node.name + (isGroup ? " · " : "\n") + (isGroup || height > 36 ? weightText(node.weight) : "");
      const box = element("div", { className: (isGroup ? "group" : "leaf") + (hasLabel ? "" : " tiny") }, hasLabel ? label : null);
      styled(box, { left: x + "px", top: y + "px", width: width + "px", height: height + "px" });
      if (!isGroup) box.style.background = isTensor ? colour(node.item) : "#c3cad6";
      const share = `${weightText(node.weight)}, ${percentText(node.weight / root.weight)}`;
      withTooltip(box, () => `${node.path}\n${isTensor ? describe(node.item) : plural(node.count, "tensor")}\n${share}`);
      box.onclick = () => (isTensor ? choose(node.path) : draw(node.children.length ? [...parents, node] : parents));
      area.append(box);
      const [edge, top] = hasLabel ? [3, 19] : [0, 0];
      if (isGroup) drawInside([...parents, node], { x: x + edge, y: y + top, width: width - 2 * edge, height: height - top - edge });
    }
  }

  function draw(nodes) {
    route = nodes;
    tooltip.hidden = true;
    trail.replaceChildren(...route.map((node, index) => element("button", { onclick: () => draw(route.slice(0, index + 1)) }, node.name)));
    area.replaceChildren();
    drawInside(route, { x: 0, y: 0, width: Math.max(area.clientWidth, 1), height: area.clientHeight });
  }

  addSection(title, remark, trail, area, legend());
  addEventListener("resize", () => draw(route));
  // Drawn last, since the rest of the page may bring a scroll bar.
  queueMicrotask(() => draw(route));
}
