// Makes elements. Text only ever becomes a text node.

function element(tag, attributes = {}, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== undefined && value !== '') made.setAttribute(name, value);
  }
  made.append(...children.flat().filter(Boolean));
  return made;
}

/** Places it across its parent, by fractions of that one's width. */
function placed(made, left, width) {
  made.style.left = `${100 * left}%`;
  if (width !== undefined) made.style.width = `${100 * width}%`;
  return made;
}

function clamp(value, low, high) {
  return Math.min(Math.max(value, low), high);
}

function button(text, action, attributes = {}) {
  const made = element('button', { type: 'button', ...attributes }, text);
  made.addEventListener('click', action);
  return made;
}

let switchCount = 0;

/** Radio buttons, which the keyboard and screen readers know. An option with `why` is disabled. */
function switcher(label, options, chosen, choose) {
  const name = `switch-${switchCount++}`;
  const labels = options.map(({ title, why }, index) => {
    const input = element('input', { type: 'radio', name });
    input.checked = index === chosen;
    input.disabled = Boolean(why);
    input.addEventListener('change', () => choose(index));
    return element('label', { title: why }, input, element('span', {}, title));
  });
  return element('div', { class: 'switch', role: 'radiogroup', 'aria-label': label }, labels);
}

/** Makes `target` the one stop that Tab has among the children of `holder`. */
function rove(holder, target) {
  holder.querySelector('[tabindex="0"]')?.setAttribute('tabindex', -1);
  target?.setAttribute('tabindex', 0);
}

/** Runs the action for the event's key, if there is one, and leaves shortcuts to the browser. */
function onKey(event, actions) {
  if (event.altKey || event.ctrlKey || event.metaKey || !Object.hasOwn(actions, event.key)) return;
  event.preventDefault();
  actions[event.key]();
}
