// A chart. The server draws it to the card's width, and an image can't run a script. The server also says where its
// marks lie, so that the one under the pointer can be named.

import { api, url } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { theme } from "../lib/theme.js";
import { skeleton } from "./notices.js";

const WIDTH_STEP = 20;
const [LEAST_WIDTH, MOST_WIDTH] = [200, 2000];
// The picture is scaled to its card. Past this ratio its text would be too large or too small, so it is drawn again.
const MOST_SCALE = 1.15;
const NEAR_PIXELS = 40;

function svg(tag, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

/** The topmost shape that holds the point, or else the nearest. */
function shapeAt(shapes, x, y) {
  let [nearest, least] = [null, NEAR_PIXELS];
  for (const shape of shapes) {
    const { left, right, top, bottom } = shape.getBoundingClientRect();
    const gap = Math.hypot(Math.max(left - x, 0, x - right), Math.max(top - y, 0, y - bottom));
    const isInside = !gap && shape.isPointInFill(new DOMPoint(x, y).matrixTransform(shape.getScreenCTM().inverse()));
    const distance = isInside ? 0 : gap + 1;
    if (distance <= least) [nearest, least] = [shape, distance];
  }
  return nearest;
}

/** Lays the marks over the picture in `frame`, unseen until the pointer is on one. */
function nameMarks(frame, { width, height, items }) {
  const labels = new Map(items.map((mark) => [svg("path", { d: mark.path, transform: mark.transform }), mark.label]));
  const layer = svg("svg", { viewBox: `0 0 ${width} ${height}`, "aria-hidden": true });
  const tip = h(".tip.card", { role: "tooltip", hidden: true });
  let current;
  const show = (shape) => {
    current?.classList.remove("current");
    (current = shape)?.classList.add("current");
    tip.hidden = !shape;
    tip.textContent = labels.get(shape)?.replaceAll("; ", "\n") ?? "";
  };
  const point = ({ clientX, clientY }) => {
    show(shapeAt(labels.keys(), clientX, clientY));
    const box = frame.getBoundingClientRect();
    tip.style.left = `${Math.max(0, Math.min(clientX - box.left + 12, box.width - tip.offsetWidth))}px`;
    tip.style.top = `${Math.max(0, clientY - box.top - tip.offsetHeight - 8)}px`;
  };
  frame.onpointermove = frame.onpointerdown = point;
  frame.onpointerleave = ({ pointerType }) => pointerType === "touch" || show(null);
  layer.append(...labels.keys());
  frame.append(layer, tip);
}

/** `address` is the artifact's, and `selected` its selector. `instead(message)` gives what to show if it can't be drawn. */
export function chart(title, address, selected, instead) {
  const element = h(".chart", skeleton());
  let drawn;

  async function draw(width) {
    const query = (drawn = { ...selected, theme: theme(), width });
    const image = h("img", { alt: `Chart: ${title}`, src: url(`${address}/chart`, query) });
    try {
      const [marks] = await Promise.all([api.get(`${address}/marks`, query), image.decode().catch(() => {})]);
      if (query !== drawn) return;
      const frame = h(".picture", image);
      // A chart of several views has a width of its own.
      frame.style.maxWidth = `${marks.width * MOST_SCALE ** 2}px`;
      nameMarks(frame, marks);
      fill(element, frame);
    } catch (error) {
      if (query === drawn) element.replaceWith(instead(error.message));
    }
  }

  new ResizeObserver(([{ contentRect }]) => {
    const room = Math.min(Math.max(Math.round(contentRect.width / WIDTH_STEP) * WIDTH_STEP, LEAST_WIDTH), MOST_WIDTH);
    if (contentRect.width && (!drawn || Math.max(room / drawn.width, drawn.width / room) > MOST_SCALE)) draw(room);
  }).observe(element);
  element.addEventListener("planloom:theme", () => drawn && draw(drawn.width));
  return element;
}

addEventListener("planloom:theme", () => {
  for (const element of document.querySelectorAll(".chart")) element.dispatchEvent(new Event("planloom:theme"));
});
