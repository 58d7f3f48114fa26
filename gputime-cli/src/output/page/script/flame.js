// A flame graph of one kind of time, to zoom into.

const FLAME_HELP = 'Click a frame to zoom in. With the keyboard: the arrows, Enter, and Escape to zoom out.';

function frameWords({ name, figure, widened }) {
  const why = widened ? ' (drawn as wide as its callees, which add up to more)' : '';
  return (figure ? `${name}: ${figure}` : name) + why;
}

class FlameGraph {
  constructor(holder, flames, lists) {
    Object.assign(this, { flames, lists });
    this.graph = element('div', { class: 'graph', role: 'group', 'aria-description': FLAME_HELP });
    this.readout = element('p', { class: 'readout', 'aria-hidden': true }, FLAME_HELP);
    this.caption = element('span');
    this.reset = button('Reset zoom', () => this.zoom(this.root));
    this.detail = detailPanel();
    const options = flames.map(({ title, caption, frames }) => ({ title, why: frames.length ? undefined : caption }));
    const first = options.findIndex(({ why }) => !why);
    const which = switcher('Time', options, first, (index) => this.choose(index));
    const absent = options.filter(({ why }) => why).map(({ title, why }) => ` ${title} time is absent. ${why}`);
    const caption = element('p', { class: 'caption' }, this.caption, absent);
    holder.append(element('div', { class: 'controls' }, which, this.reset), this.graph, this.readout, caption, this.detail);

    const boxOf = (target) => this.boxes.find((box) => box.button === target.closest('button'));
    const read = (box) => (this.readout.textContent = box ? frameWords(box.node) : FLAME_HELP);
    this.graph.addEventListener('mouseover', ({ target }) => read(boxOf(target)));
    this.graph.addEventListener('mouseleave', () => read());
    this.graph.addEventListener('focusin', ({ target }) => {
      rove(this.graph, target);
      read(boxOf(target));
    });
    this.graph.addEventListener('keydown', (event) => this.press(event, boxOf(event.target)));
    this.choose(first);
  }

  choose(index) {
    const { title, caption, frames } = this.flames[index];
    this.graph.setAttribute('aria-label', `Flame graph of ${title} time`);
    this.caption.textContent = caption;
    this.readout.textContent = FLAME_HELP;
    this.root = linked(frames);
    this.draw(this.root);
  }

  zoom(node) {
    this.draw(node).focus();
  }

  /** Returns the button of `top`. */
  draw(top) {
    const pixels = this.graph.clientWidth;
    this.top = top;
    this.boxes = boxes(top, pixels);
    for (const box of this.boxes) {
      const { node, depth, left, width, isCaller } = box;
      const [words, text] = [frameWords(node), [element('b', {}, node.name), element('span', {}, node.figure)]];
      const attributes = { class: `frame ${node.tone}`, tabindex: -1, title: words, 'aria-label': words };
      box.button = placed(button(element('div', {}, text), () => this.zoom(node), attributes), left, width);
      box.button.classList.toggle('caller', Boolean(isCaller));
      box.button.style.setProperty('--depth', depth);
    }
    this.graph.style.setProperty('--depth', Math.max(...this.boxes.map((box) => box.depth)));
    this.graph.replaceChildren(...this.boxes.map((box) => box.button));
    this.reset.hidden = top === this.root;
    const list = this.lists.find(({ title }) => title === top.line?.[0]);
    showDetail(this.detail, list, list?.lines[top.line[1]]);
    const { button: stop } = this.boxes.find((box) => box.node === top);
    rove(this.graph, stop);
    return stop;
  }

  press(event, box) {
    const level = (depth) => this.boxes.filter((each) => each.depth === depth);
    const [peers, slack] = [level(box.depth), 1e-9];
    const isUnder = ({ left }) => left > box.left - slack && left < box.left + box.width - slack;
    const focus = (found) => found?.button.focus();
    onKey(event, {
      ArrowLeft: () => focus(peers[peers.indexOf(box) - 1]),
      ArrowRight: () => focus(peers[peers.indexOf(box) + 1]),
      ArrowUp: () => focus(level(box.depth - 1).findLast(({ left }) => left < box.left + slack)),
      ArrowDown: () => focus(level(box.depth + 1).find(isUnder)),
      Escape: () => this.zoom(this.top.parent ?? this.root),
    });
  }
}
