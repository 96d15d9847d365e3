// Shows one page of the module at a time. The address says which: #COMPUTATION/INSTRUCTION.
//
// page.cc writes the data. Instructions are numbered within their computation.
//   computation  {name, root, instructions, pages}
//   instruction  [name, summary, kind, text, op_name, stack, operands, control predecessors,
//                 callees, corners of insets], where summary, kind and op_name index `strings`
//   page        [drawing, number of boxes that are not stubs, the instruction of each box]
//   drawing      [width, height, boxes as [x, y, width, height], edges as [from, to, curve]]
//
// The module's text goes through textContent alone, never through markup.
"use strict";

const CHARACTER_WIDTH = 7;
const LINE_HEIGHT = 14;
const MOST_LISTED = 300;

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const computations = link(data);
const view = { x: 0, y: 0, scale: 1, page: null, selected: null, matches: new Set() };

// Turns the numbers in the data into references, and adds users and callers.
function link({ computations, drawings, strings, stacks }) {
  const lines = stacks.map((stack) => stack.map((line) => strings[line]));
  for (const computation of computations) {
    const all = [];
    computation.callers = [];
    for (const row of computation.instructions) {
      const [name, summary, kind, text, opName, stack, operands, after, callees, corners] = row;
      const instruction = {
        computation, name, text, corners, users: [],
        summary: strings[summary], kind: strings[kind], opName: strings[opName],
        stack: lines[stack],
        operands: operands.map((i) => all[i]),
        after: after.map((i) => all[i]),
        callees: callees.map((i) => computations[i]),
      };
      for (const operand of new Set(instruction.operands)) operand.users.push(instruction);
      for (const callee of instruction.callees) callee.callers.push(instruction);
      all.push(instruction);
    }
    computation.instructions = all;
    computation.root = all[computation.root];
    computation.pages = computation.pages.map(([drawing, own, boxes], number) => {
      const instructions = boxes.map((i) => all[i]);
      const page = { computation, number, own, instructions, drawing: drawings[drawing] };
      for (const instruction of instructions.slice(0, own)) instruction.page = page;
      return page;
    });
  }
  return computations;
}

function addressOf(item) {
  const names = item.computation ? [item.computation.name, item.name] : [item.name];
  return "#" + names.map(encodeURIComponent).join("/");
}

function html(parent, tag, text = "") {
  const element = parent.appendChild(document.createElement(tag));
  element.textContent = text;
  return element;
}

function svg(parent, tag, attributes) {
  const element = parent.appendChild(document.createElementNS(byId("graph").namespaceURI, tag));
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  return element;
}

// Drawing.

function drawLine(parent, text, width, line, className = "") {
  const most = Math.floor(width / CHARACTER_WIDTH);
  const label = svg(parent, "text", { x: width / 2, y: LINE_HEIGHT * line, class: className });
  label.textContent = text.length > most ? text.slice(0, most - 1) + "\u2026" : text;
}

function drawBox(parent, instruction, [x, y, width, height], isStub) {
  const classes = ["box", isStub ? "stub" : instruction.kind];
  if (instruction === instruction.computation.root) classes.push("root");
  if (instruction === view.selected) classes.push("selected");
  if (view.matches.has(instruction)) classes.push("match");
  const box = svg(parent, "g", { class: classes.join(" "), transform: `translate(${x} ${y})` });
  box.instruction = instruction;
  svg(box, "rect", { width, height, rx: 4 });
  const tip = [instruction.name, instruction.opName, instruction.stack[0]];
  svg(box, "title", {}).textContent = tip.filter(Boolean).join("\n");
  drawLine(box, instruction.name, width, 1, "name");
  if (isStub) return;
  drawLine(box, instruction.summary, width, 2);
  const { callees, corners } = instruction;
  if (callees.length === 0) return;
  // The last is a loop's body. The side panel links to all of them.
  const anchor = svg(box, "a", { href: addressOf(callees.at(-1)) });
  drawLine(anchor, callees.map((callee) => callee.name).join(", "), width, 3);
  for (let i = 0; 2 * i < corners.length; ++i) {
    const [page] = callees[i].pages;
    const [left, top] = corners.slice(2 * i);
    const inset = svg(box, "g", { transform: `translate(${left} ${top})` });
    const [w, h] = page.drawing;
    svg(inset, "rect", { class: "inset", x: -6, y: -6, width: w + 12, height: h + 12, rx: 3 });
    drawPage(inset, page);
  }
}

