// Drag-and-drop uploads, and synchronisation of the mapping form with its preview.
"use strict";

for (const form of document.querySelectorAll("form[data-upload]")) {
  const dropzone = form.querySelector(".dropzone");
  const input = dropzone.querySelector("input");
  const button = form.querySelector("button");
  const buttonLabel = button.textContent;
  // Listen on the document: a file dropped outside the dropzone would otherwise open in the browser.
  document.addEventListener("dragover", (event) => {
    event.preventDefault();
    dropzone.classList.add("drag-over");
  });
  document.addEventListener("dragleave", () => dropzone.classList.remove("drag-over"));
  document.addEventListener("drop", (event) => {
    event.preventDefault();
    dropzone.classList.remove("drag-over");
    if (!event.dataTransfer.files.length) return;
    input.files = event.dataTransfer.files;
    if ("uploadOnDrop" in form.dataset) form.requestSubmit();
  });
  form.addEventListener("submit", () => Object.assign(button, { disabled: true, textContent: "Uploading…" }));
  addEventListener("pageshow", () => Object.assign(button, { disabled: false, textContent: buttonLabel }));
}

for (const form of document.querySelectorAll("form[data-mapping]")) {
  const scrollKey = `scroll ${location.pathname}`;
  const previewButton = form.querySelector("[data-preview-button]");
  scrollTo(0, Number(sessionStorage.getItem(scrollKey)));
  sessionStorage.removeItem(scrollKey);
  // Any edit disables confirmation until the preview is refreshed.
  form.addEventListener("input", ({ target }) => {
    form.querySelector("[data-confirm-button]").disabled = true;
    previewButton.classList.remove("secondary");
    if ("refresh" in target.dataset) form.requestSubmit(previewButton);
  });
  form.addEventListener("submit", ({ submitter }) => {
    if (submitter?.value !== "confirm") sessionStorage.setItem(scrollKey, scrollY);
  });
}
