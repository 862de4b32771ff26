// From 16-bit planes to what a canvas can draw.

const WHITE = 65535;

// One slice, halved `level` times. Drawing from a smaller copy is quicker, and does not alias.
export function reduced(image, slice, level) {
  const [, height, width] = image.shape;
  if (!level) return { width, height, pixels: image.pixels.subarray(slice * width * height) };
  return ((image.reduced ??= {})[`${slice} ${level}`] ??= halved(reduced(image, slice, level - 1)));
}

function halved({ width: stride, height: rows, pixels: from }) {
  const width = stride >> 1, height = rows >> 1, pixels = new Uint16Array(width * height);
  for (let y = 0, to = 0; y < height; y++) {
    for (let x = 0, at = 2 * y * stride; x < width; x++, at += 2) {
      pixels[to++] = (from[at] + from[at + 1] + from[at + stride] + from[at + stride + 1]) >> 2;
    }
  }
  return { width, height, pixels };
}

export function greys([low, high], { brightness, contrast, inverted }) {
  const span = (high - low || 1) / 2 ** contrast, start = (low + high - span) / 2 - brightness * (high - low) / 2;
  const table = new Uint32Array(WHITE + 1);
  for (let value = 0; value <= WHITE; value++) {
    const grey = Math.max(0, Math.min(255, Math.round((255 * (value - start)) / span)));
    table[value] = 0xff000000 | (0x010101 * (inverted ? 255 - grey : grey));
  }
  return table;
}

// Clear, through red, to yellow.
export const HEAT = Uint32Array.from({ length: WHITE + 1 }, (_, value) => {
  const share = value / WHITE;
  return ((130 * share) << 24) | ((230 * share * share) << 8) | 255;
});

export function painted({ width: stride, pixels }, [left, top, width, height], colours) {
  const data = new ImageData(width, height), out = new Uint32Array(data.data.buffer);
  for (let y = 0, to = 0; y < height; y++) {
    for (let at = (top + y) * stride + left, end = at + width; at < end; at++) out[to++] = colours[pixels[at]];
  }
  const canvas = new OffscreenCanvas(width, height);
  canvas.getContext("2d").putImageData(data, 0, 0);
  return canvas;
}
