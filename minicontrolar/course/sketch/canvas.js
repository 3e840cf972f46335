// Shows the drawing that Python made, inks the stroke in progress, and sends it when the pen lifts.
export default {
  render({ model, el }) {
    const canvas = el.appendChild(document.createElement("canvas"));
    canvas.className = "minicontrolar-canvas";
    canvas.style.cssText = "cursor: crosshair; touch-action: none; margin: 2px; outline: 1px solid #999";
    canvas.tabIndex = 0; // it takes the keys, which JupyterLab would read as commands on the cells
    canvas.dataset.lmSuppressShortcuts = "true";
    const pen = canvas.getContext("2d");
    const background = new Image();
    let points = null;

    function preview() {
      const [[x0, y0], [x1, y1]] = [points[0], points.at(-1)];
      const { boxes } = model.get("pen");
      if (!boxes) return points;
      const held = boxes.findLast(([l, t, r, b]) => l <= x0 && x0 <= r && t <= y0 && y0 <= b);
      const [l, t, r, b] = held ? held.map((v, i) => v + (i % 2 ? y1 - y0 : x1 - x0)) : [x0, y0, x1, y1];
      return [[l, t], [r, t], [r, b], [l, b], [l, t]];
    }

    function paint() {
      if (!background.complete) return; // it has no size yet, and paints when it has
      [canvas.width, canvas.height] = [background.width, background.height];
      pen.drawImage(background, 0, 0);
      if (!points) return;
      pen.lineWidth = model.get("pen").width;
      pen.strokeStyle = model.get("pen").colour;
      pen.lineJoin = pen.lineCap = "round";
      for (const [x, y] of preview()) pen.lineTo(x * canvas.width, y * canvas.height);
      pen.stroke();
    }

    function add(event) {
      const frame = canvas.getBoundingClientRect();
      points.push([(event.clientX - frame.left) / frame.width, (event.clientY - frame.top) / frame.height]);
      paint();
    }

    canvas.onpointerdown = (event) => {
      if (event.button !== 0) return;
      canvas.focus({ preventScroll: true });
      canvas.setPointerCapture(event.pointerId);
      points = [];
      add(event);
    };
    canvas.onpointermove = (event) => points && add(event);
    canvas.onpointerup = canvas.onpointercancel = () => {
      if (points) model.send({ points });
      points = null;
    };
    background.onload = paint;
    const load = () => (background.src = model.get("source"));
    model.on("change:source", load);
    model.on("msg:custom", paint); // Python has answered, perhaps with the same drawing
    load();
  },
};
