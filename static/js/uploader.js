// Sends the upload form without leaving the page, so that a failure keeps what was chosen and pasted.
import { ChosenFiles } from "./chosen.js";
import { droppedFiles } from "./dropped.js";

// A textarea freezes on megabytes of text, so a long paste becomes a file.
const LONGEST_PASTE = 500_000;

function fileSize(bytes) {
  const power = Math.min(3, Math.floor(Math.log10(Math.max(bytes, 1)) / 3));
  return `${(bytes / 1000 ** power).toFixed(power ? 1 : 0)} ${["bytes", "kB", "MB", "GB"][power]}`;
}

/** fetch() cannot report an upload's progress. */
function post(url, body, onprogress) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open("POST", url);
    request.setRequestHeader("Accept", "application/json");
    request.responseType = "json";
    request.upload.onprogress = onprogress;
    request.onerror = () =>
      reject(new Error("The upload did not get through: the server is down, or the files are too large for it."));
    request.onload = () => {
      const { location, message } = request.response ?? {};
      if (location) resolve(location);
      else reject(new Error(message ?? `The server answered ${request.status} ${request.statusText}.`));
    };
    request.send(body);
  });
}

const isImage = ({ type }) => type.startsWith("image/");

class Uploader {
  chosen = new ChosenFiles();

  constructor(form) {
    this.form = form;
    this.part = (selector) => form.querySelector(selector);
  }

  async add(files) {
    const logs = files.filter(([path, file]) => !isImage(file) || path.includes("/"));
    this.complain(logs.length < files.length ? "Images are not read. Paste the text instead." : "");
    if (logs.length) this.part(".primary").focus();
    await this.chosen.add(logs);
    this.#list();
  }

  #list() {
    const names = this.chosen.files.map(({ path }) => path);
    const size = this.chosen.files.reduce((sum, { content }) => sum + content.size, 0);
    const more = names.length > 3 ? ` and ${names.length - 3} more` : "";
    this.part(".chosen span").textContent = `${names.slice(0, 3).join(", ")}${more} (${fileSize(size)})`;
    this.part(".chosen").hidden = !names.length;
  }

  clear() {
    this.chosen = new ChosenFiles();
    this.#list();
    this.part("[type=file]").focus();
  }

  complain(message) {
    this.part(".notice").textContent = message.charAt(0).toUpperCase() + message.slice(1);
    this.part(".notice").hidden = !message;
  }

  async send() {
    if (this.isBusy) return;
    this.complain("");
    this.setBusy(true);
    try {
      const body = new FormData(this.form);
      body.delete("files");
      for (const { path, content } of await this.chosen.toSend()) body.append("files", content, path);
      if (!body.has("files") && !body.get("text").trim()) throw new Error("Choose a file or paste a log first.");
      location.assign(await post(this.form.action, body, (event) => this.#showProgress(event)));
    } catch (error) {
      this.setBusy(false);
      this.complain(error.message);
    }
  }

  setBusy(busy) {
    this.isBusy = busy;
    // A disabled button would lose the keyboard's focus.
    this.part(".primary").ariaDisabled = busy;
    this.part(".sending").hidden = !busy;
  }

  #showProgress({ loaded, total }) {
    const sent = loaded === total;
    if (sent) this.part("progress").removeAttribute("value");
    else this.part("progress").value = loaded / total;
    this.part(".sending p").textContent = sent
      ? "Sent. Reading the logs"
      : `Sending ${fileSize(loaded)} of ${fileSize(total)}`;
  }
}

/** The whole window takes drops: a near miss would otherwise open the log in place of the page. */
function acceptDrops(uploader) {
  const highlight = (over) => uploader.part(".drop").classList.toggle("over", over);
  const hasFiles = (event) => event.dataTransfer.types.includes("Files");
  addEventListener("dragover", (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    highlight(true);
  });
  addEventListener("dragleave", () => highlight(false));
  addEventListener("drop", (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    highlight(false);
    uploader.form.closest("details")?.setAttribute("open", "");
    droppedFiles(event.dataTransfer).then(
      (files) => (files.length ? uploader.add(files) : uploader.complain("That folder has no files in it.")),
      (error) => uploader.complain(`What was dropped could not be read. ${error.message}`),
    );
  });
}

function acceptPastes(uploader) {
  const area = uploader.part("textarea");
  document.addEventListener("paste", (event) => {
    if (event.target.matches("input") || !area.checkVisibility()) return;
    const text = event.clipboardData.getData("text");
    // Programs put a picture of copied text beside it.
    const copied = [...event.clipboardData.files].filter((file) => !(text && isImage(file)));
    const files = text.length > LONGEST_PASTE ? [new File([text], "pasted.log")] : copied;
    if (event.target === area && !files.length) return;
    event.preventDefault();
    if (files.length) return uploader.add(files.map((file) => [file.name, file]));
    area.value += text;
    area.focus();
  });
}

export function enableUploader(form) {
  const uploader = new Uploader(form);
  for (const input of form.querySelectorAll("[type=file]")) {
    input.addEventListener("change", () => {
      uploader.add([...input.files].map((file) => [file.webkitRelativePath || file.name, file]));
      input.value = "";
    });
  }
  uploader.part(".chosen button").addEventListener("click", () => uploader.clear());
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    uploader.send();
  });
  addEventListener("pageshow", ({ persisted }) => persisted && uploader.setBusy(false));
  acceptDrops(uploader);
  acceptPastes(uploader);
}
