// A point cloud that turns about its middle. It is drawn here, so it needs no WebGL.
import { Stage, clamp, fetched, view } from "./view.js";

// A point is x, y and z as float32, the photo's colour, and its frame's number, plus CAMERA if it outlines one.
const BYTES = 16;
const CAMERA = 0x80;
const BACKGROUND = 0xff1c1814;
const DEFAULTS = { yaw: 25, pitch: 15, size: 1, right: 0, down: 0, tint: 0.25 };
const setting = (name) => view.values[name] ?? DEFAULTS[name];

export class CloudStage extends Stage {
  async load() {
    const buffer = await (await fetched(this.facts.points)).arrayBuffer();
    [this.places, this.bytes] = [new Float32Array(buffer), new Uint8Array(buffer)];
    return this;
  }

  get blend() {
    return clamp(setting("tint"), 0, 1);
  }

  set blend(tint) {
    view.set({ tint });
  }

  drag(right, down, isMoving) {
    const unit = this.canvas.clientHeight * setting("size");
    if (isMoving) view.set({ right: setting("right") + right / unit, down: setting("down") + down / unit });
    else view.set({ yaw: (setting("yaw") - right / 3) % 360, pitch: clamp(setting("pitch") + down / 3, -90, 90) });
  }

  zoomBy(factor) {
    if (factor) view.set({ size: clamp(setting("size") * factor, 0.02, 50) });
    else view.set({ yaw: undefined, pitch: undefined, size: undefined, right: undefined, down: undefined });
  }

  draw() {
    const context = this.resize(1);
    const { width, height } = this.canvas;
    const { centre, radius, colours } = this.facts;
    const { places, bytes, blend } = this;
    const image = context.createImageData(width, height);
    const pixels = new Uint32Array(image.data.buffer).fill(BACKGROUND);
    const nearest = new Float32Array(pixels.length).fill(Infinity);
    const [yaw, pitch] = [setting("yaw"), setting("pitch")].map((degrees) => (degrees * Math.PI) / 180);
    const [cosYaw, sinYaw, cosPitch, sinPitch] = [Math.cos(yaw), Math.sin(yaw), Math.cos(pitch), Math.sin(pitch)];
    const away = 4 * radius;
    const focal = 2 * height * setting("size");
    const [right, down] = [setting("right"), setting("down")].map((share) => share * height * setting("size"));
    const side = clamp(Math.round(1.5 * Math.sqrt(setting("size"))), 1, 4);
    for (let at = 0; at < bytes.length; at += BYTES) {
      const x = places[at / 4] - centre[0];
      const y = places[at / 4 + 1] - centre[1];
      const z = places[at / 4 + 2] - centre[2];
      const forward = z * cosYaw - x * sinYaw;
      const distance = forward * cosPitch + y * sinPitch + away;
      const column = Math.round(width / 2 + right + (focal * (x * cosYaw + z * sinYaw)) / distance);
      const row = Math.round(height / 2 + down + (focal * (y * cosPitch - forward * sinPitch)) / distance);
      if (!(distance > 0 && column >= 0 && row >= 0 && column <= width - side && row <= height - side)) continue;
      const tint = colours[bytes[at + 15] % CAMERA];
      const share = bytes[at + 15] >= CAMERA ? 1 : blend;
      let colour = 0xff000000;
      for (let channel = 0; channel < 3; channel++) {
        colour |= (bytes[at + 12 + channel] * (1 - share) + tint[channel] * share) << (8 * channel);
      }
      for (let n = 0; n < side * side; n++) {
        const pixel = (row + Math.floor(n / side)) * width + column + (n % side);
        if (distance < nearest[pixel]) {
          nearest[pixel] = distance;
          pixels[pixel] = colour;
        }
      }
    }
    context.putImageData(image, 0, 0);
  }
}
