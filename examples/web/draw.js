const SIDE = 28, BOX = 20; // MNIST's digits fit a box of 20 pixels, and their centre of mass is the picture's centre

const [pad, seen, digit, status] = ["pad", "seen", "digit", "status"].map((id) => document.getElementById(id));
const [pen, small] = [pad, seen].map((canvas) => canvas.getContext("2d", { willReadFrequently: true }));
Object.assign(pen, { strokeStyle: "#fff", lineWidth: 22, lineCap: "round" });
small.imageSmoothingQuality = "high";

let model, last;

/** How much ink each pixel has, row by row. */
function ink(context) {
  const { data } = context.getImageData(0, 0, context.canvas.width, context.canvas.height);
  return data.filter((_, i) => i % 4 === 3);
}

/** The drawing as MNIST would have it, or null if there is none. */
function picture() {
  let left = Infinity, right = 0, top = Infinity, bottom = 0, mass = 0, middleX = 0, middleY = 0;
  ink(pen).forEach((amount, i) => {
    if (!amount) return;
    const x = i % pad.width, y = Math.floor(i / pad.width);
    [left, right, top, bottom] = [Math.min(left, x), Math.max(right, x), Math.min(top, y), Math.max(bottom, y)];
    [mass, middleX, middleY] = [mass + amount, middleX + amount * x, middleY + amount * y];
  });
  small.clearRect(0, 0, SIDE, SIDE);
  if (!mass) return null;
  const scale = BOX / (1 + Math.max(right - left, bottom - top));
  const [x, y] = [middleX, middleY].map((sum) => SIDE / 2 - (scale * sum) / mass);
  small.drawImage(pad, x, y, pad.width * scale, pad.height * scale);
  return ink(small);
}

function predict() {
  const pixels = picture();
  digit.value = pixels && model ? model.Predict(pixels)[0] : "?";
}

function drawTo({ offsetX, offsetY }) {
  pen.beginPath();
  pen.moveTo(...(last ?? [offsetX, offsetY]));
  pen.lineTo(...(last = [offsetX, offsetY]));
  pen.stroke();
  predict();
}

pad.onpointerdown = (event) => {
  pad.setPointerCapture(event.pointerId);
  drawTo(event);
};
pad.onpointermove = (event) => last && drawTo(event);
pad.onpointerup = pad.onpointercancel = () => (last = null);
document.getElementById("clear").onclick = () => {
  pen.clearRect(0, 0, pad.width, pad.height);
  predict();
};

try {
  const { load } = await import("./model/mnist.mjs");
  model = (await load()).create();
  status.textContent = "A LeNet reads it as you draw, here in the page.";
  predict();
} catch (error) {
  status.textContent = `The model did not load. The top of index.html says how to build it. (${error.message})`;
}
