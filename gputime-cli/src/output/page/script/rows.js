// Which lines of a list are shown, and in what order.

const collator = new Intl.Collator('en', { numeric: true });

/** A list's lines as a forest. A flat list has only roots. */
function forest(list) {
  const nodes = list.lines.map((line) => {
    const names = line.fields.filter((field) => field && field.value === undefined);
    const text = [line.whole, ...names.map((field) => field.text)].join('\n').toLowerCase();
    return { line, text, children: [], depth: 0, open: true };
  });
  for (const node of nodes) {
    node.parent = nodes[node.line.parent];
    node.parent?.children.push(node);
    node.depth = node.parent ? node.parent.depth + 1 : 0;
  }
  return { list, nodes, roots: nodes.filter((node) => !node.parent) };
}

/** Marks the lines that match, and their callers, which it opens. It returns how many match. */
function search({ nodes }, query) {
  const wanted = query.trim().toLowerCase();
  for (const node of nodes) {
    node.matches = node.kept = node.text.includes(wanted);
  }
  for (const node of [...nodes].reverse()) {
    if (wanted && node.kept && node.parent) node.parent.kept = node.parent.open = true;
  }
  return nodes.filter((node) => node.matches).length;
}

/** Unknown figures come last, whichever way the column is sorted. */
function comparison({ column, isText, rising }) {
  const key = ({ line }) => (isText ? line.fields[column]?.text : line.fields[column]?.value);
  return (one, other) => {
    const [a, b] = [key(one), key(other)];
    if (a === undefined || b === undefined) return (a === undefined) - (b === undefined);
    return (isText ? collator.compare(a, b) : a - b) * (rising ? 1 : -1);
  };
}

/** Depth first, with siblings in order. */
function visible({ roots }, order) {
  const found = [];
  const visit = (siblings) => {
    const kept = siblings.filter((node) => node.kept);
    for (const node of order ? kept.sort(comparison(order)) : kept) {
      found.push(node);
      if (node.open) visit(node.children);
    }
  };
  visit(roots);
  return found;
}
