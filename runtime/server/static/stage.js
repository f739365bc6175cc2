// Shows the scene that the page is in: the live picture, a frame being marked, or zones being drawn.
// A scene has active(), hint(), tool(), picture() for what lies on the canvas, and annotate() for the ink over it.
import { element, setText, whenChanged } from "./dom.js";
import { drawKeyPointer, setTool } from "./gestures.js";
import { clearInk } from "./ink.js";
import { afterUpdate } from "./state.js";
import { measureStage, scale, setPictureSize, toStage } from "./viewport.js";

const view = element("view");
const layer = document.createElement("canvas");
const scenes = [];
const ifChanged = whenChanged();

export const packColour = (colour, alpha) => new Uint32Array(new Uint8Array([...colour, alpha]).buffer)[0];

// `tint` fills an array of packed colours, one for each of the image's pixels.
function paint(image, tint) {
  view.width = layer.width = image.width;
  view.height = layer.height = image.height;
  const context = view.getContext("2d");
  context.drawImage(image, 0, 0);
  if (!tint) return;
  const colours = new ImageData(image.width, image.height);
  tint(new Uint32Array(colours.data.buffer));
  layer.getContext("2d").putImageData(colours, 0, 0);
  context.drawImage(layer, 0, 0);
}

// Of the scenes that are active, the one that was added last is shown.
export const addScene = (scene) => scenes.unshift(scene);

// After the other parts, whose updates may resize the stage.
afterUpdate(() => {
  const scene = scenes.find(({ active }) => active());
  const picture = scene.picture();
  setText(element("hint"), scene.hint());
  setTool(picture && scene.tool());
  clearInk(measureStage());
  view.hidden = !picture;
  if (!picture) return;
  const { image, width, height, tint, version } = picture;
  setPictureSize(width, height);
  ifChanged([image, ...version], () => paint(image, tint));
  const [left, top] = toStage([0, 0]);
  view.style.transform = `translate(${left}px, ${top}px) scale(${(scale() * width) / image.width})`;
  scene.annotate();
  drawKeyPointer();
});
