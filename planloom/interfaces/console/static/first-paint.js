// Not a module: it must run before the first paint, or a chosen theme would flash the system's.
if (localStorage.getItem("planloom.theme"))
  document.documentElement.dataset.theme = localStorage.getItem("planloom.theme");
