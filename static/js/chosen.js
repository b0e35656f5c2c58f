// The files that are to be sent. A browser refuses to read one that has changed since it was chosen, as logs do.

const MOST_COPIED_BYTES = 500_000_000;

const isReadable = (blob) =>
  blob
    .slice(0, 1)
    .arrayBuffer()
    .then(
      () => true,
      () => false,
    );

/** Every node's log may be called stderr.log, so none is dropped for its name: the server tells the copies. */
export class ChosenFiles {
  files = [];
  #copied = 0;
  #adding = Promise.resolve();

  add(given) {
    return (this.#adding = this.#adding.then(() => this.#add(given)));
  }

  async #add(given) {
    const paths = new Set(given.map(([path]) => path));
    const isOutdated = async ({ path, file }) => paths.has(path) && !(await isReadable(file));
    const [outdated, added] = await Promise.all([
      Promise.all(this.files.map(isOutdated)),
      Promise.all(given.map(async ([path, file]) => ({ path, file, content: await this.#asItStands(file) }))),
    ]);
    this.files = [...this.files.filter((_, at) => !outdated[at]), ...added];
  }

  async #asItStands(file) {
    if (this.#copied + file.size > MOST_COPIED_BYTES) return file;
    this.#copied += file.size;
    return new Response(file.stream()).blob().catch(() => file);
  }

  async toSend() {
    await this.#adding;
    for (const { path, file, content } of this.files) {
      if (content === file && file.size && !(await isReadable(file)))
        throw new Error(`The file ${path} has changed since it was chosen. Choose it again, or send a copy of it.`);
    }
    return this.files;
  }
}
