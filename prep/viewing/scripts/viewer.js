// What every page does: keys, forms and marks. On a sample's page, it also moves on without a flash of white.
import { CloudStage } from "./cloud.js";
import { PictureStage } from "./picture.js";
import { fetched, request, view } from "./view.js";

const KEYS = ["ArrowLeft", "ArrowRight", "Escape", ..."bcmnp+-0"];
const one = (selector) => document.querySelector(selector);
const isSample = (url) => new URL(url, location).pathname.endsWith("/sample");
let stages = [];
let visits = 0;
let waiting = null; // While a page loads, the keys that were pressed. They are meant for that page.
let marking = Promise.resolve(); // Marks are sent one at a time, so that they reach the list in their order.

function complain(error) {
  one("#alert").textContent = error.message;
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
  stages.forEach((stage) => stage.follow?.());
  stages.forEach((stage) => stage.draw());
  if (stages.length) one("#blend").value = stages[0].blend;
}

async function swap(url, isNew, visit) {
  const page = new DOMParser().parseFromString(await (await request(url)).text(), "text/html");
  if (!page.querySelector("main")) throw new Error("prep view has failed. Its terminal says why.");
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

async function go(url, isNew = true) {
  const visit = ++visits;
  waiting ??= [];
  await marking;
  const isSwap = isSample(url) && isSample(location);
  const keys = isSwap ? await swap(url, isNew, visit).then(() => waiting, complain) : location.assign(url);
  if (visit !== visits) return;
  waiting = null;
  keys?.forEach(press);
}

/** Acts on a key, or keeps it for the page that is loading. */
function press(key) {
  if (waiting) waiting.push(key);
  else if (key === "b" && stages.length) stages[0].blend = stages[0].blend ? 0 : 1;
  else [...document.querySelectorAll("[data-key]")].find((each) => each.dataset.key === key)?.click();
}

/** Puts the reason in the place of a small picture that could not be drawn. */
async function explain(image) {
  const reason = await request(image.src).then((response) => response.text(), (error) => error.message);
  image.replaceWith(Object.assign(document.createElement("span"), { className: "missing", textContent: reason }));
}

function submit(form) {
  const filled = [...new FormData(form)].filter(([, value]) => value);
  go(`${form.getAttribute("action")}?${new URLSearchParams(filled)}`);
}

async function mark(box, marked) {
  try {
    const response = await fetched(`${box.dataset.mark}&marked=${+marked}`, { method: "PUT", keepalive: true });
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
  if (link && !link.download && !(event.ctrlKey || event.metaKey || event.shiftKey || event.altKey)) {
    event.preventDefault();
    go(link.href);
  }
});

addEventListener("keydown", (event) => {
  const key = event.key === "=" ? "+" : event.key;
  const isTyping = event.target.type === "search" || (key.startsWith("Arrow") && event.target.type === "range");
  const isOurs = KEYS.includes(key) && (isSample(location) || !event.target.form);
  if (isTyping || !isOurs || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  // A key that is held down waits for each sample to appear, and marks only once.
  if (!(event.repeat && (waiting || key === "m"))) press(key);
});

addEventListener("popstate", () => {
  if (document.body.dataset.shown === location.search) return show(stages);
  go(location.href, false);
});

// A page from the browser's memory would show marks that have changed since.
addEventListener("pageshow", (event) => event.persisted && location.reload());
document.addEventListener("error", ({ target }) => explain(target), true);
[...document.images].filter((image) => image.complete && !image.naturalWidth).forEach(explain);
addEventListener("resize", redraw);
view.onChange = redraw;
loadStages(document).then(show, complain);
