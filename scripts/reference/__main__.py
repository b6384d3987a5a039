"""Rewrites the generated files that are out of date."""

from scripts.reference.pages import outdated_files

for path, text in outdated_files().items():
    path.write_text(text, "utf-8")
    print(f"Updated {path.name}")
