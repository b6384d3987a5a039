// Light or dark: as the system is, until the user chooses.
const NAME = "fanpost.theme";
const root = document.documentElement;

export function applySavedTheme() {
  const theme = localStorage.getItem(NAME);
  if (theme) root.dataset.theme = theme;
}

export function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  root.dataset.theme = (root.dataset.theme ?? system) === "dark" ? "light" : "dark";
  if (root.dataset.theme === system) localStorage.removeItem(NAME);
  else localStorage.setItem(NAME, root.dataset.theme);
}
