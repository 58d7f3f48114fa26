// All that is known of one line: its distributions, its shapes and every figure.

/** The set of columns that no table shows. */
const MORE = 'More';
/** As a share of a histogram's width. */
const LABEL_WIDTH = 0.1;

function histogram({ title, ends, bars, width, figures }) {
  const tallest = Math.max(...bars.map(([, count]) => count));
  const plot = element('div', { class: 'plot', role: 'img', 'aria-label': `Histogram of ${title}` });
  for (const [start, count, words] of bars) {
    const bar = placed(element('i', { title: words }), start, width);
    bar.style.height = `${(100 * count) / tallest}%`;
    plot.append(bar);
  }
  // A label goes a level up where it would run into the one before it.
  const drawn = figures.filter(([, , at]) => at !== null).sort((a, b) => a[2] - b[2]);
  const lastOnLevel = [];
  for (const [name, , at] of drawn) {
    const left = clamp(at, 0, 1);
    const free = lastOnLevel.findIndex((last) => left - last > LABEL_WIDTH);
    const level = free < 0 ? lastOnLevel.length : free;
    lastOnLevel[level] = left;
    const label = element('span', {}, at > 1 ? `${name} →` : at < 0 ? `← ${name}` : name);
    label.style.translate = `${left < 0.02 ? 0 : left > 0.98 ? -100 : -50}%`;
    label.style.setProperty('--level', level);
    plot.append(placed(label, left));
    if (at === left) plot.append(placed(element('b'), left));
  }
  plot.style.setProperty('--levels', lastOnLevel.length);
  const [low, high] = ends.map((end) => element('span', {}, end));
  const axis = element('div', { class: 'axis' }, low, element('span', {}, 'log scale'), high);
  return element('figure', {}, element('figcaption', {}, title), plot, axis, facts(figures));
}

function facts(pairs, hints = []) {
  const fact = ([name, text], index) =>
    element('div', { title: hints[index] }, element('dt', {}, name), element('dd', {}, text));
  return element('dl', { class: 'facts' }, pairs.map(fact));
}

function shapeTable({ title, columns, lines }) {
  const kind = (index) => ({ class: lines[0].fields[index]?.kind });
  const head = element('tr', {}, columns.map(({ name }, index) => element('th', kind(index), name)));
  const cell = (field, index) => element('td', kind(index), field?.text ?? '–');
  const rows = lines.map((line) => element('tr', {}, line.fields.map(cell)));
  const table = element('table', {}, element('thead', {}, head), rows);
  const box = element('div', { class: 'scroll', tabindex: 0, role: 'group', 'aria-label': title }, table);
  return element('figure', {}, element('figcaption', {}, title), box);
}

/** Fills `panel`, or empties it if there is no line. */
function showDetail(panel, list, line) {
  panel.hidden = !line;
  if (!line) return panel.replaceChildren();
  const seen = new Set();
  const known = list.columns
    .map((column, index) => ({ ...column, field: line.fields[index] }))
    .filter(({ name, field }) => field?.text && !seen.has(name) && seen.add(name))
    .filter(({ field }) => field.text !== line.whole);
  const sets = [...new Set(known.map(({ set }) => set))];
  const figures = sets.sort((a, b) => (a === MORE) - (b === MORE)).map((set) => {
    const members = known.filter((each) => each.set === set);
    const pairs = members.map(({ name, field }) => [name, field.text]);
    const heading = element('h4', {}, set || 'Row');
    return element('div', { class: 'set' }, heading, facts(pairs, members.map(({ hint }) => hint)));
  });
  const charts = [...line.histograms.map(histogram), line.shapes && shapeTable(line.shapes)];
  const title = element('h3', {}, line.whole);
  const callers = [];
  for (let caller = list.lines[line.parent]; caller; caller = list.lines[caller.parent]) {
    callers.unshift(`${caller.fields[0].text} › `);
  }
  panel.replaceChildren(element('p', { class: 'caption' }, callers), title, element('div', { class: 'charts' }, charts), ...figures);
}

function detailPanel() {
  return element('div', { class: 'detail', role: 'region', 'aria-label': 'Selected row', hidden: true });
}
