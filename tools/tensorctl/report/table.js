const rowsAtOnce = 200;

/** Orders numbers by value and text naturally. NaN and the infinities come above every number, and blanks below. */
function compareKeys(left, right) {
  if (typeof left === "string" && typeof right === "string") return naturally(left, right);
  const rank = (key) => (typeof key === "string" ? Infinity : key ?? -Infinity);
  return Math.sign(rank(left) - rank(right)) || 0;
}

/**
 * Adds a table that can be sorted and searched, and returns a function that searches it.
 * A column has a title, a key to sort by, and perhaps `show` for its cell and a `className`.
 * `firstGroup` gives each row a number that goes before the key in the first order.
 */
function addTable(title, rows, columns, firstSorted, firstGroup) {
  columns = columns.filter((column) => rows.some((row) => (column.key(row) ?? "") !== ""));
  const search = element("input", { type: "search", placeholder: "Search", ariaLabel: "Search the table" });
  const tally = element("span", { className: "faint tally" });
  const body = element("tbody");
  const more = element("button", { onclick: () => extend() }, "Show more");
  const searched = columns.filter((column) => column.className !== "number" && !column.show);
  let found = [];

  function extend() {
    for (const row of found.slice(body.rows.length, body.rows.length + rowsAtOnce)) {
      const cell = ({ key, show, className = "" }) => element("td", { className }, show ? show(row) : key(row));
      body.append(element("tr", {}, columns.map(cell)));
    }
    more.hidden = body.rows.length === found.length;
  }

  function refill() {
    const words = search.value.toLowerCase().split(" ").filter(Boolean);
    const matches = (row) => {
      const text = searched.map((column) => column.key(row)).join(" ").toLowerCase();
      return words.every((word) => text.includes(word));
    };
    found = words.length ? rows.filter(matches) : rows;
    tally.textContent = `${found.length} of ${rows.length}`;
    body.replaceChildren();
    extend();
  }

  function sortBy(index, group = () => 0) {
    const { key, className } = columns[index];
    const before = headings[index].getAttribute("aria-sort");
    const descends = before ? before === "ascending" : className === "number";
    for (const heading of headings) heading.removeAttribute("aria-sort");
    headings[index].setAttribute("aria-sort", descends ? "descending" : "ascending");
    rows = [...rows].sort((left, right) => group(left) - group(right) || (descends ? -1 : 1) * compareKeys(key(left), key(right)));
    refill();
  }

  const headings = columns.map(({ title, className = "" }, index) =>
    element("th", { className }, element("button", { onclick: () => sortBy(index) }, title)));
  const table = element("table", { className: "listing" }, element("thead", {}, element("tr", {}, headings)), body);
  const section = addSection(title, "", search, tally, element("div", { className: "scrolls" }, table), more);
  search.oninput = refill;
  const firstIndex = Math.max(0, columns.findIndex((column) => column.title === firstSorted));
  rows.length ? sortBy(firstIndex, firstGroup) : refill();
  return (text) => {
    search.value = text;
    refill();
    section.scrollIntoView();
  };
}

function numberColumn(title, key, format = numberText) {
  return { title, key, className: "number", show: (row) => ((key(row) ?? "") === "" ? "" : format(key(row))) };
}
