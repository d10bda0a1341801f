// Conveniences only: every page works without this.
const each = (selector, act) => document.querySelectorAll(selector).forEach(act);

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.method !== "post") return;
  const question = form.dataset.confirm;
  if (form.ariaBusy || (question && !confirm(question))) event.preventDefault();
  else form.ariaBusy = "true";
});
addEventListener("pageshow", () => each("form[aria-busy]", (form) => (form.ariaBusy = null)));

each("input[type=file]", (input) => {
  input.addEventListener("change", () => {
    const limit = Number(input.dataset.limit);
    const large = [...input.files].find((file) => file.size > limit);
    const complaint = large ? `${large.name} is over the limit of ${limit / 2 ** 20} MiB.` : "";
    input.setCustomValidity(complaint);
    if (large) input.reportValidity();
  });
  for (const name of ["dragenter", "dragleave", "drop"]) {
    input.addEventListener(name, () => input.classList.toggle("over", name === "dragenter"));
  }
});

document.addEventListener("click", (event) =>
  each(".menu[open]", (menu) => (menu.open = menu.contains(event.target))),
);
document.addEventListener("keydown", (event) => {
  if (event.key !== "Escape") return;
  each(".menu[open]", (menu) => {
    menu.open = false;
    menu.querySelector("summary").focus();
  });
});
