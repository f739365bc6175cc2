// Small copies of pictures.
// `layers` lie on each other, and have one size. `part` and `boxes` are left, top, right and bottom in their pixels.
export function drawFitted(canvas, layers, { part = [0, 0, layers[0].width, layers[0].height], boxes = [], colour } = {}) {
  const pen = canvas.getContext("2d");
  const [left, top, right, bottom] = part;
  const scale = Math.min(canvas.width / (right - left), canvas.height / (bottom - top));
  pen.reset();
  pen.translate(canvas.width / 2, canvas.height / 2);
  pen.scale(scale, scale);
  pen.translate(-(left + right) / 2, -(top + bottom) / 2);
  pen.imageSmoothingQuality = "high";
  for (const layer of layers) pen.drawImage(layer, 0, 0);
  Object.assign(pen, { strokeStyle: colour, lineWidth: 5 / scale });
  for (const [x, y, u, v] of boxes) pen.strokeRect(x, y, u - x, v - y);
}
