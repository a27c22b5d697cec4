// A sample's photo and one field, blended. In the view, x and y are the centre, and zoom is the size of one pixel.
import { Stage, clamp, fetched, view } from "./view.js";

const MOST_ZOOM = 128;
const bitmap = async (url) => createImageBitmap(await (await fetched(url)).blob());
const showing = new Set();
const layer = new OffscreenCanvas(1, 1);
let pointer; // where it was last on a picture, as shares of its width and height

export class PictureStage extends Stage {
  tiles = new Map();

  async load() {
    this.pictures = await Promise.all(this.facts.pictures.map(bitmap));
    return this;
  }

  start() {
    super.start();
    showing.add(this);
    this.ask();
  }

  stop() {
    super.stop();
    showing.delete(this);
  }

  get blend() {
    return clamp(view.values.blend ?? 0.7, 0, 1);
  }

  set blend(blend) {
    view.set({ blend });
  }

  /** The view counts in the pixels of the last picture, and a picture beside it may have another size. */
  get factor() {
    return this.facts.width / [...showing].at(-1).facts.width;
  }

  /** The size of a pixel on the page, and the page's position of the picture's corner. */
  get placement() {
    const [{ width, height }, { clientWidth, clientHeight }] = [this.facts, this.canvas];
    const fit = Math.min(clientWidth / width, clientHeight / height);
    const zoom = Math.max(fit, Math.min((view.values.zoom ?? 0) / this.factor, MOST_ZOOM));
    const corner = (centre, length, room) =>
      length * zoom <= room ? (room - length * zoom) / 2 : clamp(room / 2 - centre * zoom, room - length * zoom, 0);
    const [x, y] = [view.values.x * this.factor || width / 2, view.values.y * this.factor || height / 2];
    return { fit, zoom, left: corner(x, width, clientWidth), top: corner(y, height, clientHeight) };
  }

  place(zoom, left, top) {
    const [x, y] = [this.canvas.clientWidth / 2 - left, this.canvas.clientHeight / 2 - top].map((n) => n / zoom);
    view.set({ zoom: zoom * this.factor, x: x / this.factor, y: y / this.factor });
  }

  drag(right, down) {
    const { zoom, left, top } = this.placement;
    if (view.values.zoom) this.place(zoom, left + right, top + down);
  }

  zoomBy(factor, [x, y] = [this.canvas.clientWidth / 2, this.canvas.clientHeight / 2]) {
    const { fit, zoom, left, top } = this.placement;
    const next = Math.min(zoom * factor, MOST_ZOOM);
    if (next <= fit) view.set({ zoom: undefined, x: undefined, y: undefined });
    else this.place(next, x - ((x - left) * next) / zoom, y - ((y - top) * next) / zoom);
  }

  /** Finds the place under the pointer again, which a zoom changes as much as a move does. */
  follow() {
    if (!this.hover) return;
    const [{ zoom, left, top }, [x, y]] = [this.placement, this.hover];
    const shares = [(x - left) / zoom / this.facts.width, (y - top) / zoom / this.facts.height];
    pointer = shares.every((share) => share >= 0 && share < 1) ? shares : undefined;
    showing.forEach((stage) => stage.ask());
  }

  get pixel() {
    return pointer && [Math.floor(pointer[0] * this.facts.width), Math.floor(pointer[1] * this.facts.height)];
  }

  /** Fetches the values under the pointer. One request is under way at a time, and the last one is for its last place. */
  async ask() {
    const [output, pixel] = [this.canvas.parentNode.querySelector("output"), this.pixel];
    if (this.isAsking || (this.asked && this.asked === `${pixel}`)) return;
    this.asked = `${pixel}`;
    if (!pixel) return void (output.value = "Point at a pixel to see its values.");
    this.isAsking = true;
    try {
      output.value = await (await fetched(`${this.facts.pixel}&x=${pixel[0]}&y=${pixel[1]}`)).text();
    } catch (error) {
      output.value = error.message;
    }
    this.isAsking = false;
    if (showing.has(this)) this.ask();
  }

  /** Draws the tiles of a large sample's own pixels that are in sight, and says whether all have arrived. */
  drawTiles(context, url, { zoom, left, top }) {
    const { tile, width, height } = this.facts;
    const inSight = (corner, room, length) => {
      const [first, last] = [-corner, room - corner].map((n) => Math.floor(clamp(n / zoom, 0, length - 1) / tile));
      return Array.from({ length: last - first + 1 }, (_, n) => first + n);
    };
    let isWhole = true;
    for (const row of inSight(top, this.canvas.clientHeight, height)) {
      for (const column of inSight(left, this.canvas.clientWidth, width)) {
        const address = `${url}&row=${row}&column=${column}`;
        if (!this.tiles.has(address)) {
          this.tiles.set(address, null);
          bitmap(address).then((image) => this.tiles.set(address, image) && showing.has(this) && this.draw(), this.complain);
        }
        if (this.tiles.get(address)) context.drawImage(this.tiles.get(address), column * tile, row * tile);
        else isWhole = false;
      }
    }
    return isWhole;
  }

  draw() {
    const context = this.resize(devicePixelRatio);
    const { zoom, left, top } = this.placement;
    const { width, height, tile } = this.facts;
    const transform = new DOMMatrix([zoom, 0, 0, zoom, left, top].map((n) => n * devicePixelRatio));
    let isReduced = tile > 0 && zoom < 1;
    context.reset();
    this.pictures.forEach((picture, number) => {
      const own = Object.assign(layer, { width: this.canvas.width, height: this.canvas.height }).getContext("2d");
      own.setTransform(transform);
      own.imageSmoothingEnabled = tile > 0 || zoom * devicePixelRatio < 2;
      own.drawImage(picture, 0, 0, width, height);
      own.imageSmoothingEnabled = false;
      if (tile && zoom >= 1 && !this.drawTiles(own, this.facts.pictures[number], this.placement)) isReduced = true;
      context.globalAlpha = number ? this.blend : 1;
      context.drawImage(layer, 0, 0);
    });
    if (this.pixel && zoom >= 8) {
      Object.assign(context, { globalAlpha: 1, strokeStyle: "#fff", lineWidth: 1.5 / zoom });
      context.setTransform(transform);
      context.strokeRect(...this.pixel, 1, 1);
    }
    const note = isReduced ? (zoom < 1 ? ", reduced: zoom in for its own pixels" : ", loading its own pixels") : "";
    this.canvas.parentNode.querySelector(".zoom").textContent = `${width} x ${height} at ${Math.round(100 * zoom)}%${note}`;
  }
}
