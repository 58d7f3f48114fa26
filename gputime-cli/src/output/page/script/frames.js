// Where the frames of a flame graph go.

const NARROWEST_PIXELS = 4;
/** Narrower frames are drawn in bundles of about this share of the view, to zoom into. */
const BUNDLE = 0.125;

/** Links the frames to their children, widest first, and returns the root. */
function linked(frames) {
  const nodes = frames.map((frame) => ({ ...frame, children: [] }));
  nodes.forEach((node, index) => {
    node.parent = index > 0 ? nodes[node.parent] : undefined;
    if (node.weight > 0) node.parent?.children.push(node);
  });
  for (const node of nodes) node.children.sort((a, b) => b.weight - a.weight);
  return nodes[0];
}

/** The children of `parent`, with those under the weight `least` in bundles. */
function bundled(parent, least, most) {
  const all = [];
  for (const child of parent.children) {
    const last = all.at(-1);
    if (child.weight >= least) {
      all.push(child);
    } else if (last?.tone === 'bundle' && last.weight < most) {
      last.children.push(child);
      last.weight += child.weight;
    } else {
      all.push({ tone: 'bundle', parent, figure: '', weight: child.weight, children: [child] });
    }
  }
  return all.map((node) => {
    if (node.tone !== 'bundle') return node;
    return node.children.length > 1 ? { ...node, name: `${node.children.length} narrow frames` } : node.children[0];
  });
}

/** The boxes to draw when `top` fills the view, with its callers above it. */
function boxes(top, pixels) {
  const callers = [];
  for (let node = top.parent; node; node = node.parent) callers.unshift(node);
  const all = callers.map((node, depth) => ({ node, depth, left: 0, width: 1, isCaller: true }));
  const least = (top.weight * NARROWEST_PIXELS) / Math.max(pixels, 100);
  const visit = (node, depth, left) => {
    all.push({ node, depth, left, width: node.weight / top.weight });
    if (node !== top && (node.tone === 'bundle' || node.weight < least)) return;
    for (const child of bundled(node, least, top.weight * BUNDLE)) {
      visit(child, depth + 1, left);
      left += child.weight / top.weight;
    }
  };
  visit(top, callers.length, 0);
  return all;
}
