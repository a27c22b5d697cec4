// What every page does: keys, forms and marks. On a sample's page, it also moves on without a flash of white.
import { CloudStage } from "./cloud.js";
import { PictureStage } from "./picture.js";
import { view } from "./view.js";

const one = (selector) => document.querySelector(selector);
const isSample = (url) => new URL(url, location).pathname.endsWith("/sample");
let stages = [];
let visits = 0;

function complain(error) {
  const isOffline = error instanceof TypeError;
  one("#alert").textContent = isOffline ? "prep view does not answer. Is it, or its SSH tunnel, running?" : error.message;
}

/** Loads the pictures or points of a page's canvases, before the page is shown. */
function loadStages(page) {
  const load = (canvas) => {
    const facts = JSON.parse(canvas.dataset.stage);
    return new (facts.points ? CloudStage : PictureStage)(canvas, facts, complain).load();
  };
  return Promise.all([...page.querySelectorAll("canvas")].map(load));
}

function show(loaded) {
  stages.forEach((stage) => stage.stop());
  stages = loaded;
  view.read();
  stages.forEach((stage) => stage.start());
  redraw();
  document.body.dataset.shown = location.search;
}

function redraw() {
  stages.forEach((stage) => stage.draw());
  if (stages.length) one("#blend").value = stages[0].blend;
}

async function go(url, isNew = true) {
  if (!isSample(url) || !isSample(location)) return location.assign(url);
  const visit = ++visits;
  const page = new DOMParser().parseFromString(await (await fetch(url)).text(), "text/html");
  const main = document.adoptNode(page.querySelector("main"));
  const loaded = await loadStages(main);
  if (visit !== visits) return;
  const focused = document.activeElement.name;
  if (isNew) {
    view.save();
    history.pushState(null, "", url + location.hash);
  }
  document.title = page.title;
  one("main").replaceWith(main);
  if (focused) one(`select[name="${focused}"]`)?.focus();
  show(loaded);
}

function submit(form) {
  const filled = [...new FormData(form)].filter(([, value]) => value);
  go(`${form.getAttribute("action")}?${new URLSearchParams(filled)}`).catch(complain);
}

// One at a time, so that quick changes reach the list in their order.
let marking = Promise.resolve();

async function mark(box, marked) {
  try {
    const response = await fetch(`${box.dataset.mark}&marked=${+marked}`, { method: "PUT" });
    if (!response.ok) throw new Error(await response.text());
    one("#count").textContent = await response.text();
    one("#marks").hidden = one("#count").textContent === "0";
  } catch (error) {
    box.checked = !marked;
    complain(error);
  }
}

addEventListener("change", ({ target }) => {
  const marked = target.checked;
  if (target.dataset.mark) marking = marking.then(() => mark(target, marked));
  else if (target.id === "blend") return;
  else if (target.form && !("manual" in target.form.dataset)) submit(target.form);
});

addEventListener("submit", (event) => {
  event.preventDefault();
  submit(event.target);
});

addEventListener("input", ({ target }) => {
  if (target.id === "blend") stages[0].blend = +target.value;
});

// After a drag of the slider, the arrow keys step through the scene again.
addEventListener("pointerup", ({ target }) => target.id === "blend" && target.blur());

addEventListener("click", (event) => {
  const { target } = event;
  if (target.dataset.zoom) stages.at(-1)?.zoomBy(+target.dataset.zoom);
  const link = target.closest("a");
  if (link && isSample(link.href) && !(event.ctrlKey || event.metaKey || event.shiftKey || event.altKey)) {
    event.preventDefault();
    go(link.href).catch(complain);
  }
});

addEventListener("keydown", (event) => {
  const isArrow = event.key.startsWith("Arrow");
  const isTyping = event.target.type === "search" || (isArrow && event.target.type === "range");
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  const key = event.key === "=" ? "+" : event.key;
  const control = [...document.querySelectorAll("[data-key]")].find((each) => each.dataset.key === key);
  // A key that is held down waits for each sample to appear.
  if (control && !(event.repeat && (control.dataset.mark || control.dataset.used))) {
    if (control.href) control.dataset.used = true;
    control.click();
  } else if (key === "b" && stages.length) stages[0].blend = stages[0].blend ? 0 : 1;
  else if (!control && !(stages.length && ["ArrowLeft", "ArrowRight"].includes(key))) return;
  event.preventDefault();
});

addEventListener("popstate", () => {
  if (document.body.dataset.shown === location.search) return show(stages);
  go(location.href, false).catch(complain);
});

// A page from the browser's memory would show marks that have changed since.
addEventListener("pageshow", (event) => event.persisted && location.reload());
addEventListener("resize", redraw);
view.onChange = redraw;
loadStages(document).then(show, complain);
