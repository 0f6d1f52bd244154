#pragma once

#include <string_view>

// The parts of a flame graph that are the same in every file.
namespace perfhook::profile::detail {

inline constexpr std::string_view flame_style = R"css(
svg { background: #fdfcfa }
text { font: 12px system-ui, "DejaVu Sans", sans-serif; fill: #59616c; white-space: pre }
#heading { font-size: 18px; font-weight: 600; fill: #1d232b }
#frames text, #details, #legend text { font: 11px ui-monospace, Menlo, "DejaVu Sans Mono", monospace }
#frames text { fill: #1d232b; pointer-events: none }
#frames g { cursor: pointer }
#frames g:hover rect { stroke: #1d232b; stroke-width: 1 }
#frames .caller { opacity: 0.55 }
#frames .match rect { fill: #d68bf0 }
#details { fill: #1d232b }
#reset { fill: #1f62b3; cursor: pointer; text-decoration: underline }
#search { box-sizing: border-box; width: 100%; height: 24px; padding: 0 8px;
  font: 12px system-ui, sans-serif; border: 1px solid #c3c8d0; border-radius: 4px; outline: none }
#search:focus { border-color: #1f62b3 }
)css";

// It draws the frames again from the whole tree, so that zooming in shows those that were too thin.
// Names only ever reach the page through textContent.
inline constexpr std::string_view flame_script = R"js(
'use strict';
const byId = id => document.getElementById(id);
const svg = byId('frames').ownerSVGElement;
const {layout, names, ratioName, ratios, columns} = JSON.parse(byId('tree').textContent);
const {depth, name, weight, samples, colour, gap} = columns;
const count = depth.length;

// Nodes come each before its callees, so a node's subtree is the run up to end[node].
const parent = new Int32Array(count), end = new Int32Array(count).fill(count);
const start = new Float64Array(count);
for (let i = 1, open = [0]; i < count; i++) {
  while (open.length > depth[i]) end[open.pop()] = i;
  parent[i] = open[open.length - 1];
  start[i] = start[i - 1] + gap[i];
  open.push(i);
}

let focus = 0, matching = null, height = layout.height;
const share = (part, whole) => (100 * part / whole).toFixed(2) + '%';

function describe(i) {
  const ratio = ratios[i] ? `, ${ratioName} ${ratios[i]}` : '';
  const unit = samples[i] === 1 ? 'sample' : 'samples';
  return `${names[name[i]]} (${samples[i]} ${unit}, ${share(weight[i], weight[0])}${ratio})`;
}

function add(owner, tag, attributes, text) {
  const element = owner.appendChild(document.createElementNS(svg.namespaceURI, tag));
  for (const key in attributes) element.setAttribute(key, attributes[key]);
  if (text) element.textContent = text;
  return element;
}

function fitted(text, width) {
  let room = Math.floor((width - 2 * layout.padding) / layout.character), kept = '';
  if (room < 3) return '';
  const characters = [...text], size = character => character < '\u1100' ? 1 : 2;
  if (characters.reduce((sum, character) => sum + size(character), 0) <= room) return text;
  for (const character of characters) {
    if ((room -= size(character)) < 1) break;
    kept += character;
  }
  return kept + '\u2026';
}

function draw() {
  const page = svg === document.documentElement ? svg : svg.parentElement;
  const width = Math.max(page.clientWidth || layout.width, 640);
  const span = width - 2 * layout.margin, scale = span / weight[focus];
  const frames = document.createDocumentFragment();
  let deepest = 0;
  const drawFrame = (i, left, size, role) => {
    const x = layout.margin + left, y = -(depth[i] + 1) * layout.row;
    const found = matching && matching[name[i]] ? ' match' : '';
    const frame = add(frames, 'g', {class: `c${colour[i]}${role}${found}`, 'data-node': i});
    add(frame, 'title', {}, describe(i));
    add(frame, 'rect', {x, y, width: size > 3 ? size - 0.6 : size, height: layout.row - 1, rx: 2});
    const label = fitted(names[name[i]], size);
    if (label) add(frame, 'text', {x: x + layout.padding, y: y + layout.baseline}, label);
    deepest = Math.max(deepest, depth[i]);
  };
  for (let i = focus; i > 0;) drawFrame(i = parent[i], 0, span, ' caller');
  for (let i = focus; i < end[focus];) {
    const size = weight[i] * scale;
    if (size >= layout.thinnest) drawFrame(i, (start[i] - start[focus]) * scale, size, '');
    i = size >= layout.thinnest ? i + 1 : end[i];
  }
  byId('frames').replaceChildren(frames);

  // The page only grows, and scrolls by as much, so that nothing moves under the pointer.
  const growth = Math.max(layout.header + (deepest + 1) * layout.row + layout.footer - height, 0);
  height += growth;
  svg.setAttribute('height', height);
  svg.setAttribute('viewBox', `0 0 ${width} ${height}`);
  byId('ground').setAttribute('transform', `translate(0 ${height - layout.footer})`);
  byId('controls').setAttribute('transform', `translate(${width - layout.margin} 0)`);
  byId('reset').style.display = focus ? '' : 'none';
  window.scrollBy(0, growth);

  let matched = 0;
  for (let i = focus; matching && i < end[focus];) {
    if (matching[name[i]]) matched += weight[i];
    i = matching[name[i]] ? end[i] : i + 1;
  }
  byId('matched').textContent =
      matching ? `${share(matched, weight[focus])} matched${focus ? ' in this view' : ''}` : '';
}

function zoom(node) {
  focus = node;
  draw();
}

// A name such as "operator()" or "[unknown]" is taken as it is, and anything else as a pattern.
function search(text) {
  const fold = /[A-Z]/.test(text) ? each => each : each => each.toLowerCase();
  matching = text ? names.map(each => fold(each).includes(text)) : null;
  if (matching && !matching.includes(true)) {
    try {
      const pattern = new RegExp(text);
      matching = names.map(each => pattern.test(fold(each)));
    } catch (unfinishedPattern) {
      matching.fill(false);
    }
  }
  draw();
}

if (weight[0] > 0) {
  const hint = 'Click a frame to zoom, / to search, Esc to go back.';
  const nodeOf = event => +event.target.closest('[data-node]').getAttribute('data-node');
  const box = byId('search'), details = byId('details');
  byId('frames').addEventListener('click', event => zoom(nodeOf(event)));
  byId('frames').addEventListener('mouseover', event => details.textContent = describe(nodeOf(event)));
  byId('frames').addEventListener('mouseout', () => details.textContent = hint);
  byId('reset').addEventListener('click', () => zoom(0));
  box.addEventListener('input', () => search(box.value));
  window.addEventListener('resize', draw);
  window.addEventListener('keydown', event => {
    const wantsSearch = event.key === '/' || (event.key === 'f' && (event.ctrlKey || event.metaKey));
    if (wantsSearch && event.target !== box) {
      event.preventDefault();
      box.focus();
    } else if (event.key === 'Escape') {
      if (box.value) search(box.value = ''); else zoom(0);
    }
  });
  details.textContent = hint;
  byId('controls').removeAttribute('display');
  svg.setAttribute('width', '100%');
  draw();
}
)js";

}  // namespace perfhook::profile::detail