function drawPage(parent, { instructions, own, drawing: [, , boxes, edges] }) {
  for (const [from, to, curve] of edges) {
    const [source, user] = [instructions[from], instructions[to]];
    const classes = ["edge"];
    if (!user.operands.includes(source)) classes.push("control");
    else if (source.kind === "async" && /^\S*-(done|update) /.test(user.summary)) classes.push("pair");
    if (source === view.selected || user === view.selected) classes.push("selected");
    const d = `M${curve.slice(0, 2)}C${curve.slice(2)}`;
    svg(parent, "path", { class: classes.join(" "), d });
  }
  boxes.forEach((box, i) => drawBox(parent, instructions[i], box, i >= own));
}

function redraw() {
  byId("page").replaceChildren();
  drawPage(byId("page"), view.page);
}

// The camera.

function move(x, y, scale = view.scale) {
  Object.assign(view, { x, y, scale });
  byId("page").setAttribute("transform", `translate(${x} ${y}) scale(${scale})`);
}

function fit(leastScale = 0) {
  const [width, height] = view.page.drawing;
  const room = byId("graph").getBoundingClientRect();
  const whole = Math.min(1.2, room.width / (width + 32), room.height / (height + 32));
  const scale = Math.max(whole, leastScale);
  move((room.width - width * scale) / 2, Math.max(16, (room.height - height * scale) / 2), scale);
}

function bringIntoView(instruction) {
  const { instructions, drawing } = view.page;
  const [x, y, width] = drawing[2][instructions.indexOf(instruction)];
  const room = byId("graph").getBoundingClientRect();
  const [left, top] = [(x + width / 2) * view.scale, (y + LINE_HEIGHT) * view.scale];
  const isInside = (at, size) => at > 24 && at < size - 24;
  if (isInside(view.x + left, room.width) && isInside(view.y + top, room.height)) return;
  move(room.width / 2 - left, room.height / 2 - top);
}

// The side panels.

function fillList(list, items, describe) {
  for (const item of items.slice(0, MOST_LISTED)) {
    const row = html(list, "li", typeof item === "string" ? item : "");
    if (typeof item === "string") continue;
    html(row, "a", item.name).href = addressOf(item);
    html(row, "small", " " + describe(item));
  }
  if (items.length > MOST_LISTED) html(list, "li", `and ${items.length - MOST_LISTED} more`);
}

const summarize = (item) => item.summary ?? `${item.instructions.length} instructions`;
const locate = (item) => summarize(item) + (item.computation ? ` in ${item.computation.name}` : "");

function showDetails(computation, instruction) {
  const panel = byId("details");
  const section = (title, items, describe = summarize) => {
    if (items.length === 0) return;
    html(panel, "h3", title);
    fillList(html(panel, "ul"), items, describe);
  };
  panel.replaceChildren();
  html(panel, "h2", (instruction ?? computation).name);
  if (instruction) {
    html(panel, "pre", instruction.text);
    section("Operation", instruction.opName ? [instruction.opName] : []);
    section("Source, innermost first", instruction.stack);
    section("Calls", instruction.callees);
    section("Operands", instruction.operands);
    section("Control predecessors", instruction.after);
    section("Users", instruction.users);
  } else {
    html(panel, "small", summarize(computation));
    section("Root", [computation.root]);
    section("Calls", [...new Set(computation.instructions.flatMap((each) => each.callees))]);
  }
  section(`Callers of ${computation.name}`, computation.callers, locate);
}

