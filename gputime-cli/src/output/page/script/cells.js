// The cells of a table, and the bars in them.

function shiftBar({ to, noise, threshold }) {
  const at = (value) => (clamp(value, -1, 1) + 1) / 2;
  const span = (kind, a, b) =>
    placed(element('i', { class: kind }), at(Math.min(a, b)), Math.abs(at(a) - at(b)));
  const bar = span(to > 1 ? 'bar beyond' : 'bar', 0, to);
  const parts = [span('threshold', -threshold, threshold), bar, span('zero', 0, 0)];
  if (noise && noise[0] < 1) parts.push(span(noise[1] > 1 ? 'noise beyond' : 'noise', ...noise));
  return element('div', { 'aria-hidden': true }, parts);
}

function tableCell(field, kind) {
  if (!field) return element('td', { class: `${kind ?? ''} none` }, kind === 'flag' ? '' : '–');
  if (field.shift) return element('td', { class: kind }, shiftBar(field.shift));
  const title = kind === 'name' ? field.text : undefined;
  const cell = element('td', { class: kind, title }, element('span', {}, field.text));
  if (kind === 'share') cell.style.setProperty('--share', clamp(field.value, 0, 1));
  return cell;
}
