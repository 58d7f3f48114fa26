// A table of one list at a time, to sort, search, fold and select from.

/** A browser takes seconds to lay out thousands of rows, so only a run of them is drawn, which grows. */
const ROWS_AT_ONCE = 100;
const TEXT_KINDS = ['name', 'word', 'flag', 'verdict'];

class Table {
  constructor(holder, lists) {
    this.forests = lists.map(forest);
    this.query = element('input', { type: 'search', placeholder: 'Search', 'aria-label': 'Search' });
    this.sets = element('div');
    this.head = element('tr');
    this.body = element('tbody');
    this.grid = element('table', {}, element('thead', {}, this.head), this.body);
    this.box = element('div', { class: 'scroll' }, this.grid);
    this.status = element('span', { role: 'status' });
    this.folder = button('', () => this.foldAll());
    this.detail = detailPanel();
    const which = lists.length > 1 && switcher('List', lists, 0, (index) => this.choose(index));
    const controls = element('div', { class: 'controls' }, which, this.sets, this.folder, this.query);
    const help = element('span', {}, 'Click a row, or use the arrows and Enter, for its details.');
    holder.append(controls, this.box, element('p', { class: 'caption' }, this.status, ' ', help), this.detail);

    this.query.addEventListener('input', () => this.find());
    this.box.addEventListener('scroll', () => {
      const { scrollTop, clientHeight, scrollHeight } = this.box;
      if (scrollTop + 2 * clientHeight > scrollHeight) this.growDown();
      if (scrollTop < clientHeight) this.growUp();
    });
    this.body.addEventListener('focusin', ({ target }) => rove(this.body, target));
    this.body.addEventListener('keydown', (event) => this.press(event));
    this.body.addEventListener('click', ({ target }) => {
      const node = this.shown[this.first + target.closest('tr')?.sectionRowIndex];
      if (node && target.matches('.twist') && node.children.length) this.fold(node, !node.open);
      else if (node) this.select(node === this.selected ? undefined : node);
    });
    this.choose(0);
  }

  choose(index) {
    this.forest = this.forests[index];
    const { list, nodes } = this.forest;
    this.isTree = nodes.some((node) => node.parent);
    this.samples = list.columns.map((_, at) => list.lines.find((line) => line.fields[at]).fields[at]);
    this.order = this.selected = undefined;
    showDetail(this.detail);
    this.grid.setAttribute('role', this.isTree ? 'treegrid' : 'grid');
    this.grid.setAttribute('aria-label', list.title);
    this.folder.hidden = !this.isTree;

    const sets = [...new Set(list.columns.map(({ set }) => set))].filter((set) => set && set !== MORE);
    if (!sets.includes(this.set)) this.set = sets[0];
    const chooseSet = (chosen) => {
      this.set = sets[chosen];
      this.drawHead();
      this.draw();
    };
    const options = sets.map((title) => ({ title }));
    this.sets.replaceChildren(switcher('Columns', options, sets.indexOf(this.set), chooseSet));
    this.sets.hidden = sets.length < 2;
    this.drawHead();
    this.find();
  }

  drawHead() {
    const all = this.forest.list.columns;
    this.columns = [...all.keys()].filter((index) => ['', this.set].includes(all[index].set));
    const heading = (index) => {
      const [{ name, hint }, { kind, shift }] = [all[index], this.samples[index]];
      const label = shift ? [shift.ends[0], name, shift.ends[1]] : [name];
      const text = label.map((each) => element('span', {}, each));
      return element('th', { class: kind }, button(text, () => this.sort(index), { title: hint }));
    };
    this.head.replaceChildren(...this.columns.map(heading));
  }

  sort(column) {
    const isText = TEXT_KINDS.includes(this.samples[column].kind);
    this.order = { column, isText, rising: this.order?.column === column ? !this.order.rising : isText };
    this.draw(0);
  }

  find() {
    const [found, all] = [search(this.forest, this.query.value), this.forest.nodes.length];
    const rows = all === 1 ? '1 row' : `${all} rows`;
    this.status.textContent = this.query.value.trim() ? `Found in ${found} of ${rows}.` : `${rows}.`;
    this.draw(0);
  }

