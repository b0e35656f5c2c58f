import { element } from "./dom.js";

/** A reload would wipe it. */
const isFillingIn = () =>
  Boolean(document.querySelector(".uploader textarea")?.value || document.querySelector(".chosen:not([hidden])"));

const pause = (milliseconds) => new Promise((resume) => setTimeout(resume, milliseconds));

/** Shows the analysis's progress, and reloads the page when it has ended. The server holds each request a while. */
export async function followAnalysis(box) {
  const stages = JSON.parse(box.dataset.stages);
  const [bar, caption] = box.children;
  for (;;) {
    const response = await fetch(box.dataset.status).catch(() => null);
    if (response?.status === 404) break;
    const answer = response?.ok && (await response.json().catch(() => null));
    if (!answer) {
      caption.textContent = "The server does not answer. Trying again.";
      await pause(3000);
      continue;
    }
    if (answer.status !== "pending") break;
    const { stage, fraction } = answer.progress;
    if (fraction) bar.value = fraction;
    caption.textContent = stages[stage] + (fraction ? `, ${Math.floor(fraction * 100)}%` : "");
    await pause(100);
  }
  if (!isFillingIn()) return location.reload();
  const link = element("a", { href: location.pathname, target: "_blank" }, "Open the report");
  box.replaceChildren(
    element("p", { role: "status" }, "The analysis has ended. ", link, ", or go on adding your log."),
  );
}