// Lists what has every word of the query, exact names first. With no query, the computations.
function search() {
  const query = byId("search").value.trim().toLowerCase().replaceAll("%", "");
  const words = query.split(/\s+/).filter(Boolean);
  const has = (text) => words.every((word) => text.includes(word));
  const entry = computations[data.entry];
  const outermostFirst = [entry, ...computations.filter((each) => each !== entry).reverse()];
  const found = outermostFirst.filter((computation) => has(computation.name.toLowerCase()));
  for (const { instructions } of words.length ? outermostFirst : []) {
    for (const each of instructions) {
      each.key ??= [each.name, each.summary, each.opName, ...each.stack].join("\n").toLowerCase();
      if (has(each.key)) found.push(each);
    }
  }
  const isExact = (item) => item.name.toLowerCase() === query;
  view.matches = new Set(found);
  byId("count").textContent = `${found.length} ${words.length ? "found" : "computations"}`;
  byId("results").replaceChildren();
  fillList(byId("results"), found.sort((a, b) => isExact(b) - isExact(a)), locate);
}

// Navigation.

function follow() {
  const [outer, inner] = location.hash.slice(1).split("/");
  const named = (items, name) => items.find((item) => encodeURIComponent(item.name) === name);
  const computation = named(computations, outer) ?? computations[data.entry];
  view.selected = named(computation.instructions, inner);
  showDetails(computation, view.selected);
  // An instruction in an inset is selected where it stands.
  const isInset = [...document.querySelectorAll(".box .box")].some(
    (box) => box.instruction === view.selected);
  if (isInset) return redraw();

  const page = view.selected?.page ?? computation.pages[0];
  const isNew = page !== view.page;
  const count = computation.pages.length;
  view.page = page;
  byId("computation").textContent = computation.name;
  byId("pager").hidden = count === 1;
  byId("position").textContent = `page ${page.number + 1} of ${count}`;
  byId("previous").disabled = page.number === 0;
  byId("next").disabled = page.number === count - 1;
  redraw();
  if (isNew) fit(0.7);
  if (view.selected || isNew) bringIntoView(view.selected ?? topmost(page));
}

function topmost({ instructions, drawing: [, , boxes] }) {
  const tops = boxes.map(([, y]) => y);
  return instructions[tops.indexOf(Math.min(...tops))];
}

function turn(step) {
  const { computation, number } = view.page;
  location.hash = addressOf(computation.pages[number + step].instructions[0]);
}

function listen() {
  const graph = byId("graph");
  let dragged = 0;
  graph.onpointerdown = () => (dragged = 0);
  graph.onpointermove = ({ buttons, movementX, movementY }) => {
    if (buttons !== 1) return;
    dragged += Math.abs(movementX) + Math.abs(movementY);
    move(view.x + movementX, view.y + movementY);
  };
  graph.onclick = ({ target }) => {
    const box = target.closest(".box");
    if (box && dragged < 4 && !target.closest("a")) location.hash = addressOf(box.instruction);
  };
  graph.onwheel = (event) => {
    event.preventDefault();
    if (!event.ctrlKey && !event.metaKey) return move(view.x - event.deltaX, view.y - event.deltaY);
    const room = graph.getBoundingClientRect();
    const [x, y] = [event.clientX - room.left, event.clientY - room.top];
    const by = Math.exp(-Math.max(-25, Math.min(25, event.deltaY)) / 100);
    move(x + (view.x - x) * by, y + (view.y - y) * by, view.scale * by);
  };
  byId("fit").onclick = () => fit();
  byId("previous").onclick = () => turn(-1);
  byId("next").onclick = () => turn(1);
  byId("search").oninput = () => {
    search();
    redraw();
  };
  document.onkeydown = (event) => {
    if (event.target === byId("search")) {
      if (event.key === "Enter") byId("results").querySelector("a")?.click();
    } else if (event.key === "/") {
      event.preventDefault();
      byId("search").select();
    }
  };
  window.onhashchange = follow;
}

document.title = byId("module").textContent = data.name;
search();
follow();
listen();