  /** From the row at `start`, or else as it is scrolled now. */
  draw(start) {
    this.columns.forEach((column, index) => {
      const way = this.order?.rising ? 'ascending' : 'descending';
      this.head.cells[index].ariaSort = this.order?.column === column ? way : null;
    });
    this.shown = visible(this.forest, this.order);
    this.grid.ariaRowCount = this.shown.length + 1;
    this.folder.textContent = this.isAllOpen() ? 'Collapse all' : 'Expand all';
    if (start !== undefined) this.drawRun(start, ROWS_AT_ONCE, 0);
    else this.drawRun(this.first, Math.max(this.body.rows.length, ROWS_AT_ONCE), this.box.scrollTop);
  }

  drawRun(first, count, scrollTop) {
    this.first = Math.max(0, Math.min(first, this.shown.length - ROWS_AT_ONCE));
    this.body.replaceChildren(...this.rows(this.first, this.first + count));
    this.box.scrollTop = scrollTop;
    rove(this.body, this.body.rows[0]);
  }

  growDown() {
    const end = this.first + this.body.rows.length;
    this.body.append(...this.rows(end, end + ROWS_AT_ONCE));
  }

  growUp() {
    const [end, height] = [this.first, this.box.scrollHeight];
    this.first = Math.max(0, end - ROWS_AT_ONCE);
    this.body.prepend(...this.rows(this.first, end));
    if (end > 0) this.box.scrollTop += this.box.scrollHeight - height;
  }

  rows(start, end) {
    return this.shown.slice(start, end).map((node, offset) => this.row(node, start + offset));
  }

  rowAt(index) {
    return this.body.rows[index - this.first];
  }

  row(node, index) {
    const cells = this.columns.map((at) => tableCell(node.line.fields[at], this.samples[at].kind));
    const row = element('tr', { tabindex: -1, class: node.line.tone, 'aria-rowindex': index + 2 }, cells);
    row.ariaSelected = node === this.selected;
    row.classList.toggle('context', !node.matches);
    if (this.isTree) {
      row.ariaLevel = node.depth + 1;
      if (node.children.length) row.ariaExpanded = node.open;
      cells[0].style.setProperty('--depth', node.depth);
      cells[0].prepend(element('i', { class: 'twist', 'aria-hidden': true }));
    }
    return row;
  }

  focus(index) {
    const within = clamp(index, 0, this.shown.length - 1);
    if (!this.rowAt(within)) this.drawRun(within - ROWS_AT_ONCE / 2, ROWS_AT_ONCE, 0);
    this.rowAt(within).focus();
  }

  isAllOpen() {
    return this.forest.nodes.every((node) => node.open || !node.children.length);
  }

  foldAll() {
    const open = !this.isAllOpen();
    for (const node of this.forest.nodes) node.open = open;
    this.draw();
  }

  fold(node, open) {
    node.open = open;
    this.draw();
    this.focus(this.shown.indexOf(node));
  }

  select(node) {
    this.selected = node;
    const chosen = this.rowAt(this.shown.indexOf(node));
    for (const row of this.body.rows) row.ariaSelected = row === chosen;
    showDetail(this.detail, this.forest.list, node?.line);
    // Show as much of it as leaves the row in sight.
    if (node) {
      const row = chosen.getBoundingClientRect();
      const below = this.detail.getBoundingClientRect().bottom - innerHeight + row.height;
      scrollBy(0, Math.max(0, Math.min(below, row.top - 2 * row.height)));
    }
  }

  press(event) {
    const index = this.first + event.target.sectionRowIndex;
    const node = this.shown[index];
    const hasChildren = node.children.length > 0;
    const toggle = () => this.select(node === this.selected ? undefined : node);
    const inTree = {
      ArrowRight: () => hasChildren && (node.open ? this.focus(index + 1) : this.fold(node, true)),
      ArrowLeft: () => {
        if (hasChildren && node.open) this.fold(node, false);
        else if (node.parent) this.focus(this.shown.indexOf(node.parent));
      },
    };
    onKey(event, {
      ArrowDown: () => this.focus(index + 1),
      ArrowUp: () => this.focus(index - 1),
      PageDown: () => this.focus(index + 10),
      PageUp: () => this.focus(index - 10),
      Home: () => this.focus(0),
      End: () => this.focus(Infinity),
      Enter: toggle,
      ' ': toggle,
      Escape: () => this.select(undefined),
      ...(this.isTree && inTree),
    });
  }
}
