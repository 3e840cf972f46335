// Sends a chosen file to Python. Jupyter drops a message of over 10 MB without a word, so a large photo is shrunk.
const LIMIT = 8e6;

async function shrunk(file) {
  const photo = await createImageBitmap(file);
  const scale = 1024 / Math.max(photo.width, photo.height);
  const page = new OffscreenCanvas(Math.ceil(photo.width * scale), Math.ceil(photo.height * scale));
  const pen = page.getContext("2d");
  pen.imageSmoothingQuality = "high";
  pen.drawImage(photo, 0, 0, page.width, page.height);
  return page.convertToBlob();
}

export default {
  render({ model, el }) {
    const button = el.appendChild(document.createElement("button"));
    const input = Object.assign(document.createElement("input"), { type: "file", accept: "image/*,.heic" });
    button.className = "jupyter-widgets jupyter-button widget-button";
    button.textContent = "Upload a photo";
    button.onclick = () => input.click();
    input.onchange = async () => {
      const [file] = input.files;
      input.value = ""; // so that the same file can come again
      if (!file) return;
      const small = file.size <= LIMIT ? file : await shrunk(file).catch(() => null);
      model.send({ name: file.name }, undefined, small ? [await small.arrayBuffer()] : []);
    };
  },
};
