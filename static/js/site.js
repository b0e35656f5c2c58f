// What every served page needs.
import { enableCopying } from "./copy.js";
import { followAnalysis } from "./pending.js";
import { enableUploader } from "./uploader.js";

enableCopying();
document.querySelectorAll(".uploader").forEach(enableUploader);
document.querySelectorAll(".pending").forEach(followAnalysis);

for (const menu of document.querySelectorAll(".menu")) {
  document.addEventListener("click", ({ target }) => target.closest(".menu summary") || (menu.open = false));
  menu.addEventListener(
    "focusout",
    ({ relatedTarget }) => relatedTarget && (menu.open &&= menu.contains(relatedTarget)),
  );
  menu.addEventListener("keydown", ({ key }) => {
    if (key !== "Escape") return;
    menu.open = false;
    menu.firstElementChild.focus();
  });
}
