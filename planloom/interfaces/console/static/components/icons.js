// Line icons, each one path on a 24 by 24 grid. They decorate: whatever uses one also has words.

const RING = "M21 12a9 9 0 1 1-18 0 9 9 0 0 1 18 0";
const PATHS = {
  add: "M12 5v14M5 12h14",
  alert: "M12 4 2.5 20h19zM12 10v4m0 3v.1",
  ask: "M4 4h16v13H9l-5 4zM12 7.5v6m-3-3h6",
  catalog: "M4 6c0-4 16-4 16 0s-16 4-16 0v12c0 4 16 4 16 0V6M4 12c0 4 16 4 16 0",
  check: "m5 12.5 5 5L19 7",
  clock: `${RING}M12 7v5l3.5 2`,
  close: "m6 6 12 12M18 6 6 18",
  code: "m8 7-5 5 5 5m8-10 5 5-5 5",
  compare: "M4 8h15m-4-4 4 4-4 4m5 4H5m4-4-4 4 4 4",
  download: "M12 4v11m-4.5-4.5L12 15l4.5-4.5M5 20h14",
  edit: "m4 20 1-5L16 4l4 4L9 19zm9.5-13.5 4 4",
  first: "m17 6-6 6 6 6M7 6v12",
  info: `${RING}M12 11v5m0-8v.1`,
  last: "m7 6 6 6-6 6M17 6v12",
  leave: "M10 4H5v16h5m0-8h10m-4-4 4 4-4 4",
  moon: "M20 14.5A8.5 8.5 0 1 1 9.5 4 7.5 7.5 0 0 0 20 14.5",
  more: "M4 11.5h1v1H4zm7.5 0h1v1h-1zm7.5 0h1v1h-1z",
  next: "m9 6 6 6-6 6",
  notes: "M5 4h14v11l-5 5H5zm9 16v-5h5M9 8.5h6M9 12h3",
  pause: "M9 6v12m6-12v12",
  plans: "M6 3h12v18l-6-4.5L6 21z",
  play: "M7 5v14l12-7z",
  previous: "m15 6-6 6 6 6",
  replay: "M4 4v5h5M4.5 9A8 8 0 1 1 4 13.5",
  runs: `${RING}M10 8.5v7l5.5-3.5z`,
  send: "M12 19V5m-6 6 6-6 6 6",
  sun: "M16 12a4 4 0 1 1-8 0 4 4 0 0 1 8 0M12 2v2m0 16v2M2 12h2m16 0h2M5 5l1.4 1.4m11.2 11.2L19 19M5 19l1.4-1.4M17.6 6.4 19 5",
  table: "M4 5h16v14H4zm0 5h16M10 10v9",
  threads: "M4 4h16v13H9l-5 4zm4.5 4.5h7m-7 4h4",
  trash: "M4 7h16M9 7V4h6v3M6 7l1 13h10l1-13",
  upload: "M12 15V4M7.5 8.5 12 4l4.5 4.5M5 20h14",
};

export function icon(name, ...classes) {
  const [svg, path] = ["svg", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  svg.classList.add("icon", ...classes);
  svg.setAttribute("viewBox", "0 0 24 24");
  svg.setAttribute("aria-hidden", "true");
  path.setAttribute("d", PATHS[name]);
  svg.append(path);
  return svg;
}
