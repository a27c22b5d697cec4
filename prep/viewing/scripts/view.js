// How a sample is looked at: zoom, blend and so on. It lives in the URL's fragment, and all canvases share it.

let timer;

export const view = {
  values: {},
  onChange() {},

  read() {
    const numbers = [...new URLSearchParams(location.hash.slice(1))].map(([name, text]) => [name, +text]);
    this.values = Object.fromEntries(numbers.filter(([, value]) => Number.isFinite(value)));
  },

  /** Changes some values. An undefined one goes back to its default. */
  set(changes) {
    Object.assign(this.values, changes);
    this.onChange();
    clearTimeout(timer);
    timer = setTimeout(() => this.save(), 150); // browsers limit how often the URL may change
  },

  save() {
    clearTimeout(timer);
    const held = Object.entries(this.values).filter(([, value]) => value !== undefined);
    const fragment = new URLSearchParams(held.map(([name, value]) => [name, +value.toFixed(3)])).toString();
    history.replaceState(null, "", location.pathname + location.search + (fragment && `#${fragment}`));
  },
};

export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

/**
 * A canvas that reacts to dragging, scrolling and pinching. `hover` is where the pointer is over it.
 * A subclass has load, draw, drag and zoomBy, and if it has a use for `hover`, follow.
 */
export class Stage {
  constructor(canvas, facts, complain) {
    Object.assign(this, { canvas, facts, complain });
  }

  start() {
    const pointers = new Map();
    const options = { signal: (this.listening = new AbortController()).signal, passive: false };
    const on = (type, handle) => this.canvas.addEventListener(type, handle, options);
    const place = (event) => {
      const box = this.canvas.getBoundingClientRect();
      return [event.clientX - box.left, event.clientY - box.top];
    };
    const gap = () => Math.hypot(...[...pointers.values()].reduce(([x, y], [u, v]) => [x - u, y - v]));
    on("pointerdown", (event) => {
      this.canvas.setPointerCapture(event.pointerId);
      pointers.set(event.pointerId, place(event));
    });
    for (const type of ["pointerover", "pointerdown", "pointermove"]) on(type, (event) => (this.hover = place(event)));
    for (const type of ["pointerover", "pointerdown"]) on(type, () => view.onChange());
    on("pointerleave", () => (this.hover = undefined));
    on("pointermove", (event) => {
      const [last, now] = [pointers.get(event.pointerId), place(event)];
      if (!last) return this.follow && view.onChange();
      const before = gap();
      pointers.set(event.pointerId, now);
      if (pointers.size === 2) this.zoomBy(gap() / before || 1, now);
      else this.drag(now[0] - last[0], now[1] - last[1], event.shiftKey);
    });
    for (const type of ["pointerup", "pointercancel"]) on(type, (event) => pointers.delete(event.pointerId));
    on("wheel", (event) => {
      event.preventDefault();
      this.zoomBy(2 ** (-clamp(event.deltaY * (event.deltaMode ? 33 : 1), -200, 200) / 200), place(event));
    });
  }

  stop() {
    this.listening.abort();
  }

  /** Gives the canvas one pixel for each of the screen's, or for each of the page's. */
  resize(density) {
    const [width, height] = [this.canvas.clientWidth, this.canvas.clientHeight].map((n) => Math.round(n * density) || 1);
    if (this.canvas.width !== width || this.canvas.height !== height) Object.assign(this.canvas, { width, height });
    return this.canvas.getContext("2d");
  }
}

export const request = (url, options) =>
  fetch(url, options).catch(() => Promise.reject(new Error("prep view does not answer. Is it, or its tunnel, running?")));

/** The answer to a request, or else an error with the server's message. */
export async function fetched(url, options) {
  const response = await request(url, options);
  if (!response.ok) throw new Error(await response.text());
  return response;
}
